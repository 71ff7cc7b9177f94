//! `iodyno report`.

use super::args::ReportArgs;
use super::sessions::find;
use super::{is_broken_pipe, options, page, print, print_json, say};
use crate::record::Verdict;
use crate::report::document::{Document, recorded_seconds};
use crate::report::forms::FormPaths;
use crate::report::text::{self as summary, Detail};
use crate::report::{Report, csv, json};
use crate::run::link;
use crate::sys;
use crate::timeline::{Playback, Timeline};
use anyhow::{Result, ensure};

const SESSION_LIMIT: usize = 100;
/// A trend shows none of them in full.
const SESSION_LIMIT_OF_TREND: usize = 1000;

/// A run that counted twice would make its group seem steadier than it is.
fn refuse_twins(timelines: &[&Timeline]) -> Result<()> {
    for (place, timeline) in timelines.iter().enumerate() {
        let id = &timeline.info.id;
        ensure!(
            timelines[..place].iter().all(|earlier| earlier.info.id != *id),
            "the session {id} is given twice; with --vs, each sample must be a run of its own"
        );
    }
    Ok(())
}

fn open_sessions(flags: &ReportArgs) -> Result<Vec<Playback>> {
    let count = flags.sessions.len() + flags.vs.len();
    let limit = if flags.trend && flags.vs.is_empty() { SESSION_LIMIT_OF_TREND } else { SESSION_LIMIT };
    ensure!(count <= limit, "{count} sessions are over the limit of {limit}; give fewer");
    if count == 0 {
        return Ok(vec![Playback::open(&find(None)?)?]);
    }
    sys::allow_most_descriptors();
    let mut sessions = Vec::new();
    for typed in flags.sessions.iter().chain(&flags.vs) {
        sessions.push(Playback::open(&find(Some(typed))?)?);
    }
    Ok(sessions)
}

fn note_running(timelines: &[&Timeline]) {
    let running = link::running();
    for timeline in timelines {
        let id = &timeline.info.id;
        if timeline.outcome.is_none() && running.contains(id) {
            say(format!(
                "note: this run is still going, so the report is of its start; to join it: iodyno attach {id}"
            ));
        }
    }
}

fn write_forms(paths: &FormPaths, sessions: &[Playback], report: &Report<'_>) -> Result<()> {
    let document =
        Document::of(report, |subject| recorded_seconds(&sessions[subject.session], subject.target))?;
    let written = paths.write(document);
    for line in written.done {
        say(line);
    }
    print(written.for_stdout.unwrap_or_default())?;
    ensure!(written.failures.is_empty(), "cannot write the report: {}", written.failures.join("; "));
    Ok(())
}

fn print_for_programs(flags: &ReportArgs, sessions: &[Playback], report: &Report<'_>) -> Result<()> {
    let stdout = || std::io::stdout().lock();
    match sessions {
        [only] if flags.json && !flags.trend => print_json(&json::summary(&only.timeline)).map(drop),
        _ if flags.json => print_json(&json::several(report)).map(drop),
        _ if flags.batch => csv::write_batch(report, stdout()),
        _ if !flags.vs.is_empty() => csv::write_changes(report, stdout()),
        _ if flags.trend => csv::write_trend(report, stdout()),
        _ => csv::write(sessions, report, flags.per_second, stdout()),
    }
}

pub fn report(flags: &ReportArgs) -> Result<u8> {
    let paths = flags.forms.paths();
    let mut takers = paths.takers_of_stdout();
    for (flag, is_given) in [("--json", flags.json), ("--csv", flags.csv), ("--steps", flags.steps)] {
        if is_given {
            takers.push(flag.into());
        }
    }
    options::check_stdout(&takers)?;
    if let Some(refusal) = paths.refusals(&[]).into_iter().next() {
        return Err(refusal.context("cannot write the report"));
    }
    let sessions = open_sessions(flags)?;
    let timelines: Vec<&Timeline> = sessions.iter().map(|playback| &playback.timeline).collect();
    let mut report = if flags.vs.is_empty() {
        Report::of(&timelines)
    } else {
        refuse_twins(&timelines)?;
        Report::of_groups(&timelines, flags.sessions.len(), flags.fail_if_worse.as_ref())
    };
    if flags.trend {
        report.add_trend();
    }
    note_running(&timelines);
    if !paths.is_empty() {
        write_forms(&paths, &sessions, &report)?;
    }
    let has_summary = flags.steps || (takers.is_empty() && (paths.is_empty() || report.gate().is_some()));
    if has_summary {
        let mut page = page();
        summary::write(&mut page, &report, if flags.steps { Detail::EveryRow } else { Detail::Summary }, &[]);
        print(page.finish())?;
    } else if flags.json || flags.csv {
        // A reader that has gone must not turn a gate's failure into success.
        if let Err(error) = print_for_programs(flags, &sessions, &report)
            && !is_broken_pipe(&error)
        {
            return Err(error);
        }
    }
    let Some(gate) = report.gate() else { return Ok(0) };
    if !has_summary {
        say(format!("{}: {}", gate.verdict().word(), gate.describe()));
    }
    Ok(u8::from(gate.verdict() != Verdict::Pass))
}
