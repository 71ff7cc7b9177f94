//! `iodyno report`.

use super::args::ReportArgs;
use super::sessions::find;
use super::{page, print, print_json, say};
use crate::report::text::{self as summary, Detail};
use crate::report::{Report, csv, html, json};
use crate::run::link;
use crate::target::output;
use crate::timeline::{Playback, Timeline};
use anyhow::{Context, Result, ensure};

const SESSION_LIMIT: usize = 100;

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

pub fn report(flags: &ReportArgs) -> Result<u8> {
    let count = flags.sessions.len() + flags.vs.len();
    ensure!(count <= SESSION_LIMIT, "{count} sessions are over the limit of {SESSION_LIMIT}");
    let typed = flags.sessions.iter().chain(&flags.vs).map(|path| Some(path.as_path()));
    let typed = typed.chain(flags.sessions.is_empty().then_some(None));
    let sessions = typed.map(|typed| Playback::open(&find(typed)?)).collect::<Result<Vec<_>>>()?;
    let timelines: Vec<&Timeline> = sessions.iter().map(|playback| &playback.timeline).collect();
    let report = if flags.vs.is_empty() {
        Report::of(&timelines)
    } else {
        refuse_twins(&timelines)?;
        Report::of_groups(&timelines, flags.sessions.len())
    };
    let running = link::running();
    for timeline in &timelines {
        let id = &timeline.info.id;
        if timeline.outcome.is_none() && running.contains(id) {
            say(format!(
                "note: this run is still going, so the report is of its start; to join it: iodyno attach {id}"
            ));
        }
    }
    if let Some(path) = &flags.html {
        output::write(path, html::EXISTING, html::page(&sessions, &report)?)
            .context("cannot write the report")?;
        say(format!("Wrote {}", path.display()));
        return Ok(0);
    }
    let stdout = || std::io::stdout().lock();
    match timelines.as_slice() {
        _ if flags.batch => csv::write_batch(&report, stdout()).map(|()| 0),
        _ if flags.csv && !flags.vs.is_empty() => csv::write_changes(&report, stdout()).map(|()| 0),
        _ if flags.csv => csv::write(&sessions, &report, flags.per_second, stdout()).map(|()| 0),
        [only] if flags.json => print_json(&json::summary(only)),
        _ if flags.json => print_json(&json::several(&report)),
        _ => {
            let mut page = page();
            summary::write(
                &mut page,
                &report,
                if flags.steps { Detail::EveryRow } else { Detail::Summary },
                &[],
            );
            print(page.finish())
        }
    }
}
