//! Reads an fio job file as a plan that does what fio would do. docs/fio.md has the differences.
//!
//! [`syntax`] splits the file into sections, [`options`] says which options are followed, and [`value`] and
//! [`shapes`] read their values. Each [`job`] then becomes streams, and the jobs that run together become a step.

mod job;
mod options;
mod shapes;
mod syntax;
mod value;

use super::source::PlanText;
use super::{Plan, PlanInputs, Step, StepGroup};
use crate::load::{STREAM_LIMIT, Stream};
use crate::record::SegmentKind;
use crate::units::Nanos;
use anyhow::{Result, ensure};
use job::FioJob;

pub fn read(source: PlanText, inputs: &PlanInputs) -> Result<Plan> {
    let sections = syntax::sections(&source, inputs)?;
    ensure!(!sections.is_empty(), "{}: it has no job; each begins with a line like [name]", source.name);
    options::refuse_unmatched(&sections)?;
    let mut plan = Plan { title: source.short_name(), ..Plan::default() };
    let mut groups: Vec<Vec<FioJob>> = Vec::new();
    for section in &sections {
        let job = FioJob::read(section, &mut plan.notes)?;
        match groups.last_mut() {
            Some(group) if !job.stonewall => group.push(job),
            _ => groups.push(vec![job]),
        }
    }
    if let Some(wait) = first_wait(&mut groups, inputs)? {
        let origin = groups[0][0].origin.clone();
        plan.groups.push(StepGroup {
            plan: source.short_name(),
            origin,
            steps: vec![wait],
            ..StepGroup::default()
        });
    }
    for group in groups {
        let origin = group[0].origin.clone();
        plan.groups.push(StepGroup {
            plan: source.short_name(),
            origin,
            steps: vec![step(group, inputs)?],
            ..StepGroup::default()
        });
    }
    plan.notes.extend(options::ignored(&source.name, &sections));
    let mut said = std::collections::HashSet::new();
    plan.notes.retain(|note| said.insert(note.clone()));
    plan.keys_set = Stream::KEYS
        .iter()
        .filter(|key| !["verify", "buffered"].contains(key))
        .map(|key| (*key).into())
        .collect();
    Ok(plan)
}

/// The wait that all the first jobs share becomes a step, and the rest each stream's delay.
///
/// fio counts `startdelay` from its own start, so after the first jobs a delay no longer than theirs is over.
fn first_wait(groups: &mut [Vec<FioJob>], inputs: &PlanInputs) -> Result<Option<Step>> {
    let delay = groups[0].iter().map(|job| job.delay).min().flatten();
    let longest = groups[0].iter().map(|job| job.delay).max().flatten();
    if let Some(job) = groups.iter().flatten().find(|job| job.delay > longest) {
        anyhow::bail!(
            "{}: after a stonewall, a startdelay longer than the first jobs' has no equivalent here; remove it",
            job.origin
        );
    }
    for job in &mut groups[0] {
        let own = job.delay.unwrap_or_default() - delay.unwrap_or_default();
        ensure!(
            own == Nanos::ZERO || job.ramp.is_none(),
            "{}: jobs that start at different times cannot have a ramp_time here; remove one or the other",
            job.origin
        );
        for stream in &mut job.streams {
            stream.delay = (own > Nanos::ZERO).then_some(own);
        }
    }
    Ok(delay.map(|_| Step { duration: delay, ..Step::new(SegmentKind::Idle, Vec::new(), inputs.rule) }))
}

/// Jobs that run together.
fn step(group: Vec<FioJob>, inputs: &PlanInputs) -> Result<Step> {
    let origin = group[0].origin.clone();
    let warmup = group[0].ramp;
    ensure!(
        group.len() <= STREAM_LIMIT,
        "{origin}: more than the limit of {STREAM_LIMIT} jobs run together; add stonewall"
    );
    if let Some(other) = group.iter().find(|job| job.ramp != warmup) {
        anyhow::bail!("{}: jobs that run together must have the same ramp_time here", other.origin);
    }
    let label = group.iter().map(|job| job.name.as_str()).collect::<Vec<_>>().join(" + ");
    let read_back = group.iter().any(|job| job.read_back);
    let mut streams: Vec<Stream> = group.into_iter().flat_map(|job| job.streams).collect();
    let longest = streams
        .iter()
        .map(Stream::ends_after)
        .collect::<Option<Vec<_>>>()
        .and_then(|times| times.into_iter().max());
    for stream in &mut streams {
        if stream.ends_after() == longest {
            stream.duration = None;
        }
        stream.verify |= inputs.base.verify;
        stream.buffered |= inputs.base.buffered;
    }
    Ok(Step {
        label: Some(label),
        warmup,
        duration: longest,
        read_back,
        ..Step::new(SegmentKind::Load, streams, inputs.rule)
    })
}
