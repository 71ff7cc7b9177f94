//! The faulty drive's controller, sensors and purge. Each takes its time to answer.

use super::drive::FaultyDrive;
use crate::nvme::Feature;
use crate::nvme::pages::{PowerState, SmartLog};
use crate::record::{DriveHealth, DriveInfo, GaugeSources};
use crate::target::{AdminCommand, AdminReply, ControllerAdmin, Purge, PurgeMethod, Purged, Purger};
use crate::telemetry::{DriveReading, DriveSensors, ReadingTicket};
use crate::units::Nanos;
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

pub struct SlowSensors {
    hardware: Hardware,
    drive: SharedDrive,
    has_smart: bool,
    /// Each is read when it is asked for, and given later.
    readings: VecDeque<(Nanos, DriveReading)>,
}

impl SlowSensors {
    pub fn new(hardware: Hardware, drive: SharedDrive, has_smart: bool) -> Self {
        let state = PowerState { rated_w: None, operational: true, exit_latency_us: 0 };
        let info = Box::new(DriveInfo { power_states: vec![state; 3], ..DriveInfo::default() });
        Self {
            hardware,
            drive,
            has_smart,
            readings: [(Nanos::ZERO, DriveReading::Info { drive: 0, info })].into(),
        }
    }
}

impl DriveSensors for SlowSensors {
    fn read_every(&mut self, _: Option<Nanos>) {}

    fn read_now(&mut self, ticket: ReadingTicket, _: bool) {
        let smart = SmartLog { media_errors: self.drive.borrow().log.media_errors, ..SmartLog::default() };
        let healths = vec![DriveHealth { smart: self.has_smart.then_some(smart), ..DriveHealth::default() }];
        let at = self.hardware.answer_time();
        self.readings.push_back((
            at,
            DriveReading::Health {
                healths,
                sources: GaugeSources::default(),
                smart_failure: None,
                power_span: Nanos::ZERO,
            },
        ));
        self.readings.push_back((at, DriveReading::Answered(ticket)));
    }

    fn poll(&mut self, _: Nanos) -> Option<DriveReading> {
        let now = self.hardware.clock.get();
        self.readings.pop_front_if(|(at, _)| *at <= now).map(|(_, reading)| reading)
    }
}

pub struct SlowPurger {
    hardware: Hardware,
    drive: SharedDrive,
    done_at: Option<Nanos>,
}

impl SlowPurger {
    pub fn new(hardware: Hardware, drive: SharedDrive) -> Self {
        Self { hardware, drive, done_at: None }
    }
}

impl Purger for SlowPurger {
    fn start(&mut self, purge: Purge) {
        self.drive.borrow_mut().purge(purge.region());
        self.done_at = Some(self.hardware.answer_time());
    }

    fn poll(&mut self) -> Option<Result<Purged>> {
        self.done_at.take_if(|at| *at <= self.hardware.clock.get())?;
        Some(Ok(Purged { method: PurgeMethod::Simulated, shortfall: None }))
    }
}
