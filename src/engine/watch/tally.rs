//! Adds a watched device's events up into what a worker of a run would report.

use super::probes::{ProbeReading, SeenEvent, ThreadName};
use crate::engine::slowest::{POSITIONS_INTERVAL, PositionRecorder, SlowestIos};
use crate::engine::{Fault, FaultKind, IoError, TimedIo, WorkerReport};
use crate::load::{IoKind, Operation, PerOperation, Region};
use crate::record::TICK;
use crate::stats::{
    DepthTime, Histogram, HistogramRecorder, Issuer, OperationStats, SizeClass, StreamStats, Workload,
};
use crate::sys::WriteSize;
use crate::trace::TracedIo;
use crate::trace::requests::{RequestsInFlight, Stage};
use crate::units::{Bytes, Nanos, text};
use std::collections::BTreeMap;

/// So many sequential streams can be told at once, for each operation.
const ENDS_KEPT: usize = 16;
/// So many writes of one size in a row show that a load has no other.
const WRITES_ALIKE: u64 = 32;
/// The weight that a tick's writes keep in their mean size, a tick later.
const KEPT_IN_MEAN: f64 = 0.75;
/// The counters are read a moment after the events. More than this between them is a difference in what they count.
const MOST_SKEW: i64 = 256;

/// How much of a tick was listened to.
#[derive(Clone, Copy, PartialEq)]
pub enum Hearing {
    Everything,
    /// All of it, but some I/Os were in flight before the listening began.
    NotAllIssues,
    /// Its issues were heard for this long.
    Sample(Nanos),
}

#[derive(Default)]
struct KindRecorder {
    bytes: u64,
    latency: HistogramRecorder,
    /// So many more ended, after a time that is not known.
    untimed: u64,
    slowest: SlowestIos,
    skew: Skew,
}

/// How much more the counters had than the events, over the ticks that went by the events.
#[derive(Default)]
struct Skew {
    ios: i64,
    bytes: i64,
}

/// Where the counters take over from the events, so that no I/O falls between the two. Those are taken to be like the rest.
fn add_skew(counted: &mut OperationStats, skew: &Skew) {
    let Some(mean_ns) = counted.latency.mean_ns() else { return };
    let ios = counted.ios().saturating_add_signed(skew.ios);
    counted.bytes = counted.bytes.saturating_add_signed(skew.bytes);
    counted.latency = Histogram::mean_only(ios, Nanos((mean_ns * ios as f64).round() as u64));
}

/// Brings the count up to `ended`. Those that are added are in no percentile, and leave the mean as it is.
fn with_untimed(timed: Histogram, ended: u64) -> Histogram {
    if ended == timed.count() {
        return timed;
    }
    let time = Nanos((timed.mean_ns().unwrap_or_default() * ended as f64).round() as u64);
    timed.standing_for(&Histogram::mean_only(ended, time), 1.0)
}

#[derive(Default)]
struct RecentEnds {
    ends: [Option<u64>; ENDS_KEPT],
    oldest: usize,
    /// So many of the next may go on from a request that was not heard.
    unknown_ahead: usize,
}

impl RecentEnds {
    /// Says whether it goes on from one of them.
    fn add(&mut self, io: &TracedIo) -> bool {
        let followed = self.ends.iter().position(|end| *end == Some(io.offset));
        self.ends[followed.unwrap_or(self.oldest)] = Some(io.end());
        if followed.is_none() {
            self.oldest = (self.oldest + 1) % ENDS_KEPT;
        }
        followed.is_some()
    }
}

#[derive(Default)]
struct RecentWrites {
    last_size: u64,
    /// How many in a row had it.
    alike: u64,
    mean_size: f64,
    count: f64,
}

impl RecentWrites {
    fn add(&mut self, size: u64) {
        self.alike = if size == self.last_size { self.alike + 1 } else { 1 };
        self.last_size = size;
        self.count += 1.0;
        self.mean_size += (size as f64 - self.mean_size) / self.count;
    }

    fn size(&self) -> Option<WriteSize> {
        if self.last_size > 0 && self.alike >= WRITES_ALIKE {
            return Some(WriteSize::Always(self.last_size));
        }
        (self.count >= WRITES_ALIKE as f64).then_some(WriteSize::Mean(self.mean_size))
    }
}

pub struct RequestTally {
    pub in_flight: RequestsInFlight,
    /// Each I/O that is issued is added here, while they are wanted.
    pub captured: Option<Vec<TracedIo>>,
    /// Only some of this tick's issues are heard.
    pub is_sampled: bool,
    /// This tick's timings that are of the wrong request if a completion was dropped.
    unsure: Vec<(TracedIo, Nanos)>,
    recorders: BTreeMap<IoKind, KindRecorder>,
    positions: PositionRecorder,
    positions_due: Nanos,
    depth_time: Nanos,
    depth_counted_until: Nanos,
    /// `None` while some time since it was not heard.
    last_event: Option<Nanos>,
    recent_ends: PerOperation<RecentEnds>,
    recent_writes: RecentWrites,
    /// The I/Os and bytes of each, by its pid and its thread's name.
    issuers: BTreeMap<(u32, u128), (u64, u64)>,
    workload: Workload,
    faults: Vec<Fault>,
    pub has_seen_fault: bool,
    /// Some of the time since the last report was not heard.
    has_gap: bool,
    /// A request was taken to be in flight for longer than it was, since the last report.
    has_unheard_end: bool,
    /// Of the requests that were followed to their ends in this tick; and of those of the last, beyond its counters.
    followed_bytes: u64,
    followed_before: u64,
}

/// The kernel's workers are many, and come and go.
fn issuer(pid: u32, thread: ThreadName) -> Issuer {
    let name = String::from_utf8_lossy(thread.split(|byte| *byte == 0).next().unwrap_or_default());
    let family = ["kworker", "iou-wrk", "iou-sqp"].into_iter().find(|family| name.starts_with(family));
    let is_process = pid > 0 && family != Some("kworker");
    Issuer { name: text::plain(family.unwrap_or(&name)), pid: is_process.then_some(pid), ios: 0, bytes: 0 }
}

impl RequestTally {
    pub fn new(region: Region) -> Self {
        Self {
            in_flight: RequestsInFlight::default(),
            captured: None,
            is_sampled: false,
            unsure: Vec::new(),
            recorders: BTreeMap::new(),
            positions: PositionRecorder::new(region),
            positions_due: Nanos::ZERO,
            depth_time: Nanos::ZERO,
            depth_counted_until: Nanos::ZERO,
            last_event: None,
            recent_ends: PerOperation::default(),
            recent_writes: RecentWrites::default(),
            issuers: BTreeMap::new(),
            faults: Vec::new(),
            has_seen_fault: false,
            workload: Workload::default(),
            has_gap: false,
            has_unheard_end: false,
            followed_bytes: 0,
            followed_before: 0,
        }
    }

    pub fn add(&mut self, reading: &ProbeReading) {
        for seen in &reading.events {
            self.add_event(seen);
        }
        self.workload.coverage.lost_events += reading.lost_events;
        if reading.has_gap {
            self.has_gap = true;
            self.in_flight.forget_all();
        }
    }

    /// Some kernels drop an event now and then, and do not say so. Of the requests from before `instant`, only
    /// `most_in_flight` can still be in flight. The others have ended, at a time that is not known.
    pub fn end_unheard(&mut self, instant: Nanos, most_in_flight: usize) {
        for io in self.in_flight.take_surplus(instant, most_in_flight) {
            self.add_untimed(&io);
            self.workload.coverage.lost_events += 1;
        }
    }

    /// For the end of a tick. A request whose completion was dropped takes that of the next one at its place.
    pub fn settle_unsure(&mut self, has_drop: bool) {
        for (io, latency) in std::mem::take(&mut self.unsure) {
            if has_drop {
                self.add_untimed(&io);
            } else {
                self.add_timing(&io, latency);
            }
        }
        if has_drop {
            self.in_flight.doubt_all();
        }
    }

    /// The next request at a place is not heard outside a sample, so none of those in flight can be trusted.
    pub fn give_up_sample(&mut self, lost_events: u64) {
        self.in_flight.forget_all();
        self.workload.coverage.lost_events += lost_events;
    }

    fn add_untimed(&mut self, io: &TracedIo) {
        let recorder = self.recorders.entry(io.kind).or_default();
        recorder.bytes += u64::from(io.len);
        recorder.untimed += 1;
        self.has_unheard_end = true;
    }

    pub fn write_size(&self) -> Option<WriteSize> {
        self.recent_writes.size()
    }

    /// Listening begins again after a break.
    pub fn resume(&mut self) {
        for ends in self.recent_ends.values_mut() {
            ends.unknown_ahead = ENDS_KEPT;
        }
    }

    /// How long requests that were heard have been in flight with nothing else happening.
    pub fn silence(&self, now: Nanos) -> Nanos {
        if self.in_flight.count() == 0 { Nanos::ZERO } else { now - self.last_event.unwrap_or(now) }
    }

    fn add_depth_time(&mut self, now: Nanos) {
        self.depth_time +=
            Nanos((now - self.depth_counted_until).0.saturating_mul(self.in_flight.count() as u64));
        self.depth_counted_until = self.depth_counted_until.max(now);
    }

    fn add_event(&mut self, seen: &SeenEvent) {
        let event = &seen.event;
        let Some(io) = event.io() else {
            // The counters have other commands too, such as Write Zeroes.
            self.followed_bytes += if event.stage == Stage::Completed { event.len.into() } else { 0 };
            return;
        };
        self.add_depth_time(event.at);
        self.last_event = Some(event.at);
        match event.stage {
            Stage::Queued | Stage::Issued => {
                if self.in_flight.issue(event.device, io) {
                    self.add_issue(seen, io);
                }
            }
            Stage::Requeued => self.in_flight.requeue(event.device, &io),
            Stage::Completed => {
                if let Some(issued) = self.in_flight.complete(event.device, &io) {
                    self.followed_bytes += u64::from(issued.len);
                    if self.is_sampled || self.in_flight.has_any_at(event.device, &io) {
                        self.unsure.push((issued, event.at - issued.at));
                    } else {
                        self.add_timing(&issued, event.at - issued.at);
                    }
                }
            }
            Stage::Failed => {
                self.in_flight.complete(event.device, &io);
                self.followed_bytes += u64::from(io.len);
                self.add_failure(&io, seen.errno);
            }
        }
    }

    fn add_failure(&mut self, io: &TracedIo, errno: i32) {
        self.workload.failed += 1;
        // These only tell a program to wait, or that the drive has no such command.
        if matches!(errno, libc::EAGAIN | libc::EOPNOTSUPP) {
            return;
        }
        if io.kind != IoKind::Flush {
            self.positions.at(io.offset).errors += 1;
        }
        self.has_seen_fault = true;
        let kind = FaultKind::Failed(IoError::Errno(errno));
        match self.faults.iter_mut().find(|fault| fault.kind == kind && fault.io_kind == io.kind) {
            Some(fault) => fault.count += 1,
            None => self.faults.push(Fault { kind, io_kind: io.kind, offset: io.offset, count: 1 }),
        }
    }

    fn add_issue(&mut self, seen: &SeenEvent, io: TracedIo) {
        if let Some(captured) = &mut self.captured {
            captured.extend(seen.event.flush_before());
            captured.push(io);
        }
        let IoKind::Data(operation) = io.kind else { return };
        let bytes = u64::from(io.len);
        if operation == Operation::Write {
            self.recent_writes.add(bytes);
        }
        let shapes = &mut self.workload.operations[operation];
        shapes.add_class(SizeClass { up_to: Bytes(bytes.next_power_of_two()), ios: 1, bytes });
        let ends = &mut self.recent_ends[operation];
        let is_first = ends.ends.iter().all(Option::is_none);
        let is_sequential = ends.add(&io);
        if is_first || ends.unknown_ahead > 0 {
            ends.unknown_ahead = ends.unknown_ahead.saturating_sub(1);
            shapes.of_unknown_order += 1;
        } else {
            shapes.sequential += u64::from(is_sequential);
        }
        self.workload.durable_writes += u64::from(io.is_durable);
        let (issued_ios, issued_bytes) =
            self.issuers.entry((seen.pid, u128::from_ne_bytes(seen.thread))).or_default();
        *issued_ios += 1;
        *issued_bytes += bytes;
    }

    fn add_timing(&mut self, io: &TracedIo, latency: Nanos) {
        let recorder = self.recorders.entry(io.kind).or_default();
        recorder.bytes += u64::from(io.len);
        recorder.latency.record(latency);
        if latency > recorder.slowest.bar {
            let TracedIo { at, kind, offset, len, .. } = *io;
            recorder.slowest.keep(TimedIo { kind, offset, len, start: at, latency, sent: at });
        }
        if io.kind != IoKind::Flush {
            self.positions.at(io.offset).record(latency);
        }
    }

    /// Whether the counters show far more than was heard or is `pending`. A BPF program on a tracepoint can keep its events from perf.
    fn has_hidden_events(&mut self, counted: &StreamStats, pending_bytes: u64) -> bool {
        let counted_bytes: u64 = counted.operations.iter().map(|(_, stats)| stats.bytes).sum();
        // An event may fall in the tick before the one in which it is counted, or in the one after.
        let heard_bytes = self.followed_before + self.followed_bytes + pending_bytes;
        self.followed_before = std::mem::take(&mut self.followed_bytes).saturating_sub(counted_bytes);
        heard_bytes < counted_bytes / 2
    }

    /// Gives the counters' report its latencies. Where every event was heard, it takes their counts too; otherwise
    /// each I/O that was timed stands for its share of those that the counters have.
    pub fn complete_report(&mut self, report: &mut WorkerReport, hearing: Hearing, pending_bytes: u64) {
        self.add_depth_time(report.through);
        if self.has_hidden_events(&report.tally, pending_bytes)
            && hearing == Hearing::Everything
            && !self.has_gap
        {
            self.has_gap = true;
            self.workload.coverage.lost_events += report.tally.ios();
            self.in_flight.forget_all();
        }
        let is_whole = !std::mem::take(&mut self.has_gap) && hearing == Hearing::Everything;
        let most_weight =
            if let Hearing::Sample(time) = hearing { TICK.as_secs() / time.as_secs() } else { 1.0 };
        if !is_whole {
            self.last_event = None;
        }
        let mut workload = std::mem::take(&mut self.workload);
        report.faults = std::mem::take(&mut self.faults);
        let tally = &mut report.tally;
        tally.errors = report.faults.iter().map(|fault| fault.count).sum();
        let has_flushes = tally.flush.count() > 0;
        tally.operations.write.is_count_estimated &= !is_whole;
        self.recent_writes.count *= KEPT_IN_MEAN;
        for kind in IoKind::ALL {
            let recorder = self.recorders.entry(kind).or_default();
            recorder.slowest.move_into(&mut report.slowest);
            let timed = recorder.latency.take();
            let bytes = std::mem::take(&mut recorder.bytes);
            let ended = timed.count() + std::mem::take(&mut recorder.untimed);
            let failed: u64 =
                report.faults.iter().filter(|fault| fault.io_kind == kind).map(|fault| fault.count).sum();
            // The counters have the requests that failed too.
            let sound_share =
                if failed > 0 { timed.count() as f64 / (timed.count() + failed) as f64 } else { 1.0 };
            let sound = |count: u64| (count as f64 * sound_share) as u64;
            let latency = match kind {
                IoKind::Flush => &mut tally.flush,
                IoKind::Data(operation) => {
                    workload.coverage.timed += timed.count();
                    if is_whole {
                        recorder.skew.bytes += sound(tally.operations[operation].bytes) as i64 - bytes as i64;
                    }
                    tally.operations[operation].bytes =
                        if is_whole { bytes } else { sound(tally.operations[operation].bytes) };
                    &mut tally.operations[operation].latency
                }
            };
            if failed > 0 {
                let count = sound(latency.count());
                *latency = Histogram::mean_only(
                    count,
                    Nanos((timed.mean_ns().unwrap_or_default() * count as f64) as u64),
                );
            }
            if is_whole {
                // Beside flushes the counters only estimate the writes, and that error is no skew.
                if !(has_flushes && kind == IoKind::Data(Operation::Write)) {
                    recorder.skew.ios += latency.count() as i64 - ended as i64;
                }
                *latency = with_untimed(timed, ended);
                continue;
            }
            let skew = std::mem::take(&mut recorder.skew);
            if let IoKind::Data(operation) = kind
                && skew.ios.abs() <= MOST_SKEW
            {
                add_skew(&mut tally.operations[operation], &skew);
            }
            let latency = tally.latency_of_mut(kind);
            *latency = timed.standing_for(latency, most_weight);
        }
        tally.discards = tally.operations[Operation::Trim].ios();
        let depth_time = std::mem::take(&mut self.depth_time);
        let has_unheard_end = std::mem::take(&mut self.has_unheard_end) || self.in_flight.has_doubted();
        if is_whole && !has_unheard_end {
            tally.depth_time = DepthTime::of(depth_time);
        }
        if let Hearing::Sample(_) = hearing {
            workload.coverage.sampled_time = report.through - report.at;
        }
        workload.coverage.counted = tally.ios();
        let issuers = std::mem::take(&mut self.issuers).into_iter();
        workload.add_issuers(issuers.map(|((pid, thread), (ios, bytes))| Issuer {
            ios,
            bytes,
            ..issuer(pid, thread.to_ne_bytes())
        }));
        report.workload = Some(Box::new(workload));
        if report.through >= self.positions_due || report.job_end.is_some() {
            self.positions_due = report.through.next_multiple(POSITIONS_INTERVAL);
            report.positions = self.positions.take();
        }
    }
}
