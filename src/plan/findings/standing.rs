//! One limit: its figure in a stretch, whether that can be trusted, and the worst so far.

use super::StepResult;
use super::stretches::Stretch;
use crate::load::{IoKind, Limit, Metric, Operation};
use crate::marks::{self, Mark};
use crate::plan::Step;
use crate::record::{LimitOutcome, Unseen, Verdict};
use crate::stats::Totals;
use crate::units::{Nanos, show};

/// The I/Os that kills may take, as a share of those that a limit is on. Those that were slow already are a share of the slow ones allowed.
const LOST_SHARE: f64 = 0.01;
/// A limit may be this much over a rate and still mean it.
const RATE_ROUNDING: f64 = 1.01;

/// A step that has none of its I/Os is passed over. A drive draws power with no load too.
pub fn is_on(limit: &Limit, step: &Step) -> bool {
    let is_on_idle_power =
        step.streams.is_empty() && limit.stream.is_none() && limit.metric() == Some(Metric::Watts);
    is_on_idle_power || step.streams.iter().any(|stream| limit.is_on(stream))
}

pub struct Standing {
    pub limit: Limit,
    pub title: String,
    pub worst: Option<f64>,
    pub periods: Vec<Option<f64>>,
    /// `None` until a step has been held to it.
    pub verdict: Option<Verdict>,
}

impl Standing {
    /// The figure in one stretch of a step that it is on, or why that is unknown.
    pub fn figure_in(&self, result: &StepResult, totals: &Totals) -> Result<f64, String> {
        let unseen = result.figures.unseen;
        let metric = self.limit.metric();
        if metric.is_some_and(Metric::needs_power) && unseen.unmetered > Nanos::ZERO {
            marks::hit(Mark::MeterDied);
            return Err(format!("power was not read for {}", unseen.unmetered));
        }
        let own = self.stream_in(&result.step).map(|place| totals.over_own_time(place));
        let lacks_own_power = own.as_ref().is_some_and(|own| own.gauges.power_w != totals.gauges.power_w);
        if metric.is_some_and(Metric::needs_power) && lacks_own_power {
            return Err("power is known only for the whole step, in a part of which its stream ran".into());
        }
        let own = own.as_ref().unwrap_or(totals);
        let value =
            own.limited_by(&self.limit).ok_or_else(|| format!("{} could not be measured", self.title))?;
        if self.limit.is_met_by(value) && self.may_be_broken_unseen(own, unseen) {
            marks::hit(Mark::IoUnfinishedAtKill);
            let lost = show::plural(unseen.unfinished_ios, "I/O");
            let waited = unseen.longest_unfinished;
            return Err(format!("the run was cut off with {lost} in flight, after a wait of up to {waited}"));
        }
        if self.limit.is_met_by(value)
            && let Some(blank) = result.figures.describe_blank_reads_in(totals)
        {
            return Err(format!("{} is unknown, since {blank}", self.title));
        }
        if self.limit.is_met_by(value) && !self.limit.is_met_by(value * self.dilution_in(&result.step, own)) {
            return Err(format!("{} is low only because its streams ran for a part of the time", self.title));
        }
        if self.limit.is_met_by(value) && self.is_met_only_by_trims(own) {
            return Err(format!(
                "{} is met only with the bytes of trims, which are not moved; name the operation",
                self.title
            ));
        }
        if self.limit.is_met_by(value) && self.is_beyond_rates(&result.step) {
            return Err(format!("{} is over the load's own rate only because it had few I/Os", self.title));
        }
        Ok(value)
    }

    /// For a bandwidth of all operations, where data was moved too.
    fn is_met_only_by_trims(&self, totals: &Totals) -> bool {
        let Some(metric @ (Metric::Bandwidth | Metric::MbPerS)) = self.limit.metric() else { return false };
        let of = |operation| metric.of(&totals.of_operation(operation)).unwrap_or_default();
        let moved = of(Operation::Read) + of(Operation::Write);
        self.limit.io_kind.is_none()
            && moved > 0.0
            && of(Operation::Trim) > 0.0
            && !self.limit.is_met_by(moved)
    }

    /// For a speed of several streams: how many times longer all of the time is than that of the one that ran longest.
    fn dilution_in(&self, step: &Step, totals: &Totals) -> f64 {
        let mut longest = Nanos::ZERO;
        for place in (0..step.streams.len()).filter(|place| self.limit.is_on(&step.streams[*place])) {
            longest = longest.max(totals.over_own_time(place).span);
        }
        let is_diluted = self.limit.metric().is_some_and(Metric::is_speed)
            && self.stream_in(step).is_none()
            && longest > Nanos::ZERO;
        if is_diluted { totals.span.as_secs() / longest.as_secs() } else { 1.0 }
    }

    /// Whether it asks for more speed than its streams' rates or caps come to. The first I/O is due at once, so a few may seem to.
    fn is_beyond_rates(&self, step: &Step) -> bool {
        let mut most = 0.0;
        for stream in step.streams.iter().filter(|stream| self.limit.is_on(stream)) {
            // Its reads back are in no share.
            if stream.reads_back_as_it_goes() {
                return false;
            }
            for operation in Operation::ALL.into_iter().filter(|operation| stream.does(*operation)) {
                if matches!(self.limit.io_kind, Some(IoKind::Data(own)) if own != operation) {
                    continue;
                }
                let bytes = stream.mean_bytes_of(operation);
                let of_rate = stream.rate_iops().map(|iops| iops * stream.share(operation).fraction());
                let Some(iops) = of_rate.or(stream.caps[operation].map(|cap| cap.iops(bytes))) else {
                    return false;
                };
                most += match self.limit.metric() {
                    Some(Metric::Iops) => match stream.caps[operation] {
                        Some(cap) if of_rate.is_none() => cap.iops(stream.least_mean_bytes_of(operation)),
                        _ => iops,
                    },
                    Some(Metric::Bandwidth) => iops * bytes,
                    Some(Metric::MbPerS) => iops * bytes / 1e6,
                    _ => return false,
                };
            }
        }
        self.limit.is_met_by(f64::MAX) && most > 0.0 && !self.limit.is_met_by(most * RATE_ROUNDING)
    }

    /// The I/Os that a kill takes are the slowest, and are issued again with fresh clocks. Each may be of the limit's own.
    fn may_be_broken_unseen(&self, own: &Totals, unseen: Unseen) -> bool {
        let Some((slow, share_allowed)) = self.limit.slow_ios_allowed() else { return false };
        let latencies = own.latencies_for(&self.limit);
        let mut weighed_against = latencies.count() as f64;
        // One that had outlasted all the others, and was well on its way to the limit, might have gone on past it.
        let slowest = Nanos(latencies.max_ns().unwrap_or_default() as u64);
        if unseen.longest_unfinished > slowest.clamp(slow.scaled(0.1), slow) {
            weighed_against *= share_allowed;
        }
        unseen.unfinished_ios as f64 > weighed_against * LOST_SHARE
    }

    /// The one that it is on, if it is on only one of several.
    pub fn stream_in(&self, step: &Step) -> Option<usize> {
        let mut places = (0..step.streams.len()).filter(|place| self.limit.is_on(&step.streams[*place]));
        let first = places.next()?;
        (step.streams.len() > 1 && places.next().is_none()).then_some(first)
    }

    pub fn is_on(&self, step: &Step, stretch: &Stretch<'_>) -> bool {
        let own_stream = if step.streams.len() == 1 { Some(0) } else { self.stream_in(step) };
        is_on(&self.limit, step)
            && stretch.only_stream.is_none_or(|only| own_stream == Some(only))
            && self.stream_in(step).is_none_or(|place| !stretch.absent_streams.contains(&place))
    }

    /// Says whether it reads as worse than any before it.
    pub fn take_if_worst(&mut self, value: Option<f64>) -> bool {
        let shown = self.show(self.worst);
        self.worst = self.worst.into_iter().chain(value).reduce(|a, b| self.limit.worse_of(a, b));
        self.show(self.worst) != shown
    }

    pub fn is_broken_by(&self, value: Option<f64>) -> bool {
        value.is_some_and(|value| !self.limit.is_met_by(value))
    }

    pub fn show(&self, value: Option<f64>) -> String {
        LimitOutcome::show(self.limit.metric(), value)
    }
}
