//! What a group asks that its segments do not show, so that a report can tell whether two runs were of the same test.

use super::findings::{FindingKind, Limits};
use super::search::Search;
use super::{Repetition, Step, StepGroup};
use crate::figures::LoadIdentity;
use crate::load::Geometry;
use crate::record::{Purpose, USUAL_TERMS};
use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_64;

/// How far an open ladder could go depends on the target. Its first rungs tell its load.
fn telling_steps(group: &StepGroup) -> Vec<Step> {
    let mut steps = group.listed();
    if group.open_ended {
        let mut rungs_seen = BTreeMap::<usize, u32>::new();
        steps.retain(|step| {
            let seen = rungs_seen.entry(step.ladder).or_default();
            *seen += 1;
            *seen <= 2
        });
    }
    steps
}

/// For a group that has not been fitted.
pub fn of_sweep(group: &StepGroup) -> u64 {
    let sweeps = Vec::from_iter(group.steps.iter().map(|step| &step.sweep));
    xxh3_64(format!("{sweeps:?}").as_bytes())
}

fn limits_of(group: &StepGroup) -> impl Iterator<Item = (String, &Limits)> {
    group.specs.iter().filter_map(|spec| match &spec.kind {
        FindingKind::Limits(limits) => Some((format!("{:?} {:?}", spec.at, spec.stream), limits)),
        _ => None,
    })
}

/// Of all that decides its loads. `None` unless the drive's own results choose them.
pub fn of_choices(group: &StepGroup, geometry: &Geometry) -> Option<u64> {
    let has_shares =
        group.steps.iter().flat_map(|step| &step.streams).any(|stream| stream.rate_share.is_some());
    if !has_shares && !group.open_ended && group.purpose() != Purpose::Trial {
        return None;
    }
    let mut choices = format!("{:?} {:?} {:?}", group.quote(), group.stop_after_missed, of_terms(group));
    if group.open_ended {
        choices += &group.sweep_digest.to_string();
    }
    match &group.flow {
        Repetition::Once => {}
        Repetition::Times(times) => choices += &format!("{times} times"),
        Repetition::UntilSteady { tracks, .. } => choices += &format!("{tracks:?}"),
        // An end that was not given depends on the target.
        Repetition::Search(Search { dial, stream, from: _, to, has_given_end, within }) => {
            let end = if *has_given_end { *to } else { None };
            choices += &format!("{dial:?} {stream} {end:?} {within}");
        }
    }
    for step in telling_steps(group) {
        let load = LoadIdentity::of_streams(&step.streams, geometry).in_any_way();
        let work = Vec::from_iter(
            step.streams.iter().map(|stream| (stream.amount, stream.duration, stream.buffered)),
        );
        let state = (step.power_state_number(), step.write_cache_off || group.write_cache_off);
        choices += &format!("{load:?} {work:?} {state:?} {:?} {}", step.duration, step.owes_read_back());
        if group.settles(std::slice::from_ref(&step)) {
            let rule = step.rule;
            choices += &format!("{:?}", (rule.round, rule.min_fills, rule.min_duration, rule.max_drift));
        }
    }
    for (place, limits) in limits_of(group) {
        choices += &format!("{place} {:?} {:?}", limits.list, limits.every);
    }
    Some(xxh3_64(choices.as_bytes()))
}

/// Of the checks and ends that it asks for beyond the usual.
pub fn of_terms(group: &StepGroup) -> u64 {
    let mut terms = String::new();
    for (place, step) in telling_steps(group).iter().enumerate() {
        // Each field is named, so that a new one cannot be forgotten. Those passed over are only words, or are recorded.
        let Step {
            criteria,
            ends_with_first,
            check_size,
            drops_cache,
            label: _,
            action: _,
            streams,
            sweep: _,
            ladder: _,
            warmup: _,
            duration: _,
            until_steady: _,
            must_settle: _,
            is_of_fio: _,
            follows_dials: _,
            rule: _,
            max_backlog: _,
            read_back: _,
            max_threads: _,
            power_state: _,
            write_cache_off: _,
            run: _,
            is_fresh_file,
        } = step;
        let switches = [*ends_with_first && streams.len() > 1, *check_size, *drops_cache, *is_fresh_file];
        if switches.contains(&true) || !criteria.is_empty() {
            terms += &format!("{place} {switches:?} {criteria:?}");
        }
    }
    for (place, limits) in limits_of(group).filter(|(_, limits)| !limits.unless.is_empty()) {
        terms += &format!("{place} {:?}", limits.unless);
    }
    if terms.is_empty() { USUAL_TERMS } else { xxh3_64(terms.as_bytes()) }
}
