//! The blocks that a pass of random I/O has had, kept as fio keeps them, so that mixed sizes come out as fio's do.

use crate::load::{Operation, PerOperation};

const WORD: u64 = u64::BITS as u64;
/// 128 MiB of bits. In a larger slice a run seldom meets its own blocks, and offsets are drawn freely.
const MOST_BLOCKS: u64 = 1 << 30;

/// A bit for each block.
struct BlockMap {
    block: u64,
    blocks: u64,
    free_blocks: u64,
    taken: Vec<u64>,
    /// A bit for each word of `taken`, to find the last free blocks of a pass quickly.
    full_words: Vec<u64>,
}

/// The first bit from `start` on that is not set, if the words have one.
fn first_clear(words: &[u64], start: u64) -> Option<u64> {
    let mut skipped = (1 << (start % WORD)) - 1;
    for (place, word) in (start / WORD..).zip(words.get((start / WORD) as usize..)?) {
        if word | skipped != u64::MAX {
            return Some(place * WORD + u64::from((word | skipped).trailing_ones()));
        }
        skipped = 0;
    }
    None
}

impl BlockMap {
    fn new(block: u64, blocks: u64) -> Self {
        let words = blocks.div_ceil(WORD);
        let full_words = vec![0; words.div_ceil(WORD) as usize];
        Self { block, blocks, free_blocks: blocks, taken: vec![0; words as usize], full_words }
    }

    fn clear(&mut self) {
        self.taken.fill(0);
        self.full_words.fill(0);
        self.free_blocks = self.blocks;
    }

    fn first_free(&self, start: u64) -> Option<u64> {
        let word = start / WORD;
        let in_own_word = first_clear(&self.taken[..=word as usize], start);
        let free =
            in_own_word.or_else(|| first_clear(&self.taken, first_clear(&self.full_words, word + 1)? * WORD));
        free.filter(|block| *block < self.blocks)
    }

    /// Says whether it was free.
    fn take(&mut self, block: u64) -> bool {
        let word = block / WORD;
        let bit = 1 << (block % WORD);
        if block >= self.blocks || self.taken[word as usize] & bit != 0 {
            return false;
        }
        self.taken[word as usize] |= bit;
        self.free_blocks -= 1;
        if self.taken[word as usize] == u64::MAX {
            self.full_words[(word / WORD) as usize] |= 1 << (word % WORD);
        }
        true
    }
}

pub struct RandomMap {
    /// Each operation has its smallest size for a block, and those with the same share a map.
    blocks: PerOperation<u64>,
    maps: Vec<BlockMap>,
    pass_bytes: u64,
    /// Over all passes.
    moved_bytes: u64,
}

impl RandomMap {
    /// `None` for a slice that is too large.
    pub fn new(slice_len: u64, blocks: PerOperation<u64>, done_bytes: u64) -> Option<Self> {
        let smallest = blocks.iter().map(|(_, block)| *block).min()?;
        if slice_len / smallest > MOST_BLOCKS {
            return None;
        }
        let mut maps: Vec<BlockMap> = Vec::new();
        for (_, &block) in blocks.iter() {
            if maps.iter().all(|map| map.block != block) {
                maps.push(BlockMap::new(block, slice_len / block));
            }
        }
        Some(Self {
            blocks,
            maps,
            pass_bytes: (slice_len / smallest * smallest).max(1),
            moved_bytes: done_bytes,
        })
    }

    pub fn pass(&self) -> u64 {
        self.moved_bytes / self.pass_bytes
    }

    /// Goes back to the start of its pass, and gives the bytes that it had moved since.
    pub fn rewind(&mut self) -> u64 {
        let in_pass = self.moved_bytes % self.pass_bytes;
        self.moved_bytes -= in_pass;
        in_pass
    }

    /// For every I/O, placed by the map or not. Says whether it has ended a pass.
    pub fn count(&mut self, len: u64) -> bool {
        let pass = self.pass();
        self.moved_bytes += len;
        if self.pass() == pass {
            return false;
        }
        for map in &mut self.maps {
            map.clear();
        }
        true
    }

    /// Moves an I/O on to the next free block, and ends it at the first that is not. Gives its offset and length.
    pub fn place(&mut self, operation: Operation, within: u64, len: u64) -> (u64, u64) {
        let block = self.blocks[operation];
        let Some(map) = self.maps.iter_mut().find(|map| map.block == block) else { return (within, len) };
        if map.free_blocks == 0 {
            map.clear();
        }
        let first = map.first_free(within / block).or_else(|| map.first_free(0)).unwrap_or_default();
        let mut count = 0;
        while count < len / block && map.take(first + count) {
            count += 1;
        }

        (first * block, count * block)
    }
}
