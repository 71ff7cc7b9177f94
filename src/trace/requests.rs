//! The block layer's events, and the requests that they leave in flight.
//!
//! An event does not say which request it is of. So a completion goes with the oldest request of its kind that ends
//! at the same place. The end is used, since a request that completes in parts begins further on each time.

use super::TracedIo;
use crate::load::{IoKind, Operation};
use crate::units::Nanos;
use std::collections::BTreeMap;

/// Tracing always counts in these, whatever the drive's own.
pub const SECTOR: u64 = 512;
/// More than any drives hold. A trace that was made without completions reaches it.
const IN_FLIGHT_LIMIT: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Asked for, before any merging.
    Queued,
    /// Given to the driver.
    Issued,
    /// Handed back by the driver, to be issued again.
    Requeued,
    Completed,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestFlags {
    /// `None` for a request with no data, or of a kind that is none of these.
    pub operation: Option<Operation>,
    /// It is a flush, or has one before its data.
    pub flushes: bool,
    pub is_durable: bool,
}

impl RequestFlags {
    /// From letters like `FWFS`: a flush first, the operation, and then F for FUA.
    pub fn parse(letters: &[u8]) -> Self {
        let (flushes, rest) = match letters.strip_prefix(b"F") {
            Some(rest) => (true, rest),
            None => (false, letters),
        };
        let operation = match rest.first() {
            Some(b'R') => Some(Operation::Read),
            Some(b'W') => Some(Operation::Write),
            Some(b'D') => Some(Operation::Trim),
            _ => None,
        };
        Self { operation, flushes, is_durable: rest.get(1) == Some(&b'F') }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockEvent {
    pub at: Nanos,
    pub stage: Stage,
    pub device: u32,
    pub flags: RequestFlags,
    pub offset: u64,
    pub len: u32,
}

impl BlockEvent {
    /// `None` for a command to the drive, and for the empty completion that follows a flush.
    pub fn io(&self) -> Option<TracedIo> {
        match self.flags.operation {
            Some(operation) if self.len > 0 => Some(TracedIo {
                at: self.at,
                kind: IoKind::Data(operation),
                is_durable: self.flags.is_durable && operation == Operation::Write,
                offset: self.offset,
                len: self.len,
            }),
            _ if self.flags.flushes => Some(TracedIo::flush(self.at)),
            _ => None,
        }
    }

    /// The flush that goes before its data, which a drive gets as a request of its own.
    pub fn flush_before(&self) -> Option<TracedIo> {
        let has_data = self.io()?.kind != IoKind::Flush;
        (has_data && self.flags.flushes).then(|| TracedIo::flush(self.at))
    }
}

/// Where a request ends, its device and its kind.
type Place = (u64, u32, IoKind);

struct Request {
    io: TracedIo,
    is_requeued: bool,
    /// Its completion may have been lost.
    is_doubted: bool,
}

#[derive(Default)]
pub struct RequestsInFlight {
    /// Those at one place are numbered as they came.
    requests: BTreeMap<(Place, u64), Request>,
    issued: u64,
    requeued: usize,
}

impl RequestsInFlight {
    pub fn count(&self) -> usize {
        self.requests.len()
    }

    pub fn bytes(&self) -> u64 {
        self.requests.values().map(|request| u64::from(request.io.len)).sum()
    }

    fn at(&mut self, device: u32, io: &TracedIo) -> impl Iterator<Item = (&(Place, u64), &mut Request)> {
        let place = (io.end(), device, io.kind);
        self.requests.range_mut((place, 0)..=(place, u64::MAX))
    }

    pub fn has_any_at(&mut self, device: u32, io: &TracedIo) -> bool {
        self.at(device, io).next().is_some()
    }

    /// Says whether it is new. One that is issued again keeps its first time.
    pub fn issue(&mut self, device: u32, io: TracedIo) -> bool {
        if self.requeued > 0 {
            let requeued = self.at(device, &io).find(|(_, request)| request.is_requeued);
            if let Some((_, request)) = requeued {
                request.is_requeued = false;
                self.requeued -= 1;
                return false;
            }
        }
        if self.count() >= IN_FLIGHT_LIMIT {
            self.forget_all();
        }
        self.issued += 1;
        let request = Request { io, is_requeued: false, is_doubted: false };
        self.requests.insert(((io.end(), device, io.kind), self.issued), request);
        true
    }

    pub fn requeue(&mut self, device: u32, io: &TracedIo) {
        let latest = self.at(device, io).filter(|(_, request)| !request.is_requeued).last();
        if let Some((_, request)) = latest {
            request.is_requeued = true;
            self.requeued += 1;
        }
    }

    /// Gives the request as it was issued, if that was seen.
    pub fn complete(&mut self, device: u32, io: &TracedIo) -> Option<TracedIo> {
        let undoubted = self.at(device, io).find(|(_, request)| !request.is_doubted).map(|(key, _)| *key);
        let key = undoubted.or_else(|| self.at(device, io).last().map(|(key, _)| *key))?;
        self.remove(key)
    }

    fn remove(&mut self, key: (Place, u64)) -> Option<TracedIo> {
        let request = self.requests.remove(&key)?;
        self.requeued -= usize::from(request.is_requeued);
        Some(request.io)
    }

    /// Their completions may have been lost, so later requests go before them.
    pub fn doubt_all(&mut self) {
        for request in self.requests.values_mut() {
            request.is_doubted = true;
        }
    }

    pub fn has_doubted(&self) -> bool {
        self.requests.values().any(|request| request.is_doubted)
    }

    /// Takes out those that were issued before `instant`, but for the latest `kept` of them.
    pub fn take_surplus(&mut self, instant: Nanos, kept: usize) -> Vec<TracedIo> {
        let mut keys = Vec::new();
        for (key, request) in &self.requests {
            if request.io.at < instant {
                keys.push(*key);
            }
        }
        keys.sort_by_key(|(_, number)| *number);
        keys.truncate(keys.len().saturating_sub(kept));
        keys.into_iter().filter_map(|key| self.remove(key)).collect()
    }

    /// For when events were lost. A request whose completion was among them would take that of a later one.
    pub fn forget_all(&mut self) {
        self.requests.clear();
        self.requeued = 0;
    }
}
