//! Somebody else's load. It adds none.
//!
//! A thread reads the kernel's [`counters`] in each tick. Where it may, it also hears the block layer's events through
//! [`probes`]: the [`timer`] decides when to listen, and the [`tally`] adds them up.

mod counters;
mod gap;
mod probes;
mod tally;
mod timer;

pub use counters::CounterReader;
pub use probes::BlockProbes;
pub use timer::IoTimer;

use super::{Engine, JobEnd, LoadSpec, StartedLoad, WorkerReport};
use crate::record::{SegmentId, TICK};
use crate::sys::CounterSource;
use crate::units::Nanos;
use anyhow::{Context, Result};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::thread::{self, Thread};
use std::time::Instant;

/// Over a minute of them. Then the thread waits, and events are lost.
const REPORT_LIMIT: usize = 1024;

/// What there is to watch a device with.
pub struct WatchMeans {
    pub counters: CounterSource,
    /// Otherwise the counters stay at 0, whatever the device does.
    pub is_counted: bool,
    pub probes: Option<BlockProbes>,
    pub captures: bool,
}

pub struct Watcher {
    epoch: Instant,
    /// They go to the thread, since a watch has one segment.
    means: Option<WatchMeans>,
    reports: Option<Receiver<WorkerReport>>,
    /// Dropped to stop the thread.
    running: Option<Sender<()>>,
}

struct WatchThread {
    segment: SegmentId,
    epoch: Instant,
    until: Nanos,
    counters: CounterReader,
    is_counted: bool,
    timer: Option<IoTimer>,
    running: Receiver<()>,
    reports: SyncSender<WorkerReport>,
    owner: Thread,
}

impl Watcher {
    pub fn new(means: WatchMeans, epoch: Instant) -> Self {
        Self { epoch, means: Some(means), reports: None, running: None }
    }
}

impl Engine for Watcher {
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    /// It watches, whatever the load says.
    fn start(&mut self, load: &LoadSpec<'_>) -> Result<StartedLoad> {
        let WatchMeans { counters, is_counted, probes, captures } =
            self.means.take().context("it has watched already")?;
        let is_busy = counters.read().is_some_and(|counters| counters.in_flight > 0);
        let timer = probes.map(|mut probes| {
            probes.set_epoch(self.epoch);
            IoTimer::start(probes, load.geometry.region, captures, is_busy)
        });
        let at = self.now();
        let (reports, received) = sync_channel(REPORT_LIMIT);
        let (keep_running, running) = channel();
        let watch = WatchThread {
            segment: load.segment,
            epoch: self.epoch,
            until: at + load.duration.unwrap_or(Nanos::NEVER),
            counters: CounterReader::new(counters, at),
            is_counted,
            timer,
            running,
            reports,
            owner: thread::current(),
        };
        thread::Builder::new().name("iodyno-watch".into()).spawn(move || watch.run())?;
        self.reports = Some(received);
        self.running = Some(keep_running);
        Ok(StartedLoad { at, workers: 1 })
    }

    fn stop(&mut self) {
        self.running = None;
    }

    fn collect(&mut self, _: Nanos, into: &mut Vec<WorkerReport>) {
        into.extend(self.reports.iter().flat_map(Receiver::try_iter));
    }

    fn in_flight(&self) -> u64 {
        0
    }

    fn shut_down(&mut self) {
        self.running = None;
        self.reports = None;
    }
}

impl WatchThread {
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn wait_for_end_of_tick(&mut self) {
        let end = self.now().next_multiple(TICK).min(self.until);
        while self.now() < end {
            let now = self.now();
            let wake = self.timer.as_mut().map_or(end, |timer| timer.poll(now)).min(end);
            if self.running.recv_timeout((wake - self.now()).into()) == Err(RecvTimeoutError::Disconnected) {
                self.until = self.now();
                return;
            }
        }
    }

    fn run(mut self) {
        loop {
            self.wait_for_end_of_tick();
            let now = self.now();
            let mut report =
                WorkerReport { segment: self.segment, ..self.counters.report(now, self.timer.as_ref()) };
            let is_over = now >= self.until || report.has_gone;
            report.job_end = is_over.then(|| JobEnd { end: now, ..JobEnd::default() });
            if let Some(timer) = &mut self.timer {
                timer.complete_report(&mut report, self.is_counted.then(|| self.counters.in_flight()));
            }
            while let Some(earlier) = gap::take_first_tick(&mut report) {
                if self.reports.send(earlier).is_err() {
                    return;
                }
            }
            if self.reports.send(report).is_err() || is_over {
                return self.owner.unpark();
            }
        }
    }
}
