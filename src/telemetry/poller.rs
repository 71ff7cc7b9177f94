//! Reads the drives under a target, on a thread and on a schedule.

use super::drive::Probe;
use super::{Outlet, Reading};
use crate::record::{Health, Source, Sources};
use crate::sys::Block;
use crate::units::Nanos;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Request {
    Every(Option<Nanos>),
    Now,
    /// A setting has changed.
    Everything,
}

/// Reads the drives under one target. Its thread ends when this is dropped.
pub struct DrivePoller(Sender<Request>);

impl DrivePoller {
    /// It reads nothing until it is told to.
    pub fn start(target: usize, drives: Vec<Block>, outlet: Outlet) -> std::io::Result<Self> {
        let (requests, inbox) = channel();
        std::thread::Builder::new().name("iodyno-drive".into()).spawn(move || {
            let (mut probes, mut interval, mut last) = (Vec::new(), None::<Nanos>, Instant::now());
            loop {
                let wait = interval
                    .map_or(Duration::MAX, |every| Duration::from(every).saturating_sub(last.elapsed()));
                let first = match inbox.recv_timeout(wait) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    received => received.unwrap_or(Request::Now),
                };
                // Requests that piled up behind a slow reading are answered by one.
                let pending: Vec<Request> = [first].into_iter().chain(inbox.try_iter()).collect();
                interval = pending.iter().fold(interval, |kept, request| {
                    if let Request::Every(new) = request { *new } else { kept }
                });
                if pending.iter().all(|request| matches!(request, Request::Every(_))) {
                    continue;
                }
                last = Instant::now();
                if probes.is_empty() {
                    probes.extend(drives.iter().cloned().map(Probe::new));
                    // nvme-cli may be slow, and a temperature need not wait for it.
                    let healths: Vec<_> = probes
                        .iter()
                        .map(|probe| Health { sensors: probe.hwmon(), ..Health::default() })
                        .collect();
                    if healths.iter().any(|health| health.temperature().is_some()) {
                        let sources =
                            Sources { temperature: Source::From("hwmon".into()), ..Sources::default() };
                        outlet(Reading::Drives { target, healths, sources });
                    }
                }
                poll(target, &mut probes, pending.contains(&Request::Everything), &outlet);
            }
        })?;
        Ok(Self(requests))
    }

    pub fn every(&self, interval: Option<Nanos>) {
        let _ = self.0.send(Request::Every(interval));
    }

    pub fn read_now(&self, settings_changed: bool) {
        let _ = self.0.send(if settings_changed { Request::Everything } else { Request::Now });
    }
}

fn poll(target: usize, probes: &mut [Probe], everything: bool, outlet: &Outlet) {
    let report = |probes: &mut [Probe]| {
        let healths: Vec<Health> = probes.iter_mut().map(Probe::read).collect();
        let each: Vec<Sources> =
            probes.iter().zip(&healths).map(|(probe, health)| probe.sources(health)).collect();
        let pick = |of: fn(&Sources) -> &Source, found: bool| {
            let sources = || each.iter().map(of);
            sources()
                .find(|source| source.name().is_some() == found)
                .or(sources().next())
                .cloned()
                .unwrap_or_default()
        };
        // One temperature is worth having, but power is known only if every drive measures it.
        let sources = Sources {
            temperature: pick(|s| &s.temperature, true),
            power: pick(|s| &s.power, false),
            smart: pick(|s| &s.smart, true),
        };
        outlet(Reading::Drives { target, healths, sources });
    };
    report(probes);
    let mut learned = false;
    for (drive, probe) in probes.iter_mut().enumerate() {
        learned |= probe.learn(everything);
        outlet(Reading::Info { target, drive, info: Box::new(probe.info.clone()) });
    }
    if learned {
        report(probes);
    }
}
