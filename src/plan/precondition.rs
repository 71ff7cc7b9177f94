//! `--precondition`: the steps that bring a drive to steady state, put before a load or in place of a plan's own.

use super::findings::FindingSpec;
use super::{Condition, FitContext, Plan, Repetition, Step, StepGroup};
use crate::load::{Stream, WorkAmount};
use crate::record::{Departure, SegmentKind};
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

fn settle(fit: &FitContext, like: &Step) -> Step {
    let step = Step::new(SegmentKind::Load, vec![random_writes(fit, like)], like.rule);
    Step { label: Some("settle".into()), until_steady: true, ..step }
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

    fn writes_until_steady(&self) -> bool {
        let is_repeated = matches!(self.flow, Repetition::UntilSteady { .. });
        self.steps.iter().any(|step| step.writes() && (is_repeated || step.until_steady))
    }
}

/// Whether the first of these settles the drive for them all. Sequential writes do not, for random ones.
fn begins_with_check(groups: &[StepGroup]) -> bool {
    let writes_at_random = |group: &StepGroup| group.steps.iter().any(Step::writes_at_random);
    groups.first().is_some_and(|first| {
        first.writes_until_steady() && (writes_at_random(first) || !groups.iter().any(writes_at_random))
    })
}

impl Plan {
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
            if !(first.until_steady && begins_with_check(&plan.groups)) {
                plan.groups.insert(0, group_of(settle(fit, first), "settled"));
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
            let has_check = begins_with_check(&self.groups[index + 1..]);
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
                let settle = group_of(settle(fit, like), "settled");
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
