//! Whether a segment's figures can be trusted. A false alarm is a fault too, so each test errs toward silence.

use super::facts::{TargetFacts, TransferLimit};
use super::traffic::{Discernible, ForeignIo};
use crate::figures::{DEPTH_REACHED, MissedLoad, Shortfall};
use crate::load::{Operation, PerOperation, Stream};
use crate::nvme::pages::warning_words;
use crate::record::{SAMPLED_ABOVE_IOPS, SegmentEnd, Warning, WarningCode};
use crate::run::sensors::{Cap, HeatSign};
use crate::stats::{Coverage, StreamStats, Totals};
use crate::sys::KernelCounters;
use crate::units::{Bytes, Nanos, Rate, show};

const THREAD_BUSY_SHARE: f64 = 0.85;
const HOST_BUSY_SHARE: f64 = 0.8;
const FOREIGN_SHARE: f64 = 0.05;
const MERGED_SHARE: f64 = 0.1;
/// Of a segment's time over a limit.
const CAPPED_SHARE: f64 = 0.01;

/// Of a segment, in which the host kept the load from running; or of all the I/Os, which it made slow.
const HOST_TIME_SHARE: f64 = 0.1;
const HOST_IO_SHARE: f64 = 0.01;
const LEAST_HELD_IOS: u64 = 20;
const FOREIGN_IOPS: f64 = 50.0;
/// Shorter segments say too little about the processor or the kernel's counters.
const LONG_ENOUGH: Nanos = Nanos::millis(250);

const THROTTLED: &str =
    "The drive slowed itself to shed heat, so these figures are under what it can do; improve its airflow.";
const OVER_WARNING: &str = "The drive was over its warning temperature, where drives slow themselves, so these figures \
                            may be under what it can do; improve its airflow.";
const COPY_ON_WRITE: &str = "The file system puts each write in a new place, so this measures it more than the drive; use \
                             a file that iodyno makes, or one that was given chattr +C while it was empty.";
const NOT_PRECONDITIONED: &str = "Preconditioning was left out, so the drive may be faster than it will be in service; run \
                                  without --skip-precondition.";

#[derive(Clone, Copy, Debug, Default)]
pub struct IoCount {
    ios: u64,
    bytes: u64,
}

/// Our own I/O.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnTraffic(PerOperation<IoCount>);

impl OwnTraffic {
    pub fn add(&mut self, operation: Operation, ios: u64, bytes: u64) {
        self.0[operation].ios += ios;
        self.0[operation].bytes += bytes;
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self(PerOperation::from_fn(|operation| IoCount {
            ios: self.0[operation].ios - earlier.0[operation].ios,
            bytes: self.0[operation].bytes - earlier.0[operation].bytes,
        }))
    }
}

/// What others did to a segment, gathered second by second.
#[derive(Clone, Debug, Default)]
pub struct Disturbances {
    /// Of the thread that waited most in each second.
    pub core_wait: Nanos,
    pub stolen: Nanos,
    /// In the worst second, with when that began.
    pub foreign: Option<(Nanos, ForeignIo)>,
    pub ios_held_by_host: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Observations {
    pub disturbances: Disturbances,
    /// Of a watch.
    pub coverage: Coverage,
    /// The kernel's count over at least the whole segment.
    pub served: Option<KernelCounters>,
    /// The kernel's count over some time, and ours over at least that time.
    pub compared: Option<(KernelCounters, OwnTraffic)>,
    pub heat: Option<HeatSign>,
    pub cap: Option<Cap>,
    /// What the drives say that they hold.
    pub used_bytes: Option<Bytes>,
    pub critical_warning: u8,
    /// Time in which iodyno itself did not run.
    pub host_stopped: Nanos,
    /// How long a watched drive had completed nothing, with I/O in flight, when the watch ended.
    pub stalled_at_end: Nanos,
    pub unprepared: bool,
}

pub fn assess(
    facts: &TargetFacts,
    streams: &[Stream],
    totals: &Totals,
    observed: &Observations,
) -> Vec<Warning> {
    let all = totals.all();
    let mut warnings = Vec::new();
    let mut warn =
        |code, message: Option<String>| warnings.extend(message.map(|message| Warning { code, message }));

    let unwritten = unwritten_in_any(facts, streams, totals, observed.used_bytes);
    // Reads of holes do not reach the drive either, and that is the better explanation.
    if unwritten.is_none() || facts.memory_backed.is_some() {
        warn(WarningCode::Cached, cached(facts, streams, &all, observed));
    }
    warn(WarningCode::Unwritten, unwritten);
    let out_of_cpu = cpu_bound(facts, streams, totals);
    let is_drives_doing = out_of_cpu.is_none() && observed.host_stopped == Nanos::ZERO;
    warn(WarningCode::CpuBound, out_of_cpu);
    warn(WarningCode::BehindRate, behind_rate(streams, totals, is_drives_doing));
    let mut each = streams.iter().zip(&totals.streams);
    let shallow = each.find_map(|(stream, tally)| shallow(stream, tally, totals.span, streams.len()));
    warn(WarningCode::QdNotReached, shallow);
    let busy = host_stopped(observed.host_stopped)
        .or_else(|| host_busy(facts, streams, totals, &observed.disturbances));
    warn(WarningCode::HostBusy, busy);
    if !streams.is_empty() {
        let foreign = foreign_io(facts, streams, totals, observed);
        warn(WarningCode::ForeignIo, foreign.or_else(|| observed.disturbances.foreign.map(foreign_burst)));
        let is_copied = facts.copies_on_write && streams.iter().any(Stream::writes);
        warn(WarningCode::CopyOnWrite, is_copied.then(|| COPY_ON_WRITE.into()));
        warn(WarningCode::Scheduler, scheduler(facts));
        warn(WarningCode::Split, split(facts, streams, totals));
        warn(WarningCode::Merged, merged(streams, observed));
    } else {
        warn(WarningCode::EstimatedWrites, estimated_writes(&all));
    }
    warn(WarningCode::Sampled, sampled(&observed.coverage));
    warn(WarningCode::LostEvents, lost_events(&observed.coverage));
    warn(WarningCode::UnfinishedIos, stalled_at_end(observed.stalled_at_end));
    warn(WarningCode::Capped, observed.cap.and_then(capped));
    warn(WarningCode::Throttled, observed.heat.map(throttled));
    warn(WarningCode::CriticalWarning, critical_warning(observed.critical_warning));
    warn(WarningCode::NotPreconditioned, observed.unprepared.then(|| NOT_PRECONDITIONED.into()));
    warnings.extend_from_slice(&facts.standing);
    warnings
}

fn stalled_at_end(time: Nanos) -> Option<String> {
    (time >= Nanos::SECOND).then(|| {
        format!("The drive had completed nothing for {} when the watch ended, so the I/Os stuck in it are in no latency.", show::latency(time.0 as f64))
    })
}

fn estimated_writes(all: &StreamStats) -> Option<String> {
    all.operations.write.is_count_estimated.then(|| {
        "The count and mean latency of writes are estimates, since the kernel counts requests for a flush as writes too and does \
         not say how many. The bytes are exact. As root, with --capture, every write is counted."
            .into()
    })
}

fn sampled(coverage: &Coverage) -> Option<String> {
    (coverage.sampled_time > Nanos::ZERO).then(|| {
        format!(
            "For {} the load was over {}, so to spare it only a sample was timed, {} in all. The counts are from the counters. \
             Slow or failed I/Os may be missing; --capture times every one.",
            show::latency(coverage.sampled_time.0 as f64),
            Rate::Iops(SAMPLED_ABOVE_IOPS),
            show::percent(coverage.timed as f64 / coverage.counted.max(1) as f64)
        )
    })
}

fn lost_events(coverage: &Coverage) -> Option<String> {
    (coverage.lost_events > 0).then(|| {
        format!(
            "iodyno did not get {} from the kernel. Those I/Os are counted, but are in no percentile, and a capture may lack \
             them; give iodyno a core of its own, and stop any BPF program that traces this device's I/O.",
            show::plural(coverage.lost_events, "event")
        )
    })
}

fn merged(streams: &[Stream], observed: &Observations) -> Option<String> {
    // Otherwise they are the file system's, or somebody else's.
    if !streams.iter().any(|stream| !stream.buffered && stream.depth() > 1) {
        return None;
    }
    let (kernel, _) = observed.compared?;
    let merged = kernel.read.merged + kernel.write.merged;
    let share = merged as f64 / (merged + kernel.read.ios + kernel.write.ios).max(1) as f64;
    (share > MERGED_SHARE).then(|| {
        format!(
            "The kernel joined {} of the I/Os on this drive to their neighbours, so the drive saw fewer and larger ones; \
             to stop that, write 2 to its queue/nomerges.",
            show::percent(share)
        )
    })
}

fn scheduler(facts: &TargetFacts) -> Option<String> {
    let (drive, name) = facts.scheduler.as_ref()?;
    Some(format!(
        "The {name} scheduler reorders and delays I/O, which adds latency and caps IOPS; run: echo none > \
         /sys/block/{drive}/queue/scheduler"
    ))
}

fn split(facts: &TargetFacts, streams: &[Stream], totals: &Totals) -> Option<String> {
    let TransferLimit { queue, bytes, hardware_bytes } = facts.transfer_limit.as_ref()?;
    let largest = streams
        .iter()
        .filter(|stream| !stream.buffered && stream.moves_data())
        .map(|stream| stream.block)
        .max()?;
    if largest <= *bytes {
        return None;
    }
    let worker_cores = totals.per_second(totals.sum(|tally| tally.kernel_worker_time.0)) / 1e9;
    let mut message = format!(
        "The kernel splits I/Os of {largest} into parts of {bytes}, so the drive sees smaller ones at a greater depth"
    );
    if worker_cores >= 0.001 {
        message +=
            &format!(", and io_uring's own threads took {} cores to do that", show::digits3(worker_cores));
    }
    message += &format!("; use blocks of {bytes} or less");
    if largest <= *hardware_bytes {
        message +=
            &format!(", or run: echo {} > /sys/block/{queue}/queue/max_sectors_kb", largest.0.div_ceil(1024));
    } else {
        message += ".";
    }
    Some(message)
}

fn capped(Cap { limit, share }: Cap) -> Option<String> {
    (share > CAPPED_SHARE).then(|| {
        format!(
            "Amazon counted this load as over {limit} for {:.0}% of the time, so these figures show that limit; \
             provision more, or ask for less.",
            share * 100.0
        )
    })
}

fn throttled(sign: HeatSign) -> String {
    match sign {
        HeatSign::Throttling => THROTTLED.into(),
        HeatSign::OverWarning => OVER_WARNING.into(),
    }
}

fn critical_warning(bits: u8) -> Option<String> {
    (bits != 0).then(|| {
        format!(
            "The drive reports a critical warning ({}), so it may not perform as a healthy one; see the Drive view.",
            warning_words(bits)
        )
    })
}

fn foreign_burst((at, foreign): (Nanos, ForeignIo)) -> String {
    format!(
        "In one second, at {}, something else {} on this drive, which takes from these figures and adds to their tail; \
         stop it, or find it with `iodyno watch`.",
        at.clock(),
        foreign.describe()
    )
}

/// Evidence that the host took enough time from the load to change its speed or its mean.
fn time_lost(streams: &[Stream], totals: &Totals, seen: &Disturbances) -> Option<String> {
    let lost = seen.core_wait.max(seen.stolen);
    let share = (lost.as_secs() / totals.span.max(Nanos::SECOND).as_secs()).min(1.0);
    // At a fixed rate the I/Os are still all done, and a wait shows only where it is long beside their latency.
    let is_paced = streams.iter().all(Stream::is_paced);
    let is_lost_in_latency = is_paced && share < totals.depth() * HOST_TIME_SHARE;
    if share < HOST_TIME_SHARE || is_lost_in_latency {
        return None;
    }
    let what = if seen.stolen > seen.core_wait {
        "the hypervisor had a processor"
    } else {
        "a thread of the load waited for a core"
    };
    let figures = if is_paced { "mean latency" } else { "IOPS and mean latency" };
    Some(format!("The host changed the {figures}: {what} for {:.0}% of the time.", share * 100.0))
}

fn host_busy(
    facts: &TargetFacts,
    streams: &[Stream],
    totals: &Totals,
    seen: &Disturbances,
) -> Option<String> {
    if streams.is_empty() {
        return None;
    }
    let mut evidence = Vec::from_iter(time_lost(streams, totals, seen));
    let held = seen.ios_held_by_host;
    if held >= LEAST_HELD_IOS && held as f64 >= totals.sum(StreamStats::ios) as f64 * HOST_IO_SHARE {
        evidence.push(format!("The host changed p99 and the latencies above it: about {} were slow while it kept the load waiting.", show::plural(held, "I/O")));
    }
    if evidence.is_empty() {
        return None;
    }
    let threads_of = |stream: &Stream| stream.workers(facts.thread_per_io);
    let remedy = if streams.iter().map(threads_of).sum::<u32>() > facts.cores {
        "Use no more threads than cores."
    } else {
        "Stop the other work, or give the load cores of its own."
    };
    Some(format!("{} {remedy}", evidence.join(" ")))
}

fn host_stopped(stopped: Nanos) -> Option<String> {
    (stopped > Nanos::ZERO).then(|| {
        format!(
            "The host kept iodyno from running for {stopped}. That time is in these latencies and rates, and is not the \
             drive's; run it again without stopping it."
        )
    })
}

/// Each stream alone, since a limit on a slow one is not the less false for a fast one beside it.
fn unwritten_in_any(
    facts: &TargetFacts,
    streams: &[Stream],
    totals: &Totals,
    used_bytes: Option<Bytes>,
) -> Option<String> {
    streams.iter().zip(&totals.streams).find_map(|(stream, tally)| {
        let region_bytes = stream.size.map_or(facts.region_bytes, |size| size.of(facts.region_bytes));
        unwritten(facts, streams, tally, region_bytes, used_bytes)
    })
}

fn unwritten(
    facts: &TargetFacts,
    streams: &[Stream],
    tally: &StreamStats,
    region_bytes: Bytes,
    used_bytes: Option<Bytes>,
) -> Option<String> {
    // In a file without holes, zeros were written like any other data.
    if facts.has_holes == Some(false) || tally.sampled == 0 {
        return None;
    }
    let blank_share = tally.blank_share();
    let blank = format!("{:.0}% of the blocks sampled read as zeros or as ones", blank_share * 100.0);
    let warn = |evidence: String| {
        format!(
            "Reads of empty blocks look far too fast; {evidence}. Write the region first, as `--precondition full` or a sequential writer does."
        )
    };
    if tally.has_many_blank_reads() && streams.iter().any(Stream::trims) {
        return Some(format!(
            "{blank}, as trimmed ones do. Reads of those do not reach the media, so they look far too fast; give the \
             reads and the trims each an offset and a size of their own, and write the region first."
        ));
    }
    let (Some(used), false) = (used_bytes, facts.is_file) else {
        return tally.has_many_blank_reads().then(|| warn(blank));
    };
    let region = region_bytes.0 as f64;
    let surely_unwritten = 1.0 - used.0 as f64 / region;
    let possibly_unwritten = facts.drive_bytes.0.saturating_sub(used.0) as f64 / region;
    let count = format!("the drive says that {used} of its {} is in use", facts.drive_bytes);
    if blank_share.min(possibly_unwritten) > StreamStats::BLANK_SHARE {
        Some(warn(format!("{blank}, and {count}")))
    } else if facts.is_mapped && surely_unwritten > StreamStats::BLANK_SHARE {
        Some(warn(format!("the region is {region_bytes}, and {count}")))
    } else {
        None
    }
}

fn cached(
    facts: &TargetFacts,
    streams: &[Stream],
    all: &StreamStats,
    observed: &Observations,
) -> Option<String> {
    if !streams.is_empty()
        && let Some(kind) = &facts.memory_backed
    {
        return Some(format!(
            "The file system ({kind}) answers from memory, so this measures memory and not a drive; use a device, or ext4 or XFS."
        ));
    }
    // A write that is made durable before the next has reached the drive, whatever it went through.
    let is_durable = |stream: &Stream| {
        !stream.reads() && (stream.has_durable_writes() || stream.flush.is_some_and(|flush| flush.every == 1))
    };
    if streams.iter().any(|stream| stream.buffered && stream.moves_data() && !is_durable(stream)) {
        return Some("Buffered I/O goes through the page cache, so this measures memory as much as the drive; use direct I/O to measure the drive.".into());
    }
    if streams.iter().any(|stream| stream.writes() && !is_durable(stream)) {
        if facts.journals_data {
            return Some("The file system has data=journal, so even direct writes go into the page cache, and this measures memory; mount it without that, or use a device.".into());
        }
        let written = &all.operations.write;
        let share = observed.served.map_or(1.0, |served| served.write.bytes as f64 / written.bytes as f64);
        if written.ios() >= 100 && share < 0.5 {
            return Some(format!(
                "Only {:.0}% of the bytes written reached the drive, so a cache or compression is flattering the figures; use the device itself.",
                share * 100.0
            ));
        }
    }
    let share = observed.served?.read.bytes as f64 / all.operations.read.bytes as f64;
    (all.operations.read.ios() >= 100 && share < 0.5).then(|| {
        format!("Only {:.0}% of the bytes read came from the drive, so a cache is flattering the figures; use the device itself.", share * 100.0)
    })
}

pub fn is_out_of_cpu(cpu_time: Nanos, span: Nanos, threads: u32) -> bool {
    cpu_time.as_secs() / span.as_secs() / f64::from(threads) > THREAD_BUSY_SHARE
}

fn cpu_bound(facts: &TargetFacts, streams: &[Stream], totals: &Totals) -> Option<String> {
    let is_busy = |(stream, tally): (&Stream, &StreamStats)| {
        let threads = stream.workers(facts.thread_per_io);
        let present = totals.span - tally.absent;
        present >= LONG_ENOUGH && is_out_of_cpu(tally.cpu_time, present, threads)
    };
    let host_is_full = totals.cores() > HOST_BUSY_SHARE * f64::from(facts.cores);
    let is_bound = host_is_full || streams.iter().zip(&totals.streams).any(is_busy);
    if totals.span < LONG_ENOUGH || streams.is_empty() || !is_bound {
        return None;
    }
    let remedy = if host_is_full {
        "more threads need more cores than this run may use"
    } else if streams.iter().zip(&totals.streams).any(|each| each.0.adds_threads && is_busy(each)) {
        "its trial added no more threads, so give --threads a number"
    } else {
        "use more threads, as --threads auto does"
    };
    let cores = show::digits3(totals.cores());
    Some(format!(
        "The load generator was out of CPU ({cores} cores busy), so the drive may be faster than this shows; {remedy}."
    ))
}

fn behind_rate(streams: &[Stream], totals: &Totals, is_drives_doing: bool) -> Option<String> {
    let missed = MissedLoad::within(streams, totals)?;
    let dial = if matches!(missed.shortfall, Shortfall::Lag(_)) { "speed" } else { "rate" };
    let lead = if is_drives_doing {
        format!("The {dial} is more than the drive can do at this depth")
    } else {
        "The load was not carried".into()
    };
    let seems_bandwidth = streams.iter().any(|stream| stream.rate_iops() >= Some(2e7));
    Some(format!(
        "{lead}: {missed}. So I/Os queued up, which latency from the due time shows and latency from submission hides; \
         lower the {dial}, or raise the QD ceiling or the threads.{}",
        if seems_bandwidth { " A bandwidth is written like 100MB/s." } else { "" }
    ))
}

/// For a segment that was open when its run was cut off. `recorded` are its warnings from a little before.
pub fn of_cut_segment(
    facts: &TargetFacts,
    recorded: &[Warning],
    streams: &[Stream],
    end: &SegmentEnd,
) -> Vec<Warning> {
    let mut warnings = recorded.to_vec();
    if recorded.iter().all(|warning| warning.code != WarningCode::Unwritten)
        && let Some(message) = unwritten_in_any(facts, streams, &end.totals, None)
    {
        warnings.push(Warning { code: WarningCode::Unwritten, message });
    }
    warnings.retain(|warning| warning.code != WarningCode::BehindRate);
    if let Some(message) = behind_rate(streams, &end.totals, false) {
        warnings.push(Warning { code: WarningCode::BehindRate, message });
    }
    if !streams.is_empty() {
        let message = "The run was cut off, and what became of the I/Os in flight is unknown, so they are in no figure.";
        warnings.push(Warning { code: WarningCode::UnfinishedIos, message: message.into() });
    }
    warnings
}

fn shallow(stream: &Stream, tally: &StreamStats, span: Nanos, streams: usize) -> Option<String> {
    let asked = f64::from(stream.depth());
    let span = span - tally.absent;
    let achieved = tally.depth_time.over(span);
    let is_held_back = stream.is_held_back();
    let may_end_early = streams > 1 && stream.comes_to_an_end();
    let full_tilt = !is_held_back && !may_end_early;
    (full_tilt && span >= LONG_ENOUGH && tally.ios() > 0 && achieved < asked * DEPTH_REACHED).then(|| {
        let (why, remedy) = if tally.ios() as f64 > asked * 50.0 {
            ("they completed faster than they could be issued", "Use more threads")
        } else {
            ("much of the time went on filling and emptying it", "Run it for longer, or lower the depth")
        };
        format!(
            "The queue held {} I/Os on average, not {asked}, as {why}; these figures are for that lower depth. {remedy}.",
            show::digits3(achieved)
        )
    })
}

fn foreign_io(
    facts: &TargetFacts,
    streams: &[Stream],
    totals: &Totals,
    observed: &Observations,
) -> Option<String> {
    if totals.span < LONG_ENOUGH {
        return None;
    }
    let (kernel, ours) = observed.compared?;
    let discernible = Discernible::under(streams, facts);
    // The kernel splits our large I/Os, so its count alone proves nothing: there must be bytes to spare as well.
    let least_io = if streams.iter().any(|stream| stream.block > Bytes::kib(4)) { 4096 } else { 512 };
    let excess = |kernel: crate::sys::OperationCounters, IoCount { ios, bytes }| {
        (kernel.ios + kernel.merged).saturating_sub(ios).min(kernel.bytes.saturating_sub(bytes) / least_io)
    };
    let foreign = totals.per_second(
        excess(kernel.read, ours.0.read)
            + if discernible.writes { excess(kernel.write, ours.0.write) } else { 0 },
    );
    (discernible.reads && foreign > FOREIGN_IOPS && foreign > totals.iops() * FOREIGN_SHARE).then(|| {
        format!(
            "Something else did about {} IOPS on this drive, which takes from these figures and adds to their tail; \
             stop it, or find it with `iodyno watch`.",
            show::count(foreign)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::DepthTime;
    use crate::testing::{histogram, stream};

    /// Ten seconds of 1,000 reads a second at QD 8, on a quiet machine.
    fn codes(
        settings: &str,
        change: impl FnOnce(&mut TargetFacts, &mut StreamStats, &mut Observations),
    ) -> Vec<WarningCode> {
        let mut facts = TargetFacts { cores: 8, ..TargetFacts::default() };
        let mut tally = StreamStats::default();
        tally.operations.read.latency = histogram([8_000_000; 10_000]);
        tally.operations.read.bytes = 40_960_000;
        tally.depth_time = DepthTime::of(Nanos::secs(79));
        tally.cpu_time = Nanos::secs(8);
        tally.sampled = 1600;
        let served = Some(kernel(10_000, 40_960_000));
        let mut observed = Observations {
            served,
            compared: served.zip(Some(OwnTraffic(PerOperation {
                trim: IoCount::default(),
                read: IoCount { ios: 10_000, bytes: 40_960_000 },
                write: IoCount::default(),
            }))),
            ..Observations::default()
        };
        change(&mut facts, &mut tally, &mut observed);
        let totals = Totals { span: Nanos::secs(10), streams: vec![tally], ..Totals::default() };
        assess(&facts, &[stream(&format!("qd 8, {settings}"))], &totals, &observed)
            .iter()
            .map(|warning| warning.code)
            .collect()
    }

    fn cap(share: f64) -> Option<Cap> {
        Some(Cap { limit: "a limit", share })
    }

    fn limit_transfers(facts: &mut TargetFacts) {
        let bytes = Bytes::kib(128);
        facts.transfer_limit = Some(TransferLimit { queue: "nvme0n1".into(), bytes, hardware_bytes: bytes });
    }

    #[test]
    fn the_drives_own_count_tells_written_zeros_from_nothing_and_noise_from_data() {
        let warns = |blank, is_mapped, used_gib: Option<u64>| {
            let codes = codes("", |facts, tally, observed| {
                facts.drive_bytes = Bytes::gib(100);
                facts.region_bytes = Bytes::gib(100);
                facts.is_mapped = is_mapped;
                tally.blank = blank;
                observed.used_bytes = used_gib.map(Bytes::gib);
            });
            codes == [WarningCode::Unwritten]
        };
        assert_eq!(
            [None, Some(10), Some(99)].map(|used| warns(1600, false, used)),
            [true, true, false],
            "zeros"
        );
        assert_eq!(
            [None, Some(10), Some(99)].map(|used| warns(0, true, used)),
            [false, true, false],
            "dm-crypt"
        );
    }

    fn kernel(ios: u64, bytes: u64) -> KernelCounters {
        KernelCounters::parse(&[format!("{ios} 0 {}", bytes / 512)]).unwrap()
    }

    fn others(observed: &mut Observations, ios: u64, bytes: u64) {
        observed.compared.as_mut().unwrap().0 = kernel(10_000 + ios, 40_960_000 + bytes);
    }

    #[test]
    fn each_warning_is_raised_alone_by_its_cause() {
        assert_eq!(codes("", |_, tally, _| tally.blank = 800), [WarningCode::Unwritten]);
        assert_eq!(codes("buffered on", |_, _, _| ()), [WarningCode::Cached]);
        assert_eq!(
            codes("", |facts, _, _| facts.memory_backed = Some("tmpfs".into())),
            [WarningCode::Cached]
        );
        assert_eq!(
            codes("", |_, _, observed| observed.served = Some(kernel(10, 40_960))),
            [WarningCode::Cached]
        );
        assert_eq!(codes("", |_, tally, _| tally.cpu_time = Nanos::millis(9800)), [WarningCode::CpuBound]);
        assert_eq!(codes("rate 1020", |_, tally, _| tally.due_ios = 10_200), [WarningCode::BehindRate]);
        assert_eq!(codes("qd 32", |_, _, _| ()), [WarningCode::QdNotReached]);
        assert_eq!(codes("qd 4096", |_, _, _| ()), [WarningCode::QdNotReached]);
        assert_eq!(
            codes("", |_, _, observed| observed.disturbances.core_wait = Nanos::secs(5)),
            [WarningCode::HostBusy]
        );
        assert_eq!(
            codes("", |_, _, observed| observed.disturbances.stolen = Nanos::secs(5)),
            [WarningCode::HostBusy]
        );
        assert_eq!(
            codes("", |_, _, observed| observed.disturbances.ios_held_by_host = 200),
            [WarningCode::HostBusy]
        );
        assert_eq!(codes("read 50", |facts, _, _| facts.copies_on_write = true), [WarningCode::CopyOnWrite]);
        assert_eq!(codes("read 50", |facts, _, _| facts.journals_data = true), [WarningCode::Cached]);
        assert_eq!(
            codes("read 50", |_, tally, _| tally.operations.write = tally.operations.read.clone()),
            [WarningCode::Cached]
        );
        assert_eq!(codes("", |_, _, observed| others(observed, 600, 600 * 4096)), [WarningCode::ForeignIo]);
        assert_eq!(
            codes("", |facts, _, _| facts.scheduler = Some(("sda".into(), "bfq".into()))),
            [WarningCode::Scheduler]
        );
        assert_eq!(
            codes("", |_, _, observed| observed.host_stopped = Nanos::SECOND),
            [WarningCode::HostBusy]
        );
        assert_eq!(
            codes("", |_, _, observed| observed.heat = Some(HeatSign::OverWarning)),
            [WarningCode::Throttled]
        );
        assert_eq!(codes("", |_, _, observed| observed.cap = cap(0.2)), [WarningCode::Capped]);
        assert_eq!(codes("bs 4k/90:256k/10", |facts, _, _| limit_transfers(facts)), [WarningCode::Split]);
        assert_eq!(codes("", |_, _, observed| observed.critical_warning = 4), [WarningCode::CriticalWarning]);
        assert_eq!(codes("", |_, _, observed| observed.unprepared = true), [WarningCode::NotPreconditioned]);
    }

    #[test]
    fn near_misses_raise_nothing() {
        assert_eq!(codes("", |_, _, _| ()), []);
        assert_eq!(codes("read 0, buffered on, fdatasync 1", |_, _, _| ()), [], "each write is durable");
        assert_eq!(
            codes("", |_, _, observed| observed.disturbances.ios_held_by_host = 50),
            [],
            "too few to move p99"
        );
        assert_eq!(
            codes("", |_, _, observed| observed.disturbances.core_wait = Nanos::millis(500)),
            [],
            "one bad second in ten"
        );
        assert_eq!(
            codes("rate 1000", |_, _, observed| observed.disturbances.core_wait = Nanos::secs(2)),
            [],
            "200 µs for each I/O of 8 ms"
        );
        assert_eq!(codes("bs 128k", |facts, _, _| limit_transfers(facts)), []);
        assert_eq!(codes("", |_, _, observed| observed.cap = cap(0.005)), []);
        assert_eq!(
            codes("", |facts, tally, _| {
                facts.has_holes = Some(false);
                tally.blank = 1600;
            }),
            [],
            "a file of zeros"
        );
        assert_eq!(codes("rate 1005, qd 256", |_, _, _| ()), [], "with a rate the depth is only a ceiling");
        assert_eq!(codes("rate 1030, arrivals poisson", |_, _, _| ()), [], "within chance");
        assert_eq!(codes("", |_, _, observed| others(observed, 450, 450 * 4096)), [], "under 5%");
        assert_eq!(codes("", |_, _, observed| others(observed, 70_000, 0)), [], "our own I/Os, split");
        assert_eq!(
            codes("threads 2", |_, tally, _| tally.cpu_time = Nanos::millis(9800)),
            [],
            "half a core each"
        );
    }
}
