//! Times a watched device's I/Os, tick by tick: all of them, or a sample where that would cost too much.
//!
//! Each event takes a little time from the program that caused it. So above a rate, issues are heard for only a part
//! of each tick. Completions are heard until those I/Os are all in, so that the slow ones are not left out.

use super::probes::{BlockProbes, Listening};
use super::tally::{Hearing, RequestTally};
use crate::engine::WorkerReport;
use crate::engine::offsets::Random;
use crate::load::Region;
use crate::record::{CAPTURE_LIMIT, SAMPLED_ABOVE_IOPS, TICK};
use crate::sys::WriteSize;
use crate::trace::packing;
use crate::units::Nanos;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use std::ops::Range;

/// How many are timed in each second of a load that is sampled.
const SAMPLE_IOPS: f64 = 5000.0;
const WHILE_FINISHING: Nanos = Nanos::millis(1);
const SHORTEST_WINDOW: Nanos = Nanos::millis(1);
/// A request this old that the counters do not have in flight had a completion that was not heard.
const STALE: Nanos = Nanos::millis(500);
/// The same when the watch ends, and there is no later tick to wait for.
const STALE_AT_END: Nanos = Nanos::millis(10);
const CAPTURE_INTERVAL: Nanos = Nanos::SECOND;

pub struct IoTimer {
    probes: BlockProbes,
    tally: RequestTally,
    /// The part of this tick in which issues are heard, where that is not all of it.
    window: Option<Range<Nanos>>,
    /// Some I/Os in flight may have been issued before the watch, or outside a sample. Only the counters have those.
    may_lack_issues: bool,
    /// The completions that the kernel had dropped by the ends of the last two ticks.
    dropped_by_tick: [u64; 2],
    random: Random,
    capture_room: u64,
    capture_due: Nanos,
}

impl IoTimer {
    pub fn start(mut probes: BlockProbes, region: Region, captures: bool, is_busy: bool) -> Self {
        let mut tally = RequestTally::new(region);
        tally.captured = captures.then(Vec::new);
        probes.listen(Listening::Everything);
        Self {
            probes,
            tally,
            window: None,
            may_lack_issues: is_busy,
            dropped_by_tick: [0; 2],
            random: Random::seed_from_u64(0),
            capture_room: CAPTURE_LIMIT,
            capture_due: Nanos::ZERO,
        }
    }

    pub fn write_size(&self) -> Option<WriteSize> {
        self.tally.write_size()
    }

    /// Takes in the events up to `now`, and says when to do so again.
    pub fn poll(&mut self, now: Nanos) -> Nanos {
        self.tally.add(&self.probes.read(now));
        let is_finishing =
            self.probes.listening() == Listening::Everything || self.tally.in_flight.count() > 0;
        let (listening, wake) = match &self.window {
            None => (Listening::Everything, Nanos::NEVER),
            Some(window) if window.contains(&now) => (Listening::Everything, window.end),
            Some(_) if is_finishing => (Listening::Completions, now + WHILE_FINISHING),
            Some(window) if now < window.start => (Listening::Nothing, window.start),
            Some(_) => (Listening::Nothing, Nanos::NEVER),
        };
        if listening == Listening::Everything && self.probes.listening() != listening {
            self.tally.resume();
        }
        self.probes.listen(listening);
        wake.min(now + self.probes.read_interval())
    }

    /// What the counters may have ahead of its completion. Device mapper and md can count an I/O as it begins.
    fn pending_bytes(&self, counted_in_flight: Option<u64>) -> u64 {
        let in_flight = &self.tally.in_flight;
        // They pile up where only completions are hidden.
        let are_real = counted_in_flight.is_none_or(|count| in_flight.count() as u64 <= 2 * count + 1);
        self.probes.recent_bytes() + if are_real { in_flight.bytes() } else { 0 }
    }

    /// `report` and `counted_in_flight` are the counters', on a tick that has just ended.
    pub fn complete_report(&mut self, report: &mut WorkerReport, counted_in_flight: Option<u64>) {
        let now = report.through;
        let iops = report.tally.ios() as f64 / (now - report.at).max(TICK).as_secs();
        self.tally.add(&self.probes.read_with_counts(now));
        let dropped = self.probes.dropped_completions();
        // One that fell just after a tick's end is of the next tick.
        self.tally.settle_unsure(dropped > self.dropped_by_tick[0]);
        if self.window.is_some() && dropped > self.dropped_by_tick[0] {
            self.tally.give_up_sample(dropped - self.dropped_by_tick[1]);
        }
        self.dropped_by_tick = [self.dropped_by_tick[1], dropped];
        if let Some(counted) = counted_in_flight {
            let stale = if report.job_end.is_some() { STALE_AT_END } else { STALE };
            self.tally.end_unheard(now - stale, counted as usize + self.probes.recent_events());
        }
        if counted_in_flight == Some(0) {
            self.tally.in_flight.doubt_all();
        }
        let is_sampled = self.window.is_some();
        let hearing = match (&self.window, self.may_lack_issues) {
            (Some(window), _) => Hearing::Sample(window.end - window.start),
            (None, true) => Hearing::NotAllIssues,
            (None, false) => Hearing::Everything,
        };
        self.tally.complete_report(report, hearing, self.pending_bytes(counted_in_flight));
        let has_unheard = counted_in_flight.is_some_and(|count| count > self.tally.in_flight.count() as u64);
        // The counters will have all the time of those that are stuck, and the events only the rest of it.
        let is_stalled = report.oldest > Nanos::ZERO;
        self.may_lack_issues = is_sampled || (self.may_lack_issues && (has_unheard || is_stalled));
        if counted_in_flight > Some(0) {
            report.oldest = report.oldest.max(self.tally.silence(now));
        }
        if now >= self.capture_due || report.job_end.is_some() {
            self.capture_due = now + CAPTURE_INTERVAL;
            self.hand_over_capture(report);
        }
        self.window = self.choose_window(now, iops);
        self.tally.is_sampled = self.window.is_some();
    }

    fn hand_over_capture(&mut self, report: &mut WorkerReport) {
        let Some(ios) = self.tally.captured.as_mut().filter(|ios| !ios.is_empty()) else { return };
        ios.truncate(self.capture_room as usize);
        self.capture_room -= ios.len() as u64;
        report.captured = Some(packing::pack(ios));
        ios.clear();
        if self.capture_room == 0 {
            self.tally.captured = None;
        }
    }

    /// It lies anywhere in the tick, so as not to keep step with a load that has a period.
    fn choose_window(&mut self, now: Nanos, iops: f64) -> Option<Range<Nanos>> {
        // The counters cannot tell a failed request from a sound one, so a drive that fails any is followed whole.
        if iops <= SAMPLED_ABOVE_IOPS || self.tally.captured.is_some() || self.tally.has_seen_fault {
            return None;
        }
        let length = TICK.scaled(SAMPLE_IOPS / iops).max(SHORTEST_WINDOW);
        let room = now.next_multiple(TICK) - now - length;
        let start = now + Nanos(self.random.next_u64() % (room.0 + 1));
        Some(start..start + length)
    }
}
