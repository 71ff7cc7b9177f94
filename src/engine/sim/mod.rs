//! `sim:ssd` and `sim:consumer`: the ordinary workers in lockstep on one thread, against a model, on the model's clock.
//!
//! [`ssd`] says when each I/O completes. It asks [`flash`] what a write costs in garbage collection, and [`heat`]
//! whether the drive is throttled. [`consumer`] has a cache and a limited map.

mod consumer;
mod flash;
mod heat;
mod ssd;

pub use ssd::SsdModel;

use super::backend::{Backend, Completion, Io, IoResult, IoTag};
use super::buffers::{BufferPool, Pages};
use super::job_state::JobState;
use super::worker::Worker;
use super::{Engine, LoadSpec, StartedLoad, WorkerReport, job};
use crate::load::Geometry;
use crate::sys::Background;
use crate::target::TargetHandle;
use crate::units::Nanos;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;
use std::sync::Arc;

/// What the workers run against: the model, or in tests a drive with a known delay.
pub trait SimulatedDrive {
    /// When the I/O completes, and with what result.
    ///
    /// # Safety
    /// The buffer must be the drive's alone for the length of the call.
    unsafe fn serve(&mut self, now: Nanos, io: &Io) -> (Nanos, IoResult);

    /// Time has passed.
    fn advance(&mut self, _now: Nanos) {}

    /// The next load's reads and writes carry stamps.
    fn expect_stamps(&mut self, _stamps: bool) {}

    /// It is false only where a test cuts the power.
    fn has_power(&self, _now: Nanos) -> bool {
        true
    }

    /// When time that has reached `now` goes on. It is later only where a test stops the host.
    fn host_resumes(&self, now: Nanos) -> Nanos {
        now
    }
}

type PendingCompletions = BinaryHeap<Reverse<(Nanos, IoTag, IoResult)>>;

struct SimulatedBackend<'a, D> {
    drive: &'a mut D,
    pending: &'a mut PendingCompletions,
    now: Nanos,
}

impl<D: SimulatedDrive> Backend for SimulatedBackend<'_, D> {
    const TAKES_DATA: bool = false;

    fn now(&self) -> Nanos {
        self.now
    }

    unsafe fn submit(&mut self, io: Io) {
        // SAFETY: the caller has given up the buffer until the completion.
        let (done, result) = unsafe { self.drive.serve(self.now, &io) };
        self.pending.push(Reverse((done, io.tag, result)));
    }

    fn exchange(&mut self, _: Nanos) -> std::io::Result<()> {
        Ok(())
    }

    fn reap(&mut self, into: &mut Vec<Completion>) {
        while let Some(&Reverse((_, tag, result))) = self.pending.peek().filter(|next| next.0.0 <= self.now) {
            self.pending.pop();
            into.push(Completion { tag, result });
        }
    }

    fn core_wait(&self) -> Nanos {
        Nanos::ZERO
    }

    fn cpu_modes(&self) -> crate::stats::CpuModes {
        crate::stats::CpuModes::default()
    }

    fn cpu_time(&self) -> Nanos {
        Nanos::ZERO
    }
}

pub struct Simulator<D> {
    /// Shared with whatever reads its sensors and changes its settings.
    drive: Rc<RefCell<D>>,
    workers: Vec<(Worker, PendingCompletions)>,
    /// When each worker next has something to do.
    wakes: Vec<Nanos>,
    now: Nanos,
}

impl<D: SimulatedDrive> Simulator<D> {
    pub fn new(drive: Rc<RefCell<D>>) -> Self {
        Self { drive, workers: Vec::new(), wakes: Vec::new(), now: Nanos::ZERO }
    }

    fn hand_out(&mut self, states: Vec<JobState>) {
        let drive = &mut *self.drive.borrow_mut();
        self.workers
            .resize_with(self.workers.len().max(states.len()), || (Worker::new(), PendingCompletions::new()));
        let mut states = states.into_iter().map(Box::new);
        for (worker, pending) in &mut self.workers {
            worker.prepare(&mut SimulatedBackend { drive, pending, now: self.now }, states.next());
            worker.start(self.now);
        }
        self.wakes = vec![self.now; self.workers.len()];
    }
}

impl<D: SimulatedDrive> Engine for Simulator<D> {
    fn now(&self) -> Nanos {
        self.now
    }

    fn has_own_clock(&self) -> bool {
        true
    }

    fn start(&mut self, load: &LoadSpec<'_>) -> anyhow::Result<StartedLoad> {
        let mut states = Vec::new();
        for job in job::deal(load, false)? {
            let buffers = BufferPool::new(job.depth, job.stream.buffer(), Pages::Untouched)?;
            states.push(JobState::new(job, buffers));
        }
        let workers = states.len();
        if workers > 0 {
            self.drive.borrow_mut().expect_stamps(load.streams.iter().any(|(stream, _)| stream.verify));
        }
        self.hand_out(states);
        Ok(StartedLoad { at: self.now, workers })
    }

    fn retune(&mut self, stream: usize, iops: f64) {
        for (worker, _) in &mut self.workers {
            worker.retune(self.now, stream, iops);
        }
        self.wakes.fill(self.now);
    }

    fn ask_for_sign_of_life(&self, _: Arc<TargetHandle>, _: Geometry) -> Background<bool> {
        Background::done(self.drive.borrow().has_power(self.now))
    }

    fn stop(&mut self) {
        self.hand_out(Vec::new());
    }

    fn collect(&mut self, until: Nanos, into: &mut Vec<WorkerReport>) {
        let drive = &mut *self.drive.borrow_mut();
        self.now = drive.host_resumes(self.now);
        let mut until = until.max(self.now);
        while let Some((index, &wake)) = self.wakes.iter().enumerate().min_by_key(|(_, wake)| **wake)
            && wake <= until
        {
            self.now = self.now.max(wake);
            let (worker, pending) = &mut self.workers[index];
            let next = worker.step(&mut SimulatedBackend { drive, pending, now: self.now }, &mut |report| {
                if report.job_end.is_some() {
                    until = self.now;
                }
                into.push(report);
            });
            self.wakes[index] = pending.peek().map_or(next.wake, |first| next.wake.min(first.0.0));
        }
        self.now = until;
        drive.advance(until);
    }

    fn in_flight(&self) -> u64 {
        self.workers.iter().map(|(_, pending)| pending.len() as u64).sum()
    }

    fn shut_down(&mut self) {
        self.workers.clear();
        self.wakes.clear();
    }
}
