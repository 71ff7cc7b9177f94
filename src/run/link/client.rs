//! A screen's end of the link.

use super::{GREETING, Message, PREFIX, address, peer, write_line};
use crate::command::Command;
use crate::timeline::Timeline;
use crate::units::text;
use anyhow::{Context, Result, bail, ensure};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

/// The sessions that are running on this machine, oldest first.
pub fn running() -> Vec<String> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let id = |line: &str| Some(text::plain(line.split_once(" @")?.1.strip_prefix(PREFIX)?));
    String::from_utf8_lossy(&table)
        .lines()
        .filter_map(id)
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect()
}

pub struct Client(BufReader<UnixStream>);

impl Client {
    pub fn connect(id: &str) -> Result<(Self, Timeline)> {
        let stream = UnixStream::connect_addr(&address(id)?)
            .ok()
            .context("that session is not running; `iodyno replay` plays it back")?;
        let me = rustix::process::geteuid();
        ensure!(
            me.is_root() || peer(&stream) == Some(me),
            "that run was started by another user; only they, or root, can attach"
        );
        Self::greet(stream)?.context("the run has just ended")
    }

    /// Waits for the run to begin. `None` if it ends first.
    pub fn greet(stream: UnixStream) -> Result<Option<(Self, Timeline)>> {
        let (mut client, mut line) = (Self(BufReader::with_capacity(1 << 16, stream)), String::new());
        if !client.0.read_line(&mut line).is_ok_and(|read| read > 0) {
            return Ok(None);
        }
        ensure!(
            line.trim() == GREETING,
            "that run is by {}, and this is {GREETING}; attach with the same version",
            text::quoted(&line)
        );
        match client.receive() {
            Some(Message::Snapshot(timeline)) if !timeline.targets.is_empty() => {
                Ok(Some((client, *timeline)))
            }
            Some(_) => bail!("the run did not send its history"),
            None => Ok(None),
        }
    }

    /// `None` once the run has gone.
    pub fn receive(&mut self) -> Option<Message> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }

    /// Sends commands from another thread. A run that has gone takes none, which its screen learns by itself.
    pub fn sender(&self) -> Result<impl Fn(&Command) + Send + Sync + use<>> {
        let stream = self.0.get_ref().try_clone()?;
        stream.set_write_timeout(Some(std::time::Duration::from_secs(1)))?;
        Ok(move |command: &Command| {
            let mut line = Vec::new();
            let _ = write_line(&mut line, command).and_then(|()| (&stream).write_all(&line));
        })
    }
}
