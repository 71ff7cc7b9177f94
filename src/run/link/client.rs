//! A screen's end of the link.

use super::{GREETING, PREFIX, RunMessage, address, peer, write_line};
use crate::command::Command;
use crate::timeline::Timeline;
use crate::units::text;
use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// The sessions that are running on this machine, oldest first.
pub fn running() -> Vec<String> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let id = |line: &str| Some(text::plain(line.split_once(" @")?.1.strip_prefix(PREFIX)?));
    let ids: BTreeSet<String> = String::from_utf8_lossy(&table).lines().filter_map(id).collect();
    ids.into_iter().collect()
}

/// A run sends something every tick, so one that is silent for this long is frozen.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(5);
pub const FROZEN: &str = "the run does not answer, as if its process were stopped or frozen";

pub struct RunClient(BufReader<UnixStream>);

impl RunClient {
    /// `first` is sent before anything is waited for, so that a frozen run gets it when it goes on.
    pub fn connect(id: &str, first: Option<&Command>) -> Result<(Self, Timeline)> {
        let stream = UnixStream::connect_addr(&address(id)?)
            .ok()
            .context("that session is not running; `iodyno replay` plays it back")?;
        let me = rustix::process::geteuid();
        ensure!(
            me.is_root() || peer(&stream) == Some(me),
            "that run was started by another user; only they, or root, can attach"
        );
        if let Some(command) = first {
            let _ = write_line(&mut &stream, command);
        }
        let client = Self(BufReader::with_capacity(1 << 16, stream));
        match first {
            _ if !client.is_silent() => {}
            Some(_) => bail!("{FROZEN}; it will stop as soon as it runs again"),
            None => bail!("{FROZEN}; `kill -CONT` lets a stopped one go on"),
        }
        client.hear_greeting()?.context("the run has just ended")
    }

    /// Waits for the run to say something, and says whether it did not.
    pub fn is_silent(&self) -> bool {
        let limit = Timespec { tv_sec: SILENCE_LIMIT.as_secs() as i64, tv_nsec: 0 };
        let mut socket = [PollFd::new(self.0.get_ref(), PollFlags::IN)];
        self.0.buffer().is_empty() && poll(&mut socket, Some(&limit)) == Ok(0)
    }

    /// Waits for the run to begin. `None` if it ends first.
    pub fn greet(stream: UnixStream) -> Result<Option<(Self, Timeline)>> {
        Self(BufReader::with_capacity(1 << 16, stream)).hear_greeting()
    }

    fn hear_greeting(mut self) -> Result<Option<(Self, Timeline)>> {
        let mut line = String::new();
        if !self.0.read_line(&mut line).is_ok_and(|read| read > 0) {
            return Ok(None);
        }
        ensure!(
            line.trim() == GREETING,
            "that run is by {}, and this is {GREETING}; attach with the same version",
            text::quoted(&line)
        );
        match self.receive() {
            Some(RunMessage::Snapshot(timeline)) if !timeline.targets.is_empty() => {
                Ok(Some((self, *timeline)))
            }
            Some(_) => bail!("the run did not send its history"),
            None => Ok(None),
        }
    }

    /// `None` once the run has gone.
    pub fn receive(&mut self) -> Option<RunMessage> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }

    /// Sends commands from another thread. A run that has gone takes none, which its screen learns by itself.
    pub fn sender(&self) -> Result<impl Fn(&Command) + Send + Sync + use<>> {
        let stream = self.0.get_ref().try_clone()?;
        stream.set_write_timeout(Some(Duration::from_secs(1)))?;
        Ok(move |command: &Command| {
            let mut line = Vec::new();
            let _ = write_line(&mut line, command).and_then(|()| (&stream).write_all(&line));
        })
    }
}
