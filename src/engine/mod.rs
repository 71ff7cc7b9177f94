//! Puts a load on a target.
//!
//! A load is dealt out as one [`job`] for each worker. A [`worker`] runs its jobs in a step that never blocks: its
//! [`job_state`] holds the buffers and the counts, [`issue`] decides whether to issue, [`batch`] how many at once, and [`source`] chooses each
//! I/O, unless a [`player`] has it from a trace. [`slowest`] keeps those that may be slow, and [`scan`] reads again those
//! that were. [`powercut`] has what a power-cut test adds. The I/Os go through a [`backend`]: io_uring in [`ring`], as [`block`] operations or [`nvme`] commands;
//! Linux's older queue in [`aio`]; system calls in [`blocking`], [`posix_aio`] and [`trim`]; or nothing in [`null`].
//! [`pool`] runs workers on threads, [`sim`] runs them on a model's clock, and [`watch`] only
//! observes somebody else's load. All three are an [`Engine`].
//!
//! - Nothing slow reaches a worker. Buffers are mapped and touched by the run's thread, and handed over with the job.
//! - A new load is announced a few milliseconds ahead, so that all workers change at one instant. I/Os in flight stay
//!   with the segment that issued them, so nothing drains. Plans' steps, warm-ups, verified loads and I/Os that are slow enough to blur the figures do drain.
//! - A load at full tilt takes a short path through `JobState`. The clock is read twice for a batch.
//! - The ring is generic over a `CommandSet`: the block layer's operations, or NVMe commands.
//! - A worker sleeps until 60 µs before a due time, and spins the rest.
//! - Where io_uring cannot queue a trim, `TrimThreads` make the blocking calls, and wake the ring through an eventfd.
//! - Issued I/O cannot be cancelled. After a bounded wait, its buffers are leaked and the run ends without the worker.

mod ageing;
mod aio;
mod backend;
mod batch;
mod blanks;
mod block;
mod blocking;
mod buffers;
mod issue;
mod job;
mod job_state;
mod kernel_workers;
mod null;
mod nvme;
mod offsets;
mod pace;
mod player;
mod pool;
mod posix_aio;
mod powercut;
mod probe;
mod random_map;
mod rhythm;
mod ring;
mod scan;
mod scheduled_work;
mod sending;
mod shuffle;
mod sim;
mod slowest;
mod source;
mod tiling;
mod trim;
mod watch;
mod weights;
mod worker;
mod written;

pub use aio::probe_aio;
pub use issue::CARRIED_OVER;
pub use pool::{BackendKind, CpuPlacement, WorkerPool};
pub use powercut::{AuditResult, CutReport, CutWork, Expected, LONGEST_SILENCE};
pub use probe::{ask_for_sign_of_life, probe_first_read, probe_ring};
pub use rhythm::Rhythm;
pub use ring::RingOptions;
pub use sending::ThreadReport;
pub use sim::{Simulator, SsdModel};
pub use slowest::TimedIo;
pub use watch::{BlockProbes, CounterReader, IoTimer, WatchMeans, Watcher};
pub use written::{VerifiedPasses, WrittenBlocks, WrittenRanges};
#[cfg(test)]
pub use {backend::Io, backend::IoRequest, backend::IoResult, sim::SimulatedDrive};

use crate::load::{Geometry, IoKind, Stream};
use crate::payload::stamp::Damage;
use crate::record::{PackedIos, SegmentId, TrimMethod};
use crate::stats::{PartStats, ScanResult, StreamStats, ThreadDetail, Workload};
use crate::sys::Background;
use crate::target::TargetHandle;
use crate::trace::{Trace, TracePlace};
use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What a run needs of a real drive's workers, of a simulator, or of the kernel's counters when it only watches.
pub trait Engine {
    fn now(&self) -> Nanos;

    /// Whether its time passes only in [`Engine::collect`], and not by the wall clock.
    fn has_own_clock(&self) -> bool {
        false
    }

    /// Replaces the load, without draining: I/Os in flight still count for the segment that issued them.
    fn start(&mut self, load: &LoadSpec<'_>) -> anyhow::Result<StartedLoad>;

    /// Gives a paced stream another rate within its segment. `stream` is its place in the load.
    fn retune(&mut self, _stream: usize, _iops: f64) {}

    fn trim_method(&self, _read_only: &TargetHandle) -> TrimMethod {
        TrimMethod::Simulated
    }

    /// Whether the target can still be read.
    fn ask_for_sign_of_life(&self, read_only: Arc<TargetHandle>, geometry: Geometry) -> Background<bool> {
        ask_for_sign_of_life(read_only, geometry)
    }

    /// Issues no more. Each worker reports its closing once its I/Os are in.
    fn stop(&mut self);

    /// Hands over what the workers have reported. A simulator first runs on to `until`, or until a worker
    /// finishes.
    fn collect(&mut self, until: Nanos, into: &mut Vec<WorkerReport>);

    fn in_flight(&self) -> u64;

    /// Lets go of its workers, even those that are stuck. Nothing more is started or collected.
    fn shut_down(&mut self);
}

/// How far a step had got when a pause or a dial interrupted it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResumePoint {
    pub elapsed: Nanos,
    /// For each worker.
    pub done_bytes: Vec<u64>,
    pub done_ios: Vec<u64>,
    /// For each worker of a load that verifies its writes: how far it is in their order.
    pub verified_steps: Vec<u64>,
    /// For each worker.
    pub rhythms: Vec<Rhythm>,
    pub replayed: Option<TracePlace>,
}

impl ResumePoint {
    /// Adds a later segment. Its workers' places stand for the step, if it has them.
    pub fn advance(&mut self, later: Self) {
        self.elapsed += later.elapsed;
        if !later.done_bytes.is_empty() {
            *self = Self { elapsed: self.elapsed, ..later };
        }
    }

    pub fn of(elapsed: Nanos, workers: &[JobProgress]) -> Self {
        Self {
            elapsed,
            done_bytes: workers.iter().map(|worker| worker.done_bytes).collect(),
            done_ios: workers.iter().map(|worker| worker.done_ios).collect(),
            verified_steps: workers.iter().filter_map(|worker| worker.verified_steps).collect(),
            rhythms: workers.iter().map(|worker| worker.rhythm).collect(),
            replayed: workers.iter().filter_map(|worker| worker.replayed).min(),
        }
    }
}

/// A load to run. With no streams, it only marks the instant at which a segment begins.
#[derive(Clone)]
pub struct LoadSpec<'a> {
    pub segment: SegmentId,
    pub streams: Vec<(Stream, Arc<TargetHandle>)>,
    pub geometry: Geometry,
    pub trim_method: TrimMethod,
    pub duration: Option<Nanos>,
    pub resume: ResumePoint,
    /// Sequential streams begin at the start, and not where the last load left off.
    pub rewind: bool,
    /// It takes the blocks in an order of its own, or the step would begin with those that it has left in a cache.
    pub is_warm_up: bool,
    pub seed: u64,
    /// Tells its step from the plan's others, and outlasts a pause. It is 0 for the first.
    pub place: u64,
    pub written: &'a WrittenRanges,
    /// For a load that reads back: the blocks that each worker is to read.
    pub retrace: Vec<WrittenBlocks>,
    /// Workers also report at the end of each period of these lengths.
    pub periods: Vec<Nanos>,
    /// That of the stream that replays one.
    pub trace: Option<Arc<Trace>>,
    pub cut: Option<CutWork>,
    pub thread_detail: Option<ThreadDetail>,
}

pub struct StartedLoad {
    pub at: Nanos,
    pub workers: usize,
}

/// What one worker did for one segment since its last report.
#[derive(Debug, Default)]
pub struct WorkerReport {
    pub segment: SegmentId,
    pub worker: usize,
    pub stream: usize,
    /// An instant within the tick, and the period, in which all of it happened.
    pub at: Nanos,
    /// The worker has nothing more to say about the time before this.
    pub through: Nanos,
    pub tally: StreamStats,
    pub in_flight: u32,
    pub oldest: Nanos,
    pub backlog: u64,
    /// How late the first I/O of the backlog is.
    pub behind: Nanos,
    pub faults: Vec<Fault>,
    /// A watched device has gone, though no I/O was seen to fail.
    pub has_gone: bool,
    /// What a verifying load read of blocks that the run had trimmed, which may hold anything.
    pub read_trimmed_bytes: u64,
    /// What it read of blocks that had lost their stamp in a gap in the run, which is nobody's proven fault.
    pub read_doubtful_bytes: u64,
    pub progress: JobProgress,
    /// Of each kind in turn, slowest first.
    pub slowest: Vec<TimedIo>,
    /// Since they were last reported, which is less often than the rest.
    pub positions: Vec<(usize, PartStats)>,
    /// Time in which its thread was ready to run, and had no core.
    pub core_wait: Nanos,
    pub scan: Option<ScanResult>,
    pub cut: Option<CutReport>,
    pub thread: Option<Box<ThreadReport>>,
    /// These two come only from a watch that times its I/Os.
    pub workload: Option<Box<Workload>>,
    pub captured: Option<PackedIos>,
    /// Once its load has given way: from when it only kept the step waiting.
    pub held_from: Option<Nanos>,
    /// In a worker's last report on a segment.
    pub job_end: Option<JobEnd>,
}

impl WorkerReport {
    /// That of its slowest kind of I/O. `None` if none completed.
    pub fn mean_latency(&self) -> Option<Nanos> {
        let means = IoKind::ALL.into_iter().filter_map(|kind| self.tally.latency_of(kind).mean_ns());
        means.map(|mean_ns| Nanos(mean_ns as u64)).max()
    }
}

/// Where a worker would go on from, if the run were cut off now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobProgress {
    /// Its stream's place in the load.
    pub stream: usize,
    /// Every I/O up to here has completed.
    pub done_bytes: u64,
    pub done_ios: u64,
    /// Likewise in the order of its verified writes.
    pub verified_steps: Option<u64>,
    pub passes: Option<VerifiedPasses>,
    /// It has itself read back from the drive all that it wrote.
    pub has_read_back: bool,
    pub replayed: Option<TracePlace>,
    pub rhythm: Rhythm,
}

/// Why a worker stopped issuing. Of several workers, the greatest speaks for their segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EndedBy {
    /// It did all its bytes or I/Os.
    Work,
    Time,
    /// It was stopped, replaced or failed before either.
    #[default]
    Request,
}

#[derive(Debug, Default)]
pub struct JobEnd {
    pub end: Nanos,
    pub ended_by: EndedBy,

    /// Goes back to be reused, since unmapping is too slow for a worker.
    buffers: Option<buffers::BufferPool>,
}

/// Why the kernel or the drive refused an I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IoError {
    Errno(i32),
    /// The status code type in the high byte, and the status code in the low.
    NvmeStatus(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FaultKind {
    Failed(IoError),
    /// Fewer bytes than were asked for, as a drive that was pulled gives.
    Short,
    Damage(Damage),
    /// The ring itself failed.
    Engine(i32),
    /// The guard stopped a write outside the region.
    Outside,
    /// The rest of a trace could not be read.
    Trace,
}

impl FaultKind {
    /// Whether it ends the run when this stream meets it.
    pub fn stops(self, stream: &Stream) -> bool {
        match self {
            Self::Damage(_) => stream.stop_on_damage,
            _ => stream.stop_on_error || self.is_fatal(),
        }
    }

    /// Whether there is no point in going on.
    pub fn is_fatal(self) -> bool {
        use libc::{EINVAL, ENODEV, ENOSPC, ENXIO, EOPNOTSUPP, EPERM, EROFS};
        match self {
            Self::Failed(IoError::Errno(code)) => {
                matches!(code, ENODEV | ENXIO | ENOSPC | EINVAL | EPERM | EROFS | EOPNOTSUPP)
            }
            // An opcode, a field, a namespace or an LBA that is invalid; write protection; no room.
            Self::Failed(IoError::NvmeStatus(status)) => {
                matches!(status, 0x001 | 0x002 | 0x00b | 0x080 | 0x020 | 0x081)
            }
            Self::Damage(_) => false,
            Self::Short | Self::Engine(_) | Self::Outside | Self::Trace => true,
        }
    }

    /// Whether it is how a target answers that has gone away.
    pub fn is_of_removal(self) -> bool {
        matches!(self, Self::Short | Self::Failed(IoError::Errno(libc::ENODEV | libc::ENXIO)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub io_kind: IoKind,
    /// Of the first.
    pub offset: u64,
    pub count: u64,
}

#[cfg(test)]
mod tests;
