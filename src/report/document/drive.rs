//! One drive's run: over time, its spikes, its map, its steps, its health, and its method and host.

use super::figures::{TimeCharts, WIDE, distribution_figures, track_figures};
use super::findings::{self, FindingCard};
use super::sheet::Sheet;
use super::svg::SvgFigure;
use crate::chart::spikes;
use crate::compare::Subject;
use crate::figures::StepFigures;
use crate::load::Metric;
use crate::record::{Found, SegmentKind, Table, TrackedMetric, Verdict};
use crate::timeline::{IntervalPoint, TargetHistory, TimedEvent, Timeline, tables};
use crate::units::{show, text};

const SPIKE_LIMIT: usize = 50;
const HISTOGRAM_LIMIT: usize = 64;
const HISTOGRAM_LIMIT_IN_BATCH: usize = 4;

pub struct DriveSection {
    pub name: String,
    /// It gives it its colour.
    pub place: usize,
    /// Its drive and its run, in a line.
    pub about: String,
    pub tag: &'static str,
    /// In a batch, where the tests' section has only what the drives share.
    pub findings: Vec<FindingCard>,
    pub time: Vec<SvgFigure>,
    pub preconditioning: Vec<SvgFigure>,
    pub preconditioning_findings: Vec<FindingCard>,
    pub preconditioning_time: String,
    pub settling: Vec<SvgFigure>,
    pub spikes: Sheet,
    pub spikes_note: String,
    pub map: Vec<SvgFigure>,
    pub map_facts: tables::Facts,
    pub steps: Sheet,
    pub parts: Sheet,
    pub histograms: Vec<SvgFigure>,
    pub histograms_note: String,
    pub smart: Vec<Sheet>,
    pub events: Sheet,
    pub facts: Vec<(&'static str, tables::Facts)>,
}

fn facts(timeline: &Timeline, history: &TargetHistory) -> Vec<(&'static str, tables::Facts)> {
    let info = &timeline.info;
    let drives = history.drives.iter().map(|drive| {
        ("Drive", [("name", drive.info.name.clone())].into_iter().chain(tables::drive(drive)).collect())
    });
    let said = |is_it: fn(&Found) -> bool| {
        history.findings.iter().find(|finding| is_it(&finding.found)).map(|finding| finding.message.clone())
    };
    let method = [
        ("target", Some(tables::target(history))),
        ("file system", history.info.file_system.clone()),
        ("engine", Some(tables::engine(timeline, history))),
        ("latency", timeline.is_watch().then(|| tables::watch_method(timeline))),
        ("trims", tables::trims(history)),
        ("purge", said(|found| matches!(found, Found::Purge { .. }))),
        ("write cache", said(|found| *found == Found::WriteCache)),
        ("temperature", Some(history.sources.temperature.describe())),
        ("power", Some(tables::power(history))),
        ("command", Some(text::for_shell(&info.command))),
    ];
    let host = vec![
        ("host", tables::host(timeline)),
        ("started", tables::date(info.started_unix_s)),
        ("length", tables::time(timeline.now)),
        ("session", info.id.clone()),
    ];
    let workload = history.workload.iter().map(|workload| ("The load", tables::workload(workload)));
    workload
        .chain(drives)
        .chain([
            ("Method", method.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()),
            ("Host", host),
        ])
        .collect()
}

fn loads(history: &TargetHistory) -> Vec<&StepFigures> {
    history
        .steps
        .iter()
        .filter(|step| step.first.action != SegmentKind::Fill && step.totals.iops() > 0.0)
        .collect()
}

/// Of each load as it last ran, with a note of any that are left out.
fn histograms(history: &TargetHistory, most: usize) -> (Vec<SvgFigure>, String) {
    let mut seen = std::collections::HashSet::new();
    let mut distinct = loads(history);
    distinct.reverse();
    distinct.retain(|step| seen.insert(step.first.title()));
    let note = match distinct.len().saturating_sub(most) {
        0 => String::new(),
        omitted => format!("{} earlier ones are left out.", show::grouped(omitted as u64)),
    };
    let shown = distinct.iter().take(most).rev();
    (shown.flat_map(|step| distribution_figures(step)).collect(), note)
}

/// The rounds of the steps that no finding judges.
fn settling(history: &TargetHistory) -> Vec<SvgFigure> {
    let mut judged = loads(history);
    judged.retain(|step| !step.first.goal.steady && history.judge_of(step).window().is_some());
    let mut figures = Vec::new();
    for step in judged.into_iter().take(HISTOGRAM_LIMIT) {
        let rounds = history.judge_of(step).rounds.clone();
        let track = TrackedMetric::new(format!("step {}", step.first.step), Metric::Iops, rounds);
        figures.extend(track_figures(&track, step.totals.are_iops_estimated()));
    }
    figures
}

fn events(timeline: &Timeline, target: usize) -> Table {
    let mut table = Table::new(["time", "kind", "what happened"]);
    for TimedEvent { at, event, .. } in timeline.events_of(target) {
        table.rows.push(vec![at.clock(), event.kind.name().into(), event.message.clone()]);
    }
    table
}

pub fn section(subject: &Subject<'_>, seconds: Vec<IntervalPoint>, is_batch: bool) -> DriveSection {
    let Subject { timeline, history, target, .. } = *subject;
    let most_histograms = if is_batch { HISTOGRAM_LIMIT_IN_BATCH } else { HISTOGRAM_LIMIT };
    let (histograms, histograms_note) =
        if timeline.has_only_counters() { Default::default() } else { histograms(history, most_histograms) };
    let smart = history.drives.iter().filter_map(|drive| tables::smart_of_run(history, drive));
    let charts = TimeCharts::new(timeline, target, seconds);
    let of_preconditioning = history.findings.iter().filter(|finding| history.is_of_preconditioning(finding));
    let are_worst = if history.spikes.count > SPIKE_LIMIT as u64 { "; these are the worst" } else { "" };
    DriveSection {
        name: subject.name.clone(),
        place: subject.place,
        about: format!(
            "{}; {}",
            super::describe_drives(std::slice::from_ref(subject)),
            tables::run(timeline)
        ),
        tag: history.verdict().map(Verdict::word).unwrap_or_default(),
        findings: if is_batch {
            findings::of_tests(subject).iter().map(FindingCard::of).collect()
        } else {
            Vec::new()
        },
        time: charts.of_tests(),
        preconditioning: charts.of_preconditioning(),
        preconditioning_findings: of_preconditioning.map(FindingCard::of).collect(),
        preconditioning_time: tables::time(charts.tests_begin),
        settling: settling(history),
        spikes: tables::spikes(history, tables::worst_spikes(history, SPIKE_LIMIT)).into(),
        spikes_note: format!("{}{are_worst}.", tables::describe_spikes(history)),
        map: history.map.iter().map(|map| SvgFigure::of_map(&spikes::map(map), WIDE)).collect(),
        map_facts: history.map.as_ref().map(tables::map_facts).unwrap_or_default(),
        steps: tables::steps(history, &history.steps).into(),
        parts: tables::parts(history).into(),
        histograms,
        histograms_note,
        smart: smart.map(Sheet::from).collect(),
        events: events(timeline, target).into(),
        facts: facts(timeline, history),
    }
}
