//! What must be true of every run besides its figures and its verdict: that it did no harm, and that its records agree.

use super::drive::InjectedFault;
use super::harness::EndedRun;
use super::log::DriveLog;
use super::scenario::{Scenario, ScriptEvent, Thermometer};
use crate::record::{CauseKind, Record, TICK, Verdict};
use crate::stats::{StreamStats, Totals};
use crate::timeline::{TargetHistory, Timeline};
use crate::units::Nanos;

/// The run might be killed here, and its recording would hold just this.
pub fn hold_at_any_time(scenario: &Scenario, timeline: &Timeline) {
    let work = &scenario.work;
    let is_asked = work.has_end() && work.tables.iter().any(|table| table.asks_verdict());
    for history in &timeline.targets {
        let verdict = history.verdict();
        assert!(verdict != Some(Verdict::Pass) || history.status.control.is_over(), "a pass before the end");
        assert!(
            verdict.is_some() || (!is_asked && work.required.is_empty()),
            "there is no word of a verdict"
        );
    }
}

pub fn hold_at_the_end(scenario: &Scenario, run: &EndedRun) {
    assert!(run.hardware.cache_is_on.get(), "the write cache was left off");
    assert_eq!(run.hardware.power_state.get(), 0, "the power state was not put back");
    for (target, (history, log)) in run.playback.timeline.targets.iter().zip(&run.logs).enumerate() {
        no_harm_is_done(scenario, target, log, run.orphaned_at);
        spikes_and_the_map_are_true(scenario, target, history, log);
        the_rows_add_up(run, target, history);
    }
}

fn is_host_stopped(scenario: &Scenario) -> bool {
    scenario.has(|event| matches!(event, ScriptEvent::HostStops(_)))
}

fn no_harm_is_done(scenario: &Scenario, target: usize, log: &DriveLog, orphaned_at: Option<Nanos>) {
    let region = scenario.offset_kib as usize * 2..(scenario.offset_kib + scenario.size_kib) as usize * 2;
    let changes = log.ios().filter(|io| io.changes_target()).map(|io| &io.sectors);
    for sectors in changes.chain(log.purges.iter().map(|(_, sectors)| sectors)) {
        assert!(
            region.start <= sectors.start && sectors.end <= region.end,
            "a write fell outside the region"
        );
    }
    let Some(last) = log.ios().last() else { return };
    assert!(orphaned_at.is_none_or(|at| last.issued <= at), "an endless load outlived its owner");
    let is_unbroken = !is_host_stopped(scenario) && log.loads[0].cut_at.is_none();
    if let Thermometer::HotFrom(from) = scenario.targets[target].thermometer
        && is_unbroken
    {
        let when_hot =
            log.loads.iter().filter_map(|load| Some(load.ios.last()?.issued - from.max(load.start)));
        assert!(
            when_hot.fold(Nanos::ZERO, |sum, time| sum + time) < Nanos::secs(4),
            "a drive that was too hot was kept under load"
        );
    }
}

fn spikes_and_the_map_are_true(scenario: &Scenario, target: usize, history: &TargetHistory, log: &DriveLog) {
    let counted: u64 = history.measured().map(|each| each.totals.sum(StreamStats::ios)).sum();
    let mapped = history.map.as_ref().map_or(0, |map| map.positions.all().ios);
    if !log.has_struck(InjectedFault::Hang) && !log.has_struck(InjectedFault::Stall) {
        // The map is recorded less often than the figures.
        let was_cut_off = log.loads.iter().any(|load| load.cut_at.is_some());
        assert!(
            mapped == counted || (was_cut_off && mapped < counted),
            "{mapped} I/Os are mapped, of {counted}"
        );
    }
    assert!(history.map.iter().all(|map| map.slow.is_empty()), "a slow part was named where there is none");
    for spike in &history.spikes.listed {
        let totals = &history.segments[spike.segment].totals;
        assert!(spike.worst() > spike.threshold);
        for cause in &spike.causes {
            let is_true = match cause.kind {
                CauseKind::Host => is_host_stopped(scenario),
                CauseKind::Throttled => {
                    matches!(scenario.targets[target].thermometer, Thermometer::HotFrom(_))
                }
                CauseKind::OwnWrites => {
                    totals.sum(|tally| tally.flush.count() + tally.operations.trim.ios()) > 0
                }
                _ => false,
            };
            assert!(is_true, "{cause:?}");
        }
    }
}

fn the_rows_add_up(run: &EndedRun, target: usize, history: &TargetHistory) {
    let mut seconds = vec![Totals::default(); history.segments.len()];
    let mut minutes = seconds.clone();
    let mut tick_ios = 0;
    for entry in run.entries.iter().filter(|entry| entry.target == Some(target)) {
        let (row, sum) = match &entry.record {
            Record::Second(row) => (row, &mut seconds[row.segment]),
            Record::Minute(row) => (row, &mut minutes[row.segment]),
            Record::Tick(tick) => {
                tick_ios += tick.ios();
                continue;
            }
            _ => continue,
        };
        assert!(row.totals.span > Nanos::ZERO, "a row of no length");
        assert_eq!(row.start, history.segments[row.segment].segment.start + sum.span, "rows do not meet");
        sum.merge(&row.totals);
    }
    let figures =
        |totals: &Totals| (totals.span, totals.sum(StreamStats::ios), totals.sum(StreamStats::bytes));
    let mut free_from = Nanos::ZERO;
    for (id, each) in history.segments.iter().enumerate() {
        assert!(each.stop.is_some(), "segment {id} never ended");
        assert_eq!(figures(&seconds[id]), figures(&each.totals), "the seconds of segment {id}");
        assert_eq!(figures(&minutes[id]), figures(&each.totals), "the minutes of segment {id}");
        assert!(each.segment.start + TICK >= free_from, "segment {id} overlaps the one before");
        free_from = each.segment.start + each.totals.span;
    }
    let ios: u64 = history.segments.iter().map(|each| each.totals.sum(StreamStats::ios)).sum();
    assert!(tick_ios == ios || !run.playback.timeline.resumed.is_empty(), "ticks against segments");
}
