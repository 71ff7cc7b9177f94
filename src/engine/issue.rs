//! Decides what a job does next, and when.

use super::job::Job;
use super::offsets::{BlockOrder, Bookmark, Offsets, Random, happens, odds};
use super::pace::Schedule;
use super::{EndedBy, Operation, Passes};
use crate::units::Nanos;
use rand_xoshiro::rand_core::SeedableRng;
use std::collections::HashSet;

/// An I/O, from the moment it is chosen until it completes.
#[derive(Clone, Copy, Debug)]
pub struct Flight {
    pub operation: Operation,
    pub offset: u64,
    pub len: u32,
    pub retries: u8,
    pub due: Nanos,
    /// [`Nanos::NEVER`] in a slot that is free.
    pub sent: Nanos,
}

impl Flight {
    pub const FREE: Self = Self {
        operation: Operation::Flush,
        offset: 0,
        len: 0,
        retries: 0,
        due: Nanos::ZERO,
        sent: Nanos::NEVER,
    };
}

/// Verified writes, and the blocks that are in flight. No block is in flight twice, so what a read must find
/// is never in doubt.
struct Verifying {
    passes: Passes,
    busy: HashSet<u64>,
    /// The direction that was drawn for an I/O whose block was busy.
    held: Option<bool>,
}

pub struct Issuer {
    pub job: Job,
    random: Random,
    offsets: Offsets,
    write_odds: u64,
    schedule: Option<Schedule>,
    verifying: Option<Verifying>,
    start: Nanos,
    until: Nanos,
    /// When issuing ended.
    pub stopped: Option<Nanos>,
    /// When it had issued all of its amount.
    spent_at: Option<Nanos>,
    overran: bool,
    /// I/Os left before the next pause for thought.
    burst: u64,
    thinking_until: Option<Nanos>,
    writes_since_flush: u32,
    flushes_due: u32,
    owes_last_flush: bool,
}

impl Issuer {
    pub fn new(job: Job) -> Self {
        let stream = &job.stream;
        let verifying = (stream.verify && stream.writes()).then(|| {
            let order = BlockOrder::new(stream, job.slice, job.order_seed);
            let done = if stream.reads() { 0 } else { order.steps_in(job.done_bytes) };
            let passes = Passes { order, first_pass: job.written.next_pass(), steps: done..done };
            Verifying { passes, busy: HashSet::with_capacity(job.depth as usize * 4), held: None }
        });
        let mut offsets = Offsets::new(stream, job.slice, job.order_seed, job.done_bytes);
        if let Some(blocks) = job.retrace {
            offsets.retrace(blocks.order, blocks.order.steps_in(job.done_bytes));
        }
        Self {
            random: Random::seed_from_u64(job.seed),
            offsets,
            write_odds: (1 << 32) - odds(stream.read),
            schedule: stream
                .rate_iops()
                .map(|iops| Schedule::new(iops, stream.arrivals, job.rank.0, job.rank.1)),
            verifying,
            start: Nanos::ZERO,
            until: Nanos::NEVER,
            stopped: None,
            spent_at: None,
            overran: false,
            // Single I/Os each follow a pause, the first too, so that all of them find the drive idle.
            burst: match (stream.think, stream.think_every) {
                (None, _) => u64::MAX,
                (Some(_), 1) => 0,
                (Some(_), every) => every.into(),
            },
            thinking_until: None,
            writes_since_flush: 0,
            flushes_due: 0,
            owes_last_flush: false,
            job,
        }
    }

    pub fn begin(&mut self, start: Nanos, earlier: Option<Bookmark>) {
        self.start = start;
        self.until = self.job.duration.map_or(Nanos::NEVER, |duration| start + duration);
        if let Some(schedule) = &mut self.schedule {
            schedule.begin(start, &mut self.random);
        }
        if !self.job.rewind
            && self.job.done_bytes == 0
            && let Some(earlier) = earlier
        {
            self.offsets.follow(earlier);
        }
    }

    pub fn bookmark(&self) -> Option<Bookmark> {
        self.offsets.bookmark()
    }

    pub fn is_paced(&self) -> bool {
        self.schedule.is_some()
    }

    pub fn passes(&self) -> Option<&Passes> {
        self.verifying.as_ref().map(|verifying| &verifying.passes)
    }

    /// How far a paced job may run over its time and still be on schedule.
    fn grace(&self, end: Nanos) -> Nanos {
        Nanos((end - self.start).0 / 20).min(Nanos::millis(100))
    }

    /// A job that kept to its schedule lasted as long as the schedule; any other, until its last completion.
    pub fn end(&self, last_completion: Nanos) -> Nanos {
        let stopped = self.stopped.unwrap_or(last_completion);
        if self.is_paced() && !self.overran && last_completion <= stopped + self.grace(stopped) {
            stopped
        } else {
            stopped.max(last_completion)
        }
    }

    /// `None` while it still issues.
    pub fn issued_until(&self) -> Option<Nanos> {
        Some(self.stopped?.max(self.spent_at.unwrap_or_default()))
    }

    /// Whether an I/O that completes now was left over from a rate that the drive did not keep up with.
    #[inline]
    pub fn is_late(&self, now: Nanos) -> bool {
        self.issued_until().is_some_and(|until| now > until + self.grace(until))
    }

    /// For a job that has stopped.
    pub fn ended_by(&self) -> EndedBy {
        if self.is_spent() {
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
        match &self.schedule {
            Some(schedule) if self.stopped.is_none() => (schedule.backlog(now), now - schedule.due()),
            _ => (0, Nanos::ZERO),
        }
    }

    /// Notes that the job's time is up, or that a pause for thought begins or ends.
    pub fn keep_time(&mut self, now: Nanos, in_flight: u32) {
        if now >= self.until && self.stopped.is_none() {
            let owed = self.schedule.as_ref().is_some_and(|schedule| schedule.due() < self.until);
            // A late wake-up may finish the schedule, but time that a slow drive needed is counted.
            let excusable = Nanos((self.until - self.start).0 / 200);
            if owed {
                self.overran = now >= self.until + excusable;
            }
            self.stopped = (!owed || now >= self.until + self.grace(self.until)).then_some(self.until);
        }
        if self.burst == 0 && in_flight + self.flushes_due == 0 && !self.is_spent() {
            let think = self.job.stream.think.unwrap_or_default();
            if now >= *self.thinking_until.get_or_insert(now + think) {
                self.burst = self.job.stream.think_every.into();
                self.thinking_until = None;
            }
        }
        let due = self.schedule.as_ref().map_or(now, Schedule::due);
        let flushing = self.flushes_due > 0 || (in_flight > 0 && self.job.stream.flush.is_some());
        if self.is_spent() && !flushing && due <= now {
            self.stopped.get_or_insert(due);
        }
        if self.is_spent() {
            self.spent_at.get_or_insert(now);
        }
    }

    /// For a job that has stopped by itself: whether to issue the flush that ends it, once every write is in.
    pub fn take_last_flush(&mut self, in_flight: u32) -> bool {
        let due = in_flight == 0 && std::mem::take(&mut self.owes_last_flush);
        self.flushes_due = due.into();
        due
    }

    fn is_spent(&self) -> bool {
        self.job.done_bytes >= self.job.quota.bytes || self.job.quota.ios == 0
    }

    /// When there is next something to do, if no completion comes first, and whether that is a due time.
    pub fn wake(&self, now: Nanos, has_room: bool) -> (Nanos, bool) {
        if self.stopped.is_some() {
            return (Nanos::NEVER, false);
        }
        let end = if now < self.until { self.until } else { self.until + self.grace(self.until) };
        let held = self.verifying.as_ref().is_some_and(|verifying| verifying.held.is_some());
        match (self.thinking_until, &self.schedule) {
            (Some(resume), _) => (resume.min(end), false),
            (None, Some(schedule)) if has_room && !held && self.burst > 0 && schedule.due() < self.until => {
                (if self.is_spent() && schedule.due() <= now { end } else { schedule.due() }, true)
            }
            _ => (end, false),
        }
    }

    #[inline]
    pub fn next(&mut self, now: Nanos) -> Option<Flight> {
        if self.flushes_due > 0 {
            self.flushes_due -= 1;
            return Some(Flight::FREE);
        }
        let due = self.schedule.as_ref().map_or(now, Schedule::due);
        if due > now || due >= self.until || self.burst == 0 || self.is_spent() {
            return None;
        }
        let write = self.write_odds > 0 && happens(&mut self.random, self.write_odds);
        let (write, (offset, len)) = match self.verifying {
            None => (write, self.offsets.next(&mut self.random, write)),
            Some(_) => self.next_verified(write)?,
        };
        if let Some(schedule) = &mut self.schedule {
            schedule.advance(&mut self.random);
        }
        self.job.done_bytes += u64::from(len);
        self.job.quota.ios -= 1;
        self.burst -= 1;
        let operation = if write { Operation::Write } else { Operation::Read };
        Some(Flight { operation, offset, len, due, ..Flight::FREE })
    }

    fn next_verified(&mut self, write: bool) -> Option<(bool, (u64, u32))> {
        let Verifying { passes, busy, held } = self.verifying.as_mut()?;
        let write = held.take().unwrap_or(write);
        let place = if write {
            passes.order.at(passes.steps.end)
        } else {
            self.offsets.next(&mut self.random, false)
        };
        if !busy.insert(place.0) {
            *held = Some(write);
            return None;
        }
        passes.steps.end += u64::from(write);
        Some((write, place))
    }

    /// The pass of the write that [`Issuer::next`] has just given.
    pub fn pass(&self) -> Option<u64> {
        self.passes().map(|passes| passes.pass_of_step(passes.steps.end - 1))
    }

    #[inline]
    pub fn completed(&mut self, flight: &Flight) {
        if flight.operation != Operation::Flush
            && let Some(verifying) = &mut self.verifying
        {
            verifying.busy.remove(&flight.offset);
        }
        self.owes_last_flush |= self.job.stream.end_fsync && flight.operation == Operation::Write;
        if flight.operation == Operation::Write
            && let Some(flush) = self.job.stream.flush
        {
            self.writes_since_flush = (self.writes_since_flush + 1) % flush.every;
            self.flushes_due += u32::from(self.writes_since_flush == 0);
        }
    }
}
