//! Finding, listing and replaying recordings.

use super::{has_terminal, page, print, print_json};
use crate::compare;
use crate::record::{Record, SessionInfo, Table, Verdict};
use crate::run::link;
use crate::store::{SessionReader, folder};
use crate::target::TargetInfo;
use crate::timeline::{Playback, tables};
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
    verdict: Option<Verdict>,
}

pub fn overview(path: &Path) -> Result<SessionOverview> {
    let reader = SessionReader::open(path)?;
    let mut bookends = reader.bookends()?.into_iter().map(|entry| entry.record);
    let Some(Record::Session(info)) = bookends.next() else { bail!("the session is empty") };
    let outcome = if let Some(Record::Closed(outcome)) = bookends.next() { Some(outcome) } else { None };
    let verdict = match &outcome {
        Some(outcome) if info.records_verdict => outcome.verdict,
        _ => compare::verdict_of(&Playback::open(path)?.timeline),
    };
    Ok(SessionOverview {
        verdict,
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
    verdict: Option<Verdict>,
    exit_status: Option<u8>,
    size_bytes: Bytes,
    started_unix_s: Option<i64>,
    duration_s: Option<f64>,
    targets: Vec<String>,
    title: String,
}

impl ListedSession {
    /// `running` are the sessions that are running on this machine.
    fn of(folder::Recording { name, path }: folder::Recording, running: &[String]) -> Self {
        let file = Self {
            name: text::plain(&name),
            path: path.to_string_lossy().into(),
            size_bytes: Bytes(path.metadata().map_or(0, |meta| meta.len())),
            ..Self::default()
        };
        let SessionOverview { info, length, exit_status, can_go_on, verdict } = match overview(&path) {
            Ok(session) => session,
            Err(error) => return Self { state: "unreadable", title: error.root_cause().to_string(), ..file },
        };
        let is_running = running.contains(&info.id);
        let with_model = |target: &TargetInfo| match &target.model {
            Some(model) => format!("{} ({model})", target.name),
            None => target.name.clone(),
        };
        Self {
            resumable: can_go_on && !is_running,
            verdict,
            exit_status,
            state: match exit_status {
                Some(_) => "complete",
                None if is_running => "running",
                None => "incomplete",
            },
            started_unix_s: Some(info.started_unix_s),
            duration_s: Some(length.as_secs()),
            targets: info.targets.iter().map(with_model).collect(),
            title: info.title,
            ..file
        }
    }

    fn row(&self) -> Vec<String> {
        let started = show::or_unknown(self.started_unix_s, tables::date);
        let length = show::or_unknown(self.duration_s, |s| Nanos::from_secs(s).clock());
        let state = match (self.resumable, self.exit_status) {
            (true, None) => "incomplete, can resume",
            (true, Some(_)) => "stopped, can resume",
            (false, _) => self.state,
        };
        let mut drive = self.targets.first().cloned().unwrap_or_default();
        if self.targets.len() > 1 {
            drive += &format!(" and {} more", self.targets.len() - 1);
        }
        vec![
            self.name.clone(),
            started,
            length,
            self.size_bytes.to_string(),
            state.into(),
            self.verdict.map(Verdict::word).unwrap_or_default().into(),
            drive,
            self.title.clone(),
        ]
    }
}

pub fn list(as_json: bool) -> Result<u8> {
    let running = link::running();
    let listed: Vec<_> =
        folder::recordings()?.into_iter().map(|file| ListedSession::of(file, &running)).collect();
    if as_json {
        return print_json(&listed);
    }
    let mut page = page();
    if !listed.is_empty() {
        let mut table =
            Table::new(["session", "started", "length", "size", "state", "verdict", "drive", "what was run"]);
        table.rows.extend(listed.iter().map(ListedSession::row));
        for line in table.lines() {
            page.row(line);
        }
    }
    let folder = folder::path()?;
    let outside: Vec<_> = listed.iter().filter(|each| !Path::new(&each.path).starts_with(&folder)).collect();
    let inside = (listed.len() - outside.len()) as u64;
    page.line(format!("{} in {}", show::plural(inside, "recording"), folder.display()));
    for each in outside {
        page.line(format!("{} is {}", each.name, each.path));
    }
    for id in running.iter().filter(|id| listed.iter().all(|each| each.name != **id)) {
        page.line(format!("Running, but not recorded here: iodyno attach {id}"));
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
