//! Turns a stream's rate, within its segment, to the highest that keeps a latency.
//!
//! The [`Governor`] gathers the workers' reports into a [`trial`] of the present rate, and tells the [`search`] how
//! each went. At rest it leaves the rate alone until the limit breaks, or there is reason to think that more would fit.

mod search;
mod trial;

use crate::engine::WorkerReport;
use crate::load::{self, Hold, Stream};
use crate::record::{HoldState, SegmentId, TICK, Tick};
use crate::units::{Nanos, Rate};
use search::{RateSearch, SearchPhase};
use std::collections::BTreeMap;
use trial::{Standing, Trial};

/// A stream that is judged by its own latency must go on giving some to judge.
const FLOOR_IOPS: f64 = 10.0;
const PROTECTOR_FLOOR_IOPS: f64 = 1.0;
const SHORTEST_TRIAL: Nanos = Nanos::millis(300);
const TRIAL: Nanos = Nanos::SECOND;
/// For a percentile that needs more I/Os than a trial has.
const LONGEST_TRIAL: Nanos = Nanos::secs(5);
const REST: Nanos = Nanos::secs(4);
/// Trying a higher rate may break the limit, so each try that gains nothing doubles the wait for the next.
const LONGEST_WAIT: Nanos = Nanos::secs(128);
/// A latency that has fallen to this share of what it was is a reason to try sooner.
const EASED: f64 = 0.85;
/// A rate that has moved by this factor is no longer the one that was held. A higher one has not moved until it is kept.
const MOVED: f64 = 1.1;
/// A rate that is 2% too high needs nearly this long to build a queue that shows.
const TIME_TO_QUEUE: Nanos = Nanos::MINUTE;
/// A search that comes back to a rate may miss it by this share.
const SAME_RATE: f64 = 0.01;

pub struct Governor {
    pub segment: SegmentId,
    /// Its place in the load.
    pub turned: usize,
    stream: Stream,
    hold: Hold,
    protected: usize,
    protected_is_paced: bool,
    search: RateSearch,
    state: HoldState,
    /// By tick, until every worker has reported on it.
    reported: BTreeMap<u64, Trial>,
    /// When the rate last changed. `None` while the engine has not been told.
    changed_at: Option<Nanos>,
    /// `None` while I/Os of the rate before are in flight.
    trial: Option<Trial>,
    wait: Nanos,
    rested: Nanos,
    /// When the rate was first held, or the latency last eased.
    earlier_latency: Nanos,
    /// Whether each worker has come to its end, by its stream and its number.
    ends: BTreeMap<(usize, usize), bool>,
    /// How long the turned stream has gone on with only some of its workers.
    partly_over_for: Nanos,
    /// The lowest rate at which the turned stream has built a queue.
    queued_iops: f64,
    /// Once the protected stream has ended before that: the state then, and what the turned one has done since.
    left_alone: Option<(HoldState, Trial)>,
}

impl Governor {
    /// `None` for a load that holds nothing. It begins at the rate of `earlier`, if that turned the same stream.
    pub fn new(segment: SegmentId, streams: &[Stream], earlier: Option<&Self>) -> Option<Self> {
        let turned = streams.iter().position(|stream| stream.hold.is_some())?;
        let protected = load::protected_by(streams, turned)?;
        let stream = streams[turned].clone();
        let known = earlier.filter(|earlier| {
            let is_unmet = matches!(earlier.state, HoldState::Unmet { .. });
            earlier.stream.name == stream.name && earlier.stream.shape() == stream.shape() && !is_unmet
        });
        let first_rate = match known {
            Some(earlier) => earlier.state.held_iops().unwrap_or(earlier.search.rate()),
            None => Hold::first_iops(stream.mean_block_bytes()),
        };
        let floor = if protected == turned { FLOOR_IOPS } else { PROTECTOR_FLOOR_IOPS };
        let ceiling = stream.most_iops().unwrap_or(f64::INFINITY);
        Some(Self {
            segment,
            turned,
            hold: stream.hold.clone()?,
            protected,
            protected_is_paced: streams[protected].is_paced(),
            search: RateSearch::new(first_rate, known.is_some(), floor, ceiling),
            state: HoldState::Searching,
            reported: BTreeMap::new(),
            changed_at: None,
            trial: None,
            wait: REST,
            rested: Nanos::ZERO,
            earlier_latency: Nanos::ZERO,
            ends: BTreeMap::new(),
            partly_over_for: Nanos::ZERO,
            queued_iops: f64::INFINITY,
            left_alone: None,
            stream,
        })
    }

    /// The turned stream as the engine is to begin it.
    pub fn first_stream(&self) -> Stream {
        Stream { rate: Some(Rate::Iops(self.search.rate())), hold: None, ..self.stream.clone() }
    }

    /// `at` is when every stream of the load has begun.
    pub fn begin(&mut self, at: Nanos) {
        self.changed_at = Some(at);
    }

    pub fn state(&self) -> HoldState {
        self.state
    }

    /// The rate to give the engine now, if that has changed.
    pub fn take_new_rate(&mut self, now: Nanos) -> Option<f64> {
        if self.changed_at.is_some() {
            return None;
        }
        self.changed_at = Some(now);
        Some(self.search.rate())
    }

    pub fn add_report(&mut self, report: &WorkerReport) {
        if report.segment != self.segment || ![self.turned, self.protected].contains(&report.stream) {
            return;
        }
        *self.ends.entry((report.stream, report.worker)).or_default() |= report.job_end.is_some();
        let counts = self.reported.entry(report.at.0 / TICK.0).or_default();
        counts.oldest = counts.oldest.max(report.oldest);
        if report.stream == self.turned {
            counts.done_ios += report.tally.ios() + report.tally.errors;
        }
        if report.stream != self.protected {
            let responses = report.tally.operations.iter().filter_map(|(_, stats)| stats.response.min_ns());
            counts.least_response_ns = responses.chain(counts.least_response_ns).reduce(f64::min);
            return;
        }
        if self.hold.0.is_on_flushes() {
            return counts.latencies.merge(&report.tally.flush);
        }
        for (operation, stats) in report.tally.operations.iter() {
            if self.hold.0.operation().is_none_or(|held| held == operation) {
                let latencies = if self.protected_is_paced { &stats.response } else { &stats.latency };
                counts.latencies.merge(latencies);
            }
        }
    }

    fn ends_of(&self, stream: usize) -> impl Iterator<Item = bool> {
        self.ends.range((stream, 0)..(stream + 1, 0)).map(|(_, has_ended)| *has_ended)
    }

    fn has_ended(&self, stream: usize) -> bool {
        self.ends_of(stream).min() == Some(true)
    }

    /// Every worker has finished with this tick, or is late with it.
    pub fn end_tick(&mut self, tick: &Tick) {
        let later = self.reported.split_off(&(tick.end.0 / TICK.0));
        let reported = std::mem::replace(&mut self.reported, later);
        let Some(changed_at) = self.changed_at else { return };
        if self.has_ended(self.turned) {
            return;
        }
        // Those that are left do only their own shares of the rate.
        if self.ends_of(self.turned).any(|has_ended| has_ended) {
            self.partly_over_for += TICK;
            if self.partly_over_for > TRIAL {
                self.doubt_held_rate();
            }
            return;
        }
        if self.has_ended(self.protected) {
            self.left_alone.get_or_insert((self.state, Trial::default()));
        }
        // No latency is left to turn the rate by, and the rate stands as held only while it is carried.
        if let Some((state, since)) = &mut self.left_alone {
            since.add_tick(reported.values());
            if since.has_missed(self.search.rate(), &self.stream, REST) {
                self.doubt_held_rate();
            } else if since.has_ended_rest() {
                self.state = *state;
            }
            return;
        }
        let Some(mut trial) = self.trial.take() else {
            let oldest = reported.values().map(|counts| counts.oldest).max();
            if oldest.is_some_and(|age| tick.end - age > changed_at) {
                self.trial = Some(Trial::default());
            } else if tick.end - changed_at > SHORTEST_TRIAL {
                // The drive is still at the I/Os of the rate before.
                self.doubt_held_rate();
            }
            return;
        };
        trial.add_tick(reported.values());
        self.weigh(trial, tick.end - changed_at);
    }

    fn weigh(&mut self, trial: Trial, time_at_rate: Nanos) {
        let rate = self.search.rate();
        if trial.has_queue {
            self.queued_iops = self.queued_iops.min(rate);
        }
        let phase = self.search.phase();
        let is_at_rest = matches!(phase, SearchPhase::Resting | SearchPhase::AtFloor);
        let length = if is_at_rest { REST } else { TRIAL };
        let standing = trial.standing(&self.hold, length);
        let has_enough = trial.has_enough(self.hold.metric());
        let has_latency = trial.latencies.count() > 0;
        let is_complete = match phase {
            SearchPhase::Climbing => trial.span >= TRIAL,
            SearchPhase::Trying => trial.span >= LONGEST_TRIAL || (trial.span >= TRIAL && has_enough),
            SearchPhase::Resting => trial.span >= REST && has_enough,
            // The floor may take an hour to give enough for a percentile.
            SearchPhase::AtFloor => trial.span >= REST && has_latency,
        };
        let is_breached = standing == Standing::Broken || (standing == Standing::Over && is_complete);
        let has_missed = trial.has_missed(rate, &self.stream, length);
        let is_above_held = self.state.held_iops().is_some_and(|held| rate > held * (1.0 + SAME_RATE));
        if (is_breached || has_missed) && !(is_above_held && has_latency) {
            self.doubt_held_rate();
        }
        if has_latency && (is_breached || has_missed) {
            self.search.go_down();
            if self.search.phase() == SearchPhase::AtFloor && phase != SearchPhase::AtFloor {
                self.state = HoldState::Unmet { iops: rate };
            }
        } else if is_at_rest {
            let is_kept = standing != Standing::Over && trial.has_reached(rate, &self.stream);
            let may_queue_yet = rate * MOVED > self.queued_iops && time_at_rate < TIME_TO_QUEUE;
            let is_shown = is_kept && (is_complete || (trial.span >= TRIAL && has_enough));
            if is_shown && phase == SearchPhase::AtFloor {
                // What broke the floor has passed, so nothing says how much more would fit.
                self.state = HoldState::Searching;
                self.search.go_up();
                return self.begin_trial(rate);
            }
            if is_shown && !may_queue_yet {
                self.note_held(&trial);
            }
            if !is_complete {
                self.trial = Some(trial);
                return;
            }
            self.end_rest(&trial, standing);
        } else if has_latency
            && (is_complete || (standing == Standing::Roomy && trial.span >= SHORTEST_TRIAL))
        {
            if self.state.held_iops().is_some_and(|held| rate > held * MOVED) {
                self.doubt_held_rate();
            }
            self.search.go_up();
        } else {
            self.trial = Some(trial);
            return;
        }
        self.begin_trial(rate);
    }

    /// It must be shown again before it is quoted.
    fn doubt_held_rate(&mut self) {
        if self.state.held_iops().is_some() {
            self.state = HoldState::Searching;
        }
    }

    fn is_at_held_rate(&self) -> bool {
        self.state.held_iops().is_some_and(|held| (held / self.search.rate() - 1.0).abs() < SAME_RATE)
    }

    fn note_held(&mut self, trial: &Trial) {
        if !self.is_at_held_rate()
            && let Some(latency) = trial.latency(self.hold.metric())
        {
            self.state = HoldState::Held { iops: self.search.rate(), latency };
            self.earlier_latency = latency;
            self.wait = REST;
        }
    }

    fn end_rest(&mut self, trial: &Trial, standing: Standing) {
        self.rested += trial.span;
        let mut has_eased = false;
        if self.is_at_held_rate()
            && let (HoldState::Held { latency, .. }, Some(now)) =
                (&mut self.state, trial.latency(self.hold.metric()))
        {
            *latency = now;
            has_eased = now < self.earlier_latency.scaled(EASED);
            if has_eased {
                self.earlier_latency = now;
            }
        }
        // A latency also eases as the backlog of the last try drains, so that only shortens the wait.
        let mut wait = if has_eased { self.wait.scaled(0.25) } else { self.wait };
        // A latency may lie near its limit whatever the rate, so having no room only puts the next try off.
        if standing != Standing::Roomy {
            wait = LONGEST_WAIT;
        }
        if self.rested >= wait {
            self.rested = Nanos::ZERO;
            self.wait = self.wait.scaled(2.0).min(LONGEST_WAIT);
            self.search.go_up();
        }
    }

    fn begin_trial(&mut self, rate_before: f64) {
        let rate = self.search.rate();
        if rate == rate_before {
            self.trial = Some(Trial::default());
            return;
        }
        self.changed_at = None;
        let has_moved = match self.state {
            HoldState::Held { iops, .. } => rate < iops / MOVED,
            HoldState::Unmet { .. } | HoldState::Searching => true,
        };
        if has_moved {
            self.state = HoldState::Searching;
        }
    }

    pub fn describe_unmet(&self, iops: f64) -> String {
        self.hold.describe_unmet(&self.stream.name, iops)
    }
}
