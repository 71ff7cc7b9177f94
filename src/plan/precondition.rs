//! `--precondition`: the steps that bring a drive to steady state, put before a load or in place of a plan's own.

use super::{FitContext, Plan, Repetition, Step, StepGroup};
use crate::load::{Pattern, Stream, WorkAmount};
use crate::record::{Departure, Finding, SegmentKind};
use crate::steady::SteadyRule;
use crate::units::{Bytes, Percent};
use anyhow::{Result, ensure};

/// Stands for the plan in the findings of steps that no plan asked for.
const PRECONDITIONING: &str = "precondition";
const DEPTH: u32 = 128;
const MOST_THREADS: u32 = 4;
/// For a capacity that says nothing of the flash behind it.
const USUAL_SPARE: Percent = Percent(15.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precondition {
    Full,
    /// With the drive's spare share, if the user knows it.
    Fast(Option<Percent>),
}

/// Flash comes in powers of two, and a drive keeps what it does not sell as spare.
fn guess_spare(capacity: Bytes) -> Percent {
    let flash = capacity.0.checked_next_power_of_two().unwrap_or(capacity.0);
    let spare = Percent(((flash as f64 / capacity.0 as f64 - 1.0) * 1000.0).round() / 10.0);
    if (5.0..=50.0).contains(&spare.0) { spare } else { USUAL_SPARE }
}

/// Makes the steps for one target.
struct Preconditioner<'a> {
    method: Precondition,
    fit: &'a FitContext,
    rule: SteadyRule,
    buffered: bool,
}

impl<'a> Preconditioner<'a> {
    /// It takes its rounds and its kind of I/O from `like`.
    fn new(method: Precondition, fit: &'a FitContext, like: &Step) -> Self {
        Self { method, fit, rule: like.rule, buffered: like.streams.iter().any(|stream| stream.buffered) }
    }

    fn random_writes(&self) -> Stream {
        Stream {
            read: Percent::NONE,
            block: self.fit.mapping_unit,
            qd: Some(DEPTH),
            threads: self.fit.cores.unwrap_or(1).clamp(1, MOST_THREADS),
            buffered: self.buffered,
            ..Stream::default()
        }
    }

    fn fill(&self) -> Step {
        let Precondition::Fast(given) = self.method else {
            let stream = Stream {
                pattern: Pattern::Sequential,
                block: Bytes::kib(128),
                qd: Some(32),
                threads: 1,
                amount: Some(WorkAmount::Passes(2)),
                ..self.random_writes()
            };
            return Step::new(SegmentKind::Fill, vec![stream], self.rule);
        };
        let spare = given.unwrap_or_else(|| self.fit.geometry.drive.map_or(USUAL_SPARE, guess_spare));
        let stream = Stream {
            once: true,
            spare: Some(spare),
            amount: Some(WorkAmount::Passes(1)),
            ..self.random_writes()
        };
        let label = if given.is_some() { "fast fill" } else { "fast fill, spare guessed" };
        Step { label: Some(label.into()), ..Step::new(SegmentKind::Fill, vec![stream], self.rule) }
    }

    fn settle(&self) -> Step {
        let step = Step::new(SegmentKind::Load, vec![self.random_writes()], self.rule);
        Step { label: Some("settle".into()), until_steady: true, ..step }
    }
}

fn group_of(step: Step, shared: &str) -> StepGroup {
    StepGroup {
        plan: PRECONDITIONING.into(),
        origin: "--precondition".into(),
        steps: vec![step],
        precondition: true,
        shared: Some(shared.into()),
        ..StepGroup::default()
    }
}

impl StepGroup {
    /// Whether it fills the whole region for no other purpose than to prepare the drive.
    fn is_preparing_fill(&self) -> bool {
        let [step] = self.steps.as_slice() else { return false };
        let is_plain = |stream: &Stream| !stream.verify && stream.offset.is_none() && stream.size.is_none();
        let is_plain_fill =
            step.action == SegmentKind::Fill && !step.check_size && step.streams.iter().all(is_plain);
        self.precondition && !self.only_if_unwritten && is_plain_fill
    }

    fn writes_until_steady(&self) -> bool {
        let is_repeated = matches!(self.flow, Repetition::UntilSteady { .. });
        self.steps.iter().any(|step| step.writes() && (is_repeated || step.until_steady))
    }
}

impl Plan {
    /// What goes before the first step of a plan that has no fill of its own. One that writes until it is steady is its own check.
    fn before_load(load: &Step, method: Precondition, fit: &FitContext) -> Vec<StepGroup> {
        let steps = Preconditioner::new(method, fit, load);
        let mut groups = vec![group_of(steps.fill(), "filled")];
        if !(load.until_steady && load.writes()) {
            groups.push(group_of(steps.settle(), "settled"));
        }
        groups
    }

    /// With its own fills done by `method`, or if it has none, with preconditioning before it.
    pub fn preconditioned(&self, method: Precondition, fit: &FitContext) -> Result<Self> {
        let mut plan = self.clone();
        for group in &mut plan.groups {
            group.only_if_asked = false;
        }
        let Some(first) = self.steps().next() else { return Ok(plan) };
        if !self.groups.iter().any(StepGroup::is_preparing_fill) {
            ensure!(
                first.action != SegmentKind::Purge,
                "this plan begins with a purge, which would undo --precondition; leave that flag out"
            );
            plan.groups.splice(0..0, Self::before_load(first, method, fit));
        } else if method != Precondition::Full {
            plan.swap_fills(method, fit);
        }
        Ok(plan)
    }

    fn swap_fills(&mut self, method: Precondition, fit: &FitContext) {
        for index in (0..self.groups.len()).rev() {
            if !self.groups[index].is_preparing_fill() {
                continue;
            }
            let fill = self.groups[index].clone();
            let steps = Preconditioner::new(method, fit, &fill.steps[0]);
            self.groups[index].steps = vec![Step { power_state: fill.steps[0].power_state, ..steps.fill() }];
            let check = self.groups.get(index + 1).filter(|next| next.writes_until_steady());
            // Any way to steady state serves a plan that settles the drive. Another names its fills as its method.
            let departs = !check.is_some_and(|check| check.precondition);
            if check.is_none() {
                let StepGroup { write_cache_off, telemetry_off, .. } = fill;
                let settle = group_of(steps.settle(), "settled");
                let plan = fill.plan.clone();
                self.groups.insert(index + 1, StepGroup { plan, write_cache_off, telemetry_off, ..settle });
            }
            if departs {
                let message =
                    "preconditioned fast: one pass over the flash took the place of the method's own fills";
                for group in self.groups[index..].iter_mut().filter(|group| group.plan == fill.plan) {
                    group.departures.push(Finding::departure(Departure::FastPrecondition, message));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_capacities_give_their_usual_spare_shares() {
        let gigabytes = [(960, 14.5), (1000, 10.0), (1024, 7.4), (3200, 37.4), (122_880, 14.5), (600, 15.0)];
        for (size, spare) in gigabytes {
            assert_eq!(guess_spare(Bytes(size * 1_000_000_000)), Percent(spare), "{size} GB");
        }
        assert_eq!(guess_spare(Bytes::gib(4)), USUAL_SPARE);
    }
}
