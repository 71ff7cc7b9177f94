//! Carries out a screen's commands, on every target alike.

use super::lane::Lane;
use super::link::ClientId;
use super::session::Session;
use super::setup::{check_engine, check_memory};
use crate::command::{Command, Focus, Reply};
use crate::load::{Stream, check_load};
use crate::record::{Control, EventKind, Record};
use crate::steady::Rule;
use crate::target::{Consent, Intent, Refusal};
use crate::units::{parse_number, text};
use anyhow::{Context, Result, bail, ensure};

const TEXT_LIMIT: usize = 1000;
const ACTIONS: &[&str] = &["ps", "round", "stop"];
/// These end a plan's step, and a load that is steered by hand has no end of its own.
const AMOUNTS: &[&str] = &["bytes", "ios", "fills", "passes"];

/// A command that waits for a typed word.
pub enum Pending {
    Load { lane: usize, streams: Vec<Stream> },
    PowerState { lane: usize, state: u8 },
}

/// `qd 24 bs 4 KiB` and `qd=24, bs=4k` are both two settings.
fn settings(line: &str) -> Result<Vec<(String, String)>> {
    let known: Vec<&str> =
        Stream::KEYS.iter().chain(ACTIONS).copied().filter(|key| !AMOUNTS.contains(key)).collect();
    let mut settings: Vec<(String, String)> = Vec::new();
    for word in line
        .split(|c: char| c.is_whitespace() || c == '=')
        .map(|word| word.trim_end_matches([',', ';']))
        .filter(|w| !w.is_empty())
    {
        let key = text::word(word.trim_start_matches(['-', ':']));
        let key = [("block", "bs"), ("depth", "qd"), ("iodepth", "qd")]
            .iter()
            .find(|(alias, _)| *alias == key)
            .map_or(key, |(_, main)| (*main).into());
        match settings.last_mut() {
            _ if known.contains(&key.as_str()) => settings.push((key, String::new())),
            Some((_, value)) => *value = format!("{value} {word}"),
            None => bail!("{} is no dial; {}", text::quoted(word), text::suggest(&key, &known)),
        }
    }
    if let Some((key, _)) = settings.iter().find(|(key, value)| value.is_empty() && key != "stop") {
        bail!("{key} needs a value, as in: qd 24, rate 50k, bs 128k, read 70");
    }
    Ok(settings)
}

impl Session {
    pub(super) fn command(&mut self, client: ClientId, command: Command) {
        let reply = self
            .carry_out(client, command)
            .unwrap_or_else(|error| Some(Reply::Refused(text::plain(&format!("{error:#}")))));
        reply.into_iter().for_each(|reply| self.reply(client, reply));
    }

    fn live_lanes(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.lanes.iter_mut().filter(|lane| lane.finale.is_none())
    }

    /// The lane on screen, or the first that is still going if that one is not.
    fn focused(&self, focus: Focus) -> Result<usize> {
        let going = |index: &usize| self.lanes.get(*index).is_some_and(|lane| lane.finale.is_none());
        [focus.target].into_iter().chain(0..self.lanes.len()).find(going).context("the run is ending")
    }

    fn carry_out(&mut self, client: ClientId, command: Command) -> Result<Option<Reply>> {
        // Anything but an answer withdraws the question.
        let pending = self.pending.remove(&client);
        match command {
            Command::Turn(focus, dial, turn) => {
                let lane = self.focused(focus)?;
                let (mut streams, geometry) =
                    (self.lanes[lane].dials(), self.lanes[lane].parts.target.geometry());
                self.lanes[lane].ensure_steerable()?;
                let iops = self.iops_of(lane, focus.stream);
                streams
                    .get_mut(focus.stream)
                    .into_iter()
                    .for_each(|stream| dial.turn(stream, turn, &geometry, iops));
                return self.change_load(client, lane, streams);
            }
            Command::Line(focus, line) => return self.line(client, focus, &line),
            Command::TogglePause => {
                self.live_lanes().try_for_each(|lane| lane.ensure_steerable())?;
                let paused = !self.live_lanes().any(|lane| lane.status.paused);
                self.live_lanes().for_each(|lane| lane.set_paused(paused));
            }
            Command::Note(note) => self.announce(Record::event(
                EventKind::Note,
                note.trim().chars().take(TEXT_LIMIT).collect::<String>(),
            )),
            Command::Skip { sweep } => {
                ensure!(
                    self.lanes.iter().any(|lane| lane.parts.pilot.is_some()),
                    "there is no plan, so no step to skip"
                );
                self.live_lanes().try_for_each(|lane| lane.ensure_steerable())?;
                self.live_lanes().for_each(|lane| lane.skip(sweep));
            }
            Command::HandBack => {
                ensure!(
                    self.live_lanes().any(|lane| lane.status.control == Control::Taken),
                    "no plan is waiting for the dials"
                );
                self.live_lanes().for_each(Lane::hand_back);
            }
            Command::Answer(answer) => {
                return self.answer(client, pending.context("nothing was asked")?, &answer);
            }
            Command::Detach => self.detach(),
            Command::Stop(signal) => self.stop(signal),
        }
        Ok(None)
    }

    fn iops_of(&self, lane: usize, stream: usize) -> f64 {
        let history = &self.timeline.targets[lane];
        let last = history.measured().rfind(|segment| segment.totals.iops() > 0.0);
        let alone = last.is_none_or(|segment| segment.segment.streams.len() == 1);
        Some(history.iops_now())
            .filter(|now| alone && *now > 0.0)
            .or(last.map(|segment| segment.totals.only(stream).iops()))
            .unwrap_or(1000.0)
    }

    fn line(&mut self, client: ClientId, focus: Focus, line: &str) -> Result<Option<Reply>> {
        ensure!(line.len() <= TEXT_LIMIT, "the line is over the limit of {TEXT_LIMIT} bytes");
        let (lane, settings) = (self.focused(focus)?, settings(line)?);
        match settings
            .iter()
            .find(|(key, _)| ACTIONS.contains(&key.as_str()))
            .map(|(key, value)| (key.as_str(), value))
        {
            Some((key, _)) if settings.len() > 1 => bail!("give {key} on a line of its own"),
            Some(("stop", _)) => self.stop(None),
            Some(("round", value)) => Rule::parse_round(value)
                .and_then(|round| self.live_lanes().try_for_each(|lane| lane.set_round(round)))?,
            Some((_, value)) => {
                let state = parse_number(value)
                    .ok()
                    .filter(|n| n.fract() == 0.0 && *n < 32.0)
                    .context("a power state is a number from 0 to 31")? as u8;
                let Some(risk) = self.lanes[lane].weigh_power_state(state)? else {
                    self.lanes[lane].set_power_state(state);
                    return Ok(None);
                };
                self.pending.insert(client, Pending::PowerState { lane, state });
                return Ok(Some(Reply::Ask { risk, word: "yes".into() }));
            }
            None => {
                self.lanes[lane].ensure_steerable()?;
                let mut streams = self.lanes[lane].dials();
                let stream = streams.get_mut(focus.stream).context("there is no such stream")?;
                settings.iter().try_for_each(|(key, value)| stream.set(key, value))?;
                // The one that was typed stands, and the other makes room for it.
                match ["qd", "threads"].map(|dial| settings.iter().any(|(key, _)| key == dial)) {
                    [true, false] => stream.threads = stream.threads.min(stream.depth()),
                    [false, true] => stream.qd = stream.qd.map(|depth| depth.max(stream.threads)),
                    _ => {}
                }
                return self.change_load(client, lane, streams);
            }
        }
        Ok(None)
    }

    /// Nothing changes anywhere until every target has taken the load and passed the guard.
    fn change_load(&mut self, client: ClientId, from: usize, streams: Vec<Stream>) -> Result<Option<Reply>> {
        let same =
            |a: &[Stream], b: &[Stream]| a.iter().map(Stream::settings).eq(b.iter().map(Stream::settings));
        if same(&streams, &self.lanes[from].dials())
            && self
                .live_lanes()
                .all(|lane| lane.status.control == Control::Plan || same(&streams, &lane.dials()))
        {
            return Ok(None);
        }
        // The buffers are the same on every target, so free memory is asked for once.
        let mut targets = Some(self.live_lanes().count());
        let (consent, writes) = (self.consent.clone(), streams.iter().any(Stream::writes));
        for (index, lane) in self.lanes.iter_mut().enumerate().filter(|(_, lane)| lane.finale.is_none()) {
            lane.ensure_steerable()?;
            let target = &mut lane.parts.target;
            check_load(&streams, &target.geometry(), lane.parts.bench.thread_per_io)?;
            targets.take().map_or(Ok(()), |targets| check_memory(&streams, targets))?;
            check_engine(&streams, target, self.ring)?;
            match if writes { target.admit(Intent::Write, &consent) } else { Ok(()) } {
                Ok(()) => {}
                Err(Refusal::Never(error)) => return Err(error),
                Err(Refusal::NeedsConsent { risk, .. }) => {
                    self.pending.insert(client, Pending::Load { lane: index, streams });
                    return Ok(Some(Reply::Ask { risk, word: target.consent_word() }));
                }
            }
        }
        self.live_lanes().try_for_each(|lane| lane.set_load(streams.clone()))?;
        Ok(None)
    }

    fn answer(&mut self, client: ClientId, pending: Pending, answer: &str) -> Result<Option<Reply>> {
        match pending {
            Pending::Load { lane, streams } => {
                let target = &mut self.lanes[lane].parts.target;
                let consent =
                    Consent::typed(target, answer).context("that is not the word, so nothing was changed")?;
                target.admit(Intent::Write, &consent)?;
                self.lanes[lane].event(EventKind::Operator, "the operator allowed writing");
                self.change_load(client, lane, streams)
            }
            Pending::PowerState { lane, state } => {
                ensure!(text::word(answer) == "yes", "that is not the word, so nothing was changed");
                self.lanes[lane].set_power_state(state);
                Ok(None)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::settings;

    #[test]
    fn a_line_may_be_spaced_and_spelled_freely() {
        for line in ["qd 24 bs 4 KiB", " QD=24,  Block = 4 KiB", "--qd 24 --bs 4 KiB"] {
            let read: Vec<_> =
                settings(line).unwrap().into_iter().map(|(key, value)| format!("{key}:{value}")).collect();
            assert_eq!(read, ["qd: 24", "bs: 4 KiB"], "{line}");
        }
        assert!(settings("rat 5").unwrap_err().to_string().contains("did you mean \"rate\"?"));
        assert!(settings("qd").unwrap_err().to_string().contains("needs a value"));
    }
}
