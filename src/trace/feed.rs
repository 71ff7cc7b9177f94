//! A trace on its way to the engine: read ahead on a thread of its own, and fitted to a target.

use super::{Trace, TracePlace, TracedIo};
use crate::load::{IoKind, Region, Replay};
use crate::units::{Bytes, Nanos};
use anyhow::Result;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

/// Of a few thousand I/Os each.
const CHUNKS_AHEAD: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FittedIo {
    /// Its time counts from where the feed begins, at the replay's speed.
    pub io: TracedIo,
    /// Its place in the trace.
    pub entry: u64,
    /// It lay beyond the region.
    pub is_folded: bool,
    /// It was not in whole sectors, or was larger than the region.
    pub is_resized: bool,
    /// It begins where one of the I/Os just before it ends, or the other way round.
    pub has_neighbour: bool,
    /// Its log has just opened the file again, at which fio drops the page cache.
    pub follows_reopening: bool,
}

/// What a trace is fitted to.
#[derive(Clone, Copy)]
struct Fit {
    region: Region,
    sector: u64,
    origin: Nanos,
    speed: f64,
}

impl Fit {
    fn of(&self, traced: TracedIo, entry: u64) -> FittedIo {
        let mut io = TracedIo { at: (traced.at - self.origin).scaled(1.0 / self.speed), ..traced };
        if io.kind == IoKind::Flush {
            return FittedIo {
                io,
                entry,
                is_folded: false,
                is_resized: false,
                has_neighbour: false,
                follows_reopening: false,
            };
        }
        let len = u64::from(traced.len).next_multiple_of(self.sector).min(self.region.len);
        let aligned = traced.offset / self.sector * self.sector;
        let folded = (aligned % self.region.len).min(self.region.len - len);
        io.offset = self.region.start + folded;
        io.len = len as u32;
        let is_resized = aligned != traced.offset || io.len != traced.len;
        FittedIo {
            io,
            entry,
            is_folded: folded != aligned,
            is_resized,
            has_neighbour: false,
            follows_reopening: false,
        }
    }
}

/// Where I/Os began and ended, each with the count of I/Os until which that is recent. Places that share a slot only cost a call.
struct RecentEdges(Vec<u64>);

impl RecentEdges {
    const SLOT_BITS: u32 = 14;
    /// As many as go to the kernel in one call.
    const RECENT: u64 = 64;

    fn new() -> Self {
        Self(vec![0; 1 << Self::SLOT_BITS])
    }

    /// Says whether a recent I/O had that edge too.
    fn touch(&mut self, edge: u64, count: u64) -> bool {
        let slot = edge.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - Self::SLOT_BITS);
        let recent_until = std::mem::replace(&mut self.0[slot as usize], count + Self::RECENT);
        count < recent_until
    }
}

enum Delivery {
    Ios(Vec<FittedIo>),
    End,
}

pub struct TraceFeed {
    deliveries: Receiver<Delivery>,
    at_hand: std::vec::IntoIter<FittedIo>,
    has_ended: bool,
    has_failed: bool,
}

/// It stops without an end if the trace cannot be read, or nobody listens.
fn deliver(trace: &Trace, replay: &Replay, fit: Fit, first: u64, out: &SyncSender<Delivery>) -> Result<()> {
    let mut entry = first;
    let mut edges = RecentEdges::new();
    let mut played = 0;
    while entry < trace.contents.entries() {
        let ios = trace.read_from(entry)?;
        let mut fitted = Vec::with_capacity(ios.len());
        for io in ios {
            if replay.plays(io.kind) {
                let mut next = fit.of(io, entry);
                next.follows_reopening = trace.reopenings.binary_search(&entry).is_ok();
                next.has_neighbour = edges.touch(next.io.offset, played);
                next.has_neighbour |= edges.touch(next.io.offset + u64::from(next.io.len), played);
                fitted.push(next);
                played += 1;
            }
            entry += 1;
        }
        if !fitted.is_empty() && out.send(Delivery::Ios(fitted)).is_err() {
            return Ok(());
        }
    }
    let _ = out.send(Delivery::End);
    Ok(())
}

impl TraceFeed {
    /// The trace's offsets count from the start of `region`.
    pub fn start(
        trace: Arc<Trace>,
        replay: &Replay,
        from: TracePlace,
        region: Region,
        sector: Bytes,
    ) -> Result<Self> {
        let fit = Fit { region, sector: sector.0, origin: from.time, speed: replay.speed };
        let replay = replay.clone();
        let (out, deliveries) = sync_channel(CHUNKS_AHEAD);
        let thread = std::thread::Builder::new().name("iodyno-trace".into());
        thread.spawn(move || deliver(&trace, &replay, fit, from.entry, &out))?;
        Ok(Self { deliveries, at_hand: Vec::new().into_iter(), has_ended: false, has_failed: false })
    }

    /// `None` at the end.
    #[inline]
    pub fn next(&mut self) -> Option<FittedIo> {
        while self.at_hand.len() == 0 && !self.has_ended {
            match self.deliveries.recv() {
                Ok(Delivery::Ios(ios)) => self.at_hand = ios.into_iter(),
                ending => {
                    self.has_ended = true;
                    self.has_failed = ending.is_err();
                }
            }
        }
        self.at_hand.next()
    }

    /// Whether it ended before the trace did. It says so once.
    pub fn take_failure(&mut self) -> bool {
        std::mem::take(&mut self.has_failed)
    }
}
