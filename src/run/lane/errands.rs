//! Admin work on the drive: purging it, and changing its settings.

use super::Lane;
use crate::nvme::{Feature, Nvme};
use crate::record::{Control, EventKind, Finding, Record, Stop};
use crate::sys::{Block, usage};
use crate::target::{PurgeMethod, Settings};
use anyhow::{Context, Result, anyhow, bail, ensure};

pub enum Errand {
    Purged(Result<(PurgeMethod, Option<String>)>),
    PowerState(u8, Result<()>),
    CacheOff(Result<&'static str>),
    CacheBack(Result<(), String>),
}

/// The drive's volatile write cache, which a plan may want off.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Cache {
    #[default]
    AsFound,
    /// No step begins until this is over.
    Changing,
    Off,
    /// With the reason.
    LeftOn(String),
}

impl Lane {
    /// On a thread, since a drive can take minutes over it.
    fn send_on_errand(&mut self, work: impl FnOnce() -> Errand + Send + 'static) {
        let ((done, result), owner) = (std::sync::mpsc::channel(), std::thread::current());
        self.errands.push(result);
        let spawned = std::thread::Builder::new().spawn(move || {
            let _ = done.send(work());
            owner.unpark();
        });
        spawned.map(drop).unwrap_or_else(|error| self.fail(format!("cannot start a thread: {error}")));
    }

    pub(super) fn take_errands(&mut self) {
        let mut done = Vec::new();
        self.errands.retain(|errand| errand.try_recv().map(|result| done.push(result)).is_err());
        done.into_iter().for_each(|errand| self.errand_done(errand));
    }

    fn errand_done(&mut self, errand: Errand) {
        match errand {
            Errand::Purged(Ok((method, why_not))) => {
                self.ledger.forget();
                self.parts.bench.has_holes = self.parts.target.has_holes();
                let finding = Finding::new("purge", method.describe())
                    .with("method", method)
                    .with("true_purge", why_not.is_none());
                self.emit(Record::Finding(Box::new(finding)));
                why_not.into_iter().for_each(|why| {
                    self.depart("no_true_purge", format!("no true purge, since {why}: {}", method.describe()))
                });
                self.halt(Stop::Finished);
            }
            Errand::CacheOff(Ok(what)) => {
                self.cache = Cache::Off;
                self.emit(Record::Finding(Box::new(Finding::new("write_cache", what))));
                self.parts.poller.iter().for_each(|poller| poller.read_now(true));
            }
            Errand::CacheOff(Err(why)) => {
                self.cache = Cache::LeftOn(why.to_string());
                self.set_write_cache();
            }
            Errand::CacheBack(restored) => {
                self.cache = Cache::AsFound;
                restored.unwrap_or_else(|failure| self.event(EventKind::Error, failure));
                self.parts.poller.iter().for_each(|poller| poller.read_now(true));
            }
            Errand::Purged(Err(error)) => self.fail(format!("{error:#}")),
            Errand::PowerState(state, Ok(())) => {
                self.power_state = Some(state);
                self.note(format!("power state {state} was set"));
                self.parts.poller.iter().for_each(|poller| poller.read_now(true));
                match self.status.control {
                    Control::Plan => {
                        self.depart("power_state", "the operator changed the power state".into())
                    }
                    Control::Hand | Control::Taken => {
                        self.restart_hand().unwrap_or_else(|error| self.fail(format!("{error:#}")))
                    }
                    _ => {}
                }
            }
            Errand::PowerState(state, Err(error)) => {
                self.event(EventKind::Warning, format!("power state {state} was not set: {error}"))
            }
        }
    }

    pub(super) fn depart(&mut self, code: &str, message: String) {
        self.parts.pilot.iter_mut().for_each(|pilot| pilot.depart(Finding::departure(code, &message)));
    }

    pub(super) fn purge(&mut self) {
        let (purge, region) = (self.parts.target.purge(), self.parts.target.info.region);
        match self.parts.engine.simulated_ssd() {
            Some(ssd) => {
                ssd.purge(region);
                self.errand_done(Errand::Purged(purge.and_then(|purge| purge.run())));
            }
            None => self.send_on_errand(|| Errand::Purged(purge.and_then(|purge| purge.run()))),
        }
    }

    /// Turns the cache off for the plans that ask, and back afterwards. This falls between two steps.
    pub(super) fn set_write_cache(&mut self) {
        let wanted =
            self.block().is_some_and(|block| block.write_cache_off) && self.parts.target.model().is_none();
        let settings = self.settings.clone();
        match (wanted, &self.cache) {
            (true, Cache::AsFound) => match self.writable_namespace() {
                Ok(drive) => {
                    self.cache = Cache::Changing;
                    self.send_on_errand(move || Errand::CacheOff(turn_cache_off(&settings, &drive)));
                }
                Err(why) => self.errand_done(Errand::CacheOff(Err(why))),
            },
            (true, Cache::LeftOn(why)) => {
                self.depart("write_cache_on", format!("the write cache was left as it was, since {why}"))
            }
            // A change that failed may have taken effect all the same.
            (false, Cache::Off | Cache::LeftOn(_)) => {
                self.cache = Cache::Changing;
                self.send_on_errand(move || Errand::CacheBack(settings.restore(Feature::WriteCache)));
            }
            _ => {}
        }
    }

    fn writable_namespace(&self) -> Result<Block> {
        let target = &self.parts.target;
        let drive = target.block().filter(|block| block.is_nvme());
        let drive = drive.context("the target is not a whole NVMe namespace")?;
        ensure!(target.is_writable(), "writing to the drive was not allowed");
        Ok(drive.clone())
    }

    fn nvme_drive(&self) -> Option<&Block> {
        if let [drive] = self.parts.target.stack.drives.as_slice() {
            Some(drive).filter(|drive| drive.is_nvme())
        } else {
            None
        }
    }

    /// Checks a power state, and says who else it would slow.
    pub fn weigh_power_state(&self, state: u8) -> Result<Option<String>> {
        let states = self.parts.vitals.info(0).map_or(&[][..], |info| &info.power_states);
        ensure!(
            self.has_own_clock() || self.nvme_drive().is_some(),
            "{} is not on one NVMe drive, so it has no power state",
            self.parts.target.info.name
        );
        ensure!(
            !states.is_empty(),
            "the drive's power states are unknown; that needs root, nvme-cli and telemetry"
        );
        match states.get(usize::from(state)) {
            None => bail!("the drive has power states 0 to {}", states.len() - 1),
            Some(known) => ensure!(
                known.operational,
                "power state {state} does no I/O; the drive would leave it at once"
            ),
        }
        let namespaces = self.nvme_drive().into_iter().flat_map(|drive| {
            Block::all().into_iter().filter(|other| other.controllers() == drive.controllers())
        });
        let uses: Vec<String> = namespaces.flat_map(|namespace| usage::of_device(&namespace)).collect();
        Ok((!uses.is_empty()).then(|| {
            format!("The drive is in use ({}), and its power state slows all of that too.", uses.join("; "))
        }))
    }

    pub fn set_power_state(&mut self, state: u8) {
        if let Some(ssd) = self.parts.engine.simulated_ssd() {
            ssd.set_power_state(state);
            self.errand_done(Errand::PowerState(state, Ok(())));
        } else if let Some((drive, settings)) = self.nvme_drive().cloned().zip(Some(self.settings.clone())) {
            self.send_on_errand(move || {
                Errand::PowerState(state, settings.change(&drive, Feature::PowerState, state.into()))
            });
        }
    }
}

fn turn_cache_off(settings: &Settings, drive: &Block) -> Result<&'static str> {
    if !Nvme(drive.node()).identity().map_err(|failure| anyhow!("nvme-cli {failure}"))?.has_write_cache {
        return Ok("the drive has no volatile write cache");
    }
    settings.change(drive, Feature::WriteCache, 0)?;
    Ok("the volatile write cache was off for the test")
}
