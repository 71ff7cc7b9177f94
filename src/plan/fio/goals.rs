//! What a job aims at beyond its I/Os, by iodyno's own means: limits, a held latency, steady state and a fast fill.

use super::value::{FioValues, choose};
use crate::load::{
    Hold, IoKind, Limit, Metric, Operation, Pattern, PerOperation, Side, Stream, WorkAmount, parse_spare,
};
use crate::plan::findings::Limits;
use crate::steady::{SHORTEST_ROUND, SteadyCriterion, SteadyFigure, SteadyRule, WINDOW};
use crate::units::{Nanos, parse_number, text};
use anyhow::Context;

pub fn longest_latencies(values: &FioValues<'_>) -> PerOperation<Option<Nanos>> {
    values.by_operation("max_latency", |key, typed| values.parse_time(key, typed, Nanos::micros(1)))
}

/// `rate_min` and `rate_iops_min` hold in every `rate_cycle`, and `max_latency` for every I/O.
pub fn limits(values: &FioValues<'_>, base: &Stream) -> Vec<Limits> {
    let cycle = Nanos::millis(values.count("rate_cycle").unwrap_or(1000).into());
    let mut rates = Limits { every: Some(cycle.max(SHORTEST_ROUND)), ..Limits::default() };
    let mut latencies = Limits::default();
    let longest = longest_latencies(values);
    for operation in Operation::ALL.into_iter().filter(|operation| base.does(*operation)) {
        let io_kind = Some(IoKind::Data(operation));
        for (key, metric) in [("rate_min", Metric::Bandwidth), ("rate_iops_min", Metric::Iops)] {
            if let Some(each) = values.numbers(key)[operation] {
                if base.threads > 1 && each > 0 {
                    values.refuse(key, "clones are judged together here, so a fast one would hide a slow one; write a job for each");
                }
                rates.list.push(Limit { io_kind, ..Limit::on(metric, Side::AtLeast, each as f64) });
                values.note(key, "a job that falls under it runs to its end here, and then fails");
            }
        }
        if let Some(time) = longest[operation].filter(|time| *time > Nanos::ZERO) {
            latencies
                .list
                .push(Limit { io_kind, ..Limit::on(Metric::Max, Side::AtMost, time.0 as f64 / 1e3) });
            values.note("max_latency", "a job that goes over it runs to its end here, and then fails");
        }
    }
    [rates, latencies].into_iter().filter(|limits| !limits.list.is_empty()).collect()
}

pub fn set_latency_target(values: &FioValues<'_>, streams: &mut [Stream]) {
    let Some(limit) = values.time("latency_target", Nanos::micros(1)) else { return };
    let [stream] = streams else {
        return values.refuse("latency_target", "this mix runs as several streams, and only one can be held; give its reads and writes like settings");
    };
    let asked = values.read("latency_percentile", |typed| parse_number(typed.trim_end_matches('%')));
    let hold = Hold::at_least(asked.unwrap_or(100.0), limit);
    values.note(
        "latency_target",
        format!(
            "here the rate is turned to hold {hold}, with iodepth as a ceiling, where fio turns the depth; the summary \
             gives the rate that held, and the job's figures include the search"
        ),
    );
    stream.hold = Some(hold);
    if stream.has_sizes_by_map() {
        stream.random_map = false;
        if stream.buffered && stream.reads() {
            values.refuse("latency_target", "with mixed sizes it has no random map here, so the cache would answer; give direct=1 or norandommap");
        }
        values.note("latency_target", "mixed sizes then keep their shares, as with norandommap");
    }
}

pub fn set_fast_fill(values: &FioValues<'_>, stream: &mut Stream) {
    if !values.is_on("sprandom") {
        return;
    }
    if stream.pattern != Pattern::Random || stream.reads() || stream.trims() || stream.threads > 1 {
        values.refuse("sprandom", "it needs rw=randwrite and one job");
    }
    let spare = values.read("spr_op", |typed| parse_spare(&(parse_number(typed)? * 100.0).to_string()));
    stream.spare = spare.or(parse_spare("15").ok());
    stream.once = true;
    stream.overlap = false;
    stream.amount = Some(WorkAmount::Passes(1));
    values.note(
        "sprandom",
        "this is the fill of --precondition fast, which has the same aim and an order of its own",
    );
}

/// `None` for a job that does not end at steady state.
pub fn steady_criterion(values: &FioValues<'_>) -> Option<SteadyCriterion> {
    // Without a duration, fio does not look for it either.
    let window = values.time("steadystate_duration", Nanos::SECOND)?;
    let ramp = values.time("steadystate_ramp_time", Nanos::SECOND).unwrap_or_default();
    values.read("steadystate", |typed| {
        let (name, limit) = typed.split_once(':').context("it needs a limit, as in iops:2%")?;
        let name = text::word(name);

        let figures =
            [("iops", SteadyFigure::Iops), ("bw", SteadyFigure::Bandwidth), ("lat", SteadyFigure::Latency)];
        let figure = choose(name.trim_end_matches("_slope"), &figures)?;
        let percent = limit.trim().strip_suffix('%');
        let limit = match (percent, figure) {
            (Some(percent), _) => parse_number(percent)?,
            (None, SteadyFigure::Iops) => parse_number(limit)?,
            (None, SteadyFigure::Bandwidth) => values.number("steadystate", limit)? as f64,
            (None, SteadyFigure::Latency) => {
                values.parse_time("steadystate", limit, Nanos::micros(1))?.0 as f64
            }
        };
        let is_on_slope = name.ends_with("_slope");
        Ok(SteadyCriterion { name, figure, is_on_slope, limit, is_percent: percent.is_some(), ramp, window })
    })
}

pub fn steady_rule(values: &FioValues<'_>, criterion: &SteadyCriterion, usual: SteadyRule) -> SteadyRule {
    let SteadyCriterion { ramp, window, .. } = *criterion;
    let round = window.scaled(1.0 / WINDOW as f64).max(SHORTEST_ROUND);
    values.note(
        "steadystate",
        format!(
            "besides its criterion, this job waits for iodyno's rule: {WINDOW} rounds of {round} that are flat, and for \
             writes two fills and no drift, so it may end later than with fio"
        ),
    );
    SteadyRule { round, min_duration: usual.min_duration.max(ramp + window), ..usual }
}
