//! The drive's side of the story.

use crate::nvme::pages::{OcpLog, PowerState, SmartLog};
use crate::units::{Bytes, Celsius, Watts};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PcieLink {
    pub now: String,
    pub best: String,
}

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
    pub ocp: Option<OcpLog>,
    pub power_state: Option<u8>,
}

impl DriveHealth {
    pub fn temperature(&self) -> Option<Celsius> {
        self.sensors.first().map(|sensor| sensor.temperature_c)
    }

    pub fn power(&self) -> Option<Watts> {
        self.smart.as_ref()?.power_w
    }

    pub fn critical_warning(&self) -> u8 {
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

    /// Bytes written to the media for each byte from the host. The counters are too coarse for a few MB.
    pub fn write_amplification_since(&self, earlier: &Self) -> Option<f64> {
        let host = self.smart.as_ref()?.written_bytes.checked_sub(earlier.smart.as_ref()?.written_bytes)?;
        let media = self.ocp?.media_written_bytes.checked_sub(earlier.ocp?.media_written_bytes)?;
        (host >= Bytes::mib(64).0).then(|| media as f64 / host as f64)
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
