//! The kernel's own count of a device's I/O, as its Documentation/block/stat describes it.

use super::BlockDevice;
use crate::units::Nanos;
use std::cell::RefCell;

/// Writes seem to be of one size if their mean is within about 2% of a power of two.
const ONE_SIZE: f64 = 0.03;
/// Of the mean size of a sample of writes.
const SAMPLE_ERROR: f64 = 0.1;

/// In bytes, of the writes that were timed of late.
#[derive(Clone, Copy, Debug)]
pub enum WriteSize {
    Always(u64),
    Mean(f64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OperationCounters {
    pub ios: u64,
    /// I/Os that were joined to another, and so are missing from `ios`.
    pub merged: u64,
    pub bytes: u64,
    /// Kept in 32 bits of milliseconds, so it wraps.
    time_ms: u32,
}

impl OperationCounters {
    pub fn time(&self) -> Nanos {
        Nanos::millis(self.time_ms.into())
    }

    fn since(&self, earlier: &Self) -> Self {
        Self {
            ios: self.ios.saturating_sub(earlier.ios),
            merged: self.merged.saturating_sub(earlier.merged),
            bytes: self.bytes.saturating_sub(earlier.bytes),
            time_ms: if self.ios < earlier.ios { 0 } else { self.time_ms.wrapping_sub(earlier.time_ms) },
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelCounters {
    pub read: OperationCounters,
    pub write: OperationCounters,
    pub discard: OperationCounters,
    pub flush: OperationCounters,
    pub in_flight: u64,
}

impl KernelCounters {
    /// Sums one line for each path. Sectors here are always 512 bytes.
    pub fn parse(lines: &[String]) -> Option<Self> {
        let mut fields = [0u64; 17];
        for line in lines {
            for (sum, field) in fields.iter_mut().zip(line.split_whitespace()) {
                *sum = sum.wrapping_add(field.parse().ok()?);
            }
        }
        let at = |first: usize| OperationCounters {
            ios: fields[first],
            merged: fields[first + 1],
            bytes: fields[first + 2].saturating_mul(512),
            time_ms: fields[first + 3] as u32,
        };
        let flush =
            OperationCounters { ios: fields[15], time_ms: fields[16] as u32, ..OperationCounters::default() };
        Some(Self { read: at(0), write: at(4), discard: at(11), flush, in_flight: fields[8] })
    }

    /// The kernel counts a request that only asks for a flush as a write too, of no bytes. Where there are about as
    /// many flushes as writes, they came with the writes' own data instead, as on a drive with no FUA.
    /// That is an estimate, in place of which the size of the writes decides if it has been seen.
    pub fn data_writes(&self, seen_size: Option<WriteSize>) -> OperationCounters {
        let Self { write, flush, .. } = *self;
        if write.bytes == 0 {
            return OperationCounters::default();
        }
        let without = |empty: u64| {
            let their_ms = u64::from(flush.time_ms) * empty / flush.ios.max(1);
            OperationCounters {
                ios: write.ios - empty,
                time_ms: write.time_ms.saturating_sub(their_ms as u32),
                ..write
            }
        };
        match seen_size {
            Some(WriteSize::Always(size))
                if write.bytes.is_multiple_of(size)
                    && let Some(empty) = write.ios.checked_sub(write.bytes / size)
                    && flush.ios > 0 =>
            {
                return without(empty);
            }
            Some(WriteSize::Mean(size)) => {
                let with_data = (write.bytes as f64 / size).round().max(1.0) as u64;
                let empty = write.ios.saturating_sub(with_data);
                // Several may share one flush, which is believed only where the sample cannot be so far off.
                let is_beyond_doubt = flush.ios > 0 && empty as f64 > write.ios as f64 * SAMPLE_ERROR;
                return without(if is_beyond_doubt { empty } else { empty.min(flush.ios) });
            }
            _ => {}
        }
        if write.ios < flush.ios + flush.ios.div_ceil(2) {
            return write;
        }
        // Such flushes are fewer where several writes share one, and then only the size of a write tells.
        let misfit = |ios: u64| {
            let doublings = (write.bytes as f64 / ios as f64).log2();
            (doublings - doublings.round()).abs()
        };
        if misfit(write.ios) < ONE_SIZE.min(misfit(write.ios - flush.ios)) {
            return write;
        }
        without(flush.ios)
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            read: self.read.since(&earlier.read),
            write: self.write.since(&earlier.write),
            discard: self.discard.since(&earlier.discard),
            flush: self.flush.since(&earlier.flush),
            in_flight: self.in_flight,
        }
    }
}

#[derive(Clone, Debug)]
pub struct CounterSource {
    /// Each with its last line, so that the sum does not fall when one path of several goes.
    blocks: Vec<(BlockDevice, RefCell<String>)>,
    /// The drives below, for a partition or a stacked device, which has no count of flushes.
    flushed: Vec<Self>,
    /// Its disk, with the number that the kernel gave to what was in it at first.
    attachment: (BlockDevice, Option<u64>),
}

fn attachment_of(block: &BlockDevice) -> (BlockDevice, Option<u64>) {
    (block.disk(), block.disk().number("diskseq"))
}

/// Until Linux 6.5, device mapper counted whatever its `iostats` switch said.
fn stacks_always_count() -> bool {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    release.split('.').take(2).map(|number| number.parse().unwrap_or(0)).lt([6u32, 5])
}

impl CounterSource {
    /// One that counts nothing, and still shows whether the device is there.
    pub fn of_uncounted(block: &BlockDevice) -> Self {
        Self {
            blocks: vec![(block.clone(), RefCell::default())],
            flushed: Vec::new(),
            attachment: attachment_of(block),
        }
    }

    /// `None` where the kernel keeps no count.
    pub fn of(block: &BlockDevice) -> Option<Self> {
        if block.is_multipath_partition() {
            return None;
        }
        // Older kernels count a multipath namespace's I/O only on its paths.
        let blocks = block.queues();
        let counts = |disk: BlockDevice| {
            disk.number("queue/iostats") != Some(0)
                || (!disk.linked("slaves").is_empty() && stacks_always_count())
        };
        blocks.iter().map(BlockDevice::disk).all(counts).then(|| Self {
            blocks: blocks.into_iter().map(|block| (block, RefCell::default())).collect(),
            flushed: block.drives().iter().filter(|drive| *drive != block).filter_map(Self::of).collect(),
            attachment: attachment_of(block),
        })
    }

    /// A loop device or a card reader keeps its counters when its file or its card is taken away.
    pub fn is_detached(&self) -> bool {
        self.blocks.iter().all(|(block, _)| block.number("size") == Some(0))
    }

    /// Whether it has had another file or card put in it.
    pub fn is_replaced(&self) -> bool {
        let (disk, at_first) = &self.attachment;
        disk.number("diskseq") != *at_first && !self.is_detached()
    }

    /// `None` once the device has gone.
    pub fn read(&self) -> Option<KernelCounters> {
        let present =
            self.blocks.iter().filter_map(|(block, last)| Some(last.replace(block.get("stat")?))).count();
        let lines: Vec<String> = self.blocks.iter().map(|(_, last)| last.borrow().clone()).collect();
        if present == 0 {
            return None;
        }
        let mut counters = KernelCounters::parse(&lines)?;
        for below in self.flushed.iter().filter_map(Self::read) {
            counters.flush.ios += below.flush.ios;
            counters.flush.time_ms = counters.flush.time_ms.wrapping_add(below.flush.time_ms);
        }
        Some(counters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_has_its_disks_flushes_and_a_lost_path_keeps_its_count() {
        let root = tempfile::tempdir().unwrap();
        let block = |name: &str, stat: &str| {
            std::fs::create_dir(root.path().join(name)).unwrap();
            std::fs::write(root.path().join(name).join("stat"), stat).unwrap();
            BlockDevice::at(root.path().join(name)).unwrap()
        };
        let disk = block("sda", "9 0 0 0 0 0 0 0 0 0 0 0 0 0 0 7 3");
        let part = block("sda/sda1", "4 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0");
        std::fs::write(part.file("partition"), "1").unwrap();
        let counted = CounterSource::of(&part).unwrap().read().unwrap();
        assert_eq!((counted.read.ios, counted.flush.ios), (4, 7));

        let blocks = [disk, part.clone()].map(|path| (path, RefCell::default())).into();
        let paths = CounterSource { blocks, flushed: Vec::new(), attachment: attachment_of(&part) };
        assert_eq!(paths.read().unwrap().read.ios, 13);
        std::fs::remove_file(part.file("stat")).unwrap();
        assert_eq!(paths.read().unwrap().read.ios, 13);
    }

    #[test]
    fn flushes_are_taken_off_the_writes_only_where_they_were_counted_as_such() {
        let writes = |counted: u64, flushes: u64| {
            let line = format!("0 0 0 0 {counted} 0 24000 0 0 0 0 0 0 0 0 {flushes} 0");
            KernelCounters::parse(&[line]).unwrap().data_writes(None).ios
        };
        assert_eq!([writes(3400, 400), writes(6000, 3000), writes(3000, 400), writes(3000, 3000)], [3000; 4]);
        let half_are_empty =
            KernelCounters::parse(&["0 0 0 0 1500 0 9600 0 0 0 0 0 0 0 0 600 0".into()]).unwrap();
        assert_eq!(half_are_empty.data_writes(Some(WriteSize::Always(4096))).ios, 1200);
        let by_mean =
            [4000.0, 100.0, 8192.0].map(|size| half_are_empty.data_writes(Some(WriteSize::Mean(size))).ios);
        assert_eq!(by_mean, [1229, 1500, 600]);
    }

    #[test]
    fn times_survive_the_wrap_at_32_bits() {
        let read = |line: &str| KernelCounters::parse(&[line.to_owned()]).unwrap();
        let before = read("10 1 80 4294967290 0 0 0 0 0 0 0 0 0 0 0 0 0");
        let grown = read("30 2 240 4 5 0 8 1 3 0 0 7 0 64 2 9 6").since(&before);
        assert_eq!((grown.read.ios, grown.read.bytes, grown.read.time()), (20, 81_920, Nanos::millis(10)));
        assert_eq!((grown.write.ios, grown.in_flight, grown.discard.ios, grown.flush.ios), (5, 3, 7, 9));
    }
}
