//! Other people's I/O over any stretch of the last two minutes: the kernel's count less our own.
//!
//! The two are not read at one instant, so our own is taken generously. What is left is the least that others did.

use super::facts::TargetFacts;
use crate::load::{Operation, PerOperation, Stream};
use crate::record::TICK;
use crate::sys::{Background, KernelCounters};
use crate::telemetry::find_neighbour;
use crate::units::{Bytes, Nanos, show};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::path::PathBuf;

pub const MEMORY: Nanos = Nanos::secs(120);
/// Less than this is a file system's housekeeping, and less than this share of our own changes nothing.
const LEAST_BYTES: Bytes = Bytes::mib(4);
const LEAST_SHARE: f64 = 0.05;
const LEAST_FLUSHES: u64 = 20;
/// Looking through every process is not cheap. It is done when other I/O begins, and seldom while that goes on.
const LEAST_BYTES_TO_SEARCH: Bytes = Bytes::mib(1);
const SEARCH_AFTER_QUIET: Nanos = Nanos::SECOND;
const SEARCH_AGAIN: Nanos = Nanos::secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ForeignIo {
    pub read: Bytes,
    pub written: Bytes,
    pub trimmed: Bytes,
    pub flushes: u64,
    own: Bytes,
}

impl ForeignIo {
    pub fn bytes(&self) -> Bytes {
        Bytes(self.read.0 + self.written.0 + self.trimmed.0)
    }

    pub fn matters(&self) -> bool {
        let is_much = self.bytes() >= LEAST_BYTES && self.bytes().0 as f64 >= self.own.0 as f64 * LEAST_SHARE;
        is_much || self.trimmed >= LEAST_BYTES || self.flushes >= LEAST_FLUSHES
    }

    /// `wrote 450 MB and trimmed 200 MB`.
    pub fn describe(&self) -> String {
        let mut deeds = Vec::new();
        for (verb, bytes) in [("read", self.read), ("wrote", self.written), ("trimmed", self.trimmed)] {
            if bytes.0 > 0 && bytes.0 * 20 >= self.bytes().0 {
                deeds.push(format!("{verb} {}", show::capacity(bytes.0 as f64)));
            }
        }
        if self.flushes >= LEAST_FLUSHES {
            deeds.push(format!("flushed {} times", show::grouped(self.flushes)));
        }
        deeds.join(" and ")
    }
}

/// What of other people's I/O can be told from our own, under one load.
#[derive(Clone, Copy, Debug, Default)]
pub struct Discernible {
    pub reads: bool,
    pub writes: bool,
    trims: bool,
    flushes: bool,
    /// What the kernel may have counted that we have not yet.
    in_flight: PerOperation<u64>,
}

impl Discernible {
    pub fn under(streams: &[Stream], facts: &TargetFacts) -> Self {
        // The page cache reads ahead and writes back when it likes, and a file system adds I/O of its own to writes.
        let is_direct = streams.iter().all(|stream| !stream.buffered);
        let writes_a_file = facts.is_file && streams.iter().any(Stream::changes_target);
        let is_durable =
            streams.iter().any(|stream| stream.writes() && (stream.has_durable_writes() || stream.flushes()));
        let adds_writes = facts.has_holes == Some(true) || facts.copies_on_write || facts.journals_data;
        let in_flight = |operation| {
            let doing = streams.iter().filter(|stream| stream.measures(operation));
            doing.map(|stream| stream.block.0 * u64::from(stream.depth())).sum()
        };
        Self {
            reads: is_direct,
            writes: is_direct && !(writes_a_file && (is_durable || adds_writes)),
            trims: !writes_a_file,
            flushes: !is_durable && !writes_a_file,
            in_flight: PerOperation::from_fn(in_flight),
        }
    }
}

#[derive(Default)]
struct OwnBytes {
    counted: PerOperation<u64>,
    /// Read and written past the kernel's counters.
    uncounted: u64,
}

#[derive(Default)]
pub struct TrafficLog {
    kernel: VecDeque<(Nanos, KernelCounters)>,
    /// Bytes, by tick.
    own: BTreeMap<u64, OwnBytes>,
    /// All of our own I/O before this has been reported.
    settled: Nanos,
    search: Option<Background<Option<String>>>,
    searched_at: Nanos,
    foreign_at: Option<Nanos>,
    /// Who was found while the latest foreign I/O went on.
    pub neighbour: Option<String>,
}

impl TrafficLog {
    pub fn add_own(&mut self, at: Nanos, operation: Operation, bytes: u64) {
        self.own.entry(at.0 / TICK.0).or_default().counted[operation] += bytes;
    }

    pub fn add_uncounted(&mut self, at: Nanos, operation: Operation, bytes: u64) {
        if operation != Operation::Trim {
            self.own.entry(at.0 / TICK.0).or_default().uncounted += bytes;
        }
    }

    pub fn add_kernel(&mut self, now: Nanos, counters: KernelCounters) {
        self.kernel.push_back((now, counters));
        while self.kernel.pop_front_if(|(at, _)| *at + MEMORY < now).is_some() {}
    }

    pub fn settle(&mut self, through: Nanos) {
        self.settled = self.settled.max(through);
        while self
            .own
            .first_key_value()
            .is_some_and(|(tick, _)| Nanos((tick + 1) * TICK.0) + MEMORY < through)
        {
            self.own.pop_first();
        }
    }

    pub fn settled(&self) -> Nanos {
        self.settled
    }

    /// From the last reading before a span to the first after it, as far as those are settled.
    pub fn foreign(&self, span: Range<Nanos>, discernible: &Discernible) -> Option<ForeignIo> {
        let settled = self.kernel.partition_point(|(at, _)| *at <= self.settled);
        let first = self.kernel.partition_point(|(at, _)| *at <= span.start).saturating_sub(1);
        let last = self.kernel.partition_point(|(at, _)| *at < span.end).min(settled.checked_sub(1)?);
        if last <= first {
            return None;
        }
        let (from, earlier) = self.kernel[first];
        let (to, later) = self.kernel[last];
        let kernel = later.since(&earlier);
        let mut own = PerOperation::<u64>::default();
        let mut uncounted = 0;
        for (_, bytes) in self.own.range(from.0 / TICK.0..=to.0 / TICK.0) {
            own = PerOperation::from_fn(|operation| own[operation] + bytes.counted[operation]);
            uncounted += bytes.uncounted;
        }
        let beyond_own =
            |operation, bytes: u64| bytes.saturating_sub(own[operation] + discernible.in_flight[operation]);
        let only_if = |is_discernible: bool, count: u64| if is_discernible { count } else { 0 };
        Some(ForeignIo {
            read: Bytes(only_if(discernible.reads, beyond_own(Operation::Read, kernel.read.bytes))),
            written: Bytes(only_if(discernible.writes, beyond_own(Operation::Write, kernel.write.bytes))),
            trimmed: Bytes(only_if(discernible.trims, beyond_own(Operation::Trim, kernel.discard.bytes))),
            flushes: only_if(discernible.flushes, kernel.flush.ios),
            own: Bytes(own.read + own.write + uncounted),
        })
    }

    /// Looks for whoever is doing other I/O just now. `since` is when the load began.
    pub fn watch_for_neighbour(&mut self, since: Nanos, discernible: &Discernible, nodes: &[PathBuf]) {
        if let Some(found) = self.search.as_ref().and_then(Background::poll) {
            self.neighbour = found.ok().flatten().or(self.neighbour.take());
            self.search = None;
        }
        let now = self.settled;
        let latest = self.foreign((now - TICK - TICK).max(since)..now, discernible);
        if latest.is_none_or(|foreign| foreign.bytes() < LEAST_BYTES_TO_SEARCH) {
            return;
        }
        let has_begun = self.foreign_at.replace(now).is_none_or(|last| now > last + SEARCH_AFTER_QUIET);
        if has_begun {
            self.neighbour = None;
        }
        if self.search.is_none() && (has_begun || now > self.searched_at + SEARCH_AGAIN) {
            self.searched_at = now;
            let nodes = nodes.to_vec();
            self.search = Some(Background::start(move || Ok(find_neighbour(&nodes))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::stream;

    /// We read 100 MB in each tick, and the kernel is read 7 ms after each, with whatever others have added by then.
    fn foreign_in_second_two(settings: &str, facts: &TargetFacts, others: fn(u64) -> [u64; 4]) -> ForeignIo {
        let mut log = TrafficLog::default();
        for tick in 0..40 {
            let [read, written, trimmed, flushes] = others(tick);
            let sectors = [tick * 100_000_000 + 7_000_000 + read, written, trimmed].map(|bytes| bytes / 512);
            let line =
                format!("0 0 {} 0 0 0 {} 0 0 0 0 0 0 {} 0 {flushes} 0", sectors[0], sectors[1], sectors[2]);
            log.add_kernel(Nanos::millis(tick * 100 + 7), KernelCounters::parse(&[line]).unwrap());
            log.add_own(Nanos::millis(tick * 100 + 50), Operation::Read, 100_000_000);
        }
        log.settle(Nanos::secs(4));
        log.foreign(Nanos::secs(2)..Nanos::secs(3), &Discernible::under(&[stream(settings)], facts)).unwrap()
    }

    #[test]
    fn a_burst_of_each_kind_matters_and_our_own_load_does_not() {
        let facts = TargetFacts::default();
        let seen = |others| {
            let foreign = foreign_in_second_two("qd 32", &facts, others);
            if foreign.matters() { foreign.describe() } else { String::new() }
        };
        assert_eq!(seen(|_| [0; 4]), "");
        assert_eq!(seen(|tick| [0, tick * 4096, 0, tick / 10]), "", "a journal");
        assert_eq!(seen(|tick| [0, u64::from(tick > 25) * 150_016_000, 0, 0]), "wrote 150 MB");
        assert_eq!(seen(|tick| [0, 0, u64::from(tick > 25) * 8_192_000, 0]), "trimmed 8.19 MB");
        assert_eq!(seen(|tick| [0, 0, 0, tick * 5]), "flushed 55 times");
        assert!(seen(|tick| [tick * 50_000_000, 0, 0, 0]).starts_with("read 4"));
        assert_eq!(seen(|tick| [0, u64::from(tick > 35) * 150_016_000, 0, 0]), "", "in another second");
    }

    #[test]
    fn what_a_file_system_adds_to_our_writes_is_not_foreign() {
        let facts = TargetFacts { is_file: true, copies_on_write: true, ..TargetFacts::default() };
        assert!(
            !foreign_in_second_two("read 50", &facts, |tick| [0, tick << 24, tick << 24, tick * 5]).matters()
        );
    }
}
