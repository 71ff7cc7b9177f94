//! What to ask of a drive: streams of I/O, their dials and their limits.
//!
//! A load is a list of streams. [`keys`] sets a stream's values by name, [`mod@line`] reads several from a line of text,
//! [`dial`] turns them, and [`check`] refuses a load that is past a limit. [`operation`] says what one I/O does,
//! [`region`] where it may go, and [`hold`] what latency its rate keeps to, which is a [`limit`] on a [`metric`].
//! A [`replay`] takes its I/Os from a trace.
//! [`words`] names loads.

mod check;
pub mod dial;
mod hold;
mod keys;
mod limit;
pub mod line;
mod metric;
mod operation;
mod region;
mod replay;
mod tiling;
mod words;

pub use check::{
    BLOCK_LIMIT, QD_PER_THREAD_LIMIT, STREAM_LIMIT, THREAD_LIMIT, TRIM_LIMIT, buffer_bytes, check_load,
};
pub use hold::Hold;
pub use keys::{MIX_LIMIT, parse_hex, parse_spare};
pub use limit::{Limit, LimitedFigure, MOST_LIMITS, Side};
pub use metric::Metric;
pub use operation::{IoKind, Operation, PerOperation};
pub use region::{Geometry, Region, describe_small_region, is_share, written_region};
pub use replay::{
    LatencySummary, Played, Replay, TraceContents, goes_with_trace, is_full_speed, parse_speed, replay_in,
};
pub use tiling::Tiling;
pub use words::{describe, describe_change, in_power_state};

use crate::units::{Bytes, Nanos, Percent, Rate, SizeOrPercent, text};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Pattern {
    #[default]
    Random,
    Sequential,
}

impl Pattern {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrivals {
    #[default]
    Even,
    Poisson,
}

/// One block size of a mix, with its share of the I/Os.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SizeShare {
    pub block: Bytes,
    pub ios: Percent,
    /// Where reads and writes have sizes of their own, which this is for. Trims have those of writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<Operation>,
}

impl SizeShare {
    pub fn is_for(&self, operation: Operation) -> bool {
        self.only.is_none_or(|only| only.changes_target() == operation.changes_target())
    }
}

/// The next `space` of the region, which takes `ios` of the random I/Os.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Zone {
    pub ios: Percent,
    pub space: Percent,
}

/// The keys that give a [`WorkAmount`].
pub const AMOUNTS: &[&str] = &["bytes", "ios", "fills", "passes"];

/// How much work a stream does before it stops.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkAmount {
    Bytes(Bytes),
    Ios(u64),
    /// As many bytes as the region holds, this many times.
    Fills(f64),
    /// Every byte of the region, this many times, with a short last block if need be.
    Passes(u32),
    /// Whichever is less. It gives way to that one when its plan is fitted to a target.
    IosWithinFills {
        ios: u64,
        fills: f64,
    },
    /// Whole passes, until they and their reading back come to so many bytes. It gives way in the same manner.
    BytesWithReadBack(Bytes),
    /// Whichever comes first, where sizes are not known beforehand.
    IosWithinBytes {
        ios: u64,
        bytes: Bytes,
    },
}

/// What a write waits for before it completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    None,
    /// As with O_DSYNC.
    Data,
    /// As with O_SYNC.
    DataAndMetadata,
}

/// A flush after every so many writes of each thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlushPolicy {
    pub every: u32,
    /// `fsync` rather than `fdatasync`.
    pub metadata: bool,
}

/// How many blocks each thread of a verifying stream writes before it reads them back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerifyInterval {
    Writes(u32),
    Pass,
}

/// A rate that is a share of what an earlier step of the plan achieved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RateShare {
    pub share: Percent,
    /// That step's label.
    pub of: String,
}

/// One kind of I/O. A load is several streams at once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stream {
    pub name: String,
    /// With one, the mix and the block below are those of its trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    pub pattern: Pattern,
    /// Of the I/Os that are not trims.
    pub read: Percent,
    pub trim: Percent,
    /// With `sizes`, the largest of them.
    pub block: Bytes,
    pub sizes: Vec<SizeShare>,
    /// Left unset, it follows the threads and the rate: see [`Stream::depth`].
    pub qd: Option<u32>,
    pub threads: u32,
    /// Short trials before it is measured add threads while they are the limit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adds_threads: bool,
    /// With a hold, the ceiling.
    pub rate: Option<Rate>,
    /// Gives way to a rate when its step begins.
    pub rate_share: Option<RateShare>,
    pub hold: Option<Hold>,
    /// Ceilings, and no schedule to keep. An operation that is at its own gives its turn to another.
    pub caps: PerOperation<Option<Rate>>,
    /// The streams of a load that have one do I/Os in these proportions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<u32>,
    pub arrivals: Arrivals,
    pub entropy: Percent,
    /// These bytes again and again, from the start of each write, in place of data that never repeats.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<u8>,
    /// Without them, verifying compares what it reads with `data`.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub stamps: bool,
    /// The share of writes that repeat the data of the one before.
    pub duplicates: Percent,
    pub align: Option<Bytes>,
    /// A sequential stream goes from the end of its region to the start.
    pub backward: bool,
    pub zones: Vec<Zone>,
    /// The exponent of skewed random offsets.
    pub zipf: Option<f64>,
    /// The share of a sequential stream's I/Os that jump to a random place.
    pub jumps: Percent,
    /// That of its writes, where it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_jumps: Option<Percent>,
    /// Random offsets visit each block once before any is visited again.
    pub once: bool,
    /// Random offsets avoid the blocks that the pass has had, and an I/O that meets one ends there, as in fio.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub random_map: bool,
    /// Its one pass also writes this share of the blocks again, so as to leave the flash of a drive with that much
    /// spare as steady random writes would.
    pub spare: Option<Percent>,
    /// Each thread walks the whole region, not a part of its own.
    pub overlap: bool,
    pub think: Option<Nanos>,
    pub think_every: u32,
    pub dsync: bool,
    /// As `dsync`, and with all of the file's metadata.
    pub sync: bool,
    pub flush: Option<FlushPolicy>,
    /// Each thread that wrote ends with an `fsync`, which counts in the step's time.
    pub end_fsync: bool,
    pub verify: bool,
    pub verify_every: Option<VerifyInterval>,
    pub buffered: bool,
    /// Each thread drops the page cache of its region before each later pass, in its own time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drop_each_pass: bool,
    /// As in fio, a pause follows each burst, the last too, and none comes before the first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub think_after: bool,
    /// Its first failed I/O ends the run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stop_on_error: bool,
    /// So does its first bad block, which is then not written over.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stop_on_damage: bool,
    /// The pattern that the kernel is told to expect of a buffered stream, which sets how far it reads ahead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<Pattern>,
    /// The most I/Os that a thread sends in one call. Left unset, that follows the load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<u32>,
    /// The most completions that it takes at a time, and then only once it has no more to send, as fio does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reap_batch: Option<u32>,
    /// Its buffers lie in huge pages, where the host gives them.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub huge_pages: bool,
    #[serde(skip_serializing_if = "Clone::clone")]
    pub registered_buffers: bool,
    /// io_uring gives the I/Os in turn to one thread of the kernel's, as POSIX AIO gives them to one of the C library's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hand_off: bool,
    /// A buffer that has been written once gets only a new word in each 512 bytes, as is usual in fio.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub scramble: bool,
    /// Without it, a verifying stream that writes checks only what it reads back.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub verify_mix: bool,
    /// A part of the run's region.
    pub offset: Option<SizeOrPercent>,
    pub size: Option<SizeOrPercent>,
    /// Each thread's part starts this much further on than the one before.
    pub stride: Option<SizeOrPercent>,
    /// A start that is given in percent is rounded up to a multiple of this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset_align: Option<Bytes>,
    pub amount: Option<WorkAmount>,
    /// An I/O over this is slow. Left unset, that follows the load's usual tail.
    pub slow: Option<Nanos>,
    /// It looks again at blocks that fail or are slow, and gives up once their trouble has taken this long.
    pub scan: Option<Nanos>,
    /// It begins this long after its step does.
    pub delay: Option<Nanos>,
    /// Stops this stream while the others go on. It counts from the stream's own beginning.
    pub duration: Option<Nanos>,
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            name: "main".into(),
            replay: None,
            pattern: Pattern::Random,
            read: Percent::ALL,
            trim: Percent::NONE,
            block: Bytes::kib(4),
            sizes: Vec::new(),
            qd: None,
            threads: 1,
            adds_threads: false,
            rate: None,
            rate_share: None,
            hold: None,
            caps: PerOperation::default(),
            duplicates: Percent::NONE,
            backward: false,
            verify_every: None,
            zipf: None,
            delay: None,
            arrivals: Arrivals::Even,
            entropy: Percent::ALL,
            data: Vec::new(),
            stamps: true,
            align: None,
            zones: Vec::new(),
            jumps: Percent::NONE,
            write_jumps: None,
            once: false,
            random_map: false,
            spare: None,
            overlap: false,
            think: None,
            think_every: 1,
            dsync: false,
            sync: false,
            flush: None,
            end_fsync: false,
            verify: false,
            buffered: false,
            drop_each_pass: false,
            think_after: false,
            stop_on_error: false,
            stop_on_damage: false,
            advice: None,
            batch: None,
            reap_batch: None,
            huge_pages: true,
            registered_buffers: true,
            weight: None,
            hand_off: false,
            scramble: false,
            verify_mix: true,
            offset: None,
            size: None,
            stride: None,
            offset_align: None,
            amount: None,
            slow: None,
            scan: None,
            duration: None,
        }
    }
}

impl Stream {
    const DEPTH_WITH_RATE: u64 = 256;

    /// Writes the whole region in order, so many times.
    pub fn fill(passes: u32) -> Self {
        Self {
            pattern: Pattern::Sequential,
            read: Percent::NONE,
            block: Bytes::kib(128),
            qd: Some(32),
            amount: Some(WorkAmount::Passes(passes)),
            ..Self::default()
        }
    }

    /// I/Os in flight over all threads; with a rate, the ceiling.
    pub fn depth(&self) -> u32 {
        let room = Bytes::gib(1).0 / self.block.0.max(1);
        let usual = if self.is_paced() || self.is_at_full_speed() {
            Self::DEPTH_WITH_RATE.min(room) as u32
        } else {
            1
        };
        self.qd.unwrap_or(usual.max(self.threads))
    }

    /// Multiplies its rate, or the speed of its trace.
    pub fn scale(&mut self, by: f64) {
        self.rate = self.rate.map(|rate| rate.scaled(by));
        if let Some(rate) = &mut self.rate_share {
            rate.share.0 *= by;
        }
        if let Some(replay) = &mut self.replay {
            replay.speed *= by;
        }
    }

    pub fn may_add_threads(&self) -> bool {
        self.adds_threads && self.threads < self.depth()
    }

    /// A key that it has, with which trials cannot choose its threads, and why.
    pub fn bar_to_adding_threads(&self) -> Option<String> {
        let per_thread =
            [("overlap", self.overlap), ("stride", self.stride.is_some()), ("think", self.think.is_some())];
        if let Some((key, _)) = per_thread.into_iter().find(|(_, is_set)| *is_set) {
            return Some(format!("{key}, with which more threads make another load"));
        }
        self.delay.map(|_| "a delay, which keeps it out of the trials".into())
    }

    /// With `threads auto`, it has at least as many as its depth needs.
    pub fn fit_threads_to_depth(&mut self) {
        if self.adds_threads {
            self.threads = self.threads.clamp(self.depth().div_ceil(QD_PER_THREAD_LIMIT), self.depth());
        }
    }

    /// Of its I/Os.
    pub fn share(&self, operation: Operation) -> Percent {
        let rest = 1.0 - self.trim.fraction();
        match operation {
            Operation::Read => Percent(self.read.0 * rest),
            Operation::Write => Percent((Percent::ALL.0 - self.read.0) * rest),
            Operation::Trim => self.trim,
        }
    }

    pub fn does(&self, operation: Operation) -> bool {
        self.share(operation) > Percent::NONE
    }

    /// Whether its figures have any of these. The reads that follow its writes count too.
    pub fn measures(&self, operation: Operation) -> bool {
        self.does(operation) || (operation == Operation::Read && self.reads_back_as_it_goes())
    }

    /// Whether it needs permission.
    pub fn changes_target(&self) -> bool {
        Operation::ALL.into_iter().any(|operation| operation.changes_target() && self.does(operation))
    }

    pub fn writes(&self) -> bool {
        self.does(Operation::Write)
    }

    pub fn writes_at_random(&self) -> bool {
        self.writes() && (self.pattern == Pattern::Random || self.jumps_of(Operation::Write) > Percent::NONE)
    }

    /// Whether it writes at random in blocks that could be a drive's mapping unit.
    pub fn may_write_mapping_units(&self) -> bool {
        self.writes_at_random() && self.block <= Bytes::kib(64)
    }

    pub fn jumps_of(&self, operation: Operation) -> Percent {
        match self.write_jumps {
            Some(own) if operation == Operation::Write => own,
            _ => self.jumps,
        }
    }

    pub fn has_jumps(&self) -> bool {
        self.jumps > Percent::NONE || self.write_jumps > Some(Percent::NONE)
    }

    pub fn reads(&self) -> bool {
        self.does(Operation::Read)
    }

    pub fn trims(&self) -> bool {
        self.does(Operation::Trim)
    }

    /// Whether it needs room for a block of data. One that verifies may be read back.
    pub fn moves_data(&self) -> bool {
        self.reads() || self.writes() || self.verify
    }

    /// The buffer of one I/O.
    pub fn buffer(&self) -> Bytes {
        if self.moves_data() { self.block } else { Bytes(1) }
    }

    /// Whether it changes blocks in an order from which what each must hold can be worked out.
    pub fn verifies_changes(&self) -> bool {
        self.verify && self.changes_target()
    }

    /// `thread_per_io` is true of the synchronous engine.
    pub fn workers(&self, thread_per_io: bool) -> u32 {
        if thread_per_io { self.depth() } else { self.threads }
    }

    /// Whether the reads that it chooses are checked, besides those that read its writes back.
    pub fn checks_reads(&self) -> bool {
        self.verify && self.reads() && (self.verify_mix || !self.changes_target())
    }

    /// Whether both verify their writes, and take the same blocks in the same order.
    pub fn has_order_of(&self, other: &Self, thread_per_io: bool) -> bool {
        let order = |stream: &Self| {
            let workers = stream.workers(thread_per_io);
            let place = (stream.offset, stream.offset_align, stream.size, stream.stride);
            (stream.pattern, stream.block, stream.sizes.clone(), place, stream.counts_passes(), workers)
        };
        self.verifies_changes() && other.verifies_changes() && order(self) == order(other)
    }

    /// It replays a trace with `speed max`.
    fn is_at_full_speed(&self) -> bool {
        self.replay.as_ref().is_some_and(|replay| replay.is_unpaced)
    }

    /// Whether its I/Os fall due on a schedule.
    pub fn is_paced(&self) -> bool {
        let has_timed_trace = self.replay.as_ref().is_some_and(|replay| replay.duration().is_some());
        self.rate.is_some() || self.rate_share.is_some() || self.hold.is_some() || has_timed_trace
    }

    /// Whether anything but the drive may keep it from its depth.
    pub fn is_held_back(&self) -> bool {
        self.is_paced() || self.has_caps() || self.think.is_some() || self.weight.is_some()
    }

    pub fn has_caps(&self) -> bool {
        self.caps.iter().any(|(operation, cap)| cap.is_some() && self.does(operation))
    }

    /// Whether it reads back its own writes as it goes.
    pub fn reads_back_as_it_goes(&self) -> bool {
        self.verify_every.is_some() && self.verify && self.writes()
    }

    pub fn is_named(&self, typed: &str) -> bool {
        text::word(&self.name) == text::word(typed)
    }

    /// From the beginning of its step, if it has an end in time.
    pub fn ends_after(&self) -> Option<Nanos> {
        Some(self.delay.unwrap_or_default() + self.duration?)
    }

    /// Whether it may be done while others go on. One with a rate is done with its schedule, though they overrun.
    pub fn has_own_end(&self) -> bool {
        self.comes_to_an_end() || self.is_paced()
    }

    /// Whether it stops by itself, though its step would go on.
    pub fn comes_to_an_end(&self) -> bool {
        self.amount.is_some() || self.duration.is_some() || self.replay.is_some()
    }

    /// The same kind of I/O, whenever it begins and ends.
    pub fn without_times(&self) -> Self {
        Self { amount: None, spare: None, duration: None, delay: None, ..self.clone() }
    }

    /// Leaves it with what remains of its delay and its duration, once its step has run for so long.
    pub fn spend(&mut self, elapsed: Nanos) {
        let delay = self.delay.unwrap_or_default();
        self.duration = self.duration.map(|time| time - (elapsed - delay));
        self.delay = (delay > elapsed).then(|| delay - elapsed);
    }

    #[inline]
    pub fn durability(&self) -> Durability {
        if self.sync {
            Durability::DataAndMetadata
        } else if self.dsync {
            Durability::Data
        } else {
            Durability::None
        }
    }

    /// Whether a flush can be queued right behind its writes, since each thread's I/Os are done in turn.
    pub fn queues_flush_behind_writes(&self) -> bool {
        self.hand_off && self.buffered
    }

    /// Any other data would be spoilt by that, and a read replaces what a buffer holds.
    pub fn scrambles(&self) -> bool {
        let is_plain_data = self.entropy == Percent::ALL
            && [Percent::NONE, Percent::ALL].contains(&self.duplicates)
            && self.data.is_empty();
        self.scramble && is_plain_data && !self.verify && !self.reads() && self.replay.is_none()
    }

    pub fn has_durable_writes(&self) -> bool {
        let traced = self.replay.as_ref().and_then(|replay| replay.contents.as_ref());
        self.durability() != Durability::None || traced.is_some_and(|contents| contents.has_durable_writes)
    }

    pub fn flushes(&self) -> bool {
        let has_traced = self.replay.as_ref().is_some_and(|replay| replay.ios_of(IoKind::Flush) > 0);
        has_traced || (self.writes() && (self.flush.is_some() || self.end_fsync))
    }

    pub fn ends_with_flush(&self) -> bool {
        self.end_fsync && self.writes()
    }

    pub fn has_one_size(&self) -> bool {
        self.sizes.is_empty() && self.replay.is_none()
    }

    pub fn mean_block_bytes(&self) -> f64 {
        if self.has_one_size() {
            return self.block.0 as f64;
        }
        let each =
            Operation::ALL.map(|operation| self.mean_bytes_of(operation) * self.share(operation).fraction());
        each.iter().sum()
    }

    pub fn mean_bytes_of(&self, operation: Operation) -> f64 {
        if let Some(replay) = &self.replay {
            return replay.bytes_of(operation) as f64 / replay.ios_of(IoKind::Data(operation)).max(1) as f64;
        }
        if self.sizes.is_empty() {
            return self.block.0 as f64;
        }
        let sizes = self.sizes.iter().filter(|size| size.is_for(operation));
        sizes.map(|size| size.block.0 as f64 * size.ios.fraction()).sum()
    }

    /// The mean is no less than this, however a random map cuts its I/Os short.
    pub fn least_mean_bytes_of(&self, operation: Operation) -> f64 {
        let sizes = self.sizes.iter().filter(|size| size.is_for(operation));
        match sizes.map(|size| size.block).min() {
            Some(smallest) if self.uses_random_map() => smallest.0 as f64,
            _ => self.mean_bytes_of(operation),
        }
    }

    /// Every size that its I/Os may have.
    pub fn blocks(&self) -> impl Iterator<Item = Bytes> {
        self.sizes.iter().map(|size| size.block).chain([self.block])
    }

    pub fn smallest_block(&self) -> Bytes {
        self.sizes.iter().map(|size| size.block).min().unwrap_or(self.block)
    }

    /// The fixed rate that it must keep. A hold has none.
    pub fn rate_iops(&self) -> Option<f64> {
        if self.hold.is_some() { None } else { self.most_iops() }
    }

    /// The reads that verify it as it goes count in its rate, and not in its work.
    pub fn ios_for_each_of_work(&self) -> f64 {
        if self.reads_back_as_it_goes() { 2.0 - self.share(Operation::Read).fraction() } else { 1.0 }
    }

    /// How long so much work takes at its rate.
    pub fn time_for(&self, bytes: u64) -> Option<Nanos> {
        let ios = bytes as f64 / self.mean_block_bytes() * self.ios_for_each_of_work();
        Some(Nanos::from_secs(ios / self.rate_iops()?))
    }

    /// Its rate, or its hold's ceiling.
    pub fn most_iops(&self) -> Option<f64> {
        self.rate.map(|rate| rate.iops(self.mean_block_bytes()))
    }

    /// Whether all its I/Os are one size, at their own alignment, anywhere in the region.
    pub fn has_regular_blocks(&self) -> bool {
        self.sizes.is_empty() && self.can_visit_once()
    }

    /// Whether moving as many bytes as its region has would visit them all.
    pub fn reaches_every_byte(&self) -> bool {
        // Verified writes have an order of their own, beside that of the reads.
        if self.verifies_changes() && self.reads() {
            return false;
        }
        match self.pattern {
            Pattern::Sequential => {
                let has_gaps = self.align.is_some_and(|align| align != self.block || !self.sizes.is_empty());
                !has_gaps && !self.has_jumps() && self.zipf.is_none()
            }
            Pattern::Random => self.has_regular_blocks() || self.is_tiled(),
        }
    }

    /// Whether its region can be cut into blocks that it takes as they come.
    pub fn can_visit_once(&self) -> bool {
        let is_aligned = self.align.is_none_or(|align| align == self.block && self.sizes.is_empty());
        let is_even = self.zones.is_empty() && self.zipf.is_none();
        let has_one_mix = self.sizes.iter().all(|size| size.only.is_none());
        is_aligned && has_one_mix && is_even && !self.has_jumps() && !self.backward
    }

    pub fn has_random_offsets(&self) -> bool {
        self.pattern == Pattern::Random || self.has_jumps()
    }

    pub fn uses_random_map(&self) -> bool {
        self.random_map && self.has_random_offsets()
    }

    /// Whether its offsets are those of whole blocks, and each as likely as another.
    pub fn draws_evenly(&self) -> bool {
        let is_aligned = self.align.is_none_or(|align| align == self.smallest_block());
        is_aligned && self.zones.is_empty() && self.zipf.is_none()
    }

    pub fn can_have_random_map(&self) -> bool {
        let has_own_order = self.once || self.verify || self.backward || self.spare.is_some();
        self.has_random_offsets() && self.draws_evenly() && !has_own_order
    }

    /// Whether its mixed sizes each have their places in the region, so that it can visit each once.
    pub fn is_tiled(&self) -> bool {
        !self.sizes.is_empty() && (self.once || self.verifies_changes())
    }

    /// Whether its sizes only come out as it goes, so that no schedule can be made for them.
    pub fn has_sizes_by_place(&self) -> bool {
        self.is_tiled() || self.has_sizes_by_map()
    }

    pub fn has_sizes_by_map(&self) -> bool {
        self.uses_random_map() && !self.sizes.is_empty()
    }

    pub fn writes_stamps(&self) -> bool {
        self.verify && self.stamps
    }

    pub fn has_whole_region(&self) -> bool {
        self.offset.is_none() && self.size.is_none()
    }

    pub fn counts_passes(&self) -> bool {
        matches!(self.amount, Some(WorkAmount::Passes(_)))
    }

    pub fn pattern_name(&self) -> &'static str {
        if self.replay.is_some() { "trace" } else { self.pattern.name() }
    }

    /// Whether its random offsets visit each block once in each pass. Drawn freely, they would miss a third.
    pub fn visits_once(&self) -> bool {
        self.once || (self.counts_passes() && self.has_regular_blocks())
    }

    /// Whether each thread keeps to a part of the region that is its own.
    pub fn partitioned(&self) -> bool {
        let ordered = self.pattern == Pattern::Sequential || self.visits_once();
        self.stride.is_none() && ((ordered && !self.overlap) || self.verifies_changes())
    }

    pub fn has_pass_for_each_thread(&self) -> bool {
        self.stride.is_some() || (self.overlap && !self.partitioned())
    }

    /// The bytes that [`Stream::amount`] stands for.
    pub fn amount_bytes(&self, geometry: &Geometry) -> Option<Bytes> {
        let region = self.region(geometry).map_or(0, |region| region.len);
        Some(Bytes(match self.amount? {
            WorkAmount::Bytes(bytes) => bytes.0,
            WorkAmount::BytesWithReadBack(bytes) => {
                let block = self.smallest_block().0.max(1);
                let threads = u64::from(self.threads);
                let pass = (region / block).max(1);
                let with_read_back = pass as f64 * (1.0 + self.share(Operation::Write).fraction());
                let passes = ((bytes.0 / threads / block) as f64 / with_read_back).ceil().max(1.0);
                let blocks = (bytes.0 / threads).div_ceil(block).min(pass.saturating_mul(passes as u64));
                blocks.saturating_mul(block * threads)
            }
            WorkAmount::Ios(ios) => (ios as f64 * self.mean_block_bytes()) as u64,
            WorkAmount::Fills(fills) => (fills * region as f64) as u64,
            WorkAmount::IosWithinFills { ios, fills } => {
                (ios as f64 * self.mean_block_bytes()).min(fills * region as f64) as u64
            }
            WorkAmount::IosWithinBytes { ios, bytes } => {
                bytes.0.min((ios as f64 * self.mean_block_bytes()) as u64)
            }
            WorkAmount::Passes(_) if let Some(spare) = self.spare => {
                region.saturating_add((region as f64 * spare.fraction()) as u64)
            }
            WorkAmount::Passes(passes) => {
                let walkers = if self.has_pass_for_each_thread() { self.threads } else { 1 };
                region.saturating_mul(passes.into()).saturating_mul(walkers.into())
            }
        }))
    }
}

/// The place in a load of the stream whose latency `streams[turned]` holds.
pub fn protected_by(streams: &[Stream], turned: usize) -> Option<usize> {
    match &streams.get(turned)?.hold.as_ref()?.0.stream {
        Some(name) => streams.iter().position(|stream| stream.is_named(name)),
        None => Some(turned),
    }
}
