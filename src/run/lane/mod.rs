//! One target's run: its engine, its gauges and its place in the plan. Lanes know nothing of each other.

mod audit;
mod closing;
mod ending;
mod errands;
mod faults;
mod operator;
mod sensing;
mod sequence;
mod trust;
mod vitals;

pub use ending::Finale;
pub use trust::Bench;
pub use vitals::Vitals;

use super::Polling;
use super::book::{Book, Outbox};
use crate::engine::{Engine, Ledger, Report};
use crate::load::Stream;
use crate::plan::{self, Assignment, DriveRecord, Measured, Pilot, Step};
use crate::record::{Action, Control, EventKind, Record, SegmentId, Status, Stop, TICK};
use crate::target::{Model, Settings, Target};
use crate::telemetry::DrivePoller;
use crate::units::Nanos;
use std::collections::BTreeMap;
use std::sync::{Arc, mpsc::Receiver};

const STALL: Nanos = Nanos::SECOND;

/// Whose a segment's result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owner {
    Hand,
    Task,
    ReadBack,
    Nobody,
}

/// A segment that has not closed yet.
struct Open {
    owner: Owner,
    /// Why it was told to end, and when.
    halted: Option<(Stop, Nanos)>,
    /// When it is to end, if it has a time.
    until: Option<Nanos>,
    /// That time is the end of the whole run.
    last: bool,
    until_steady: bool,
    max_backlog: Option<Nanos>,
    audit: audit::Audit,
}

/// A plan's step, which a pause or the operator can split into several segments.
struct Task {
    assignment: Assignment,
    result: Measured,
    resume: Vec<u64>,
    over: bool,
    leave_sweep: bool,
}

/// What a lane is made of.
pub struct Parts {
    pub target: Target,
    pub engine: Box<dyn Engine>,
    pub pilot: Option<Pilot>,
    pub hand: Step,
    pub bench: Bench,
    pub vitals: Vitals,
    pub poller: Option<DrivePoller>,
    pub polling: Polling,
    /// A plan may not turn the sensors off, since `--max-temp` rests on them.
    pub must_poll: bool,
    pub duration: Option<Nanos>,
    pub seed: u64,
}

pub struct Lane {
    pub parts: Parts,
    pub status: Status,
    pub finale: Option<Finale>,
    pub out: Outbox,
    told: Option<Status>,
    book: Book,
    open: BTreeMap<SegmentId, Open>,
    pub segments: usize,
    task: Option<Task>,
    read_back: Option<Stream>,
    ledger: Ledger,
    verified: bool,
    faults: faults::Faults,
    record: DriveRecord,
    traffic: trust::Traffic,
    counters: Option<crate::sys::CounterSource>,
    settings: Arc<Settings>,
    cache: errands::Cache,
    power_state: Option<u8>,
    errands: Vec<Receiver<errands::Errand>>,
    reports: Vec<Report>,
    /// When an I/O last completed, or none was waiting to.
    moved: Nanos,
    stalled: bool,
    next_sense: Nanos,
    readings_at_end: u64,
}

impl Lane {
    pub fn new(parts: Parts) -> Self {
        Self {
            status: Status::default(),
            finale: None,
            out: Outbox::new(),
            told: None,
            book: Book::default(),
            open: BTreeMap::new(),
            segments: 0,
            task: None,
            read_back: None,
            ledger: Ledger::new(),
            verified: false,
            faults: faults::Faults::default(),
            record: DriveRecord::default(),
            traffic: Default::default(),
            counters: parts.target.stack.counters(),
            settings: Arc::default(),
            cache: errands::Cache::default(),
            power_state: None,
            errands: Vec::new(),
            reports: Vec::new(),
            moved: Nanos::ZERO,
            stalled: false,
            next_sense: Nanos::ZERO,
            readings_at_end: 0,
            parts,
        }
    }

    pub fn now(&self) -> Nanos {
        self.parts.engine.now()
    }

    pub fn has_own_clock(&self) -> bool {
        self.parts.target.model() == Some(Model::Ssd)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.status.control, Control::Done | Control::Failed)
    }

    fn is_running(&self) -> bool {
        !self.is_over() && self.status.control != Control::Waiting
    }

    /// The plan's table that is being run.
    fn block(&self) -> Option<&plan::Block> {
        self.parts.pilot.as_ref().filter(|_| self.task.is_some())?.block()
    }

    fn emit(&mut self, record: Record) {
        self.out.push((self.now(), record));
    }

    pub fn event(&mut self, kind: EventKind, message: impl AsRef<str>) {
        self.emit(Record::event(kind, message));
    }

    pub fn start(&mut self) {
        if self.status.control == Control::Waiting {
            self.status.control = match (&self.parts.pilot, self.parts.hand.action) {
                (Some(_), _) => Control::Plan,
                (None, Action::Watch) => Control::Watching,
                (None, _) => Control::Hand,
            };
        }
    }

    /// The next instant at which it has something to do, besides each tick.
    pub fn wake(&self) -> Nanos {
        let cuts = self.book.pages.iter().filter_map(|page| page.cut);
        let timed = self.open.values().filter(|open| open.halted.is_none()).filter_map(|open| open.until);
        cuts.chain(timed).filter(|at| *at > self.now()).min().unwrap_or(Nanos::NEVER)
    }

    /// Does all that is due. A lane with its own clock runs on to `until`.
    pub fn advance(&mut self, until: Nanos) {
        loop {
            let starting = self.is_running() && self.open.is_empty();
            let step = if starting {
                self.now()
            } else {
                until.min(self.now().next_multiple(TICK)).min(self.wake())
            };
            self.parts.engine.collect(step, &mut self.reports);
            if self.is_running() {
                self.take_reports();
                self.take_errands();
                self.keep_books();
                self.check_ends();
                self.close_segments(false);
                self.go_on();
            }
            self.tell();
            if !self.has_own_clock() || self.now() >= until || self.is_over() {
                return;
            }
        }
    }

    fn tell(&mut self) {
        let plan = self.parts.pilot.as_mut().map(Pilot::take_records).unwrap_or_default();
        std::mem::take(&mut self.parts.vitals.news)
            .into_iter()
            .chain(plan)
            .for_each(|record| self.emit(record));
        self.status.writable = self.parts.target.is_writable();
        if self.told.as_ref() != Some(&self.status) {
            self.told = Some(self.status.clone());
            self.emit(Record::Status(self.status.clone()));
        }
    }

    fn take_reports(&mut self) {
        for report in std::mem::take(&mut self.reports) {
            let tally = &report.tally;
            for (sum, side) in self.traffic.iter_mut().zip([&tally.read, &tally.write]) {
                *sum = (sum.0 + side.ios(), sum.1 + side.bytes);
            }
            // The flushes that are watched may be a neighbouring partition's. A device's own count as writes too.
            let flushes = if self.parts.hand.action == Action::Watch { 0 } else { tally.flush.count() };
            if tally.ios() + tally.errors + flushes + tally.discards > 0 {
                self.moved = self.moved.max(report.through);
            }
            let verifying = self
                .book
                .page(report.segment)
                .and_then(|page| page.segment.streams.get(report.stream))
                .is_some_and(|s| s.verify);
            self.record.count(tally, verifying);
            for fault in &report.faults {
                let Some(words) = self.faults.add(fault) else { continue };
                if fault.kind.is_fatal() { self.fail(words) } else { self.event(EventKind::Error, words) }
            }
            self.book.take(report);
        }
    }

    fn keep_books(&mut self) {
        let (now, first) = (self.now(), self.out.len());
        self.sense(false);
        if self.book.advance(now, &mut self.out) == 0 {
            return;
        }
        self.parts.vitals.notice_silence(now);
        let fresh = || self.out[first..].iter().map(|(_, record)| record);
        let tick = fresh()
            .filter_map(|record| if let Record::Tick(tick) = record { Some(*tick) } else { None })
            .next_back();
        if fresh().any(|record| matches!(record, Record::Second(_))) {
            self.audit_live();
        }
        let Some(tick) = tick else { return };
        let (oldest, silence) = (Nanos::micros(tick.oldest_us), tick.end - self.moved);
        if !self.stalled && oldest >= STALL && silence >= STALL {
            self.stalled = true;
            self.event(
                EventKind::Stall,
                format!("stall: I/O is in flight and none has completed for {}", oldest.min(silence)),
            );
        } else if self.stalled && silence < STALL {
            self.stalled = false;
            self.event(EventKind::Info, "the stall is over");
        }
    }

    /// The latest segment, unless it has been told to end.
    fn active(&self) -> Option<(SegmentId, &Open)> {
        self.open.last_key_value().filter(|(_, open)| open.halted.is_none()).map(|(id, open)| (*id, open))
    }
}
