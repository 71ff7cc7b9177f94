//! The bytes that are written: incompressible and never repeated unless a load asks, and stamped when they are to be verified.

pub mod stamp;

use crate::units::Percent;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use std::hash::{BuildHasher, RandomState};

/// Drives compress and deduplicate in units of this size.
const CHUNK: usize = 4096;
const LANES: usize = 4;
const ROWS: usize = CHUNK / 8 / LANES;

/// A number that no other run has, whatever its `--seed`.
pub fn unique() -> u64 {
    RandomState::new().hash_one(0u8)
}

/// The bits of a run's number that are not its time.
const RANDOM_BITS: u32 = 22;

/// For a run's stamps. It begins with the time, so that a later run has a greater one.
pub fn run_number() -> u64 {
    (jiff::Timestamp::now().as_millisecond() as u64) << RANDOM_BITS | unique() >> (u64::BITS - RANDOM_BITS)
}

/// Each chunk is one page of random words plus fresh random keys. No compressor finds that relation, and it
/// costs little more than a copy.
pub struct Payload {
    page: Box<[[u64; LANES]; ROWS]>,
    keys: Xoshiro256PlusPlus,
    entropy: f64,
    duplicates: Option<Duplicates>,
    pattern: Option<RepeatedBytes>,
    /// For a load that scrambles: how much of each slot's buffer has been filled.
    filled: Vec<usize>,
}

/// A pattern, as many whole times as make a copy or a comparison worth its while.
pub struct RepeatedBytes(Vec<u8>);

impl RepeatedBytes {
    pub fn of(pattern: &[u8]) -> Option<Self> {
        (!pattern.is_empty()).then(|| Self(pattern.repeat(CHUNK.div_ceil(pattern.len()))))
    }

    fn fill(&self, buffer: &mut [u8]) {
        for part in buffer.chunks_mut(self.0.len()) {
            part.copy_from_slice(&self.0[..part.len()]);
        }
    }

    /// Where a buffer first differs.
    pub fn first_difference(&self, buffer: &[u8]) -> Option<usize> {
        if buffer.chunks(self.0.len()).all(|part| self.0.starts_with(part)) {
            return None;
        }
        buffer.iter().zip(self.0.iter().cycle()).position(|(found, wanted)| found != wanted)
    }
}

/// A buffer repeats the one before when it is filled from the same keys.
struct Duplicates {
    share: f64,
    /// Parts of a duplicate that are still to be made.
    owed: f64,
    last_keys: Xoshiro256PlusPlus,
}

impl Payload {
    pub fn new(entropy: Percent) -> Self {
        let mut keys = Xoshiro256PlusPlus::seed_from_u64(unique());
        let page = Box::new(std::array::from_fn(|_| std::array::from_fn(|_| keys.next_u64())));
        Self { page, keys, entropy: entropy.fraction(), duplicates: None, pattern: None, filled: Vec::new() }
    }

    /// An empty one changes nothing.
    pub fn with_pattern(self, pattern: &[u8]) -> Self {
        Self { pattern: RepeatedBytes::of(pattern), ..self }
    }

    pub fn pattern(&self) -> Option<&RepeatedBytes> {
        self.pattern.as_ref()
    }

    pub fn with_duplicates(mut self, share: Percent) -> Self {
        if share > Percent::NONE {
            self.duplicates =
                Some(Duplicates { share: share.fraction(), owed: 0.0, last_keys: self.keys.clone() });
        }
        self
    }

    /// For so many slots, whose buffers nothing else changes. Either every write is a duplicate, or none is.
    pub fn with_scrambling(self, slots: usize) -> Self {
        Self { filled: vec![0; slots], ..self }
    }

    pub fn fill_slot(&mut self, slot: u16, buffer: &mut [u8]) {
        let Some(filled) = self.filled.get_mut(usize::from(slot)) else { return self.fill(buffer) };
        // Other sizes would put the same bytes in a chunk twice.
        if *filled < buffer.len() || !buffer.len().is_multiple_of(CHUNK) {
            *filled = buffer.len().max(*filled);
            return self.fill(buffer);
        }
        if self.duplicates.is_some() {
            return;
        }
        let key = self.keys.next_u64();
        for (unit, number) in buffer.as_chunks_mut::<{ stamp::UNIT }>().0.iter_mut().zip(0..) {
            unit[..8].copy_from_slice(&key.wrapping_add(number).to_le_bytes());
        }
    }

    pub fn fill(&mut self, buffer: &mut [u8]) {
        if let Some(pattern) = &self.pattern {
            return pattern.fill(buffer);
        }
        if let Some(duplicates) = &mut self.duplicates {
            duplicates.owed += duplicates.share;
            if duplicates.owed >= 1.0 {
                duplicates.owed -= 1.0;
                self.keys = duplicates.last_keys.clone();
            } else {
                duplicates.last_keys = self.keys.clone();
            }
        }
        for chunk in buffer.chunks_mut(CHUNK) {
            // Even at no entropy each chunk starts with a word of its own, or deduplication would take it.
            let random_bytes = ((chunk.len() as f64 * self.entropy) as usize).max(8).min(chunk.len());
            let (random, zeros) = chunk.split_at_mut(random_bytes);
            let mut keys = [0; LANES];
            for key in &mut keys {
                *key = self.keys.next_u64();
            }
            let (rows, tail) = random.as_chunks_mut::<{ 8 * LANES }>();
            add_keys(rows, &self.page, keys);
            self.keys.fill_bytes(tail);
            zeros.fill(0);
        }
    }
}

/// As a function of its own it is known not to write the page, and is compiled to vector instructions.
#[inline(never)]
fn add_keys(rows: &mut [[u8; 8 * LANES]], page: &[[u64; LANES]; ROWS], keys: [u64; LANES]) {
    for place in 0..rows.len().min(ROWS) {
        for (lane, bytes) in rows[place].as_chunks_mut::<8>().0.iter_mut().enumerate() {
            *bytes = page[place][lane].wrapping_add(keys[lane]).to_le_bytes();
        }
    }
}

/// Whether a block reads as one that was never written: all zeros or all ones.
pub fn is_blank(block: &[u8]) -> bool {
    is_wholly_blank(&block[..block.len().min(512)])
}

/// Only a part of a large read may have been written, so each `sample` is of another chunk, spread by the golden ratio.
pub fn is_sample_blank(block: &[u8], sample: u32) -> bool {
    let chunks = block.len().div_ceil(CHUNK) as u64;
    let chunk = (u64::from(sample.wrapping_mul(0x9e37_79b9)) * chunks) >> 32;
    // A whole chunk's length, since less may lie within the zeros of data that has little entropy.
    let end = block.len().min((chunk as usize + 1) * CHUNK);
    is_wholly_blank(&block[end.saturating_sub(CHUNK)..end])
}

/// As [`is_blank`], having looked at all of it.
pub fn is_wholly_blank(block: &[u8]) -> bool {
    matches!(block.first(), Some(0 | 0xff)) && block[1..] == block[..block.len() - 1]
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn the_share_of_duplicates_is_as_asked() {
        let mut payload = Payload::new(Percent::ALL).with_duplicates(Percent(75.0));
        let mut seen = HashSet::new();
        for _ in 0..400 {
            let mut block = vec![0; 8192];
            payload.fill(&mut block);
            seen.insert(block);
        }
        assert_eq!(seen.len(), 100);
    }

    #[test]
    fn a_scrambled_buffer_is_full_and_repeats_no_sector() {
        let mut payload = Payload::new(Percent::ALL).with_scrambling(1);
        let mut buffer = vec![0; 8192];
        let mut seen = HashSet::new();
        for len in [4096, 4096, 8192, 512, 2300, 2300, 8192] {
            payload.fill_slot(0, &mut buffer[..len]);
            assert!(
                buffer[..len]
                    .chunks(512)
                    .all(|sector| !is_blank(&sector[8..]) && seen.insert(sector.to_vec()))
            );
        }
    }

    #[test]
    fn no_chunk_repeats_or_looks_blank_at_any_entropy() {
        let mut seen = HashSet::new();
        for entropy in [100.0, 100.0, 50.0, 0.0] {
            let mut data = vec![0; 1 << 22];
            Payload::new(Percent(entropy)).fill(&mut data);
            assert!(data.chunks(CHUNK).all(|chunk| !is_blank(chunk) && seen.insert(chunk.to_vec())));
        }
    }
}
