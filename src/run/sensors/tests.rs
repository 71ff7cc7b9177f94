//! The awkward drives of the bench, read by the real poller, on a clock that the test moves.

use super::*;
use crate::nvme::bench::{Bench, BenchDrive, PCI_FUNCTION, Release};
use crate::nvme::pages::MediaSource;
use crate::record::{DriveHealth, EventKind, Record};
use crate::telemetry::DrivePoller;
use crate::units::{Bytes, Celsius};

const INTEL: u16 = 0x8086;
const SOLIDIGM: u16 = 0x025e;
const SAMSUNG: u16 = 0x144d;
const AMAZON: u16 = 0x1d0f;
const UNKNOWN_VENDOR: u16 = 0x1234;
const OCP_UUID: [u8; 16] =
    [0xc1, 0x94, 0xd5, 0x5b, 0xe0, 0x94, 0x47, 0x94, 0xa2, 0x1d, 0x29, 0x99, 0x8f, 0x56, 0xbe, 0x6f];
const SOLIDIGM_UUID: [u8; 16] =
    [0x96, 0x19, 0x58, 0x6e, 0xc1, 0x1b, 0x43, 0xad, 0xaa, 0xaa, 0x65, 0x41, 0x87, 0xf6, 0xbb, 0xb2];

struct Rig {
    bench: Bench,
    sensors: Sensors,
    now: Nanos,
    segment_start: Nanos,
    too_hot: Option<String>,
    amplification_line: Vec<f64>,
    temperature_line: Vec<f64>,
}

impl Rig {
    fn new(drive: BenchDrive) -> Self {
        Self::on(Bench::new(drive))
    }

    fn on(bench: Bench) -> Self {
        let poller = DrivePoller::start(vec![(bench.block(), bench.nvme())], false).unwrap();
        let log = SensorLog::default();
        let sensors = Sensors::new(Some(Box::new(poller)), log, SensorPolling::Usual);
        let mut rig = Self {
            bench,
            sensors,
            now: Nanos::ZERO,
            segment_start: Nanos::ZERO,
            too_hot: None,
            amplification_line: Vec::new(),
            temperature_line: Vec::new(),
        };
        rig.read_after(Nanos::ZERO);
        rig
    }

    fn read_after(&mut self, time: Nanos) {
        self.now += time;
        self.sensors.read_now(crate::telemetry::ReadingExtent::Gauges);
        self.take_readings();
    }

    fn take_readings(&mut self) {
        loop {
            while let Some(sample) = self.sensors.poll(self.now, self.segment_start) {
                self.too_hot = self.too_hot.take().or(sample.too_hot);
                self.temperature_line.extend(sample.gauges.temperature_c.mean());
                self.amplification_line.extend(sample.gauges.write_amplification.mean());
            }
            if self.sensors.is_up_to_date() {
                return;
            }
            std::thread::park_timeout(std::time::Duration::from_millis(10));
        }
    }

    fn last(&mut self) -> DriveHealth {
        self.sensors.record_last();
        let Some(Record::Health { health, .. }) = self.sensors.log.news.pop() else { panic!("no reading") };
        *health
    }

    fn events(&self) -> Vec<(EventKind, &str)> {
        let mut events = Vec::new();
        for record in &self.sensors.log.news {
            if let Record::Event(event) = record {
                events.push((event.kind, event.message.as_str()));
            }
        }
        events
    }
}

#[test]
fn each_log_gives_the_amplification_through_each_version_and_is_named() {
    for release in Release::ALL {
        let by_uuid = |vendor, log, uuid| BenchDrive {
            logs: [(log, 2)].into(),
            uuids: vec![[1; 16], uuid],
            lists_logs: log == 0xc0,
            ..BenchDrive::of_vendor(vendor, &[])
        };
        for (drive, source) in [
            (BenchDrive::of_vendor(SAMSUNG, &[0xc0, 0xca, 0x09]), MediaSource::Ocp),
            (
                BenchDrive { lists_logs: true, ..BenchDrive::of_vendor(UNKNOWN_VENDOR, &[0xc0]) },
                MediaSource::Ocp,
            ),
            (by_uuid(UNKNOWN_VENDOR, 0xc0, OCP_UUID), MediaSource::Ocp),
            (BenchDrive::of_vendor(INTEL, &[0xca]), MediaSource::Intel),
            (by_uuid(SOLIDIGM, 0xca, SOLIDIGM_UUID), MediaSource::Intel),
            (BenchDrive::of_vendor(SAMSUNG, &[0xca, 0x09]), MediaSource::Endurance),
        ] {
            let mut rig = Rig::on(Bench::through(release, drive));
            for _ in 0..100 {
                rig.bench.drive().host_bytes += 1_300_000_000;
                rig.bench.drive().media_bytes += 3_250_000_000;
                rig.read_after(Nanos::SECOND);
            }
            let figure = rig.last().amplification.unwrap_or_else(|| panic!("{release:?} {source:?}"));
            assert!(figure.source == source && (figure.factor / 2.5 - 1.0).abs() < 0.03, "{figure:?}");
            assert_eq!(rig.events(), []);
        }
    }
}

#[test]
fn a_counter_that_moves_once_a_minute_never_gives_a_false_figure() {
    let mut rig = Rig::new(BenchDrive::of_vendor(SAMSUNG, &[0xc0]));
    for second in 1..=300 {
        rig.bench.drive().host_bytes = second * 200_000_000;
        if second % 60 == 13 {
            rig.bench.drive().media_bytes = second * 700_000_000;
        }
        rig.read_after(Nanos::SECOND);
        let figure = rig.last().amplification;
        assert_eq!(figure.is_some(), second >= 73);
        assert!(figure.is_none_or(|figure| (figure.factor / 3.5 - 1.0).abs() < 0.05));
    }
    assert_eq!(rig.amplification_line.len(), 4);
    assert!(rig.amplification_line.iter().all(|factor| (factor / 3.5 - 1.0).abs() < 0.05));
}

#[test]
fn a_drive_that_logs_refusals_is_asked_for_no_log_that_it_is_not_likely_to_have() {
    for (drive, refusals) in [
        (BenchDrive { has_apst: true, ..BenchDrive::of_vendor(SAMSUNG, &[]) }, 0),
        (BenchDrive { has_apst: true, ..BenchDrive::of_vendor(INTEL, &[]) }, 0),
        (BenchDrive { lists_logs: true, ..BenchDrive::of_vendor(INTEL, &[]) }, 0),
        (BenchDrive::of_vendor(UNKNOWN_VENDOR, &[]), 0),
        (BenchDrive::of_vendor(SAMSUNG, &[]), 1),
    ] {
        let mut rig = Rig::new(drive);
        for _ in 0..5 {
            rig.sensors.read_now(crate::telemetry::ReadingExtent::Settings);
            rig.read_after(Nanos::SECOND);
        }
        assert_eq!(rig.bench.drive().errors.len(), refusals);
        let Some(Record::Health { health, .. }) =
            rig.sensors.log.news.iter().find(|record| matches!(record, Record::Health { .. }))
        else {
            panic!("no reading")
        };
        assert_eq!(
            health.smart.as_ref().unwrap().error_log_entries,
            refusals as u64,
            "before the first reading"
        );
        assert_eq!(rig.events(), []);
    }
}

#[test]
fn new_errors_become_events_and_old_ones_do_not() {
    for release in Release::ALL {
        let drive = BenchDrive { errors: vec![(3, 0x281, 7)], ..BenchDrive::default() };
        let mut rig = Rig::on(Bench::through(release, drive));
        rig.bench.drive().errors.extend([(2, 0x281, 123_456), (0, 0x002, 0)]);
        rig.read_after(Nanos::SECOND);
        rig.read_after(Nanos::SECOND);
        let expected = [
            (
                EventKind::Critical,
                "the drive logged an error: unrecovered read error (status 0x281) at LBA 123456 of namespace 1",
            ),
            (EventKind::Info, "the drive logged an error: invalid field (status 0x002) in an admin command"),
        ];
        assert_eq!(rig.events(), expected);
    }
}

#[test]
fn a_flood_of_errors_is_bounded_and_hides_no_damage() {
    let mut rig = Rig::new(BenchDrive::default());
    for _ in 0..50 {
        rig.bench.drive().errors.extend([(0, 0x109, 0); 20]);
        rig.read_after(Nanos::SECOND);
    }
    rig.bench.drive().errors.push((1, 0x280, 99));
    rig.read_after(Nanos::SECOND);
    let events = rig.events();
    assert_eq!((events.len(), events[8].1), (101, "the drive counted 12 errors that its log does not show"));
    assert!(events[100].1.contains("write fault"));
}

#[test]
fn one_false_temperature_stops_nothing_and_is_shown_as_it_was() {
    let mut rig = Rig::new(BenchDrive::default());
    rig.bench.drive().temperatures_c.push_back(84);
    rig.read_after(Nanos::SECOND);
    assert_eq!(rig.last().temperature(), Some(Celsius(84.0)));
    rig.read_after(Nanos::SECOND);
    assert_eq!((&rig.too_hot, rig.sensors.log.heat_since(Nanos::ZERO)), (&None, None));
    rig.temperature_line.dedup();
    assert_eq!(rig.temperature_line, [40.0]);
    assert_eq!(
        rig.events(),
        [(EventKind::Warning, "the drive gave 84 °C, which is over its critical limit, and then 40 °C")]
    );
}

#[test]
fn a_drive_that_is_too_hot_is_read_again_after_a_second_however_seldom_it_is_polled() {
    let mut rig = Rig::new(BenchDrive::default());
    rig.bench.drive().temperatures_c.extend([84, 85]);
    rig.read_after(Nanos::SECOND);
    assert_eq!(rig.too_hot, None);
    rig.now += Nanos::SECOND;
    rig.take_readings();
    assert!(rig.too_hot.unwrap().contains("85 °C has reached its critical limit"));
}

#[test]
fn heat_is_seen_on_a_drive_that_counts_no_throttling() {
    let by_temperature = Rig::new(BenchDrive::default());
    by_temperature.bench.drive().temperatures_c.extend([71, 72]);
    let by_minutes = Rig::new(BenchDrive { smart: vec![(192, vec![5])], ..BenchDrive::default() });
    assert_eq!(by_minutes.events(), []);
    by_minutes.bench.drive().smart = vec![(192, vec![6])];
    for mut rig in [by_temperature, by_minutes] {
        rig.read_after(Nanos::SECOND);
        rig.read_after(Nanos::SECOND);
        assert_eq!(rig.sensors.log.heat_since(Nanos::ZERO), Some(HeatSign::OverWarning));
        assert!(
            matches!(rig.events()[..], [(EventKind::Throttle, words)] if words.contains("over its warning"))
        );
    }
}

#[test]
fn time_over_a_volumes_limit_belongs_to_the_segment_that_spent_it() {
    let mut rig = Rig::new(BenchDrive::of_vendor(AMAZON, &[0xd0]));
    rig.bench.drive().over_iops_limit_us += 3_000_000;
    rig.read_after(Nanos::secs(4));
    rig.bench.drive().over_iops_limit_us += 500_000;
    rig.segment_start = rig.now + Nanos::millis(500);
    rig.read_after(Nanos::millis(510));
    rig.read_after(Nanos::SECOND);
    assert_eq!(
        rig.sensors.log.worst_cap(Nanos::ZERO),
        Some(Cap { limit: "the volume's IOPS limit", share: 0.75 })
    );
    assert_eq!(rig.sensors.log.worst_cap(rig.segment_start).unwrap().share, 0.0);
}

#[test]
fn blocks_in_use_follow_the_drive() {
    assert_eq!(Rig::new(BenchDrive::default()).sensors.log.used_bytes(), None);
    let mut rig = Rig::new(BenchDrive { blocks_in_use: Some(8), ..BenchDrive::default() });
    assert_eq!(rig.sensors.log.used_bytes(), Some(Bytes::kib(4)));
    rig.bench.drive().blocks_in_use = Some(512);
    rig.read_after(Nanos::SECOND);
    assert_eq!(rig.sensors.log.used_bytes(), None);
}

#[test]
fn the_link_aspm_and_apst_are_read() {
    let bench = Bench::new(BenchDrive { has_apst: true, ..BenchDrive::default() });
    bench.set_link(("8 GT/s", "2"), ("16.0 GT/s PCIe", "4"));
    bench.set(&format!("{PCI_FUNCTION}/link/l1_aspm"), "1");
    let rig = Rig::on(bench);
    let info = rig.sensors.log.info(0).unwrap();
    assert_eq!((info.aspm.as_deref(), info.apst.as_deref()), (Some("L1 on"), Some("on")));
    let shortfall = info.link.as_ref().unwrap().describe_shortfall().unwrap();
    assert!(
        shortfall.contains("8 GT/s x2, which allows at most 1.97 GB/s") && shortfall.contains("7.88 GB/s")
    );

    let bench = Bench::new(BenchDrive::default());
    bench.set_link(("Unknown", "0"), ("Unknown", "255"));
    let rig = Rig::on(bench);
    let info = rig.sensors.log.info(0).unwrap();
    assert_eq!((&info.link, &info.aspm, info.apst.as_deref()), (&None, &None, Some("not supported")));
}
