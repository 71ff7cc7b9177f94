//! The levels at which a drive wrote, found as straight stretches in its bytes against time.

use crate::units::{Bytes, Nanos};
use serde::{Deserialize, Serialize};

const PIECE_LIMIT: usize = 96;
/// Two speeds are one level if the lower is at least this share of the higher.
pub const SAME_LEVEL: f64 = 0.8;
/// A level lasts for at least this long, and for this share of the time before it.
const LASTING_S: f64 = 1.0;
const LASTING_SHARE: f64 = 0.05;
/// A first one that is fast may be brief, but has at least so many readings, or it may be only the filling of a buffer.
const FIRST_READINGS: usize = 2;
/// A slower stretch is only a dip if it lasts for less than this share of the faster one after it.
const DIP_SHARE: f64 = 0.2;
/// A burst is at least so many times as fast as what follows it.
const BURST: f64 = 1.5;
/// In a step, the speed just after is at most this share of the speed just before.
const STEP: f64 = 0.85;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plateau {
    /// From the start of the writing.
    pub from: Nanos,
    pub from_bytes: Bytes,
    pub bytes_per_s: f64,
    /// It begins with a sudden fall, and not at the end of a slope.
    pub is_step_down: bool,
    /// Its first reading was much faster than the rest, for too short a time to be a plateau.
    pub begins_with_burst: bool,
}

/// Seconds, and the bytes written by then.
pub type Knot = (f64, f64);

/// From one knot to another, by their places.
#[derive(Clone, Copy)]
struct Piece {
    first: usize,
    last: usize,
}

struct Curve<'a>(&'a [Knot]);

impl Curve<'_> {
    fn seconds(&self, piece: Piece) -> f64 {
        self.0[piece.last].0 - self.0[piece.first].0
    }

    fn speed(&self, piece: Piece) -> f64 {
        (self.0[piece.last].1 - self.0[piece.first].1) / self.seconds(piece)
    }

    /// The lower speed as a share of the higher.
    fn likeness(&self, one: Piece, other: Piece) -> f64 {
        let speeds = [self.speed(one), self.speed(other)];
        let higher = speeds[0].max(speeds[1]);
        if higher > 0.0 { speeds[0].min(speeds[1]) / higher } else { 1.0 }
    }

    /// The knot that lies furthest from the straight line, after how far in bytes.
    fn sharpest_bend(&self, piece: Piece) -> (f64, usize) {
        let (start, start_bytes) = self.0[piece.first];
        let speed = self.speed(piece);
        let mut sharpest = (0.0, piece.first);
        for place in piece.first + 1..piece.last {
            let (time, bytes) = self.0[place];
            let distance = (bytes - start_bytes - speed * (time - start)).abs();
            if distance > sharpest.0 {
                sharpest = (distance, place);
            }
        }
        sharpest
    }

    /// Cuts it at its sharpest bends.
    fn pieces(&self) -> Vec<Piece> {
        let whole = Piece { first: 0, last: self.0.len() - 1 };
        let mut pieces = vec![(whole, self.sharpest_bend(whole))];
        while pieces.len() < PIECE_LIMIT {
            let distance = |place: &usize| pieces[*place].1.0;
            let place = (0..pieces.len()).max_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0);
            let (piece, (distance, bend)) = pieces[place];
            if distance == 0.0 {
                break;
            }
            let halves = [Piece { last: bend, ..piece }, Piece { first: bend, ..piece }];
            pieces.splice(place..=place, halves.map(|half| (half, self.sharpest_bend(half))));
        }
        pieces.into_iter().map(|(piece, _)| piece).collect()
    }

    fn is_lasting(&self, piece: Piece) -> bool {
        let whole = Piece { first: 0, last: self.0.len() - 1 };
        if piece.first == 0 && self.speed(piece) > self.speed(whole) {
            return piece.last >= FIRST_READINGS;
        }
        self.seconds(piece) >= LASTING_S.max(self.0[piece.first].0 * LASTING_SHARE)
    }

    fn is_dip(&self, pieces: &[Piece], place: usize) -> bool {
        let Some([piece, next]) = pieces[place..].first_chunk() else { return false };
        self.speed(*piece) < self.speed(*next) && self.seconds(*piece) < self.seconds(*next) * DIP_SHARE
    }

    /// The place of a piece that belongs with the next, if any does.
    fn next_to_join(&self, pieces: &[Piece]) -> Option<usize> {
        let likeness = |place: usize| self.likeness(pieces[place], pieces[place + 1]);
        let most_alike = (0..pieces.len() - 1).max_by(|a, b| likeness(*a).total_cmp(&likeness(*b)))?;
        if likeness(most_alike) >= SAME_LEVEL {
            return Some(most_alike);
        }
        let brief =
            (0..pieces.len()).filter(|place| !self.is_lasting(pieces[*place]) || self.is_dip(pieces, *place));
        let briefest = brief.min_by(|a, b| self.seconds(pieces[*a]).total_cmp(&self.seconds(pieces[*b])))?;
        let joins_next =
            briefest == 0 || (briefest + 1 < pieces.len() && likeness(briefest) >= likeness(briefest - 1));
        Some(if joins_next { briefest } else { briefest - 1 })
    }

    /// Without the readings at its ends, which may be partly of its neighbours.
    fn inside(&self, piece: Piece) -> Piece {
        let first =
            if piece.first > 0 && piece.last - piece.first > 2 { piece.first + 1 } else { piece.first };
        let last = if piece.last - first > 1 { piece.last - 1 } else { piece.last };
        Piece { first, last }
    }

    /// `later` begins where their two lines cross, which is finer than one reading.
    fn plateau_after(&self, earlier: Piece, later: Piece) -> Plateau {
        let reach = ((earlier.last - earlier.first).min(later.last - later.first) / 4).max(3);
        let before =
            self.inside(Piece { first: earlier.last.saturating_sub(reach).max(earlier.first), ..earlier });
        let after = self.inside(Piece { last: (later.first + reach).min(later.last), ..later });
        let (start, start_bytes) = self.0[before.last];
        let (end, end_bytes) = self.0[after.first];
        let gain = end_bytes - start_bytes - self.speed(after) * (end - start);
        let crossing = gain / (self.speed(before) - self.speed(after));
        let seconds = if crossing.is_finite() { crossing.clamp(0.0, end - start) } else { 0.0 };
        Plateau {
            from: Nanos::from_secs(start + seconds),
            from_bytes: Bytes((start_bytes + self.speed(before) * seconds).min(end_bytes) as u64),
            bytes_per_s: self.speed(self.inside(later)),
            is_step_down: self.speed(after) <= self.speed(before) * STEP,
            begins_with_burst: false,
        }
    }
}

/// The knots begin at zero, and each is later than the one before.
pub fn plateaus(knots: &[Knot]) -> Vec<Plateau> {
    if knots.len() < 2 {
        return Vec::new();
    }
    let curve = Curve(knots);
    let mut pieces = curve.pieces();
    while let Some(place) = curve.next_to_join(&pieces) {
        pieces[place].last = pieces.remove(place + 1).last;
    }
    let bytes_per_s = curve.speed(curve.inside(pieces[0]));
    let begins_with_burst = curve.speed(Piece { first: 0, last: 1 }) >= bytes_per_s * BURST;
    let mut plateaus = vec![Plateau {
        from: Nanos::ZERO,
        from_bytes: Bytes(0),
        bytes_per_s,
        is_step_down: false,
        begins_with_burst,
    }];
    plateaus.extend(pieces.windows(2).map(|pair| curve.plateau_after(pair[0], pair[1])));
    plateaus
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    /// A reading each tenth of a second, each off by up to `noise` of itself. `speed` is at so many bytes and seconds.
    fn found(seconds: u32, noise: f64, seed: u64, speed: impl Fn(f64, f64) -> f64) -> Vec<Plateau> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut knots = vec![(0.0, 0.0)];
        let mut bytes = 0.0;
        for tick in 1..=seconds * 10 {
            let factor = 1.0 + noise * (f64::from(random.next_u32()) / f64::from(u32::MAX) * 2.0 - 1.0);
            let time = f64::from(tick) / 10.0;
            for _ in 0..20 {
                bytes += speed(bytes, time) * factor / 200.0;
            }
            knots.push((time, bytes));
        }
        plateaus(&knots)
    }

    #[test]
    fn three_levels_are_found_through_noise_and_stalls() {
        for seed in 0..20 {
            let levels = found(600, 0.3, seed, |bytes, time| match bytes {
                _ if time % 47.0 < 0.4 => 0.0,
                ..100e9 => 5e9,
                ..400e9 => 1.5e9,
                _ => 0.6e9,
            });
            assert_eq!(levels.len(), 3, "{seed}: {levels:?}");
            for (level, (from, speed)) in levels[1..].iter().zip([(100e9, 1.5e9), (400e9, 0.6e9)]) {
                let is_near = |value: f64, truth: f64| (value / truth - 1.0).abs() < 0.05;
                assert!(
                    is_near(level.from_bytes.0 as f64, from) && is_near(level.bytes_per_s, speed),
                    "{seed}: {level:?}"
                );
                assert!(level.is_step_down);
            }
        }
    }

    #[test]
    fn a_flat_drive_has_one_level_and_a_slope_has_no_step() {
        for seed in 0..20 {
            assert_eq!(found(600, 0.3, seed, |_, _| 2e9).len(), 1, "{seed}");
            let slope = found(600, 0.1, seed, |_, time| 250e6 - time * 0.2e6);
            assert!(slope.len() > 1 && slope.iter().all(|level| !level.is_step_down), "{seed}: {slope:?}");
        }
    }
}
