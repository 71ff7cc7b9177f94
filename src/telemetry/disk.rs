//! A SATA, SAS or USB drive's gauges: from smartctl, and between its readings from hwmon.

use super::drive::{describe_drive, read_channels};
use crate::record::{DriveHealth, DriveInfo, GaugeSource, GaugeSources, TemperatureReading};
use crate::smartctl::{self, DiskSmart, Extent, Report};
use crate::sys::hwmon::HwmonChannel;
use crate::sys::tool::ToolFailure;
use crate::sys::{BlockDevice, CounterSource, KernelCounters};
use std::time::{Duration, Instant};

/// A SATA drive finishes all that it has in flight before it answers, so it is asked seldom.
const SMARTCTL_INTERVAL: Duration = Duration::from_secs(30);

/// Any drive that is not NVMe.
pub(super) struct DiskReader {
    block: BlockDevice,
    pub info: DriveInfo,
    channels: Vec<HwmonChannel>,
    /// For a disk that must be left to sleep, the kernel's counters at the last look.
    counted: Option<Option<KernelCounters>>,
    asked: Option<Instant>,
    /// From smartctl's last answer.
    known: DriveHealth,
    source: GaugeSource,
    failure: Option<String>,
    /// The last reading sent it a command.
    pub was_disturbed: bool,
}

fn counters_of(block: &BlockDevice) -> Option<KernelCounters> {
    CounterSource::of(block)?.read()
}

impl DiskReader {
    /// With `spares_sleep`, it is asked only while it works.
    pub fn new(block: BlockDevice, spares_sleep: bool) -> Self {
        let channels = HwmonChannel::all(&block);
        let mut info = describe_drive(&block);
        info.warning_c = channels.first().and_then(|channel| channel.warning);
        info.critical_c = channels.first().and_then(|channel| channel.critical);
        let source = if block.is_scsi_disk() {
            GaugeSource::missing(
                "the disk has been idle",
                "it is asked only while it works, so that it can sleep",
            )
        } else {
            GaugeSource::missing("this drive has no SMART", "")
        };
        Self {
            counted: spares_sleep.then(|| counters_of(&block)),
            block,
            info,
            channels,
            asked: None,
            known: DriveHealth::default(),
            source,
            failure: None,
            was_disturbed: false,
        }
    }

    fn may_be_asked(&mut self) -> bool {
        let Some(counted) = &mut self.counted else { return true };
        let now = counters_of(&self.block);
        std::mem::replace(counted, now) != now
    }

    /// With `is_in_full`, smartctl is asked however lately it was.
    pub fn read(&mut self, is_in_full: bool) -> DriveHealth {
        self.was_disturbed = false;
        if !self.may_be_asked() {
            return DriveHealth { sensors: Vec::new(), ..self.known.clone() };
        }
        let is_due = is_in_full || self.asked.is_none_or(|then| then.elapsed() >= SMARTCTL_INTERVAL);
        if is_due && self.block.is_scsi_disk() && !self.ask_smartctl() {
            return DriveHealth { sensors: Vec::new(), ..self.known.clone() };
        }
        let mut health = self.known.clone();
        if !self.channels.is_empty() {
            self.was_disturbed = true;
            health.sensors = read_channels(&self.channels);
        }
        health
    }

    /// Says whether the disk may be awake.
    fn ask_smartctl(&mut self) -> bool {
        self.asked = Some(Instant::now());
        self.failure = None;
        let extent = if self.counted.is_some() { Extent::CountsIfAwake } else { Extent::Counts };
        let failure = match smartctl::read(&self.block.node(), extent) {
            Ok(report) if report.is_asleep() => return false,
            Ok(report) => {
                self.take(&report);
                return true;
            }
            Err(failure) => failure,
        };
        self.known = DriveHealth::default();
        self.source = match failure {
            ToolFailure::Missing => {
                GaugeSource::missing("needs smartctl", "install the smartmontools package")
            }
            _ if failure.needs_root() => GaugeSource::missing("needs root", "run it with sudo"),
            _ => {
                self.was_disturbed = true;
                self.failure = Some(format!("smartctl {failure}"));
                GaugeSource::missing(format!("smartctl {failure}"), "it will be asked again")
            }
        };
        true
    }

    fn take(&mut self, report: &Report) {
        self.was_disturbed = true;
        let info = &mut self.info;
        // The kernel has these cut short, or has those of a USB bridge.
        info.model = report.model().or(info.model.take());
        info.serial = report.serial().or(info.serial.take());
        info.firmware = report.firmware().or(info.firmware.take());
        info.warning_c = info.warning_c.or(report.warning_temperature());
        info.critical_c = info.critical_c.or(report.critical_temperature());
        let temperature = report.temperature().map(|temperature_c| TemperatureReading {
            name: "Drive".into(),
            temperature_c,
            warning_c: info.warning_c,
            critical_c: info.critical_c,
        });
        let smart = report.nvme_smart();
        let disk = smart.is_none().then(|| DiskSmart::of(report)).filter(|disk| disk.is_failing.is_some());
        self.known =
            DriveHealth { sensors: Vec::from_iter(temperature), smart, disk, ..DriveHealth::default() };
        self.source = if self.known.has_smart() {
            GaugeSource::From("smartctl".into())
        } else {
            GaugeSource::missing("the drive gives smartctl no SMART status", "")
        };
    }

    /// Why SMART was not read, where it is worth asking again.
    pub fn passing_failure(&self) -> Option<String> {
        self.failure.clone()
    }

    pub fn sources(&self, health: &DriveHealth) -> GaugeSources {
        let temperature = if health.temperature().is_some() {
            GaugeSource::From(if self.channels.is_empty() { "smartctl" } else { "hwmon" }.into())
        } else if !self.block.is_scsi_disk() || (self.known.has_smart() && self.known.temperature().is_none())
        {
            GaugeSource::missing("this target has no sensor", "")
        } else if self.known.has_smart() {
            GaugeSource::missing("the disk is idle", "it is asked only while it works, so that it can sleep")
        } else {
            self.source.clone()
        };
        let power =
            GaugeSource::missing("the drive does not measure it", "give --power-cmd or --power-sensor");
        GaugeSources { temperature, power, smart: self.source.clone() }
    }
}
