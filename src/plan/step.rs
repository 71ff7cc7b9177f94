//! One step: a load, a fill, a purge or a rest, and what ends it.

use crate::load::{self, Replay, Stream};
use crate::record::SegmentKind;
use crate::steady::{SteadyRule, WINDOW};
use crate::target::WriteIntent;
use crate::units::{Nanos, Watts};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub label: Option<String>,
    pub action: SegmentKind,
    pub streams: Vec<Stream>,
    pub sweep: Vec<(String, String)>,
    pub warmup: Option<Nanos>,
    pub duration: Option<Nanos>,
    pub until_steady: bool,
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

/// The label of a step that makes one.
pub const FRESH_FILE: &str = "fresh file";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedPowerState {
    pub number: u8,
    /// Known once the plan has been fitted to a drive.
    pub rated_w: Option<Watts>,
}

impl Step {
    pub fn new(action: SegmentKind, streams: Vec<Stream>, rule: SteadyRule) -> Self {
        Self {
            label: None,
            action,
            streams,
            sweep: Vec::new(),
            warmup: None,
            duration: None,
            until_steady: false,
            rule,
            max_backlog: None,
            ends_with_first: false,
            read_back: false,
            check_size: false,
            drops_cache: false,
            max_threads: None,
            power_state: None,
            write_cache_off: false,
            run: None,
            is_fresh_file: false,
        }
    }

    pub fn label(&self) -> String {
        self.label.clone().unwrap_or_else(|| match self.action {
            SegmentKind::Load => load::describe(&self.streams),
            action => action.name().into(),
        })
    }

    pub fn power_state_number(&self) -> Option<u8> {
        self.power_state.map(|state| state.number)
    }

    pub fn replay(&self) -> Option<&Replay> {
        load::replay_in(&self.streams)
    }

    /// For a load on the dials: whether the run has an end without a duration.
    pub fn ends_by_itself(&self) -> bool {
        self.until_steady || self.replay().is_some()
    }

    pub fn writes(&self) -> bool {
        self.streams.iter().any(Stream::writes)
    }

    pub fn trims(&self) -> bool {
        self.streams.iter().any(Stream::trims)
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

    /// Whether it checks data, which asks for a verdict on integrity. Stamping alone does not.
    pub fn checks_data(&self) -> bool {
        self.streams.iter().any(|stream| stream.verify && (stream.reads() || self.read_back))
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
