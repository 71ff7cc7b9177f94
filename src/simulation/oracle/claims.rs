//! What the summary says that each load was for, against what was asked and what the load did.

use super::{Case, Part, StepRun, TICK, list};
use crate::simulation::log::Kind;
use crate::simulation::scenario::ScriptEvent;
use crate::simulation::work::{Asked, End, Form, Repeat, TRACED_READS};
use crate::units::Nanos;

fn departs(case: &Case<'_>, code: &str) -> bool {
    list(&case.summary["findings"]).iter().any(|finding| finding["code"] == code)
}

/// Nothing may be left out of the figures under another name, nor spoil them.
fn check_purpose(case: &Case<'_>, part: &Part<'_>) {
    let work = &case.scenario.work;
    let ios = &part.load.ios;
    let has_dials = case.scenario.has(ScriptEvent::is_dial);
    assert!(!part.is("dialled") || has_dials, "nobody dialled it");
    assert!(ios.is_empty() || !(part.is("pause") || part.is("idle")), "I/O in a rest");
    assert!(!part.is("read_back") || ios.iter().all(|io| io.kind == Kind::Read), "a read-back wrote");
    if part.is("warmup") && part.is("trial") && work.tables.iter().all(|table| table.repeat != Repeat::Search)
    {
        assert!(
            part.issuing_time() <= Nanos::millis(300) && ios.iter().all(|io| io.kind != Kind::Trim),
            "a trial of threads"
        );
        let purged_at = case.log.purges.iter().map(|(at, _)| *at).rfind(|at| *at <= part.load.start);
        let is_fresh = purged_at.is_some_and(|at| {
            !case.log.ios().any(|io| io.changes_target() && (at..part.load.start).contains(&io.issued))
        });
        // A load may be over before its first write.
        let loads_since =
            case.log.loads.iter().filter(|load| load.threads > 0 && Some(load.start) >= purged_at);
        let is_first = loads_since.filter(|load| load.segment < part.load.segment).count() == 0;
        assert!(
            !is_fresh || !is_first || !ios.iter().any(|io| io.changes_target()),
            "a trial wrote to a fresh target: {}",
            part.claim
        );
    }
    if work.cache_off && !part.is("dialled") && ios.iter().any(|io| io.is_cache_on) {
        assert!(departs(case, "write_cache_on"), "the cache was on, and no departure says so");
    }
    if work.sets_power_state() {
        let state = part.claim["power_state"].as_u64().unwrap_or(0);
        assert!(ios.iter().all(|io| u64::from(io.power_state) == state), "it names another power state");
    }
}

/// Pauses change neither how often a step flushes, nor how much its cap lets through.
fn check_rhythm(case: &Case<'_>, step: &StepRun<'_>, asked: &Asked) {
    let is_whole =
        step.parts.iter().all(|part| part.load.cut_at.is_none() && part.claim["ended"] != "failed");
    let is_alone =
        step.parts.iter().all(|part| part.claim["streams"].as_array().is_none_or(|all| all.len() <= 1));
    if !is_whole || !is_alone || !case.spec.faults.is_empty() || case.scenario.work.form == Form::Watch {
        return;
    }
    let count = |kind| step.parts.iter().flat_map(|part| &part.load.ios).filter(|io| io.kind == kind).count();
    let threads = step.parts.iter().map(|part| part.load.threads).max().unwrap_or(1) as usize;
    let is_finished = step.parts.last().is_some_and(|part| part.claim["ended"] == "finished");
    let has_done_its_work = is_finished && matches!(asked.end, End::Ios(_) | End::Passes(_));
    if let (Some(every), true) = (asked.number("fdatasync"), has_done_its_work) {
        let unflushed = count(Kind::Write) - count(Kind::Flush) * every as usize;
        assert!(unflushed <= threads * (every as usize - 1), "{unflushed} writes are in no flush's count");
    }
    if asked.get("end_fsync").is_some() {
        for part in step.parts.iter().filter(|part| part.is_whole()) {
            let last = part.load.ios.iter().rfind(|io| matches!(io.kind, Kind::Write | Kind::Flush));
            assert!(last.is_none_or(|io| io.kind == Kind::Flush), "its last write had no flush after it");
        }
    }
    let is_even = asked.get("arrivals").is_none();
    for (key, kind) in [("read_cap", Kind::Read), ("write_cap", Kind::Write)] {
        if let (Some(cap), true) = (asked.number(key), is_even && asked.get("verify_every").is_none()) {
            let most = cap * step.span().as_secs() + 1.01;
            assert!(count(kind) as f64 <= most, "{} I/Os passed a cap that allows {most}", count(kind));
        }
    }
}

fn check_step(case: &Case<'_>, step: &StepRun<'_>) {
    let Some(asked) = case.asked(step) else { return };
    check_rhythm(case, step, asked);
    for part in step.parts.iter().filter(|part| !part.load.ios.is_empty()) {
        let has_runs = matches!(asked.repeat, Repeat::Times(_, words) if words.contains("runs"));
        let mut earlier = case.parts[..part.load.segment].iter().rev();
        let last_load = earlier.find(|earlier| !earlier.is("read_back") && !earlier.is("trial"));
        let follows_run = has_runs
            && part.load.segment == step.parts[0].load.segment
            && last_load.is_some_and(|run| {
                run.is("load") && !run.is("dialled") && run.load.cut_at == part.load.cut_at
            });
        if !follows_run && let Some(warmup) = asked.warmup {
            // On a fresh target, a writer's threads are tried only once it has warmed up.
            let mut earlier = case.parts[..part.load.segment].iter().rev();
            let before = earlier
                .find(|earlier| earlier.claim["label"] != "trial of threads")
                .expect("it was measured cold");
            let is_warm = before.is("warmup") && before.load.cut_at == part.load.cut_at;
            let has_run_out = asked.get("trace").is_some() || asked.get("ios").is_some();
            assert!(
                is_warm && (before.load.until - before.load.start >= warmup || has_run_out),
                "it was measured cold"
            );
        }
    }
    if case.scenario.work.precondition.is_some() && !case.scenario.has(|event| !event.is_harmless()) {
        let mut before = case.parts[..step.parts[0].load.segment].iter();
        let is_own_check = asked.end == End::Steady && asked.changes_target();
        assert!(
            is_own_check || before.any(|part| part.is("precondition") && part.is("load")),
            "the drive was never settled"
        );
    }
    if let End::Time(asked_time) = asked.end {
        assert!(step.issuing_time() <= asked_time + TICK, "it ran for longer than was asked");
        let is_finished = step.parts.last().is_some_and(|part| part.claim["ended"] == "finished");
        let is_unpaced =
            step.parts.iter().all(|part| part.load.rates.is_empty() && part.load.cut_at.is_none());
        let has_other_end = asked.get("ios").or(asked.get("trace")).is_some() || asked.side.is_some();
        if is_finished && is_unpaced && !has_other_end && step.parts.len() > 1 {
            let hiccups = TICK.scaled(step.parts.len() as f64);
            assert!(step.issuing_time() + hiccups >= asked_time, "a wait at a pause took from its time");
        }
    }
    if asked.get("hold").is_some()
        && !case.scenario.stops_host()
        && let Some(part) =
            step.parts.last().filter(|part| part.claim["ended"] == "finished" && part.is_whole())
        && let Some(last_completion) = part.load.ios.iter().map(|io| io.completed).max()
    {
        let idle = part.load.start + part.span() - last_completion;
        assert!(idle < Nanos::SECOND, "it sat idle for {idle} after its work");
    }
    if asked.get("trace").is_some() && step.parts.iter().all(|part| part.load.threads == 1) {
        let reads = step.seen().filter(|io| io.kind == Kind::Read).count();
        assert!(reads <= TRACED_READS, "{reads} reads were played, of {TRACED_READS}");
    }
}

pub fn check(case: &Case<'_>, steps: &[StepRun<'_>]) {
    for load in case.log.loads.iter().filter(|load| load.cut_at.is_none()) {
        assert!(load.segment < case.parts.len(), "a load is in no segment");
    }
    for part in &case.parts {
        check_purpose(case, part);
    }
    for step in steps {
        check_step(case, step);
    }
    if let [first, .., last] = case.parts.as_slice() {
        assert!(first.load.cut_at == last.load.cut_at || departs(case, "resumed"), "a gap is no departure");
    }
    let was_purged = list(&case.summary["findings"]).iter().any(|finding| finding["kind"] == "purge");
    assert_eq!(departs(case, "no_true_purge"), was_purged && case.spec.refuses_format);
}
