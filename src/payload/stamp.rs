//! The header on each 512 bytes of a verified write, so that a read of any size can be checked.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub const UNIT: usize = 512;
const MAGIC: u64 = u64::from_le_bytes(*b"iodyno\0\x01");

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

/// Which write put a block there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

pub fn apply(buffer: &mut [u8], offset: u64, stamp: Stamp) {
    for (unit, offset) in buffer.as_chunks_mut::<UNIT>().0.iter_mut().zip((offset..).step_by(UNIT)) {
        put(unit, StampField::Magic, MAGIC);
        put(unit, StampField::Offset, offset);
        put(unit, StampField::Run, stamp.run);
        put(unit, StampField::Pass, stamp.pass);
        put(unit, StampField::Checksum, xxh3_64(&unit[8..]));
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
    get(unit, StampField::Offset)
}

pub fn is_intact(unit: &[u8; UNIT]) -> bool {
    get(unit, StampField::Checksum) == xxh3_64(&unit[8..])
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
    } else if get(unit, StampField::Offset) != offset {
        Err(Damage::Misplaced)
    } else if wanted.is_some_and(|wanted| found != wanted) {
        Err(Damage::Stale)
    } else if let ExpectedStamp::BeforeGap { stamp, run } = expected {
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
        let before_gap = |pass| ExpectedStamp::BeforeGap { stamp: Stamp { pass, ..STAMP }, run: STAMP.run };
        assert_eq!(
            [1, 2, 3].map(|pass| check(&stamped(), 8192, before_gap(pass))),
            [Ok(true), Ok(true), Ok(false)]
        );
        assert_eq!(check(&stamped(), 4096, before_gap(2)), Err(Damage::Misplaced));
        let later = ExpectedStamp::StampOrNone(Stamp { pass: 3, ..STAMP });
        assert_eq!(check(&stamped(), 8192, later), Err(Damage::Stale));
    }
}
