//! The loop that draws and listens, for a live run and for a replay.

use super::keys::KeyEffect;
use super::replay::ReplayState;
use super::terminal::{Terminal, TerminalInput};
use super::{Appearance, Prompt, PromptKind, Scene, ScreenRole, UiState, View, chrome};
use crate::command::{Command, Reply};
use crate::record::Record;
use crate::run::link::{FROZEN, RunClient, RunMessage, SILENCE_LIMIT};
use crate::sys::{lock, signals};
use crate::timeline::Timeline;
use crate::units::Nanos;
use anyhow::{Context, Result};
use crossterm::event::{KeyCode, KeyModifiers};
use libc::{SIGCONT, SIGHUP, SIGINT, SIGTSTP};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const FRAME: Duration = Duration::from_millis(250);
const NOTICE_TIME: Duration = Duration::from_secs(8);
/// After a signal, a terminal that takes no output is given up on.
const STUCK_TERMINAL: Duration = Duration::from_millis(2500);
/// Past this many waiting, more are dropped: the terminal is stuck.
const WAKE_LIMIT: usize = 4096;

enum ScreenEvent {
    Terminal(std::io::Result<TerminalInput>),
    Signal(i32),
    Reply(Reply),
    /// Something happened that should not wait for the next frame.
    Changed,
    RunGone,
}

pub enum ScreenExit {
    /// The run is over. With no outcome in the timeline, its process died.
    Ended(Box<Timeline>),
    Detached,
    /// The terminal went away, or a signal ended a screen that does not own its run.
    Left(i32),
}

type CommandSender = Arc<dyn Fn(&Command) + std::marker::Send + Sync>;

struct Screen {
    ui: UiState,
    timeline: Arc<Mutex<Timeline>>,
    review: Option<ReplayState>,
    send: CommandSender,
    wakes: Receiver<ScreenEvent>,
}

pub fn live(
    mut client: RunClient,
    timeline: Timeline,
    role: ScreenRole,
    look: Appearance,
    view: View,
) -> Result<ScreenExit> {
    let ui = UiState::new(role, look, &timeline, view);
    let (wake, wakes) = sync_channel(WAKE_LIMIT);
    let screen = Screen {
        ui,
        timeline: Arc::new(Mutex::new(timeline)),
        review: None,
        send: Arc::new(client.sender()?),
        wakes,
    };
    let shared = screen.timeline.clone();
    let waker = wake.clone();
    std::thread::Builder::new().name("iodyno-link".into()).spawn(move || {
        while let Some(message) = client.receive() {
            match message {
                RunMessage::Snapshot(timeline) => *lock(&shared) = *timeline,
                RunMessage::Reply(reply) => drop(waker.try_send(ScreenEvent::Reply(reply))),
                RunMessage::Entry(entry) => {
                    let turned = matches!(entry.record, Record::Status(_))
                        && lock(&shared).targets.iter().all(|each| each.status.progress.is_none());
                    lock(&shared).apply(*entry);
                    if turned {
                        let _ = waker.try_send(ScreenEvent::Changed);
                    }
                }
            }
        }
        waker.send(ScreenEvent::RunGone)
    })?;
    screen.run(&wake)
}

pub fn replay(path: &Path, look: Appearance) -> Result<ScreenExit> {
    let mut review = ReplayState::open(path)?;
    let timeline = review.playback.timeline.clone();
    let (wake, wakes) = sync_channel(WAKE_LIMIT);
    review.playing = true;
    review.seek(Nanos::ZERO, 0)?;
    let ui = UiState::new(ScreenRole::Replay, look, &timeline, View::Live);
    Screen {
        ui,
        timeline: Arc::new(Mutex::new(timeline)),
        review: Some(review),
        send: Arc::new(|_| ()),
        wakes,
    }
    .run(&wake)
}

impl Screen {
    /// Signals and Ctrl-C reach the run from their own threads, since drawing may be stuck.
    fn listen(
        &self,
        terminal: &Terminal,
        wake: &SyncSender<ScreenEvent>,
        restored: Arc<AtomicBool>,
    ) -> Result<()> {
        let mut signals = signal_hook::iterator::Signals::new(
            signals::ending().into_iter().chain([SIGHUP, SIGTSTP, SIGCONT]),
        )?;
        let send = self.send.clone();
        let waker = wake.clone();
        let owns = self.ui.role.owns_run();
        std::thread::Builder::new().name("iodyno-signals".into()).spawn(move || {
            let mut endings = 0;
            for signal in signals.forever() {
                let _ = waker.try_send(ScreenEvent::Signal(signal));
                if [SIGTSTP, SIGCONT].contains(&signal) {
                    continue;
                }
                if owns && signal != SIGHUP {
                    send(&Command::Stop(Some(signal)));
                }
                endings += 1;
                std::thread::sleep(STUCK_TERMINAL);
                if endings > 1 || !restored.load(Ordering::Relaxed) {
                    let _ = crossterm::terminal::disable_raw_mode();
                    signal_hook::low_level::exit(128 + signal);
                }
            }
        })?;
        let waker = wake.clone();
        let attached = self.ui.role == ScreenRole::Attached;
        terminal.listen(move |heard| match heard {
            Ok(Some(key))
                if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL && !attached =>
            {
                let _ = signal_hook::low_level::raise(SIGINT);
            }
            heard => drop(waker.try_send(ScreenEvent::Terminal(heard))),
        })?;
        Ok(())
    }

    fn run(mut self, wake: &SyncSender<ScreenEvent>) -> Result<ScreenExit> {
        let mut terminal = Terminal::open()?;
        let restored = Arc::new(AtomicBool::new(false));
        self.listen(&terminal, wake, restored.clone())?;
        let early = self.interact(&mut terminal).unwrap_or(Some(ScreenExit::Left(SIGHUP)));
        drop(terminal);
        restored.store(true, Ordering::Relaxed);
        if let Some(exit) = early {
            return Ok(exit);
        }
        let mut heard = (lock(&self.timeline).now, Instant::now());
        while lock(&self.timeline).outcome.is_none() {
            if let Ok(ScreenEvent::RunGone) = self.wakes.recv_timeout(Duration::from_millis(5)) {
                break;
            }
            let now = lock(&self.timeline).now;
            if now != heard.0 {
                heard = (now, Instant::now());
            }
            anyhow::ensure!(
                heard.1.elapsed() < SILENCE_LIMIT,
                "{FROZEN}; it will stop as soon as it runs again"
            );
        }
        Ok(self.ended())
    }

    fn ended(&self) -> ScreenExit {
        ScreenExit::Ended(Box::new(std::mem::take(&mut *lock(&self.timeline))))
    }

    /// `None` once the run is ending, and should be waited for.
    fn interact(&mut self, terminal: &mut Terminal) -> std::io::Result<Option<ScreenExit>> {
        let mut drawn = Instant::now();
        loop {
            let elapsed = std::mem::replace(&mut drawn, Instant::now()).elapsed();
            if let Some(review) = &mut self.review
                && let Err(error) = review.play(elapsed.into(), self.ui.target)
            {
                self.ui.say(format!("{error:#}"));
            }
            self.ui.notice.take_if(|(_, since)| since.elapsed() > NOTICE_TIME);
            terminal.draw(|frame| {
                // The lock is let go before the frame is written, so a stuck terminal does not stop the link.
                let live = lock(&self.timeline);
                let review = self.review.as_ref();
                let timeline = review.map_or(&*live, |review| &review.playback.timeline);
                chrome::draw(frame, Scene { timeline, ui: &self.ui, review });
            })?;
            let mut next =
                self.wakes.recv_timeout(FRAME.saturating_sub(drawn.elapsed()).max(FRAME / 10)).ok();
            while let Some(wake) = next {
                let effect = match wake {
                    ScreenEvent::Terminal(heard) => heard?
                        .and_then(|key| self.ui.press(key, &lock(&self.timeline), self.review.is_some())),
                    ScreenEvent::Signal(SIGTSTP) => Some(KeyEffect::Suspend),
                    ScreenEvent::Signal(SIGCONT) => Some(KeyEffect::Redraw),
                    ScreenEvent::Signal(signal) => {
                        return Ok((signal == SIGHUP || !self.ui.role.owns_run())
                            .then_some(ScreenExit::Left(signal)));
                    }
                    ScreenEvent::Reply(Reply::Refused(why)) => {
                        self.ui.say(why);
                        None
                    }
                    ScreenEvent::Reply(Reply::Ask { risk, word }) => {
                        let kind = PromptKind::Confirm { risk, word };
                        self.ui.prompt = Some(Prompt { kind, typed: String::new() });
                        None
                    }
                    ScreenEvent::Changed => None,
                    ScreenEvent::RunGone => return Ok(Some(self.ended())),
                };
                match effect {
                    Some(KeyEffect::Quit) if self.ui.role == ScreenRole::Replay => {
                        return Ok(Some(ScreenExit::Left(0)));
                    }
                    Some(KeyEffect::Quit) => {
                        (self.send)(&Command::Stop(None));
                        return Ok(None);
                    }
                    Some(KeyEffect::Detach) => {
                        (self.send)(&Command::Detach);
                        return Ok(Some(ScreenExit::Detached));
                    }
                    Some(KeyEffect::Send(command)) => (self.send)(&command),
                    Some(KeyEffect::Suspend) => terminal.suspend()?,
                    Some(KeyEffect::Redraw) => terminal.resume()?,
                    Some(other) => {
                        if let Err(error) = self.look_back(&other) {
                            self.ui.say(format!("{error:#}"));
                        }
                    }
                    None => {}
                }
                next = self.wakes.try_recv().ok();
            }
        }
    }

    fn look_back(&mut self, effect: &KeyEffect) -> Result<()> {
        match (effect, &mut self.review) {
            (KeyEffect::Transport(KeyCode::Esc | KeyCode::Char('b')), _)
                if self.ui.role != ScreenRole::Replay =>
            {
                self.review = None;
            }
            (KeyEffect::Transport(code), Some(review)) => review.press(*code, &self.ui)?,
            _ => {
                let path = lock(&self.timeline).info.recording.clone().context(
                    "this run is not recorded, so there is nothing to go back through; the charts have all of it",
                )?;
                self.review = Some(ReplayState::open(path.as_ref())?);
            }
        }
        Ok(())
    }
}
