//! Puts a load on a target. Pacing and accounting are written once, in [`worker`], over a [`port::Port`].

mod account;
mod arena;
mod blocking;
mod crew;
mod issue;
mod job;
mod ledger;
mod null;
mod offsets;
mod pace;
mod port;
mod probe;
mod ring;
mod shuffle;
mod sim;
mod watch;
mod worker;

pub use crew::{Backend, Crew, Placement};
pub use ledger::{Ledger, Passes};
pub use probe::{probe_polling, probe_ring};
pub use ring::RingOptions;
pub use sim::{Simulator, Ssd};
pub use watch::Watcher;

use crate::load::{Geometry, Stream};
use crate::payload::stamp::Damage;
use crate::record::SegmentId;
use crate::stats::Tally;
use crate::target::Handle;
use crate::units::Nanos;
use std::sync::Arc;

pub trait Engine {
    fn now(&self) -> Nanos;

    /// Replaces the load, without draining: I/Os in flight still count for the segment that issued them.
    fn start(&mut self, order: &Order) -> anyhow::Result<Started>;

    /// Hands over what the workers have reported. A simulator first runs on to `until`, or until a worker
    /// finishes.
    fn collect(&mut self, until: Nanos, into: &mut Vec<Report>);

    fn in_flight(&self) -> u64;

    fn simulated_ssd(&mut self) -> Option<&mut Ssd> {
        None
    }
}

/// A load to run. With no streams, it stops the one before.
pub struct Order {
    pub segment: SegmentId,
    pub streams: Vec<(Stream, Arc<Handle>)>,
    pub geometry: Geometry,
    pub duration: Option<Nanos>,
    /// The bytes that each worker did before a pause.
    pub resume: Vec<u64>,
    /// Sequential streams begin at the start, and not where the last load left off.
    pub rewind: bool,
    pub seed: u64,
    pub ledger: Arc<Ledger>,
}

pub struct Started {
    pub at: Nanos,
    pub workers: usize,
}

/// What one worker did for one segment in one tick.
#[derive(Debug, Default)]
pub struct Report {
    pub segment: SegmentId,
    pub worker: usize,
    pub stream: usize,
    pub tick: u64,
    /// The worker has nothing more to say about the time before this.
    pub through: Nanos,
    pub tally: Tally,
    pub oldest: Nanos,
    pub backlog: u64,
    /// How late the first I/O of the backlog is.
    pub behind: Nanos,
    pub faults: Vec<Fault>,
    /// In a worker's last report on a segment.
    pub closing: Option<Closing>,
}

#[derive(Debug, Default)]
pub struct Closing {
    pub end: Nanos,
    pub done_bytes: u64,
    pub passes: Option<Passes>,
    /// Goes back to be reused, since unmapping is too slow for a worker.
    arena: Option<arena::Arena>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Read,
    Write,
    Flush,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FaultKind {
    Errno(i32),
    /// Fewer bytes than were asked for, as a drive that was pulled gives.
    Short,
    Damage(Damage),
    /// The ring itself failed.
    Engine(i32),
    /// The guard stopped a write outside the region.
    Outside,
}

impl FaultKind {
    /// Whether there is no point in going on.
    pub fn is_fatal(self) -> bool {
        match self {
            Self::Errno(code) => [
                libc::ENODEV,
                libc::ENXIO,
                libc::ENOSPC,
                libc::EINVAL,
                libc::EPERM,
                libc::EROFS,
                libc::EOPNOTSUPP,
            ]
            .contains(&code),
            Self::Damage(_) => false,
            Self::Short | Self::Engine(_) | Self::Outside => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub operation: Operation,
    /// Of the first.
    pub offset: u64,
    pub count: u64,
}

#[cfg(test)]
mod tests;
