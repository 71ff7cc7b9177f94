//! An NVMe drive's gauges: from nvme-cli where it can be asked, and otherwise from hwmon.

use crate::nvme::pages::{AmazonLimits, ControllerIdentity, ErrorEntry, OcpLog, SmartLog};
use crate::nvme::{Feature, NvmeCli, OptionalLogs, Page};
use crate::record::{DriveHealth, DriveInfo, GaugeSource, GaugeSources, TemperatureReading};
use crate::sys::tool::ToolFailure;
use crate::sys::{BlockDevice, PcieLink, attribute, hwmon::HwmonChannel};
use crate::units::Bytes;
use std::time::{Duration, Instant};

/// The power state is one more command to the drive, so it is read this seldom, and when asked.
const POWER_STATE_INTERVAL: Duration = Duration::from_secs(10);
/// After nvme-cli fails, so that processes stuck on a dead drive do not pile up.
const RETRY_LIMIT: Duration = Duration::from_secs(300);

/// What sysfs tells any user, without a command to the drive.
pub fn describe_drive(drive: &BlockDevice) -> DriveInfo {
    let hardware = drive.hardware();
    DriveInfo {
        name: drive.name(),
        model: drive.model(),
        serial: drive.serial(),
        firmware: drive.firmware(),
        size_bytes: drive.size(),
        sector_bytes: drive.sector(),
        physical_sector_bytes: drive.number("queue/physical_block_size").map(Bytes),
        metadata_bytes: drive.number("metadata_bytes"),
        link: PcieLink::of(&hardware),
        scheduler: drive.scheduler(),
        write_cache: drive.get("queue/write_cache"),
        aspm: attribute(hardware.join("link/l1_aspm"))
            .map(|on| if on == "1" { "L1 on" } else { "L1 off" }.into()),
        ..DriveInfo::default()
    }
}

pub(super) fn read_channels(channels: &[HwmonChannel]) -> Vec<TemperatureReading> {
    let read = |channel: &HwmonChannel| {
        Some(TemperatureReading {
            name: channel.name.clone(),
            temperature_c: channel.read()?,
            warning_c: channel.warning,
            critical_c: channel.critical,
        })
    };
    channels.iter().map_while(read).collect()
}

/// One drive, and what has been learned of how to read it.
pub(super) struct NvmeReader {
    block: BlockDevice,
    nvme: NvmeCli,
    pub info: DriveInfo,
    channels: Vec<HwmonChannel>,
    /// Why nvme-cli is not being asked, and when to try it again.
    blocked: Option<(GaugeSource, Option<Instant>)>,
    pause: Duration,
    identity: Option<ControllerIdentity>,
    logs: OptionalLogs,
    knows_settings: bool,
    power_state: Option<(Option<u8>, Instant)>,
    used_bytes: Option<Bytes>,
    /// SMART's counts at the last reading.
    written_bytes: Option<u64>,
    errors_counted: u64,
    /// The count up to which the error log has been read.
    errors_read: Option<u64>,
}

fn why_not(failure: &ToolFailure) -> (GaugeSource, bool) {
    match failure {
        ToolFailure::Missing => {
            (GaugeSource::missing("needs nvme-cli", "install the nvme-cli package"), false)
        }
        _ if failure.needs_root() => (GaugeSource::missing("needs root", "run it with sudo"), false),
        failure => (GaugeSource::missing(format!("nvme-cli {failure}"), "it will be asked again"), true),
    }
}

impl NvmeReader {
    pub fn new(block: BlockDevice, nvme: NvmeCli) -> Self {
        let mut info = describe_drive(&block);
        let channels = HwmonChannel::all(&block);
        if let Some(channel) = channels.first() {
            info.warning_c = channel.warning;
            info.critical_c = channel.critical;
        }

        Self {
            block,
            nvme,
            info,
            channels,
            blocked: None,
            pause: Duration::from_secs(1),
            identity: None,
            logs: OptionalLogs::default(),
            knows_settings: false,
            power_state: None,
            used_bytes: None,
            written_bytes: None,
            errors_counted: 0,
            errors_read: None,
        }
    }

    /// This comes before the first SMART reading, so that a log that is refused is not an error of the run.
    fn identify(&mut self) -> Result<(), ToolFailure> {
        let identity = match self.nvme.identity() {
            Ok(identity) => identity,
            // SMART is worth having without it.
            Err(ToolFailure::Failed(_)) => return Ok(()),
            Err(failure) => return Err(failure),
        };
        let namespace_id = self.block.number("nsid").unwrap_or(1) as u32;
        self.logs = OptionalLogs::find(&self.nvme, &identity, namespace_id);
        self.info.warning_c = identity.warning;
        self.info.critical_c = identity.critical;
        self.info.power_states.clone_from(&identity.power_states);
        self.identity = Some(identity);
        Ok(())
    }

    /// Reads the settings once, or `again` when one may have changed. Says whether it did.
    pub fn learn_settings(&mut self, again: bool) -> bool {
        let Some(identity) = &self.identity else { return false };
        if self.blocked.is_some() || (self.knows_settings && !again) {
            return false;
        }
        let switch = |has: bool, feature, absent: &str| {
            if !has {
                return Some(absent.to_owned());
            }
            let value = self.nvme.feature(feature).ok()?;
            Some(if value & 1 == 1 { "on" } else { "off" }.into())
        };
        let write_cache = switch(identity.has_write_cache, Feature::WriteCache, "none");
        self.info.apst = switch(identity.has_apst, Feature::AutonomousPowerStates, "not supported");
        self.info.write_cache = write_cache.or(self.info.write_cache.take());
        if !self.knows_settings {
            self.used_bytes = self.nvme.namespace().ok().and_then(|namespace| namespace.used_bytes);
        }
        self.power_state = None;
        self.knows_settings = true;
        true
    }

    /// It changes with every write, and matters when a segment begins.
    pub fn refresh_used_bytes(&mut self) {
        if self.blocked.is_none() && self.used_bytes.is_some() {
            self.used_bytes = self.nvme.namespace().ok().and_then(|namespace| namespace.used_bytes);
        }
    }

    /// How many errors the drive has counted since the last call, and those of them that its log holds.
    pub fn new_errors(&mut self) -> Option<(u64, Vec<ErrorEntry>)> {
        let since = self.errors_read?;
        self.errors_read = Some(self.errors_counted);
        if self.errors_counted <= since {
            return None;
        }
        let log = self.identity.as_ref().and_then(|identity| self.nvme.errors(identity).ok());
        let mut entries = log.unwrap_or_default();
        entries.retain(|entry| since < entry.number && entry.number <= self.errors_counted);
        Some((self.errors_counted - since, entries))
    }

    pub fn sends_commands(&self) -> bool {
        self.blocked.is_none() || !self.channels.is_empty()
    }

    /// Why SMART was not read, where it is worth asking again.
    pub fn passing_failure(&self) -> Option<String> {
        match &self.blocked {
            Some((GaugeSource::Missing { why, .. }, Some(_))) => Some(why.clone()),
            _ => None,
        }
    }

    pub fn hwmon(&self) -> Vec<TemperatureReading> {
        read_channels(&self.channels)
    }

    pub fn read(&mut self) -> DriveHealth {
        let must_wait =
            self.blocked.as_ref().is_some_and(|(_, retry)| retry.is_none_or(|at| Instant::now() < at));
        if !must_wait {
            match self.read_pages() {
                Ok(health) => {
                    self.blocked = None;
                    self.pause = Duration::from_secs(1);
                    return health;
                }
                Err(failure) => {
                    self.pause = (self.pause * 2).min(RETRY_LIMIT);
                    let (why, may_pass) = why_not(&failure);
                    self.blocked = Some((why, may_pass.then(|| Instant::now() + self.pause)));
                }
            }
        }
        DriveHealth { sensors: self.hwmon(), ..DriveHealth::default() }
    }

    fn read_pages(&mut self) -> Result<DriveHealth, ToolFailure> {
        if self.identity.is_none() {
            self.identify()?;
        }
        let mut health = self.read_smart_and_media()?;
        if let Some(page) = self.logs.amazon {
            health.amazon = self.nvme.read(page).ok().and_then(|bytes| AmazonLimits::decode(&bytes));
        }
        if self.knows_settings
            && self.power_state.is_none_or(|(_, read)| read.elapsed() >= POWER_STATE_INTERVAL)
        {
            let value = self.nvme.feature(Feature::PowerState).ok();
            self.power_state =
                Some((value.map(|value| (value & Feature::PowerState.mask()) as u8), Instant::now()));
        }
        health.power_state = self.power_state.and_then(|(state, _)| state);
        health.used_bytes = self.used_bytes;
        Ok(health)
    }

    fn read_smart_and_media(&mut self) -> Result<DriveHealth, ToolFailure> {
        let media_page = self.logs.media.and_then(|log| self.nvme.read(log.page).ok());
        let smart = self.nvme.smart()?;
        let is_writing = self.written_bytes.replace(smart.written_bytes) != Some(smart.written_bytes);
        self.errors_counted = smart.error_log_entries;
        self.errors_read.get_or_insert(smart.error_log_entries);
        let mut health = DriveHealth { sensors: self.temperatures(&smart), ..DriveHealth::default() };
        if let (Some(log), Some(bytes)) = (self.logs.media, media_page) {
            health.media_writes = log.decode(&bytes, smart.written_bytes);
            if let (Page::Ocp { .. }, Some(writes)) = (log.page, &mut health.media_writes) {
                // The media's count at the instant of SMART's lies between this reading and the one before it.
                let after = if is_writing { self.nvme.read(log.page).unwrap_or(bytes) } else { bytes };
                health.ocp = OcpLog::decode(&after);
                writes.media_bytes = health.ocp.map_or(writes.media_bytes, |ocp| ocp.media_written_bytes);
            }
        }
        health.smart = Some(smart);
        Ok(health)
    }

    fn temperatures(&self, smart: &SmartLog) -> Vec<TemperatureReading> {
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
        composite.into_iter().chain(others).collect()
    }

    pub fn sources(&self, health: &DriveHealth) -> GaugeSources {
        let smart =
            self.blocked.as_ref().map_or(GaugeSource::From("nvme-cli".into()), |(why, _)| why.clone());
        let temperature = match (health.temperature(), &health.smart) {
            (Some(_), Some(_)) => smart.clone(),
            (Some(_), None) => GaugeSource::From("hwmon".into()),
            (None, None) => smart.clone(),
            (None, _) => GaugeSource::missing("this target has no sensor", ""),
        };
        let meter = "give --power-cmd or --power-sensor";
        let power = match (health.power(), &health.smart) {
            (Some(_), _) => GaugeSource::From("drive".into()),
            (None, None) => smart.clone(),
            (None, _) => GaugeSource::missing("the drive does not measure it", meter),
        };
        GaugeSources { temperature, power, smart }
    }
}
