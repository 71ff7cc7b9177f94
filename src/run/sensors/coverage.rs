//! Whether power was read all through a segment. The mean of a meter that died is not the segment's.

use crate::units::Nanos;

/// A reading may be this late, besides one being missed.
const LATE: Nanos = Nanos::millis(500);

const WEIGHT_UNIT: Nanos = Nanos::millis(10);

#[derive(Default)]
pub struct MeterCoverage {
    /// How often it should be read.
    pub interval: Nanos,
    /// It has failed, and not been read since.
    pub has_failed: bool,
    start: Nanos,
    last: Nanos,
    has_been_read: bool,
    /// Its step ran before it, with a meter that has given nothing since the run was resumed.
    is_unproven: bool,
    /// A meter may keep a slower time of its own.
    shortest_wait: Option<Nanos>,
    /// The longest, and the next longest.
    longest_waits: [Nanos; 2],
    failed_for: Nanos,
}

impl MeterCoverage {
    pub fn new(start: Nanos) -> Self {
        Self { start, last: start, ..Self::default() }
    }

    /// For a step's later segments, so that a pause or a gap does not excuse a silence.
    pub fn go_on_from(&mut self, last_reading: Option<Nanos>) {
        self.last = last_reading.unwrap_or(self.start);
        self.is_unproven = last_reading.is_none();
    }

    /// Gives the reading's weight in a mean, which is by the time since the one before.
    pub fn read_at(&mut self, now: Nanos) -> u32 {
        let wait = now - self.last;
        if std::mem::take(&mut self.has_failed) && wait > self.interval + LATE {
            self.failed_for += wait;
        }
        if self.has_been_read {
            self.shortest_wait = Some(self.shortest_wait.map_or(wait, |shortest| shortest.min(wait)));
        }
        self.longest_waits = self.longest_waits_with(wait);
        self.last = now;
        self.has_been_read = true;
        (wait.min(now - self.start).0 / WEIGHT_UNIT.0).clamp(1, u32::MAX.into()) as u32
    }

    /// It gave something else in place of a reading, as one does that is over its range.
    pub fn spoil_at(&mut self, now: Nanos) {
        self.failed_for += (now - self.last).max(WEIGHT_UNIT);
        self.last = now;
    }

    fn longest_waits_with(&self, wait: Nanos) -> [Nanos; 2] {
        let [longest, next] = self.longest_waits;
        [longest.max(wait), next.max(wait.min(longest))]
    }

    /// Time up to `end` in which a reading was due and none came.
    pub fn unmetered(&self, end: Nanos) -> Nanos {
        let usual = self.interval.max(self.shortest_wait.unwrap_or_default());
        let silence = end - self.last;
        let [longest, next_longest] = self.longest_waits_with(silence);
        // A meter may keep a faster time of its own, too.
        let has_left_own_time = self.shortest_wait.is_some() && longest > (next_longest + LATE).scaled(2.0);
        if longest > usual.scaled(2.0) + LATE
            || has_left_own_time
            || (self.is_unproven && !self.has_been_read)
        {
            longest
        } else if self.has_failed && silence > LATE {
            self.failed_for + silence
        } else {
            self.failed_for
        }
    }
}
