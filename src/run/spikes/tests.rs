//! Real workers against a drive whose every delay is known.

use super::*;
use crate::engine::{Engine, Io, IoRequest, IoResult, LoadSpec, SimulatedDrive, Simulator, WrittenRanges};
use crate::record::{Purpose, SegmentGoal, SegmentKind};
use crate::run::SensorPolling;
use crate::run::checks::{Checks, TargetFacts};
use crate::run::sensors::{SensorLog, Sensors};
use crate::target::{Target, WriteIntent};
use crate::telemetry::{DriveReading, DriveSensors, ReadingTicket};
use crate::units::Bytes;
use std::cell::RefCell;
use std::rc::Rc;

const USUAL: Nanos = Nanos::micros(500);
const REGION: Region = Region { start: 0, len: 64 << 20 };
const SLOW_PART: std::ops::Range<u64> = 16 << 20..20 << 20;

/// Gives an I/O's latency from its time and its request.
struct KnownDrive<F>(F);

impl<F: FnMut(Nanos, IoRequest) -> Nanos> SimulatedDrive for KnownDrive<F> {
    unsafe fn serve(&mut self, now: Nanos, io: &Io) -> (Nanos, IoResult) {
        (now + self.0(now, io.request), Ok(io.buffer.len))
    }
}

/// Each reading takes the last 10 ms of a second.
struct PunctualSensors(Nanos);

impl DriveSensors for PunctualSensors {
    fn read_every(&mut self, _: Option<Nanos>) {}

    fn read_now(&mut self, _: ReadingTicket, _: crate::telemetry::ReadingExtent) {}

    fn poll(&mut self, now: Nanos) -> Option<DriveReading> {
        let is_due = now >= self.0;
        self.0 = now.next_multiple(Nanos::SECOND);
        is_due.then_some(DriveReading::Took(Nanos::millis(10)))
    }
}

fn run(
    settings: &str,
    seconds: u64,
    latency: impl FnMut(Nanos, IoRequest) -> Nanos,
) -> (Vec<Spike>, DriveMap) {
    let stream = crate::testing::stream(settings);
    let mut target = Target::inspect("sim:ssd".as_ref(), Default::default()).unwrap();
    target.admit(WriteIntent::Write).unwrap();
    let mut engine = Simulator::new(Rc::new(RefCell::new(KnownDrive(latency))));
    let load = LoadSpec {
        trace: None,
        cut: None,
        thread_detail: None,
        trim_method: Default::default(),
        segment: 0,
        streams: vec![(stream.clone(), target.handle(true, false).unwrap())],
        geometry: crate::testing::geometry(Bytes(REGION.len), 512),
        duration: Some(Nanos::secs(seconds)),
        resume: Default::default(),
        rewind: true,
        is_warm_up: false,
        place: 0,
        seed: 1,
        written: &WrittenRanges::new(),
        retrace: Vec::new(),
        periods: Vec::new(),
    };
    engine.start(&load).unwrap();
    let checks = Checks::new(TargetFacts { region_bytes: Bytes(REGION.len), ..TargetFacts::default() }, None);
    let log = SensorLog::default();
    let mut sensors = Sensors::new(Some(Box::new(PunctualSensors(Nanos::SECOND))), log, SensorPolling::Usual);
    let mut finder = SpikeFinder::new(REGION, None);
    finder.segment_begins(&Segment {
        step: 1,
        purpose: Purpose::Measure,
        trim_method: None,
        is_fresh_file: false,
        id: 0,
        start: Nanos::ZERO,
        action: SegmentKind::Load,
        label: String::new(),
        streams: vec![stream],
        rule: Default::default(),
        goal: SegmentGoal::default(),
        place: None,
        power_state: None,
    });
    for tick in 1..=(seconds + 3) * 10 {
        let end = TICK.scaled(tick as f64);
        let mut reports = Vec::new();
        engine.collect(end, &mut reports);
        sensors.poll(end, Nanos::ZERO);
        for report in &reports {
            finder.add_report(report);
        }
        finder.add_tick(Tick { end, ..Tick::default() }, Witnesses { checks: &checks, sensors: &sensors });
    }
    finder.segment_ended(0, Witnesses { checks: &checks, sensors: &sensors });
    finder.finish();
    let mut spikes = Vec::new();
    let mut map = None;
    for record in finder.news {
        match record {
            Record::Spike(spike) => spikes.push(*spike),
            Record::Map(latest) => map = Some(*latest),
            _ => {}
        }
    }
    (spikes, map.unwrap())
}

fn kinds(spike: &Spike) -> Vec<CauseKind> {
    spike.causes.iter().map(|cause| cause.kind).collect()
}

/// Nothing completes in this time.
fn frozen(now: Nanos, from_ms: u64, until_ms: u64) -> Nanos {
    if (Nanos::millis(from_ms)..Nanos::millis(until_ms)).contains(&now) {
        Nanos::millis(until_ms) - now + USUAL
    } else {
        USUAL
    }
}

#[test]
fn a_frozen_drive_is_one_spike_with_every_io_counted_and_no_cause_at_any_time_or_pattern() {
    for (settings, from_ms, held) in [
        ("qd 32", 3250, 32),
        ("pattern seq, qd 32", 3250, 32),
        ("qd 4, threads 2", 250, 4),
        ("rate 1000", 3250, 199),
    ] {
        let (spikes, map) = run(settings, 6, |now, _| frozen(now, from_ms, from_ms + 200));
        let [spike] = spikes.as_slice() else { panic!("{settings}: {spikes:?}") };
        assert_eq!((spike.slow_ios, kinds(spike), map.slow), (held, vec![], vec![]), "{settings}");
        assert_eq!(
            (spike.start, spike.worst()),
            (Nanos::millis(from_ms), Nanos::millis(200) + USUAL),
            "{settings}"
        );
    }
}

#[test]
fn the_threshold_follows_the_tail_unless_it_is_given() {
    let spikes_of = |settings| {
        let mut count = 0;
        let latency = move |_, _| {
            count += 1;
            if count == 5000 {
                Nanos::millis(15)
            } else if count % 50 == 0 {
                Nanos::millis(5)
            } else {
                USUAL
            }
        };
        run(settings, 5, latency).0
    };
    assert_eq!(spikes_of("qd 1"), []);
    let given = spikes_of("slow 10ms");
    assert_eq!((given.len(), given[0].slow_ios, given[0].worst()), (1, 1, Nanos::millis(15)));
}

#[test]
fn a_slow_part_is_named_whatever_the_pattern_and_is_mapped() {
    for settings in ["qd 1", "qd 32", "rate 300", "pattern seq, bs 128k"] {
        let latency = |_, request| match request {
            IoRequest::Read(offset) if SLOW_PART.contains(&offset) => Nanos::millis(20),
            _ => USUAL,
        };
        let (spikes, map) = run(settings, 20, latency);
        assert_eq!(kinds(spikes.last().unwrap()), [CauseKind::Position], "{settings}");
        let [stretch] = map.slow.as_slice() else { panic!("{settings}: {:?}", map.slow) };
        assert_eq!((stretch.region.start..stretch.region.end(), stretch.factor), (SLOW_PART, 40.0));
    }
}

#[test]
fn a_bad_stretch_of_time_is_not_taken_for_a_place() {
    for settings in ["qd 1", "rate 100", "pattern seq, bs 128k"] {
        let (spikes, map) =
            run(settings, 5, |now, _| if now.as_secs() % 3.0 > 2.0 { Nanos::millis(20) } else { USUAL });
        assert!(
            map.slow.is_empty() && !spikes.is_empty() && spikes.iter().all(|spike| spike.causes.is_empty()),
            "{settings}"
        );
    }
}

#[test]
fn our_own_readings_are_named_once_it_cannot_be_chance() {
    let with_readings = run("qd 1", 6, |now, _| frozen(Nanos(now.0 % Nanos::SECOND.0), 992, 999)).0;
    let named: Vec<bool> =
        with_readings.iter().map(|spike| kinds(spike) == [CauseKind::SensorRead]).collect();
    assert_eq!(named, [false, false, true, true, true, true]);
    let between = run("qd 1", 6, |now, _| frozen(Nanos(now.0 % Nanos::SECOND.0), 500, 507)).0;
    assert!(between.len() == 6 && between.iter().all(|spike| spike.causes.is_empty()));
}

#[test]
fn our_own_flush_is_named_and_a_flush_that_is_itself_held_up_is_not() {
    let mut busy_until = Nanos::ZERO;
    let (spikes, _) = run("read 0, qd 2, fdatasync 2000, slow 5ms", 3, |now, request| {
        if matches!(request, IoRequest::Flush { .. }) {
            busy_until = now + Nanos::millis(8);
            return Nanos::millis(5);
        }
        busy_until - now + USUAL
    });
    assert!(
        !spikes.is_empty() && spikes.iter().all(|spike| kinds(spike) == [CauseKind::OwnWrites]),
        "{spikes:?}"
    );
    let (spikes, _) = run("read 0, qd 8, fdatasync 1", 3, |now, _| frozen(now, 2250, 2450));
    assert_eq!((spikes.len(), kinds(&spikes[0])), (1, vec![]));
}

#[test]
fn the_record_stays_small_when_every_io_is_slow_or_spikes_never_end() {
    let (spikes, map) = run("rate 50, slow 1us", 600, |_, _| USUAL);
    assert!(spikes.len() <= 60);
    assert_eq!(
        (spikes.iter().map(|spike| spike.slow_ios).sum::<u64>(), map.positions.all().ios),
        (30_000, 30_000)
    );
    let (spikes, _) = run("rate 20", 3000, |now, _| match now.0 / Nanos::millis(50).0 {
        40_000 => Nanos::millis(40),
        count if count % 20 == 0 => Nanos::millis(9),
        _ => USUAL,
    });
    assert!(spikes.len() <= 302 && spikes.iter().any(|spike| spike.worst() == Nanos::millis(40)));
    assert_eq!(spikes.iter().map(|spike| 1 + spike.unlisted).sum::<u64>(), 3000);
}
