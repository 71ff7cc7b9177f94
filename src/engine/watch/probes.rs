//! The block tracepoints of one device, on every processor, read as one list in order of time.

use crate::record::WatchSource;
use crate::sys::perf::{PerfEvent, PerfRing, Sample};
use crate::sys::tracepoint::{Field, Tracefs};
use crate::sys::{self, BlockDevice};
use crate::trace::requests::{BlockEvent, RequestFlags, SECTOR, Stage};
use crate::units::{Nanos, text};
use anyhow::{Context, Result, anyhow, ensure};
use std::io;
use std::ops::Range;
use std::time::Instant;

/// For all processors together, and the least and the most for one. An event takes about 100 bytes.
const RING_BYTES: usize = 64 << 20;
const RING_BYTES_EACH: (usize, usize) = (512 << 10, 16 << 20);

/// For several devices. Each also takes a little time from the I/O of the others.
const MOST_RING_BYTES: usize = 256 << 20;
const MOST_DEVICES: usize = 24;

/// A million events, which is as many as one processor can make.
const MOST_BYTES_A_SECOND: f64 = 100e6;
const LONGEST_READ_INTERVAL: Nanos = Nanos::millis(20);

/// The issue comes first, and the completion last.
const OF_REQUESTS: &[(&str, Stage)] = &[
    ("block_rq_issue", Stage::Issued),
    ("block_rq_requeue", Stage::Requeued),
    ("block_rq_complete", Stage::Completed),
];
/// Device mapper and md have no requests. To them an I/O is issued when it is queued.
const OF_BIOS: &[(&str, Stage)] =
    &[("block_bio_queue", Stage::Issued), ("block_bio_complete", Stage::Completed)];

pub type ThreadName = [u8; 16];

#[derive(Clone, Copy)]
pub struct SeenEvent {
    pub event: BlockEvent,
    /// These two mean something only for an issue.
    pub pid: u32,
    pub thread: ThreadName,
    /// Of one that failed.
    pub errno: i32,
}

/// Where one tracepoint keeps what is needed.
struct EventLayout {
    id: u64,
    stage: Stage,
    own_id: Field,
    device: Field,
    sector: Field,
    sectors: Field,
    letters: Field,
    /// Empty where it has none.
    thread: Field,
    error: Field,
}

impl EventLayout {
    fn read(tracefs: &Tracefs, name: &str, stage: Stage) -> Result<Self> {
        let tracepoint =
            tracefs.tracepoint(&format!("block/{name}")).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => anyhow!("this kernel has no tracepoint {name}"),
                _ => explain(&error),
            })?;
        let field =
            |field| tracepoint.field(field).with_context(|| format!("this kernel's {name} has no {field}"));
        Ok(Self {
            id: tracepoint.id,
            stage,
            own_id: field("common_type")?,
            device: field("dev")?,
            sector: field("sector")?,
            sectors: field("nr_sector")?,
            letters: field("rwbs")?,
            thread: tracepoint.field("comm").unwrap_or_default(),
            error: tracepoint.field("error").unwrap_or_default(),
        })
    }
}

struct Decoder {
    layouts: Vec<EventLayout>,
    /// The monotonic clock when the session began.
    epoch: Nanos,
    /// Where a partition begins on its disk.
    first_sector: u64,
}

impl Decoder {
    #[inline]
    fn decode(&self, Sample { time, pid, event, .. }: Sample<'_>) -> Option<SeenEvent> {
        let layout = self.layouts.iter().find(|layout| layout.own_id.number(event) == layout.id)?;
        let errno = (layout.error.number(event) as i32).saturating_abs();
        let block_event = BlockEvent {
            at: time - self.epoch,
            stage: if errno != 0 { Stage::Failed } else { layout.stage },
            device: layout.device.number(event) as u32,
            flags: RequestFlags::parse(layout.letters.bytes(event)),
            offset: layout.sector.number(event).saturating_sub(self.first_sector).saturating_mul(SECTOR),
            len: (layout.sectors.number(event) as u32).saturating_mul(SECTOR as u32),
        };
        let thread = layout.thread.bytes(event).first_chunk().copied().unwrap_or_default();
        Some(SeenEvent { event: block_event, pid, thread, errno })
    }
}

/// Which events are switched on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listening {
    Nothing,
    Completions,
    Everything,
}

#[derive(Default)]
pub struct ProbeReading {
    /// In order of time.
    pub events: Vec<SeenEvent>,
    pub lost_events: u64,
    /// Events were lost after these, so that no request now in flight can be timed.
    pub has_gap: bool,
}

/// One processor's ring, and the completions that go to it. Some kernels count an event that they leave no sample of.
struct ProcessorRing {
    ring: PerfRing,
    /// Its place among [`BlockProbes::others`].
    completions: usize,
    heard: u64,
    dropped: u64,
}

pub struct BlockProbes {
    pub source: WatchSource,
    decoder: Decoder,
    epoch: Instant,
    issues: Vec<PerfEvent>,
    others: Vec<PerfEvent>,
    rings: Vec<ProcessorRing>,
    sharers: usize,
    listening: Listening,
    /// They came while the rings were being read, and another processor's may still go before them.
    too_recent: Vec<SeenEvent>,
    /// The latest time in which some ring was full.
    gap: Range<Nanos>,
}

fn ring_bytes(processors: usize) -> usize {
    (RING_BYTES / processors.next_power_of_two()).clamp(RING_BYTES_EACH.0, RING_BYTES_EACH.1)
}

/// One processor may have all the events, so the small rings of a large host are read more often.
fn read_interval(processors: usize) -> Nanos {
    Nanos::from_secs(ring_bytes(processors) as f64 / MOST_BYTES_A_SECOND / 2.0).min(LONGEST_READ_INTERVAL)
}

fn explain(error: &io::Error) -> anyhow::Error {
    match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) if rustix::process::geteuid().is_root() => {
            anyhow!("a security policy keeps the kernel's tracepoints from root, as in most containers")
        }
        Some(libc::EPERM | libc::EACCES) => anyhow!("the kernel's tracepoints need root; run it with sudo"),
        Some(libc::ENODEV | libc::ENOSYS | libc::ENOENT) => {
            anyhow!("this kernel has no tracing through perf")
        }
        _ => anyhow!("the kernel's tracepoints cannot be opened: {}", text::cause(error)),
    }
}

fn filter_for(block: &BlockDevice, queues: &[BlockDevice]) -> Result<(String, u64)> {
    let mut devices = Vec::new();
    for queue in queues {
        let number =
            queue.traced_number().with_context(|| format!("the kernel gives {} no number", queue.name()))?;
        devices.push(format!("dev == {number}"));
    }
    let mut filter = format!("({})", devices.join(" || "));
    if !block.is_partition() {
        return Ok((filter, 0));
    }
    let first = block.number("start").context("the kernel does not say where this partition begins")?;
    let end = first + block.size().0 / SECTOR;
    // A flush has no place, and so no partition.
    filter += &format!(" && (nr_sector == 0 || (sector >= {first} && sector < {end}))");
    Ok((filter, first))
}

impl BlockProbes {
    /// How many devices this host can time at once.
    pub fn most_at_once() -> usize {
        (MOST_RING_BYTES / RING_BYTES_EACH.0 / sys::online_cpus().len().max(1)).clamp(1, MOST_DEVICES)
    }

    /// So many devices share the memory for events. An error says why this one's I/Os cannot be timed.
    pub fn open(block: &BlockDevice, sharers: usize) -> Result<Self> {
        let queues = block.disk().queues();
        let has_requests = queues.iter().all(|queue| queue.file("mq").exists());
        let (source, tracepoints) =
            if has_requests { (WatchSource::Requests, OF_REQUESTS) } else { (WatchSource::Bios, OF_BIOS) };
        let tracefs = Tracefs::find().map_err(|error| explain(&error))?;
        let mut layouts = Vec::new();
        for (name, stage) in tracepoints {
            layouts.push(EventLayout::read(&tracefs, name, *stage)?);
        }
        let (filter, first_sector) = filter_for(block, &queues)?;
        let processors = sys::online_cpus();
        ensure!(!processors.is_empty(), "the kernel does not list its processors");
        sys::allow_most_descriptors();
        let mut probes = Self {
            source,
            decoder: Decoder { layouts, epoch: Nanos::ZERO, first_sector },
            epoch: Instant::now(),
            issues: Vec::new(),
            others: Vec::new(),
            rings: Vec::new(),
            sharers,
            listening: Listening::Nothing,
            too_recent: Vec::new(),
            gap: Nanos::ZERO..Nanos::ZERO,
        };
        let ring_bytes = ring_bytes(processors.len() * sharers);
        for processor in processors {
            probes.open_on(processor, &filter, ring_bytes).map_err(|error| explain(&error))?;
        }
        Ok(probes)
    }

    fn open_on(&mut self, processor: usize, filter: &str, ring_bytes: usize) -> io::Result<()> {
        let issue = PerfEvent::open(self.decoder.layouts[0].id, processor, filter)?;
        // Without the right to lock memory, only the least is given.
        let ring = PerfRing::map(&issue, ring_bytes).or_else(|_| PerfRing::map(&issue, RING_BYTES_EACH.0))?;
        for layout in &self.decoder.layouts[1..] {
            let other = PerfEvent::open(layout.id, processor, filter)?;
            other.share_ring_of(&issue)?;
            self.others.push(other);
        }
        self.rings.push(ProcessorRing { ring, completions: self.others.len() - 1, heard: 0, dropped: 0 });
        self.issues.push(issue);
        Ok(())
    }

    pub fn set_epoch(&mut self, epoch: Instant) {
        let monotonic = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        let now = Nanos::secs(monotonic.tv_sec as u64) + Nanos(monotonic.tv_nsec as u64);
        self.decoder.epoch = now - epoch.elapsed().into();
        self.epoch = epoch;
    }

    /// Those that have been heard, and are for the next reading.
    pub fn recent_events(&self) -> usize {
        self.too_recent.len()
    }

    pub fn recent_bytes(&self) -> u64 {
        self.too_recent.iter().map(|seen| u64::from(seen.event.len)).sum()
    }

    pub fn read_interval(&self) -> Nanos {
        read_interval(self.rings.len() * self.sharers)
    }

    pub fn listening(&self) -> Listening {
        self.listening
    }

    /// Completions are heard first and last, so that every issue that is heard has one.
    pub fn listen(&mut self, wanted: Listening) {
        let before = std::mem::replace(&mut self.listening, wanted);
        let switch = |events: &[PerfEvent], is_on| {
            for event in events {
                event.switch(is_on);
            }
        };
        if before == Listening::Nothing && wanted != before {
            switch(&self.others, true);
        }
        if (before == Listening::Everything) != (wanted == Listening::Everything) {
            switch(&self.issues, wanted == Listening::Everything);
        }
        if wanted == Listening::Nothing && wanted != before {
            switch(&self.others, false);
        }
    }

    /// As [`BlockProbes::read`], and then [`BlockProbes::dropped_completions`] has all up to `through`. A sample tells
    /// only of those before it on its processor.
    pub fn read_with_counts(&mut self, through: Nanos) -> ProbeReading {
        let count_of = |ring: &ProcessorRing| self.others[ring.completions].count().unwrap_or_default();
        let counts: Vec<u64> = self.rings.iter().map(count_of).collect();
        let reading = self.read(through);
        for (ring, count) in self.rings.iter_mut().zip(counts) {
            ring.dropped = count.saturating_sub(ring.heard).max(ring.dropped);
        }
        reading
    }

    pub fn dropped_completions(&self) -> u64 {
        self.rings.iter().map(|ring| ring.dropped).sum()
    }

    /// `through` is an instant that has passed. An issue is in its ring before its completion can happen, so none
    /// of the completions up to then lacks its issue.
    pub fn read(&mut self, through: Nanos) -> ProbeReading {
        let mut reading =
            ProbeReading { events: std::mem::take(&mut self.too_recent), ..ProbeReading::default() };
        let mut gap_start = Nanos::NEVER;
        for ProcessorRing { ring, heard, dropped, .. } in &mut self.rings {
            let mut latest = Nanos::ZERO;
            let drained = ring.drain(|sample| {
                let count = sample.count;
                if let Some(seen) = self.decoder.decode(sample) {
                    if matches!(seen.event.stage, Stage::Completed | Stage::Failed) {
                        *heard += 1;
                        *dropped = count.saturating_sub(*heard).max(*dropped);
                    }
                    latest = seen.event.at;
                    reading.events.push(seen);
                }
            });
            reading.lost_events += drained.lost_events;
            reading.has_gap |= drained.was_full || drained.lost_events > 0;
            if drained.was_full {
                gap_start = gap_start.min(latest);
            }
        }
        let earlier_gap = self.gap.clone();
        if gap_start < Nanos::NEVER {
            self.gap = gap_start..self.epoch.elapsed().into();
        }
        let heard = reading.events.len();
        // In a gap, the other processors' events have no partners.
        reading
            .events
            .retain(|seen| !earlier_gap.contains(&seen.event.at) && !self.gap.contains(&seen.event.at));
        reading.lost_events += (heard - reading.events.len()) as u64;
        reading.events.sort_by_key(|seen| seen.event.at);
        self.too_recent =
            reading.events.split_off(reading.events.partition_point(|seen| seen.event.at <= through));
        reading
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_holds_one_busy_processors_events_on_a_host_of_any_size() {
        for processors in [1, 2, 96, 256] {
            let events_held = ring_bytes(processors) as f64 / 100.0;
            assert!(events_held > 1e6 * read_interval(processors).as_secs());
            assert!(
                ring_bytes(processors).is_power_of_two() && ring_bytes(processors) * processors <= 128 << 20
            );
        }
    }
}
