//! A drive's gauges: from nvme-cli where it can be asked, and otherwise from hwmon.

use crate::nvme::pages::SmartLog;
use crate::nvme::{Feature, NvmeCli};
use crate::record::{DriveHealth, DriveInfo, GaugeSource, GaugeSources, PcieLink, TemperatureReading};
use crate::sys::tool::ToolFailure;
use crate::sys::{BlockDevice, attribute, hwmon::HwmonChannel};
use crate::units::Bytes;
use std::time::{Duration, Instant};

/// The power state is one more command to the drive, so it is read this seldom, and when asked.
const POWER_STATE_INTERVAL: Duration = Duration::from_secs(10);
/// After nvme-cli fails, so that processes stuck on a dead drive do not pile up.
const RETRY_LIMIT: Duration = Duration::from_secs(300);

/// What sysfs tells any user, without a command to the drive.
pub fn describe_drive(drive: &BlockDevice) -> DriveInfo {
    let hardware = drive.hardware();
    let link = |which: &str| {
        let speed =
            attribute(hardware.join(format!("{which}_link_speed"))).filter(|speed| speed.contains("GT/s"))?;
        Some(format!(
            "{} x{}",
            speed.trim_end_matches(" PCIe"),
            attribute(hardware.join(format!("{which}_link_width")))?
        ))
    };
    DriveInfo {
        name: drive.name(),
        model: drive.model(),
        serial: drive.serial(),
        firmware: drive.firmware(),
        size_bytes: drive.size(),
        sector_bytes: drive.sector(),
        physical_sector_bytes: drive.number("queue/physical_block_size").map(Bytes),
        metadata_bytes: drive.number("metadata_bytes"),
        link: link("current").zip(link("max")).map(|(now, best)| PcieLink { now, best }),
        scheduler: drive.scheduler(),
        write_cache: drive.get("queue/write_cache"),
        aspm: attribute(hardware.join("link/l1_aspm"))
            .map(|on| if on == "1" { "L1 on" } else { "L1 off" }.into()),
        ..DriveInfo::default()
    }
}

/// One drive, and what has been learned of how to read it.
pub(super) struct DriveReader {
    block: BlockDevice,
    pub info: DriveInfo,
    channels: Vec<HwmonChannel>,
    /// Why nvme-cli is not being asked, and when to try it again.
    blocked: Option<(GaugeSource, Option<Instant>)>,
    pause: Duration,
    identified: bool,
    /// The UUID index under which it has the OCP log.
    ocp_index: Option<u8>,
    power_state: Option<(Option<u8>, Instant)>,
}

fn why_not(failure: &ToolFailure) -> (GaugeSource, bool) {
    match failure {
        ToolFailure::Missing => {
            (GaugeSource::missing("needs nvme-cli", "install the nvme-cli package"), false)
        }
        ToolFailure::Failed(said)
            if !rustix::process::geteuid().is_root() && said.to_lowercase().contains("permi") =>
        {
            (GaugeSource::missing("needs root", "run it with sudo"), false)
        }
        failure => (GaugeSource::missing(format!("nvme-cli {failure}"), "it will be asked again"), true),
    }
}

impl DriveReader {
    pub fn new(block: BlockDevice) -> Self {
        let mut info = describe_drive(&block);
        let channels = HwmonChannel::all(&block);
        if let Some(channel) = channels.first() {
            info.warning_c = channel.warning;
            info.critical_c = channel.critical;
        }
        let blocked = (!block.is_nvme()).then(|| (GaugeSource::missing("not an NVMe drive", ""), None));
        Self {
            block,
            info,
            channels,
            blocked,
            pause: Duration::from_secs(1),
            identified: false,
            ocp_index: Some(0),
            power_state: None,
        }
    }

    fn smart(&mut self) -> Option<SmartLog> {
        if self.blocked.as_ref().is_some_and(|(_, retry)| retry.is_none_or(|at| Instant::now() < at)) {
            return None;
        }
        let smart = NvmeCli(self.block.node()).smart();
        self.pause = if smart.is_ok() { Duration::from_secs(1) } else { (self.pause * 2).min(RETRY_LIMIT) };
        self.blocked = smart
            .as_ref()
            .err()
            .map(why_not)
            .map(|(why, retry)| (why, retry.then(|| Instant::now() + self.pause)));
        smart.ok()
    }

    /// Reads what is asked only once, or `again` when a setting may have changed. Says whether it learned anything.
    pub fn learn(&mut self, again: bool) -> bool {
        let due = self.blocked.is_none() && (again || !self.identified);
        if due {
            self.identify();
            self.power_state = None;
        }
        due && self.identified
    }

    fn identify(&mut self) {
        let nvme = NvmeCli(self.block.node());
        let Ok(identity) = nvme.identity() else { return };
        let switch = |has: bool, feature, absent: &str| match has.then(|| nvme.feature(feature)) {
            None => Some(absent.to_owned()),
            Some(value) => value.ok().map(|value| if value & 1 == 1 { "on" } else { "off" }.into()),
        };
        self.info.write_cache =
            switch(identity.has_write_cache, Feature::WriteCache, "none").or(self.info.write_cache.take());
        self.info.apst = switch(identity.has_apst, Feature::AutonomousPowerStates, "not supported");
        if self.ocp_index.is_none() && identity.has_uuid_list {
            self.ocp_index = nvme.ocp_uuid_index().filter(|index| nvme.ocp(*index).is_some());
        }
        self.info.warning_c = identity.warning;
        self.info.critical_c = identity.critical;
        self.info.power_states = identity.power_states;
        self.identified = true;
    }

    /// Why SMART was not read, where it is worth asking again.
    pub fn passing_failure(&self) -> Option<String> {
        match &self.blocked {
            Some((GaugeSource::Missing { why, .. }, Some(_))) => Some(why.clone()),
            _ => None,
        }
    }

    pub fn hwmon(&self) -> Vec<TemperatureReading> {
        let read = |c: &HwmonChannel| {
            Some(TemperatureReading {
                name: c.name.clone(),
                temperature_c: c.read()?,
                warning_c: c.warning,
                critical_c: c.critical,
            })
        };
        self.channels.iter().map_while(read).collect()
    }

    pub fn read(&mut self) -> DriveHealth {
        let Some(smart) = self.smart() else {
            return DriveHealth { sensors: self.hwmon(), ..DriveHealth::default() };
        };
        let nvme = NvmeCli(self.block.node());
        let ocp = self.ocp_index.and_then(|index| nvme.ocp(index));
        if ocp.is_none() && !self.identified {
            self.ocp_index = None;
        }
        if self.identified && self.power_state.is_none_or(|(_, read)| read.elapsed() >= POWER_STATE_INTERVAL)
        {
            let state = nvme
                .feature(Feature::PowerState)
                .ok()
                .map(|value| (value & Feature::PowerState.mask()) as u8);
            self.power_state = Some((state, Instant::now()));
        }
        let warning_c = self.info.warning_c;
        let critical_c = self.info.critical_c;
        let composite = smart.temperature_c.map(|temperature_c| TemperatureReading {
            name: "Composite".into(),
            temperature_c,
            warning_c,
            critical_c,
        });
        let others = smart.sensors_c.iter().map(|&(number, temperature_c)| {
            let name = format!("Sensor {number}");
            let warning_c =
                self.channels.iter().find(|channel| channel.name == name).and_then(|channel| channel.warning);
            TemperatureReading { name, temperature_c, warning_c, critical_c: None }
        });
        let sensors = composite.into_iter().chain(others).collect();
        DriveHealth {
            sensors,
            smart: Some(smart),
            ocp,
            power_state: self.power_state.and_then(|(state, _)| state),
        }
    }

    pub fn sources(&self, health: &DriveHealth) -> GaugeSources {
        let smart =
            self.blocked.as_ref().map_or(GaugeSource::From("nvme-cli".into()), |(why, _)| why.clone());
        let temperature = match (health.temperature(), &health.smart) {
            (Some(_), Some(_)) => smart.clone(),
            (Some(_), None) => GaugeSource::From("hwmon".into()),
            (None, None) if self.block.is_nvme() => smart.clone(),
            (None, _) if self.block.name().starts_with("sd") => {
                GaugeSource::missing("no sensor found", "for SATA, run: modprobe drivetemp")
            }
            (None, _) => GaugeSource::missing("this target has no sensor", ""),
        };
        let meter = "give --power-cmd or --power-sensor";
        let power = match (health.power(), &health.smart) {
            (Some(_), _) => GaugeSource::From("drive".into()),
            (None, None) if self.block.is_nvme() => smart.clone(),
            (None, _) => GaugeSource::missing("the drive does not measure it", meter),
        };
        GaugeSources { temperature, power, smart }
    }
}
