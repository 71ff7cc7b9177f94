//! Sensor readings over some stretch of time.

use serde::{Deserialize, Serialize};

/// With no readings it has no value: a gap stays a gap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    pub count: u32,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
}

impl Gauge {
    pub fn of(value: f64) -> Self {
        Self { count: 1, sum: value, min: value, max: value }
    }

    /// As if it had been read so many times.
    pub fn weighted(value: f64, count: u32) -> Self {
        Self { count, sum: value * f64::from(count), ..Self::of(value) }
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / f64::from(self.count))
    }

    pub fn range(&self) -> Option<(f64, f64)> {
        (self.count > 0).then_some((self.min, self.max))
    }

    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            self.count = self.count.saturating_add(other.count);
            self.sum += other.sum;
            self.min = self.min.min(other.min);
            self.max = self.max.max(other.max);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gauges {
    /// IOPS over each half second, whose least shows a stall at any zoom.
    pub iops: Gauge,
    pub temperature_c: Gauge,
    /// Measured power only.
    pub power_w: Gauge,
    pub host_cpu_pct: Gauge,
    pub host_memory_pct: Gauge,
    pub io_pressure_pct: Gauge,
    /// Each reading is over the time since the one before.
    pub write_amplification: Gauge,
}

impl Gauges {
    fn each_mut(&mut self) -> [&mut Gauge; 7] {
        let Self {
            iops,
            temperature_c,
            power_w,
            host_cpu_pct,
            host_memory_pct,
            io_pressure_pct,
            write_amplification,
        } = self;
        [iops, temperature_c, power_w, host_cpu_pct, host_memory_pct, io_pressure_pct, write_amplification]
    }

    pub fn merge(&mut self, other: &Self) {
        let mut other = *other;
        for (mine, theirs) in self.each_mut().into_iter().zip(other.each_mut()) {
            mine.merge(theirs);
        }
    }
}
