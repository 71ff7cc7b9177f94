//! Mixed sizes that each have their places in a region, so that a pass can visit every byte once.

use super::SizeShare;
use serde::{Deserialize, Serialize};

const COLUMNS: u64 = 100;
/// It has no factor in common with that, and spreads the sizes so that any start of a row has about the mix.
const STRIDE: u64 = 61;

/// A region is rows of the same blocks, and the last row may be cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiling {
    /// Where each block of a row ends. serde takes no longer arrays.
    ends: [[u64; 25]; 4],
}

impl Tiling {
    /// The blocks of a row: one for each percent.
    pub const COLUMNS: u64 = COLUMNS;
    pub fn of(sizes: &[SizeShare]) -> Option<Self> {
        let last = sizes.last()?;
        let mut ends = [[0; 25]; 4];
        let mut end = 0;
        for (column, own_end) in (0..).zip(ends.as_flattened_mut()) {
            let mut pct_left = ((column * STRIDE % COLUMNS) as f64 + 0.5) * 100.0 / COLUMNS as f64;
            let mut chosen = last;
            for size in sizes {
                pct_left -= size.ios.0;
                if pct_left < 0.0 {
                    chosen = size;
                    break;
                }
            }
            end += chosen.block.0;
            *own_end = end;
        }
        Some(Self { ends })
    }

    fn row_bytes(&self) -> u64 {
        self.ends.as_flattened()[COLUMNS as usize - 1]
    }

    pub fn whole_rows_in(&self, bytes: u64) -> u64 {
        bytes / self.row_bytes()
    }

    pub fn start_of(&self, block: u64) -> u64 {
        let before =
            (block % COLUMNS).checked_sub(1).map_or(0, |column| self.ends.as_flattened()[column as usize]);
        block / COLUMNS * self.row_bytes() + before
    }

    pub fn block_at(&self, byte: u64) -> u64 {
        let column = self.ends.as_flattened().partition_point(|end| *end <= byte % self.row_bytes());
        self.whole_rows_in(byte) * COLUMNS + column as u64
    }
}
