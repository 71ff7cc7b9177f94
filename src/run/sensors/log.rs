//! Turns sensor readings into gauges, records and events.

use super::caps::Cap;
use super::drive::{DriveBaseline, DriveLog, HeatSign};
use crate::nvme::pages::ErrorEntry;
use crate::record::{DriveHealth, DriveInfo, EventKind, GaugeSource, GaugeSources, Record};
use crate::run::{RunOptions, SensorPolling};
use crate::stats::{Gauge, Gauges};
use crate::target::Target;
use crate::telemetry::{self, MeterFailure};
use crate::units::{Bytes, Celsius, Nanos, Watts};

const METER_SILENCE: Nanos = Nanos::secs(5);

#[derive(Default)]
pub struct SensorLog {
    drives: Vec<DriveLog>,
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
    pub fn new(target: &Target, options: &RunOptions) -> Self {
        let source = if options.polling == SensorPolling::Off {
            GaugeSource::missing("telemetry is off", "leave out --telemetry-interval off")
        } else if target.stack.drives.is_empty() && target.ssd_design().is_none() {
            GaugeSource::missing("this target has no sensor", "")
        } else {
            GaugeSource::Pending
        };
        let sources = GaugeSources { temperature: source.clone(), power: source.clone(), smart: source };
        let meter = options.meter.as_ref().map(|meter| MeterState {
            name: meter.name(),
            state: GaugeSource::Pending,
            heard: Nanos::ZERO,
            interval: options.polling.meter_interval(),
            complained: None,
        });
        let mut log = Self { sources, meter, max_temp: options.max_temp, ..Self::default() };
        log.tell_sources();
        for (index, drive) in target.stack.drives.iter().enumerate() {
            log.take_info(index, telemetry::describe_drive(drive));
        }
        log
    }

    pub fn has_max_temp(&self) -> bool {
        self.max_temp.is_some()
    }

    fn drive(&mut self, index: usize) -> &mut DriveLog {
        self.drives.resize_with(self.drives.len().max(index + 1), DriveLog::default);
        &mut self.drives[index]
    }

    pub fn info(&self, drive: usize) -> Option<&DriveInfo> {
        self.drives.get(drive)?.info.as_ref()
    }

    pub fn critical_warning(&self) -> u8 {
        self.drives.iter().fold(0, |bits, drive| bits | drive.last.critical_warning())
    }

    pub fn heat_since(&self, start: Nanos) -> Option<HeatSign> {
        self.drives.iter().filter_map(|drive| drive.heat_since(start)).max()
    }

    pub fn too_hot_since(&self) -> Option<Nanos> {
        self.drives.iter().filter_map(DriveLog::too_hot_since).min()
    }

    pub fn worst_cap(&self, segment_start: Nanos) -> Option<Cap> {
        let caps = self.drives.iter().filter_map(|drive| drive.caps.worst(segment_start));
        caps.max_by(|a, b| a.share.total_cmp(&b.share))
    }

    /// What the drives hold, if each keeps count.
    pub fn used_bytes(&self) -> Option<Bytes> {
        let mut used = self.drives.first()?.last.used_bytes?;
        for drive in &self.drives[1..] {
            used.0 = used.0.saturating_add(drive.last.used_bytes?.0);
        }
        Some(used)
    }

    /// The state in which the first drive was last seen, unless it was asleep.
    pub fn operational_power_state(&self) -> Option<u8> {
        let state = self.drives.first()?.last.power_state?;
        self.info(0)?.power_states.get(usize::from(state))?.operational.then_some(state)
    }

    pub fn new_media_errors(&self) -> Option<u64> {
        self.drives.iter().filter_map(DriveLog::new_media_errors).reduce(u64::saturating_add)
    }

    pub(super) fn baselines(&self) -> Vec<DriveBaseline> {
        self.drives.iter().map(DriveLog::baseline_now).collect()
    }

    pub(super) fn resume(&mut self, now: Nanos, baselines: &[DriveBaseline]) {
        for (index, baseline) in baselines.iter().enumerate() {
            self.drive(index).baseline = *baseline;
        }
        if let Some(meter) = &mut self.meter {
            meter.heard = now;
        }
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
            let message = format!("--max-temp cannot act: {}", sources.temperature.describe());
            self.news.push(Record::event(EventKind::Warning, message));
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
        segment_start: Nanos,
        healths: Vec<DriveHealth>,
        sources: GaugeSources,
    ) -> (Gauges, Option<String>) {
        let mut gauges = Gauges::default();
        let mut temperatures = Vec::new();
        let watts: Option<f64> = healths.iter().map(|health| Some(health.power()?.0)).sum();
        if self.meter.is_none() && !healths.is_empty() {
            gauges.power_w = watts.map(Gauge::of).unwrap_or_default();
        }
        let is_one_drive = healths.len() == 1;
        let max_temp = self.max_temp;
        let mut too_hot = None;
        for (index, mut health) in healths.into_iter().enumerate() {
            self.warnings_seen |= health.critical_warning();
            let drive = self.drive(index);
            too_hot = too_hot.or(drive.check_temperature(now, &health, max_temp));
            temperatures.extend(drive.believe_temperature(&health).map(|reading| reading.0));
            if health == DriveHealth::default() {
                continue;
            }
            if let Some(limits) = health.amazon {
                drive.caps.take(now, segment_start, limits);
            }
            if let Some(factor) = drive.measure_amplification(&mut health)
                && is_one_drive
            {
                gauges.write_amplification = Gauge::of(factor);
            }
            if drive.take_health(now, &health) {
                self.news.push(Record::Health { drive: index, health: Box::new(health) });
            }
            self.tell_events(index);
        }
        gauges.temperature_c = temperatures.into_iter().reduce(f64::max).map(Gauge::of).unwrap_or_default();
        self.sources = sources;
        self.tell_sources();
        (gauges, too_hot)
    }

    pub fn take_errors(&mut self, drive: usize, count: u64, entries: &[ErrorEntry]) {
        self.drive(drive).take_errors(count, entries);
        self.tell_events(drive);
    }

    fn tell_events(&mut self, index: usize) {
        let name = match self.info(index) {
            Some(info) if self.drives.len() > 1 => format!("{}: ", info.name),
            _ => String::new(),
        };
        for (kind, message) in self.drives[index].events.drain(..) {
            self.news.push(Record::event(kind, format!("{name}{message}")));
        }
    }

    /// Records the last readings, for the summary's "after".
    pub fn record_last(&mut self, is_up_to_date: bool) {
        if !is_up_to_date && self.sources.smart.name().is_some() {
            self.sources.smart = GaugeSource::missing("the last reading did not come in time", "");
            self.tell_sources();
        }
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

    pub fn is_power_missing(&self) -> bool {
        self.told.as_ref().is_some_and(|told| matches!(told.power, GaugeSource::Missing { .. }))
    }

    pub fn notice_silence(&mut self, now: Nanos) {
        let is_silent =
            self.meter.as_ref().is_some_and(|meter| now > meter.heard + meter.interval + METER_SILENCE);
        if is_silent && !self.is_power_missing() {
            self.take_power(now, &Err(MeterFailure::Silent));
        }
    }
}
