//! `--precondition`: the steps that bring a drive to steady state, put before a load or in place of a plan's own.

use super::fills::settles_for;
use super::findings::FindingSpec;
use super::{Condition, FitContext, Plan, Repetition, Step, StepGroup};
use crate::load::{Stream, WorkAmount};
use crate::record::{Departure, SegmentKind};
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

/// `like` is the step whose kind of I/O it takes.
fn random_writes(fit: &FitContext, like: &Step) -> Stream {
    Stream {
        read: Percent::NONE,
        block: fit.mapping_unit,
        qd: Some(DEPTH),
        threads: fit.cores.unwrap_or(1).clamp(1, MOST_THREADS),
        buffered: like.streams.iter().any(|stream| stream.buffered),
        ..Stream::default()
    }
}

fn fill(method: Precondition, fit: &FitContext, like: &Step) -> Step {
    let random = random_writes(fit, like);
    let Precondition::Fast(given) = method else {
        let stream = Stream { buffered: random.buffered, ..Stream::fill(2) };
        return Step::new(SegmentKind::Fill, vec![stream], like.rule);
    };
    let spare = given.unwrap_or_else(|| fit.geometry.drive.map_or(USUAL_SPARE, guess_spare));
    let stream = Stream { once: true, spare: Some(spare), amount: Some(WorkAmount::Passes(1)), ..random };
    let label = if given.is_some() { "fast fill" } else { "fast fill, spare guessed" };
    Step { label: Some(label.into()), ..Step::new(SegmentKind::Fill, vec![stream], like.rule) }
}

fn group_of(step: Step, shared: &str) -> StepGroup {
    StepGroup {
        plan: PRECONDITIONING.into(),
        origin: "--precondition".into(),
        is_fill_of_method: step.action == SegmentKind::Fill,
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
        self.precondition && self.only_if != Some(Condition::Unwritten) && step.is_whole_fill()
    }

    fn fills_twice(&self) -> bool {
        let mut streams = self.steps.iter().flat_map(|step| &step.streams);
        streams.all(|stream| matches!(stream.amount, Some(WorkAmount::Passes(2..))))
    }

    /// The writers by which it begins to settle the drive, after as many fills as `rule` asks for or by rounds of its own.
    fn settling_writers(&self, rule: SteadyRule) -> Vec<Stream> {
        let mut streams = match (&self.flow, self.steps.first()) {
            (Repetition::UntilSteady { .. }, _) => self.streams(),
            (_, Some(step)) if step.until_steady && step.rule.min_fills >= rule.min_fills => {
                step.streams.clone()
            }
            _ => Vec::new(),
        };
        streams.retain(Stream::writes);
        streams
    }
}

impl Plan {
    /// Whether the group at `start` settles the drive for all the writers from there on.
    fn has_check_at(&self, start: usize, fit: &FitContext) -> bool {
        let Some(first) = self.groups.get(start) else { return false };
        let checks = first.settling_writers(self.rule);
        let steps = self.groups[start..].iter().flat_map(|group| &group.steps);
        let loads = steps.filter(|step| step.action == SegmentKind::Load);
        let mut writers = loads.flat_map(|step| &step.streams).filter(|stream| stream.writes());
        !checks.is_empty()
            && writers.all(|later| checks.iter().any(|check| settles_for(check, later, fit.mapping_unit)))
    }

    fn settle(&self, fit: &FitContext, like: &Step) -> StepGroup {
        let SteadyRule { min_fills, has_given_fills, fills_spared, .. } = self.rule;
        let rule = SteadyRule { min_fills, has_given_fills, fills_spared, ..like.rule };
        let step = Step::new(SegmentKind::Load, vec![random_writes(fit, like)], rule);
        group_of(Step { label: Some("settle".into()), until_steady: true, ..step }, "settled")
    }

    /// With its own fills done by `method`, and with preconditioning before any load that comes before them.
    pub fn preconditioned(&self, method: Precondition, fit: &FitContext) -> Result<Self> {
        let mut plan = Self { must_stay_full: true, ..self.clone() };
        for group in plan.groups.iter_mut().filter(|group| group.only_if == Some(Condition::Asked)) {
            group.only_if = None;
        }
        let Some(first) = self.steps().next() else { return Ok(plan) };
        let first_fill = self.groups.iter().position(StepGroup::is_preparing_fill);
        ensure!(
            first_fill.is_some() || first.action != SegmentKind::Purge,
            "this plan begins with a purge, which would undo --precondition; leave that flag out"
        );
        plan.swap_fills(method, fit);

        // Nothing that is done before a purge lasts.
        let before_fill =
            self.groups[..first_fill.unwrap_or(self.groups.len())].iter().flat_map(|group| &group.steps);
        let has_unprepared_load = before_fill
            .take_while(|step| step.action != SegmentKind::Purge)
            .any(|step| step.action == SegmentKind::Load);
        let says_where = self.groups.iter().any(|group| group.only_if == Some(Condition::Asked));
        if first_fill.is_none() || (has_unprepared_load && !says_where) {
            // A step that writes until it is steady is its own check.
            if !(first.until_steady && plan.has_check_at(0, fit)) {
                plan.groups.insert(0, self.settle(fit, first));
            }
            plan.groups.insert(0, group_of(fill(method, fit, first), "filled"));
        }
        Ok(plan)
    }

    fn swap_fills(&mut self, method: Precondition, fit: &FitContext) {
        for index in (0..self.groups.len()).rev() {
            if !self.groups[index].is_preparing_fill() {
                continue;
            }
            let own = self.groups[index].clone();
            self.groups[index].is_fill_of_method = true;
            let like = &own.steps[0];
            let has_check = self.has_check_at(index + 1, fit);
            if method == Precondition::Full && own.fills_twice() && has_check {
                continue;
            }
            // Any way to steady state serves a plan that settles the drive. Another names its fills as its method.
            let departs = !(has_check && self.groups[index + 1].precondition);
            self.groups[index].steps =
                vec![Step { power_state: like.power_state, ..fill(method, fit, like) }];
            self.groups[index].only_if = None;
            if !has_check {
                let StepGroup { write_cache_off, telemetry_off, .. } = own;
                let settle = self.settle(fit, like);
                let plan = own.plan.clone();
                self.groups.insert(index + 1, StepGroup { plan, write_cache_off, telemetry_off, ..settle });
            }
            if own.specs.iter().any(FindingSpec::is_verdict) {
                // Its limits are on the fill as it was written, which is therefore done too.
                self.groups[index].specs.clear();
                self.groups.insert(index, StepGroup { shared: None, ..own });
            } else if departs {
                let (code, message) = match method {
                    Precondition::Full => {
                        (Departure::Differs, "preconditioned in full, in place of the method's own fills")
                    }
                    Precondition::Fast(_) => (
                        Departure::FastPrecondition,
                        "preconditioned fast: one pass over the flash took the place of the method's own fills",
                    ),
                };
                for group in self.groups[index..].iter_mut().filter(|group| group.plan == own.plan) {
                    group.depart(code, message);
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
