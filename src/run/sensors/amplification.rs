//! Write amplification from counters that may be coarse, stale, or read a moment apart.
//!
//! Some drives bring their count of media writes up to date only once a minute. So a reading is used only where it is
//! known how far the host had got when the drive counted, and a figure is given only once the doubt is small.

use crate::nvme::pages::{MediaSource, MediaWrites};
use crate::record::WriteAmplification;
use crate::units::Bytes;

/// The most by which a figure may be wrong.
const ERROR_ALLOWED: f64 = 0.03;
/// Less than this may never have left the drive's buffer.
const LEAST_WRITTEN: Bytes = Bytes::mib(64);
/// Readings in a row in which a counter must be caught moving, to be taken for one that is always up to date.
const READINGS_TO_TRUST: u32 = 2;

/// A count of bytes that is known to lie between two others.
#[derive(Clone, Copy)]
struct Bracket {
    low: u64,
    high: u64,
}

impl Bracket {
    /// Its growth, and by what share that may be wrong.
    fn since(self, earlier: Self, unit_bytes: u64) -> (f64, f64) {
        let least = self.low.saturating_sub(earlier.high) as f64;
        let most = self.high.saturating_sub(earlier.low) as f64;
        let growth = (least + most) / 2.0;
        (growth, (most - growth + unit_bytes as f64) / growth)
    }
}

/// Both counts at one instant.
#[derive(Clone, Copy)]
struct Mark {
    host: Bracket,
    media: Bracket,
}

impl Mark {
    /// For a counter that is always up to date.
    fn of_reading(writes: &MediaWrites) -> Self {
        Self {
            host: Bracket { low: writes.host_bytes, high: writes.host_bytes },
            media: Bracket { low: writes.media_bytes_before, high: writes.media_bytes },
        }
    }

    /// The counter moved at some time since the last reading, in which the host wrote so many bytes.
    fn of_move(writes: &MediaWrites, written_since: u64) -> Self {
        Self {
            host: Bracket { low: writes.host_bytes.saturating_sub(written_since), high: writes.host_bytes },
            media: Bracket { low: writes.media_bytes_before, high: writes.media_bytes_before },
        }
    }

    fn since(&self, earlier: &Self, source: MediaSource) -> Option<WriteAmplification> {
        let (host, host_error) = self.host.since(earlier.host, source.unit_bytes());
        let (media, media_error) = self.media.since(earlier.media, source.unit_bytes());
        let is_known = host >= LEAST_WRITTEN.0 as f64 && host_error + media_error <= ERROR_ALLOWED;
        is_known.then_some(WriteAmplification {
            factor: media / host,
            source,
            over_bytes: Bytes(host as u64),
        })
    }
}

#[derive(Default)]
pub struct AmplificationMeter {
    /// Over as much of the run as can be told.
    pub so_far: Option<WriteAmplification>,
    first: Option<MediaWrites>,
    /// With SMART's count of the host's bytes, which is finer than some logs' own.
    last: Option<(MediaWrites, u64)>,
    caught_moving: u32,
    start: Option<Mark>,
    stretch_start: Option<Mark>,
}

impl AmplificationMeter {
    fn is_up_to_date(&self, source: MediaSource) -> bool {
        self.caught_moving >= READINGS_TO_TRUST || source == MediaSource::Simulated
    }

    fn has_fallen(&self, writes: &MediaWrites) -> bool {
        let is_below_last = self.last.is_some_and(|(last, _)| {
            writes.media_bytes_before < last.media_bytes || writes.host_bytes < last.host_bytes
        });
        is_below_last || writes.media_bytes < writes.media_bytes_before
    }

    /// Gives the figure since the last one that it gave, once there is one.
    pub fn take(&mut self, writes: MediaWrites, smart_written_bytes: u64) -> Option<f64> {
        if self.has_fallen(&writes) {
            // The counter was reset, or this reading is false. Either way it is no place to count from.
            *self = Self::default();
            return None;
        }
        let first = *self.first.get_or_insert(writes);
        let (last, last_smart_bytes) = self.last.replace((writes, smart_written_bytes))?;
        let written_since = smart_written_bytes.saturating_sub(last_smart_bytes);
        let has_moved = writes.media_bytes_before > last.media_bytes;
        let is_moving = writes.media_bytes > writes.media_bytes_before;
        let was_up_to_date = self.is_up_to_date(writes.source);
        let is_writing = written_since > 0;
        if is_writing && has_moved && is_moving {
            self.caught_moving = self.caught_moving.saturating_add(1);
        } else if !was_up_to_date || is_writing != (has_moved || is_moving) {
            // One count that stands still while the other moves may be stale.
            self.caught_moving = 0;
        }
        let mark = if self.is_up_to_date(writes.source) {
            // So the earlier readings were not stale either.
            self.start = Some(Mark::of_reading(&first));
            if !was_up_to_date || self.stretch_start.is_none() {
                self.stretch_start = Some(Mark::of_reading(&last));
            }
            Mark::of_reading(&writes)
        } else if has_moved && is_writing {
            Mark::of_move(&writes, written_since)
        } else {
            return None;
        };
        self.so_far = mark.since(self.start.get_or_insert(mark), writes.source).or(self.so_far);
        let stretch = mark.since(self.stretch_start.get_or_insert(mark), writes.source)?;
        self.stretch_start = Some(mark);
        Some(stretch.factor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const TRUE_FACTOR: f64 = 3.5;

    /// A drive that was being written to before the run too, and whose load stops and starts.
    struct CountingDrive {
        source: MediaSource,
        /// How often each count is brought up to date, in seconds.
        media_period: f64,
        host_period: f64,
        phase: f64,
        bytes_per_s: f64,
        /// The load rests for the last third of each of these.
        cycle: f64,
    }

    impl CountingDrive {
        fn counted(&self, at: f64, period: f64, factor: f64) -> u64 {
            let at = ((at + 1000.0 + self.phase) / period).floor() * period - self.phase;
            let busy = self.cycle * 2.0 / 3.0;
            let written = ((at / self.cycle).floor() * busy + (at % self.cycle).min(busy)) * self.bytes_per_s;
            (written * factor) as u64
        }

        /// Each command takes 10 ms.
        fn read(&self, at: f64) -> (MediaWrites, u64) {
            let unit = self.source.unit_bytes();
            let smart = self.counted(at + 0.01, self.host_period, 1.0).next_multiple_of(512_000);
            let media = |at| self.counted(at, self.media_period, TRUE_FACTOR);
            if self.source == MediaSource::Ocp {
                let writes = MediaWrites::at_once(self.source, smart, media(at + 0.02));
                return (MediaWrites { media_bytes_before: media(at), ..writes }, smart);
            }
            let host = self.counted(at, self.host_period, 1.0).next_multiple_of(unit);
            (MediaWrites::at_once(self.source, host, media(at).next_multiple_of(unit)), smart)
        }

        /// Every figure that would be shown: those so far, and those of the line.
        fn shown(&self, seconds: u32, interval: usize) -> (Vec<f64>, Vec<f64>) {
            let mut meter = AmplificationMeter::default();
            let mut so_far = Vec::new();
            let mut line = Vec::new();
            for second in (0..=seconds).step_by(interval) {
                let (writes, smart) = self.read(second.into());
                line.extend(meter.take(writes, smart));
                so_far.extend(meter.so_far.map(|figure| figure.factor));
            }
            (so_far, line)
        }
    }

    fn steady(source: MediaSource, media_period: f64) -> CountingDrive {
        CountingDrive { source, media_period, host_period: 1e-6, phase: 17.3, bytes_per_s: 5e8, cycle: 1e6 }
    }

    #[test]
    fn a_counter_that_moves_once_a_minute_gives_nothing_at_first_and_then_the_truth() {
        let drive = steady(MediaSource::Ocp, 60.0);
        assert_eq!(drive.shown(55, 1), (vec![], vec![]));
        let (so_far, line) = drive.shown(600, 1);
        assert!((so_far.last().unwrap() / TRUE_FACTOR - 1.0).abs() < 0.005);
        assert_eq!(line.len(), 9);
    }

    #[test]
    fn a_counter_that_is_up_to_date_gives_a_figure_each_second() {
        let (so_far, line) = steady(MediaSource::Ocp, 1e-6).shown(10, 1);
        assert!((so_far.last().unwrap() / TRUE_FACTOR - 1.0).abs() < 0.001);
        assert!(line.len() >= 8, "{line:?}");
    }

    #[test]
    fn a_counter_that_reads_zero_once_gives_no_false_figure() {
        let drive = steady(MediaSource::Ocp, 1e-6);
        let mut meter = AmplificationMeter::default();
        for second in 0..30 {
            let (mut writes, smart) = drive.read(second.into());
            if second == 10 {
                writes.media_bytes_before = 0;
                writes.media_bytes = 0;
            }
            meter.take(writes, smart);
            assert!(meter.so_far.is_none_or(|figure| (figure.factor / TRUE_FACTOR - 1.0).abs() < 0.05));
        }
        assert!(meter.so_far.is_some());
    }

    #[test]
    fn the_endurance_log_needs_some_tens_of_gigabytes() {
        let drive = steady(MediaSource::Endurance, 1e-6);
        assert!(drive.shown(60, 1).0.is_empty());
        assert!(!drive.shown(200, 1).0.is_empty());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn whatever_is_shown_is_within_five_percent(
            source in prop::sample::select(vec![MediaSource::Ocp, MediaSource::Intel, MediaSource::Endurance]),
            periods in prop::sample::select(vec![
                (1e-6, 1e-6), (1.0, 1e-6), (7.0, 1e-6), (60.0, 1e-6), (600.0, 1e-6), (60.0, 60.0), (1e-6, 60.0),
            ]),
            phase in 0.0..60.0,
            bytes_per_s in prop::sample::select(vec![1e6, 5e7, 3e9]),
            cycle in 5.0..2000.0,
            interval in prop::sample::select(vec![1, 10, 60, 150]),
        ) {
            // A stale count of the host's bytes shows only by standing still.
            prop_assume!(periods != (1e-6, 60.0) || interval < 60);
            let drive = CountingDrive { source, media_period: periods.0, host_period: periods.1, phase, bytes_per_s, cycle };
            let (so_far, line) = drive.shown(3000, interval);
            for factor in so_far.into_iter().chain(line) {
                prop_assert!((factor / TRUE_FACTOR - 1.0).abs() <= 0.05, "{factor}");
            }
        }
    }
}
