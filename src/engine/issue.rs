//! Decides whether a job issues now: it keeps the job's time and amount, its pauses for thought and its flushes.

use super::job::{Job, Quota};
use super::offsets::SequentialPosition;
use super::pace::StandingDelay;
use super::scan::Scanner;
use super::source::{ChosenIo, IoSource};
use super::weights::WeightedShare;
use super::{EndedBy, Rhythm, ThreadDetail, TimedIo};
use crate::load::{IoKind, Operation, Pattern};
use crate::trace::TracedIo;
use crate::units::{Bytes, Nanos};

/// An I/O counts where it completes, which may be this long after it was due.
pub const CARRIED_OVER: Nanos = Nanos::millis(100);
/// A thread may wake this late at the end of its schedule, with no fault of the drive's.
const LATE_WAKE: Nanos = Nanos::millis(1);

/// No worker wakes another, so one with a weight looks this often whether it is still ahead.
const LOOK_AT_WEIGHTS: Nanos = Nanos::micros(50);

/// A standing delay of this share of a segment is a queue that the drive did not keep down.
const QUEUE_SHARE: f64 = 0.001;

/// How far a paced job that has run for so long may run over, and still be on schedule.
fn grace_after(time: Nanos) -> Nanos {
    Nanos(time.0 / 20).min(CARRIED_OVER)
}

/// In bytes done.
fn next_cache_drop(job: &Job) -> u64 {
    let block = job.stream.smallest_block().0.max(1);
    let has_gaps = job.stream.pattern == Pattern::Sequential && job.stream.align > Some(Bytes(block));
    let step = job.stream.align.filter(|_| has_gaps).map_or(block, |align| align.0);
    let pass = (job.slice.len.saturating_sub(block) / step + 1) * block;
    (job.done_bytes / pass + 1).saturating_mul(pass)
}

/// An I/O, from the moment it is chosen until it completes.
#[derive(Clone, Copy, Debug)]
pub struct PendingIo {
    pub kind: IoKind,
    pub offset: u64,
    pub len: u32,
    pub retries: u8,
    /// As its trace marks it.
    pub is_durable: bool,
    /// The job's bytes before it, and [`u64::MAX`] in a slot that is free.
    pub position: u64,
    pub due: Nanos,
    /// [`Nanos::NEVER`] in a slot that is free.
    pub sent: Nanos,
}

impl PendingIo {
    /// A flush that has not been sent, which also fills the slots that are free.
    pub const FREE: Self = Self {
        kind: IoKind::Flush,
        offset: 0,
        len: 0,
        retries: 0,
        is_durable: false,
        position: u64::MAX,
        due: Nanos::ZERO,
        sent: Nanos::NEVER,
    };

    /// The bytes that go through its buffer.
    #[inline]
    pub fn data_len(&self) -> u32 {
        if self.kind == IoKind::Data(Operation::Trim) { 0 } else { self.len }
    }

    /// For a read: whether it follows a write, to check it. Such a one has no place in the job's work.
    pub fn reads_back(&self) -> bool {
        self.position == Self::FREE.position
    }

    pub fn changes_target(&self) -> bool {
        matches!(self.kind, IoKind::Data(operation) if operation.changes_target())
    }

    pub fn timed(&self, start: Nanos, end: Nanos) -> TimedIo {
        TimedIo {
            kind: self.kind,
            offset: self.offset,
            len: self.len,
            start,
            latency: end - start,
            sent: self.sent,
        }
    }
}

/// When the issuer next has something to do, if no completion comes first.
#[derive(Clone, Copy, Debug)]
pub struct WakeTime {
    pub at: Nanos,
    /// An I/O falls due then, which is worth spinning for.
    pub is_due_time: bool,
}

impl WakeTime {
    pub fn about(at: Nanos) -> Self {
        Self { at, is_due_time: false }
    }
}

pub struct Issuer {
    pub job: Job,
    pub source: IoSource,
    pub scanner: Option<Box<Scanner>>,
    /// It goes as fast as it can until its time is up, and no I/O bears on another.
    pub is_plain: bool,
    /// Of its segment.
    start: Nanos,
    /// Later, where its stream has a delay.
    issues_from: Nanos,
    until: Nanos,
    /// When issuing ended.
    pub stopped: Option<Nanos>,
    /// When its load gave way to another, or to none.
    switched_at: Option<Nanos>,
    /// It was stopped with all of its amount issued, but with some of its schedule or a flush still to come.
    has_remainder: bool,
    /// When it had issued all of its amount.
    spent_at: Option<Nanos>,
    /// The last time, well past its end, at which it still owed I/Os that were due before it.
    overran_until: Option<Nanos>,
    standing: StandingDelay,
    timed_ios: u64,
    /// Those that completed after its schedule, and within its grace.
    excused_ios: u64,
    /// I/Os left before the next pause for thought.
    burst: u64,
    thinking_until: Option<Nanos>,
    /// The bytes after which it next drops the page cache.
    drops_cache_at: u64,
    writes_since_flush: u32,
    flushes_due: u32,
    owes_last_flush: bool,
}

impl Issuer {
    pub fn new(job: Job) -> Self {
        let stream = &job.stream;
        let has_own_order = stream.replay.is_some() || stream.scan.is_some() || stream.verify;
        let has_flushes = stream.flush.is_some() || stream.end_fsync;
        Self {
            is_plain: !has_flushes
                && job.cut.is_none()
                && !stream.is_held_back()
                && !has_own_order
                && !stream.drop_each_pass
                && job.thread_detail != Some(ThreadDetail::Submissions)
                && job.quota == Quota::UNLIMITED,
            source: IoSource::new(&job),
            scanner: job.stream.scan.map(|patience| {
                Box::new(Scanner::new(job.slice, job.stream.block.0, job.geometry.sector.0, patience))
            }),
            start: Nanos::ZERO,
            issues_from: Nanos::ZERO,
            until: Nanos::NEVER,
            stopped: None,
            switched_at: None,
            has_remainder: false,
            spent_at: None,
            overran_until: None,
            standing: StandingDelay::new(),
            timed_ios: 0,
            excused_ios: 0,
            // Single I/Os each follow a pause, the first too, so that all of them find the drive idle.
            burst: job.rhythm.burst_left.unwrap_or(match (job.stream.think, job.stream.think_every) {
                (None, _) => u64::MAX,
                (Some(_), 1) if !stream.think_after => 0,
                (Some(_), every) => every.into(),
            }),
            thinking_until: None,
            drops_cache_at: if stream.drop_each_pass && stream.buffered {
                next_cache_drop(&job)
            } else {
                u64::MAX
            },
            writes_since_flush: job.rhythm.writes_since_flush,
            flushes_due: job.rhythm.flushes_due,
            owes_last_flush: job.rhythm.owes_last_flush,
            job,
        }
    }

    pub fn begin(&mut self, start: Nanos, earlier: Option<SequentialPosition>) {
        self.start = start;
        self.issues_from = start + self.job.stream.delay.unwrap_or_default();
        self.until = self.job.duration.map_or(Nanos::NEVER, |duration| start + duration);
        self.thinking_until = self.job.rhythm.thought_left.map(|left| self.issues_from + left);
        let has_own_place = self.job.rewind || self.job.done_bytes > 0;
        // A stream that has a delay has not begun yet.
        let elapsed = if self.issues_from > start { Nanos::ZERO } else { self.job.elapsed };
        self.source.begin(&self.job, self.issues_from, elapsed, if has_own_place { None } else { earlier });
    }

    /// Its load gives way to another, or to none.
    pub fn stop_at(&mut self, at: Nanos) {
        self.switched_at = Some(at);
        if self.stopped.is_none() {
            self.stopped = Some(at);
            self.has_remainder = self.flushes_due > 0 || self.rhythm(at).schedule_left > Nanos::ZERO;
        }
    }

    pub fn rhythm(&self, now: Nanos) -> Rhythm {
        let now = self.stopped.unwrap_or(now).max(self.issues_from);
        let schedule_end = if self.is_spent() { self.source.planned_end() } else { None };
        Rhythm {
            writes_since_flush: self.writes_since_flush,
            flushes_due: self.flushes_due,
            owes_last_flush: self.owes_last_flush,
            burst_left: self.job.stream.think.map(|_| self.burst),
            thought_left: self.thinking_until.map(|until| until - now),
            cap_waits: self.source.cap_waits(now),
            schedule_left: schedule_end.unwrap_or_default() - now,
        }
    }

    #[inline]
    pub fn is_paced(&self) -> bool {
        self.source.due().is_some()
    }

    /// For a step that ends then, with its time before this segment.
    fn grace(&self, end: Nanos) -> Nanos {
        grace_after(self.job.elapsed + (end - self.start))
    }

    /// A job that kept to its schedule lasted as long as the schedule; any other, until its last completion.
    pub fn end(&self, last_completion: Nanos) -> Nanos {
        let stopped = self.stopped.unwrap_or(last_completion);
        // Or each pause of a step would take its whole grace out of the time again.
        let grace = grace_after(stopped - self.start);
        let was_on_time =
            self.overran_until.is_none() && last_completion <= stopped + grace && !self.has_queue();
        // A trace's time is over as its last I/O begins.
        if self.is_paced() && was_on_time && !self.source.has_run_out() {
            stopped
        } else {
            stopped.max(last_completion)
        }
    }

    /// For a job that is over: how much longer it lasted than its schedule. A pause may come at any point of an I/O.
    pub fn overrun(&self, last_completion: Nanos) -> Nanos {
        match self.stopped {
            Some(stopped) if self.is_paced() && self.ended_by() != EndedBy::Request => {
                self.end(last_completion) - stopped
            }
            _ => Nanos::ZERO,
        }
    }

    /// For a job whose load gave way: from when it only kept the step waiting.
    pub fn held_from(&self) -> Option<Nanos> {
        let next_due = if self.ended_by() == EndedBy::Request { self.source.due() } else { None };
        Some(self.switched_at?.max(next_due.unwrap_or_default()))
    }

    /// For a job that is over: the I/Os that its rate wanted while its last ones or its flush dragged on.
    pub fn missed_while_draining(&self, last_completion: Nanos) -> u64 {
        let held_from = if self.ended_by() == EndedBy::Request { self.held_from() } else { None };
        let held_for = held_from.map_or(Nanos::ZERO, |from| last_completion - from);
        if held_for > CARRIED_OVER { self.source.places_in(held_for) } else { 0 }
    }

    /// For a job that has stopped. Its grace is for a hiccup at the end, and not for this.
    fn has_queue(&self) -> bool {
        self.standing.delay() > self.scheduled_time().scaled(QUEUE_SHARE)
    }

    /// For a paced I/O that has completed. Says whether it was late.
    #[inline]
    pub fn time_against_schedule(&mut self, now: Nanos, due: Nanos) -> bool {
        self.standing.add(now - self.issues_from, now - due);
        self.timed_ios += 1;
        let is_late = self.is_late(now);
        let end = self.stopped.unwrap_or(self.until).min(self.source.planned_end().unwrap_or(Nanos::NEVER));
        let is_after_end = now - self.standing.least_response() > end;
        self.excused_ios += u64::from(is_after_end && !is_late);
        is_late
    }

    /// For a job that is over: those that seemed excusable, and were the end of a queue.
    pub fn queued_ios(&self) -> u64 {
        if !self.has_queue() {
            return 0;
        }
        if self.source.player.is_none() {
            return self.excused_ios;
        }
        // A trace's end is known only once it has all been issued, when some of its queue may be done.
        let delay = self.standing.delay();
        let share = delay.as_secs() / (self.scheduled_time() + delay).as_secs();
        self.excused_ios.max((self.timed_ios as f64 * share) as u64)
    }

    fn scheduled_time(&self) -> Nanos {
        self.stopped.unwrap_or(self.until) - self.issues_from
    }

    /// `None` while it still issues.
    fn issued_until(&self) -> Option<Nanos> {
        let last_issue = self.spent_at.max(self.overran_until).unwrap_or_default();
        Some(self.stopped?.max(last_issue))
    }

    /// Whether an I/O that completes now was left over from a rate that the drive did not keep up with.
    #[inline]
    fn is_late(&self, now: Nanos) -> bool {
        let Some(until) = self.issued_until().into_iter().chain(self.source.planned_end()).min() else {
            return false;
        };
        // A pause may come before a step has had time to earn its grace.
        let is_interrupted = self.stopped.is_some() && self.ended_by() == EndedBy::Request;
        now > until + if is_interrupted { CARRIED_OVER } else { self.grace(until) }
    }

    /// The I/Os that its schedule wanted and that it has not issued. While it runs, they have some time yet.
    pub fn unissued(&self, now: Nanos) -> u64 {
        let mut by = self.spent_at.or(self.issued_until());
        if self.source.player.is_none() {
            // A rate's time beyond its end counts against it as its overrun, and must not count here too.
            by = by.map(|end| end.min(self.until));
        }
        self.source.backlog(by.map_or(now - CARRIED_OVER, |end| end - LATE_WAKE))
    }

    /// For a job that has stopped.
    pub fn ended_by(&self) -> EndedBy {
        if self.is_spent() && !self.has_remainder {
            EndedBy::Work
        } else if self.stopped >= Some(self.until) {
            EndedBy::Time
        } else {
            EndedBy::Request
        }
    }

    /// When the next of its step's periods ends, of any length that is counted.
    pub fn period_end(&self, now: Nanos) -> Nanos {
        let elapsed = self.job.elapsed + (now - self.start);
        let ends = self.job.periods.iter().map(|length| elapsed.next_multiple(*length));
        ends.min().map_or(Nanos::NEVER, |end| self.start + end - self.job.elapsed)
    }

    /// The count of I/Os that are overdue, and how late the first is.
    pub fn backlog(&self, now: Nanos) -> (u64, Nanos) {
        match self.source.due() {
            Some(due) if self.stopped.is_none() => (self.source.backlog(now), now - due),
            _ => (0, Nanos::ZERO),
        }
    }

    /// How far a replay is behind its trace. Once all is sent, that is until its last I/O is in.
    pub fn lag(&self, now: Nanos, last_completion: Nanos) -> Nanos {
        let Some(due) = self.source.player.as_ref().and_then(|player| player.due()) else {
            return Nanos::ZERO;
        };
        if self.source.has_run_out() { last_completion - due } else { self.stopped.unwrap_or(now) - due }
    }

    /// Notes that the job's time or amount is up, or that a pause for thought begins or ends.
    pub fn keep_time(&mut self, now: Nanos, in_flight: u32) {
        if now >= self.until && self.stopped.is_none() {
            let owes_ios = self.source.due().is_some_and(|due| due < self.until);
            if owes_ios {
                // A late wake-up may finish the schedule, but time that a slow drive needed is counted.
                let excusable = Nanos((self.until - self.start).0 / 200);
                if now >= self.until + excusable {
                    self.overran_until = Some(now);
                }
            }
            if !owes_ios || now >= self.until + self.grace(self.until) {
                self.stopped = Some(self.until);
            }
        }
        if let Some(scanner) = &self.scanner {
            if scanner.has_given_up() {
                self.job.quota.ios = 0;
            } else if in_flight > 0 || scanner.next_read().is_some() {
                return;
            }
        }
        let may_think = self.job.stream.think_after || !self.has_issued_all();
        if may_think && self.burst == 0 && now >= self.issues_from && in_flight + self.flushes_due == 0 {
            let think = self.job.stream.think.unwrap_or_default();
            if now >= *self.thinking_until.get_or_insert(now + think) {
                self.burst = self.job.stream.think_every.into();
                self.thinking_until = None;
            }
        }
        if self.has_issued_all() && !(may_think && self.burst == 0) {
            self.spent_at.get_or_insert(now);
            self.source.finish_schedule();
            let due = self.source.due().unwrap_or(now);
            let is_flushing = self.flushes_due > 0 || (in_flight > 0 && self.job.stream.flush.is_some());
            if !is_flushing && due <= now {
                self.stopped.get_or_insert(due);
            }
        }
    }

    /// For a job that has stopped, with every write in: whether to issue the flush that ends it. A pause has one
    /// too, or a cache would empty in time that is not counted.
    pub fn take_last_flush(&mut self) -> bool {
        let is_due = std::mem::take(&mut self.owes_last_flush);
        if is_due {
            self.flushes_due = 1;
        }
        is_due
    }

    fn is_spent(&self) -> bool {
        self.job.done_bytes >= self.job.quota.bytes || self.job.quota.ios == 0 || self.source.has_run_out()
    }

    fn has_issued_all(&self) -> bool {
        self.is_spent() && !self.source.owes_reads(true)
    }

    pub fn wake(&self, now: Nanos, has_room: bool) -> WakeTime {
        if self.stopped.is_some() {
            return WakeTime::about(Nanos::NEVER);
        }
        let end = if now < self.until { self.until } else { self.until + self.grace(self.until) };
        if now < self.issues_from {
            return WakeTime { at: self.issues_from.min(end), is_due_time: true };
        }
        if let Some(resume) = self.thinking_until {
            return WakeTime::about(resume.min(end));
        }
        let can_issue = has_room && !self.source.is_blocked() && self.burst > 0;
        match self.source.due() {
            Some(due) if can_issue && due < self.until => WakeTime {
                at: if self.has_issued_all() && due <= now { end } else { due },
                is_due_time: true,
            },
            None if can_issue && !self.is_spent() && self.job.share.is_some() => {
                let look = self.source.next_opening().unwrap_or_default().max(now + LOOK_AT_WEIGHTS);
                WakeTime { at: look.min(end), is_due_time: true }
            }
            None if can_issue && !self.is_spent() => {
                WakeTime::about(self.source.next_opening().unwrap_or(end).min(end))
            }
            _ => WakeTime::about(end),
        }
    }

    /// Whether [`Issuer::next_plain`] may stand in for [`Issuer::next`].
    #[inline]
    pub fn is_plain_at(&self, now: Nanos) -> bool {
        self.is_plain && (self.issues_from..self.until).contains(&now)
    }

    #[inline(always)]
    pub fn next_plain(&mut self, now: Nanos) -> PendingIo {
        let chosen = self.source.next_plain();
        self.count_issued(chosen, now)
    }

    #[inline(always)]
    fn count_issued(&mut self, ChosenIo { operation, offset, len }: ChosenIo, due: Nanos) -> PendingIo {
        let position = self.job.done_bytes;
        self.job.done_bytes += u64::from(len);
        self.job.done_ios += 1;
        PendingIo { kind: IoKind::Data(operation), offset, len, position, due, ..PendingIo::FREE }
    }

    /// Whether the kernel might join the next I/O to one just before it, if they came in one call.
    #[inline]
    pub fn needs_new_call(&self) -> bool {
        self.source.player.as_ref().is_some_and(|player| player.has_neighbour_next())
    }

    #[inline(always)]
    pub fn next(&mut self, now: Nanos) -> Option<PendingIo> {
        if self.flushes_due > 0 {
            self.flushes_due -= 1;
            self.count_toward_weight();
            return Some(PendingIo::FREE);
        }
        let due = self.source.due().unwrap_or(now.max(self.issues_from));
        if due > now || due >= self.until {
            return None;
        }
        if let Some(player) = &mut self.source.player {
            let played = player.play(now)?;
            if played.follows_reopening && self.drops_cache_at != u64::MAX {
                self.drop_cache();
            }
            let TracedIo { kind, offset, len, is_durable, .. } = played.io;
            return Some(PendingIo { kind, offset, len, is_durable, due, ..PendingIo::FREE });
        }
        if let Some(scanner) = &self.scanner
            && let Some(read) = scanner.next_read()
            && self.job.quota.ios > 0
        {
            self.source.take_turn(read.len as f64);
            let kind = IoKind::Data(Operation::Read);
            return Some(PendingIo {
                kind,
                offset: read.start,
                len: read.len as u32,
                due,
                ..PendingIo::FREE
            });
        }
        if self.source.owes_reads(self.is_spent()) {
            let ChosenIo { operation, offset, len } = self.source.next_owed_read()?;
            return Some(PendingIo { kind: IoKind::Data(operation), offset, len, due, ..PendingIo::FREE });
        }
        if self.burst == 0 || self.is_spent() || self.job.share.as_ref().is_some_and(WeightedShare::is_ahead)
        {
            return None;
        }
        if self.job.done_bytes >= self.drops_cache_at {
            self.drop_cache();
        }
        let chosen = self.source.next(now)?;
        self.job.quota.ios -= 1;
        self.burst -= 1;
        self.count_toward_weight();
        if chosen.operation == Operation::Write && self.job.stream.queues_flush_behind_writes() {
            self.count_toward_flush();
        }
        Some(self.count_issued(chosen, due))
    }

    #[inline]
    fn count_toward_weight(&mut self) {
        if let Some(share) = &mut self.job.share {
            share.count_io();
        }
    }

    #[cold]
    fn drop_cache(&mut self) {
        let job = &self.job;
        job.handle.drop_clean_pages(job.slice.start - job.file_start, job.slice.len);
        self.drops_cache_at = next_cache_drop(job);
    }

    /// `iops` is the whole stream's.
    pub fn retune(&mut self, now: Nanos, iops: f64) {
        self.source.retune(now.max(self.issues_from), iops);
    }

    /// The pass of the verified write that [`Issuer::next`] has just given.
    pub fn pass(&self) -> Option<u64> {
        self.source.passes().map(|passes| passes.pass_of_step(passes.steps.end - 1))
    }

    #[inline]
    pub fn completed(&mut self, io: &PendingIo) {
        let IoKind::Data(operation) = io.kind else { return };
        self.source.completed(io.offset);
        if operation != Operation::Write {
            return;
        }
        self.owes_last_flush |= self.job.stream.end_fsync;
        if !self.job.stream.queues_flush_behind_writes() {
            self.count_toward_flush();
        }
    }

    /// A flush covers only the writes that have completed, or that are sure to complete before it.
    fn count_toward_flush(&mut self) {
        if let Some(flush) = self.job.stream.flush {
            self.writes_since_flush = (self.writes_since_flush + 1) % flush.every;
            self.flushes_due += u32::from(self.writes_since_flush == 0);
        }
    }
}
