//! The model's flash translation layer: page mapping, spare area and greedy garbage collection.

pub const PAGES_PER_BLOCK: u32 = 256;
const UNMAPPED: u32 = u32::MAX;
/// Added to the count of a block that is free or being written, so that it is never the emptiest.
const NOT_FULL: u16 = 1 << 14;

/// What one write set off.
#[derive(Clone, Copy, Debug, Default)]
pub struct GarbageCollection {
    pub moved_pages: u32,
    pub erased_blocks: u32,
}

pub struct FlashModel {
    physical_of: Vec<u32>,
    logical_of: Vec<u32>,
    valid: Vec<u16>,
    free: Vec<u32>,
    next_page: u32,
    pub programmed_pages: u64,
}

impl FlashModel {
    /// `spare` is the room beyond the capacity, as a share of it.
    pub fn new(pages: u32, spare: f64) -> Self {
        let blocks = (f64::from(pages) * (1.0 + spare)) as u32 / PAGES_PER_BLOCK;
        Self {
            physical_of: vec![UNMAPPED; pages as usize],
            logical_of: vec![UNMAPPED; (blocks * PAGES_PER_BLOCK) as usize],
            valid: vec![NOT_FULL; blocks as usize],
            free: (1..blocks).rev().collect(),
            next_page: 0,
            programmed_pages: 0,
        }
    }

    pub fn find(&self, page: u32) -> Option<u32> {
        Some(self.physical_of[page as usize]).filter(|physical| *physical != UNMAPPED)
    }

    pub fn trim(&mut self, page: u32) {
        if let Some(old) = self.find(page) {
            self.valid[(old / PAGES_PER_BLOCK) as usize] -= 1;
            self.logical_of[old as usize] = UNMAPPED;
            self.physical_of[page as usize] = UNMAPPED;
        }
    }

    /// Erases the blocks that hold nothing, as a drive does after a purge.
    pub fn erase_empty(&mut self) {
        for block in (0..self.valid.len()).rev() {
            if self.valid[block] == 0 {
                self.valid[block] = NOT_FULL;
                self.free.push(block as u32);
            }
        }
    }

    fn program(&mut self, page: u32) {
        self.trim(page);
        let physical = self.next_page;
        let block = (self.next_page / PAGES_PER_BLOCK) as usize;
        self.physical_of[page as usize] = physical;
        self.logical_of[physical as usize] = page;
        self.valid[block] += 1;
        self.programmed_pages += 1;
        self.next_page += 1;
        if self.next_page.is_multiple_of(PAGES_PER_BLOCK) {
            self.valid[block] -= NOT_FULL;
            // `write` keeps blocks in hand for this.
            self.next_page = self.free.pop().unwrap_or_default() * PAGES_PER_BLOCK;
        }
    }

    pub fn write(&mut self, page: u32) -> GarbageCollection {
        let mut work = GarbageCollection::default();
        self.program(page);
        while self.free.len() < 2 {
            let fewest = self.valid.iter().copied().min().unwrap_or_default();
            let victim = self.valid.iter().position(|count| *count == fewest).unwrap_or_default() as u32;
            for physical in victim * PAGES_PER_BLOCK..(victim + 1) * PAGES_PER_BLOCK {
                match self.logical_of[physical as usize] {
                    UNMAPPED => {}
                    page => self.program(page),
                }
            }
            self.valid[victim as usize] = NOT_FULL;
            self.free.push(victim);
            work = GarbageCollection {
                moved_pages: work.moved_pages + u32::from(fewest),
                erased_blocks: work.erased_blocks + 1,
            };
        }
        work
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::offsets::{Random, below};
    use rand_xoshiro::rand_core::SeedableRng;

    /// Under uniform random writes and with large blocks, a victim's valid share v solves
    /// v = exp(-(1 + spare)(1 - v)), and write amplification is 1 / (1 - v).
    fn analytical(spare: f64) -> f64 {
        1.0 / (1.0 - (0..10_000).fold(0.0, |valid: f64, _| (-(1.0 + spare) * (1.0 - valid)).exp()))
    }

    #[test]
    fn write_amplification_agrees_with_the_analytical_result_for_greedy_collection() {
        const PAGES: u32 = 1 << 18;
        for spare in [0.1, 0.25] {
            let mut flash = FlashModel::new(PAGES, spare);
            let mut random = Random::seed_from_u64(1);
            let mut fills = |count: u32| {
                for _ in 0..PAGES * count {
                    flash.write(below(&mut random, PAGES.into()) as u32);
                }
                flash.programmed_pages
            };
            let before = fills(10);
            let after = fills(2);
            let measured = (after - before) as f64 / f64::from(PAGES * 2);
            assert!(
                (measured / analytical(spare) - 1.0).abs() < 0.1,
                "{measured} against {}",
                analytical(spare)
            );
        }
    }

    #[test]
    fn sequential_writes_move_nothing() {
        let mut flash = FlashModel::new(1 << 14, 0.25);
        assert_eq!((0..4u32 << 14).map(|n| flash.write(n % (1 << 14)).moved_pages).sum::<u32>(), 0);
    }
}
