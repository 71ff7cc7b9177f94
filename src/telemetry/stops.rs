//! Notices time in which this process did not run at all, so that it is not put down to the drive.

use crate::sys::lock;
use crate::units::Nanos;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const BEAT: Duration = Duration::from_millis(10);
/// A gap between beats this long is a stop, whatever its cause: a debugger, a frozen cgroup, a paused machine.
const SURE_STOP: Nanos = Nanos::SECOND;
/// A gap this long is one if SIGCONT came with it.
const SIGNALLED_STOP: Nanos = Nanos::millis(20);
/// How long after the gap its handler may run.
const SIGNAL_DELAY: Nanos = Nanos::millis(100);

struct Heartbeat {
    epoch: Instant,
    last: Nanos,
    continued: Arc<AtomicBool>,
    /// A short gap that SIGCONT may yet explain, since its handler runs on whichever thread wakes first.
    suspect: Option<Range<Nanos>>,
    stops: Vec<Range<Nanos>>,
}

impl Heartbeat {
    fn beat(&mut self) {
        let now = Nanos::from(self.epoch.elapsed());
        let gap = std::mem::replace(&mut self.last, now)..now;
        if gap.end - gap.start >= SURE_STOP {
            self.suspect = None;
            self.stops.push(gap);
        } else if gap.end - gap.start >= SIGNALLED_STOP {
            self.suspect = Some(gap);
        }
        if self.continued.swap(false, Ordering::Relaxed)
            && let Some(gap) = self.suspect.take()
            && now < gap.end + SIGNAL_DELAY
        {
            self.stops.push(gap);
        }
    }
}

/// Its thread ends when this is dropped.
pub struct HostStopDetector(Arc<Mutex<Heartbeat>>);

impl HostStopDetector {
    pub fn start(epoch: Instant) -> std::io::Result<Self> {
        let continued = Arc::<AtomicBool>::default();
        signal_hook::flag::register(libc::SIGCONT, continued.clone())?;
        let beats =
            Heartbeat { epoch, last: epoch.elapsed().into(), continued, suspect: None, stops: Vec::new() };
        let beats = Arc::new(Mutex::new(beats));
        let weak = Arc::downgrade(&beats);
        // The session's own thread cannot tell a stop from its own waiting.
        std::thread::Builder::new().name("iodyno-beat".into()).spawn(move || {
            while let Some(beats) = weak.upgrade() {
                lock(&beats).beat();
                drop(beats);
                std::thread::sleep(BEAT);
            }
        })?;
        Ok(Self(beats))
    }

    /// The stops since the last call, with one that has only just ended.
    pub fn take(&self) -> Vec<Range<Nanos>> {
        let mut beats = lock(&self.0);
        beats.beat();
        std::mem::take(&mut beats.stops)
    }
}
