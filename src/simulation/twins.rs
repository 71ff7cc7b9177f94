//! Runs that must come to the same, however differently they were asked for or treated.

use super::harness::{self, EndedRun};
use super::log::Kind;
use super::oracle::{Case, StepRun};
use super::scenario::{Scenario, ScriptEvent, TARGET_KIB, Thermometer};
use super::work::{Action, End, Form, Repeat};
use crate::command::Command;
use crate::marks::{self, Mark};
use crate::units::Nanos;
use std::collections::BTreeSet;

fn verdicts(run: &EndedRun) -> Vec<&serde_json::Value> {
    (0..run.logs.len()).map(|target| &run.summary["targets"][target]["verdict"]).collect()
}

/// The drive sees the very same I/Os, and gets the same verdict.
fn assert_same(run: &EndedRun, twin: &Scenario, mark: Mark) {
    let again = harness::run(twin, None).expect("its twin was refused");
    assert!(run.logs == again.logs, "{mark:?}: the drives saw different I/Os");
    assert_eq!(verdicts(run), verdicts(&again), "{mark:?}");
    marks::hit(mark);
}

fn flags_as_a_plan(scenario: &Scenario, run: &EndedRun) {
    let mut twin = scenario.clone();
    twin.work.form = Form::Plan;
    let step = &mut twin.work.tables[0];
    step.read_back = true;
    step.more = "follows_dials = true\nmust_settle = true";
    assert_same(run, &twin, Mark::TwinPlan);
}

/// From a step's `require` to a finding, and from a finding to `--require`.
fn limits_in_other_words(scenario: &Scenario, run: &EndedRun) {
    let mut twin = scenario.clone();
    let step = &mut twin.work.tables[0];
    if step.has_finding {
        twin.work.required.append(&mut step.limits);
    }
    step.has_finding = !step.has_finding;
    assert_same(run, &twin, Mark::TwinLimits);
}

/// Its time if that ends it, or else its I/Os; and how many sectors it wrote if it verifies.
fn work_done(case: &Case<'_>, step: &StepRun<'_>) -> (u64, usize) {
    let Some(asked) = case.asked(step) else { return (0, 0) };
    let ios = || step.parts.iter().flat_map(|part| &part.load.ios).filter(|io| io.kind != Kind::Flush);
    if let End::Time(_) = asked.end {
        return (step.span().0, 0);
    }
    let only_stamps = asked.verifies() && !asked.reads() && asked.get("trim").is_none();
    let mut written = BTreeSet::new();
    if only_stamps {
        written.extend(ios().flat_map(|io| io.sectors.clone()));
    }
    (ios().map(|io| io.sectors.len() as u64).sum(), written.len())
}

fn assert_same_work(case: &Case<'_>, twin: &Case<'_>) {
    let steps = [case.steps(), twin.steps()];
    assert_eq!(steps[0].len(), steps[1].len(), "the number of steps");
    for (step, other) in steps[0].iter().zip(&steps[1]) {
        let (done, written) = work_done(case, step);
        let (other_done, other_written) = work_done(case, &StepRun { parts: other.parts.clone(), ..*step });
        // Work that the recording lacks is done again.
        let is_redone = case.was_cut_off() && done >= other_done && written >= other_written;
        let is_timed = case.asked(step).is_some_and(|asked| matches!(asked.end, End::Time(_)));
        let draining = if is_timed {
            (step.span() - step.issuing_time()).0
                + (other.span() - other.issuing_time()).0
                + Nanos::millis(1).0
        } else {
            0
        };
        let is_same = done.abs_diff(other_done) <= draining && written == other_written;
        assert!(
            is_same || is_redone,
            "table {:?} did {done} and {written}, and its twin {other_done} and {other_written}",
            step.table
        );
    }
}

fn left_alone(scenario: &Scenario, run: &EndedRun) {
    let mut twin = scenario.clone();
    twin.script.retain(|(_, event)| {
        !matches!(event, ScriptEvent::Kill(_) | ScriptEvent::Command(_, Command::TogglePause))
    });
    let again = harness::run(&twin, None).unwrap();
    assert_same_work(&run.case(scenario, 0), &again.case(&twin, 0));
    marks::hit(Mark::TwinLeftAlone);
}

fn exported(scenario: &Scenario, run: &EndedRun) {
    let plan = crate::cli::export_plan(&run.playback.reader.path);
    let mut twin = scenario.clone();
    twin.work.form = Form::Plan;
    twin.work.required.clear();
    twin.work.tables.clear();
    twin.targets.truncate(1);
    twin.allow_writes = true;
    // The plan keeps to the region by itself.
    twin.size_kib = if twin.targets[0].is_foreign { TARGET_KIB } else { twin.offset_kib + twin.size_kib };
    twin.offset_kib = 0;
    let again = harness::run(&twin, Some(&plan)).unwrap();
    assert_same_work(&run.case(scenario, 0), &again.case(&twin, 0));
    marks::hit(Mark::TwinExport);
}

pub fn check(scenario: &Scenario, run: &EndedRun) {
    let work = &scenario.work;
    let first = &work.tables[0];
    if work.form == Form::Flags && work.has_end() && work.precondition.is_none() {
        flags_as_a_plan(scenario, run);
    }
    let is_only_limited = work.tables.len() == 1 && !first.limits.is_empty() && first.every.is_none();
    if work.form == Form::Plan
        && is_only_limited
        && first.repeat != Repeat::Search
        && !scenario.has(ScriptEvent::is_dial)
    {
        limits_in_other_words(scenario, run);
    }
    // What ends by steady state, by a search or by another stream depends on how the drive did.
    let has_fixed_work = work.tables.iter().all(|table| {
        let is_by_chance = table.get("verify_every").or(table.get("scan")).is_some()
            || table.get("bs").is_some_and(|sizes| sizes.contains(':'));
        // Which of its two walks meets the short last block is a matter of chance.
        let is_by_chance =
            is_by_chance || (matches!(table.end, End::Passes(_)) && table.number("read") == Some(50.0));
        let is_fixed = matches!(table.repeat, Repeat::Once | Repeat::Times(..)) && table.end != End::Steady;
        let is_share = table.get("rate").is_some_and(|rate| rate.contains('%'));
        is_fixed && !is_by_chance && !is_share && table.get("ios").is_none() && table.action != Action::Idle
    });
    let is_sound =
        scenario.targets.iter().all(|spec| spec.faults.is_empty() && spec.thermometer == Thermometer::Cool);
    let is_left_to_finish =
        work.has_end() && work.duration.is_none() && !scenario.has(|event| !event.is_harmless());
    if !has_fixed_work
        || !is_sound
        || !is_left_to_finish
        || scenario.changes_fail
        || work.precondition.is_some()
    {
        return;
    }
    if scenario
        .has(|event| matches!(event, ScriptEvent::Kill(_) | ScriptEvent::Command(_, Command::TogglePause)))
    {
        left_alone(scenario, run);
    } else if matches!(work.form, Form::Flags | Form::Plan) && !run.logs[0].loads.is_empty() {
        exported(scenario, run);
    }
}
