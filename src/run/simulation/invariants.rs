//! What must be true of every run, whatever was done to it.

use super::drive::{DriveLog, FaultyDrive, InjectedFault, Strike};
use super::harness::EndedRun;
use super::scenario::{Scenario, ScriptEvent, TRACED_IOS, Table, Thermometer, Work};
use crate::load::replay_in;
use crate::record::{
    CauseKind, Departure, Finding, Record, SegmentKind, SegmentStop, TICK, TargetRunMode, Verdict,
    WarningCode,
};
use crate::stats::{StreamStats, Totals};
use crate::timeline::{SegmentHistory, TargetHistory, Timeline, WholeStep};
use crate::units::Nanos;
use std::collections::{BTreeMap, BTreeSet};

/// One target's side of a run that has ended.
struct Target<'a> {
    scenario: &'a Scenario,
    index: usize,
    history: &'a TargetHistory,
    drive: &'a FaultyDrive,
    account: &'a DriveLog,
    /// The segments that had workers, as the drive counts them.
    loads: Vec<&'a SegmentHistory>,
    /// The session has a gap, after which this target's run may have gone on.
    has_gap: bool,
}

fn asks_verdict(scenario: &Scenario) -> bool {
    match &scenario.work {
        Work::Plan { tables, .. } => tables.iter().any(|table| table.asks_verdict),
        Work::Manual { settings, .. } => settings.contains("verify true"),
    }
}

pub fn hold_at_any_time(scenario: &Scenario, timeline: &Timeline) {
    for history in &timeline.targets {
        let verdict = history.verdict();
        assert!(verdict != Some(Verdict::Pass) || history.status.control.is_over(), "a pass before the end");
        // An operator who turns verifying off before any has run has taken the question back.
        let has_verified =
            history.segments.iter().any(|each| each.segment.streams.iter().any(|stream| stream.verify));
        let is_taken_back = !has_verified && history.status.dials.first().is_some_and(|dials| !dials.verify);
        let is_asked = asks_verdict(scenario) && !(scenario.tables().is_empty() && is_taken_back);
        let is_asked = is_asked || scenario.requires;
        assert!(verdict.is_some() || !is_asked, "a verdict was asked for, and there is no word of it");
    }
}

pub fn hold_at_the_end(scenario: &Scenario, aftermath: &EndedRun) {
    assert!(aftermath.hardware.cache_is_on.get(), "the write cache was left off");
    assert_eq!(aftermath.hardware.power_state.get(), 0, "the power state was not put back");
    for (index, history) in aftermath.timeline.targets.iter().enumerate() {
        let drive = aftermath.drives[index].borrow();
        let loads = history.segments.iter().filter(|each| !each.segment.streams.is_empty()).collect();
        let has_gap = !aftermath.timeline.resumed.is_empty();
        let target = Target { scenario, index, history, drive: &drive, account: &drive.log, loads, has_gap };
        assert!(!target.account.wrote_outside, "a write fell outside the region");
        if let Some(orphaned_at) = aftermath.orphaned_at {
            assert!(target.account.last_io <= orphaned_at, "an endless load outlived its owner");
        }
        target.nothing_wrong_passes();
        target.a_pass_covers_all_that_was_asked();
        target.what_is_required_is_met_by_every_step();
        target.a_sound_drive_does_not_fail();
        target.an_undisturbed_run_does_all_of_its_work();
        target.the_cache_was_off_where_that_is_claimed();
        target.each_step_ran_in_its_power_state();
        target.an_awkward_drive_is_told_of_truly();
        target.a_steps_time_covers_its_ios();
        target.a_trace_is_played_once_and_whole();
        target.spikes_and_the_map_are_true();
        target.the_figures_add_up(aftermath);
        target.a_gap_is_told_and_nothing_spans_it(&aftermath.timeline);
    }
    let worst = aftermath.timeline.targets.iter().filter_map(TargetHistory::verdict).max();
    let exit_status = aftermath.timeline.outcome.as_ref().unwrap().exit_status;
    assert!(
        exit_status > 2 || (exit_status == 0) == (worst <= Some(Verdict::Pass)),
        "exit {exit_status} for {worst:?}"
    );
}

impl Target<'_> {
    fn has_struck(&self, fault: InjectedFault) -> bool {
        self.account.struck.iter().any(|strike| strike.fault == fault)
    }

    /// The table of a step's segment or its warm-up.
    fn table_of(&self, load: usize) -> Option<&Table> {
        self.scenario.tables().get(self.loads[load].segment.place.as_ref()?.block)
    }

    fn departs(&self, code: Departure) -> bool {
        self.history.findings.iter().any(|finding| finding.code == Some(code))
    }

    /// It was stopped while I/Os were stalled, so their results were never seen.
    fn gave_up_on_ios(&self) -> bool {
        let is_abrupt = self.has_gap
            || self.history.segments.iter().any(|each| each.stop.is_some_and(SegmentStop::is_abrupt));
        self.has_struck(InjectedFault::Hang) || (is_abrupt && self.has_struck(InjectedFault::Stall))
    }

    fn nothing_wrong_passes(&self) {
        let verdict = self.history.verdict();
        let gave_damage = self.account.gave_damage_at.is_some();
        let is_wrong = gave_damage || self.has_struck(InjectedFault::Error);
        // What is found damaged after a gap may have been changed in it.
        let is_proved = self.has_struck(InjectedFault::Error) || (gave_damage && !self.has_gap);
        if is_proved && !self.gave_up_on_ios() {
            assert_eq!(verdict, Some(Verdict::Fail), "damage or an error: {:?}", self.history.findings);
        }
        if is_wrong || self.has_struck(InjectedFault::Hang) {
            assert_ne!(verdict, Some(Verdict::Pass), "damage, an error or a hang passed");
        }
    }

    fn a_pass_covers_all_that_was_asked(&self) {
        if self.history.verdict() != Some(Verdict::Pass) {
            return;
        }
        for load in self.drive.loads_with_unread_writes() {
            let is_owed = self.scenario.tables().is_empty()
                || self.table_of(load).is_some_and(|table| table.reads_back);
            assert!(!is_owed, "it passed, and what load {load} wrote was not all read back");
        }
        for &load in &self.account.loads_given_unstamped {
            assert!(
                self.loads[load].changes_target(),
                "a read that was there to verify passed a sector with no stamp"
            );
        }
        for (block, table) in self.scenario.tables().iter().enumerate() {
            let is_its_own = |load: &usize| {
                self.loads[*load].segment.place.as_ref().is_some_and(|place| place.block == block)
            };
            let checked: BTreeSet<usize> = (0..self.loads.len())
                .filter(is_its_own)
                .flat_map(|load| self.drive.sectors_checked_by(load))
                .collect();
            let region_sectors = self.scenario.size_kib as usize * 2;
            assert!(
                !table.checks_everything || checked.len() == region_sectors,
                "a pass left some sectors out"
            );
        }
        for &Strike { fault, load, .. } in &self.account.struck {
            let is_limited = self.table_of(load).is_some_and(|table| table.limited_for.is_some());
            // The limit on two streams is on one of them.
            let is_judged = is_limited
                && self.loads[load].segment.action == SegmentKind::Load
                && self.loads[load].segment.streams.len() == 1;
            assert!(fault != InjectedFault::Stall || !is_judged, "a stall passed a limit on latency");
        }
        for (block, table) in self.scenario.tables().iter().enumerate() {
            if table.scans {
                let is_its_own = |load: usize| {
                    self.loads[load].segment.place.as_ref().is_some_and(|place| place.block == block)
                };
                let read = self.account.sectors_read.iter().filter(|(load, _)| is_its_own(*load));
                let sectors: BTreeSet<usize> = read.map(|(_, sector)| *sector).collect();
                assert_eq!(
                    sectors.len(),
                    self.scenario.size_kib as usize * 2,
                    "a scan passed without reading everything"
                );
            }
            assert!(!table.is_impossible, "a rate that was missed passed");
            if table.asks_health {
                assert!(self.scenario.targets[self.index].has_smart, "health passed without SMART");
                let is_planned = |strike: &Strike| {
                    strike.fault == InjectedFault::MediaError && self.table_of(strike.load).is_some()
                };
                assert!(!self.account.struck.iter().any(is_planned), "health passed over a media error");
            }
            let Some(each) = table.limited_for else { continue };
            let is_its_own = |step: &&SegmentHistory| {
                step.segment.place.as_ref().is_some_and(|place| place.block == block)
            };
            let measured: u64 =
                self.history.measured().filter(is_its_own).map(|step| step.totals.span.0).sum();
            assert!(measured >= each.0 * table.steps as u64, "limits passed on a part of their time");
        }
    }

    fn what_is_required_is_met_by_every_step(&self) {
        if !self.scenario.requires || self.history.verdict() != Some(Verdict::Pass) {
            return;
        }
        for &Strike { fault, load, .. } in &self.account.struck {
            let each = self.loads[load];
            let is_held =
                each.segment.action == SegmentKind::Load && !each.prepares() && !each.segment.is_read_back();
            assert!(fault != InjectedFault::Stall || !is_held, "a stall in load {load} met --require");
        }
        assert!(!self.departs(Departure::Unfinished), "a plan that did not end met --require");
        for (block, table) in
            self.scenario.tables().iter().enumerate().filter(|(_, table)| !table.toml.contains("action"))
        {
            let steps = WholeStep::all(self.history.measured().filter(|each| each.block() == Some(block)));
            assert!(steps.len() >= table.steps, "--require passed on a part of the steps");
        }
    }

    fn hot_from(&self) -> Option<Nanos> {
        match self.scenario.targets[self.index].thermometer {
            Thermometer::HotFrom(from) => Some(from),
            Thermometer::Cool | Thermometer::FalseOnce(_) => None,
        }
    }

    fn is_sound(&self) -> bool {
        self.account.struck.is_empty()
            && !self.account.struck_unrecorded
            && self.hot_from().is_none()
            && !self.scenario.tables().iter().any(|table| table.is_impossible)
    }

    fn a_sound_drive_does_not_fail(&self) {
        // A load that never settles fails `--until-steady`, whatever the drive.
        let gave_up = self.history.segments.iter().any(|each| each.stop == Some(SegmentStop::GaveUp));
        if self.is_sound() && !gave_up {
            assert_ne!(
                self.history.verdict(),
                Some(Verdict::Fail),
                "a sound drive failed: {:?}",
                self.history.findings
            );
        }
        let is_stopped =
            self.scenario.script.iter().any(|(_, each)| matches!(each, ScriptEvent::HostStops(_)));
        let is_stalled = self.has_struck(InjectedFault::Stall) || self.has_struck(InjectedFault::Hang);
        assert!(
            !is_stopped
                || is_stalled
                || self.hot_from().is_some()
                || self.history.status.control != TargetRunMode::Failed,
            "a stop was blamed on the drive"
        );
    }

    fn an_undisturbed_run_does_all_of_its_work(&self) {
        let tables = self.scenario.tables();
        let runs_to_its_end = tables.is_empty() == self.scenario.duration.is_some();
        let is_refused = self.scenario.changes_fail && tables.iter().any(|table| table.sets_power_state);
        if !self.scenario.is_undisturbed || !runs_to_its_end || !self.is_sound() || is_refused {
            return;
        }
        let is_cut = |each: &SegmentHistory| each.stop == Some(SegmentStop::Stopped);
        let mut steps = 0;
        for each in &self.history.segments {
            let is_step = each.segment.place.is_some() && each.segment.action != SegmentKind::Warmup;
            steps += usize::from(is_step && !is_cut(each));
        }
        let planned = tables.iter().map(|table| table.steps).sum::<usize>();
        // A step may have had nothing left to do after a gap.
        let cut = self.history.segments.iter().filter(|each| is_cut(each)).count();
        assert!(
            self.scenario.precondition().is_some() || (steps..=steps + cut).contains(&planned),
            "{steps} steps of {planned}"
        );
        self.every_pass_is_whole();
        for load in self.loads.iter().filter(|load| !is_cut(load)) {
            let only_writes = load.segment.streams.iter().all(|stream| !stream.reads());
            let done = load.totals.all().operations;
            assert!(
                !only_writes || done.write.ios() + done.trim.ios() > 0,
                "a permitted write did not happen"
            );
        }
        let lacks_smart =
            !self.scenario.targets[self.index].has_smart && tables.iter().any(|table| table.asks_health);
        let has_checked = self.history.segments.iter().any(|each| each.totals.all().verified_bytes > 0);
        let has_verified = self.loads.iter().any(|load| load.segment.streams[0].verify);
        let has_read_blank = self
            .loads
            .iter()
            .flat_map(|load| &load.warnings)
            .any(|each| each.code == crate::record::WarningCode::Unwritten);
        let has_limits_on_blanks = self.scenario.requires && has_read_blank;
        if asks_verdict(self.scenario)
            && !has_limits_on_blanks
            && !self.account.gave_unstamped
            && !lacks_smart
            && !self.history.findings.iter().any(|finding| finding.message.contains("was not tried"))
            && has_checked == has_verified
            && !self.has_lost_writes()
        {
            assert_eq!(self.history.verdict(), Some(Verdict::Pass), "{:?}", self.history.findings);
        }
    }

    /// A fill that is cut off goes on from a place that it had reached.
    fn every_pass_is_whole(&self) {
        let fills = self.loads.iter().filter(|load| load.segment.action == SegmentKind::Fill);
        let filled: u64 = fills.map(|load| load.totals.sum(StreamStats::bytes)).sum();
        let asked = self.scenario.tables().iter().filter(|table| table.toml.contains("'fill'")).count();
        let region_bytes = self.scenario.size_kib << 10;
        assert!(filled >= asked as u64 * region_bytes, "{filled} bytes in {asked} fills");
        assert!(
            asked == 0 || self.account.sectors_written.len() as u64 * 512 == region_bytes,
            "a fill left a hole"
        );
    }

    /// Writes that the recording does not know of may lie over those that it does.
    fn has_lost_writes(&self) -> bool {
        let says_so = |finding: &Finding| finding.message.contains("before the run was cut off");
        self.has_gap && self.history.findings.iter().any(says_so)
    }

    fn a_gap_is_told_and_nothing_spans_it(&self, timeline: &Timeline) {
        for &(gap, _) in &timeline.resumed {
            let (before, after): (Vec<_>, Vec<_>) =
                self.history.segments.iter().partition(|each| each.segment.start < gap);
            for each in &before {
                assert!(each.segment.start + each.totals.span < gap, "a segment spans a gap");
            }
            assert!(
                before.is_empty() || after.is_empty() || self.departs(Departure::Resumed),
                "a gap is no departure: {:?}",
                self.history.findings
            );
        }
    }

    fn the_cache_was_off_where_that_is_claimed(&self) {
        if matches!(self.scenario.work, Work::Plan { cache_off: true, .. })
            && !self.departs(Departure::WriteCacheOn)
        {
            for &load in &self.account.loads_with_cache_on {
                assert!(
                    self.table_of(load).is_none(),
                    "the cache was on in load {load}, and no departure says so"
                );
            }
        }
    }

    fn each_step_ran_in_its_power_state(&self) {
        if !self.scenario.tables().iter().any(|table| table.sets_power_state) {
            return;
        }
        for &(load, state) in &self.account.power_states {
            let segment = &self.loads[load].segment;
            assert_eq!(
                segment.power_state.unwrap_or(0),
                state as u8,
                "load {load} names another power state"
            );
            if let Some(table) = self.table_of(load) {
                assert_eq!(segment.power_state.is_some(), table.sets_power_state, "load {load}");
            }
        }
        assert!(!self.departs(Departure::PowerState), "the plan's own power state was taken for another's");
    }

    fn an_awkward_drive_is_told_of_truly(&self) {
        let spec = &self.scenario.targets[self.index];
        let was_purged = self.history.findings.iter().any(|finding| finding.kind == "purge");
        assert_eq!(self.departs(Departure::NoTruePurge), was_purged && spec.refuses_format);
        let is_stopped =
            self.scenario.script.iter().any(|(_, each)| matches!(each, ScriptEvent::HostStops(_)));
        match (self.hot_from(), self.loads.first()) {
            (Some(from), Some(first)) if !is_stopped && !self.has_gap => {
                let hot_for = self.account.last_io - from.max(first.segment.start);
                assert!(hot_for < Nanos::secs(4), "a drive that was too hot was loaded for {hot_for}");
            }
            (None, _) => {
                let warnings = self.history.segments.iter().flat_map(|each| &each.warnings);
                let codes: Vec<_> = warnings.map(|warning| warning.code).collect();
                assert!(!codes.contains(&WarningCode::Throttled), "a false temperature was believed");
            }
            _ => {}
        }
    }

    /// Otherwise a dial could take a stall out of a step's IOPS.
    fn a_steps_time_covers_its_ios(&self) {
        for (&load, &last_done) in &self.account.last_done {
            let SegmentHistory { segment, totals, stop, .. } = self.loads[load];
            let is_step = segment.place.is_some() && segment.action != SegmentKind::Warmup;
            if is_step && *stop == Some(SegmentStop::Changed) {
                assert!(last_done <= segment.start + totals.span + TICK, "load {load} ended before its I/Os");
            }
        }
    }

    /// Through pauses, dials and gaps. Several threads may repeat an I/O, and a kill may hide those in flight.
    fn a_trace_is_played_once_and_whole(&self) {
        let replays = self.history.measured().filter(|each| {
            each.block().is_some() != self.scenario.replays_by_hand()
                && replay_in(&each.segment.streams).is_some()
        });
        let mut steps = BTreeMap::<_, Vec<&SegmentHistory>>::new();
        for each in replays {
            steps.entry(each.block()).or_default().push(each);
        }
        for segments in steps.values() {
            let streams =
                || segments.iter().flat_map(|each| each.segment.streams.iter().zip(&each.totals.streams));
            let own = || streams().filter(|(stream, _)| stream.replay.is_some());
            if own().any(|(stream, _)| stream.threads > 1) {
                continue;
            }
            let reads: u64 = own().map(|(_, tally)| tally.operations.read.ios()).sum();
            let traced = TRACED_IOS / 5 * 3;
            assert!(reads <= traced, "{reads} reads were played, of {traced}");
            let has_finished = segments.last().is_some_and(|last| last.stop == Some(SegmentStop::Finished));
            if has_finished && self.is_sound() && self.scenario.duration.is_none() {
                let hidden = if self.has_gap { 6 } else { 0 };
                let mut played_s = 0.0;
                for each in segments {
                    played_s += each.totals.span.as_secs() * replay_in(&each.segment.streams).unwrap().speed;
                }
                assert!(played_s > 1.18 || self.has_gap, "a trace of 1.2 s was played in {played_s}");
                assert!(reads + hidden >= traced, "a replay finished with {reads} reads, of {traced}");
            }
        }
    }

    fn spikes_and_the_map_are_true(&self) {
        let counted = |of: fn(&StreamStats) -> u64| {
            self.history.measured().map(|each| each.totals.sum(of)).sum::<u64>()
        };
        let mapped = self.history.map.as_ref().map(|map| map.positions.all()).unwrap_or_default();
        // The map is recorded less often than the figures.
        assert!(mapped.ios <= counted(StreamStats::ios) || self.gave_up_on_ios(), "the map has too much");
        if !self.gave_up_on_ios() && !self.has_gap {
            assert_eq!(mapped.ios, counted(StreamStats::ios), "the map against the segments");
        }
        assert!(
            self.history.map.iter().all(|map| map.slow.is_empty()),
            "a slow part was named where there is none"
        );
        let is_stopped =
            self.scenario.script.iter().any(|(_, each)| matches!(each, ScriptEvent::HostStops(_)));
        for spike in &self.history.spikes.listed {
            let segment = &self.history.segments[spike.segment];
            let ios = segment.totals.sum(|tally| tally.ios() + tally.flush.count());
            assert!(
                segment.segment.action.is_measured()
                    && spike.slow_ios <= ios
                    && spike.worst() > spike.threshold
            );
            for cause in &spike.causes {
                let is_true = match cause.kind {
                    CauseKind::Host => is_stopped,
                    CauseKind::Throttled => self.hot_from().is_some(),
                    CauseKind::OwnWrites => segment.totals.sum(|tally| tally.flush.count()) > 0,
                    _ => false,
                };
                assert!(is_true, "{cause:?}");
            }
        }
    }

    fn the_figures_add_up(&self, aftermath: &EndedRun) {
        let count = self.history.segments.len();
        let mut seconds = vec![Totals::default(); count];
        let mut minutes = vec![Totals::default(); count];
        let mut tick_ios = 0;
        for entry in aftermath.entries.iter().filter(|entry| entry.target == Some(self.index)) {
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
            assert_eq!(
                row.start,
                self.history.segments[row.segment].segment.start + sum.span,
                "rows do not meet"
            );
            sum.merge(&row.totals);
        }
        let figures =
            |totals: &Totals| (totals.span, totals.sum(StreamStats::ios), totals.sum(StreamStats::bytes));
        let mut free_from = Nanos::ZERO;
        for (id, each) in self.history.segments.iter().enumerate() {
            assert!(each.stop.is_some(), "segment {id} never ended");
            assert_eq!(figures(&seconds[id]), figures(&each.totals), "the seconds of segment {id}");
            assert_eq!(figures(&minutes[id]), figures(&each.totals), "the minutes of segment {id}");
            assert!(each.segment.start + TICK >= free_from, "segment {id} overlaps the one before");
            free_from = each.segment.start + each.totals.span;
        }
        let segment_ios: u64 =
            self.history.segments.iter().map(|each| each.totals.sum(StreamStats::ios)).sum();
        if self.has_gap {
            assert!(segment_ios <= self.account.ios, "the run counted more than the drive did");
            return;
        }
        assert_eq!(tick_ios, segment_ios, "ticks against segments");
        if !self.gave_up_on_ios() {
            assert_eq!(segment_ios, self.account.ios, "the run's count against the drive's");
            let trims = self.history.segments.iter().map(|each| each.totals.all().operations.trim.ios());
            assert_eq!(trims.sum::<u64>(), self.account.trims, "the run's trims against the drive's");
        }
    }
}
