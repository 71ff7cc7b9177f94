//! Keeps a segment's latest figures in pieces, so that its steady stretch can be told from what came before.

use crate::record::{Interval, TICK};
use crate::steady::{SteadyJudge, WINDOW};
use crate::units::Nanos;
use std::collections::VecDeque;

/// Rounds need not begin on a second, so a row counts in the round that holds all but this much of its beginning.
const OVERHANG: Nanos = TICK;
/// The window's rounds, the one under way, one to spare, and one for all the steady rounds before them.
const PIECE_LIMIT: usize = WINDOW + 3;

pub struct SteadyStretch {
    segment_start: Nanos,
    /// Oldest first. Each is a round, except that the first may be many.
    pieces: VecDeque<Interval>,
}

impl SteadyStretch {
    pub fn new(segment_start: Nanos) -> Self {
        Self { segment_start, pieces: VecDeque::new() }
    }

    fn is_within(&self, piece: &Interval, judge: &SteadyJudge) -> bool {
        piece.start + OVERHANG >= self.segment_start + judge.stretch_start()
    }

    pub fn add(&mut self, row: &Interval, judge: &SteadyJudge) {
        let round_of = |start: Nanos| (start + OVERHANG - self.segment_start).0 / judge.rule.round.0;
        match self.pieces.back_mut() {
            Some(last) if round_of(last.start) == round_of(row.start) => last.totals.merge(&row.totals),
            _ => self.pieces.push_back(row.clone()),
        }
        while self.pieces.len() > 1 && !self.is_within(&self.pieces[0], judge) {
            self.pieces.pop_front();
        }
        if self.pieces.len() > PIECE_LIMIT
            && let Some(second) = self.pieces.remove(1)
        {
            self.pieces[0].totals.merge(&second.totals);
        }
    }

    /// For a load that is steady.
    pub fn figures(&self, judge: &SteadyJudge) -> Option<Interval> {
        let mut pieces = self.pieces.iter().filter(|piece| self.is_within(piece, judge));
        // A window that is shorter than a row lies in the last.
        let mut whole = pieces.next().or(self.pieces.back())?.clone();
        for piece in pieces {
            whole.totals.merge(&piece.totals);
        }
        whole.totals.compact();
        Some(whole)
    }
}
