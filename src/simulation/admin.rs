//! The faulty drive's controller, sensors and purge. Each takes its time to answer.

use super::drive::FaultyDrive;
use super::scenario::{TargetSpec, Thermometer};
use crate::health::Checkup;
use crate::nvme::Feature;
use crate::nvme::pages::{ErrorEntry, PowerState, SmartLog};
use crate::record::{DriveHealth, DriveInfo, GaugeSources, TemperatureReading};
use crate::target::{AdminCommand, AdminReply, ControllerAdmin, Purge, PurgeMethod, Purged, Purger};
use crate::telemetry::{DriveReading, DriveSensors, ReadingExtent, ReadingTicket};
use crate::units::{Celsius, Nanos};
use anyhow::{Result, anyhow};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

pub type SharedDrive = Rc<RefCell<FaultyDrive>>;

/// What the namespaces of the one controller share.
#[derive(Clone)]
pub struct Hardware {
    pub clock: Rc<Cell<Nanos>>,
    pub delay: Nanos,
    pub cache_is_on: Rc<Cell<bool>>,
    pub power_state: Rc<Cell<u32>>,
}

impl Hardware {
    fn answer_time(&self) -> Nanos {
        self.clock.get() + self.delay
    }
}

pub struct SlowAdmin {
    hardware: Hardware,
    /// Changes take effect, and then are reported to have failed, as one that timed out may.
    changes_fail: bool,
    under_way: Option<(Nanos, AdminCommand)>,
}

impl SlowAdmin {
    pub fn new(hardware: Hardware, changes_fail: bool) -> Self {
        Self { hardware, changes_fail, under_way: None }
    }
}

impl ControllerAdmin for SlowAdmin {
    fn send(&mut self, command: AdminCommand) {
        assert!(self.under_way.is_none(), "two commands at once");
        self.under_way = Some((self.hardware.answer_time(), command));
    }

    fn poll(&mut self) -> Option<AdminReply> {
        let Hardware { clock, cache_is_on, power_state, .. } = &self.hardware;
        let (_, command) = self.under_way.take_if(|(at, _)| *at <= clock.get())?;
        let (feature, value) = match command {
            AdminCommand::Read(Feature::WriteCache) => return Some(Ok(Some(cache_is_on.get().into()))),
            AdminCommand::Read(_) => return Some(Ok(Some(power_state.get()))),
            AdminCommand::Change { feature, value, .. } => (feature, value),
            AdminCommand::Restore { feature, original } => (feature, original),
        };
        if feature == Feature::WriteCache {
            cache_is_on.set(value == 1);
        } else {
            power_state.set(value);
        }
        let fails = self.changes_fail && matches!(command, AdminCommand::Change { .. });
        Some(if fails { Err(anyhow!("it timed out")) } else { Ok(Some(value)) })
    }

    fn command_line(&self, _: Feature, _: u32) -> String {
        String::new()
    }
}

pub const POWER_STATES: [PowerState; 4] = {
    let working = PowerState { rated_w: None, operational: true, exit_latency_us: 0 };
    [working, working, working, PowerState { operational: false, ..working }]
};

pub struct SlowSensors {
    hardware: Hardware,
    drive: SharedDrive,
    spec: TargetSpec,
    interval: Option<Nanos>,
    read_at: Nanos,
    errors_told: u64,
    has_lied: bool,
    /// Each is read when it is asked for, and given later.
    readings: VecDeque<(Nanos, DriveReading)>,
}

impl SlowSensors {
    pub fn new(hardware: Hardware, drive: SharedDrive, spec: TargetSpec) -> Self {
        let info = Box::new(DriveInfo { power_states: POWER_STATES.into(), ..DriveInfo::default() });
        let readings = [(Nanos::ZERO, DriveReading::Info { drive: 0, info })].into();
        Self {
            hardware,
            drive,
            spec,
            interval: None,
            read_at: Nanos::ZERO,
            errors_told: 0,
            has_lied: false,
            readings,
        }
    }

    fn read(&mut self) {
        let now = self.hardware.clock.get();
        self.read_at = now;
        let is_hot = match self.spec.thermometer {
            Thermometer::Cool => false,
            Thermometer::FalseOnce(from) => now >= from && !std::mem::replace(&mut self.has_lied, true),
            Thermometer::HotFrom(from) => now >= from,
        };
        let sensor = TemperatureReading {
            name: "Composite".into(),
            temperature_c: Celsius(if is_hot { 84.0 } else { 40.0 }),
            warning_c: Some(Celsius(70.0)),
            critical_c: Some(Celsius(80.0)),
        };
        let media_errors = self.drive.borrow().media_errors;
        let health = DriveHealth {
            sensors: vec![sensor],
            smart: self.spec.has_smart.then(|| SmartLog { media_errors, ..SmartLog::default() }),
            power_state: Some(self.hardware.power_state.get() as u8),
            ..DriveHealth::default()
        };
        let at = self.hardware.answer_time();
        let sources = GaugeSources::default();
        let reading = DriveReading::Health {
            healths: vec![health],
            sources,
            smart_failure: None,
            power_span: Nanos::ZERO,
        };
        self.readings.push_back((at, reading));
        while self.spec.has_smart && self.errors_told < media_errors {
            self.errors_told += 1;
            let entry = ErrorEntry {
                number: self.errors_told,
                queue: 1,
                status: 0x281,
                lba: Some(8),
                namespace: None,
            };
            self.readings.push_back((at, DriveReading::Errors { drive: 0, count: 1, entries: vec![entry] }));
        }
    }
}

impl DriveSensors for SlowSensors {
    fn read_every(&mut self, interval: Option<Nanos>) {
        self.interval = interval;
    }

    fn read_now(&mut self, ticket: ReadingTicket, extent: ReadingExtent) {
        self.read();
        if extent == ReadingExtent::Logs && self.spec.has_smart {
            let smart = SmartLog { media_errors: self.drive.borrow().media_errors, ..SmartLog::default() };
            let checkups = vec![Checkup::of_simulated(DriveInfo::default(), smart)];
            self.readings.push_back((self.hardware.answer_time(), DriveReading::Checkups(checkups)));
        }
        self.readings.push_back((self.hardware.answer_time(), DriveReading::Answered(ticket)));
    }

    fn poll(&mut self, _: Nanos) -> Option<DriveReading> {
        let now = self.hardware.clock.get();
        if self.interval.is_some_and(|interval| now >= self.read_at + interval) {
            self.read();
        }
        self.readings.pop_front_if(|(at, _)| *at <= now).map(|(_, reading)| reading)
    }
}

pub struct SlowPurger {
    hardware: Hardware,
    drive: SharedDrive,
    refuses_format: bool,
    done_at: Option<Nanos>,
}

impl SlowPurger {
    pub fn new(hardware: Hardware, drive: SharedDrive, refuses_format: bool) -> Self {
        Self { hardware, drive, refuses_format, done_at: None }
    }
}

impl Purger for SlowPurger {
    fn start(&mut self, purge: Purge) {
        self.drive
            .borrow_mut()
            .purge(purge.region().start as usize / 512..purge.region().end() as usize / 512);
        self.done_at = Some(self.hardware.answer_time());
    }

    fn poll(&mut self) -> Option<Result<Purged>> {
        self.done_at.take_if(|at| *at <= self.hardware.clock.get())?;
        if self.refuses_format {
            return Some(Ok(Purged {
                method: PurgeMethod::Discard,
                shortfall: Some("it was refused".into()),
            }));
        }
        Some(Ok(Purged { method: PurgeMethod::Format, shortfall: None }))
    }
}
