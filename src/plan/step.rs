//! One step: a load, a fill, a purge or a rest, and what ends it.

use crate::load::{self, Replay, Stream};
use crate::record::{SegmentKind, StepSelector};
use crate::steady::{FILLS_WHEN_HELD_BACK, SteadyCriterion, SteadyRule, WINDOW};
use crate::target::WriteIntent;
use crate::units::{Nanos, Watts};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub label: Option<String>,
    pub action: SegmentKind,
    pub streams: Vec<Stream>,
    pub sweep: Vec<(String, String)>,
    /// In a sweep that ends when its rates are missed, the rungs of one load share this number.
    #[serde(default)]
    pub ladder: usize,
    pub warmup: Option<Nanos>,
    pub duration: Option<Nanos>,
    pub until_steady: bool,
    /// It fails if it gives up on that.
    pub must_settle: bool,
    /// It stands for fio's jobs. Its time may end it before its work does, and it ends and fails if no rate meets
    /// its hold, though it has no limits.
    #[serde(alias = "must_hold")]
    pub is_of_fio: bool,
    /// What it must meet besides its rule before it is steady. With any, it never gives up.
    #[serde(default)]
    pub criteria: Vec<JobCriterion>,
    /// A dialled load takes its place, and ends as it would have. Any other step waits for the dials to be handed back.
    pub follows_dials: bool,
    pub rule: SteadyRule,
    pub max_backlog: Option<Nanos>,
    /// It is over as soon as one of its streams is.
    pub ends_with_first: bool,
    /// Ends by reading back what it wrote.
    pub read_back: bool,
    /// Begins by making sure that the device is as large as it says.
    pub check_size: bool,
    /// Begins by dropping the target from the page cache.
    pub drops_cache: bool,
    /// Threads that may be cut to the host's cores.
    pub max_threads: Option<u32>,
    /// `None` leaves the drive as the run found it.
    pub power_state: Option<PlannedPowerState>,
    pub write_cache_off: bool,
    /// From 1, where it is one of several like steps in a row.
    pub run: Option<u32>,
    /// A purge that leaves a file's blocks allocated, as a new log's are.
    pub is_fresh_file: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobCriterion {
    /// The places in its step of the streams that are reported as one.
    pub streams: Range<usize>,
    /// `None` for all of their clones together.
    pub clone: Option<usize>,
    pub criterion: SteadyCriterion,
}

/// A load that a dial passed through in less than this has no figures to speak of.
pub const PASSING: Nanos = Nanos::SECOND;
/// How long threads are tried for.
pub const THREAD_TRIAL_TIME: Nanos = Nanos::millis(300);
/// The label of a step that makes one.
pub const FRESH_FILE: &str = "fresh file";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedPowerState {
    pub number: u8,
    /// Known once the plan has been fitted to a drive.
    pub rated_w: Option<Watts>,
}

impl Step {
    /// The step that flags stand for.
    pub fn of_flags(action: SegmentKind, streams: Vec<Stream>, rule: SteadyRule) -> Self {
        Self {
            follows_dials: action == SegmentKind::Load,
            must_settle: true,
            read_back: true,
            ends_with_first: load::replay_in(&streams).is_some(),
            ..Self::new(action, streams, rule)
        }
    }

    pub fn new(action: SegmentKind, streams: Vec<Stream>, rule: SteadyRule) -> Self {
        Self { action, streams, rule, ..Self::default() }
    }

    pub fn label(&self) -> String {
        self.label.clone().unwrap_or_else(|| match self.action {
            SegmentKind::Load => load::describe(&self.streams),
            action => action.name().into(),
        })
    }

    /// What tells it from the other steps of its group.
    pub fn name(&self) -> String {
        let name = match (&self.label, self.streams.as_slice()) {
            (Some(label), [_, _, ..]) => {
                let mut name = label.clone();
                for (dial, value) in self.sweep.iter().filter(|(dial, _)| dial != "power_state") {
                    name += &format!(" {dial} {value}");
                }
                name
            }
            (_, []) => self.label(),
            (_, streams) => load::describe(streams),
        };
        load::in_power_state(name, self.power_state_number())
    }

    /// A fill is there to write the drive, whatever its speed.
    pub fn is_held_to_required(&self) -> bool {
        matches!(self.action, SegmentKind::Load | SegmentKind::Idle)
    }

    pub fn is_later_run(&self) -> bool {
        self.run > Some(1)
    }

    /// Its warm-up if nothing interrupts the plan. A later run is warm from the one before it.
    pub fn planned_warmup(&self) -> Option<Nanos> {
        self.warmup.filter(|_| !self.is_later_run())
    }

    pub fn place_of_stream(&self, name: &str) -> Option<usize> {
        self.streams.iter().position(|stream| stream.is_named(name))
    }

    pub fn is_taken_by(&self, selector: &StepSelector) -> bool {
        selector.takes(&self.label(), &self.streams, self.power_state_number())
    }

    pub fn power_state_number(&self) -> Option<u8> {
        self.power_state.map(|state| state.number)
    }

    pub fn replay(&self) -> Option<&Replay> {
        load::replay_in(&self.streams)
    }

    /// Without one, it runs until the operator ends it.
    pub fn has_end(&self) -> bool {
        let ending = self.streams.iter().filter(|stream| stream.comes_to_an_end()).count();
        let streams_end = ending > 0 && (self.ends_with_first || ending == self.streams.len());
        self.duration.is_some() || self.until_steady || streams_end || self.action == SegmentKind::Purge
    }

    pub fn writes(&self) -> bool {
        self.streams.iter().any(Stream::writes)
    }

    pub fn trims(&self) -> bool {
        self.streams.iter().any(Stream::trims)
    }

    /// Whether it must read back what it writes.
    pub fn owes_read_back(&self) -> bool {
        self.read_back && self.streams.iter().any(|stream| stream.verify && stream.writes())
    }

    pub fn longest_delay(&self) -> Nanos {
        self.streams.iter().filter_map(|stream| stream.delay).max().unwrap_or_default()
    }

    /// Those of the streams that need permission, shortest first.
    pub fn write_delays(&self) -> BTreeSet<Nanos> {
        self.streams
            .iter()
            .filter(|stream| stream.changes_target())
            .filter_map(|stream| stream.delay)
            .collect()
    }

    /// Its rule, which asks for no fills of a load that does not write, and for rounds that have every stream in them.
    pub fn steady_rule(&self) -> SteadyRule {
        let mut rule = self.rule;
        if !self.writes() {
            rule.min_fills = 0.0;
            rule.fills_spared = 0.0;
            rule.fills_waived = 0.0;
        }
        rule.is_drift_of_writes = self.writes() && self.streams.len() > 1;
        let is_held_back =
            |stream: &Stream| stream.writes_at_random() && stream.is_held_back() && stream.hold.is_none();
        let has_usual_fills = !rule.has_given_fills && rule.min_fills == SteadyRule::default().min_fills;
        if has_usual_fills && self.streams.iter().any(is_held_back) {
            rule.min_fills = FILLS_WHEN_HELD_BACK;
        }
        if self.longest_delay() > Nanos::ZERO {
            rule.min_duration =
                rule.min_duration.max(self.longest_delay() + rule.round.scaled(WINDOW as f64));
        }
        rule
    }

    pub fn verifies(&self) -> bool {
        self.streams.iter().any(|stream| stream.verify)
    }

    /// It fills the whole region, and for no other purpose than that.
    pub fn is_whole_fill(&self) -> bool {
        let is_plain =
            |stream: &Stream| !stream.verify && stream.has_whole_region() && stream.counts_passes();
        self.action == SegmentKind::Fill && !self.check_size && self.streams.iter().all(is_plain)
    }

    /// A read through the page cache would verify only memory.
    pub fn must_drop_cache(&self) -> bool {
        self.drops_cache || self.streams.iter().any(|stream| stream.checks_reads() && stream.buffered)
    }

    /// Whether it checks data, which asks for a verdict on integrity. Stamping alone does not.
    pub fn checks_data(&self) -> bool {
        self.streams.iter().any(|stream| stream.checks_reads() || (stream.verify && self.read_back))
    }

    /// The permission that it needs.
    pub fn intent(&self) -> Option<WriteIntent> {
        if self.action == SegmentKind::Purge {
            Some(WriteIntent::Purge)
        } else {
            self.streams.iter().any(Stream::changes_target).then_some(WriteIntent::Write)
        }
    }
}
