//! One page that needs no network and runs no script. The template escapes all text.

mod figures;
mod sheet;
mod svg;

use figures::{HALF, time_figures, track_figures};
use sheet::Sheet;
use svg::Figure;

use super::compare::Comparison;
use crate::chart::load::{Curve, distribution};
use crate::record::{Action, Finding, Table, Track};
use crate::stats::Metric;
use crate::timeline::{History, Playback, SegmentHistory, Timeline, tables};
use crate::units::show;
use anyhow::Result;
use askama::Template;

/// How a report is known again, so that one may be replaced and nothing else.
pub const OPENING: &str = "<!doctype html>\n<!-- iodyno report -->";
const HISTOGRAM_LIMIT: usize = 64;

struct Card {
    tag: &'static str,
    message: String,
    plan: String,
    sheet: Option<Sheet>,
    figures: Vec<Figure>,
}

struct Part {
    heading: String,
    subheading: String,
    simulated: bool,
    incomplete: bool,
    headline: Vec<(&'static str, String)>,
    headline_load: String,
    findings: Vec<Card>,
    departures: Vec<String>,
    warnings: Vec<(String, String, String)>,
    facts: Vec<(&'static str, tables::Facts)>,
    time: Vec<Figure>,
    steps: Sheet,
    parts: Sheet,
    curves: Vec<Figure>,
    histograms: Vec<Figure>,
    histograms_note: String,
    settling: Vec<Figure>,
    smart: Vec<Sheet>,
    events: Option<Sheet>,
}

struct Compared {
    legend: Sheet,
    unlike: Vec<String>,
    sheets: Vec<Sheet>,
    figures: Vec<Figure>,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Report {
    title: String,
    version: &'static str,
    compared: Option<Compared>,
    parts: Vec<Part>,
}

fn card(finding: &Finding) -> Card {
    Card {
        tag: finding.tag(),
        message: finding.message.clone(),
        plan: finding.plan.clone().unwrap_or_default(),
        sheet: finding.grid.as_ref().map(Sheet::from).or(finding.table.clone().map(Sheet::from)),
        figures: finding.tracks.iter().flat_map(track_figures).collect(),
    }
}

fn facts(timeline: &Timeline, history: &History) -> Vec<(&'static str, tables::Facts)> {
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

fn part(playback: &Playback, target: usize, letter: Option<char>) -> Result<Part> {
    let (timeline, history) = (&playback.timeline, &playback.timeline.targets[target]);
    let loads = || {
        (1..).zip(history.measured()).filter(|(_, step): &(usize, &SegmentHistory)| {
            step.segment.action != Action::Fill && step.totals.iops() > 0.0
        })
    };
    let mut seen = std::collections::HashSet::new();
    let mut distinct: Vec<_> = loads().collect();
    distinct.reverse();
    distinct.retain(|(_, step)| !timeline.is_watch() && seen.insert(step.title()));
    let omitted = distinct.len().saturating_sub(HISTOGRAM_LIMIT);
    let histogram = |(number, step): &(usize, &SegmentHistory)| {
        Figure::new(format!("{number}. {}", step.title()), &distribution(&step.totals, 150), HALF, 200)
    };
    let fastest = if history.has_plan_findings() {
        None
    } else {
        loads().max_by(|a, b| a.1.totals.iops().total_cmp(&b.1.totals.iops()))
    };
    let figures = [Metric::Iops, Metric::Bandwidth, Metric::Mean, Metric::P99, Metric::P99_9, Metric::Watts];
    let headline = fastest
        .iter()
        .flat_map(|(_, step)| figures.iter().filter_map(|m| Some((m.title(), m.show(m.of(&step.totals)?)))));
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
    Ok(Part {
        heading: letter.map(|letter| format!("{letter}: ")).unwrap_or_default()
            + history.info.model.as_ref().unwrap_or(&history.info.name),
        subheading: format!(
            "{} · {} · {}",
            timeline.info.title,
            history.info.path,
            tables::date(timeline.info.started_unix_s)
        ),
        simulated: history.info.kind == crate::target::Kind::Simulated,
        incomplete: timeline.outcome.is_none(),
        headline: headline.collect(),
        headline_load: fastest
            .map(|(number, step)| {
                format!(
                    "{}step {number}: {}",
                    if loads().count() > 1 { "The fastest, " } else { "Over " },
                    step.title()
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
        steps: tables::steps(history, usize::MAX).without_empty_columns().into(),
        parts: tables::parts(history).into(),
        curves: Curve::all(history)
            .iter()
            .filter(|curve| curve.steps.len() > 1)
            .map(|c| Figure::new(format!("{}: latency against IOPS", c.shape), &c.chart(5), HALF, 300))
            .collect(),
        histograms: distinct.iter().take(HISTOGRAM_LIMIT).rev().map(histogram).collect(),
        histograms_note: if omitted > 0 {
            format!("{} earlier ones are left out.", show::grouped(omitted as u64))
        } else {
            String::new()
        },
        settling: judged
            .flat_map(|(number, step)| {
                track_figures(&Track::new(format!("step {number}"), Metric::Iops, step.judge.rounds.clone()))
            })
            .collect(),
        smart: smart.map(Sheet::from).collect(),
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
    let compared = comparison.map(|comparison| Compared {
        legend: comparison.legend().into(),
        sheets: comparison.tables().into_iter().map(Sheet::from).collect(),
        figures: comparison
            .curves()
            .iter()
            .map(|(title, chart)| Figure::new(title, chart, HALF, 300))
            .collect(),
        unlike: comparison.unlike,
    });
    let title = parts.iter().map(|part| part.heading.as_str()).collect::<Vec<_>>().join(", ");
    Ok(Report { title, version: env!("CARGO_PKG_VERSION"), compared, parts }.render()?)
}
