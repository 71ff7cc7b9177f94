//! Each figure of each segment and step, against the drive's log.

use super::{Case, Part, StepRun, TICK, list, number};
use crate::marks::{self, Mark};
use crate::simulation::drive::Temper;
use crate::simulation::log::{Kind, LoggedIo};
use crate::simulation::scenario::Thermometer;
use crate::simulation::work::{End, Figure, ROUND};
use crate::units::Nanos;
use serde_json::Value;

/// A histogram's buckets are this wide.
const BUCKET: f64 = 0.02;
const KINDS: [(&str, Kind); 3] = [("read", Kind::Read), ("write", Kind::Write), ("trim", Kind::Trim)];

/// `None` where there is no I/O to give it.
pub fn of(figure: Figure, ios: &[&LoggedIo], span: Nanos) -> Option<f64> {
    let is_meant =
        |io: &&&LoggedIo| io.is_counted() && (figure != Figure::ReadMaxMs || io.kind == Kind::Read);
    let mut latencies: Vec<f64> = ios.iter().filter(is_meant).map(|io| io.latency_ms()).collect();
    latencies.sort_by(f64::total_cmp);
    let count = latencies.len();
    match figure {
        Figure::Iops => Some(count as f64 / span.as_secs()),
        Figure::MaxMs | Figure::ReadMaxMs => latencies.last().copied(),
        Figure::MedianMs => latencies.get(count.div_ceil(2).checked_sub(1)?).copied(),
        Figure::MeanMs => (count > 0).then(|| latencies.iter().sum::<f64>() / count as f64),
        Figure::Watts => None,
    }
}

/// The I/Os of each of a step's last five whole rounds, if its last part has so many.
pub fn last_rounds<'a>(step: &StepRun<'a>, round: Nanos) -> Option<Vec<Vec<&'a LoggedIo>>> {
    let part = step.parts.last()?;
    let start = part.load.start;
    let count = part.issuing_time().0 / round.0;
    let round_of = |io: &LoggedIo| (io.completed - start).0 / round.0;
    let rounds = (count.checked_sub(5)?..count)
        .map(|number| part.seen().filter(|io| round_of(io) == number).collect());
    Some(rounds.collect())
}

#[track_caller]
fn assert_near(shown: &Value, truth: f64, share: f64, what: &str) {
    assert!((number(shown) - truth).abs() <= truth * share + 0.002, "{what} is {shown}, and was {truth}");
}

fn check_ios(shown: &Value, ios: &[&LoggedIo], span: Nanos) {
    let errors = ios.iter().filter(|io| io.has_failed()).count();
    // A watch cannot count them.
    assert!(shown["errors"] == errors || shown["errors"].is_null(), "errors");
    assert_eq!(
        shown["flushes"],
        ios.iter().filter(|io| io.kind == Kind::Flush && !io.has_failed()).count(),
        "flushes"
    );
    assert_eq!(shown["ios"], ios.iter().filter(|io| io.is_counted()).count(), "I/Os");
    for (name, kind) in KINDS {
        let own: Vec<&LoggedIo> =
            ios.iter().copied().filter(|io| io.kind == kind && io.is_counted()).collect();
        assert_eq!(shown[name]["ios"], own.len(), "{name}s");
        if own.is_empty() || span == Nanos::ZERO {
            continue;
        }
        let bytes: usize = own.iter().map(|io| io.sectors.len() * 512).sum();
        assert_near(&shown[name]["bytes_per_s"], bytes as f64 / span.as_secs(), 1e-4, "bandwidth");
        assert_near(&shown[name]["iops"], of(Figure::Iops, &own, span).unwrap(), 1e-4, "IOPS");
        for (key, figure, share) in
            [("mean", Figure::MeanMs, 1e-6), ("max", Figure::MaxMs, 1e-6), ("p50", Figure::MedianMs, BUCKET)]
        {
            assert_near(
                &shown[name]["latency_us"][key],
                of(figure, &own, span).unwrap() * 1000.0,
                share,
                key,
            );
        }
    }
}

/// One thread at an even rate has an I/O due at each period of its step, however late the one before was.
fn check_time_from_due(part: &Part<'_>) {
    let ([rate], 1) = (part.load.rates.as_slice(), part.load.threads) else { return };
    let earlier_s = part.load.earlier.as_secs();
    let first =
        (0..).find(|number| earlier_s == 0.0 || f64::from(*number) / rate > earlier_s + 1e-9).unwrap();
    let mut longest_s: f64 = 0.0;
    for (number, io) in (first..).zip(part.load.ios.iter().filter(|io| io.kind != Kind::Flush)) {
        if !io.has_failed() {
            let due_s = f64::from(number) / rate - earlier_s;
            longest_s = longest_s.max((io.completed - part.load.start).as_secs() - due_s);
        }
    }
    let shown = KINDS.iter().filter_map(|(name, _)| part.claim[name]["response_us"]["max"].as_f64());
    let shown = shown.fold(0.0, f64::max);
    assert_near(&shown.into(), longest_s * 1e6, 1e-4, "the longest time from due");
}

/// A drive that is well carries a low rate, so a step's work takes just the time that its I/Os have at that rate.
fn check_time_of_work(case: &Case<'_>, step: &StepRun<'_>) {
    let ([part], Some(asked)) = (step.parts.as_slice(), case.asked(step)) else { return };
    let is_well = case.spec.temper == Temper::Even && case.spec.faults.is_empty();
    let is_by_work = matches!(asked.end, End::Ios(_) | End::Passes(_));
    let is_left_alone =
        !case.scenario.has(|event| !event.is_harmless()) && case.scenario.work.duration.is_none();
    if is_well
        && is_by_work
        && is_left_alone
        && part.load.rates == [200.0]
        && part.claim["ended"] == "finished"
    {
        let count = part.seen().filter(|io| io.is_counted()).count();
        let over_s = step.span().as_secs() - count as f64 / 200.0;
        assert!((-1e-6..0.015).contains(&over_s), "{count} I/Os took {over_s} s longer than at their rate");
        marks::hit(Mark::PacedWorkTimed);
    }
}

fn check_part(case: &Case<'_>, part: &Part<'_>) {
    let ios: Vec<&LoggedIo> = part.seen().collect();
    if part.is_whole() {
        check_ios(part.claim, &ios, part.span());
        let last = ios.iter().map(|io| io.completed).fold(part.load.until, Nanos::max);
        assert!(
            part.end <= last + TICK || case.scenario.has(|event| !event.is_harmless()),
            "it is said to have run for longer than it did"
        );
        let is_even = case
            .table_of(part)
            .is_none_or(|table| case.scenario.work.tables[table].get("arrivals").is_none());
        if part.is("measure") && part.is("load") && is_even {
            check_time_from_due(part);
        }
    } else {
        let could_see =
            |io: &&LoggedIo| io.is_counted() && io.completed <= part.load.cut_at.unwrap_or(Nanos::NEVER);
        let bounds =
            ios.iter().filter(|io| io.is_counted()).count()..=part.load.ios.iter().filter(could_see).count();
        assert!(
            bounds.contains(&(number(&part.claim["ios"]) as usize)),
            "{} I/Os, of {bounds:?}",
            part.claim["ios"]
        );
    }
    // I/Os that count in it and took another's time would make it seem faster than the drive is.
    let has_trouble = !case.spec.faults.is_empty() || case.scenario.stops_host();
    if part.is_whole() && !has_trouble {
        let late = ios.iter().filter(|io| io.completed > part.end + part.span().scaled(0.05)).count();
        assert!(late == 0, "{late} of its I/Os completed well after its end");
    }
    // Otherwise a dial or a pause could take a stall out of a step's IOPS.
    if part.is("measure")
        && let Some(last) = ios.iter().map(|io| io.completed).max()
    {
        let may_be_replaced = case.scenario.work.form == crate::simulation::work::Form::Flags;
        assert!(
            last <= part.end + TICK || (may_be_replaced && part.claim["ended"] == "changed"),
            "it ended before its I/Os"
        );
    }
    if !matches!(case.spec.thermometer, Thermometer::HotFrom(_)) {
        assert!(
            part.claim["temperature_c"]["max"].as_f64() <= Some(40.0),
            "a false temperature was believed"
        );
    }
}

/// Plateaus are of one unbroken stretch of writing, and its mean speed lies among theirs.
fn check_plateaus(case: &Case<'_>, steps: &[StepRun<'_>]) {
    let asks = |step: &&StepRun<'_>| case.asked(step).is_some_and(|asked| asked.more.contains("slc_cache"));
    let findings = list(&case.summary["findings"]).iter().filter(|finding| finding["kind"] == "slc_cache");
    let mut unbroken = steps
        .iter()
        .filter(asks)
        .filter(|step| step.parts.iter().filter(|part| part.span() > Nanos::ZERO).count() == 1);
    for finding in findings.filter(|finding| !list(&finding["plateaus"]).is_empty()) {
        let plateaus = list(&finding["plateaus"]);
        let bears_out = |step: &StepRun<'_>| {
            let written = step.parts.iter().map(|part| part.load.ios.len()).sum::<usize>() as f64 * 4096.0;
            let mean = step.seen().count() as f64 * 4096.0 / step.span().as_secs();
            let speeds = || plateaus.iter().map(|plateau| number(&plateau["bytes_per_s"]));
            let is_within = plateaus.iter().all(|plateau| number(&plateau["from_bytes"]) <= written);
            let is_troubled = step.span() < Nanos::millis(800) || step.seen().any(|io| io.fault.is_some());
            is_within
                && (is_troubled
                    || (speeds().any(|speed| speed <= mean * 1.5)
                        && speeds().any(|speed| speed >= mean / 1.5)))
        };
        assert!(unbroken.any(bears_out), "plateaus that no writing bears out: {finding}");
    }
}

pub fn check(case: &Case<'_>, steps: &[StepRun<'_>]) {
    check_plateaus(case, steps);
    for part in case.parts.iter().filter(|part| part.has_figures()) {
        check_part(case, part);
    }
    let is_known = |step: &&StepRun<'_>| {
        step.span() > Nanos::ZERO && step.parts.iter().all(|part| part.is_whole() && part.has_figures())
    };
    for step in steps.iter().filter(is_known) {
        check_time_of_work(case, step);
        let is_it =
            |shown: &&Value| shown["step"] == step.parts[0].claim["step"] && shown["purpose"] != "read_back";
        let shown = list(&case.summary["steps"]).iter().find(is_it).expect("a step has no result");
        if shown["settled"] == false {
            assert_near(&shown["duration_s"], step.span().as_secs(), 1e-6, "a step's time");
            check_ios(shown, &step.seen().collect::<Vec<_>>(), step.span());
        } else if let ([_], "steady") = (step.parts.as_slice(), shown["ended"].as_str().unwrap())
            && !case.scenario.has(|event| event.is_dial())
        {
            let window: Vec<&LoggedIo> = last_rounds(step, ROUND).unwrap().concat();
            let iops = of(Figure::Iops, &window, Nanos(5 * ROUND.0)).unwrap();
            assert_near(&shown["iops"], iops, 0.2, "the IOPS once steady");
        }
    }
}
