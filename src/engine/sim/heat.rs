//! The model's power and temperature, which follow the work, and the throttling that follows them.

use crate::units::{Celsius, Nanos, Watts};

pub const WARNING: Celsius = Celsius(70.0);
pub const CRITICAL: Celsius = Celsius(85.0);
const IDLE: Watts = Watts(2.0);
const AMBIENT: Celsius = Celsius(30.0);
const DEGREES_PER_WATT: f64 = 4.4;
const TIME_CONSTANT_S: f64 = 45.0;

pub struct ThermalModel {
    pub temperature: Celsius,
    pub throttle_count: u64,
    pub throttled: Nanos,
    /// Of work that has not yet been turned into heat.
    pub spent_j: f64,
    updated: Nanos,
    /// Since the meter was last read.
    metered: (f64, Nanos),
}

impl ThermalModel {
    pub fn new() -> Self {
        let temperature = Celsius(AMBIENT.0 + IDLE.0 * DEGREES_PER_WATT);
        Self {
            temperature,
            throttle_count: 0,
            throttled: Nanos::ZERO,
            spent_j: 0.0,
            updated: Nanos::ZERO,
            metered: (0.0, Nanos::ZERO),
        }
    }

    pub fn advance(&mut self, now: Nanos, rated: Watts) {
        let span = now - self.updated;
        if span < Nanos::millis(50) {
            return;
        }
        // Work is charged when it is queued, and a deep queue takes a while to do.
        let worked_j = self.spent_j.min((rated.0 - IDLE.0) * span.as_secs());
        self.spent_j -= worked_j;
        let joules = IDLE.0 * span.as_secs() + worked_j;
        let settles_at = AMBIENT.0 + DEGREES_PER_WATT * joules / span.as_secs();
        let was_hot = self.temperature > WARNING;
        self.temperature.0 +=
            (settles_at - self.temperature.0) * (1.0 - (-span.as_secs() / TIME_CONSTANT_S).exp());
        if self.temperature > WARNING {
            self.throttle_count += u64::from(!was_hot);
            self.throttled += span;
        }
        self.updated = now;
        self.metered.0 += joules;
        self.metered.1 += span;
    }

    /// How many times longer each flash operation takes.
    pub fn slowdown(&self) -> f64 {
        1.0 + 0.25 * (self.temperature.0 - WARNING.0).max(0.0)
    }

    /// The mean since the last reading.
    pub fn read_meter(&mut self) -> Option<Watts> {
        let (joules, span) = std::mem::take(&mut self.metered);
        (span > Nanos::ZERO).then(|| Watts((joules / span.as_secs() * 100.0).round() / 100.0))
    }
}
