//! What each key does. Nothing here touches the terminal or the run.

use super::{Prompt, PromptKind, ScreenRole, UiState, View, ZOOMS};
use crate::command::{Command, Focus};
use crate::load::Stream;
use crate::load::dial::{Dial, Turn};

use crate::timeline::Timeline;
use crate::units::Nanos;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

const TYPED_LIMIT: usize = 500;
const PAGE: usize = 10;
const WRITER: &str = "read 0 bs 128k rate 10MB/s";
const TRIMMER: &str = "trim 100 bs 1M rate 10";
/// The lengths that `r` and `R` go through, in seconds.
const ROUNDS: [u64; 11] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800];

#[derive(Clone, Debug, PartialEq)]
pub enum KeyEffect {
    Send(Command),
    Quit,
    Detach,
    Suspend,
    Redraw,
    LookBack,
    /// A key for the playback that is on screen.
    Transport(KeyCode),
}

/// Gives what was typed, once Enter is pressed.
pub fn edit(typed: &mut String, key: KeyEvent) -> Option<String> {
    match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => return Some(std::mem::take(typed)),
        (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(typed.pop()),
        (KeyCode::Char('u'), true) => typed.clear(),
        (KeyCode::Char(c), false) if typed.len() < TYPED_LIMIT && !c.is_control() => typed.push(c),
        _ => {}
    }
    None
}

impl UiState {
    pub fn press(&mut self, key: KeyEvent, timeline: &Timeline, reviewing: bool) -> Option<KeyEffect> {
        self.notice = None;
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Char('c') if control && self.role == ScreenRole::Attached => {
                return Some(KeyEffect::Detach);
            }
            KeyCode::Char('c') if control => return Some(KeyEffect::Quit),
            // The list of drives waits behind it, and the shell would not get its prompt back.
            KeyCode::Char('z') if control && self.role == ScreenRole::Opened => return None,
            KeyCode::Char('z') if control => return Some(KeyEffect::Suspend),
            KeyCode::Char('l') if control => return Some(KeyEffect::Redraw),
            _ => {}
        }
        if let Some(prompt) = self.prompt.take() {
            return self.answer(prompt, key, timeline);
        }
        let acts_under_help = key.code == KeyCode::Char('q') || View::of_key(key.code).is_some();
        if control || (std::mem::take(&mut self.help) && !acts_under_help) {
            return None;
        }
        match key.code {
            KeyCode::Char('q') => return self.quit(timeline),
            KeyCode::Esc if self.role == ScreenRole::Opened => return self.quit(timeline),
            code if self.navigate(code, timeline) => return None,
            code if reviewing => return Some(KeyEffect::Transport(code)),
            _ => {}
        }
        self.steer(key.code, timeline)
    }

    fn ask(&mut self, kind: PromptKind) -> Option<KeyEffect> {
        self.prompt = Some(Prompt { kind, typed: String::new() });
        None
    }

    /// Opens the `:` line with words in it, to be changed or entered.
    fn offer(&mut self, line: String) -> Option<KeyEffect> {
        self.prompt = Some(Prompt { kind: PromptKind::Line, typed: line });
        None
    }

    /// The dials go to a stream that the line adds.
    fn enter_line(&mut self, line: String, timeline: &Timeline) -> Command {
        let history = &timeline.targets[self.target];
        let focus = self.chosen(history).0;
        if line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("add")) {
            self.dial = history.status.dials.len() * Dial::ALL.len() + Dial::Rate as usize;
        }
        Command::Line(focus, line)
    }

    fn quit(&mut self, timeline: &Timeline) -> Option<KeyEffect> {
        match self.role {
            ScreenRole::Attached => Some(KeyEffect::Detach),
            ScreenRole::Owner if timeline.targets.iter().any(|history| history.status.progress.is_some()) => {
                self.ask(PromptKind::Abandon)
            }
            ScreenRole::Owner | ScreenRole::Opened | ScreenRole::Replay => Some(KeyEffect::Quit),
        }
    }

    fn answer(&mut self, mut prompt: Prompt, key: KeyEvent, timeline: &Timeline) -> Option<KeyEffect> {
        match (&prompt.kind, key.code) {
            (PromptKind::Abandon, KeyCode::Char('y' | 'Y')) => return Some(KeyEffect::Quit),
            (PromptKind::Abandon, KeyCode::Char('d')) => return Some(KeyEffect::Detach),
            (PromptKind::Abandon, _) | (_, KeyCode::Esc) => return None,
            _ => {}
        }
        let Some(typed) = edit(&mut prompt.typed, key) else {
            self.prompt = Some(prompt);
            return None;
        };
        match prompt.kind {
            PromptKind::Confirm { .. } => Some(Command::Answer(typed)),
            _ if typed.trim().is_empty() => None,
            PromptKind::Line if ["q", "quit"].contains(&typed.trim()) => return self.quit(timeline),
            PromptKind::Note => Some(Command::Note(typed)),
            _ => Some(self.enter_line(typed, timeline)),
        }
        .map(KeyEffect::Send)
    }

    /// Keys that only change what is looked at. Says whether this was one.
    fn navigate(&mut self, code: KeyCode, timeline: &Timeline) -> bool {
        let targets = timeline.targets.len();
        let before = self.view;
        let views = &View::ALL[usize::from(targets == 1)..];
        let shifted = |by: usize| {
            views[(views.iter().position(|view| *view == before).unwrap_or(0) + by) % views.len()]
        };
        match code {
            _ if View::of_key(code).is_some() => {
                self.view = View::of_key(code).filter(|view| views.contains(view)).unwrap_or(before);
            }
            KeyCode::Tab => self.view = shifted(1),
            KeyCode::BackTab => self.view = shifted(views.len() - 1),
            KeyCode::Char('?') => self.help = true,
            KeyCode::Char('z') => {
                self.zoom = self.zoom.min(whole_run(timeline)).checked_sub(1).unwrap_or(ZOOMS.len());
            }
            KeyCode::Char('Z') if self.zoom + 1 < whole_run(timeline) => self.zoom += 1,
            KeyCode::Char('Z') => self.zoom = ZOOMS.len(),
            KeyCode::Char('t') => self.target = (self.target + 1) % targets,
            KeyCode::Down if before == View::Overview => self.target = (self.target + 1) % targets,
            KeyCode::Up if before == View::Overview => self.target = (self.target + targets - 1) % targets,
            KeyCode::Enter if before == View::Overview => self.view = View::Live,
            KeyCode::Char('f') => {
                self.followed = self.followed.next(timeline.targets[self.target].latest_streams());
            }
            KeyCode::Char('j') => self.scroll += 1,
            KeyCode::Char('k') => self.scroll = self.scroll.saturating_sub(1),
            KeyCode::PageDown => self.scroll += PAGE,
            KeyCode::PageUp => self.scroll = self.scroll.saturating_sub(PAGE),
            _ => return false,
        }

        self.scroll = if self.view == before { self.scroll } else { 0 };
        if self.view == View::Spikes {
            self.scroll =
                self.scroll.min(timeline.targets[self.target].spikes.listed.len().saturating_sub(1));
        }
        true
    }

    fn steer(&mut self, code: KeyCode, timeline: &Timeline) -> Option<KeyEffect> {
        let history = &timeline.targets[self.target];
        let (focus, chosen) = self.chosen(history);
        let streams = &history.status.dials;
        let dials = Dial::ALL.len() * streams.len().max(1);
        let at = focus.stream * Dial::ALL.len() + chosen as usize;
        let mut turn = |dial: Dial, turn| {
            self.dial = focus.stream * Dial::ALL.len() + dial as usize;
            Command::Turn(focus, dial, turn)
        };
        let command = match code {
            KeyCode::Up => turn(chosen, Turn::Up),
            KeyCode::Down => turn(chosen, Turn::Down),
            KeyCode::Char(']') => turn(Dial::Qd, Turn::Up),
            KeyCode::Char('[') => turn(Dial::Qd, Turn::Down),
            KeyCode::Char('+' | '=') => turn(Dial::Rate, Turn::Up),
            KeyCode::Char('-' | '_') => turn(Dial::Rate, Turn::Down),
            KeyCode::Char('u') => Command::Line(focus, "rate unlimited".into()),
            KeyCode::Char('A') => {
                let stream = history.stream_short_of_threads().unwrap_or(focus.stream);
                Command::Line(Focus { stream, ..focus }, "threads auto".into())
            }
            KeyCode::Char(' ') => Command::TogglePause,
            KeyCode::Char(key @ ('s' | 'S')) => Command::Skip { sweep: key == 'S' },
            KeyCode::Char('h') => Command::HandBack,
            KeyCode::Char(key @ ('r' | 'R')) => {
                let now = history.current()?.judge.rule.round;
                let mut rounds = ROUNDS.into_iter().map(Nanos::secs);
                let next = if key == 'R' {
                    rounds.find(|round| *round > now)
                } else {
                    rounds.rfind(|round| *round < now)
                };
                Command::Line(focus, format!("round {}", next?.exact()))
            }
            KeyCode::Left | KeyCode::Right => {
                self.dial = (at + if code == KeyCode::Left { dials - 1 } else { 1 }) % dials;
                return None;
            }
            KeyCode::Char('c') => {
                self.dial = (at + Dial::ALL.len()) % dials;
                return None;
            }
            KeyCode::Char('a') => return self.offer("add ".into()),
            KeyCode::Char('w') => {
                return self.offer(format!("add {} {WRITER}", free_name("writer", streams)));
            }
            KeyCode::Char('T') => {
                return self.offer(format!("add {} {TRIMMER}", free_name("trimmer", streams)));
            }
            KeyCode::Char('x') => return self.offer(format!("drop {}", streams.get(focus.stream)?.name)),
            KeyCode::Char('l') => {
                let followed = self.followed.place_in(streams).filter(|place| *place != focus.stream);
                let whose = followed.map(|place| format!("{}.", streams[place].name)).unwrap_or_default();
                self.dial = focus.stream * Dial::ALL.len() + Dial::Rate as usize;
                return self.offer(format!("hold {whose}p99=1ms"));
            }
            KeyCode::Char(':') => return self.ask(PromptKind::Line),
            KeyCode::Char('n') => return self.ask(PromptKind::Note),
            KeyCode::Char('d') if self.role != ScreenRole::Opened => return Some(KeyEffect::Detach),
            KeyCode::Char('b') => return Some(KeyEffect::LookBack),
            _ => return None,
        };
        Some(KeyEffect::Send(command))
    }
}

/// `writer`, or `writer2` if that is taken.
fn free_name(name: &str, streams: &[Stream]) -> String {
    let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}{number}")));
    names.find(|name| !streams.iter().any(|stream| stream.is_named(name))).unwrap_or_default()
}

/// The first zoom, past the closest, that would only show the whole run smaller.
fn whole_run(timeline: &Timeline) -> usize {
    ZOOMS.iter().position(|seconds| Nanos::secs(*seconds) >= timeline.now).unwrap_or(ZOOMS.len()).max(1)
}
