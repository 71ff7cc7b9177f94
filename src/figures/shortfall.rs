//! Whether a stream kept to its schedule. Warnings, charts, searches and verdicts all ask here.

use crate::load::{Arrivals, Stream};
use crate::stats::Totals;
use crate::units::{Nanos, show};
use std::fmt;

/// The share of its schedule that a stream may lack, in I/Os or in time.
const TOLERANCE: f64 = 0.01;
/// A queue that holds less than this share of its depth, on average, is of a lower one.
pub const DEPTH_REACHED: f64 = 0.75;
/// A replay may fall this far behind for a while, as in a burst, if it then catches up.
const LAG_TOLERATED: Nanos = Nanos::millis(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortfall {
    /// It did this share of the I/Os that fell due.
    Rate(f64),
    /// It fell this far behind its trace.
    Lag(Nanos),
    /// It fell so far behind that its step was ended.
    Backlog,
    /// Its hold's latency was broken even at the lowest rate.
    HoldUnmet,
}

impl Shortfall {
    /// For the stream at `place`, over any stretch of time. A hold turns its own rate, and has no schedule to miss.
    pub fn of(stream: &Stream, totals: &Totals, place: usize) -> Option<Self> {
        let tally = totals.streams.get(place)?;
        if stream.hold.is_some() {
            return None;
        }
        let due = tally.due_ios as f64;
        let own_time = totals.span - tally.absent;
        let mut in_time = tally.ios().saturating_add(tally.errors).saturating_sub(tally.late_ios) as f64;
        if stream.replay.is_none() && tally.lag < own_time {
            // A few large I/Os or a last flush may take much time, and count for little.
            in_time = in_time.min(due * (own_time - tally.lag).as_secs() / own_time.as_secs());
        }
        // The last one may have fallen due just as the time ended.
        let is_short = due - in_time > (due * TOLERANCE).max(1.0);
        if stream.replay.is_none() {
            let rate = stream.rate_iops().unwrap_or_default();
            let achieved = tally.ios() as f64 / (rate * own_time.as_secs());
            // Of a few large I/Os, the last alone may take the step far over its time.
            let has_run_over = tally.lag > own_time.scaled(TOLERANCE)
                && achieved < 1.0 - TOLERANCE
                && (stream.arrivals == Arrivals::Even || tally.lag.as_secs() * rate > 1.0);
            let share = if achieved < 1.0 - TOLERANCE { achieved } else { in_time / due };
            return (is_short || has_run_over).then_some(Self::Rate(share));
        }
        let has_lagged = tally.lag > LAG_TOLERATED.max(own_time.scaled(TOLERANCE));
        (is_short || has_lagged).then_some(Self::Lag(tally.lag))
    }
}

/// The first stream of a load that fell short.
#[derive(Clone, Debug, PartialEq)]
pub struct MissedLoad {
    /// Its name, where there are several.
    pub stream: Option<String>,
    pub shortfall: Shortfall,
}

impl MissedLoad {
    pub fn first_of(streams: &[Stream], shortfall_of: impl Fn(usize) -> Option<Shortfall>) -> Option<Self> {
        let (place, shortfall) = (0..streams.len()).find_map(|place| Some((place, shortfall_of(place)?)))?;
        Some(Self { stream: (streams.len() > 1).then(|| streams[place].name.clone()), shortfall })
    }

    pub fn within(streams: &[Stream], totals: &Totals) -> Option<Self> {
        Self::first_of(streams, |place| Shortfall::of(&streams[place], totals, place))
    }
}

impl fmt::Display for MissedLoad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = self.stream.as_ref().map_or("it".into(), |name| format!("\"{name}\""));
        match self.shortfall {
            Shortfall::Rate(share) => write!(f, "{who} reached {} of its rate", show::percent(share)),
            Shortfall::Lag(lag) => write!(f, "{who} fell {} behind its trace", show::latency(lag.0 as f64)),
            Shortfall::Backlog => write!(f, "{who} fell so far behind its rate that it was ended"),
            Shortfall::HoldUnmet => write!(f, "{who} could not keep the latency of its hold at any rate"),
        }
    }
}
