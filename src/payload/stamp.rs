//! The header on each 512 bytes of a verified write, so that a read of any size can be checked.

use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use xxhash_rust::xxh3::xxh3_64;

pub const UNIT: usize = 512;
const MAGIC: u64 = u64::from_le_bytes(*b"iodyno\0\x01");

/// Set beside a unit's offset where its write began before it, and where that went on after it.
const JOINS_PREVIOUS: u64 = 1 << 63;
const JOINS_NEXT: u64 = 1 << 62;

/// The header's little-endian words. The checksum covers all that follows it.
#[derive(Clone, Copy)]
enum StampField {
    Checksum,
    Magic,
    Offset,
    Run,
    Pass,
    /// Only in a power-cut test.
    Promised,
}

/// Which write put a block there. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub run: u64,
    /// Rises with every pass over the region.
    pub pass: u64,
}

/// What a run knows of a sector that it is about to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpectedStamp {
    /// The run has not stamped it. An earlier run may have.
    Unknown,
    Stamp(Stamp),
    /// The run stamped it, and may since have written over it without a stamp.
    StampOrNone(Stamp),
    /// The run stamped it and was then cut off. It may have stamped it again unrecorded. Anything else there proves
    /// nothing: a drive may lose cached writes with its power, and others had the target meanwhile.
    BeforeGap {
        stamp: Stamp,
        run: u64,
        /// As for [`ExpectedStamp::StampOrNone`].
        may_be_unstamped: bool,
    },
    /// The run trimmed it. A drive may then give zeros, ones or old data, but never another sector's.
    Trimmed,
    /// The run may have written over a part of it, so it cannot be checked.
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Damage {
    Corrupt,
    Misplaced,
    Stale,
}

fn get(unit: &[u8; UNIT], field: StampField) -> u64 {
    u64::from_le_bytes(unit.as_chunks().0[field as usize])
}

fn put(unit: &mut [u8; UNIT], field: StampField, value: u64) {
    unit.as_chunks_mut().0[field as usize] = value.to_le_bytes();
}

#[inline]
fn put_header(unit: &mut [u8; UNIT], offset_and_joins: u64, stamp: Stamp) {
    put(unit, StampField::Magic, MAGIC);
    put(unit, StampField::Offset, offset_and_joins);
    put(unit, StampField::Run, stamp.run);
    put(unit, StampField::Pass, stamp.pass);
    put(unit, StampField::Checksum, xxh3_64(&unit[8..]));
}

/// Each unit stands alone.
pub fn apply(buffer: &mut [u8], offset: u64, stamp: Stamp) {
    for (unit, offset) in buffer.as_chunks_mut::<UNIT>().0.iter_mut().zip((offset..).step_by(UNIT)) {
        put_header(unit, offset, stamp);
    }
}

/// The units say that they were written together, so that a later run can tell if one was left out.
pub fn apply_to_block(block: &mut [u8], start: u64, stamp: Stamp) {
    let end = start + block.len() as u64;
    for (unit, offset) in block.as_chunks_mut::<UNIT>().0.iter_mut().zip((start..).step_by(UNIT)) {
        let previous = if offset > start { JOINS_PREVIOUS } else { 0 };
        let next = if offset + (UNIT as u64) < end { JOINS_NEXT } else { 0 };
        put_header(unit, offset | previous | next, stamp);
    }
}

/// For two sound neighbours: whether the later one's write was to cover the other too. A run knows better of its own.
pub fn are_torn(first: &[u8; UNIT], second: &[u8; UNIT], own_run: u64) -> bool {
    let (Some(of_first), Some(of_second)) = (read(first), read(second)) else { return false };
    if of_first.run == own_run || of_second.run == own_run {
        return false;
    }
    match of_first.cmp(&of_second) {
        Ordering::Greater => get(first, StampField::Offset) & JOINS_NEXT != 0,
        Ordering::Less => get(second, StampField::Offset) & JOINS_PREVIOUS != 0,
        Ordering::Equal => false,
    }
}

/// Each unit also says how many of its thread's writes had been promised when it was written.
pub fn apply_with_promise(buffer: &mut [u8], offset: u64, stamp: Stamp, promised: u64) {
    for unit in buffer.as_chunks_mut::<UNIT>().0 {
        put(unit, StampField::Promised, promised);
    }
    apply(buffer, offset, stamp);
}

pub fn promised_in(unit: &[u8; UNIT]) -> u64 {
    get(unit, StampField::Promised)
}

pub fn read(unit: &[u8; UNIT]) -> Option<Stamp> {
    (get(unit, StampField::Magic) == MAGIC)
        .then(|| Stamp { run: get(unit, StampField::Run), pass: get(unit, StampField::Pass) })
}

/// Where a stamped unit was written to.
pub fn offset_of(unit: &[u8; UNIT]) -> u64 {
    get(unit, StampField::Offset) & !(JOINS_PREVIOUS | JOINS_NEXT)
}

/// What a drive has just delivered is in no cache of this core, and the processor does not fetch ahead over a page's end.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn fetch_ahead_of(unit: &[u8; UNIT]) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..UNIT).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: it is only a hint, and any address will do.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(unit.as_ptr().wrapping_add(4 * UNIT + line).cast()) };
    }
}

pub fn is_intact(unit: &[u8; UNIT]) -> bool {
    fetch_ahead_of(unit);
    get(unit, StampField::Checksum) == xxh3_64(&unit[8..])
}

/// Whether all that follows its stamp is `data`, again and again from the start of a write that began `place` bytes before it.
pub fn has_data(unit: &[u8; UNIT], data: &[u8], place: u64) -> bool {
    let stamp_len = (StampField::Promised as usize + 1) * size_of::<u64>();
    let expected = data.iter().cycle().skip((place as usize + stamp_len) % data.len());
    unit[stamp_len..].iter().zip(expected).all(|(found, expected)| found == expected)
}

/// Checks a unit read at `offset`. `Ok(false)` means that there was nothing to check.
pub fn check(unit: &[u8; UNIT], offset: u64, expected: ExpectedStamp) -> Result<bool, Damage> {
    // A few flipped bits in the magic word must not pass a block off as somebody else's.
    let is_stamped = (get(unit, StampField::Magic) ^ MAGIC).count_ones() <= 4;
    let wanted = match expected {
        // What was there before is back, or was never replaced.
        ExpectedStamp::Stamp(_) if !is_stamped => return Err(Damage::Stale),
        ExpectedStamp::Anything => return Ok(false),
        _ if !is_stamped => return Ok(false),
        ExpectedStamp::Trimmed if is_intact(unit) && offset_of(unit) != offset => {
            return Err(Damage::Misplaced);
        }
        ExpectedStamp::Trimmed => return Ok(false),
        ExpectedStamp::Stamp(stamp) | ExpectedStamp::StampOrNone(stamp) => Some(stamp),
        ExpectedStamp::Unknown | ExpectedStamp::BeforeGap { .. } => None,
    };
    let found = Stamp { run: get(unit, StampField::Run), pass: get(unit, StampField::Pass) };
    if !is_intact(unit) {
        Err(Damage::Corrupt)
    } else if offset_of(unit) != offset {
        Err(Damage::Misplaced)
    } else if wanted.is_some_and(|wanted| found != wanted) {
        Err(Damage::Stale)
    } else if let ExpectedStamp::BeforeGap { stamp, run, .. } = expected {
        let is_later = found.run == run && (stamp.run != run || found.pass > stamp.pass);
        Ok(found == stamp || is_later)
    } else {
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMP: Stamp = Stamp { run: 7, pass: 2 };

    fn stamped() -> [u8; UNIT] {
        let mut unit = [0x5a; UNIT];
        apply(&mut unit, 8192, STAMP);
        unit
    }

    #[test]
    fn every_single_flipped_bit_is_found_even_by_another_run() {
        for bit in 0..UNIT * 8 {
            let mut unit = stamped();
            unit[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(check(&unit, 8192, ExpectedStamp::Unknown), Err(Damage::Corrupt), "bit {bit}");
        }
    }

    #[test]
    fn an_old_sector_within_a_block_is_torn_and_a_smaller_block_written_later_is_not() {
        let is_torn = |writes: &[(std::ops::Range<usize>, u64)], lost: Option<usize>| {
            let mut units = [[0; UNIT]; 8];
            for (range, run) in writes {
                let before = units;
                let stamp = Stamp { run: *run, pass: 1 };
                apply_to_block(units[range.clone()].as_flattened_mut(), (range.start * UNIT) as u64, stamp);
                if let (Some(lost), 2) = (lost, *run) {
                    units[lost] = before[lost];
                }
            }
            units.windows(2).any(|pair| are_torn(&pair[0], &pair[1], 9))
        };
        for lost in 0..8 {
            assert!(is_torn(&[(0..8, 1), (0..8, 2)], Some(lost)));
            assert!(is_torn(&[(lost..lost + 1, 1), (0..8, 2)], Some(lost)));
            assert!(!is_torn(&[(0..8, 1), (lost..8.min(lost + 2), 2)], None));
        }
    }

    #[test]
    fn place_and_age_are_checked() {
        assert_eq!(check(&stamped(), 8192, ExpectedStamp::Stamp(STAMP)), Ok(true));
        assert_eq!(check(&stamped(), 4096, ExpectedStamp::Stamp(STAMP)), Err(Damage::Misplaced));
        assert_eq!(
            check(&stamped(), 8192, ExpectedStamp::Stamp(Stamp { pass: 3, ..STAMP })),
            Err(Damage::Stale)
        );
        assert_eq!(
            check(&stamped(), 8192, ExpectedStamp::Stamp(Stamp { run: 8, ..STAMP })),
            Err(Damage::Stale)
        );
        assert_eq!(check(&[0; UNIT], 0, ExpectedStamp::Stamp(STAMP)), Err(Damage::Stale));
        assert_eq!(check(&[0; UNIT], 0, ExpectedStamp::Unknown), Ok(false));
        assert_eq!(check(&[0; UNIT], 0, ExpectedStamp::StampOrNone(STAMP)), Ok(false));
        assert_eq!(check(&[0xff; UNIT], 0, ExpectedStamp::Trimmed), Ok(false));
        assert_eq!(check(&stamped(), 8192, ExpectedStamp::Trimmed), Ok(false));
        assert_eq!(check(&stamped(), 4096, ExpectedStamp::Trimmed), Err(Damage::Misplaced));
        let before_gap = |pass| ExpectedStamp::BeforeGap {
            stamp: Stamp { pass, ..STAMP },
            run: STAMP.run,
            may_be_unstamped: false,
        };
        assert_eq!(
            [1, 2, 3].map(|pass| check(&stamped(), 8192, before_gap(pass))),
            [Ok(true), Ok(true), Ok(false)]
        );
        assert_eq!(check(&stamped(), 4096, before_gap(2)), Err(Damage::Misplaced));
        let later = ExpectedStamp::StampOrNone(Stamp { pass: 3, ..STAMP });
        assert_eq!(check(&stamped(), 8192, later), Err(Damage::Stale));
    }
}
