//! The work loop, as a step that never blocks: reap, account, issue.

use super::backend::{Backend, Completion};
use super::issue::{PendingIo, WakeTime};
use super::job_state::{CpuUse, JobState};
use super::offsets::SequentialPosition;
use super::{FaultKind, WorkerReport};
use crate::load::QD_PER_THREAD_LIMIT;
use crate::record::TICK;
use crate::units::Nanos;

/// At one time. A host that was stopped for hours must not bring a report for each tick of them.
const MOST_OVERDUE_REPORTS: u32 = 10;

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
    /// What was issued is to be sent in a call of its own, and [`Worker::submitted`] told when that is back.
    pub times_submission: bool,
}

pub struct Worker {
    /// The current job, the next, and earlier ones that still have I/Os in flight. The index is the job slot.
    jobs: Vec<Option<Box<JobState>>>,
    current: Option<usize>,
    prepared: Option<usize>,
    switch_at: Nanos,
    tick_end: Nanos,
    /// The end of the tick, or of a period if that comes first.
    report_at: Nanos,
    bookmark: Option<SequentialPosition>,
    completions: Vec<Completion>,
    /// The most of them that the next step takes.
    reap_limit: usize,
    cpu_reported: CpuUse,
    core_wait_reported: Nanos,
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
            reap_limit: usize::MAX,
            cpu_reported: CpuUse::default(),
            core_wait_reported: Nanos::ZERO,
            spun: Nanos::ZERO,
        }
    }

    /// Takes the next job, or none, while the current one runs on.
    pub fn prepare(&mut self, backend: &mut impl Backend, state: Option<Box<JobState>>) {
        // A job that was overtaken before it began still has to be closed.
        self.switch(self.switch_at);
        if self.current.is_none() {
            // What it waited before this job is nothing to it.
            self.core_wait_since_report(backend);
        }
        self.prepared = state.map(|state| {
            let job_slot = self.jobs.iter().position(Option::is_none).unwrap_or(self.jobs.len());
            self.jobs.resize_with(self.jobs.len().max(job_slot + 1), || None);
            state.attach(backend, job_slot as u16);
            self.jobs[job_slot] = Some(state);
            job_slot
        });
    }

    /// Sets the instant at which the prepared job takes over.
    pub fn start(&mut self, at: Nanos) {
        self.switch_at = at;
        self.report_at_switch();
    }

    /// What completes after a switch may be in none of its step's periods.
    fn report_at_switch(&mut self) {
        let current = self.current.and_then(|job_slot| self.jobs[job_slot].as_ref());
        if current.is_some_and(|state| !state.issuer.job.periods.is_empty()) {
            self.report_at = self.report_at.min(self.switch_at);
        }
    }

    fn switch(&mut self, now: Nanos) {
        if now < self.switch_at || self.switch_at == Nanos::NEVER {
            return;
        }
        let at = std::mem::replace(&mut self.switch_at, Nanos::NEVER);
        if let Some(old) = self.current.and_then(|job_slot| self.jobs[job_slot].as_mut()) {
            old.issuer.stop_at(at);
            self.bookmark = old.issuer.source.bookmark();
        }
        self.current = self.prepared.take();
        if let Some(new) = self.current.and_then(|job_slot| self.jobs[job_slot].as_mut()) {
            new.issuer.begin(at, self.bookmark);
            self.report_at = self.report_at.min(new.issuer.period_end(at));
        }
    }

    pub fn retune(&mut self, now: Nanos, stream: usize, iops: f64) {
        if let Some(state) = self.current.and_then(|job_slot| self.jobs[job_slot].as_mut())
            && state.issuer.job.stream_index == stream
        {
            state.issuer.retune(now, iops);
        }
    }

    pub fn submitted(&mut self, now: Nanos) {
        if let Some(state) = self.current.and_then(|job_slot| self.jobs[job_slot].as_mut())
            && let Some(sending) = &mut state.sending
        {
            sending.submitted(now);
        }
    }

    /// Time spent waiting without sleeping, which says nothing of how busy the load keeps the processor.
    pub fn spun(&mut self, time: Nanos) {
        self.spun += time;
    }

    fn cpu_since_report(&mut self, backend: &impl Backend) -> CpuUse {
        let now = CpuUse { working: backend.cpu_time(), modes: backend.cpu_modes() };
        let before = std::mem::replace(&mut self.cpu_reported, now);
        CpuUse {
            working: now.working - before.working - std::mem::take(&mut self.spun),
            modes: now.modes.since(before.modes),
        }
    }

    fn core_wait_since_report(&mut self, backend: &impl Backend) -> Nanos {
        let before = std::mem::replace(&mut self.core_wait_reported, backend.core_wait());
        self.core_wait_reported - before
    }

    pub fn owes_report(&self, until: Nanos) -> bool {
        self.report_at <= until && self.jobs.iter().flatten().any(|state| state.in_flight() > 0)
    }

    /// For a worker whose thread is, or was, held inside a call: the reports that it owes, each for its own time.
    pub fn report_overdue(&mut self, until: Nanos, out: &mut impl FnMut(WorkerReport)) {
        for _ in 0..MOST_OVERDUE_REPORTS {
            if !self.owes_report(until) {
                return;
            }
            self.report(self.report_at, CpuUse::default(), Nanos::ZERO, out);
        }
    }

    #[cold]
    fn report_now<P: Backend>(&mut self, backend: &P, now: Nanos, out: &mut impl FnMut(WorkerReport)) {
        if P::MAY_BLOCK {
            self.report_overdue(now - TICK, out);
        }
        if now >= self.report_at {
            let cpu = self.cpu_since_report(backend);
            let core_wait = self.core_wait_since_report(backend);
            self.report(now, cpu, core_wait, out);
        }
    }

    fn report(&mut self, now: Nanos, cpu: CpuUse, core_wait: Nanos, out: &mut impl FnMut(WorkerReport)) {
        let end = self.report_at;
        let ends_tick = now >= self.tick_end;
        self.tick_end = now.next_multiple(TICK);
        self.report_at = self.tick_end;
        if self.switch_at > now {
            self.report_at_switch();
        }
        for (job_slot, state) in self.jobs.iter_mut().enumerate() {
            let Some(state) = state else { continue };
            if self.prepared == Some(job_slot) {
                continue;
            }
            state.add_depth_time(end);
            let own_cpu = if self.current == Some(job_slot) { cpu } else { CpuUse::default() };
            let mut report = state.report(end - Nanos(1), now, own_cpu);
            report.core_wait = core_wait;
            if !ends_tick {
                // A tick's backlog is the one at its end, and not the sum of several.
                report.backlog = 0;
            }
            out(report);
            self.report_at = self.report_at.min(state.issuer.period_end(now));
        }
    }

    #[cold]
    fn close(
        &mut self,
        backend: &mut impl Backend,
        job_slot: usize,
        now: Nanos,
        out: &mut impl FnMut(WorkerReport),
    ) {
        let Some(mut state) = self.jobs[job_slot].take() else { return };
        let current = self.current.take_if(|current| *current == job_slot).is_some();
        let cpu = if self.current.is_none() { self.cpu_since_report(backend) } else { CpuUse::default() };
        if current {
            self.bookmark = state.issuer.source.bookmark();
        }
        backend.detach(job_slot as u16);
        let core_wait =
            if self.current.is_none() { self.core_wait_since_report(backend) } else { Nanos::ZERO };
        out(WorkerReport { core_wait, ..state.last_report(now, cpu) });
    }

    /// Ends every job, since the backend has failed.
    pub fn abort(&mut self, backend: &mut impl Backend, errno: i32, out: &mut impl FnMut(WorkerReport)) {
        let now = backend.now();
        for state in self.jobs.iter_mut().flatten() {
            state.fail(FaultKind::Engine(errno), &PendingIo::FREE, now);
        }
        for job_slot in 0..self.jobs.len() {
            self.close(backend, job_slot, now, out);
        }
    }

    #[inline]
    pub fn step<P: Backend>(&mut self, backend: &mut P, out: &mut impl FnMut(WorkerReport)) -> WorkerStatus {
        // Reaped before the clock is read, so that no I/O is timed as done before it was.
        backend.reap(&mut self.completions);
        let mut now = backend.now();
        if now >= self.report_at {
            self.report_now(backend, now, out);
        }
        if now >= self.switch_at {
            self.switch(now);
        }
        for state in self.jobs.iter_mut().flatten() {
            state.add_depth_time(now);
        }
        let reaped = self.completions.len().min(std::mem::replace(&mut self.reap_limit, usize::MAX));
        let mut worked = reaped > 0;
        for done in self.completions.drain(..reaped) {
            if let Some(state) = &mut self.jobs[usize::from(done.tag.job_slot)] {
                state.complete(backend, done, now);
            }
        }
        let mut in_flight = 0;
        let mut has_unchecked_reads = false;
        for state in self.jobs.iter_mut().flatten() {
            if state.has_unchecked_reads() {
                state.check_some_reads();
                has_unchecked_reads |= state.has_unchecked_reads();
                worked = true;
            }
            in_flight += state.in_flight();
        }
        let mut wake = WakeTime::about(Nanos::NEVER);
        let mut times_submission = false;
        if let Some(job_slot) = self.current
            && let Some(state) = &mut self.jobs[job_slot]
        {
            let own_in_flight = state.in_flight();
            state.issuer.keep_time(now, own_in_flight);
            let has_stopped = state.issuer.stopped.is_some();
            let room = if has_stopped { 0 } else { state.issuer.job.depth.saturating_sub(in_flight) };
            let batch = state.batch.within(room);
            let issued = state.issue(backend, job_slot as u16, now, batch);
            state.batch.observe(issued, room);
            if issued > 0 {
                now = backend.now();
                state.sent(now);
                in_flight += issued;
                worked = true;
            }
            if let Some(sending) = &mut state.sending {
                sending.reaped(reaped);
                times_submission = P::QUEUES && sending.times_submissions && issued > 0;
            }
            let is_call_full = issued == batch || (issued > 0 && state.issuer.needs_new_call());
            let has_more = is_call_full && issued < room;
            if let Some(most) = state.issuer.job.stream.reap_batch {
                self.reap_limit = if has_more && issued > 0 { 0 } else { most as usize };
            }
            wake = if has_more { WakeTime::about(now) } else { state.issuer.wake(now, issued < room) };
        }
        if has_unchecked_reads || !self.completions.is_empty() {
            wake = WakeTime::about(now);
        }
        for job_slot in 0..self.jobs.len() {
            let Some(state) = &mut self.jobs[job_slot] else { continue };
            if !state.is_finished() {
                continue;
            }
            if state.send_last_flush(backend, job_slot as u16) {
                in_flight += 1;
                worked = true;
            } else {
                self.close(backend, job_slot, now, out);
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
            times_submission,
        }
    }
}
