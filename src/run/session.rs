//! The loop that owns a run: it takes what comes in, moves the lanes on, and sends out what happened.

use super::lane::Lane;
use super::link::{ClientId, Hub};
use super::steering::Pending;
use crate::command::{Command, Reply};
use crate::engine::RingOptions;
use crate::record::{Control, Entry, EventKind, Outcome, Record, SessionInfo, Stop, TICK};
use crate::store::{Trouble, Writer};
use crate::target::Consent;
use crate::telemetry::{Meter, Reading};
use crate::timeline::Timeline;
use crate::units::Nanos;
use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Workers report just after each tick, so the books are done a little later.
const AFTER_TICK: Nanos = Nanos::millis(7);
/// How long a drive's settings are waited for: from a stop, which must take under 3 s in all; or at the end.
const RESTORE_ON_STOP: Nanos = Nanos::millis(2400);
const RESTORE_AT_END: Nanos = Nanos::secs(12);
/// The same for the recording.
const CLOSE_ON_STOP: Nanos = Nanos::millis(2900);
const CLOSE_AT_END: Nanos = Nanos::secs(30);

pub enum Input {
    Reading(Reading),
    Signal(i32),
    Joined(UnixStream),
    Command(ClientId, Command),
    Left(ClientId),
}

/// Reaches the session from any thread.
#[derive(Clone)]
pub struct Inbox(Sender<Input>, Thread);

impl Inbox {
    /// For a session that will run on the calling thread.
    pub fn new() -> (Self, Receiver<Input>) {
        let (sender, receiver) = channel();
        (Self(sender, thread::current()), receiver)
    }

    /// `false` once the session is over.
    pub fn send(&self, input: Input) -> bool {
        let sent = self.0.send(input).is_ok();
        self.1.unpark();
        sent
    }
}

pub struct Session {
    pub timeline: Timeline,
    pub(super) lanes: Vec<Lane>,
    pub(super) consent: Consent,
    pub(super) ring: RingOptions,
    pub(super) pending: HashMap<ClientId, Pending>,
    pub(super) writer: Option<Writer>,
    pub(super) hub: Hub,
    pub(super) inputs: Receiver<Input>,
    pub(super) epoch: Instant,
    /// Only simulated drives, and nobody watching: the clock runs as fast as it can.
    pub(super) unhurried: bool,
    /// Nobody is expected to be looking.
    pub(super) detached: bool,
    pub(super) signal: Option<i32>,
    pub(super) entries: Vec<Entry>,
    pub(super) _meter: Option<Meter>,
}

impl Session {
    pub(super) fn announce(&mut self, record: Record) {
        let at = self.lanes.iter().map(Lane::now).max().unwrap_or_default().max(self.timeline.now);
        self.entries.push(Entry { at, target: None, record });
    }

    /// The first record, which says what the session is.
    pub(super) fn open(&mut self, info: SessionInfo) {
        self.entries.push(Entry { at: Nanos::ZERO, target: None, record: Record::Session(Box::new(info)) });
        self.publish(&mut |_, _| ());
    }

    pub(super) fn reply(&mut self, client: ClientId, reply: Reply) {
        self.hub.reply(client, reply);
    }

    pub(super) fn detach(&mut self) {
        if !std::mem::replace(&mut self.detached, true) {
            self.announce(Record::event(EventKind::Operator, "detached"));
        }
    }

    pub(super) fn stop(&mut self, signal: Option<i32>) {
        self.signal = self.signal.or(signal);
        let reason = match signal {
            Some(libc::SIGHUP) => "its terminal went away".into(),
            Some(signal) => {
                format!("stopped by {}", signal_hook::low_level::signal_name(signal).unwrap_or("a signal"))
            }
            None => "stopped by the operator".to_owned(),
        };
        self.lanes.iter_mut().for_each(|lane| lane.end(Stop::Stopped, &reason));
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Reading(reading @ (Reading::Info { target, .. } | Reading::Drives { target, .. })) => {
                self.lanes[target].take_reading(&reading)
            }
            Input::Reading(reading) => self.lanes.iter_mut().for_each(|lane| lane.take_reading(&reading)),
            Input::Signal(signal) => self.stop(Some(signal)),
            Input::Joined(stream) => self.hub.join(stream),
            Input::Command(client, command) => self.command(client, command),
            Input::Left(client) => {
                self.pending.remove(&client);
                if self.hub.leave(client) > 0 {
                    return;
                }
                // Nothing may go on for ever unseen, unless that was asked for.
                if self.timeline.info.has_end {
                    self.lanes.iter_mut().for_each(Lane::hand_back);
                } else if !self.detached {
                    self.stop(Some(libc::SIGHUP));
                }
            }
        }
    }

    fn publish(&mut self, observer: &mut dyn FnMut(&Timeline, &Entry)) {
        if let Some(trouble) = self.writer.as_mut().and_then(Writer::trouble) {
            self.warn_of(trouble);
        }
        for (target, lane) in self.lanes.iter_mut().enumerate() {
            self.entries.extend(lane.out.drain(..).map(|(at, record)| Entry {
                at,
                target: Some(target),
                record,
            }));
        }
        for entry in std::mem::take(&mut self.entries) {
            self.writer.iter_mut().for_each(|writer| writer.write(entry.clone(), self.unhurried));
            self.timeline.apply(entry.clone());
            observer(&self.timeline, &entry);
            self.hub.broadcast(entry);
        }
        self.hub.catch_up(&self.timeline);
    }

    fn warn_of(&mut self, trouble: Trouble) {
        let message = match trouble {
            Trouble::Stopped(why) => format!("recording has stopped: {why}. The load goes on, and what was recorded until now can be opened"),
            Trouble::Split => "another program was reading the recording, so its end is in the -wal file beside it; copy the two together".into(),
        };
        self.announce(Record::event(EventKind::Warning, message));
    }

    /// Does all that is due, with simulated drives run on to `until`. `false` once every lane is over.
    pub(super) fn step(&mut self, until: Nanos, observer: &mut dyn FnMut(&Timeline, &Entry)) -> bool {
        while let Ok(input) = self.inputs.try_recv() {
            self.take(input);
        }
        let mut free = true;
        for lane in self.lanes.iter_mut().filter(|lane| !lane.is_over()) {
            if free {
                lane.start();
            }
            lane.advance(until);
            free &= !self.timeline.info.in_turn || (lane.is_over() && !lane.has_own_clock());
        }
        self.publish(observer);
        !self.lanes.iter().all(Lane::is_over)
    }

    /// Runs to the end. `observer` sees each entry just after the timeline has.
    pub fn run(&mut self, observer: &mut dyn FnMut(&Timeline, &Entry)) {
        let mut until = Nanos::ZERO;
        while self.step(until, observer) {
            if self.unhurried {
                until += TICK;
                continue;
            }
            let now = Nanos::from(self.epoch.elapsed());
            let wake = self
                .lanes
                .iter()
                .filter(|lane| !lane.has_own_clock())
                .map(Lane::wake)
                .min()
                .unwrap_or(Nanos::NEVER);
            let next_tick = if now < AFTER_TICK {
                AFTER_TICK
            } else {
                (now - AFTER_TICK).next_multiple(TICK) + AFTER_TICK
            };
            thread::park_timeout((wake.min(next_tick) - now).into());
            // In whole ticks, so that a simulated drive does the same as when nobody watches; and a little at a
            // time, so that one that cannot keep up still hears the keys.
            until = (Nanos::from(self.epoch.elapsed()).next_multiple(TICK) - TICK).min(until + TICK + TICK);
        }
        self.close(observer);
    }

    pub(super) fn close(&mut self, observer: &mut dyn FnMut(&Timeline, &Entry)) {
        let last =
            self.lanes.iter().filter_map(|lane| lane.finale.as_ref()).max_by_key(|finale| finale.since);
        let hurried_since = last.filter(|finale| finale.stop.is_abrupt()).map(|finale| finale.since);
        let waiting = Instant::now();
        // The summary wants the drive's state at the end, but not at any price.
        let patience = Duration::from_millis(if hurried_since.is_some() { 400 } else { 2000 });
        while self.lanes.iter().any(Lane::awaits_reading) {
            let Ok(input) = self.inputs.recv_timeout(patience.saturating_sub(waiting.elapsed())) else {
                break;
            };
            self.take(input);
        }
        let deadline = match hurried_since {
            Some(since) => self.epoch + Duration::from(since + RESTORE_ON_STOP),
            None => Instant::now() + Duration::from(RESTORE_AT_END),
        };
        self.lanes.iter_mut().for_each(|lane| lane.leave(deadline));
        self.publish(observer);
        let outcome = self.outcome();
        self.announce(Record::Closed(outcome));
        // The file is whole before any screen hears that the run is over.
        let closed = self.entries.pop();
        let troubles = self.writer.take().zip(closed.clone()).map(|(mut writer, closed)| {
            writer.write(closed, self.unhurried);
            let left =
                |since: Nanos| (since + CLOSE_ON_STOP - self.epoch.elapsed().into()).max(Nanos::millis(500));
            writer.close(hurried_since.map_or(CLOSE_AT_END, left).into())
        });
        troubles.into_iter().flatten().for_each(|trouble| self.warn_of(trouble));
        self.entries.extend(closed);
        self.publish(observer);
        self.hub.close(&self.timeline);
    }

    fn outcome(&self) -> Outcome {
        let failed_lane = self.lanes.iter().find(|lane| lane.status.control == Control::Failed);
        let failed_finding = self
            .timeline
            .targets
            .iter()
            .flat_map(|history| &history.findings)
            .any(|finding| finding.passed == Some(false));
        let exit_status = match self.signal {
            Some(signal) => 128 + signal as u8,
            None if failed_lane.is_some() && self.lanes.iter().all(|lane| lane.segments == 0) => 2,
            None => u8::from(failed_lane.is_some() || failed_finding),
        };
        let named = |lane: &Lane| {
            let name = if self.lanes.len() > 1 && failed_lane.is_some() {
                format!("{}: ", lane.parts.target.info.name)
            } else {
                String::new()
            };
            Some(name + &lane.finale.as_ref()?.reason)
        };
        Outcome { exit_status, reason: failed_lane.or(self.lanes.last()).and_then(named).unwrap_or_default() }
    }
}
