//! I/Os in a few bytes each, as a session's table `capture` holds them.
//!
//! A row's `data` begins with a byte u, and its offsets and sizes are in units of 2^u bytes. Each I/O is then three
//! unsigned LEB128 integers: the microseconds since the one before, or since `start_ns`; 8 × its size + its kind; and its
//! offset. The kinds from 0 are read, write, trim, flush, durable write and fsync.

use super::TracedIo;
use crate::load::{IoKind, Operation};
use crate::record::PackedIos;
use crate::stats::varint;
use crate::units::Nanos;

const MICROSECOND: u64 = 1000;
const KIND_BITS: u32 = 3;
const LARGEST_UNIT_BITS: u32 = 20;
/// Each kind, and whether it is durable, in the order of their numbers.
const KINDS: [(IoKind, bool); 6] = [
    (IoKind::Data(Operation::Read), false),
    (IoKind::Data(Operation::Write), false),
    (IoKind::Data(Operation::Trim), false),
    (IoKind::Flush, false),
    (IoKind::Data(Operation::Write), true),
    (IoKind::Flush, true),
];

/// `ios` are in order of time, which is kept to the microsecond.
pub fn pack(ios: &[TracedIo]) -> PackedIos {
    let mut all_bits = 0;
    for io in ios {
        all_bits |= io.offset | u64::from(io.len);
    }
    let unit_bits = all_bits.trailing_zeros().min(LARGEST_UNIT_BITS);
    let start_us = ios.first().map_or(0, |first| first.at.0 / MICROSECOND);
    let mut data = vec![unit_bits as u8];
    let mut last_us = start_us;
    for io in ios {
        let at_us = (io.at.0 / MICROSECOND).max(last_us);
        let kind = KINDS.iter().position(|known| *known == (io.kind, io.is_durable)).unwrap_or_default();
        varint::put(&mut data, at_us - last_us);
        varint::put(&mut data, u64::from(io.len >> unit_bits) << KIND_BITS | kind as u64);
        varint::put(&mut data, io.offset >> unit_bits);
        last_us = at_us;
    }
    PackedIos { start: Nanos::micros(start_us), count: ios.len() as u64, data }
}

/// `None` if they are damaged.
pub fn unpack(packed: &PackedIos) -> Option<Vec<TracedIo>> {
    let (&unit_bits, mut bytes) = packed.data.split_first()?;
    let unit = 1u64.checked_shl(unit_bits.into())?;
    let mut at = packed.start;
    let mut ios = Vec::with_capacity(bytes.len() / 3);
    while !bytes.is_empty() {
        let gap_us: u64 = varint::take(&mut bytes)?;
        let size_and_kind: u64 = varint::take(&mut bytes)?;
        let offset_units: u64 = varint::take(&mut bytes)?;
        at = Nanos(at.0.checked_add(gap_us.checked_mul(MICROSECOND)?)?);
        let &(kind, is_durable) = KINDS.get((size_and_kind % (1 << KIND_BITS)) as usize)?;
        let len = (size_and_kind >> KIND_BITS).checked_mul(unit)?.try_into().ok()?;
        ios.push(TracedIo { at, kind, is_durable, offset: offset_units.checked_mul(unit)?, len });
    }
    (ios.len() as u64 == packed.count).then_some(ios)
}
