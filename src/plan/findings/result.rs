//! A step that is over, and a point: what stands for a step over its repeats.

use super::WriteLevels;
use crate::figures::{LoadFigures, SegmentFigures, StepFigures};
use crate::load::Stream;
use crate::plan::{FinishedStep, Step};
use crate::record::{Interval, Quote, WarningCode};
use crate::stats::{Periods, ScanResult, Totals};
use crate::steady::SteadyJudge;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub const UNWRITTEN: &str = "the blocks read seem never to have been written";

pub const RESTED: &str = "may have been met only because its pauses let the drive catch up";

/// A measured segment, or a warm-up, that is over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SegmentResult {
    pub figures: SegmentFigures,
    /// The same I/Os, cut into each length of period that a limit asks for.
    pub periods: Vec<Periods>,
    /// Only where a finding asks for them.
    pub levels: Option<WriteLevels>,
    /// Its last second that was long enough to have figures.
    #[serde(default)]
    pub last_second: Option<Totals>,
}

pub struct StepResult {
    /// `None` for a step that was broken by a pause, a gap or a stop of the host, in which a cache could recover.
    pub levels: Option<WriteLevels>,
    pub step: Step,
    pub figures: StepFigures,
    pub periods: Vec<Periods>,
    /// That of its last segment.
    pub judge: SteadyJudge,
    pub scan: ScanResult,
    /// Each segment's steady stretch.
    pub stretches: Vec<Arc<Interval>>,
    /// The segments after a pause or a gap that had a whole round, and did not come to be steady.
    pub unsettled: Vec<Arc<Totals>>,
    /// The last second before each pause or gap.
    pub before_pauses: Vec<Totals>,
    /// The time that pauses, in it or before it, gave the drive to recover from writes.
    pub rest: Nanos,
    pub has_ended_steady: bool,
}

impl StepResult {
    /// `None` for a step that was over before it had been measured for any time.
    pub fn of(finished: &FinishedStep, segments: Vec<SegmentResult>) -> Option<Self> {
        let mut figures = StepFigures::of(segments.iter().map(|segment| &segment.figures))?;
        if figures.totals.span == Nanos::ZERO {
            return None;
        }
        figures.stop = Some(finished.stop);
        let levels = match segments.as_slice() {
            [only] if !figures.is_spoiled_by_host() => only.levels.clone(),
            _ => None,
        };
        let mut result = Self {
            levels,
            step: finished.step.clone(),
            figures,
            periods: Vec::new(),
            judge: SteadyJudge::default(),
            scan: ScanResult::default(),
            stretches: Vec::new(),
            unsettled: Vec::new(),
            rest: Nanos::ZERO,
            has_ended_steady: segments.last().is_some_and(|last| last.figures.stretch.is_some()),
            before_pauses: segments
                .iter()
                .rev()
                .skip(1)
                .filter_map(|segment| segment.last_second.clone())
                .collect(),
        };
        for segment in segments {
            let figures = &segment.figures;
            if let Some(stretch) = &figures.stretch {
                result.stretches.push(stretch.clone());
            } else if figures.segment.id != result.figures.first.id && !figures.judge.rounds.is_empty() {
                result.unsettled.push(figures.totals.clone());
            }
            if result.periods.is_empty() {
                result.periods = segment.periods;
            } else {
                for (series, more) in result.periods.iter_mut().zip(&segment.periods) {
                    series.merge(more);
                }
            }
            result.judge = segment.figures.judge;
            result.scan.merge(&segment.figures.scan.unwrap_or_default());
        }
        result.close_periods();
        Some(result)
    }

    fn close_periods(&mut self) {
        let totals = &self.figures.totals;
        for series in &mut self.periods {
            let mut stream_times = Vec::new();
            for (place, stream) in self.step.streams.iter().enumerate() {
                let start = stream.delay.unwrap_or_default();
                let has_own_end = self.step.streams.len() > 1 && stream.comes_to_an_end();
                let own_time = totals.over_own_time(place).span - series.waits.over_own_time(place).span;
                stream_times.push(start..if has_own_end { start + own_time } else { Nanos::NEVER });
            }
            series.close(totals, self.step.duration.unwrap_or(Nanos::NEVER), &stream_times);
        }
    }

    pub fn written_bytes(&self) -> u64 {
        self.figures.totals.sum(|tally| tally.operations.write.bytes)
    }

    /// How many times slower it might have been without its rest, in which a drive does no more than in as much time under load.
    pub fn gain_from_rest(&self) -> f64 {
        /// About what a drive loses when its write cache is full.
        const MOST_GAIN: f64 = 10.0;
        // All of the rest may have gone to the writer that ran for the least time.
        let mut span = self.figures.totals.span;
        for (place, stream) in self.step.streams.iter().enumerate() {
            let own_time = self.figures.totals.over_own_time(place).span;
            if stream.writes() && own_time > Nanos::ZERO {
                span = span.min(own_time);
            }
        }
        ((span + self.rest).as_secs() / span.as_secs()).min(MOST_GAIN)
    }

    /// Whether it has a rate that a drive so much slower would have had no idle time for.
    pub fn may_owe_rate_to_rest(&self) -> bool {
        /// Within what a rate may be missed by.
        const SLIGHT_GAIN: f64 = 1.01;
        let is_paced = self.step.streams.iter().any(Stream::is_held_back);
        let gain = self.gain_from_rest();
        is_paced && gain > SLIGHT_GAIN && self.figures.totals.depth() * gain >= 1.0
    }

    /// How far behind its rates it was at its pauses, all added up.
    pub fn backlog_at_pauses(&self) -> Nanos {
        let mut backlog = Nanos::ZERO;
        for totals in &self.before_pauses {
            let all = totals.all().combined();
            let [response, latency] =
                [all.response, all.latency].map(|times| times.percentile_ns(90.0).unwrap_or_default());
            backlog += Nanos((response - latency).max(0.0) as u64);
        }
        backlog
    }

    /// Why its being steady says nothing of the load that was asked for.
    pub fn why_another_load(&self) -> Option<String> {
        if let Some(missed) = self.figures.missed_load() {
            return Some(missed.to_string());
        }
        if let Some(stream) = self.figures.absent_stream() {
            return Some(format!("\"{stream}\" had done no I/O"));
        }
        self.figures.is_hold_searching().then(|| "its hold had not settled on a rate".into())
    }

    /// Why its being steady says nothing of the drive.
    pub fn describe_blank_reads(&self) -> Option<String> {
        if self.figures.has_warning(WarningCode::Unwritten) {
            return Some(UNWRITTEN.into());
        }
        self.figures.describe_blank_reads_in(self.figures.quoted())
    }

    /// What, besides the drive itself, is known to have changed its speed.
    pub fn other_cause(&self) -> Option<&'static str> {
        let causes = [
            (WarningCode::ForeignIo, "another program used the drive"),
            (WarningCode::Unwritten, UNWRITTEN),
            (WarningCode::Cached, "some reads came from a cache"),
            (WarningCode::CpuBound, "the load generator was out of CPU"),
            (WarningCode::HostBusy, "the host was busy"),
        ];
        causes.into_iter().find(|(code, _)| self.figures.has_warning(*code)).map(|(_, cause)| cause)
    }

    /// Whether it missed its load, and nothing but the drive explains that.
    pub fn shows_drives_limit(&self) -> bool {
        let figures = &self.figures;
        figures.missed_load().is_some()
            && !figures.is_spoiled_by_host()
            && !figures.has_warning(WarningCode::CpuBound)
    }

    /// Why its rates cannot be quoted as held, if they cannot.
    pub fn why_not_held(&self) -> Option<String> {
        let figures = &self.figures;
        if figures.is_spoiled_by_host() {
            return Some(format!("the host kept iodyno from running for {}", figures.unseen.host_stopped));
        }
        if let Some(missed) = figures.missed_load() {
            return Some(missed.to_string());
        }
        if figures.is_cut_short() {
            return Some("it was cut short".into());
        }
        let is_paced = self.step.streams.iter().any(Stream::is_paced);
        (is_paced && figures.has_warning(WarningCode::CpuBound))
            .then(|| "the load generator was out of CPU".into())
    }
}

pub struct Point<'a> {
    pub step: &'a Step,
    /// Each time that it ran.
    pub results: &'a [StepResult],
    pub load: LoadFigures<'a>,
    /// The place of the stream that its figures are of, if they are not of all.
    pub stream: Option<usize>,
}

impl<'a> Point<'a> {
    /// `results` has at least one.
    pub fn of(results: &'a [StepResult], quote: Quote, stream: Option<&str>) -> Self {
        let step = &results[0].step;
        let stream = stream.and_then(|name| step.place_of_stream(name));
        let load = LoadFigures::of(results.iter().map(|result| &result.figures).collect(), quote, stream);
        Self { step, results, load, stream }
    }

    pub fn totals(&self) -> &Totals {
        &self.load.totals
    }

    pub fn why_not_held(&self) -> Option<String> {
        self.results.iter().find_map(StepResult::why_not_held)
    }

    /// Each stream's name and figures, where it has those of several.
    pub fn streams_apart(&self) -> Vec<(&str, Totals)> {
        let mut streams = Vec::new();
        if self.stream.is_none() && self.step.streams.len() > 1 {
            for (place, stream) in self.step.streams.iter().enumerate() {
                streams.push((stream.name.as_str(), self.totals().over_own_time(place)));
            }
        }
        streams
    }

    /// Words for a stream that ran out of work long before the one that is measured beside it.
    pub fn describe_early_end(&self) -> Option<String> {
        /// A stream that lasts for less than this share of another has left it alone for long enough to matter.
        const EARLY_END: f64 = 0.9;
        let totals = &self.load.counted.first()?.totals;
        let whole = totals.over_own_time(self.stream?).span;
        for (place, stream) in self.step.streams.iter().enumerate() {
            let time = totals.over_own_time(place).span;
            if stream.amount.is_some() && time < whole.scaled(EARLY_END) {
                return Some(format!("\"{}\" ran out of work after {time} of the {whole}", stream.name));
            }
        }
        None
    }
}
