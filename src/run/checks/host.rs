//! What the host did to the load over the last two minutes.

use super::traffic::MEMORY;
use crate::telemetry::HostContention;
use crate::units::Nanos;
use std::collections::VecDeque;
use std::ops::Range;

pub fn overlap(a: &Range<Nanos>, b: &Range<Nanos>) -> Nanos {
    a.end.min(b.end) - a.start.max(b.start)
}

/// Sums over the readings that touch some span.
#[derive(Clone, Copy, Debug, Default)]
pub struct Contention {
    pub covered: Nanos,
    pub cpu_pressure: Nanos,
    pub stolen: Nanos,
}

impl Contention {
    pub fn share(&self, time: Nanos) -> f64 {
        time.as_secs() / self.covered.as_secs().max(1e-9)
    }
}

#[derive(Default)]
pub struct HostLog {
    readings: VecDeque<HostContention>,
    stops: VecDeque<Range<Nanos>>,
    /// When the recording was being synced to the drive under test.
    syncs: VecDeque<Range<Nanos>>,
}

impl HostLog {
    pub fn add_reading(&mut self, reading: HostContention) {
        while self.readings.pop_front_if(|old| old.span.end + MEMORY < reading.span.end).is_some() {}
        self.readings.push_back(reading);
    }

    pub fn add_stop(&mut self, stop: Range<Nanos>) {
        while self.stops.pop_front_if(|old| old.end + MEMORY < stop.start).is_some() {}
        self.stops.push_back(stop);
    }

    pub fn add_sync(&mut self, sync: Range<Nanos>) {
        while self.syncs.pop_front_if(|old| old.end + MEMORY < sync.start).is_some() {}
        self.syncs.push_back(sync);
    }

    pub fn synced_during(&self, span: &Range<Nanos>) -> Nanos {
        Nanos(self.syncs.iter().map(|sync| overlap(sync, span).0).sum())
    }

    pub fn stopped_during(&self, span: &Range<Nanos>) -> Nanos {
        Nanos(self.stops.iter().map(|stop| overlap(stop, span).0).sum())
    }

    pub fn contention(&self, span: &Range<Nanos>) -> Contention {
        let mut sum = Contention::default();
        let first = self.readings.partition_point(|reading| reading.span.end <= span.start);
        for reading in self.readings.range(first..).take_while(|reading| reading.span.start < span.end) {
            sum.covered += reading.span.end - reading.span.start;
            sum.cpu_pressure += reading.cpu_pressure;
            sum.stolen += reading.stolen;
        }
        sum
    }
}
