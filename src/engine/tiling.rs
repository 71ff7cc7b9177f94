//! A random order for the blocks of a [`Tiling`].

use super::shuffle::Shuffle;
use crate::load::Tiling;

const COLUMNS: u64 = Tiling::COLUMNS;

/// The block at a place of a random pass. The columns come in turn, so that a count of steps tells the bytes.
pub fn shuffled_block(rows: Shuffle, place: u64) -> u64 {
    let column = place % COLUMNS;
    if place / COLUMNS >= rows.count() {
        return place;
    }
    rows.block((place / COLUMNS + lead_of(column, rows)) % rows.count()) * COLUMNS + column
}

pub fn shuffled_place(rows: Shuffle, block: u64) -> u64 {
    let column = block % COLUMNS;
    if block / COLUMNS >= rows.count() {
        return block;
    }
    (rows.place(block / COLUMNS) + rows.count() - lead_of(column, rows)) % rows.count() * COLUMNS + column
}

/// Without it, each row would be gone through in sequence.
fn lead_of(column: u64, rows: Shuffle) -> u64 {
    column * (rows.count() / COLUMNS + 1) % rows.count()
}
