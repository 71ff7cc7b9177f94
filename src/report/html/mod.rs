//! One page that needs no network and runs no script. The template escapes all text.

mod figures;
mod sheet;
mod svg;

use figures::{HALF, WIDE, curve_figures, distribution_figures, time_figures, track_figures};
use sheet::HtmlTable;
use svg::SvgFigure;

use super::compare::Comparison;
use crate::chart::spikes;
use crate::record::{Finding, SegmentKind, Table, TrackedMetric};
use crate::stats::Metric;
use crate::timeline::{Followed, Playback, SegmentHistory, TargetHistory, Timeline, tables};
use crate::units::show;
use anyhow::Result;
use askama::Template;

/// How a report is known again, so that one may be replaced and nothing else.
pub const OPENING: &str = "<!doctype html>\n<!-- iodyno report -->";
const SPIKE_LIMIT: usize = 50;
const HISTOGRAM_LIMIT: usize = 64;

struct FindingCard {
    tag: &'static str,
    message: String,
    plan: String,
    sheet: Option<HtmlTable>,
    figures: Vec<SvgFigure>,
}

struct TargetSection {
    heading: String,
    subheading: String,
    simulated: bool,
    incomplete: bool,
    headline: Vec<(&'static str, String)>,
    headline_load: String,
    findings: Vec<FindingCard>,
    departures: Vec<String>,
    warnings: Vec<(String, String, String)>,
    facts: Vec<(&'static str, tables::Facts)>,
    time: Vec<SvgFigure>,
    spikes: HtmlTable,
    spikes_note: String,
    map: Vec<SvgFigure>,
    map_facts: tables::Facts,
    steps: HtmlTable,
    parts: HtmlTable,
    curves: Vec<SvgFigure>,
    histograms: Vec<SvgFigure>,
    histograms_note: String,
    settling: Vec<SvgFigure>,
    smart: Vec<HtmlTable>,
    events: Option<HtmlTable>,
}

struct ComparisonSection {
    legend: HtmlTable,
    unlike: Vec<String>,
    sheets: Vec<HtmlTable>,
    figures: Vec<SvgFigure>,
}

#[derive(Template)]
#[template(path = "report.html")]
struct HtmlReport {
    title: String,
    version: &'static str,
    compared: Option<ComparisonSection>,
    parts: Vec<TargetSection>,
}

fn card(finding: &Finding) -> FindingCard {
    FindingCard {
        tag: finding.tag(),
        message: finding.message.clone(),
        plan: finding.plan.clone().unwrap_or_default(),
        sheet: finding.grid.as_ref().map(HtmlTable::from).or(finding.table.clone().map(HtmlTable::from)),
        figures: finding.tracks.iter().flat_map(track_figures).collect(),
    }
}

fn facts(timeline: &Timeline, history: &TargetHistory) -> Vec<(&'static str, tables::Facts)> {
    let info = &timeline.info;
    let drives = history.drives.iter().map(|drive| {
        ("Drive", [("name", drive.info.name.clone())].into_iter().chain(tables::drive(drive)).collect())
    });
    let said = |kind: &str| {
        history.findings.iter().find(|finding| finding.kind == kind).map(|finding| finding.message.clone())
    };
    let method = [
        ("target", Some(tables::target(history))),
        ("file system", history.info.file_system.clone()),
        ("engine", Some(tables::engine(timeline, history))),
        ("trims", tables::trims(history)),
        ("purge", said("purge")),
        ("write cache", said("write_cache")),
        ("temperature", Some(history.sources.temperature.describe())),
        ("power", Some(tables::power(history))),
        ("command", Some(info.command.join(" "))),
    ];
    let host = vec![
        ("host", tables::host(timeline)),
        ("started", tables::date(info.started_unix_s)),
        ("length", tables::time(timeline.now)),
        ("session", info.id.clone()),
    ];
    drives
        .chain([
            ("Method", method.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()),
            ("Host", host),
        ])
        .collect()
}

fn part(playback: &Playback, target: usize, letter: Option<char>) -> Result<TargetSection> {
    let timeline = &playback.timeline;
    let history = &playback.timeline.targets[target];
    let loads = || {
        (1..).zip(history.measured()).filter(|(_, step): &(usize, &SegmentHistory)| {
            step.segment.action != SegmentKind::Fill && step.totals.iops() > 0.0
        })
    };
    let mut seen = std::collections::HashSet::new();
    let mut distinct: Vec<_> = loads().collect();
    distinct.reverse();
    distinct.retain(|(_, step)| !timeline.is_watch() && seen.insert(step.title()));
    let omitted = distinct.len().saturating_sub(HISTOGRAM_LIMIT);
    let fastest = if history.has_plan_findings() {
        None
    } else {
        loads().max_by(|a, b| a.1.totals.iops().total_cmp(&b.1.totals.iops()))
    };
    let figures = [Metric::Iops, Metric::Bandwidth, Metric::Mean, Metric::P99, Metric::P99_9, Metric::Watts];
    let headline = fastest.iter().flat_map(|(_, step)| {
        figures.iter().filter_map(|m| Some((m.title(), m.show(m.of(&step.quoted_for(&Followed::First))?))))
    });
    let judged = loads()
        .filter(|(_, step)| !step.segment.goal.steady && step.judge.window().is_some())
        .take(HISTOGRAM_LIMIT);
    let mut events = Table::new(["time", "kind", "what happened"]);
    events.rows.extend(
        timeline
            .events_of(target)
            .map(|m| vec![m.at.clock(), m.event.kind.name().into(), m.event.message.clone()]),
    );
    let all_findings = history.all_findings();
    let (departures, findings): (Vec<&Finding>, Vec<&Finding>) =
        all_findings.iter().partition(|finding| finding.kind == Finding::DEPARTURE);
    let smart = history.drives.iter().filter_map(tables::smart).map(|table| Table {
        columns: ["SMART", "before", "after", "change"].map(String::from).into(),
        ..table
    });
    Ok(TargetSection {
        heading: letter.map(|letter| format!("{letter}: ")).unwrap_or_default()
            + history.info.model.as_ref().unwrap_or(&history.info.name),
        subheading: format!(
            "{} · {} · {}",
            timeline.info.title,
            history.info.path,
            tables::date(timeline.info.started_unix_s)
        ),
        simulated: history.info.kind == crate::target::TargetKind::Simulated,
        incomplete: timeline.outcome.is_none(),
        headline: headline.collect(),
        headline_load: fastest
            .map(|(number, step)| {
                format!(
                    "{}step {number}: {}{}",
                    if loads().count() > 1 { "The fastest, " } else { "Over " },
                    step.title(),
                    match step.segment.streams.as_slice() {
                        [first, _, ..] => format!("; these figures are {}'s", first.name),
                        _ => String::new(),
                    }
                )
            })
            .unwrap_or_default(),
        findings: findings
            .into_iter()
            .filter(|finding| !["purge", "write_cache"].contains(&finding.kind.as_str()))
            .map(card)
            .collect(),
        departures: departures
            .iter()
            .map(|d| format!("{}: {}", d.plan.as_deref().unwrap_or_default(), d.message))
            .collect(),
        warnings: tables::warnings(history)
            .into_iter()
            .map(|(code, steps, message)| (code.to_string(), steps, message))
            .collect(),
        facts: facts(timeline, history),
        time: time_figures(playback, target)?,
        spikes: tables::spikes(tables::worst_spikes(history, SPIKE_LIMIT)).into(),
        spikes_note: if history.spikes.count > SPIKE_LIMIT as u64 {
            format!("{}; these are the worst.", tables::describe_spikes(history))
        } else {
            format!("{}.", tables::describe_spikes(history))
        },
        map: history
            .map
            .iter()
            .map(|map| SvgFigure::new("Latency by position", &spikes::map(map), WIDE, 220))
            .collect(),
        map_facts: history.map.as_ref().map(tables::map_facts).unwrap_or_default(),
        steps: tables::steps(history, usize::MAX).without_empty_columns().into(),
        parts: tables::parts(history).into(),
        curves: curve_figures(history),
        histograms: distinct
            .iter()
            .take(HISTOGRAM_LIMIT)
            .rev()
            .flat_map(|(number, step)| distribution_figures(*number, step))
            .collect(),
        histograms_note: if omitted > 0 {
            format!("{} earlier ones are left out.", show::grouped(omitted as u64))
        } else {
            String::new()
        },
        settling: judged
            .flat_map(|(number, step)| {
                track_figures(&TrackedMetric::new(
                    format!("step {number}"),
                    Metric::Iops,
                    step.judge.rounds.clone(),
                ))
            })
            .collect(),
        smart: smart.map(HtmlTable::from).collect(),
        events: (!events.rows.is_empty()).then(|| events.into()),
    })
}

pub fn page(sessions: &[Playback]) -> Result<String> {
    let timelines: Vec<&Timeline> = sessions.iter().map(|playback| &playback.timeline).collect();
    let comparison = Some(Comparison::of(&timelines)).filter(|comparison| comparison.subjects.len() > 1);
    let each = sessions
        .iter()
        .flat_map(|playback| (0..playback.timeline.targets.len()).map(move |target| (playback, target)));
    let parts = each.enumerate().map(|(index, (playback, target))| {
        part(playback, target, comparison.as_ref().map(|c| c.subjects[index].letter))
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let compared = comparison.map(|comparison| ComparisonSection {
        legend: comparison.legend().into(),
        sheets: comparison.tables().into_iter().map(HtmlTable::from).collect(),
        figures: comparison
            .curves()
            .iter()
            .map(|(title, chart)| SvgFigure::new(title, chart, HALF, 300))
            .collect(),
        unlike: comparison.unlike,
    });
    let title = parts.iter().map(|part| part.heading.as_str()).collect::<Vec<_>>().join(", ");
    Ok(HtmlReport { title, version: env!("CARGO_PKG_VERSION"), compared, parts }.render()?)
}
