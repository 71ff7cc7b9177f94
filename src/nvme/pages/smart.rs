//! The SMART log, 02h.

use super::{kelvin, number};
use crate::units::{Celsius, Watts};
use serde::{Deserialize, Serialize};

pub const DATA_UNIT_BYTES: u64 = 512_000;

/// Two bits of the critical warning.
pub const WARNING_OF_TEMPERATURE: u8 = 1 << 1;
pub const WARNING_OF_RELIABILITY: u8 = 1 << 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SmartLog {
    pub critical_warning: u8,
    pub temperature_c: Option<Celsius>,
    /// Each with its number, from 1.
    pub sensors_c: Vec<(u8, Celsius)>,
    pub spare_pct: u8,
    pub spare_threshold_pct: u8,
    pub used_pct: u8,
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub power_on_hours: u64,
    pub unsafe_shutdowns: u64,
    pub media_errors: u64,
    pub error_log_entries: u64,
    /// These three are `None` where smartctl's report or a stored session lacks them.
    pub power_cycles: Option<u64>,
    pub over_warning_minutes: Option<u64>,
    pub over_critical_minutes: Option<u64>,
    /// Light and heavy thermal management together, which covers only the thresholds that a host has set.
    pub throttle_count: u64,
    pub throttle_s: u64,
    pub energy_wh: Option<u64>,
    /// Measured, over the last second.
    pub power_w: Option<Watts>,
}

impl SmartLog {
    /// `None` for bytes that no drive would give.
    pub fn decode(page: &[u8]) -> Option<Self> {
        let counter = |at| number(page, at, 16);
        let pair = |at| number(page, at, 4) + number(page, at + 4, 4);
        // Real drives have one absurd counter now and then, but not all of these.
        let is_rubbish = [32, 112, 128].into_iter().all(|at| counter(at) >> 48 != 0);
        (!is_rubbish).then(|| Self {
            critical_warning: page[0],
            temperature_c: kelvin(page, 1),
            sensors_c: (1..=8).filter_map(|n| Some((n, kelvin(page, 198 + 2 * usize::from(n))?))).collect(),
            spare_pct: page[3],
            spare_threshold_pct: page[4],
            used_pct: page[5],
            read_bytes: counter(32).saturating_mul(DATA_UNIT_BYTES),
            written_bytes: counter(48).saturating_mul(DATA_UNIT_BYTES),
            power_on_hours: counter(128),
            unsafe_shutdowns: counter(144),
            media_errors: counter(160),
            error_log_entries: counter(176),
            power_cycles: Some(counter(112)),
            over_warning_minutes: Some(number(page, 192, 4)),
            over_critical_minutes: Some(number(page, 196, 4)),
            throttle_count: pair(216),
            throttle_s: pair(224),
            energy_wh: Some(number(page, 232, 8)).filter(|energy| *energy > 0),
            power_w: measured_power(number(page, 240, 4)),
        })
    }
}

fn measured_power(field: u64) -> Option<Watts> {
    let value = field & 0xffff;
    let whole_drive = field >> 20 & 0x3f == 0;
    let per_watt = match field >> 16 & 3 {
        1 => 10_000.0,
        2 => 100.0,
        _ => return None,
    };
    (value > 0 && whole_drive).then(|| Watts(value as f64 / per_watt))
}

/// What the set bits of a critical warning mean.
pub fn warning_words(bits: u8) -> String {
    let meanings = [
        "spare capacity is low",
        "temperature is past a limit",
        "reliability is degraded",
        "the media is read-only",
        "the power-loss backup has failed",
        "persistent memory is unreliable",
        "bit 6",
        "bit 7",
    ];
    let set = meanings.into_iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
    set.map(|(_, meaning)| meaning).collect::<Vec<_>>().join(", ")
}
