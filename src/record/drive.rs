//! The drive's side of the story.

use crate::nvme::pages::{
    AmazonLimits, MediaSource, MediaWrites, OcpLog, PowerState, SmartLog, WARNING_OF_RELIABILITY,
};
use crate::smartctl::DiskSmart;
use crate::sys::PcieLink;
use crate::units::{Bytes, Celsius, Watts, show};
use serde::{Deserialize, Serialize};

/// What seldom changes. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriveInfo {
    pub name: String,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub firmware: Option<String>,
    pub size_bytes: Bytes,
    pub sector_bytes: Bytes,
    pub physical_sector_bytes: Option<Bytes>,
    pub metadata_bytes: Option<u64>,
    pub link: Option<PcieLink>,
    pub scheduler: Option<String>,
    pub write_cache: Option<String>,
    pub apst: Option<String>,
    pub aspm: Option<String>,
    pub warning_c: Option<Celsius>,
    pub critical_c: Option<Celsius>,
    pub power_states: Vec<PowerState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TemperatureReading {
    pub name: String,
    pub temperature_c: Celsius,
    pub warning_c: Option<Celsius>,
    pub critical_c: Option<Celsius>,
}

/// One reading of a drive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriveHealth {
    /// The first is the drive's overall temperature.
    pub sensors: Vec<TemperatureReading>,
    pub smart: Option<SmartLog>,
    /// In its place, for SATA and SAS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<DiskSmart>,
    pub ocp: Option<OcpLog>,
    pub power_state: Option<u8>,
    pub media_writes: Option<MediaWrites>,
    /// From the start of the run to this reading.
    pub amplification: Option<WriteAmplification>,
    pub amazon: Option<AmazonLimits>,
    /// What the namespace holds, where the drive keeps count.
    pub used_bytes: Option<Bytes>,
}

/// Bytes written to the media for each byte from the host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WriteAmplification {
    pub factor: f64,
    pub source: MediaSource,
    /// The host's writes that it was measured over.
    pub over_bytes: Bytes,
}

impl WriteAmplification {
    /// Over the writes of both.
    pub fn joined(self, later: Self) -> Self {
        let over_bytes = Bytes(self.over_bytes.0.saturating_add(later.over_bytes.0));
        let media_bytes = self.factor * self.over_bytes.0 as f64 + later.factor * later.over_bytes.0 as f64;
        Self { factor: media_bytes / over_bytes.0 as f64, over_bytes, ..later }
    }

    pub fn describe(&self) -> String {
        format!("{}x", show::digits3(self.factor))
    }
}

impl DriveHealth {
    pub fn temperature(&self) -> Option<Celsius> {
        self.sensors.first().map(|sensor| sensor.temperature_c)
    }

    pub fn power(&self) -> Option<Watts> {
        self.smart.as_ref()?.power_w
    }

    pub fn has_smart(&self) -> bool {
        self.smart.is_some() || self.disk.as_ref().is_some_and(|disk| disk.is_failing.is_some())
    }

    pub fn media_errors(&self) -> Option<u64> {
        self.smart.as_ref().map(|smart| smart.media_errors).or_else(|| self.disk.as_ref()?.media_errors())
    }

    /// In the bits of NVMe.
    pub fn critical_warning(&self) -> u8 {
        if self.disk.as_ref().is_some_and(|disk| disk.is_failing == Some(true)) {
            return WARNING_OF_RELIABILITY;
        }
        self.smart.as_ref().map_or(0, |smart| smart.critical_warning)
    }

    /// Whether the drive says that it held itself back at some time since `earlier`.
    pub fn throttled_since(&self, earlier: &Self) -> bool {
        let smart = self.smart.as_ref().zip(earlier.smart.as_ref());
        smart.is_some_and(|(now, then)| {
            now.throttle_count > then.throttle_count || now.throttle_s > then.throttle_s
        }) || self.ocp.is_some_and(|now| now.throttle_level > 0)
            || self.ocp.zip(earlier.ocp).is_some_and(|(now, then)| now.throttle_count > then.throttle_count)
    }

    pub fn is_over_warning_temperature(&self) -> bool {
        self.sensors
            .first()
            .is_some_and(|sensor| sensor.warning_c.is_some_and(|limit| sensor.temperature_c >= limit))
    }

    pub fn counted_hot_minutes_since(&self, earlier: &Self) -> bool {
        let minutes = |health: &Self| {
            let smart = health.smart.as_ref()?;
            Some(smart.over_warning_minutes? + smart.over_critical_minutes?)
        };
        minutes(self).zip(minutes(earlier)).is_some_and(|(now, then)| now > then)
    }

    /// Sessions from before the figure was recorded have only the OCP log's count, in their first and last readings.
    pub fn amplification_of_old_session(&self, first: &Self) -> Option<WriteAmplification> {
        let host = self.smart.as_ref()?.written_bytes.checked_sub(first.smart.as_ref()?.written_bytes)?;
        let media = self.ocp?.media_written_bytes.checked_sub(first.ocp?.media_written_bytes)?;
        (self.media_writes.is_none() && host >= Bytes::mib(64).0).then(|| WriteAmplification {
            factor: media as f64 / host as f64,
            source: MediaSource::Ocp,
            over_bytes: Bytes(host),
        })
    }
}

/// Where a gauge comes from, or why there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GaugeSource {
    #[default]
    Pending,
    From(String),
    Missing {
        why: String,
        remedy: String,
    },
}

impl GaugeSource {
    pub fn missing(why: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Missing { why: why.into(), remedy: remedy.into() }
    }

    pub fn name(&self) -> Option<&str> {
        if let Self::From(name) = self { Some(name) } else { None }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Pending => "no reading yet".into(),
            Self::From(name) => format!("source: {name}"),
            Self::Missing { why, remedy } if remedy.is_empty() => why.clone(),
            Self::Missing { why, remedy } => format!("{why}; {remedy}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GaugeSources {
    pub temperature: GaugeSource,
    /// Of measured power: `command`, `sensor`, `drive` or `simulated`.
    pub power: GaugeSource,
    pub smart: GaugeSource,
}

/// A process that does I/O, on any drive: the kernel does not say which.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BusyProcess {
    pub pid: u32,
    pub name: String,
    pub read_bytes_per_s: f64,
    pub write_bytes_per_s: f64,
}
