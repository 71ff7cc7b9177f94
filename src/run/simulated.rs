//! A simulated SSD's engine, sensors, settings and purge, behind the same traits as a real drive's.

use super::target_run::DriveInterfaces;
use crate::engine::{Engine, Simulator, SsdModel};
use crate::health::Checkup;
use crate::nvme::Feature;
use crate::record::{GaugeSource, GaugeSources};
use crate::target::{
    AdminCommand, AdminReply, Controller, ControllerAdmin, Purge, PurgeMethod, Purged, Purger, SsdDesign,
};
use crate::telemetry::{DriveReading, DriveSensors, ReadingExtent, ReadingTicket};
use crate::units::Nanos;
use anyhow::Result;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

type SharedSsd = Rc<RefCell<SsdModel>>;

/// Its clock stands at `start`.
pub fn ssd(design: SsdDesign, seed: u64, start: Nanos) -> DriveInterfaces {
    let ssd = Rc::new(RefCell::new(SsdModel::new(design, seed)));
    let mut engine = Simulator::new(ssd.clone());
    engine.collect(start, &mut Vec::new());
    let admin = SimulatedAdmin { ssd: ssd.clone(), reply: None };
    DriveInterfaces {
        engine: Box::new(engine),
        sensors: Some(Box::new(SimulatedSensors::new(ssd.clone()))),
        controller: Some(Rc::new(RefCell::new(Controller::new(Box::new(admin))))),
        is_namespace: true,
        purger: Box::new(SimulatedPurger { ssd, is_done: false }),
        counters: None,
    }
}

struct SimulatedSensors {
    ssd: SharedSsd,
    interval: Option<Nanos>,
    read_at: Option<Nanos>,
    is_due: bool,
    are_logs_due: bool,
    ticket: ReadingTicket,
    readings: VecDeque<DriveReading>,
}

impl SimulatedSensors {
    fn new(ssd: SharedSsd) -> Self {
        Self {
            ssd,
            interval: None,
            read_at: None,
            is_due: false,
            are_logs_due: false,
            ticket: 0,
            readings: VecDeque::new(),
        }
    }

    fn read(&mut self, now: Nanos) {
        if self.read_at.is_none() {
            self.readings
                .push_back(DriveReading::Info { drive: 0, info: Box::new(self.ssd.borrow().info()) });
        }
        let health = self.ssd.borrow_mut().health();
        if std::mem::take(&mut self.are_logs_due) {
            let checkup =
                Checkup::of_simulated(self.ssd.borrow().info(), health.smart.clone().unwrap_or_default());
            self.readings.push_back(DriveReading::Checkups(vec![checkup]));
        }
        let source = GaugeSource::From("simulated".into());
        self.readings.push_back(DriveReading::Health {
            healths: vec![health],
            sources: GaugeSources { temperature: source.clone(), power: source.clone(), smart: source },
            smart_failure: None,
            // Its meter gives the mean since the last reading.
            power_span: now - self.read_at.unwrap_or_default(),
        });
        self.readings.push_back(DriveReading::Answered(self.ticket));
        self.read_at = Some(now);
    }
}

impl DriveSensors for SimulatedSensors {
    fn read_every(&mut self, interval: Option<Nanos>) {
        self.interval = interval;
    }

    fn read_now(&mut self, ticket: ReadingTicket, extent: ReadingExtent) {
        self.are_logs_due |= extent == ReadingExtent::Logs;
        self.ticket = ticket;
        self.is_due = true;
    }

    fn segment_ends(&mut self) {
        self.is_due |= self.interval.is_some();
    }

    fn poll(&mut self, now: Nanos) -> Option<DriveReading> {
        let next = self.interval.zip(self.read_at).map(|(interval, last)| last.next_multiple(interval));
        if std::mem::take(&mut self.is_due) || next.is_some_and(|next| now >= next) {
            self.read(now);
        }
        self.readings.pop_front()
    }
}

struct SimulatedAdmin {
    ssd: SharedSsd,
    reply: Option<AdminReply>,
}

impl ControllerAdmin for SimulatedAdmin {
    fn send(&mut self, command: AdminCommand) {
        let mut ssd = self.ssd.borrow_mut();
        self.reply = Some(Ok(match command {
            AdminCommand::Read(Feature::PowerState) => Some(ssd.power_state().into()),
            AdminCommand::Change { feature: Feature::PowerState, value, .. }
            | AdminCommand::Restore { feature: Feature::PowerState, original: value } => {
                ssd.set_power_state(value as u8);
                Some(value)
            }
            _ => None,
        }));
    }

    fn poll(&mut self) -> Option<AdminReply> {
        self.reply.take()
    }

    fn command_line(&self, _: Feature, _: u32) -> String {
        "nothing, since the drive is simulated".into()
    }
}

struct SimulatedPurger {
    ssd: SharedSsd,
    is_done: bool,
}

impl Purger for SimulatedPurger {
    fn start(&mut self, purge: Purge) {
        self.ssd.borrow_mut().purge(purge.region());
        self.is_done = true;
    }

    fn poll(&mut self) -> Option<Result<Purged>> {
        std::mem::take(&mut self.is_done)
            .then_some(Ok(Purged { method: PurgeMethod::Simulated, shortfall: None }))
    }
}
