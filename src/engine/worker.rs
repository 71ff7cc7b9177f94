//! The work loop, as a step that never blocks: reap, account, issue.

use super::backend::{Backend, Completion};
use super::issue::{PendingIo, WakeTime};
use super::job_state::JobState;
use super::offsets::SequentialPosition;
use super::{FaultKind, WorkerReport};
use crate::load::QD_PER_THREAD_LIMIT;
use crate::record::TICK;
use crate::units::Nanos;

/// A batch is half of the free slots, within these. When the processor is the limit, slots pile up and batches
/// grow. None is over a quarter of the depth, so that the drive is never left waiting for a long one.
pub const BATCH_RANGE: (u32, u32) = (8, 32);

/// What the worker needs of whoever drives it.
#[derive(Clone, Copy, Debug)]
pub struct WorkerStatus {
    pub now: Nanos,
    /// When to step again, unless a completion comes first.
    pub wake: Nanos,
    /// `wake` is a due time, and worth spinning for.
    pub exact: bool,
    pub in_flight: u32,
    /// Something was reaped or issued.
    pub worked: bool,
}

pub struct Worker {
    /// The current job, the next, and earlier ones that still have I/Os in flight. The index is the bank.
    jobs: Vec<Option<Box<JobState>>>,
    current: Option<usize>,
    prepared: Option<usize>,
    switch_at: Nanos,
    tick_end: Nanos,
    /// The end of the tick, or of a period if that comes first.
    report_at: Nanos,
    bookmark: Option<SequentialPosition>,
    completions: Vec<Completion>,
    cpu_reported: Nanos,
    spun: Nanos,
}

impl Worker {
    pub fn new() -> Self {
        Self {
            jobs: Vec::new(),
            current: None,
            prepared: None,
            switch_at: Nanos::NEVER,
            tick_end: Nanos::ZERO,
            report_at: Nanos::ZERO,
            bookmark: None,
            completions: Vec::with_capacity(QD_PER_THREAD_LIMIT as usize),
            cpu_reported: Nanos::ZERO,
            spun: Nanos::ZERO,
        }
    }

    /// Takes the next job, or none, while the current one runs on.
    pub fn prepare(&mut self, port: &mut impl Backend, account: Option<Box<JobState>>) {
        // A job that was overtaken before it began still has to be closed.
        self.switch(self.switch_at);
        self.prepared = account.map(|account| {
            let bank = self.jobs.iter().position(Option::is_none).unwrap_or(self.jobs.len());
            self.jobs.resize_with(self.jobs.len().max(bank + 1), || None);
            account.attach(port, bank as u16);
            self.jobs[bank] = Some(account);
            bank
        });
    }

    /// Sets the instant at which the prepared job takes over.
    pub fn start(&mut self, at: Nanos) {
        self.switch_at = at;
    }

    fn switch(&mut self, now: Nanos) {
        if now < self.switch_at || self.switch_at == Nanos::NEVER {
            return;
        }
        let at = std::mem::replace(&mut self.switch_at, Nanos::NEVER);
        if let Some(old) = self.current.and_then(|bank| self.jobs[bank].as_mut()) {
            old.issuer.stopped.get_or_insert(at);
            self.bookmark = old.issuer.source.bookmark();
        }
        self.current = self.prepared.take();
        if let Some(new) = self.current.and_then(|bank| self.jobs[bank].as_mut()) {
            new.issuer.begin(at, self.bookmark);
            self.report_at = self.report_at.min(new.issuer.period_end(at));
        }
    }

    pub fn retune(&mut self, now: Nanos, stream: usize, iops: f64) {
        if let Some(account) = self.current.and_then(|bank| self.jobs[bank].as_mut())
            && account.issuer.job.stream_index == stream
        {
            account.issuer.source.retune(now, iops);
        }
    }

    /// Time spent waiting without sleeping, which says nothing of how busy the load keeps the processor.
    pub fn spun(&mut self, time: Nanos) {
        self.spun += time;
    }

    fn cpu_since_report(&mut self, port: &impl Backend) -> Nanos {
        let before = std::mem::replace(&mut self.cpu_reported, port.cpu_time());
        self.cpu_reported - before - std::mem::take(&mut self.spun)
    }

    #[cold]
    fn report(&mut self, port: &impl Backend, now: Nanos, out: &mut impl FnMut(WorkerReport)) {
        let end = self.report_at;
        let ends_tick = now >= self.tick_end;
        let cpu = self.cpu_since_report(port);
        self.tick_end = now.next_multiple(TICK);
        self.report_at = self.tick_end;
        for (bank, account) in self.jobs.iter_mut().enumerate() {
            let Some(account) = account else { continue };
            if self.prepared == Some(bank) {
                continue;
            }
            account.add_depth_time(end);
            let own_cpu = if self.current == Some(bank) { cpu } else { Nanos::ZERO };
            let mut report = account.report(end - Nanos(1), now, own_cpu);
            if !ends_tick {
                // A tick's backlog is the one at its end, and not the sum of several.
                report.backlog = 0;
            }
            out(report);
            self.report_at = self.report_at.min(account.issuer.period_end(now));
        }
    }

    #[cold]
    fn close(
        &mut self,
        port: &mut impl Backend,
        bank: usize,
        now: Nanos,
        out: &mut impl FnMut(WorkerReport),
    ) {
        let Some(mut account) = self.jobs[bank].take() else { return };
        let current = self.current.take_if(|current| *current == bank).is_some();
        let cpu = if self.current.is_none() { self.cpu_since_report(port) } else { Nanos::ZERO };
        if current {
            self.bookmark = account.issuer.source.bookmark();
        }
        port.detach(bank as u16);
        out(WorkerReport { job_end: Some(account.closing()), ..account.report(now, now, cpu) });
    }

    /// Ends every job, since the port has failed.
    pub fn abort(&mut self, port: &mut impl Backend, errno: i32, out: &mut impl FnMut(WorkerReport)) {
        let now = port.now();
        for account in self.jobs.iter_mut().flatten() {
            account.fail(FaultKind::Engine(errno), &PendingIo::FREE, now);
        }
        for bank in 0..self.jobs.len() {
            self.close(port, bank, now, out);
        }
    }

    #[inline]
    pub fn step<P: Backend>(&mut self, port: &mut P, out: &mut impl FnMut(WorkerReport)) -> WorkerStatus {
        // Reaped before the clock is read, so that no I/O is timed as done before it was.
        port.reap(&mut self.completions);
        let mut now = port.now();
        if now >= self.report_at {
            self.report(port, now, out);
        }
        if now >= self.switch_at {
            self.switch(now);
        }
        for account in self.jobs.iter_mut().flatten() {
            account.add_depth_time(now);
        }
        let mut worked = !self.completions.is_empty();
        for done in self.completions.drain(..) {
            if let Some(account) = &mut self.jobs[usize::from(done.tag.job_slot)] {
                account.complete(port, done, now);
            }
        }
        let mut in_flight: u32 = self.jobs.iter().flatten().map(|account| account.in_flight()).sum();
        let mut wake = WakeTime::about(Nanos::NEVER);
        if let Some(bank) = self.current
            && let Some(account) = &mut self.jobs[bank]
        {
            let own_in_flight = account.in_flight();
            account.issuer.keep_time(now, own_in_flight);
            let room = if account.issuer.stopped.is_some() {
                account.issuer.take_last_flush(own_in_flight).into()
            } else {
                account.issuer.job.depth.saturating_sub(in_flight)
            };
            let largest = (account.issuer.job.depth / 4).clamp(2, BATCH_RANGE.1);
            let batch = (room / 2).max(BATCH_RANGE.0).min(largest).min(room);
            let issued = account.issue(port, bank as u16, now, batch);
            if issued > 0 {
                now = port.now();
                account.sent(now);
                in_flight += issued;
                worked = true;
            }
            let has_more = issued == batch && issued < room;
            wake = if has_more { WakeTime::about(now) } else { account.issuer.wake(now, issued < room) };
        }
        for bank in 0..self.jobs.len() {
            if self.jobs[bank].as_ref().is_some_and(|account| account.is_finished()) {
                self.close(port, bank, now, out);
            }
        }
        let tick = if self.current.is_some() || in_flight > 0 { self.report_at } else { Nanos::NEVER };
        let chore = tick.min(self.switch_at);
        WorkerStatus {
            now,
            wake: wake.at.min(chore),
            exact: wake.is_due_time || self.switch_at < wake.at.min(tick),
            in_flight,
            worked,
        }
    }
}
