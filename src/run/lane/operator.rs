//! What the operator can do to a lane.

use super::Lane;
use crate::load::Stream;
use crate::record::{Action, Control, EventKind, Stop};
use crate::units::Nanos;
use anyhow::{Result, ensure};

impl Lane {
    pub(super) fn note(&mut self, message: impl AsRef<str>) {
        self.event(EventKind::Operator, message);
    }

    /// The load that the dials start from: a plan's step, without its ends.
    pub fn dials(&self) -> Vec<Stream> {
        let shown = self.status.control == Control::Plan && !self.status.dials.is_empty();
        let streams = if shown { &self.status.dials } else { &self.parts.hand.streams };
        streams.iter().map(|stream| Stream { amount: None, duration: None, ..stream.clone() }).collect()
    }

    pub fn ensure_steerable(&self) -> Result<()> {
        ensure!(self.parts.hand.action != Action::Watch, "watching adds no load, so there is none to steer");
        let purging = self.book.pages.last().is_some_and(|page| page.segment.action == Action::Purge);
        ensure!(!purging, "a purge cannot be interrupted; wait for it to end");
        Ok(())
    }

    pub(super) fn restart_hand(&mut self) -> Result<()> {
        let running = self.book.pages.iter().flat_map(|page| &page.segment.streams);
        // What a verified read must find is known only once every earlier write is in.
        if running.chain(&self.parts.hand.streams).any(|stream| stream.verify) && !self.status.paused {
            self.halt(Stop::Changed);
        } else if self.active().is_some() && !self.status.paused && self.finale.is_none() {
            self.begin_hand()?;
        }
        Ok(())
    }

    /// The load has been checked, and has passed the guard.
    pub fn set_load(&mut self, streams: Vec<Stream>) -> Result<()> {
        let (before, control) =
            (std::mem::replace(&mut self.parts.hand.streams, streams), self.status.control);
        if let Err(error) = self.restart_hand() {
            self.parts.hand.streams = before;
            return Err(error);
        }
        self.status.dials.clone_from(&self.parts.hand.streams);
        if control == Control::Plan {
            self.status.control = Control::Taken;
            self.note("the operator took the dials; the plan waits");
            self.depart("operator", "the operator took the dials for a while".into());
        }
        Ok(())
    }

    pub fn hand_back(&mut self) {
        if self.status.control == Control::Taken {
            self.status.control = Control::Plan;
            self.note("the dials were handed back to the plan");
            self.halt(Stop::Changed);
        }
    }

    pub fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.status.paused, paused) != paused {
            self.note(if paused { "paused" } else { "resumed" });
            if self.status.control == Control::Plan {
                self.depart("paused", "the operator paused the plan, which lets the drive recover".into());
            }
            self.halt(Stop::Changed);
        }
    }

    pub fn skip(&mut self, sweep: bool) {
        let Some(task) = self.task.as_mut().filter(|task| !task.over) else { return };
        (task.over, task.leave_sweep, task.result.stop) = (true, sweep, Stop::Skipped);
        let label = task.result.step.label();
        self.note(format!("skipped {}\"{label}\"", if sweep { "the sweep from " } else { "" }));
        if self.status.control == Control::Plan {
            self.halt(Stop::Changed);
        }
    }

    pub fn set_round(&mut self, round: Nanos) -> Result<()> {
        let judged = self
            .book
            .pages
            .last_mut()
            .and_then(|page| page.settling.as_mut())
            .map(|settling| settling.rejudge(round));
        judged.transpose()?.into_iter().for_each(|record| self.emit(record));
        self.parts.hand.rule.round = round;
        self.note(format!("a round is now {round}"));
        Ok(())
    }
}
