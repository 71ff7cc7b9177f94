//! The header on each 512 bytes of a verified write, so that a read of any size can be checked.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub const UNIT: usize = 512;
const MAGIC: u64 = u64::from_le_bytes(*b"iodyno\0\x01");

/// The header's little-endian words. The checksum covers all that follows it.
#[derive(Clone, Copy)]
enum Field {
    Checksum,
    Magic,
    Offset,
    Run,
    Pass,
}

/// Which write put a block there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub run: u64,
    /// Rises with every pass over the region.
    pub pass: u64,
}

/// What a run knows of a sector that it is about to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    /// The run has not stamped it. An earlier run may have.
    Unknown,
    Stamp(Stamp),
    /// The run stamped it, and may since have written over it without a stamp.
    StampOrNone(Stamp),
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

fn get(unit: &[u8; UNIT], field: Field) -> u64 {
    u64::from_le_bytes(unit.as_chunks().0[field as usize])
}

fn put(unit: &mut [u8; UNIT], field: Field, value: u64) {
    unit.as_chunks_mut().0[field as usize] = value.to_le_bytes();
}

pub fn apply(buffer: &mut [u8], offset: u64, stamp: Stamp) {
    for (unit, offset) in buffer.as_chunks_mut::<UNIT>().0.iter_mut().zip((offset..).step_by(UNIT)) {
        put(unit, Field::Magic, MAGIC);
        put(unit, Field::Offset, offset);
        put(unit, Field::Run, stamp.run);
        put(unit, Field::Pass, stamp.pass);
        put(unit, Field::Checksum, xxh3_64(&unit[8..]));
    }
}

pub fn read(unit: &[u8; UNIT]) -> Option<Stamp> {
    (get(unit, Field::Magic) == MAGIC)
        .then(|| Stamp { run: get(unit, Field::Run), pass: get(unit, Field::Pass) })
}

/// Checks a unit read at `offset`. `Ok(false)` means that there was nothing to check.
pub fn check(unit: &[u8; UNIT], offset: u64, expected: Expected) -> Result<bool, Damage> {
    // A few flipped bits in the magic word must not pass a block off as somebody else's.
    let is_stamped = (get(unit, Field::Magic) ^ MAGIC).count_ones() <= 4;
    let wanted = match expected {
        // What was there before is back, or was never replaced.
        Expected::Stamp(_) if !is_stamped => return Err(Damage::Stale),
        Expected::Anything => return Ok(false),
        _ if !is_stamped => return Ok(false),
        Expected::Stamp(stamp) | Expected::StampOrNone(stamp) => Some(stamp),
        Expected::Unknown => None,
    };
    let found = Stamp { run: get(unit, Field::Run), pass: get(unit, Field::Pass) };
    if get(unit, Field::Checksum) != xxh3_64(&unit[8..]) {
        Err(Damage::Corrupt)
    } else if get(unit, Field::Offset) != offset {
        Err(Damage::Misplaced)
    } else if wanted.is_some_and(|wanted| found != wanted) {
        Err(Damage::Stale)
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
            assert_eq!(check(&unit, 8192, Expected::Unknown), Err(Damage::Corrupt), "bit {bit}");
        }
    }

    #[test]
    fn place_and_age_are_checked() {
        assert_eq!(check(&stamped(), 8192, Expected::Stamp(STAMP)), Ok(true));
        assert_eq!(check(&stamped(), 4096, Expected::Stamp(STAMP)), Err(Damage::Misplaced));
        assert_eq!(check(&stamped(), 8192, Expected::Stamp(Stamp { pass: 3, ..STAMP })), Err(Damage::Stale));
        assert_eq!(check(&stamped(), 8192, Expected::Stamp(Stamp { run: 8, ..STAMP })), Err(Damage::Stale));
        assert_eq!(check(&[0; UNIT], 0, Expected::Stamp(STAMP)), Err(Damage::Stale));
        assert_eq!(check(&[0; UNIT], 0, Expected::Unknown), Ok(false));
        assert_eq!(check(&[0; UNIT], 0, Expected::StampOrNone(STAMP)), Ok(false));
        let later = Expected::StampOrNone(Stamp { pass: 3, ..STAMP });
        assert_eq!(check(&stamped(), 8192, later), Err(Damage::Stale));
    }
}
