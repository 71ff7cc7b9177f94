//! Screens and keys against real sessions, run in this process.

mod damage;
mod operators;
mod pictures;

use super::*;
use crate::command::Command;
use crate::plan::Step;
use crate::record::{Action, Entry};
use crate::run::{Inbox, Input, Options, Prepared, Work};
use crate::steady::Rule;
use crate::testing::stream;
use ratatui::backend::TestBackend;

const PLAIN: Look = Look { colour: true, ascii: false };

fn by_hand(target: impl Into<std::path::PathBuf>, settings: &str, seconds: u64) -> Options {
    let step =
        Step::new(Action::Load, vec![stream(settings)], Rule { round: Nanos::secs(5), ..Rule::default() });
    let id = format!("test-{}", crate::payload::unique());
    Options {
        duration: Some(Nanos::secs(seconds)),
        seed: 1,
        ..Options::new(vec![target.into()], Work::Hand(step), id)
    }
}

/// Runs a session with commands at given times, and gives how it began and all that followed.
fn rehearse(options: Options, mut script: Vec<(Nanos, Command)>) -> (Timeline, Vec<Entry>) {
    let (inbox, inputs) = Inbox::new();
    let mut session = Prepared::new(options, &mut |_, _, _| true).unwrap().start(&inbox, inputs).unwrap();
    let (start, mut entries) = (session.timeline.clone(), Vec::new());
    session.run(&mut |timeline, entry| {
        entries.push(entry.clone());
        for (_, command) in script.extract_if(.., |(at, _)| *at <= timeline.now) {
            assert!(inbox.send(Input::Command(0, command)));
        }
    });
    (start, entries)
}

fn live_at((start, entries): &(Timeline, Vec<Entry>), now: Nanos) -> Timeline {
    let mut timeline = start.clone();
    for entry in entries.iter().filter(|entry| entry.at <= now) {
        timeline.apply(entry.clone());
    }
    Timeline { now: if now == Nanos::NEVER { timeline.now } else { now }, ..timeline }
}

fn line(seconds: u64, typed: &str) -> (Nanos, Command) {
    (Nanos::secs(seconds), Command::Line(Focus::default(), typed.into()))
}

fn ui(timeline: &Timeline, view: View) -> Ui {
    Ui { view, ..Ui::new(Role::Owner, PLAIN, timeline, view) }
}

fn drawn(scene: Scene<'_>, (width, height): (u16, u16)) -> TestBackend {
    let mut terminal = ratatui::Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| chrome::draw(frame, scene)).unwrap();
    terminal.backend().clone()
}
