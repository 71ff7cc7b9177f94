//! One worker's part in a replay. Workers take the trace's I/Os in turn, each holding the one that it will send next.

use crate::load::Replay;
use crate::sys;
use crate::trace::{FittedIo, TraceFeed, TracePlace};
use crate::units::Nanos;
use std::sync::{Arc, Mutex};

pub type SharedFeed = Arc<Mutex<TraceFeed>>;

pub struct TracePlayer {
    feed: SharedFeed,
    entries: u64,
    /// This worker's share. `None` for a trace with no times.
    mean_iops: Option<f64>,
    speed: f64,
    start: Nanos,
    /// The time on the trace's clock at that instant.
    origin: Nanos,
    next: Option<FittedIo>,
    /// Of the next I/O; or of the last, once there is none.
    due_after: Nanos,
    /// Since they were last reported.
    pub folded: u64,
    pub resized: u64,
    pub lag: Nanos,
}

impl TracePlayer {
    pub fn new(feed: SharedFeed, replay: &Replay, from: TracePlace, workers: u32) -> Self {
        let mut player = Self {
            feed,
            entries: replay.contents.as_ref().map_or(0, |contents| contents.entries()),
            mean_iops: replay
                .duration()
                .map(|time| replay.ios() as f64 / time.as_secs() / f64::from(workers)),
            speed: replay.speed,
            start: Nanos::ZERO,
            origin: from.time,
            lag: Nanos::ZERO,
            next: None,
            due_after: Nanos::ZERO,
            folded: 0,
            resized: 0,
        };
        player.take_next();
        player
    }

    fn take_next(&mut self) {
        self.next = sys::lock(&self.feed).next();
        if let Some(next) = &self.next {
            self.due_after = next.io.at;
        }
    }

    pub fn begin(&mut self, start: Nanos) {
        self.start = start;
    }

    /// Each time counts from the start, and not from the I/O before, so that nothing drifts.
    #[inline]
    pub fn due(&self) -> Option<Nanos> {
        self.mean_iops.is_some().then(|| self.start + self.due_after)
    }

    /// How many I/Os are overdue, at the trace's mean rate.
    pub fn backlog(&self, now: Nanos) -> u64 {
        let late = now - self.due().unwrap_or(now);
        (late.as_secs() * self.mean_iops.unwrap_or_default()) as u64
    }

    #[inline]
    pub fn has_neighbour_next(&self) -> bool {
        self.next.is_some_and(|next| next.has_neighbour)
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.next.is_none()
    }

    /// One that is behind has got only as far as its next I/O.
    pub fn place(&self, now: Nanos) -> TracePlace {
        TracePlace {
            entry: self.next.map_or(self.entries, |next| next.entry),
            time: self.origin + (now - self.start).min(self.due_after).scaled(self.speed),
        }
    }

    #[inline(never)]
    pub fn play(&mut self, now: Nanos) -> Option<FittedIo> {
        let played = self.next?;
        self.lag = self.lag.max(now - self.due().unwrap_or(now));
        self.folded += u64::from(played.is_folded);
        self.resized += u64::from(played.is_resized);
        self.take_next();
        Some(played)
    }

    pub fn take_failure(&mut self) -> bool {
        self.has_ended() && sys::lock(&self.feed).take_failure()
    }
}
