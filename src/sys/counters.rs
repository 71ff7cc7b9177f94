//! The kernel's own count of a device's I/O, as its Documentation/block/stat describes it.

use super::Block;
use crate::units::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Direction {
    pub ios: u64,
    /// I/Os that were joined to another, and so are missing from `ios`.
    pub merged: u64,
    pub bytes: u64,
    /// Kept in 32 bits of milliseconds, so it wraps.
    time_ms: u32,
}

impl Direction {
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
pub struct Counters {
    pub read: Direction,
    pub write: Direction,
    pub discard: Direction,
    pub flush: Direction,
    pub in_flight: u64,
}

impl Counters {
    /// Sums one line for each path. Sectors here are always 512 bytes.
    pub fn parse(lines: &[String]) -> Option<Self> {
        let mut fields = [0u64; 17];
        for line in lines {
            for (sum, field) in fields.iter_mut().zip(line.split_whitespace()) {
                *sum = sum.wrapping_add(field.parse().ok()?);
            }
        }
        let at = |first: usize| Direction {
            ios: fields[first],
            merged: fields[first + 1],
            bytes: fields[first + 2].saturating_mul(512),
            time_ms: fields[first + 3] as u32,
        };
        let flush = Direction { ios: fields[15], time_ms: fields[16] as u32, ..Direction::default() };
        Some(Self { read: at(0), write: at(4), discard: at(11), flush, in_flight: fields[8] })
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
pub struct CounterSource(Vec<Block>);

impl CounterSource {
    /// `None` where the kernel keeps no count.
    pub fn of(block: &Block) -> Option<Self> {
        // Older kernels count a multipath namespace's I/O only on its paths.
        let paths = block.paths();
        let blocks = if paths.is_empty() { vec![block.clone()] } else { paths };
        // Stacked devices count whatever this switch says.
        let counts =
            |b: &Block| b.disk().number("queue/iostats") != Some(0) || !b.disk().linked("slaves").is_empty();
        blocks.iter().all(counts).then_some(Self(blocks))
    }

    /// `None` once the device has gone.
    pub fn read(&self) -> Option<Counters> {
        // One path of several may go while the namespace stays.
        let lines: Vec<String> = self.0.iter().filter_map(|block| block.get("stat")).collect();
        Counters::parse(&lines).filter(|_| !lines.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_survive_the_wrap_at_32_bits() {
        let read = |line: &str| Counters::parse(&[line.to_owned()]).unwrap();
        let before = read("10 1 80 4294967290 0 0 0 0 0 0 0 0 0 0 0 0 0");
        let grown = read("30 2 240 4 5 0 8 1 3 0 0 7 0 64 2 9 6").since(&before);
        assert_eq!((grown.read.ios, grown.read.bytes, grown.read.time()), (20, 81_920, Nanos::millis(10)));
        assert_eq!((grown.write.ios, grown.in_flight, grown.discard.ios, grown.flush.ios), (5, 3, 7, 9));
    }
}
