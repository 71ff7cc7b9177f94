//! Finding, listing and replaying recordings.

use super::{has_terminal, page, print, print_json};
use crate::record::{Record, SessionInfo, Table};
use crate::run::link::{self};
use crate::store::{SessionReader, folder};
use crate::timeline::tables;
use crate::tui::{self, Appearance, ScreenExit};
use crate::units::{Bytes, Nanos, show, text};
use anyhow::{Result, bail, ensure};
use serde::Serialize;
use std::path::{Path, PathBuf};

/// A path, or the start of a name in the folder; with neither, the latest.
pub fn find(typed: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = typed.filter(|path| path.exists() || path.components().count() > 1) {
        return Ok(path.into());
    }
    let mut files = folder::recordings()?;
    let start = typed.map(|name| name.to_string_lossy()).unwrap_or_default();
    files.retain(|file| format!("{}.{}", file.name, folder::EXTENSION).starts_with(start.trim()));
    match (typed, files.len()) {
        (None, 0) => {
            bail!("there are no recordings in {} yet; `iodyno run` makes one", folder::path()?.display())
        }
        (Some(path), 0) => Ok(path.into()),
        (Some(_), 2..) => bail!("{} begins {} names; give more of it", text::quoted(&start), files.len()),
        _ => Ok(files.swap_remove(files.len() - 1).path),
    }
}

/// What a session is and how it ended, without reading all of it.
pub struct SessionOverview {
    pub info: SessionInfo,
    length: Nanos,
    pub exit_status: Option<u8>,
    /// It has not come to its end, and can be resumed unless it is running.
    pub can_go_on: bool,
}

pub fn overview(path: &Path) -> Result<SessionOverview> {
    let reader = SessionReader::open(path)?;
    let mut bookends = reader.bookends()?.into_iter().map(|entry| entry.record);
    let Some(Record::Session(info)) = bookends.next() else { bail!("the session is empty") };
    let outcome = if let Some(Record::Closed(outcome)) = bookends.next() { Some(outcome) } else { None };
    Ok(SessionOverview {
        info: *info,
        length: reader.end()?,
        exit_status: outcome.as_ref().map(|outcome| outcome.exit_status),
        can_go_on: reader.has_checkpoints() && outcome.is_none_or(|outcome| outcome.can_go_on),
    })
}

#[derive(Default, Serialize)]
struct ListedSession {
    name: String,
    path: String,
    /// `running`, `complete`, `incomplete` or `unreadable`.
    state: &'static str,
    resumable: bool,
    exit_status: Option<u8>,
    size_bytes: Bytes,
    started_unix_s: Option<i64>,
    duration_s: Option<f64>,
    targets: Vec<String>,
    title: String,
}

pub fn list(as_json: bool) -> Result<u8> {
    let running = link::running();
    let describe = |folder::Recording { name, path }| {
        let file = ListedSession {
            name: text::plain(&name),
            path: path.to_string_lossy().into(),
            size_bytes: Bytes(path.metadata().map_or(0, |meta| meta.len())),
            ..ListedSession::default()
        };
        match overview(&path) {
            Err(error) => {
                ListedSession { state: "unreadable", title: error.root_cause().to_string(), ..file }
            }
            Ok(SessionOverview { info, length, exit_status, can_go_on }) => ListedSession {
                resumable: can_go_on && !running.contains(&info.id),
                exit_status,
                state: if exit_status.is_some() {
                    "complete"
                } else if running.contains(&info.id) {
                    "running"
                } else {
                    "incomplete"
                },
                started_unix_s: Some(info.started_unix_s),
                duration_s: Some(length.as_secs()),
                targets: info
                    .targets
                    .iter()
                    .map(|t| t.model.iter().fold(t.name.clone(), |name, model| format!("{name} ({model})")))
                    .collect(),
                title: info.title,
                ..file
            },
        }
    };
    let (listed, mut page): (Vec<ListedSession>, _) =
        (folder::recordings()?.into_iter().map(describe).collect(), page());
    let elsewhere = running.iter().filter(|id| listed.iter().all(|each| each.name != **id));
    let elsewhere: Vec<String> =
        elsewhere.map(|id| format!("Running, but not recorded here: iodyno attach {id}")).collect();
    if as_json {
        return print_json(&listed);
    }
    let folder = folder::path()?;
    let mut outside = Vec::new();
    for each in listed.iter().filter(|each| !Path::new(&each.path).starts_with(&folder)) {
        outside.push(format!("{} is {}", each.name, each.path));
    }
    let mut table = Table::new(["session", "started", "length", "size", "state", "drive", "what was run"]);
    table.rows.extend(listed.into_iter().map(|each| {
        let more = if each.targets.len() > 1 {
            format!(" and {} more", each.targets.len() - 1)
        } else {
            String::new()
        };
        let started = show::or_unknown(each.started_unix_s, tables::date);
        let length = show::or_unknown(each.duration_s, |s| Nanos::from_secs(s).clock());
        vec![
            each.name,
            started,
            length,
            each.size_bytes.to_string(),
            match (each.resumable, each.exit_status) {
                (true, None) => "incomplete, can resume",
                (true, Some(_)) => "stopped, can resume",
                (false, Some(1 | 2)) => "FAILED",
                (false, _) => each.state,
            }
            .into(),
            each.targets.first().cloned().unwrap_or_default() + &more,
            each.title,
        ]
    }));
    if !table.rows.is_empty() {
        for line in table.lines() {
            page.line(line);
        }
    }
    let inside = (table.rows.len() - outside.len()) as u64;
    page.line(format!("{} in {}", show::plural(inside, "recording"), folder.display()));
    for line in outside.iter().chain(&elsewhere) {
        page.line(line);
    }
    print(page.finish())
}

pub fn replay(session: Option<&Path>, look: Appearance) -> Result<u8> {
    let path = find(session)?;
    SessionReader::open(&path)?;
    ensure!(has_terminal(), "replay needs a terminal; `iodyno report` prints a session without one");
    Ok(match tui::replay(&path, look)? {
        ScreenExit::Left(signal @ 1..) => 128 + signal as u8,
        _ => 0,
    })
}
