//! One drive's readings over a run, and the events that their changes make.

use super::amplification::AmplificationMeter;
use super::caps::CapLog;
use crate::marks::{self, Mark};
use crate::nvme::pages::{ErrorClass, ErrorEntry, warning_words};
use crate::record::{DriveHealth, DriveInfo, EventKind, WriteAmplification};
use crate::units::{Celsius, Nanos, show};
use serde::{Deserialize, Serialize};

/// A whole reading is recorded this often, and whenever something that matters changes.
const RECORD_INTERVAL: Nanos = Nanos::secs(10);
/// Signs of heat closer together than this are one spell.
const HEAT_SPELL: Nanos = Nanos::secs(30);
/// Some drives give one false temperature now and then, so one over a limit must still be so after this time.
pub const CONFIRMATION: Nanos = Nanos::secs(1);
/// Another program may make a drive log an error every second for days.
const ERROR_EVENT_LIMIT: u64 = 100;

/// No drive warms or cools by more than this in a second.
const LARGEST_LEAP: Celsius = Celsius(15.0);

/// What a run that is resumed counts on from.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct DriveBaseline {
    /// At the first reading.
    media_errors: Option<u64>,
    /// Before the last gap.
    amplification: Option<WriteAmplification>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeatSign {
    /// Most drives count no throttling of their own, so this is all that is seen of it.
    OverWarning,
    Throttling,
}

/// When the temperature went over a limit, if it has stayed there.
#[derive(Default)]
struct OverLimit(Option<Nanos>);

impl OverLimit {
    /// Says whether it has been over for long enough to believe.
    fn take(&mut self, now: Nanos, is_over: bool) -> bool {
        if !is_over {
            self.0 = None;
            return false;
        }
        now >= *self.0.get_or_insert(now) + CONFIRMATION
    }
}

#[derive(Default)]
pub struct DriveLog {
    pub info: Option<DriveInfo>,
    pub last: DriveHealth,
    pub caps: CapLog,
    pub events: Vec<(EventKind, String)>,
    amplification: AmplificationMeter,
    pub baseline: DriveBaseline,
    /// The last temperature that was read, and the last that was believed.
    temperatures: [Option<Celsius>; 2],
    recorded: Option<Nanos>,
    throttled: Option<Nanos>,
    hot: Option<Nanos>,
    over_warning: OverLimit,
    over_stop_limit: OverLimit,
    /// The reading that was over the limit for stopping, and why that would stop the load.
    too_hot: Option<(Celsius, String)>,
    errors_told: u64,
}

impl DriveLog {
    pub fn heat_since(&self, start: Nanos) -> Option<HeatSign> {
        if self.throttled > Some(start) {
            Some(HeatSign::Throttling)
        } else if self.hot > Some(start) {
            Some(HeatSign::OverWarning)
        } else {
            None
        }
    }

    pub fn new_media_errors(&self) -> Option<u64> {
        Some(self.last.media_errors()?.saturating_sub(self.baseline.media_errors?))
    }

    /// When the drive was first read as too hot, if it has not been read as cooler since.
    pub fn too_hot_since(&self) -> Option<Nanos> {
        self.over_stop_limit.0
    }

    /// Why the load must stop, if it must. A drive that was too hot and gives no reading is taken to be so still.
    pub fn check_temperature(
        &mut self,
        now: Nanos,
        health: &DriveHealth,
        max_temp: Option<Celsius>,
    ) -> Option<String> {
        if let Some(sensor) = health.sensors.first() {
            let reading = sensor.temperature_c;
            let whose = if max_temp.is_some() { "--max-temp" } else { "its critical limit" };
            if let Some(limit) = max_temp.or(sensor.critical_c)
                && reading >= limit
            {
                self.too_hot =
                    Some((reading, format!("the drive is too hot: {reading} has reached {whose}, {limit}")));
            } else if let Some((earlier, _)) = self.too_hot.take() {
                let message = format!("the drive gave {earlier}, which is over {whose}, and then {reading}");
                self.events.push((EventKind::Warning, message));
            }
        }
        let is_confirmed = self.over_stop_limit.take(now, self.too_hot.is_some());
        if is_confirmed { self.too_hot.clone().map(|(_, why)| why) } else { None }
    }

    /// Puts the figure for the run so far into the reading, and gives the one for the stretch that has just ended.
    pub fn measure_amplification(&mut self, health: &mut DriveHealth) -> Option<f64> {
        let mut stretch = None;
        if let (Some(writes), Some(smart)) = (health.media_writes, &health.smart) {
            stretch = self.amplification.take(writes, smart.written_bytes);
        }
        health.amplification = self.amplification();
        stretch
    }

    fn amplification(&self) -> Option<WriteAmplification> {
        [self.baseline.amplification, self.amplification.so_far]
            .into_iter()
            .flatten()
            .reduce(WriteAmplification::joined)
    }

    /// For a run that goes on from here.
    pub fn baseline_now(&self) -> DriveBaseline {
        DriveBaseline { amplification: self.amplification(), ..self.baseline }
    }

    /// `None` for a reading that leaps away from those before it, or is too hot at first sight, until another bears it out.
    pub fn believe_temperature(&mut self, health: &DriveHealth) -> Option<Celsius> {
        let reading = health.temperature()?;
        let is_near = |earlier: &Celsius| (reading.0 - earlier.0).abs() <= LARGEST_LEAP.0;
        let is_first = self.temperatures[0].is_none();
        let is_believed =
            self.temperatures.iter().flatten().any(is_near) || (is_first && self.too_hot.is_none());
        self.temperatures[0] = Some(reading);
        if !is_believed {
            marks::hit(Mark::TemperatureDisbelieved);
            return None;
        }
        self.temperatures[1] = Some(reading);
        Some(reading)
    }

    /// Says whether the reading is to be recorded.
    pub fn take_health(&mut self, now: Nanos, health: &DriveHealth) -> bool {
        let before = std::mem::replace(&mut self.last, health.clone());
        self.compare_smart(health, &before);
        self.compare_heat(now, health, &before);
        let has_changed = !self.events.is_empty()
            || health.power_state != before.power_state
            || health.has_smart() != before.has_smart();
        let is_due = has_changed || self.recorded.is_none_or(|then| now >= then + RECORD_INTERVAL);
        if is_due {
            self.recorded = Some(now);
        }
        is_due
    }

    fn compare_smart(&mut self, health: &DriveHealth, before: &DriveHealth) {
        if !health.has_smart() {
            return;
        }
        self.baseline.media_errors = self.baseline.media_errors.or(health.media_errors());
        let new_warnings = health.critical_warning() & !before.critical_warning();
        if new_warnings != 0 {
            self.events
                .push((EventKind::Critical, format!("critical warning: {}", warning_words(new_warnings))));
        } else if health.critical_warning() == 0 && before.critical_warning() != 0 {
            self.events.push((EventKind::Info, "the critical warning has cleared".into()));
        }
        if let Some((earlier, now)) = before.media_errors().zip(health.media_errors())
            && now > earlier
        {
            let message = format!("the drive's count of media errors rose from {earlier} to {now}");
            self.events.push((EventKind::Critical, message));
        }
        let link_errors = |health: &DriveHealth| health.disk.as_ref()?.link_errors;
        if let Some((earlier, now)) = link_errors(before).zip(link_errors(health))
            && now > earlier
        {
            let message =
                format!("the drive's count of link errors rose from {earlier} to {now}; look at its cable");
            self.events.push((EventKind::Warning, message));
        }
    }

    fn compare_heat(&mut self, now: Nanos, health: &DriveHealth, before: &DriveHealth) {
        let at = health.temperature().map(|reading| format!(", at {reading}")).unwrap_or_default();
        let is_new_spell = |last: Option<Nanos>| last.is_none_or(|last| now > last + HEAT_SPELL);
        if health.throttled_since(before) && is_new_spell(self.throttled.replace(now)) {
            self.events.push((EventKind::Throttle, format!("the drive is throttling{at}")));
        }
        let is_over = self.over_warning.take(now, health.is_over_warning_temperature());
        if (is_over || health.counted_hot_minutes_since(before))
            && is_new_spell(self.hot.replace(now))
            && is_new_spell(self.throttled)
        {
            let verb = if is_over { "is" } else { "has been" };
            self.events
                .push((EventKind::Throttle, format!("the drive {verb} over its warning temperature{at}")));
        }
    }

    /// `count` errors are new, of which the drive's log still holds `entries`.
    pub fn take_errors(&mut self, count: u64, entries: &[ErrorEntry]) {
        for entry in entries {
            let kind = match entry.class() {
                ErrorClass::Media | ErrorClass::Internal => EventKind::Critical,
                ErrorClass::Io => EventKind::Warning,
                ErrorClass::Admin => EventKind::Info,
            };
            self.tell_of_error(kind, format!("the drive logged an error: {}", entry.describe()));
        }
        let unlisted = count.saturating_sub(entries.len() as u64);
        if unlisted > 0 {
            let message =
                format!("the drive counted {} that its log does not show", show::plural(unlisted, "error"));
            self.tell_of_error(EventKind::Warning, message);
        }
    }

    /// Trouble has as much room again, so that harmless entries cannot crowd it out.
    fn tell_of_error(&mut self, kind: EventKind, mut message: String) {
        let limit = if kind == EventKind::Critical { 2 * ERROR_EVENT_LIMIT } else { ERROR_EVENT_LIMIT };
        if self.errors_told >= limit {
            return;
        }
        self.errors_told += 1;
        if self.errors_told == limit {
            message += "; more of the kind will only be counted";
        }
        self.events.push((kind, message));
    }
}
