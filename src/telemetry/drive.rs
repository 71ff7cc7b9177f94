//! A drive's gauges: from nvme-cli where it can be asked, and otherwise from hwmon.

use crate::nvme::pages::Smart;
use crate::nvme::{Feature, Nvme};
use crate::record::{DriveInfo, Health, Link, Sensor, Source, Sources};
use crate::sys::tool::Failure;
use crate::sys::{Block, attribute, hwmon::Channel};
use crate::units::Bytes;
use std::time::{Duration, Instant};

/// The power state is one more command to the drive, so it is read this seldom, and when asked.
const POWER_STATE_INTERVAL: Duration = Duration::from_secs(10);
/// After nvme-cli fails, so that processes stuck on a dead drive do not pile up.
const RETRY_LIMIT: Duration = Duration::from_secs(300);

/// What sysfs tells any user, without a command to the drive.
pub fn describe_drive(drive: &Block) -> DriveInfo {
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
        link: link("current").zip(link("max")).map(|(now, best)| Link { now, best }),
        scheduler: drive.scheduler(),
        write_cache: drive.get("queue/write_cache"),
        aspm: attribute(hardware.join("link/l1_aspm"))
            .map(|on| if on == "1" { "L1 on" } else { "L1 off" }.into()),
        ..DriveInfo::default()
    }
}

/// One drive, and what has been learned of how to read it.
pub(super) struct Probe {
    block: Block,
    pub info: DriveInfo,
    channels: Vec<Channel>,
    /// Why nvme-cli is not being asked, and when to try it again.
    blocked: Option<(Source, Option<Instant>)>,
    pause: Duration,
    identified: bool,
    /// The UUID index under which it has the OCP log.
    ocp_index: Option<u8>,
    power_state: Option<(Option<u8>, Instant)>,
}

fn why_not(failure: &Failure) -> (Source, bool) {
    match failure {
        Failure::Missing => (Source::missing("needs nvme-cli", "install the nvme-cli package"), false),
        Failure::Failed(said)
            if !rustix::process::geteuid().is_root() && said.to_lowercase().contains("permi") =>
        {
            (Source::missing("needs root", "run it with sudo"), false)
        }
        failure => (Source::missing(format!("nvme-cli {failure}"), "it will be asked again"), true),
    }
}

impl Probe {
    pub fn new(block: Block) -> Self {
        let (mut info, channels) = (describe_drive(&block), Channel::all(&block));
        if let Some(channel) = channels.first() {
            info.warning_c = channel.warning;
            info.critical_c = channel.critical;
        }
        let blocked = (!block.is_nvme()).then(|| (Source::missing("not an NVMe drive", ""), None));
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

    fn smart(&mut self) -> Option<Smart> {
        if self.blocked.as_ref().is_some_and(|(_, retry)| retry.is_none_or(|at| Instant::now() < at)) {
            return None;
        }
        let smart = Nvme(self.block.node()).smart();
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
        let nvme = Nvme(self.block.node());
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
            Some((Source::Missing { why, .. }, Some(_))) => Some(why.clone()),
            _ => None,
        }
    }

    pub fn hwmon(&self) -> Vec<Sensor> {
        let read = |c: &Channel| {
            Some(Sensor {
                name: c.name.clone(),
                temperature_c: c.read()?,
                warning_c: c.warning,
                critical_c: c.critical,
            })
        };
        self.channels.iter().map_while(read).collect()
    }

    pub fn read(&mut self) -> Health {
        let Some(smart) = self.smart() else { return Health { sensors: self.hwmon(), ..Health::default() } };
        let nvme = Nvme(self.block.node());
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
        let (warning_c, critical_c) = (self.info.warning_c, self.info.critical_c);
        let composite = smart.temperature_c.map(|temperature_c| Sensor {
            name: "Composite".into(),
            temperature_c,
            warning_c,
            critical_c,
        });
        let others = smart.sensors_c.iter().map(|&(number, temperature_c)| {
            let name = format!("Sensor {number}");
            let warning_c =
                self.channels.iter().find(|channel| channel.name == name).and_then(|channel| channel.warning);
            Sensor { name, temperature_c, warning_c, critical_c: None }
        });
        let sensors = composite.into_iter().chain(others).collect();
        Health {
            sensors,
            smart: Some(smart),
            ocp,
            power_state: self.power_state.and_then(|(state, _)| state),
        }
    }

    pub fn sources(&self, health: &Health) -> Sources {
        let smart = self.blocked.as_ref().map_or(Source::From("nvme-cli".into()), |(why, _)| why.clone());
        let temperature = match (health.temperature(), &health.smart) {
            (Some(_), Some(_)) => smart.clone(),
            (Some(_), None) => Source::From("hwmon".into()),
            (None, None) if self.block.is_nvme() => smart.clone(),
            (None, _) if self.block.name().starts_with("sd") => {
                Source::missing("no sensor found", "for SATA, run: modprobe drivetemp")
            }
            (None, _) => Source::missing("this target has no sensor", ""),
        };
        let meter = "give --power-cmd or --power-sensor";
        let power = match (health.power(), &health.smart) {
            (Some(_), _) => Source::From("drive".into()),
            (None, None) if self.block.is_nvme() => smart.clone(),
            (None, _) => Source::missing("the drive does not measure it", meter),
        };
        Sources { temperature, power, smart }
    }
}
