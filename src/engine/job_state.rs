//! One job's I/Os: their buffers, their data, and the count of how they went.

use super::backend::{Backend, Completion, Io, IoRequest, IoTag};
use super::batch::BatchSize;
use super::blanks::BlankSampler;
use super::buffers::BufferPool;
use super::issue::{CARRIED_OVER, Issuer, PendingIo};
use super::job::Job;
use super::powercut::{CutState, LONGEST_SILENCE, PREPARED};
use super::scan::ReadOutcome;
use super::sending::SendingRecorder;
use super::slowest::{POSITIONS_INTERVAL, PositionRecorder, SlowestIos};
use super::written::Expectation;
use super::{Fault, FaultKind, IoError, JobEnd, JobProgress, WorkerReport};
use crate::load::{Durability, IoKind, Operation, PerOperation, Region};
use crate::payload::stamp::{self, Damage, ExpectedStamp, Stamp};
use crate::payload::{Payload, is_wholly_blank};
use crate::stats::{CpuModes, DepthTime, HistogramRecorder, OperationStats, StreamStats};
use crate::units::{Bytes, Nanos};
use std::collections::VecDeque;

const OFFSETS_PER_TICK: usize = 16;
const RETRY_LIMIT: u8 = 100;
/// Between two looks at the drive. With a whole queue at once, it would stand idle, and its completions be timed late.
const CHECKED_AT_ONCE: Bytes = Bytes::kib(128);

/// A thread's processor time.
#[derive(Clone, Copy, Default)]
pub struct CpuUse {
    /// Without what it spent waiting for a due time.
    pub working: Nanos,
    pub modes: CpuModes,
}

#[derive(Default)]
struct OperationRecorder {
    bytes: u64,
    latency: HistogramRecorder,
    response: HistogramRecorder,
    slowest: SlowestIos,
}

impl OperationRecorder {
    fn take(&mut self) -> OperationStats {
        OperationStats {
            bytes: std::mem::take(&mut self.bytes),
            latency: self.latency.take(),
            response: self.response.take(),
            is_count_estimated: false,
        }
    }
}

pub struct JobState {
    pub issuer: Issuer,
    pub batch: BatchSize,
    pub sending: Option<Box<SendingRecorder>>,
    /// `None` only once it has been given back.
    buffers: Option<BufferPool>,
    payload: Payload,
    pending: Vec<PendingIo>,
    /// Used last in, first out, which keeps few buffers warm.
    free: Vec<u16>,
    /// Queued, and waiting to be told when they were sent.
    unsent: Vec<u16>,
    /// Reads that have completed and been timed. Each keeps its slot until its data has been verified.
    unchecked: VecDeque<u16>,
    recorders: PerOperation<OperationRecorder>,
    flushes: HistogramRecorder,
    slowest_flushes: SlowestIos,
    positions: PositionRecorder,
    positions_due: Nanos,
    /// The plain counts of this tick.
    tally: StreamStats,
    faults: Vec<Fault>,
    read_trimmed_bytes: u64,
    read_doubtful_bytes: u64,
    /// I/Os in flight, summed over this tick.
    depth_ns: u64,
    depth_counted_until: Nanos,
    last_completion: Nanos,
    /// I/Os that have completed or failed, and those that had fallen due, as of the last report.
    ended_ios: u64,
    due_ios: u64,
    blanks: BlankSampler,
    cut: Option<Box<CutState>>,
}

impl JobState {
    pub fn new(job: Job, buffers: BufferPool) -> Self {
        Self {
            batch: BatchSize::of(&job.stream, job.depth),
            sending: SendingRecorder::of(&job),
            buffers: Some(buffers),
            payload: Payload::new(job.stream.entropy)
                .with_scrambling(if job.stream.scrambles() { job.depth as usize } else { 0 })
                .with_duplicates(job.stream.duplicates)
                .with_pattern(&job.stream.data),
            pending: vec![PendingIo::FREE; job.depth as usize],
            free: (0..job.depth as u16).rev().collect(),
            unsent: Vec::with_capacity(job.depth as usize),
            unchecked: VecDeque::new(),
            recorders: Default::default(),
            flushes: HistogramRecorder::default(),
            slowest_flushes: SlowestIos::default(),
            positions: PositionRecorder::new(job.geometry.region),
            positions_due: Nanos::ZERO,
            tally: StreamStats::default(),
            faults: Vec::new(),
            read_trimmed_bytes: 0,
            read_doubtful_bytes: 0,
            depth_ns: 0,
            depth_counted_until: Nanos::ZERO,
            last_completion: Nanos::ZERO,
            ended_ios: 0,
            due_ios: 0,
            blanks: BlankSampler::of(&job),
            cut: job.cut.as_ref().map(|work| Box::new(CutState::new(work, job.depth))),
            issuer: Issuer::new(job),
        }
    }

    pub fn attach(&self, backend: &mut impl Backend, job_slot: u16) {
        if let Some(buffers) = &self.buffers {
            backend.attach(job_slot, &self.issuer.job.stream, buffers, &self.issuer.job.handle);
        }
    }

    pub fn in_flight(&self) -> u32 {
        (self.pending.len() - self.free.len()) as u32
    }

    /// Adds to the depth over time. Called before every change in the count.
    #[inline]
    pub fn add_depth_time(&mut self, now: Nanos) {
        let sent = u64::from(self.in_flight()) - (self.unsent.len() + self.unchecked.len()) as u64;
        self.depth_ns = self.depth_ns.saturating_add((now - self.depth_counted_until).0.saturating_mul(sent));
        self.depth_counted_until = self.depth_counted_until.max(now);
    }

    /// Queues up to `most` I/Os, and says how many.
    #[inline]
    pub fn issue<P: Backend>(&mut self, backend: &mut P, job_slot: u16, now: Nanos, most: u32) -> u32 {
        if self.issuer.is_plain_at(now) {
            self.issue_as::<P, true>(backend, job_slot, now, most)
        } else {
            self.issue_as::<P, false>(backend, job_slot, now, most)
        }
    }

    /// It is compiled twice, so that the loads which a processor limits first pay for no feature that they lack.
    #[inline(never)]
    fn issue_as<P: Backend, const IS_PLAIN: bool>(
        &mut self,
        backend: &mut P,
        job_slot: u16,
        now: Nanos,
        most: u32,
    ) -> u32 {
        for count in 0..most {
            let Some(&slot) = self.free.last() else { return count };
            if !IS_PLAIN && count > 0 && self.issuer.needs_new_call() {
                return count;
            }
            let next = if IS_PLAIN { Some(self.issuer.next_plain(now)) } else { self.issuer.next(now) };
            let Some(pending) = next else { return count };
            self.pending[usize::from(slot)] = pending;
            if pending.kind == IoKind::Data(Operation::Write)
                && (P::TAKES_DATA || self.issuer.job.stream.verify || self.cut.is_some())
            {
                self.write_data(slot, &pending);
            } else if pending.kind == IoKind::Flush
                && let Some(CutState::Overwriting(promises)) = self.cut.as_deref_mut()
            {
                promises.flush_issued(slot);
            }
            if !self.send(backend, IoTag { job_slot, slot }, &pending) {
                self.fail(FaultKind::Outside, &pending, now);
                return count;
            }
            self.free.pop();
            self.unsent.push(slot);
        }
        most
    }

    #[inline(never)]
    fn write_data(&mut self, slot: u16, pending: &PendingIo) {
        let Some(buffers) = &self.buffers else { return };
        // SAFETY: the slot is free, so the kernel is not using it.
        let bytes = unsafe { buffers.buffer(slot, pending.len).bytes() };
        self.payload.fill_slot(slot, bytes);
        let job = &self.issuer.job;
        match (self.cut.as_deref_mut(), self.issuer.pass()) {
            (Some(CutState::Overwriting(promises)), _) => promises.stamp_write(slot, bytes, pending.offset),
            (Some(&mut CutState::Preparing { run }), _) => {
                stamp::apply(bytes, pending.offset, Stamp { run, pass: PREPARED });
            }
            (_, Some(pass)) if job.stream.stamps => {
                stamp::apply_to_block(bytes, pending.offset - job.file_start, job.written.stamp(pass));
            }
            _ => {}
        }
    }

    /// `None` for a change that the guard does not allow.
    #[inline(always)]
    fn request_for(&self, pending: &PendingIo) -> Option<IoRequest> {
        let job = &self.issuer.job;
        // A flush has none.
        let offset = pending.offset.wrapping_sub(job.file_start);
        Some(match pending.kind {
            IoKind::Data(Operation::Read) => IoRequest::Read(offset),
            IoKind::Data(Operation::Write) => IoRequest::Write {
                at: job.handle.allow_write(offset, pending.len)?,
                durability: if pending.is_durable { Durability::Data } else { job.stream.durability() },
            },
            IoKind::Data(Operation::Trim) => {
                IoRequest::Trim { at: job.handle.allow_write(offset, pending.len)?, method: job.trim_method }
            }
            IoKind::Flush => {
                let is_last = self.issuer.stopped.is_some();
                let is_fsync = pending.is_durable || job.stream.flush.is_some_and(|flush| flush.metadata);
                IoRequest::Flush { metadata: is_last || is_fsync }
            }
        })
    }

    #[inline(always)]
    fn send(&self, backend: &mut impl Backend, tag: IoTag, pending: &PendingIo) -> bool {
        let (Some(request), Some(buffers)) = (self.request_for(pending), &self.buffers) else { return false };
        // SAFETY: the slot stays off the free list until it is reaped, and `drop` leaks buffers that are in use.
        unsafe { backend.submit(Io { tag, request, buffer: buffers.buffer(tag.slot, pending.data_len()) }) };
        true
    }

    /// Starts the clock of all that was queued, now that their data is made.
    #[inline]
    pub fn sent(&mut self, now: Nanos) {
        self.add_depth_time(now);
        let in_flight = self.in_flight() - self.unchecked.len() as u32;
        if let Some(sending) = &mut self.sending {
            sending.sent(&self.unsent, in_flight);
        }
        for slot in self.unsent.drain(..) {
            self.pending[usize::from(slot)].sent = now;
        }
    }

    #[inline]
    pub fn complete<P: Backend>(&mut self, backend: &mut P, done: Completion, now: Nanos) {
        let pending = &mut self.pending[usize::from(done.tag.slot)];
        let latency = now - pending.sent;
        let IoKind::Data(operation) = pending.kind else { return self.complete_any(backend, done, now) };
        let recorder = &mut self.recorders[operation];
        let has_data = P::RETURNS_DATA && operation == Operation::Read;
        let is_data_wanted = has_data && self.blanks.wants(pending.len);
        let is_ordinary = self.issuer.is_plain
            && done.result == Ok(pending.len)
            && latency <= recorder.slowest.bar
            && !is_data_wanted;
        if !is_ordinary {
            return self.complete_any(backend, done, now);
        }
        recorder.bytes += u64::from(pending.len);
        recorder.latency.record(latency);
        if has_data {
            self.blanks.pass_over();
        }
        self.positions.at(pending.offset).record(latency);
        self.free_slot(done.tag.slot, now);
    }

    #[inline(always)]
    fn free_slot(&mut self, slot: u16, now: Nanos) {
        let pending = &mut self.pending[usize::from(slot)];
        pending.sent = Nanos::NEVER;
        pending.position = u64::MAX;
        self.free.push(slot);
        self.last_completion = now;
    }

    #[inline]
    fn complete_any<P: Backend>(&mut self, backend: &mut P, done: Completion, now: Nanos) {
        let slot = usize::from(done.tag.slot);
        let pending = self.pending[slot];
        let mut is_data_wanted = false;
        match (done.result, pending.kind) {
            (Err(_), _) if self.retry(backend, done) => return,
            (Err(error), _) => self.fail(FaultKind::Failed(error), &pending, now),
            (Ok(moved), _) if moved != pending.data_len() => self.fail(FaultKind::Short, &pending, now),
            (Ok(_), IoKind::Flush) => {
                self.flushes.record(now - pending.sent);
                if now - pending.sent > self.slowest_flushes.bar {
                    self.slowest_flushes.keep(pending.timed(pending.sent, now));
                }
            }
            (Ok(_), IoKind::Data(operation)) => {
                let recorder = &mut self.recorders[operation];
                recorder.bytes += u64::from(pending.len);
                recorder.latency.record(now - pending.sent);
                self.positions.at(pending.offset).record(now - pending.sent);
                if let Some(sending) = &mut self.sending {
                    sending.completed(done.tag.slot, operation, pending.sent, now);
                }
                let mut start = pending.sent;
                if self.issuer.is_paced() {
                    start = pending.due;
                    recorder.response.record(now - pending.due);
                    self.tally.late_ios += u64::from(self.issuer.time_against_schedule(now, pending.due));
                }
                if now - start > recorder.slowest.bar {
                    recorder.slowest.keep(pending.timed(start, now));
                }
                let has_data = P::RETURNS_DATA && operation == Operation::Read;
                is_data_wanted = has_data && self.blanks.wants(pending.len);
                if has_data && !is_data_wanted {
                    self.blanks.pass_over();
                }
            }
        }
        if self.issuer.scanner.is_some() {
            self.tell_scanner::<P>(done, &pending, now);
        }
        if self.cut.is_some() {
            self.tell_cut_test(done, &pending, now);
        }
        if is_data_wanted && self.issuer.job.stream.verify {
            self.unchecked.push_back(done.tag.slot);
            self.last_completion = now;
            return;
        }
        if is_data_wanted {
            self.check_read_data(done.tag.slot, &pending);
        }
        self.issuer.completed(&pending);
        self.free_slot(done.tag.slot, now);
    }

    #[inline]
    pub fn has_unchecked_reads(&self) -> bool {
        !self.unchecked.is_empty()
    }

    #[inline(never)]
    pub fn check_some_reads(&mut self) {
        let mut checked_bytes = 0;
        while checked_bytes < CHECKED_AT_ONCE.0
            && let Some(slot) = self.unchecked.pop_front()
        {
            let pending = self.pending[usize::from(slot)];
            self.check_read_data(slot, &pending);
            self.issuer.completed(&pending);
            self.free_slot(slot, self.last_completion);
            checked_bytes += u64::from(pending.len);
        }
    }

    #[inline(never)]
    fn tell_cut_test(&mut self, done: Completion, pending: &PendingIo, now: Nanos) {
        let has_succeeded = done.result == Ok(pending.data_len());
        let is_long_ago = |then: Nanos| now - then >= LONGEST_SILENCE;
        let was_silent =
            is_long_ago(self.last_completion) && self.pending.iter().any(|io| is_long_ago(io.sent));
        match (self.cut.as_deref_mut(), &self.buffers) {
            (Some(CutState::Overwriting(promises)), _) if has_succeeded && !was_silent => {
                promises.io_succeeded(done.tag.slot, pending.kind);
            }
            (Some(CutState::Overwriting(promises)), _) => {
                promises.believe_no_more();
                self.issuer.stopped.get_or_insert(now);
            }
            (Some(CutState::Auditing(audit)), Some(buffers)) if has_succeeded => {
                // SAFETY: the read has completed, and the slot has not been handed out again.
                let bytes = unsafe { buffers.buffer(done.tag.slot, pending.len).bytes() };
                audit.take_read(pending.offset, bytes, |offset| {
                    self.tally.bad_blocks += 1;
                    self.positions.at(offset).damaged += 1;
                });
            }
            (Some(CutState::Auditing(audit)), _) => audit.take_failed_read(pending.offset, pending.len),
            _ => {}
        }
    }

    #[cold]
    fn tell_scanner<P: Backend>(&mut self, done: Completion, pending: &PendingIo, now: Nanos) {
        let (Some(scanner), Some(buffers)) = (&mut self.issuer.scanner, &self.buffers) else { return };
        // SAFETY: the read has completed, and the slot has not been handed out again.
        let bytes = unsafe { buffers.buffer(done.tag.slot, pending.len).bytes() };
        let outcome = match done.result {
            Ok(moved) if moved != pending.len => return,
            Ok(_) if !P::RETURNS_DATA || is_wholly_blank(bytes) => ReadOutcome::Blank,
            Ok(_) => ReadOutcome::Data,
            Err(error) if FaultKind::Failed(error).is_fatal() => return,
            Err(_) => ReadOutcome::Failed,
        };
        scanner.take_read(
            Region { start: pending.offset, len: pending.len.into() },
            now - pending.sent,
            outcome,
        );
    }

    /// The kernel may ask for an I/O to be sent again. Its clock keeps running.
    #[cold]
    fn retry(&mut self, backend: &mut impl Backend, done: Completion) -> bool {
        let retries = &mut self.pending[usize::from(done.tag.slot)].retries;
        *retries += 1;
        matches!(done.result, Err(IoError::Errno(libc::EAGAIN | libc::EINTR)))
            && *retries <= RETRY_LIMIT
            && self.send(backend, done.tag, &self.pending[usize::from(done.tag.slot)])
    }

    #[cold]
    pub fn fail(&mut self, kind: FaultKind, pending: &PendingIo, now: Nanos) {
        self.tally.errors += 1;
        if pending.kind != IoKind::Flush {
            self.positions.at(pending.offset).errors += 1;
        }
        self.note(kind, pending.kind, pending.offset);
        if kind.stops(&self.issuer.job.stream) {
            self.issuer.stopped.get_or_insert(now);
        }
    }

    fn note(&mut self, kind: FaultKind, io_kind: IoKind, offset: u64) {
        let full = self.faults.len() >= OFFSETS_PER_TICK;
        match self.faults.iter_mut().rfind(|fault| full && fault.kind == kind && fault.io_kind == io_kind) {
            Some(fault) => fault.count += 1,
            None => self.faults.push(Fault { kind, io_kind, offset, count: 1 }),
        }
    }

    #[inline(never)]
    fn check_read_data(&mut self, slot: u16, pending: &PendingIo) {
        let Some(buffers) = &self.buffers else { return };
        // SAFETY: the read has completed, and the slot has not been handed out again.
        let bytes = unsafe { buffers.buffer(slot, pending.len).bytes() };
        let stream = &self.issuer.job.stream;
        let is_its_pattern = self
            .payload
            .pattern()
            .is_some_and(|pattern| !stream.stamps && pattern.first_difference(bytes).is_none());
        let blank = u64::from(self.blanks.sample(bytes, is_its_pattern, &mut self.tally));
        let part = self.positions.at(pending.offset);
        part.sampled += 1;
        part.blank += blank;
        if !(stream.checks_reads() || (stream.verify && pending.reads_back())) {
            return;
        }
        let first_damage = if stream.stamps {
            self.check_stamps(bytes, pending)
        } else {
            self.check_pattern(bytes, pending)
        };
        if let Some((damage, offset)) = first_damage {
            self.tally.bad_blocks += 1;
            self.positions.at(pending.offset).damaged += 1;
            self.note(FaultKind::Damage(damage), IoKind::Data(Operation::Read), offset);
            if self.issuer.job.stream.stop_on_damage {
                self.issuer.stopped.get_or_insert(pending.sent);
            }
        }
    }

    /// Gives the first damage, with its offset.
    fn check_pattern(&mut self, bytes: &[u8], pending: &PendingIo) -> Option<(Damage, u64)> {
        let place = self.payload.pattern()?.first_difference(bytes);
        let holds = self.issuer.job.written.expected_at(pending.offset).holds;
        if place.is_some() && matches!(holds, ExpectedStamp::BeforeGap { .. }) {
            self.read_doubtful_bytes += u64::from(pending.len);
            return None;
        }
        self.tally.verified_bytes += u64::from(pending.len);
        Some((Damage::Corrupt, pending.offset + (place? / stamp::UNIT * stamp::UNIT) as u64))
    }

    /// Gives the first damage, with its offset.
    fn check_stamps(&mut self, bytes: &[u8], pending: &PendingIo) -> Option<(Damage, u64)> {
        let written = &self.issuer.job.written;
        // Its own writes are in blocks of the size of this read.
        let own = self.issuer.source.passes().and_then(|own| own.left_at(pending.offset, written));
        let mut expected = match own {
            Some(holds) => Expectation { holds, until: u64::MAX },
            None => written.expected_at(pending.offset),
        };
        let mut first_damage = None;
        // The unit before, if an earlier run left it and it is sound.
        let mut neighbour = None;
        for (unit, offset) in bytes.as_chunks().0.iter().zip((pending.offset..).step_by(stamp::UNIT)) {
            if offset >= expected.until {
                expected = written.expected_at(offset);
            }
            let mut checked = stamp::check(unit, offset - self.issuer.job.file_start, expected.holds);
            let is_earlier_runs = expected.holds == ExpectedStamp::Unknown && checked == Ok(true);
            let mut place = offset;
            if is_earlier_runs
                && let Some(before) = neighbour
                && stamp::are_torn(before, unit, written.run())
            {
                checked = Err(Damage::Stale);
                if stamp::read(before) < stamp::read(unit) {
                    place -= stamp::UNIT as u64;
                }
            }
            let stream = &self.issuer.job.stream;
            let seeks_data = is_earlier_runs && !stream.writes() && !stream.data.is_empty();
            if seeks_data && !stamp::has_data(unit, &stream.data, offset - pending.offset) {
                checked = Err(Damage::Corrupt);
            }
            neighbour = is_earlier_runs.then_some(unit);
            let count = match (checked, expected.holds) {
                (Ok(false), ExpectedStamp::Trimmed) => Some(&mut self.read_trimmed_bytes),
                (Ok(false), ExpectedStamp::BeforeGap { may_be_unstamped: true, .. })
                    if stamp::read(unit).is_none() =>
                {
                    None
                }
                (Ok(false), ExpectedStamp::BeforeGap { .. }) => Some(&mut self.read_doubtful_bytes),
                (Ok(false), _) => None,
                _ => Some(&mut self.tally.verified_bytes),
            };
            if let Some(count) = count {
                *count += stamp::UNIT as u64;
            }
            first_damage = first_damage.or(checked.err().map(|damage| (damage, place)));
        }
        first_damage
    }

    /// What happened since the last report, which belongs to the tick and the period that hold `within`.
    pub fn report(&mut self, within: Nanos, now: Nanos, cpu: CpuUse) -> WorkerReport {
        // No read is counted without what its check found.
        while self.has_unchecked_reads() {
            self.check_some_reads();
        }
        self.blanks.end_tick();
        let operations = PerOperation::from_fn(|operation| self.recorders[operation].take());
        let mut slowest = Vec::new();
        for recorder in self.recorders.values_mut() {
            recorder.slowest.move_into(&mut slowest);
        }
        self.slowest_flushes.move_into(&mut slowest);
        let mut positions = Vec::new();
        if now >= self.positions_due {
            self.positions_due = now.next_multiple(POSITIONS_INTERVAL);
            positions = self.positions.take();
        }
        let scan = self.issuer.scanner.as_mut().map(|scanner| std::mem::take(&mut scanner.found));
        self.count_replay(now);
        self.count_due(now, operations.iter().map(|(_, stats)| stats.ios()).sum());
        let job = &self.issuer.job;
        let (backlog, behind) = self.issuer.backlog(now);
        WorkerReport {
            segment: job.segment,
            worker: job.worker,
            stream: job.stream_index,
            at: within,
            through: now,
            tally: StreamStats {
                operations,
                flush: self.flushes.take(),
                cpu_time: cpu.working,
                cpu_modes: cpu.modes,
                depth_time: DepthTime::of(Nanos(std::mem::take(&mut self.depth_ns))),
                ..std::mem::take(&mut self.tally)
            },
            in_flight: self.in_flight(),
            oldest: now - self.pending.iter().map(|pending| pending.sent).min().unwrap_or(now),
            backlog,
            behind,
            faults: std::mem::take(&mut self.faults),
            read_trimmed_bytes: std::mem::take(&mut self.read_trimmed_bytes),
            read_doubtful_bytes: std::mem::take(&mut self.read_doubtful_bytes),
            progress: self.progress(now),
            held_from: self.issuer.held_from(),
            slowest,
            positions,
            scan,
            cut: self.cut.as_mut().and_then(|cut| cut.report(false)),
            thread: self.sending.as_mut().map(|sending| sending.take()),
            ..WorkerReport::default()
        }
    }

    fn count_replay(&mut self, now: Nanos) {
        let lag_now = self.issuer.lag(now, self.last_completion);
        let Some(player) = &mut self.issuer.source.player else { return };
        self.tally.lag = std::mem::take(&mut player.lag).max(lag_now);
        self.tally.folded = std::mem::take(&mut player.folded);
        self.tally.resized = std::mem::take(&mut player.resized);
        if player.take_failure() {
            self.fail(FaultKind::Trace, &PendingIo::FREE, now);
        }
    }

    /// An I/O counts as due once it has completed, or has been wanted for too long.
    fn count_due(&mut self, now: Nanos, completed: u64) {
        if !self.issuer.is_paced() {
            return;
        }
        self.ended_ios += completed + self.tally.errors;
        let is_overdue = |io: &&PendingIo| {
            io.sent != Nanos::NEVER && io.kind != IoKind::Flush && io.due + CARRIED_OVER < now
        };
        let overdue = self.pending.iter().filter(is_overdue).count() as u64 + self.issuer.unissued(now);
        self.tally.due_ios = (self.ended_ios + overdue).saturating_sub(self.due_ios);
        self.due_ios += self.tally.due_ios;
    }

    fn progress(&self, now: Nanos) -> JobProgress {
        let job = &self.issuer.job;
        let mut done_bytes =
            self.pending.iter().map(|pending| pending.position).fold(job.done_bytes, u64::min);
        if self.issuer.scanner.as_ref().is_some_and(|scanner| scanner.is_looking_again()) {
            done_bytes = (job.done_bytes - 1) / job.stream.block.0 * job.stream.block.0;
        }
        let source = &self.issuer.source;
        // Reads through the page cache check only memory.
        let reads_drive = job.stream.reads_back_as_it_goes() && !job.stream.buffered;
        let has_read_back = reads_drive && !source.owes_reads(true) && self.in_flight() == 0;
        let replayed = source.player.as_ref().map(|player| player.place(self.issuer.stopped.unwrap_or(now)));
        let verified_steps = source.passes().map(|passes| {
            let changes = self.pending.iter().filter(|io| io.sent != Nanos::NEVER && io.changes_target());
            changes.filter_map(|io| passes.last_step_at(io.offset)).fold(passes.steps.end, u64::min)
        });
        let mut rhythm = self.issuer.rhythm(now);
        let is_flush = |io: &&PendingIo| io.sent != Nanos::NEVER && io.kind == IoKind::Flush;
        rhythm.flushes_due += self.pending.iter().filter(is_flush).count() as u32;
        JobProgress {
            stream: job.stream_index,
            done_bytes,
            done_ios: job
                .done_ios
                .saturating_sub(self.pending.iter().filter(|io| io.position != u64::MAX).count() as u64),
            verified_steps,
            passes: source.passes().cloned(),
            has_read_back,
            replayed,
            rhythm,
        }
    }

    /// All that is left to say.
    pub fn last_report(&mut self, now: Nanos, cpu: CpuUse) -> WorkerReport {
        self.positions_due = now;
        self.tally.late_ios += self.issuer.queued_ios();
        self.tally.lag = self.issuer.overrun(self.last_completion);
        if let Some(scanner) = &mut self.issuer.scanner {
            scanner.break_off();
        }
        let cut = self.cut.as_mut().and_then(|cut| cut.report(true));
        let mut report = WorkerReport { job_end: Some(self.job_end()), cut, ..self.report(now, now, cpu) };
        report.tally.due_ios += self.issuer.missed_while_draining(self.last_completion);
        report
    }

    pub fn is_finished(&self) -> bool {
        self.issuer.stopped.is_some() && self.in_flight() == 0
    }

    /// For a job that is finished. Says whether it owed one.
    #[cold]
    pub fn send_last_flush(&mut self, backend: &mut impl Backend, job_slot: u16) -> bool {
        let now = backend.now();
        let is_sent = self.issuer.take_last_flush() && self.issue(backend, job_slot, now, 1) == 1;
        if is_sent {
            self.sent(now);
        }
        is_sent
    }

    fn job_end(&mut self) -> JobEnd {
        JobEnd {
            end: self.issuer.end(self.last_completion),
            ended_by: self.issuer.ended_by(),
            buffers: if self.in_flight() == 0 { self.buffers.take() } else { None },
        }
    }
}

impl Drop for JobState {
    /// Block I/O cannot be cancelled, so memory that the kernel may still write to is never freed.
    fn drop(&mut self) {
        if self.in_flight() > 0 {
            std::mem::forget(self.buffers.take());
        }
    }
}
