//! The logs that count what is written to the media.

use super::number;
use super::smart::DATA_UNIT_BYTES;
use serde::{Deserialize, Serialize};

const OCP_GUID: u128 = 0xafd5_14c9_7c6f_4f9c_a4f2_bfea_2810_afc5;
const ENDURANCE_UNIT_BYTES: u64 = 1_000_000_000;
const INTEL_UNIT_BYTES: u64 = 32 << 20;

/// The OCP datacentre log, C0h.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OcpLog {
    pub media_written_bytes: u64,
    pub throttle_count: u8,
    pub throttle_level: u8,
}

impl OcpLog {
    /// `None` where C0h is some vendor's own log.
    pub fn decode(page: &[u8]) -> Option<Self> {
        (page[496..] == OCP_GUID.to_le_bytes()).then(|| Self {
            media_written_bytes: number(page, 0, 16),
            throttle_count: page[96],
            throttle_level: page[97],
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MediaSource {
    Ocp,
    Intel,
    Endurance,
    Simulated,
    /// One that a later version has added.
    #[serde(other)]
    Other,
}

impl MediaSource {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Ocp => "OCP log",
            Self::Intel => "Intel/Solidigm log",
            Self::Endurance => "endurance log",
            Self::Simulated => "simulated",
            Self::Other => "drive's log",
        }
    }

    /// The coarser of the steps in which its two counts rise.
    pub fn unit_bytes(self) -> u64 {
        match self {
            Self::Ocp | Self::Other => DATA_UNIT_BYTES,
            Self::Intel => INTEL_UNIT_BYTES,
            Self::Endurance => ENDURANCE_UNIT_BYTES,
            Self::Simulated => 0,
        }
    }
}

/// Bytes written in the drive's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MediaWrites {
    pub source: MediaSource,
    pub host_bytes: u64,
    pub media_bytes: u64,
    /// The OCP log has no count of the host's bytes. It is read on both sides of SMART, and this is the first.
    pub media_bytes_before: u64,
}

impl MediaWrites {
    pub fn at_once(source: MediaSource, host_bytes: u64, media_bytes: u64) -> Self {
        Self { source, host_bytes, media_bytes, media_bytes_before: media_bytes }
    }

    pub fn of_ocp_log(log: &OcpLog, smart_written_bytes: u64) -> Self {
        Self::at_once(MediaSource::Ocp, smart_written_bytes, log.media_written_bytes)
    }

    /// Log 09h.
    pub fn of_endurance_log(page: &[u8]) -> Option<Self> {
        Self::of_units(MediaSource::Endurance, number(page, 64, 16), number(page, 80, 16))
    }

    /// Log CAh, a list of items of 12 bytes whose order differs between models.
    pub fn of_intel_log(page: &[u8]) -> Option<Self> {
        let item = |id: u8| Some(number(page.chunks_exact(12).find(|item| item[0] == id)?, 5, 6));
        Self::of_units(MediaSource::Intel, item(0xf5)?, item(0xf4)?)
    }

    /// A drive that has been written to, and counts nothing on its media, does not keep that count.
    fn of_units(source: MediaSource, host: u64, media: u64) -> Option<Self> {
        let bytes = |units: u64| units.saturating_mul(source.unit_bytes());
        (media > 0 || host == 0).then(|| Self::at_once(source, bytes(host), bytes(media)))
    }
}
