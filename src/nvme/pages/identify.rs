//! The pages of the Identify command.

use super::{kelvin, number};
use crate::units::{Bytes, Celsius, Watts, parse_number, text};
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::ops::Range;

const SERIAL: Range<usize> = 4..24;
/// The 4 KiB that a drive without extended log data can send.
const ERROR_ENTRY_LIMIT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PowerState {
    /// A ceiling, not a measurement.
    pub rated_w: Option<Watts>,
    pub operational: bool,
    pub exit_latency_us: u32,
}

impl PowerState {
    /// The most that a drive can have.
    pub const LIMIT: u8 = 32;

    /// As a user writes it: `2` or `PS2`.
    pub fn parse_number(typed: &str) -> Result<u8> {
        let word = text::word(typed);
        let digits = word.strip_prefix("ps").map_or(typed.trim(), |rest| rest.trim_start_matches('_'));
        match parse_number(digits) {
            Ok(number) if number.fract() == 0.0 && (0.0..Self::LIMIT.into()).contains(&number) => {
                Ok(number as u8)
            }
            _ => bail!("a power state is a number from 0 to {}", Self::LIMIT - 1),
        }
    }

    /// One of a drive's states, if a load can run in it.
    pub fn choose(states: &[Self], number: u8) -> Result<Self> {
        let Some(state) = states.get(usize::from(number)) else {
            bail!("the drive has power states 0 to {}", states.len().saturating_sub(1));
        };
        ensure!(state.operational, "power state {number} does no I/O; the drive would leave it at once");
        Ok(*state)
    }

    fn decode(bytes: &[u8]) -> Self {
        let per_watt = if bytes[3] & 1 == 1 { 10_000.0 } else { 100.0 };
        let ceiling = number(bytes, 0, 2);
        Self {
            rated_w: (ceiling > 0).then(|| Watts(ceiling as f64 / per_watt)),
            operational: bytes[3] & 2 == 0,
            exit_latency_us: number(bytes, 8, 4) as u32,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ControllerIdentity {
    /// Its PCI vendor.
    pub vendor: u16,
    pub serial: String,
    pub model: String,
    pub firmware: String,
    pub warning: Option<Celsius>,
    pub critical: Option<Celsius>,
    pub power_states: Vec<PowerState>,
    pub has_apst: bool,
    pub has_write_cache: bool,
    pub has_uuid_list: bool,
    pub has_endurance_groups: bool,
    pub has_self_tests: bool,
    /// It has log 00h.
    pub lists_logs: bool,
    pub error_log_entries: usize,
    pub can_format: bool,
    /// A format or an erase reaches every namespace.
    pub formats_all: bool,
    pub manages_namespaces: bool,
    pub namespace_limit: u64,
}

impl ControllerIdentity {
    pub fn decode(page: &[u8]) -> Self {
        let words = |field: Range<usize>| {
            text::plain(String::from_utf8_lossy(&page[field]).trim_matches(|c: char| c <= ' '))
        };
        let major_version = number(page, 82, 2);
        let has_extended_log_data = page[261] & 4 != 0;
        let error_entries = usize::from(page[262]) + 1;
        let states = page[2048..3072].chunks(32).take(usize::from(page[263]) + 1);
        Self {
            vendor: number(page, 0, 2) as u16,
            serial: words(SERIAL),
            model: words(24..64),
            firmware: words(64..72),
            warning: kelvin(page, 266),
            critical: kelvin(page, 268),
            power_states: states.map(PowerState::decode).collect(),
            has_apst: page[265] & 1 == 1,
            has_write_cache: page[525] & 1 == 1,
            has_uuid_list: page[97] & 2 != 0,
            has_endurance_groups: page[96] & 0x10 != 0,
            has_self_tests: page[256] & 0x10 != 0,
            lists_logs: page[261] & 0x20 != 0 || major_version >= 2,
            error_log_entries: if has_extended_log_data {
                error_entries
            } else {
                error_entries.min(ERROR_ENTRY_LIMIT)
            },
            can_format: page[256] & 2 != 0,
            formats_all: page[524] & 3 != 0,
            manages_namespaces: page[256] & 8 != 0,
            namespace_limit: number(page, 516, 4),
        }
    }

    /// Whether the drive does I/O in this state. It goes into the others by itself, when it is idle.
    pub fn is_operational(&self, state: u32) -> bool {
        self.power_states.get(state as usize).is_some_and(|state| state.operational)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamespaceIdentity {
    pub format: u8,
    pub sector_bytes: u64,
    pub metadata_bytes: u64,
    pub inline_metadata: bool,
    pub protection: u8,
    pub protection_first: bool,
    /// A format with no metadata, of the same sector size if there is one.
    pub plain_format: Option<u8>,
    /// What has been written and not trimmed since, where the drive keeps count.
    pub used_bytes: Option<Bytes>,
    pub endurance_group: Option<u16>,
}

impl NamespaceIdentity {
    pub fn decode(page: &[u8]) -> Self {
        let metadata_of = |format: u8| number(page, 128 + 4 * usize::from(format), 2);
        let sector_of =
            |format: u8| 1u64.checked_shl(page[130 + 4 * usize::from(format)].into()).unwrap_or(0);
        let flbas = page[26];
        let format = flbas & 0xf | (flbas >> 5 & 3) << 4;
        let sector_bytes = sector_of(format);
        let plain_formats = (0..=page[25].min(63)).filter(|other| metadata_of(*other) == 0);
        let capacity = number(page, 8, 8);
        let used = number(page, 16, 8);
        // A drive that keeps no count gives all of its blocks, or none.
        let keeps_count = page[24] & 1 == 1 || (0 < used && used < capacity);
        Self {
            format,
            sector_bytes,
            metadata_bytes: metadata_of(format),
            inline_metadata: flbas & 0x10 != 0,
            protection: page[29] & 7,
            protection_first: page[29] & 8 != 0,
            plain_format: plain_formats.min_by_key(|other| sector_of(*other) != sector_bytes),
            used_bytes: keeps_count.then(|| Bytes(used.saturating_mul(sector_bytes))),
            endurance_group: Some(number(page, 102, 2) as u16).filter(|group| *group != 0),
        }
    }
}

pub fn count_namespaces(list: &[u8]) -> usize {
    list.chunks(4).filter(|id| *id != [0; 4]).count()
}

/// The place of a UUID in a drive's list, whose entries count from 1.
pub fn uuid_index(list: &[u8], uuid: u128) -> Option<u8> {
    let mut entries = (0..).zip(list.chunks(32)).skip(1);
    entries.find(|(_, entry)| entry[16..] == uuid.to_be_bytes()).map(|(index, _)| index)
}

/// Clears what tells one drive from another: the serial, the GUID, the subsystem's name and the vendor's own area.
pub fn blank_controller_ids(page: &mut [u8]) {
    page[SERIAL].fill(b' ');
    for field in [112..128, 135..144, 768..1024, 3072..4096] {
        page[field].fill(0);
    }
}

/// The same for a namespace: its GUID, its EUI-64 and the vendor's own area.
pub fn blank_namespace_ids(page: &mut [u8]) {
    page[104..128].fill(0);
    page[384..].fill(0);
}
