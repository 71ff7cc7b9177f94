//! The commands that reach a run while it goes on.

use super::sessions::overview;
use super::{has_terminal, headless, launch};
use crate::command::Command;
use crate::run::link::{self, RunClient, RunMessage};
use crate::tui::{Appearance, ScreenRole, View};
use anyhow::{Result, ensure};
use std::path::Path;

/// The runs that a file or the start of a name stands for, or else all; oldest first, and at least one.
fn find(session: Option<&Path>) -> Result<Vec<String>> {
    let mut running = link::running();
    if let Some(typed) = session {
        let id =
            if typed.exists() { overview(typed)?.info.id } else { typed.to_string_lossy().trim().into() };
        running.retain(|running| running.starts_with(&id));
        ensure!(
            !running.is_empty(),
            "{}: that session is not running; `iodyno replay` plays back one that has ended",
            typed.display()
        );
    }
    ensure!(
        !running.is_empty(),
        "no run is going; `iodyno sessions` lists the recordings, and `iodyno replay` plays the latest"
    );
    Ok(running)
}

pub fn attach(session: Option<&Path>, look: Appearance) -> Result<u8> {
    // The latest that this user may join.
    let running = find(session)?;
    let mut joined = RunClient::connect(&running[running.len() - 1], None);
    for id in running.iter().rev().skip(1) {
        if joined.is_err() {
            joined = RunClient::connect(id, None);
        }
    }
    let (client, timeline) = joined?;
    ensure!(
        has_terminal(),
        "attach needs a terminal; without one, `iodyno report` prints a running session and `iodyno stop` ends it"
    );
    launch::show(client, timeline, ScreenRole::Attached, look, View::Live)
}

pub fn stop(session: Option<&Path>) -> Result<u8> {
    let running = find(session)?;
    ensure!(running.len() == 1, "several runs are going; name one of {}", running.join(", "));
    let (mut client, mut timeline) = RunClient::connect(&running[0], Some(&Command::Stop(None)))?;
    while timeline.outcome.is_none() {
        ensure!(!client.is_silent(), "{}; it will stop as soon as it runs again", link::FROZEN);
        match client.receive() {
            Some(RunMessage::Snapshot(whole)) => timeline = *whole,
            Some(RunMessage::Entry(entry)) => timeline.apply(*entry),
            Some(RunMessage::Reply(_)) => {}
            None => break,
        }
    }
    headless::summarise(&timeline, headless::SummaryForm::Text)
}
