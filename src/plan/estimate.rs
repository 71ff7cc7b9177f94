//! How long steps take and how much they write, as far as that is known before they run.

use super::{Plan, Repetition, Step, StepGroup, THREAD_TRIAL_TIME};
use crate::load::{Geometry, Operation, Replay, Stream};
use crate::record::{PlanEstimate, SegmentGoal, SegmentKind};
use crate::steady::WINDOW;
use crate::units::{Bytes, Nanos, show};

impl PlanEstimate {
    pub fn plus(self, other: Self, times: u64) -> Self {
        let sum =
            |mine: u64, theirs: u64| mine.saturating_add(theirs.saturating_mul(times)).min(Nanos::NEVER.0);
        Self {
            time: Nanos(sum(self.time.0, other.time.0)),
            untimed_bytes: Bytes(sum(self.untimed_bytes.0, other.untimed_bytes.0)),
            written_bytes: Bytes(sum(self.written_bytes.0, other.written_bytes.0)),
            writing_time: Nanos(sum(self.writing_time.0, other.writing_time.0)),
            trims: self.trims || other.trims,
            open: self.open || other.open,
            may_write_less: self.may_write_less || other.may_write_less,
        }
    }

    fn sum(parts: impl Iterator<Item = Self>) -> Self {
        parts.fold(Self::default(), |sum, part| sum.plus(part, 1))
    }

    pub fn describe_time(&self) -> String {
        let least = if self.open { "at least " } else { "" };
        match (self.time, self.untimed_bytes) {
            (time, Bytes(0)) => format!("{least}{time}"),
            (Nanos::ZERO, bytes) => format!("{least}the time to move {bytes}"),
            (time, bytes) => format!("{least}{time}, plus the time to move {bytes}"),
        }
    }

    pub fn describe_writing(&self) -> String {
        let bound = match (self.open, self.may_write_less) {
            (false, false) => "",
            (true, false) => "at least ",
            (false, true) => "up to about ",
            (true, true) => "perhaps ",
        };
        let written = match (self.written_bytes, self.writing_time) {
            (Bytes(0), Nanos::ZERO) => "nothing".into(),
            (bytes, Nanos::ZERO) => format!("{bound}{bytes} ({} bytes)", show::grouped(bytes.0)),
            (Bytes(0), time) => format!("what the drive takes in {bound}{time}"),
            (bytes, time) if self.may_write_less => {
                format!("{bound}{bytes}, plus what the drive takes in {time}")
            }
            (bytes, time) => format!("{bytes}, plus what the drive takes in {bound}{time}"),
        };
        if self.trims { format!("{written}; but it trims, and what is trimmed is lost") } else { written }
    }
}

impl Step {
    /// The time of the measured part, where it is known.
    pub fn known_duration(&self, geometry: &Geometry) -> Option<Nanos> {
        let own = |stream: &Stream| {
            let paced = stream.amount_bytes(geometry).and_then(|bytes| stream.time_for(bytes.0));
            let traced = stream.replay.as_ref().and_then(Replay::duration);
            let own = paced.into_iter().chain(traced).chain(stream.duration).min();
            own.map(|time| stream.delay.unwrap_or_default() + time).into_iter().chain(self.duration).min()
        };
        let times: Vec<Option<Nanos>> = self.streams.iter().map(own).collect();
        if self.ends_with_first {
            return times.into_iter().flatten().min();
        }
        let longest = times.into_iter().collect::<Option<Vec<_>>>().and_then(|times| times.into_iter().max());
        longest.or(self.duration)
    }

    pub fn goal(&self, geometry: &Geometry) -> SegmentGoal {
        let amounts = self.streams.iter().map(|stream| stream.amount_bytes(geometry).map(|bytes| bytes.0));
        let bytes = amounts.into_iter().try_fold(0, |sum: u64, bytes| Some(sum.saturating_add(bytes?)));
        SegmentGoal {
            duration: self.known_duration(geometry),
            bytes: bytes.filter(|sum| *sum > 0).map(Bytes),
            steady: self.until_steady,
        }
    }

    /// Whether the drive's speed decides how much of this stream's work is done.
    fn may_cut_short(&self, stream: &Stream, geometry: &Geometry) -> bool {
        let has_amount = |stream: &Stream| stream.amount_bytes(geometry).is_some();
        let ends_at_drives_speed = |stream: &Stream| !stream.is_paced() && has_amount(stream);
        let has_time_limit = self.duration.or(stream.duration).is_some();
        let is_in_race = self.ends_with_first && self.streams.len() > 1;
        (has_time_limit && has_amount(stream))
            || (is_in_race && self.streams.iter().any(ends_at_drives_speed))
    }

    pub fn estimate(&self, geometry: &Geometry) -> PlanEstimate {
        let least =
            self.until_steady.then(|| self.rule.round.scaled(WINDOW as f64).max(self.rule.min_duration));
        let measured = self.known_duration(geometry).into_iter().chain(least).min();
        let has_trials = self.streams.iter().any(|stream| stream.may_add_threads() && !stream.trims());
        let trial = if has_trials { THREAD_TRIAL_TIME } else { Nanos::ZERO };
        let unmeasured = self.planned_warmup().unwrap_or_default() + trial;
        let time = measured.unwrap_or_default() + unmeasured;
        let mut estimate = PlanEstimate {
            time,
            trims: self.trims(),
            open: self.until_steady || !self.has_end() || has_trials || self.action == SegmentKind::Purge,
            ..PlanEstimate::default()
        };
        for stream in &self.streams {
            estimate.may_write_less |= stream.writes() && self.may_cut_short(stream, geometry);
            let own_time = match stream.delay {
                // Beside a stream whose time is unknown, only its own limits it.
                _ if let (None, Some(own)) = (measured, stream.duration) => own + unmeasured,
                Some(delay) => {
                    (measured.unwrap_or_default() - delay).min(stream.duration.unwrap_or(Nanos::NEVER))
                }
                None => time.min(stream.duration.map_or(Nanos::NEVER, |own| own + unmeasured)),
            };
            if let Some(replay) = &stream.replay {
                let share =
                    replay.duration().map_or(1.0, |whole| (own_time.as_secs() / whole.as_secs()).min(1.0));
                let written_bytes = Bytes((replay.bytes_of(Operation::Write) as f64 * share) as u64);
                let open = replay.duration().is_none();
                estimate = estimate.plus(PlanEstimate { written_bytes, open, ..PlanEstimate::default() }, 1);
                continue;
            }
            let iops_of_work = stream.rate_iops().map(|iops| iops / stream.ios_for_each_of_work());
            let amount = stream.amount_bytes(geometry).map(|bytes| bytes.0 as f64);
            let is_timed = measured.or(stream.duration).is_some() || amount.is_none();
            // Its writes may be ahead of the reads that share their rate.
            let has_time_limit = self.duration.or(stream.duration).is_some();
            estimate.open |= stream.reads_back_as_it_goes() && iops_of_work.is_some() && has_time_limit;
            let paced = iops_of_work.filter(|_| is_timed).map(|iops| {
                let bytes_in = |time: Nanos| iops * stream.mean_block_bytes() * time.as_secs();
                bytes_in(own_time).min(amount.unwrap_or(f64::INFINITY) + bytes_in(unmeasured))
            });
            match paced.or(amount) {
                Some(bytes) => {
                    // A random map cuts reads and writes short unequally where their sizes differ.
                    let is_alike = stream.sizes.iter().all(|size| size.only.is_none());
                    let write_bytes = if is_alike {
                        stream.mean_bytes_of(Operation::Write)
                    } else {
                        stream.least_mean_bytes_of(Operation::Write)
                    };
                    let is_cut =
                        |operation| stream.least_mean_bytes_of(operation) < stream.mean_bytes_of(operation);
                    estimate.open |= !is_alike && Operation::ALL.into_iter().any(is_cut);
                    let share =
                        stream.share(Operation::Write).fraction() * write_bytes / stream.mean_block_bytes();
                    let written_bytes = Bytes((bytes * share).round() as u64);
                    let untimed_bytes = Bytes(if measured.is_none() { bytes as u64 } else { 0 });
                    estimate = estimate
                        .plus(PlanEstimate { written_bytes, untimed_bytes, ..PlanEstimate::default() }, 1);
                    // An amount bounds only the measured part.
                    if paced.is_none() && stream.writes() && stream.delay.is_none() {
                        estimate.writing_time = estimate.writing_time.max(unmeasured);
                    }
                }
                None if stream.writes() => {
                    estimate.writing_time = estimate.writing_time.max(time).max(own_time);
                }
                None => {}
            }
        }
        estimate
    }
}

impl StepGroup {
    /// The steps that are sure to run, and their estimate, once so many are done.
    pub(super) fn rest(&self, done: usize, geometry: &Geometry) -> (usize, PlanEstimate) {
        let count = self.steps.len().max(1);
        let open =
            self.open_ended || matches!(self.flow, Repetition::UntilSteady { .. } | Repetition::Search(_));
        let sure = match self.flow {
            _ if self.open_ended => 1,
            Repetition::Times(times) => self.steps.len() * times as usize,
            Repetition::UntilSteady { max_rounds, .. } => self.steps.len() * WINDOW.min(max_rounds),
            Repetition::Once | Repetition::Search(_) => self.steps.len(),
        };
        let left = sure.saturating_sub(done);
        let start = done % count;
        let each = |steps: &[Step]| PlanEstimate::sum(steps.iter().map(|step| step.estimate(geometry)));
        let this_round = each(self.steps.get(start..start + left % count).unwrap_or_default());
        let whole_rounds = if left >= count { each(&self.steps) } else { PlanEstimate::default() };
        let mut estimate = this_round.plus(whole_rounds, (left / count) as u64);
        estimate.open |= open;
        (left, estimate)
    }

    /// The steps as a dry run lists them: a search by its first trial, an open sweep by its first hundred.
    pub fn listed(&self) -> Vec<Step> {
        match &self.flow {
            Repetition::Search(search) => {
                self.steps.iter().map(|step| search.trial(step, search.from)).collect()
            }
            _ => self.steps.iter().take(if self.open_ended { 100 } else { usize::MAX }).cloned().collect(),
        }
    }

    /// How its steps are gone through, unless that is once each.
    pub fn describe_flow(&self) -> Option<String> {
        match &self.flow {
            Repetition::Once if self.open_ended => Some("goes on until its rates are not held".into()),
            Repetition::Once => None,
            Repetition::Times(times) => Some(format!("repeated {times} times")),
            Repetition::UntilSteady { max_rounds, .. } => {
                Some(format!("repeated until steady, {max_rounds} rounds at most"))
            }
            Repetition::Search(search) => Some(format!("searched from {}", search.shown(search.from).1)),
        }
    }
}

impl Plan {
    pub fn estimate(&self, geometry: &Geometry) -> PlanEstimate {
        PlanEstimate::sum(self.groups.iter().map(|group| group.rest(0, geometry).1))
    }

    /// What is known beforehand to differ from the method.
    pub fn departures(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        let all = self.groups.iter().flat_map(|group| &group.departures);
        all.map(|departure| departure.message.as_str()).filter(|message| seen.insert(*message)).collect()
    }
}
