//! Which rate to try next, from which rates have kept the limit and which have broken it.
//!
//! It strides away from where it is, further each time, until it has one of each. Then it halves the gap, and rests at
//! the highest rate that kept the limit.

/// Rates that are within this factor are not told apart. It is also the first stride from rest.
const CLOSE: f64 = 1.03;
const LONGEST_STRIDE_UP: f64 = 2.0;
const LONGEST_STRIDE_DOWN: f64 = 4.0;
/// When so many rates in a row are kept, what broke the one above them may have passed.
const KEPT_BEFORE_DOUBT: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchPhase {
    /// From its first rate or from the floor, with none broken yet.
    Climbing,
    Trying,
    Resting,
    /// The lowest rate broke the limit.
    AtFloor,
}

/// Rates are in IOPS.
#[derive(Debug)]
pub struct RateSearch {
    rate: f64,
    phase: SearchPhase,
    floor: f64,
    ceiling: f64,
    kept: Option<f64>,
    broken: Option<f64>,
    kept_in_a_row: u32,
    stride: f64,
}

impl RateSearch {
    /// `is_near` says that `rate` comes from an earlier search.
    pub fn new(rate: f64, is_near: bool, floor: f64, ceiling: f64) -> Self {
        Self {
            rate: rate.max(floor).min(ceiling),
            phase: SearchPhase::Climbing,
            floor: floor.min(ceiling),
            ceiling,
            kept: None,
            broken: None,
            kept_in_a_row: 0,
            stride: if is_near { CLOSE } else { LONGEST_STRIDE_UP },
        }
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    pub fn phase(&self) -> SearchPhase {
        self.phase
    }

    fn rest(&mut self, rate: f64, phase: SearchPhase) {
        self.rate = rate;
        self.phase = phase;
        self.kept = None;
        self.broken = None;
        self.stride = CLOSE;
    }

    fn narrow(&mut self, kept: f64, broken: f64) {
        if broken / kept > CLOSE * 1.001 {
            self.rate = (kept * broken).sqrt();
        } else if self.kept_in_a_row >= KEPT_BEFORE_DOUBT {
            self.rate = broken;
            self.broken = None;
        } else {
            self.rest(kept, SearchPhase::Resting);
        }
    }

    /// The present rate has kept the limit, so a higher one is tried.
    pub fn go_up(&mut self) {
        if self.phase == SearchPhase::AtFloor {
            *self = Self::new(self.rate, false, self.floor, self.ceiling);
        }
        if self.phase != SearchPhase::Climbing {
            self.phase = SearchPhase::Trying;
        }
        self.kept = Some(self.rate);
        self.kept_in_a_row += 1;
        if let Some(broken) = self.broken {
            self.narrow(self.rate, broken);
        } else if self.rate >= self.ceiling {
            self.rest(self.ceiling, SearchPhase::Resting);
        } else {
            self.rate = (self.rate * self.stride).min(self.ceiling);
            self.stride = (self.stride * self.stride).min(LONGEST_STRIDE_UP);
        }
    }

    /// The present rate has broken the limit, or was not reached.
    pub fn go_down(&mut self) {
        self.phase = SearchPhase::Trying;
        self.broken = Some(self.rate);
        self.kept_in_a_row = 0;
        if let Some(kept) = self.kept {
            self.narrow(kept, self.rate);
        } else if self.rate <= self.floor {
            self.rest(self.floor, SearchPhase::AtFloor);
        } else {
            self.rate = (self.rate / self.stride).max(self.floor);
            self.stride = (self.stride * self.stride).min(LONGEST_STRIDE_DOWN);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where it stops on a drive that keeps the limit up to `most`, and after how many trials.
    fn settle(search: &mut RateSearch, most: f64) -> (f64, u32) {
        for trials in 1..100 {
            if search.rate() <= most {
                search.go_up();
            } else {
                search.go_down();
            }
            if matches!(search.phase(), SearchPhase::Resting | SearchPhase::AtFloor) {
                return (search.rate(), trials);
            }
        }
        panic!("it never rested");
    }

    #[test]
    fn it_rests_just_under_the_highest_rate_wherever_that_moves() {
        let mut search = RateSearch::new(1000.0, false, 10.0, f64::INFINITY);
        for most in [3e6, 47e3, 46e3, 120.0, 900e3] {
            let (rate, trials) = settle(&mut search, most);
            assert!(rate <= most && rate > most / 1.04 && trials < 25, "{rate} for {most} in {trials}");
        }
        assert_eq!((settle(&mut search, 1.0).0, search.phase()), (10.0, SearchPhase::AtFloor));
        assert_eq!(settle(&mut RateSearch::new(1000.0, false, 10.0, 5000.0), 1e6).0, 5000.0);
    }

    #[test]
    fn it_does_not_rest_under_a_rate_that_broke_in_a_spell_that_has_passed() {
        for trials_in_spell in 4..12 {
            let mut search = RateSearch::new(1000.0, false, 10.0, f64::INFINITY);
            for _ in 0..trials_in_spell {
                search.go_down();
            }
            let (rate, _) = settle(&mut search, 5000.0);
            assert!(rate > 4800.0, "{rate} after {trials_in_spell}");
        }
    }
}
