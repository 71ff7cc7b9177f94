//! What else was measured during a spike. Each is named only if it is large enough to explain the slowest I/O, or
//! too regular to be chance.

use super::segment::{Burst, LEAST_THRESHOLD, SegmentSpikes, SlowSample, can_hold_up_others};
use crate::load::{IoKind, Region};
use crate::record::{Cause, CauseKind, SegmentKind, TICK};
use crate::run::checks::{Checks, Discernible, overlap};
use crate::run::sensors::{HeatSign, Sensors};
use crate::stats::MAP_PARTS;
use crate::units::{Bytes, Nanos, show};
use std::collections::VecDeque;
use std::ops::Range;

/// The share of an I/O's latency that something must account for.
const EXPLAINS: f64 = 0.5;
/// The kernel counts stolen time in steps of 10 ms.
const LEAST_STOLEN: Nanos = Nanos::millis(20);
/// The scheduler's turns are shorter than this, so a longer latency is not a wait for one.
const LONGEST_TURN: Nanos = Nanos::millis(100);
/// What the host was like before a spike is taken over this time.
const BEFORE: Nanos = Nanos::secs(2);
const LEAST_RECORDING_BYTES: Bytes = Bytes::kib(64);
/// A reading's effect may outlast it by this much.
const AFTER_READING: Nanos = Nanos::millis(20);
const SPIKES_COMPARED: usize = 8;
const CHANCE_ALLOWED: f64 = 0.002;

/// Where the evidence is.
#[derive(Clone, Copy)]
pub struct Witnesses<'a> {
    pub checks: &'a Checks,
    pub sensors: &'a Sensors,
}

#[derive(Default)]
pub struct CauseFinder {
    /// For each of the latest spikes, whether it fell within a reading of the drive's sensors.
    met_readings: VecDeque<bool>,
}

fn span_of(sample: &SlowSample) -> Range<Nanos> {
    sample.io.start..sample.io.end()
}

fn time(time: Nanos) -> String {
    show::latency(time.0 as f64)
}

impl CauseFinder {
    pub fn find(&mut self, burst: &Burst, spikes: &SegmentSpikes, witnesses: Witnesses<'_>) -> Vec<Cause> {
        let Witnesses { checks, sensors } = witnesses;
        let slowest = &burst.samples[0];
        let host = host(slowest, spikes, checks);
        let sensor_read = if host.is_none() { self.sensor_read(burst, sensors) } else { None };
        let discernible = Discernible::under(&spikes.segment.streams, &checks.facts);
        // The kernel counts an I/O when it completes, which may be after the spike.
        let around = (burst.span.start - TICK).max(spikes.segment.start)..burst.span.end + TICK;
        let foreign = checks.traffic.foreign(around, &discernible).unwrap_or_default();
        let neighbour = foreign.matters().then(|| {
            let who = checks.traffic.neighbour.as_ref().map(|who| format!(", and {who}")).unwrap_or_default();
            format!("something else {}{who}", foreign.describe())
        });
        let recording =
            (checks.facts.holds_recording && !foreign.matters() && foreign.written >= LEAST_RECORDING_BYTES)
                .then(|| {
                    format!(
                        "the recording is on this drive, and {} were written besides the load",
                        show::capacity(foreign.written.0 as f64)
                    )
                });
        let throttled = sensors.log.heat_since(burst.span.start - Nanos::SECOND).map(|sign| match sign {
            HeatSign::Throttling => "the drive was throttling".into(),
            HeatSign::OverWarning => "the drive was over its warning temperature".into(),
        });
        let found = [
            (CauseKind::Host, host),
            (CauseKind::ForeignIo, neighbour),
            (CauseKind::Position, position(burst, spikes, checks.facts.region_bytes)),
            (CauseKind::Throttled, throttled),
            (CauseKind::SensorRead, sensor_read),
            (
                CauseKind::OwnWrites,
                own_flush_or_trim(slowest, spikes).or(recording_sync(slowest, checks)).or(recording),
            ),
        ];
        found.into_iter().filter_map(|(kind, message)| Some(Cause { kind, message: message? })).collect()
    }

    /// Any one spike may meet a reading by chance, so this needs several that do.
    fn sensor_read(&mut self, burst: &Burst, sensors: &Sensors) -> Option<String> {
        let slowest = span_of(&burst.samples[0]);
        let covers = |reading: &Range<Nanos>| {
            reading.start <= slowest.start + AFTER_READING
                && slowest.start <= reading.end
                && slowest.end <= reading.end + AFTER_READING
        };
        let has_met = sensors.reading_times().iter().any(covers);
        self.met_readings.push_front(has_met);
        self.met_readings.truncate(SPIKES_COMPARED);
        let met = self.met_readings.iter().filter(|has_met| **has_met).count();
        let spikes = self.met_readings.len();
        let times = sensors.reading_times();
        let busy: u64 = times.iter().map(|reading| (reading.end + AFTER_READING - reading.start).0).sum();
        let share = busy as f64 / (times.back()?.end - times.front()?.start).0.max(1) as f64;
        let ways: f64 = (0..met).map(|taken| (spikes - taken) as f64 / (taken + 1) as f64).product();
        (has_met && met >= 3 && ways * share.powi(met as i32) < CHANCE_ALLOWED).then(|| {
            format!("iodyno was reading the drive's sensors, as in {met} of the last {spikes} spikes")
        })
    }
}

/// Judged from the I/Os that the burst kept.
pub fn ios_held_by_host(burst: &Burst, spikes: &SegmentSpikes, checks: &Checks) -> u64 {
    let explained =
        burst.samples.iter().filter(|sample| host(sample, spikes, checks).is_some()).count() as u64;
    // Under a very low threshold ordinary I/Os count as slow, and the slowest say nothing of those.
    if burst.samples[0].threshold < LEAST_THRESHOLD {
        return explained;
    }
    burst.slow_ios * explained / burst.samples.len() as u64
}

pub fn host(slowest: &SlowSample, spikes: &SegmentSpikes, checks: &Checks) -> Option<String> {
    let span = span_of(slowest);
    let needed = slowest.io.latency.scaled(EXPLAINS);
    let stopped = checks.host.stopped_during(&span);
    // What is watched goes on while iodyno is stopped.
    if stopped >= needed && spikes.segment.action != SegmentKind::Watch {
        return Some(format!("this host: iodyno was stopped for {}", time(stopped)));
    }
    let waited = spikes.unusual_core_wait(slowest);
    if waited >= needed {
        return Some(format!("this host: the load's thread waited {} for a core", time(waited)));
    }
    let during = checks.host.contention(&span);
    let before = checks.host.contention(&(span.start - BEFORE..span.start - TICK));
    let stolen = during.stolen - during.covered.scaled(before.share(before.stolen));
    if stolen >= needed.max(LEAST_STOLEN) {
        return Some(format!("this host: the hypervisor took {} from a processor", time(stolen)));
    }
    // The kernel's own threads carry I/O too, and their waits show only in the whole host's.
    let pressure = during.share(during.cpu_pressure);
    let has_risen = pressure >= 0.5 && pressure >= 2.0 * before.share(before.cpu_pressure);
    (has_risen && slowest.io.latency <= LONGEST_TURN)
        .then(|| format!("this host: tasks waited for a core {:.0}% of the time", pressure.min(1.0) * 100.0))
}

fn position(burst: &Burst, spikes: &SegmentSpikes, region_bytes: Bytes) -> Option<String> {
    // A stretch's edges lie somewhere in the parts beside it.
    let edge = region_bytes.0 / MAP_PARTS as u64;
    let stretch_of = |sample: &SlowSample| {
        let near = Region { start: sample.io.offset.saturating_sub(edge), len: 2 * edge + 1 };
        let stretches =
            if sample.io.kind == IoKind::Flush { &[] } else { spikes.stretches_of(sample.stream) };
        stretches.iter().find(|stretch| stretch.region.overlaps(near))
    };
    let inside: Vec<_> = burst.samples.iter().filter_map(stretch_of).collect();
    if inside.len() * 2 <= burst.samples.len() {
        return None;
    }
    Some(format!("they lie in a slow part of the drive, {}", inside[0].region.describe_ends()))
}

fn recording_sync(slowest: &SlowSample, checks: &Checks) -> Option<String> {
    let synced = checks.host.synced_during(&span_of(slowest));
    (synced >= slowest.io.latency.scaled(EXPLAINS))
        .then(|| "iodyno was syncing the recording, which is on this drive".into())
}

fn own_flush_or_trim(slowest: &SlowSample, spikes: &SegmentSpikes) -> Option<String> {
    if can_hold_up_others(slowest.io.kind) {
        return None;
    }
    let needed = slowest.io.latency.scaled(EXPLAINS);
    let ours = spikes
        .flushes_and_trims
        .iter()
        .find(|ours| overlap(&(ours.sent..ours.end()), &span_of(slowest)) >= needed)?;
    Some(format!("a {} of this load took {}", ours.kind.name(), time(ours.end() - ours.sent)))
}
