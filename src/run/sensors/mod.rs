//! When a target's sensors are read, and whether a reading is recent enough to judge by.
//!
//! The readings go to the [`log`], which has a [`drive`] log for each drive. That works out [`amplification`] and a
//! cloud volume's [`caps`]. [`coverage`] says whether power was read all through a segment.

mod amplification;
mod caps;
mod coverage;
mod drive;
mod log;
#[cfg(test)]
mod tests;

pub use caps::Cap;
pub use coverage::MeterCoverage;
use drive::DriveBaseline;
pub use drive::HeatSign;
pub use log::SensorLog;

use super::SensorPolling;
use crate::health::Checkup;
use crate::plan::DriveLogs;
use crate::record::{DriveHealth, SegmentKind};
use crate::stats::{Gauge, Gauges};
use crate::telemetry::{DriveReading, DriveSensors, ReadingExtent, ReadingTicket};
use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;

/// For a reading that a verdict needs. Each of its commands may take 5 s.
const VERDICT_PATIENCE: Nanos = Nanos::secs(30);

const READING_TIMES_KEPT: usize = 64;
/// For the reading before the first write. A load is not held up for long by a drive that does not answer.
const FIRST_READING_PATIENCE: Nanos = Nanos::secs(4);

/// What one reading of the drives gave.
pub struct SensorSample {
    pub gauges: Gauges,
    /// It had power, though the gauges may leave that out.
    pub has_power: bool,
    /// Why the load must stop, if it must.
    pub too_hot: Option<String>,
}

/// What a verdict on health rests on from earlier in the run.
#[derive(Clone, Serialize, Deserialize)]
pub struct HealthBaseline {
    was_read: Option<bool>,
    drives: Vec<DriveBaseline>,
    warnings_seen: u8,
    first_checkups: Option<Vec<Checkup>>,
}

#[derive(Default)]
pub struct Sensors {
    /// `None` where there is nothing to read, or telemetry is off.
    drives: Option<Box<dyn DriveSensors>>,
    pub log: SensorLog,
    pub polling: SensorPolling,
    asked: ReadingTicket,
    answered: ReadingTicket,
    /// The latest reading had SMART from every drive.
    has_smart: bool,
    /// A reading for a verdict that is under way, and when it was asked for.
    awaited: Option<(ReadingTicket, Nanos)>,
    /// Whether SMART was read before the first I/O, once that has been tried.
    has_baseline: Option<bool>,
    /// When the reading before the first write was asked for.
    first_asked: Option<Nanos>,
    /// The last time that a drive that seemed too hot was asked again.
    rechecked: Nanos,
    reading_times: VecDeque<Range<Nanos>>,
    /// Of the drives' logs: before the first I/O, and for the verdict that is under way.
    first_checkups: Option<Vec<Checkup>>,
    checkups: Option<Vec<Checkup>>,
}

impl Sensors {
    pub fn new(drives: Option<Box<dyn DriveSensors>>, log: SensorLog, polling: SensorPolling) -> Self {
        let drives = if polling == SensorPolling::Off { None } else { drives };
        Self { drives, log, polling, ..Self::default() }
    }

    pub fn baseline(&self) -> HealthBaseline {
        HealthBaseline {
            was_read: self.has_baseline,
            drives: self.log.baselines(),
            warnings_seen: self.log.warnings_seen,
            first_checkups: self.first_checkups.clone(),
        }
    }

    pub fn resume(&mut self, now: Nanos, baseline: &HealthBaseline) {
        self.has_baseline = baseline.was_read;
        self.first_checkups.clone_from(&baseline.first_checkups);
        self.log.warnings_seen = baseline.warnings_seen;
        self.log.resume(now, &baseline.drives);
    }

    /// Sets the pace for a segment, and reads at its beginning. `silenced` is a plan's wish for no readings.
    pub fn segment_begins(&mut self, action: SegmentKind, silenced: bool) {
        // A plan may not turn the sensors off where `--max-temp` rests on them.
        let is_silenced = silenced && !self.log.has_max_temp();
        let is_idle = matches!(action, SegmentKind::Pause | SegmentKind::Watch);
        let interval = if is_silenced { None } else { self.polling.interval(is_idle) };
        if let Some(drives) = &mut self.drives {
            drives.read_every(interval);
        }
        if interval.is_some() {
            self.read_now(ReadingExtent::Gauges);
        }
    }

    /// What a load wrote, and its amplification, are exact only from a reading before it.
    pub fn read_before_writes(&mut self, now: Nanos) {
        if self.drives.is_some() && self.asked == 0 {
            self.first_asked = Some(now);
            self.read_now(ReadingExtent::Gauges);
        }
    }

    pub fn awaits_first_reading(&self, now: Nanos) -> bool {
        self.answered == 0 && self.first_asked.is_some_and(|asked| now < asked + FIRST_READING_PATIENCE)
    }

    pub fn segment_ends(&mut self) {
        if let Some(drives) = &mut self.drives {
            drives.segment_ends();
        }
    }

    pub fn read_now(&mut self, extent: ReadingExtent) {
        if let Some(drives) = &mut self.drives {
            self.asked += 1;
            drives.read_now(self.asked, extent);
        }
    }

    /// Reads once more, for the summary's "after".
    pub fn read_last(&mut self) {
        if let Some(drives) = &mut self.drives {
            drives.read_every(None);
        }
        self.read_now(ReadingExtent::InFull);
    }

    pub fn record_last(&mut self) {
        self.log.record_last(self.is_up_to_date());
    }

    /// When the drives were last being sent commands, oldest first.
    pub fn reading_times(&self) -> &VecDeque<Range<Nanos>> {
        &self.reading_times
    }

    pub fn is_up_to_date(&self) -> bool {
        self.answered == self.asked
    }

    /// Takes the next reading that has come. `segment_start` is that of the latest segment.
    pub fn poll(&mut self, now: Nanos, segment_start: Nanos) -> Option<SensorSample> {
        if let Some(since) = self.log.too_hot_since()
            && self.rechecked <= since
            && now >= since + drive::CONFIRMATION
        {
            self.rechecked = now;
            self.read_now(ReadingExtent::InFull);
        }
        loop {
            match self.drives.as_mut()?.poll(now)? {
                DriveReading::Info { drive, info } => self.log.take_info(drive, *info),
                DriveReading::Errors { drive, count, entries } => {
                    self.log.take_errors(drive, count, &entries);
                }
                DriveReading::Took(time) => {
                    self.reading_times.push_back(now - time..now);
                    self.reading_times.drain(..self.reading_times.len().saturating_sub(READING_TIMES_KEPT));
                }
                DriveReading::Checkups(checkups) => self.checkups = Some(checkups),
                DriveReading::Answered(ticket) => self.answered = ticket,
                DriveReading::Health { healths, sources, smart_failure, power_span } => {
                    self.log.take_smart_failure(smart_failure);
                    self.has_smart = healths.iter().all(DriveHealth::has_smart);
                    let (mut gauges, too_hot) = self.log.take_health(now, segment_start, healths, sources);
                    let has_power = gauges.power_w.mean().is_some();
                    // A mean that reaches back into the last segment is not this one's.
                    if now < segment_start + power_span {
                        gauges.power_w = Gauge::default();
                    }
                    return Some(SensorSample { gauges, has_power, too_hot });
                }
            }
        }
    }

    /// Asks for a reading that a verdict on health needs. The first is the one that the later are compared with.
    pub fn ask_for_smart(&mut self, now: Nanos, with_logs: bool) {
        self.checkups = None;
        self.read_now(if with_logs { ReadingExtent::Logs } else { ReadingExtent::InFull });
        self.awaited = Some((self.asked, now));
    }

    pub fn awaits_smart(&self, now: Nanos) -> bool {
        self.awaited.is_some_and(|(ticket, since)| self.answered < ticket && now < since + VERDICT_PATIENCE)
    }

    /// What [`Sensors::ask_for_smart`] has brought of the logs. This comes before [`Sensors::take_smart_gap`].
    pub fn take_logs(&mut self) -> DriveLogs {
        let is_answered = self.awaited.is_some_and(|(ticket, _)| self.answered >= ticket);
        let (true, Some(now)) = (is_answered, self.checkups.take()) else { return DriveLogs::default() };
        if self.has_baseline.is_none() {
            self.first_checkups = Some(now.clone());
        }
        DriveLogs { at_start: self.first_checkups.clone().unwrap_or_default(), now }
    }

    /// Why SMART is not known from before the first I/O until now, if it is not.
    pub fn take_smart_gap(&mut self) -> Option<String> {
        let Some((ticket, _)) = self.awaited.take() else {
            return Some("SMART was not read at the end".into());
        };
        let is_read = self.answered >= ticket && self.has_smart;
        let has_baseline = *self.has_baseline.get_or_insert(is_read);
        if !is_read {
            Some("SMART could not be read".into())
        } else if !has_baseline {
            Some("SMART could not be read before the load began".into())
        } else {
            None
        }
    }
}
