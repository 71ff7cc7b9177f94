//! Begins a lane's segments, in the order that the plan or the operator gives.

use super::errands::Cache;
use super::{Lane, Open, Owner, Task};
use crate::engine::Order;
use crate::load::Stream;
use crate::plan::{self, Measured, Step};
use crate::record::{Action, Control, Goal, Place, Record, Segment, Stop};
use crate::steady::Rule;
use crate::units::Nanos;
use anyhow::Result;
use std::sync::Arc;

/// What a segment is for, besides its load.
#[derive(Default)]
struct Role {
    place: Option<Place>,
    period: Option<Nanos>,
    resume: Vec<u64>,
}

impl Lane {
    fn order(&self, streams: &[Stream], duration: Option<Nanos>, resume: Vec<u64>) -> Result<Order> {
        let target = &self.parts.target;
        let with_handle =
            |stream: &Stream| Ok((stream.clone(), target.handle(stream.writes(), stream.buffered)?));
        Ok(Order {
            segment: self.segments,
            streams: streams.iter().map(with_handle).collect::<Result<_>>()?,
            geometry: target.geometry(),
            duration,
            resume,
            rewind: streams.iter().any(|stream| stream.amount.is_some()),
            seed: self.parts.seed,
            ledger: Arc::new(self.ledger.clone()),
        })
    }

    /// Starts a segment. One that is running is replaced at that instant, without draining.
    fn begin(&mut self, step: &Step, owner: Owner, role: Role) -> Result<()> {
        let left = self
            .status
            .deadline
            .map(|deadline| deadline - self.now())
            .or(self.parts.duration)
            .filter(|_| self.finale.is_none());
        let duration = step.duration.into_iter().chain(left).min();
        if step.streams.iter().any(|stream| stream.writes() && !stream.verify) {
            self.ledger.forget();
        }
        let watched = [Stream::default()];
        let streams = if step.action == Action::Watch { &watched } else { step.streams.as_slice() };
        // A warm-up is ended by the load that follows it, so that the queue never empties between them.
        let order = self.order(streams, duration.filter(|_| step.action != Action::Warmup), role.resume)?;
        let audit = self.open_audit();
        let started = self.parts.engine.start(&order)?;
        if let Some((id, _)) = self.active() {
            self.open.entry(id).and_modify(|open| {
                open.halted = Some((Stop::Changed, started.at));
                open.audit.cut(&audit);
            });
            self.book.page(id).into_iter().for_each(|page| page.cut = Some(started.at));
        }
        self.status.deadline = self.status.deadline.or(self.parts.duration.map(|whole| started.at + whole));
        let geometry = self.parts.target.geometry();
        let label = match self.power_state.filter(|_| owner == Owner::Hand) {
            Some(state) => format!("PS{state}"),
            None => step.label(),
        };
        let segment = Segment {
            id: self.segments,
            start: started.at,
            action: step.action,
            label,
            streams: step.streams.clone(),
            rule: Rule { min_fills: if step.writes() { step.rule.min_fills } else { 0.0 }, ..step.rule },
            goal: if owner == Owner::Hand {
                Goal { steady: step.until_steady, ..Goal::default() }
            } else {
                step.goal(&geometry)
            },
            place: role.place,
        };
        let region = crate::load::written_region(&step.streams, &geometry);
        self.book.open(segment.clone(), started.workers, role.period, region);
        let (until, last) = (duration.map(|time| started.at + time), left.is_some() && duration == left);
        let (until_steady, max_backlog) = (step.until_steady, step.max_backlog);
        self.open
            .insert(segment.id, Open { owner, halted: None, until, last, until_steady, max_backlog, audit });
        if !step.streams.is_empty() {
            self.status.dials.clone_from(&step.streams);
        }
        self.verified |= step.streams.iter().any(|stream| stream.verify);
        (self.segments, self.moved) =
            (self.segments + 1, self.moved.max(if self.stalled { Nanos::ZERO } else { started.at }));
        self.emit(Record::Begin(segment));
        self.sense(true);
        Ok(())
    }

    fn begin_or_fail(&mut self, step: &Step, owner: Owner, role: Role) {
        if let Err(error) = self.begin(step, owner, role) {
            self.fail(format!("{error:#}"));
        }
    }

    pub(super) fn begin_hand(&mut self) -> Result<()> {
        let step = Step {
            until_steady: self.parts.hand.until_steady && self.parts.pilot.is_none(),
            ..self.parts.hand.clone()
        };
        self.begin(&step, Owner::Hand, Role::default())
    }

    /// Starts the plan's step, or what is left of it.
    pub(super) fn begin_task(&mut self, warmed: bool) {
        let Some(Task { assignment, result, resume, .. }) = &self.task else { return };
        let (mut step, done) = (assignment.step.clone(), result.totals.span);
        let mut role =
            Role { place: Some(assignment.place.clone()), period: assignment.period, resume: resume.clone() };
        if let Some(warmup) = step.warmup.filter(|_| !warmed && done == Nanos::ZERO) {
            step.streams.iter_mut().for_each(|stream| (stream.amount, stream.duration) = (None, None));
            let label = Some(format!("warm-up for {}", step.label.as_deref().unwrap_or("the next step")));
            let mut warm = Step::new(Action::Warmup, step.streams, step.rule);
            (warm.label, warm.duration, role.period) = (label, Some(warmup), None);
            return self.begin_or_fail(&warm, Owner::Nobody, role);
        }
        for time in step.streams.iter_mut().map(|stream| &mut stream.duration).chain([&mut step.duration]) {
            *time = time.map(|time| time - done);
        }
        self.begin_or_fail(&step, Owner::Task, role);
        if step.action == Action::Purge {
            self.purge();
        }
    }

    /// Tells the running segment to end. It closes once its I/Os are in.
    pub(super) fn halt(&mut self, stop: Stop) {
        let Some((id, _)) = self.active() else { return };
        let now = self.now();
        self.open.entry(id).and_modify(|open| open.halted = Some((stop, now)));
        match self.book.page(id) {
            Some(page) if !page.has_workers() => page.cut = Some(now.max(page.segment.start)),
            _ => drop(self.order(&[], None, Vec::new()).and_then(|order| self.parts.engine.start(&order))),
        }
    }

    /// Starts whatever comes next, once all before it has closed.
    pub(super) fn go_on(&mut self) {
        while self.open.is_empty() && !self.is_over() {
            let rule = self.parts.hand.rule;
            if self.cache == Cache::Changing && self.finale.is_none() {
                return;
            } else if self.task.as_ref().is_some_and(|task| task.over) && self.read_back.is_none() {
                self.finish_task();
            } else if let Some(stream) = self.read_back.take_if(|_| !self.status.paused) {
                let mut step = Step::new(Action::Load, vec![stream], rule);
                step.label = Some("read back".into());
                self.begin_or_fail(&step, Owner::ReadBack, Role::default());
            } else if self.finale.is_some() {
                self.conclude();
            } else if self.status.deadline.is_some_and(|deadline| self.now() >= deadline) {
                self.end(Stop::Finished, "its duration is over");
            } else if self.status.paused {
                self.begin_or_fail(
                    &Step::new(Action::Pause, Vec::new(), rule),
                    Owner::Nobody,
                    Role::default(),
                );
            } else if self.status.control != Control::Plan {
                self.begin_hand().unwrap_or_else(|error| self.fail(format!("{error:#}")));
            } else if self.task.is_some() {
                self.begin_task(false);
            } else if !self.take_task() {
                self.end(Stop::Finished, "the plan is done");
            }
        }
    }

    fn refresh_record(&mut self) {
        let vitals = &self.parts.vitals;
        (self.record.new_media_errors, self.record.critical_warning) =
            (vitals.new_media_errors(), vitals.warnings_seen);
        self.record.damage = self.faults.damage();
    }

    fn take_task(&mut self) -> bool {
        self.refresh_record();
        let Some(pilot) = &mut self.parts.pilot else { return false };
        let next = pilot.next(&self.record);
        self.status.progress = pilot.progress();
        let new_task = |assignment: plan::Assignment| Task {
            result: Measured::new(assignment.step.clone()),
            assignment,
            resume: Vec::new(),
            over: false,
            leave_sweep: false,
        };
        self.task = next.map(new_task);
        if self.task.is_some() {
            self.set_write_cache();
        }
        self.task.is_some()
    }

    fn finish_task(&mut self) {
        self.refresh_record();
        let Some((task, pilot)) = self.task.take().zip(self.parts.pilot.as_mut()) else { return };
        // A step that the end of the run cut short still counts for what it measured, but decides nothing.
        let cut = self.finale.as_ref().filter(|_| task.result.stop.is_abrupt());
        match cut {
            Some(finale) => pilot.abandon(Some(task.result), &finale.reason, &self.record),
            None => pilot.finish(task.result, task.leave_sweep, &self.record),
        }
    }

    fn conclude(&mut self) {
        self.refresh_record();
        let Some(finale) = self.finale.clone() else { return };
        if let Some(pilot) = &mut self.parts.pilot {
            pilot.abandon(
                self.task.take().map(|task| Measured { stop: Stop::Stopped, ..task.result }),
                &finale.reason,
                &self.record,
            );
        }
        let stated = self
            .parts
            .pilot
            .as_ref()
            .is_some_and(|pilot| pilot.verified_bytes_stated() == Some(self.record.verified_bytes));
        let findings =
            [self.faults.finding(), (self.verified && !stated).then(|| plan::integrity(&self.record))];
        findings.into_iter().flatten().for_each(|finding| self.emit(Record::Finding(Box::new(finding))));
        self.status.control = if finale.stop == Stop::Failed { Control::Failed } else { Control::Done };
        (self.status.paused, self.status.progress) = (false, None);
        self.settings.close();
        self.readings_at_end = self.parts.vitals.readings;
        self.sense(true);
    }
}
