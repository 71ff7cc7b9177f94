//! `iodyno report`.

use super::args::ReportArgs;
use super::sessions::find;
use super::{page, print, print_json, say};
use crate::report::{csv, html, json};
use crate::run::link::{self};
use crate::target::output;
use crate::timeline::{Playback, Timeline};
use crate::units::text;
use anyhow::{Context, Result, anyhow, ensure};
use std::io::{Read, Write};
use std::path::Path;

const SESSION_LIMIT: usize = 26;

/// An earlier report may be replaced, and nothing else.
fn write_page(path: &Path, page: &str) -> Result<()> {
    let mut opening = vec![0; html::OPENING.len()];
    let is_file = path.symlink_metadata().is_ok_and(|meta| meta.is_file());
    if is_file
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut opening)).is_ok()
        && opening == html::OPENING.as_bytes()
    {
        let mut replacement = tempfile::NamedTempFile::new_in(output::resolve(path)?.with_file_name(""))?;
        replacement.write_all(page.as_bytes())?;
        replacement.as_file().set_permissions(path.metadata()?.permissions())?;
        return Ok(replacement.persist(path).map(drop)?);
    }
    let mut file = output::create(path)?;
    crate::sys::sudo_user::SudoUser::find().inspect(|invoker| invoker.give(&file));
    file.write_all(page.as_bytes())
        .inspect_err(|_| drop(std::fs::remove_file(path)))
        .map_err(|error| anyhow!("{}: {}", path.display(), text::cause(&error)))
}

pub fn report(flags: &ReportArgs) -> Result<u8> {
    ensure!(
        flags.sessions.len() <= SESSION_LIMIT,
        "{} sessions are over the limit of {SESSION_LIMIT}",
        flags.sessions.len()
    );
    let typed = flags
        .sessions
        .iter()
        .map(|path| Some(path.as_path()))
        .chain(flags.sessions.is_empty().then_some(None));
    let sessions = typed.map(|typed| Playback::open(&find(typed)?)).collect::<Result<Vec<_>>>()?;
    let timelines: Vec<&Timeline> = sessions.iter().map(|playback| &playback.timeline).collect();
    let running = link::running();
    for timeline in
        timelines.iter().filter(|timeline| timeline.outcome.is_none() && running.contains(&timeline.info.id))
    {
        say(format!(
            "note: this run is still going, so the report is of its start; to join it: iodyno attach {}",
            timeline.info.id
        ));
    }
    if let Some(path) = &flags.html {
        write_page(path, &html::page(&sessions)?).context("cannot write the report")?;
        say(format!("Wrote {}", path.display()));
        return Ok(0);
    }
    match timelines.as_slice() {
        _ if flags.csv => csv::write(&sessions, flags.per_second, std::io::stdout().lock()).map(|()| 0),
        [only] if flags.json => print_json(&json::summary(only)),
        several if flags.json => print_json(&json::several(several)),
        _ => {
            let mut page = page();
            for timeline in &timelines {
                page.session(timeline, usize::MAX);
            }
            page.comparison(&timelines);
            print(page.finish())
        }
    }
}
