//! When a lane's sensors are read, and where their readings go.

use super::Lane;
use crate::engine::Ssd;
use crate::record::{Action, EventKind, Health, Record, Source, Sources};
use crate::run::Polling;
use crate::stats::{Gauge, Gauges};
use crate::telemetry::Reading;
use crate::units::Nanos;
use std::time::Instant;

/// Reading a sensor wakes a drive, which warms one that would otherwise sleep.
const IDLE_INTERVAL: Nanos = Nanos::secs(10);

impl Lane {
    fn sensor_interval(&self) -> Option<Nanos> {
        let silenced = self.block().is_some_and(|block| block.telemetry_off);
        let action = self.book.pages.last().map(|page| page.segment.action);
        match self.parts.polling {
            _ if silenced && !self.parts.must_poll => None,
            Polling::Off => None,
            Polling::Every(interval) => Some(interval),
            Polling::Usual if matches!(action, None | Some(Action::Pause | Action::Watch)) => {
                Some(IDLE_INTERVAL)
            }
            Polling::Usual => Some(Nanos::SECOND),
        }
    }

    /// Reads the simulator's sensors when they are due. At a `change` of segment, it has real ones read too.
    pub(super) fn sense(&mut self, change: bool) {
        let (interval, now) = (self.sensor_interval(), self.now());
        if let Some(poller) = self.parts.poller.as_ref().filter(|_| change) {
            poller.every(interval.filter(|_| !self.is_over()));
            interval.inspect(|_| poller.read_now(false));
        }
        let Some((interval, ssd)) =
            interval.filter(|_| change || now >= self.next_sense).zip(self.parts.engine.simulated_ssd())
        else {
            return;
        };
        let (health, simulated) = (ssd.health(), Source::From("simulated".into()));
        self.next_sense = now.next_multiple(interval);
        self.parts.vitals.take_info(0, Ssd::info());
        // Its meter gives the mean since the last reading, which at a change is the last segment's.
        self.take_health(
            vec![health],
            Sources { temperature: simulated.clone(), power: simulated.clone(), smart: simulated },
            !change,
        );
    }

    fn add_gauges(&mut self, gauges: &Gauges) {
        self.book.gauges(self.now()).into_iter().for_each(|own| own.merge(gauges));
    }

    fn take_health(&mut self, healths: Vec<Health>, sources: Sources, power_is_ours: bool) {
        let (mut gauges, too_hot) = self.parts.vitals.take_health(self.parts.engine.now(), healths, sources);
        if !power_is_ours {
            gauges.power_w = Gauge::default();
        }
        self.add_gauges(&gauges);
        let adds_load = self.parts.hand.action != Action::Watch || self.parts.must_poll;
        if let Some(reason) = too_hot.filter(|_| self.segments > 0 && self.finale.is_none() && adds_load) {
            self.fail(reason);
        }
    }

    pub fn take_reading(&mut self, reading: &Reading) {
        let now = self.now();
        match reading {
            Reading::Info { drive, info, .. } => self.parts.vitals.take_info(*drive, (**info).clone()),
            Reading::Drives { healths, sources, .. } => {
                // A drive reports the mean of the last second, which must all lie in this segment.
                let settled =
                    self.book.pages.last().is_some_and(|page| now >= page.segment.start + Nanos::SECOND);
                self.take_health(healths.clone(), sources.clone(), settled);
            }
            _ if !self.is_running() => {}
            Reading::Power(watts) => {
                self.parts.vitals.take_power(now, watts);
                watts.iter().for_each(|watts| {
                    self.add_gauges(&Gauges { power_w: Gauge::of(watts.0), ..Gauges::default() })
                });
            }
            Reading::Host(host) => self.add_gauges(&Gauges {
                host_cpu_pct: Gauge::of(host.cpu_pct),
                host_memory_pct: Gauge::of(host.memory_pct),
                io_pressure_pct: host.io_pressure_pct.map(Gauge::of).unwrap_or_default(),
                ..Gauges::default()
            }),
            Reading::Busiest(processes) => self.emit(Record::Busiest(processes.clone())),
        }
    }

    /// Whether a reading that was asked for when the lane ended is still to come.
    pub fn awaits_reading(&self) -> bool {
        let vitals = &self.parts.vitals;
        self.parts.poller.is_some()
            && self.segments > 0
            && (vitals.readings <= self.readings_at_end || !vitals.is_acquainted())
    }

    /// Waits until the deadline for the drive's settings to be back, and records how it was left.
    pub fn leave(&mut self, deadline: Instant) {
        for failure in self.settings.not_restored(deadline) {
            self.event(EventKind::Error, failure);
        }
        self.parts.vitals.record_last();
        self.tell();
    }
}
