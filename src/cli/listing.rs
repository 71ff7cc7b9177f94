//! `iodyno sessions`.

use super::sessions::{SessionOverview, overview};
use super::{page, print, print_json};
use crate::record::{Labels, Table, Tag, Verdict};
use crate::run::link;
use crate::store::folder::{self, Recording};
use crate::timeline::tables;
use crate::units::{Bytes, Nanos, show, text};
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Serialize)]
struct ListedTarget {
    name: String,
    path: String,
    model: Option<String>,
    serial: Option<String>,
    firmware: Option<String>,
}

#[derive(Default, Serialize)]
struct ListedSession {
    name: String,
    recording: String,
    started: Option<String>,
    title: Option<String>,
    plan: Option<String>,
    tags: BTreeMap<String, String>,
    /// `running`, `complete`, `incomplete` or `unreadable`.
    state: &'static str,
    unreadable_because: Option<String>,
    resumable: bool,
    verdict: Option<Verdict>,
    exit_status: Option<u8>,
    size_bytes: Bytes,
    started_unix_s: Option<i64>,
    duration_s: Option<f64>,
    targets: Vec<ListedTarget>,
}

impl ListedSession {
    fn of_file(file: &Recording) -> Self {
        Self {
            name: text::plain(&file.name),
            recording: file.path.to_string_lossy().into(),
            size_bytes: file.size(),
            ..Self::default()
        }
    }

    fn unreadable(file: &Recording, error: &anyhow::Error) -> Self {
        let why = error.root_cause().to_string();
        Self { state: "unreadable", unreadable_because: Some(why), ..Self::of_file(file) }
    }

    /// `running` are the sessions that are running on this machine.
    fn of(file: &Recording, session: &SessionOverview, running: &[String]) -> Result<Self> {
        let info = &session.info;
        let digest = session.digest(&file.path)?;
        let mut targets = Vec::new();
        for (target, firmware) in info.targets.iter().zip(digest.firmware) {
            targets.push(ListedTarget {
                name: target.name.clone(),
                path: target.path.clone(),
                model: target.model.clone(),
                serial: target.serial.clone(),
                firmware,
            });
        }
        let is_running = running.contains(&info.id);
        Ok(Self {
            started: info.started(),
            title: Some(info.title().into()),
            plan: Some(info.plan.clone()),
            tags: info.labels.tags.clone(),
            state: match session.outcome {
                Some(_) => "complete",
                None if is_running => "running",
                None => "incomplete",
            },
            resumable: session.can_go_on && !is_running,
            verdict: digest.verdict,
            exit_status: session.outcome.as_ref().map(|outcome| outcome.exit_status),
            started_unix_s: Some(info.started_unix_s),
            duration_s: Some(session.length.as_secs()),
            targets,
            ..Self::of_file(file)
        })
    }

    fn row(&self) -> Vec<String> {
        let state = match (self.resumable, self.exit_status) {
            (true, None) => "incomplete, can resume",
            (true, Some(_)) => "stopped, can resume",
            (false, _) => self.state,
        };
        let mut drive = String::new();
        if let [first, others @ ..] = self.targets.as_slice() {
            drive += &first.name;
            drive.extend(first.model.as_ref().map(|model| format!(" ({model})")));
            if !others.is_empty() {
                drive += &format!(" and {} more", others.len());
            }
        }
        vec![
            self.name.clone(),
            show::or_unknown(self.started_unix_s, tables::date),
            show::or_unknown(self.duration_s, |seconds| Nanos::from_secs(seconds).clock()),
            self.size_bytes.to_string(),
            state.into(),
            self.verdict.map(Verdict::word).unwrap_or_default().into(),
            drive,
            self.title.clone().or(self.unreadable_because.clone()).unwrap_or_default(),
            Labels { title: None, tags: self.tags.clone() }.describe_tags(),
        ]
    }
}

fn with_tags(tags: &[Tag], running: &[String]) -> Result<Vec<ListedSession>> {
    let mut listed = Vec::new();
    for file in folder::recordings()? {
        let session = overview(&file.path);
        let has = |tag: &Tag| session.as_ref().is_ok_and(|session| session.info.labels.has(tag));
        if tags.iter().all(has) {
            let read = session.and_then(|session| ListedSession::of(&file, &session, running));
            listed.push(read.unwrap_or_else(|error| ListedSession::unreadable(&file, &error)));
        }
    }
    Ok(listed)
}

pub fn list(tags: &[Tag], as_json: bool) -> Result<u8> {
    let running = link::running();
    let listed = with_tags(tags, &running)?;
    if as_json {
        return print_json(&json!({ "sessions": listed }));
    }
    let mut page = page();
    if !listed.is_empty() {
        let mut table = Table::new([
            "session", "started", "length", "size", "state", "verdict", "drive", "title", "tags",
        ]);
        table.rows.extend(listed.iter().map(ListedSession::row));
        for line in table.without_empty_columns().lines() {
            page.row(line);
        }
    }
    let folder = folder::path()?;
    let outside: Vec<_> =
        listed.iter().filter(|each| !Path::new(&each.recording).starts_with(&folder)).collect();
    let inside = show::plural((listed.len() - outside.len()) as u64, "recording");
    let which = if tags.is_empty() { "" } else { " with those tags" };
    page.line(format!("{inside}{which} in {}", folder.display()));
    for each in outside {
        page.line(format!("{} is {}", each.name, each.recording));
    }
    for id in &running {
        if tags.is_empty() && listed.iter().all(|each| each.name != *id) {
            page.line(format!("Running, but not recorded here: iodyno attach {id}"));
        }
    }
    print(page.finish())
}
