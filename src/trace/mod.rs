//! Traces: lists of I/Os, each with its time.
//!
//! A file is read once, by [`blktrace`], [`blkparse`], [`block_csv`], [`iolog`] or [`captured`], into a [`builder`] that checks it and
//! keeps it in a temporary file, [`packing`] each I/O into a few bytes. So damage is found before the first I/O, and a
//! file that changes later changes no replay. The [`shelf`] holds the traces of a run, and a [`feed`] gives one to the
//! engine, fitted to a target. [`requests`] pairs the block layer's events, for the readers and for `watch`.

mod blkparse;
mod blktrace;
mod block_csv;
mod builder;
pub mod captured;
mod feed;
pub mod iolog;
mod lines;
pub mod packing;
pub mod requests;
mod shelf;
#[cfg(test)]
mod tests;

pub use builder::Trace;
pub use feed::{FittedIo, TraceFeed};
pub use shelf::TraceShelf;

use crate::load::{IoKind, Operation, TRIM_LIMIT};
use crate::units::{Bytes, Nanos};
use serde::{Deserialize, Serialize};

/// Each of a replay's many buffers has room for its largest I/O.
const LARGEST_TRACED: Bytes = Bytes::mib(64);

/// How far a replay has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TracePlace {
    /// Every entry before this one has been sent.
    pub entry: u64,
    /// On the trace's own clock, so that a lull is not cut short.
    pub time: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TracedIo {
    pub at: Nanos,
    pub kind: IoKind,
    /// A write that completes only once it is on the media, or a flush that takes the file's metadata too.
    pub is_durable: bool,
    pub offset: u64,
    pub len: u32,
}

impl TracedIo {
    pub fn flush(at: Nanos) -> Self {
        Self { at, kind: IoKind::Flush, is_durable: false, offset: 0, len: 0 }
    }

    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.len.into())
    }

    /// The kernel sends trims and Write Zeroes that are larger than a load may have. Those are played in pieces.
    pub fn pieces(self) -> impl Iterator<Item = Self> {
        let (largest, piece) = if self.kind == IoKind::Data(Operation::Trim) {
            (TRIM_LIMIT, Bytes::gib(1))
        } else {
            (LARGEST_TRACED, Bytes::mib(4))
        };
        let each = if Bytes(self.len.into()) > largest { piece.0 as u32 } else { self.len.max(1) };
        (0..self.len.max(1)).step_by(each as usize).map(move |start| Self {
            offset: self.offset.saturating_add(start.into()),
            len: each.min(self.len - start),
            ..self
        })
    }
}
