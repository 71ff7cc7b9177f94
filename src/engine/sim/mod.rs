//! `sim:ssd`: the ordinary workers in lockstep on one thread, against a model, on the model's clock.

mod flash;
mod heat;
mod ssd;

pub use ssd::Ssd;

use super::account::Account;
use super::arena::Arena;
use super::port::{Completion, Io, Port, Tag};
use super::worker::Worker;
use super::{Engine, Order, Report, Started, job};
use crate::units::Nanos;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// What the workers run against: the model, or in tests a drive with a known delay.
pub trait Drive {
    /// When the I/O completes, and with what result.
    ///
    /// # Safety
    /// The buffer must be the drive's alone for the length of the call.
    unsafe fn serve(&mut self, now: Nanos, io: &Io) -> (Nanos, i32);

    /// Time has passed.
    fn advance(&mut self, _now: Nanos) {}

    /// The next load's reads and writes carry stamps.
    fn expect_stamps(&mut self, _stamps: bool) {}

    fn as_ssd(&mut self) -> Option<&mut Ssd> {
        None
    }
}

type Pending = BinaryHeap<Reverse<(Nanos, Tag, i32)>>;

struct SimPort<'a, D> {
    drive: &'a mut D,
    pending: &'a mut Pending,
    now: Nanos,
}

impl<D: Drive> Port for SimPort<'_, D> {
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

    fn cpu_time(&self) -> Nanos {
        Nanos::ZERO
    }
}

pub struct Simulator<D> {
    drive: D,
    workers: Vec<(Worker, Pending)>,
    /// When each worker next has something to do.
    wakes: Vec<Nanos>,
    now: Nanos,
}

impl<D: Drive> Simulator<D> {
    pub fn new(drive: D) -> Self {
        Self { drive, workers: Vec::new(), wakes: Vec::new(), now: Nanos::ZERO }
    }
}

impl<D: Drive> Engine for Simulator<D> {
    fn now(&self) -> Nanos {
        self.now
    }

    fn start(&mut self, order: &Order) -> anyhow::Result<Started> {
        let equip = |job: job::Job| {
            Arena::new(job.depth, job.stream.block, false).map(|arena| Box::new(Account::new(job, arena)))
        };
        let accounts = job::deal(order, false)?.into_iter().map(equip).collect::<Result<Vec<_>, _>>()?;
        let count = accounts.len();
        if count > 0 {
            self.drive.expect_stamps(order.streams.iter().any(|(stream, _)| stream.verify));
        }
        self.workers.resize_with(self.workers.len().max(count), || (Worker::new(), Pending::new()));
        let mut accounts = accounts.into_iter();
        for (worker, pending) in &mut self.workers {
            worker.prepare(&mut SimPort { drive: &mut self.drive, pending, now: self.now }, accounts.next());
            worker.start(self.now);
        }
        self.wakes = vec![self.now; self.workers.len()];
        Ok(Started { at: self.now, workers: count })
    }

    fn collect(&mut self, until: Nanos, into: &mut Vec<Report>) {
        let mut until = until.max(self.now);
        while let Some((index, &wake)) =
            self.wakes.iter().enumerate().min_by_key(|(_, wake)| **wake).filter(|(_, wake)| **wake <= until)
        {
            self.now = self.now.max(wake);
            let (worker, pending) = &mut self.workers[index];
            let next =
                worker.step(&mut SimPort { drive: &mut self.drive, pending, now: self.now }, &mut |report| {
                    until = if report.closing.is_some() { self.now } else { until };
                    into.push(report);
                });
            self.wakes[index] = pending.peek().map_or(next.wake, |first| next.wake.min(first.0.0));
        }
        self.now = until;
        self.drive.advance(until);
    }

    fn in_flight(&self) -> u64 {
        self.workers.iter().map(|(_, pending)| pending.len() as u64).sum()
    }

    fn simulated_ssd(&mut self) -> Option<&mut Ssd> {
        self.drive.as_ssd()
    }
}
