//! Turns sensor readings into gauges, records and events.

use crate::nvme::pages::warning_words;
use crate::record::{DriveHealth, DriveInfo, EventKind, GaugeSource, GaugeSources, Record};
use crate::stats::{Gauge, Gauges};
use crate::telemetry::MeterFailure;
use crate::units::{Celsius, Nanos, Watts};

/// A whole reading is recorded this often, and whenever something that matters changes.
const RECORD_INTERVAL: Nanos = Nanos::secs(10);
/// Signs of throttling closer together than this are one spell.
const THROTTLE_SPELL: Nanos = Nanos::secs(30);
const METER_SILENCE: Nanos = Nanos::secs(5);

#[derive(Default)]
struct DriveReadings {
    info: Option<DriveInfo>,
    first_media_errors: Option<u64>,
    last: DriveHealth,
    recorded: Option<Nanos>,
    throttled: Option<Nanos>,
}

#[derive(Default)]
pub struct SensorLog {
    drives: Vec<DriveReadings>,
    sources: GaugeSources,
    /// The user's meter, which goes before the drive's own.
    meter: Option<MeterState>,
    told: Option<GaugeSources>,
    max_temp: Option<Celsius>,
    smart_failure: Option<String>,
    /// Every warning bit that has been seen.
    pub warnings_seen: u8,
    pub news: Vec<Record>,
}

struct MeterState {
    name: &'static str,
    state: GaugeSource,
    heard: Nanos,
    interval: Nanos,
    complained: Option<Nanos>,
}

impl SensorLog {
    pub fn new(
        sources: GaugeSources,
        meter: Option<(&'static str, Nanos)>,
        max_temp: Option<Celsius>,
    ) -> Self {
        let meter = meter.map(|(name, interval)| MeterState {
            name,
            state: GaugeSource::Pending,
            heard: Nanos::ZERO,
            interval,
            complained: None,
        });
        let mut sensor_log = Self { sources, meter, max_temp, ..Self::default() };
        sensor_log.tell_sources();
        sensor_log
    }

    fn drive(&mut self, index: usize) -> &mut DriveReadings {
        self.drives.resize_with(self.drives.len().max(index + 1), DriveReadings::default);
        &mut self.drives[index]
    }

    pub fn info(&self, drive: usize) -> Option<&DriveInfo> {
        self.drives.get(drive)?.info.as_ref()
    }

    pub fn critical_warning(&self) -> u8 {
        self.drives.iter().fold(0, |bits, drive| bits | drive.last.critical_warning())
    }

    pub fn throttled_since(&self, start: Nanos) -> bool {
        self.drives.iter().any(|drive| drive.throttled > Some(start))
    }

    pub fn new_media_errors(&self) -> Option<u64> {
        let grown = |drive: &DriveReadings| {
            Some(drive.last.smart.as_ref()?.media_errors.saturating_sub(drive.first_media_errors?))
        };
        self.drives.iter().filter_map(grown).reduce(u64::saturating_add)
    }

    fn tell_sources(&mut self) {
        let power = self.meter.as_ref().map_or(&self.sources.power, |meter| &meter.state).clone();
        let sources = GaugeSources { power, ..self.sources.clone() };
        if self.told.as_ref() == Some(&sources) {
            return;
        }
        let was_blind =
            self.told.as_ref().is_some_and(|told| matches!(told.temperature, GaugeSource::Missing { .. }));
        if self.max_temp.is_some() && !was_blind && matches!(sources.temperature, GaugeSource::Missing { .. })
        {
            self.news.push(Record::event(
                EventKind::Warning,
                format!("--max-temp cannot act: {}", sources.temperature.describe()),
            ));
        }
        self.news.push(Record::Sources(sources.clone()));
        self.told = Some(sources);
    }

    /// Says so once, each time that the reason changes.
    pub fn take_smart_failure(&mut self, failure: Option<String>) {
        if failure != self.smart_failure
            && let Some(why) = &failure
        {
            self.news.push(Record::event(EventKind::Warning, format!("SMART cannot be read: {why}")));
        }
        self.smart_failure = failure;
    }

    pub fn take_info(&mut self, drive: usize, info: DriveInfo) {
        if self.drive(drive).info.replace(info.clone()).as_ref() != Some(&info) {
            self.news.push(Record::Drive { drive, info: Box::new(info) });
        }
    }

    /// Gives the gauges, and why the load must stop if the drive is too hot.
    pub fn take_health(
        &mut self,
        now: Nanos,
        healths: Vec<DriveHealth>,
        sources: GaugeSources,
    ) -> (Gauges, Option<String>) {
        let mut gauges = Gauges::default();
        let hottest =
            healths.iter().filter_map(DriveHealth::temperature).map(|reading| reading.0).reduce(f64::max);
        gauges.temperature_c = hottest.map(Gauge::of).unwrap_or_default();
        let watts: Option<f64> = healths.iter().map(|health| Some(health.power()?.0)).sum();
        if self.meter.is_none() && !healths.is_empty() {
            gauges.power_w = watts.map(Gauge::of).unwrap_or_default();
        }
        let too_hot = healths.iter().filter_map(|health| health.sensors.first()).find_map(|sensor| {
            let (limit, whose) = self
                .max_temp
                .map(|limit| (limit, "--max-temp"))
                .or(sensor.critical_c.map(|limit| (limit, "its critical limit")))?;
            (sensor.temperature_c >= limit).then(|| {
                format!("the drive is too hot: {} has reached {whose}, {limit}", sensor.temperature_c)
            })
        });
        let several = healths.len() > 1;
        for (index, health) in healths.into_iter().enumerate() {
            self.compare(now, index, health, several);
        }
        self.sources = sources;
        self.tell_sources();
        (gauges, too_hot)
    }

    fn compare(&mut self, now: Nanos, index: usize, health: DriveHealth, named: bool) {
        if health == DriveHealth::default() {
            return;
        }
        self.warnings_seen |= health.critical_warning();
        let drive = self.drive(index);
        let before = std::mem::replace(&mut drive.last, health.clone());
        let mut events = Vec::new();
        let media_errors = |health: &DriveHealth| health.smart.as_ref().map(|smart| smart.media_errors);
        drive.first_media_errors = drive.first_media_errors.or(media_errors(&health));
        match (health.critical_warning() & !before.critical_warning(), before.critical_warning()) {
            (0, old) if old != 0 && health.smart.is_some() && health.critical_warning() == 0 => {
                events.push((EventKind::Info, "the critical warning has cleared".into()));
            }
            (0, _) => {}
            (new, _) => {
                events.push((EventKind::Critical, format!("critical warning: {}", warning_words(new))));
            }
        }
        if let Some((now, then)) =
            media_errors(&health).zip(media_errors(&before)).filter(|(now, then)| now > then)
        {
            events.push((
                EventKind::Critical,
                format!("the drive's count of media errors rose from {then} to {now}"),
            ));
        }
        if health.throttled_since(&before)
            && drive.throttled.replace(now).is_none_or(|last| now > last + THROTTLE_SPELL)
        {
            let at = health.temperature().map(|reading| format!(", at {reading}")).unwrap_or_default();
            events.push((EventKind::Throttle, format!("the drive is throttling{at}")));
        }
        let changed = !events.is_empty()
            || health.power_state != before.power_state
            || health.smart.is_some() != before.smart.is_some();
        let due = changed || drive.recorded.is_none_or(|then| now >= then + RECORD_INTERVAL);
        if due {
            drive.recorded = Some(now);
        }
        let name = match &drive.info {
            Some(info) if named => format!("{}: ", info.name),
            _ => String::new(),
        };
        self.news.extend(due.then(|| Record::Health { drive: index, health: Box::new(health) }));
        self.news.extend(
            events
                .into_iter()
                .map(|(kind, message): (_, String)| Record::event(kind, format!("{name}{message}"))),
        );
    }

    /// Records the last readings, for the summary's "after".
    pub fn record_last(&mut self) {
        let read = self.drives.iter().enumerate().filter(|(_, drive)| drive.last != DriveHealth::default());
        self.news.extend(
            read.map(|(drive, known)| Record::Health { drive, health: Box::new(known.last.clone()) }),
        );
    }

    pub fn take_power(&mut self, now: Nanos, reading: &Result<Watts, MeterFailure>) {
        let Some(meter) = &mut self.meter else { return };
        match reading {
            Ok(_) => {
                meter.state = GaugeSource::From(meter.name.into());
                meter.heard = now;
            }
            Err(why) => {
                // A meter that mixes words with its numbers would otherwise fill the list of events.
                if meter.complained.is_none_or(|then| now > then + Nanos::MINUTE)
                    || *why == MeterFailure::CommandEnded
                {
                    meter.complained = Some(now);
                    self.news.push(Record::event(EventKind::Warning, format!("{why}; power has a gap here")));
                }
                meter.state = GaugeSource::missing("the meter gives no reading", "see Events");
            }
        }
        self.tell_sources();
    }

    pub fn notice_silence(&mut self, now: Nanos) {
        let silent = |meter: &&MeterState| {
            !matches!(meter.state, GaugeSource::Missing { .. })
                && now > meter.heard + meter.interval + METER_SILENCE
        };
        if self.meter.as_ref().filter(silent).is_some() {
            self.take_power(now, &Err(MeterFailure::Silent));
        }
    }
}
