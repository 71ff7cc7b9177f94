//! How screens reach a run: lines of JSON over a Unix socket, for the run's own user and root.
//!
//! The socket is in the abstract namespace, so it needs no folder and leaves nothing behind.

mod client;
mod server;

pub use client::{FROZEN, RunClient, SILENCE_LIMIT, running};
pub use server::{ClientId, ScreenServer};

use crate::command::Reply;
use crate::record::Entry;
use crate::timeline::Timeline;
use serde::{Deserialize, Serialize};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

const PREFIX: &str = "iodyno/";
/// The first line. Both ends must be the same version, since the messages are not kept stable.
const GREETING: &str = concat!("iodyno ", env!("CARGO_PKG_VERSION"));

#[derive(Debug, Serialize, Deserialize)]
pub enum RunMessage {
    /// All that has happened so far.
    Snapshot(Box<Timeline>),
    Entry(Box<Entry>),
    Reply(Reply),
}

fn address(id: &str) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{PREFIX}{id}"))
}

/// Takes a session's name, which only one process can have at a time.
pub fn claim(id: &str) -> std::io::Result<UnixListener> {
    UnixListener::bind_addr(&address(id)?)
}

/// The kernel's word on who is at the other end.
fn peer(stream: &UnixStream) -> Option<rustix::process::Uid> {
    rustix::net::sockopt::socket_peercred(stream).ok().map(|credentials| credentials.uid)
}

fn write_line(out: &mut impl std::io::Write, value: &impl Serialize) -> std::io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}
