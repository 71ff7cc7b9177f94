//! Screens and keys against real sessions, run in this process.

mod damage;
mod operators;
mod pictures;

use super::*;
use crate::command::Command;
use crate::plan::{Plan, Step};
use crate::record::{Entry, SegmentKind};
use crate::run::{Inbox, PreparedRun, RunOptions, SessionInput};
use crate::steady::SteadyRule;
use crate::testing::stream;
use ratatui::backend::TestBackend;

const PLAIN: Appearance = Appearance { colour: true, ascii: false };

fn from_flags(target: impl Into<std::path::PathBuf>, settings: &str, seconds: u64) -> RunOptions {
    let rule = SteadyRule { round: Nanos::secs(5), ..SteadyRule::default() };
    let step = Step::of_flags(SegmentKind::Load, vec![stream(settings)], rule);
    let plan = Plan::of(Step { duration: Some(Nanos::secs(seconds)), ..step });
    let id = format!("test-{}", crate::payload::unique());
    RunOptions { seed: 1, ..RunOptions::new(vec![target.into()], plan, id) }
}

fn from_plan(plan: Plan, seconds: u64) -> RunOptions {
    RunOptions { plan, duration: Some(Nanos::secs(seconds)), ..from_flags("sim:ssd", "", seconds) }
}

/// Runs a session with commands at given times, and gives how it began and all that followed.
fn rehearse(options: RunOptions, mut script: Vec<(Nanos, Command)>) -> (Timeline, Vec<Entry>) {
    let (inbox, inputs) = Inbox::new();
    let mut session = PreparedRun::new(options, &mut |_, _, _| true).unwrap().start(&inbox, inputs).unwrap();
    let start = session.timeline.clone();
    let mut entries = Vec::new();
    session.run(&mut |timeline, entry| {
        entries.push(entry.clone());
        for (_, command) in script.extract_if(.., |(at, _)| *at <= timeline.now) {
            assert!(inbox.send(SessionInput::Command(0, command)));
        }
    });
    session.close(Default::default(), &mut |_, entry| entries.push(entry.clone()));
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

fn ui(timeline: &Timeline, view: View) -> UiState {
    UiState { view, ..UiState::new(ScreenRole::Owner, PLAIN, timeline, view) }
}

fn drawn(scene: Scene<'_>, (width, height): (u16, u16)) -> TestBackend {
    let mut terminal = ratatui::Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| chrome::draw(frame, scene)).unwrap();
    terminal.backend().clone()
}

/// The Live view and the findings, as the run leaves them.
pub fn last_picture(timeline: &Timeline) -> String {
    let draw = |view| drawn(Scene { timeline, ui: &ui(timeline, view), review: None }, (200, 50)).to_string();
    draw(View::Live) + &draw(View::Events)
}
