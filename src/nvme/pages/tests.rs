use super::*;
use crate::units::{Bytes, Watts};
use proptest::{collection::vec, prelude::*};

fn page(len: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut page = vec![0; len];
    for (at, bytes) in fields {
        page[*at..at + bytes.len()].copy_from_slice(bytes);
    }
    page
}

#[test]
fn measured_power_needs_a_scale_a_value_and_the_whole_drive() {
    let power = |field: u32| SmartLog::decode(&page(512, &[(240, &field.to_le_bytes())])).unwrap().power_w;
    assert_eq!(power(0x0002_04d2), Some(Watts(12.34)));
    assert_eq!(power(0x0001_04d2), Some(Watts(0.1234)));
    assert_eq!([0, 0x0000_04d2, 0x0002_0000, 0x0012_04d2].map(power), [None; 4]);
}

#[test]
fn absent_sensors_are_left_out_and_rubbish_is_no_page() {
    let smart = page(512, &[(1, &[0x43, 1]), (202, &[0x50, 1]), (48, &[2]), (220, &[3])]);
    let smart = SmartLog::decode(&smart).unwrap();
    assert_eq!((smart.temperature_c, smart.sensors_c), (Some(Celsius(50.0)), vec![(2, Celsius(63.0))]));
    assert_eq!((smart.written_bytes, smart.throttle_count, smart.energy_wh), (1_024_000, 3, None));
    assert_eq!(SmartLog::decode(&[b'y'; 512]), None);
}

#[test]
fn odd_values_are_kept_as_they_are() {
    let smart = SmartLog::decode(&page(512, &[(5, &[255]), (164, &[1]), (133, &[1])])).unwrap();
    assert_eq!((smart.temperature_c, smart.used_pct), (None, 255));
    assert_eq!((smart.media_errors, smart.power_on_hours), (1 << 32, 1 << 40));
}

#[test]
fn the_ocp_log_counts_only_with_its_guid() {
    let guid =
        [0xc5, 0xaf, 0x10, 0x28, 0xea, 0xbf, 0xf2, 0xa4, 0x9c, 0x4f, 0x6f, 0x7c, 0xc9, 0x14, 0xd5, 0xaf];
    let decoded = OcpLog::decode(&page(512, &[(1, &[1]), (96, &[4, 2]), (496, &guid)]));
    assert_eq!(decoded, Some(OcpLog { media_written_bytes: 256, throttle_count: 4, throttle_level: 2 }));
    assert_eq!(OcpLog::decode(&page(512, &[(1, &[1])])), None);
}

#[test]
fn a_drive_that_gives_no_media_writes_has_no_such_count() {
    assert_eq!(MediaWrites::of_endurance_log(&page(512, &[(64, &[9])])), None);
    assert_eq!(MediaWrites::of_intel_log(&page(512, &[(132, &[0xf4]), (144, &[0xf5]), (149, &[9])])), None);
    assert_eq!(MediaWrites::of_intel_log(&page(512, &[])), None);
}

#[test]
fn power_states_follow_their_scale_bit() {
    let identity = page(4096, &[(263, &[1]), (2048, &[0xc4, 9]), (2080, &[50, 0, 0, 3]), (524, &[2])]);
    let identity = ControllerIdentity::decode(&identity);
    let states: Vec<_> =
        identity.power_states.iter().map(|state| (state.rated_w, state.operational)).collect();
    assert_eq!(states, [(Some(Watts(25.0)), true), (Some(Watts(0.005)), false)]);
    assert!(identity.formats_all);
}

#[test]
fn blocks_in_use_are_known_only_from_a_drive_that_counts_them() {
    let used = |thin: u8, blocks: u8| {
        let namespace = page(4096, &[(8, &[100]), (16, &[blocks]), (24, &[thin]), (130, &[9])]);
        NamespaceIdentity::decode(&namespace).used_bytes
    };
    assert_eq!([used(0, 0), used(0, 100)], [None, None]);
    assert_eq!([used(0, 2), used(1, 0), used(1, 100)], [1024, 0, 51_200].map(|bytes| Some(Bytes(bytes))));
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn any_bytes_decode_to_bounded_values(mut page in vec(any::<u8>(), 4096)) {
        prop_assert!(ControllerIdentity::decode(&page).power_states.len() <= 32);
        prop_assert!(NamespaceIdentity::decode(&page).format < 64);
        prop_assert!(ErrorEntry::decode_log(&page).iter().all(|entry| entry.describe().len() < 120));
        prop_assert!(SelfTest::decode_log(&page[..564]).len() <= 20);
        page[132..144].fill(0);
        let smart = SmartLog::decode(&page[..512]).unwrap();
        prop_assert!(smart.power_w.is_none_or(|power| power.0 <= 655.35));
    }
}
