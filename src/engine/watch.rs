//! Somebody else's load, read from the kernel's counters. It adds none.

use super::{Closing, Engine, Fault, FaultKind, Operation, Order, Report, Started};
use crate::record::{SegmentId, TICK};
use crate::stats::{Histogram, Side, Tally};
use crate::sys::{CounterSource, Counters};
use crate::units::Nanos;
use std::time::Instant;

pub struct Watcher {
    source: CounterSource,
    epoch: Instant,
    watch: Option<Watch>,
}

struct Watch {
    segment: SegmentId,
    until: Nanos,
    read_at: Nanos,
    counters: Counters,
    /// When the device was last idle or completed something.
    moved_at: Nanos,
}

impl Watcher {
    pub fn new(source: CounterSource, epoch: Instant) -> Self {
        Self { source, epoch, watch: None }
    }
}

impl Engine for Watcher {
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    /// Any order with streams means "watch"; what they say does not matter.
    fn start(&mut self, order: &Order) -> anyhow::Result<Started> {
        let at = self.now();
        match &mut self.watch {
            Some(watch) => watch.until = at,
            None if order.streams.is_empty() => {}
            None => {
                let (counters, until) =
                    (self.source.read().unwrap_or_default(), at + order.duration.unwrap_or(Nanos::NEVER));
                self.watch =
                    Some(Watch { segment: order.segment, until, read_at: at, counters, moved_at: at });
            }
        }
        Ok(Started { at, workers: order.streams.len() })
    }

    fn collect(&mut self, _: Nanos, into: &mut Vec<Report>) {
        let now = self.now();
        let Some(watch) = self.watch.as_mut().filter(|w| now >= w.read_at.next_multiple(TICK).min(w.until))
        else {
            return;
        };
        let read = self.source.read();
        let grown = read
            .map(|counters| counters.since(&std::mem::replace(&mut watch.counters, counters)))
            .unwrap_or_default();
        let [reads, writes] = [grown.read, grown.write].map(|side| Side {
            bytes: side.bytes,
            latency: Histogram::mean_only(side.ios, side.time()),
            response: Histogram::default(),
        });
        let completed = grown.read.ios + grown.write.ios + grown.discard.ios;
        if completed > 0 || grown.in_flight == 0 {
            watch.moved_at = now;
        }
        let tally = Tally {
            read: reads,
            write: writes,
            flush: Histogram::mean_only(grown.flush.ios, grown.flush.time()),
            discards: grown.discard.ios,
            depth_time: grown.read.time() + grown.write.time(),
            ..Tally::default()
        };
        let gone =
            Fault { kind: FaultKind::Errno(libc::ENODEV), operation: Operation::Read, offset: 0, count: 1 };
        let over = now >= watch.until || read.is_none();
        into.push(Report {
            segment: watch.segment,
            tick: std::mem::replace(&mut watch.read_at, now).0 / TICK.0,
            through: now,
            tally,
            oldest: now - watch.moved_at,
            faults: read.is_none().then_some(gone).into_iter().collect(),
            closing: over.then(|| Closing { end: now, ..Closing::default() }),
            ..Report::default()
        });
        self.watch.take_if(|_| over);
    }

    fn in_flight(&self) -> u64 {
        0
    }
}
