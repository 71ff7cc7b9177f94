//! Decoders for the binary pages. Offsets follow libnvme's type definitions.

use crate::units::{Celsius, Watts};
use serde::{Deserialize, Serialize};

const DATA_UNIT_BYTES: u64 = 512_000;
const OCP_GUID: u128 = 0xafd5_14c9_7c6f_4f9c_a4f2_bfea_2810_afc5;
const OCP_UUID: u128 = 0xc194_d55b_e094_4794_a21d_2999_8f56_be6f;

/// A little-endian number of up to 16 bytes, which stops at the largest `u64`.
fn number(page: &[u8], at: usize, len: usize) -> u64 {
    let wide = page[at..at + len].iter().rev().fold(0u128, |value, byte| value << 8 | u128::from(*byte));
    wide.try_into().unwrap_or(u64::MAX)
}

fn kelvin(page: &[u8], at: usize) -> Option<Celsius> {
    Celsius::from_kelvin(number(page, at, 2) as u16).filter(|reading| reading.0 < 300.0)
}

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
    /// Light and heavy thermal management together.
    pub throttle_count: u64,
    pub throttle_s: u64,
    pub energy_wh: Option<u64>,
    /// Measured, over the last second.
    pub power_w: Option<Watts>,
}

impl SmartLog {
    /// `None` for bytes that no drive would give.
    pub fn decode(page: &[u8; 512]) -> Option<Self> {
        let counter = |at| number(page, at, 16);
        let pair = |at| number(page, at, 4) + number(page, at + 4, 4);
        // No drive has been switched on for 2^32 hours.
        (counter(128) >> 32 == 0).then(|| Self {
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PowerState {
    /// A ceiling, not a measurement.
    pub rated_w: Option<Watts>,
    pub operational: bool,
    pub exit_latency_us: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ControllerIdentity {
    pub warning: Option<Celsius>,
    pub critical: Option<Celsius>,
    pub power_states: Vec<PowerState>,
    pub has_apst: bool,
    pub has_write_cache: bool,
    pub has_uuid_list: bool,
    pub can_format: bool,
    /// A format or an erase reaches every namespace.
    pub formats_all: bool,
    pub namespace_limit: u64,
}

impl ControllerIdentity {
    pub fn decode(page: &[u8; 4096]) -> Self {
        let state = |bytes: &[u8]| PowerState {
            rated_w: Some(number(bytes, 0, 2))
                .filter(|value| *value > 0)
                .map(|value| Watts(value as f64 / if bytes[3] & 1 == 1 { 10_000.0 } else { 100.0 })),
            operational: bytes[3] & 2 == 0,
            exit_latency_us: number(bytes, 8, 4) as u32,
        };
        Self {
            warning: kelvin(page, 266),
            critical: kelvin(page, 268),
            power_states: page[2048..3072].chunks(32).take(usize::from(page[263]) + 1).map(state).collect(),
            has_apst: page[265] & 1 == 1,
            has_write_cache: page[525] & 1 == 1,
            has_uuid_list: page[97] & 2 != 0,
            can_format: page[256] & 2 != 0,
            formats_all: page[524] & 3 != 0,
            namespace_limit: number(page, 516, 4),
        }
    }
}

/// What a format must keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamespaceFormat {
    pub format: u8,
    pub sector_bytes: u64,
    pub inline_metadata: bool,
    pub protection: u8,
    pub protection_first: bool,
}

impl NamespaceFormat {
    pub fn decode(page: &[u8; 4096]) -> Self {
        let flbas = page[26];
        let dps = page[29];
        let format = flbas & 0xf | (flbas >> 5 & 3) << 4;
        Self {
            format,
            sector_bytes: 1u64.checked_shl(page[130 + 4 * usize::from(format)].into()).unwrap_or(0),
            inline_metadata: flbas & 0x10 != 0,
            protection: dps & 7,
            protection_first: dps & 8 != 0,
        }
    }
}

/// The OCP datacentre log, C0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OcpLog {
    pub media_written_bytes: u64,
    pub throttle_count: u8,
    pub throttle_level: u8,
}

impl OcpLog {
    /// The place of the OCP's UUID in a drive's list, whose entries count from 1.
    pub fn uuid_index(list: &[u8; 4096]) -> Option<u8> {
        let mut entries = (0..).zip(list.chunks(32)).skip(1);
        entries.find(|(_, entry)| entry[16..] == OCP_UUID.to_be_bytes()).map(|(index, _)| index)
    }

    /// `None` where C0 is some vendor's own log.
    pub fn decode(page: &[u8; 512]) -> Option<Self> {
        (page[496..] == OCP_GUID.to_le_bytes()).then(|| Self {
            media_written_bytes: number(page, 0, 16),
            throttle_count: page[96],
            throttle_level: page[97],
        })
    }
}

/// The hex after `value:`, which has no `0x` when it is zero.
pub fn feature_value(printed: &str) -> Option<u32> {
    let word = printed.split_once("value:")?.1.split_whitespace().next()?;
    u32::from_str_radix(word.trim_start_matches("0x"), 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    fn page<const LEN: usize>(fields: &[(usize, &[u8])]) -> [u8; LEN] {
        let mut page = [0; LEN];
        for (at, bytes) in fields {
            page[*at..at + bytes.len()].copy_from_slice(bytes);
        }
        page
    }

    #[test]
    fn measured_power_needs_a_scale_a_value_and_the_whole_drive() {
        let power = |field: u32| SmartLog::decode(&page(&[(240, &field.to_le_bytes())])).unwrap().power_w;
        assert_eq!(power(0x0002_04d2), Some(Watts(12.34)));
        assert_eq!(power(0x0001_04d2), Some(Watts(0.1234)));
        assert_eq!([0, 0x0000_04d2, 0x0002_0000, 0x0012_04d2].map(power), [None; 4]);
    }

    #[test]
    fn absent_sensors_are_left_out_and_rubbish_is_no_page() {
        let smart =
            SmartLog::decode(&page(&[(1, &[0x43, 1]), (202, &[0x50, 1]), (48, &[2]), (220, &[3])])).unwrap();
        assert_eq!((smart.temperature_c, smart.sensors_c), (Some(Celsius(50.0)), vec![(2, Celsius(63.0))]));
        assert_eq!((smart.written_bytes, smart.throttle_count, smart.energy_wh), (1_024_000, 3, None));
        assert_eq!(SmartLog::decode(&[b'y'; 512]), None);
    }

    #[test]
    fn the_ocp_log_counts_only_with_its_guid() {
        let guid =
            [0xc5, 0xaf, 0x10, 0x28, 0xea, 0xbf, 0xf2, 0xa4, 0x9c, 0x4f, 0x6f, 0x7c, 0xc9, 0x14, 0xd5, 0xaf];
        let decoded = OcpLog::decode(&page(&[(1, &[1]), (96, &[4, 2]), (496, &guid)]));
        assert_eq!(decoded, Some(OcpLog { media_written_bytes: 256, throttle_count: 4, throttle_level: 2 }));
        assert_eq!(OcpLog::decode(&page(&[(1, &[1])])), None);
        let uuid =
            [0xc1, 0x94, 0xd5, 0x5b, 0xe0, 0x94, 0x47, 0x94, 0xa2, 0x1d, 0x29, 0x99, 0x8f, 0x56, 0xbe, 0x6f];
        assert_eq!([48, 80, 0].map(|at| OcpLog::uuid_index(&page(&[(at, &uuid)]))), [Some(1), Some(2), None]);
    }

    #[test]
    fn power_states_follow_their_scale_bit() {
        let identity = ControllerIdentity::decode(&page(&[
            (263, &[1]),
            (2048, &[0xc4, 9]),
            (2080, &[50, 0, 0, 3]),
            (524, &[2]),
        ]));
        let states: Vec<_> =
            identity.power_states.iter().map(|state| (state.rated_w, state.operational)).collect();
        assert_eq!(states, [(Some(Watts(25.0)), true), (Some(Watts(0.005)), false)]);
        assert!(identity.formats_all);
    }

    #[test]
    fn feature_values_come_with_or_without_a_prefix() {
        assert_eq!(feature_value("get-feature:0x02 (Power Management), Current value:00000000\n"), Some(0));
        assert_eq!(
            feature_value("get-feature:0x02 (Power Management), Current value:0x000022\n"),
            Some(0x22)
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_bytes_decode_to_bounded_values(bytes in vec(any::<u8>(), 4096)) {
            let mut page: [u8; 4096] = bytes.try_into().unwrap();
            prop_assert!(ControllerIdentity::decode(&page).power_states.len() <= 32);
            prop_assert!(NamespaceFormat::decode(&page).format < 64);
            page[132..144].fill(0);
            let smart = SmartLog::decode(page.first_chunk().unwrap()).unwrap();
            prop_assert!(smart.power_w.is_none_or(|power| power.0 <= 655.35));
        }
    }
}
