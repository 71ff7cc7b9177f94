//! The real workers over the faulty drive, which is told where each load begins and ends.

use super::admin::SharedDrive;
use super::log::LoggedLoad;
use crate::engine::{Engine, LoadSpec, Simulator, StartedLoad, WorkerReport};
use crate::load::Stream;
use crate::target::TargetHandle;
use crate::units::Nanos;
use std::sync::Arc;

/// What an I/O costs a stream that may add threads, so that one thread is not enough.
const CPU_FOR_IO: Nanos = Nanos::millis(2);

pub struct LoggedEngine {
    workers: Simulator<super::drive::FaultyDrive>,
    drive: SharedDrive,
    /// For a watch: somebody else's load, which runs whatever the run asks for.
    watched: Option<(Stream, Arc<TargetHandle>)>,
    is_hungry: bool,
}

impl LoggedEngine {
    pub fn new(drive: SharedDrive, now: Nanos, watched: Option<(Stream, Arc<TargetHandle>)>) -> Self {
        let mut workers = Simulator::new(drive.clone());
        workers.collect(now, &mut Vec::new());
        Self { workers, drive, watched, is_hungry: false }
    }
}

impl Engine for LoggedEngine {
    fn now(&self) -> Nanos {
        self.workers.now()
    }

    fn has_own_clock(&self) -> bool {
        true
    }

    fn start(&mut self, load: &LoadSpec<'_>) -> anyhow::Result<StartedLoad> {
        let mut load = load.clone();
        load.streams.extend(self.watched.clone());
        let started = self.workers.start(&load)?;
        let streams = || load.streams.iter().map(|(stream, _)| stream);
        self.is_hungry = streams().any(|stream| stream.adds_threads && !stream.is_paced());
        self.drive.borrow_mut().begin(LoggedLoad {
            segment: load.segment,
            start: started.at,
            earlier: load.resume.elapsed,
            until: started.at + load.duration.unwrap_or(Nanos::NEVER),
            verifies: streams().any(|stream| stream.verify),
            rates: streams().filter_map(Stream::rate_iops).collect(),
            turned_at: Vec::new(),
            threads: started.workers as u32,
            purges: false,
            cut_at: None,
            ios: Vec::new(),
        });
        Ok(started)
    }

    fn retune(&mut self, stream: usize, iops: f64) {
        if let Some(load) = self.drive.borrow_mut().log.loads.last_mut() {
            load.rates.push(iops);
            load.turned_at.push(self.workers.now());
        }
        self.workers.retune(stream, iops);
    }

    fn stop(&mut self) {
        self.drive.borrow_mut().stop(self.now());
        self.workers.stop();
    }

    fn collect(&mut self, until: Nanos, into: &mut Vec<WorkerReport>) {
        self.workers.collect(until, into);
        if !self.is_hungry {
            return;
        }
        for report in into {
            report.tally.cpu_time = Nanos(CPU_FOR_IO.0 * report.tally.ios());
        }
    }

    fn in_flight(&self) -> u64 {
        self.workers.in_flight()
    }

    fn shut_down(&mut self) {
        self.workers.shut_down();
    }
}
