//! The jobs that run together, as one step of a plan.

use super::JobSource;
use super::job::{ExitScope, FioJob};
use crate::load::{Pattern, STREAM_LIMIT, Stream, THREAD_LIMIT};
use crate::plan::findings::FindingSpec;
use crate::plan::{JobCriterion, Plan, PlanInputs, Repetition, Step, StepGroup};
use crate::problems::Problems;
use crate::record::{SegmentKind, TICK};
use crate::steady::SteadyRule;
use crate::units::Nanos;

pub fn add_steps(
    plan: &mut Plan,
    jobs: &mut [FioJob],
    inputs: &PlanInputs,
    source: JobSource,
    problems: &mut Problems,
) {
    if jobs.is_empty() {
        let wait = Step {
            duration: Some(Nanos::millis(1)),
            ..Step::new(SegmentKind::Idle, Vec::new(), inputs.rule)
        };
        return plan.groups.push(StepGroup {
            plan: plan.title.clone(),
            steps: vec![wait],
            ..StepGroup::default()
        });
    }
    plan.keeps_cache = jobs.iter().any(FioJob::keeps_cache);
    plan.poll = jobs.iter().any(|job| job.poll);
    plan.sqpoll = jobs.iter().any(|job| job.sqpoll);
    let is_command = source == JobSource::Command;
    // io_uring hands flushes and buffered writes to a kernel thread, which plain system calls do not wait for.
    plan.wants_sync_engine = is_command && !jobs.iter().any(|job| job.has_queuing_engine);
    let mut queued = jobs.iter().filter(|job| job.has_queuing_engine).peekable();
    plan.wants_aio_engine = queued.peek().is_some() && queued.all(|job| job.wants_aio);
    plan.wants_posix_aio_engine = jobs.iter().all(|job| job.streams.iter().all(|stream| stream.hand_off));
    let waits_on_kernel_thread = |job: &&FioJob| {
        let is_handed_on = |stream: &Stream| stream.flushes() || (stream.buffered && stream.writes());
        !job.has_queuing_engine && job.streams.iter().any(is_handed_on)
    };
    if !plan.wants_sync_engine
        && let Some(job) = jobs.iter().find(waits_on_kernel_thread)
    {
        plan.notes.push(format!(
            "{}: its flushes and buffered writes take a little longer through io_uring than fio's system calls, unless --engine sync is given",
            job.place
        ));
    }
    turn_waits_into_stonewalls(jobs, problems);
    let last_step = jobs.iter().rposition(|job| job.begins_step).unwrap_or_default();
    if let Some(job) = jobs[..last_step].iter().find(|job| job.exitall && job.exit_scope == ExitScope::All) {
        problems.add(format!(
            "{}: with exit_what=all, fio would never run the jobs after its stonewall; remove those, or exit_what",
            job.place
        ));
    }
    let shared_delay = set_delays(jobs, &mut plan.notes, problems);
    let empty = StepGroup { plan: plan.title.clone(), origin: jobs[0].place.clone(), ..StepGroup::default() };
    if shared_delay.is_some() {
        let wait = Step { duration: shared_delay, ..Step::new(SegmentKind::Idle, Vec::new(), inputs.rule) };
        plan.groups.push(StepGroup { steps: vec![wait], ..empty.clone() });
    }
    for group in jobs.chunk_by_mut(|_, next| !next.begins_step) {
        if group.len() > STREAM_LIMIT {
            problems.add(format!(
                "{}: more than the limit of {STREAM_LIMIT} jobs run together; add stonewall",
                group[0].place
            ));
            continue;
        }
        tell_apart(group);
        for job in group.iter_mut() {
            job.block = Some(plan.groups.len());
        }
        let rounds = group[0].ending.rounds;
        if let Some(job) = group.iter().find(|job| job.ending.rounds != rounds) {
            problems.add(format!(
                "{}: the loops of a sequential mix cannot run beside another job here; add stonewall, or leave out loops",
                job.place
            ));
        }
        plan.groups.push(StepGroup {
            origin: group[0].place.clone(),
            steps: vec![step_of(group, inputs, &mut plan.notes, problems)],
            flow: if rounds > 1 { Repetition::Times(rounds) } else { Repetition::Once },
            specs: limits_of(group),
            cuts_sizes: true,
            ..empty.clone()
        });
    }
}

/// `wait_for` is a stonewall where the job that it names is the only one that could still be running.
fn turn_waits_into_stonewalls(jobs: &mut [FioJob], problems: &mut Problems) {
    let mut running: Vec<String> = Vec::new();
    let mut waited_for: Option<String> = None;
    for job in jobs {
        job.begins_step = job.stonewall;
        match &job.waits_for {
            _ if job.stonewall => waited_for = None,
            Some(name) if running == [name.clone()] => {
                waited_for = Some(name.clone());
                job.begins_step = true;
            }
            name if *name == waited_for => {}
            _ => problems.add(format!(
                "{}: with wait_for, it would begin while other jobs are under way, which has no equivalent here; use stonewall",
                job.place
            )),
        }
        if job.begins_step {
            running.clear();
        }
        running.push(job.name.clone());
    }
}

/// Gives the wait that all the first jobs share, and each stream the rest of its own.
///
/// fio counts `startdelay` from its own start, so after the first jobs a delay no longer than theirs is over.
fn set_delays(jobs: &mut [FioJob], notes: &mut Vec<String>, problems: &mut Problems) -> Option<Nanos> {
    let count = 1 + jobs[1..].iter().take_while(|job| !job.begins_step).count();
    let (first, later) = jobs.split_at_mut(count);
    let shared = first.iter().map(|job| job.delay).min().flatten();
    let longest = first.iter().map(|job| job.delay).max().flatten();
    for job in later.iter().filter(|job| job.delay > longest) {
        problems.add(format!(
            "{}: after a stonewall, a startdelay longer than the first jobs' has no equivalent here; remove it",
            job.place
        ));
    }
    for job in first {
        let own = job.delay.unwrap_or_default() - shared.unwrap_or_default();
        if own > Nanos::ZERO && job.ramp.is_some() {
            notes.push(format!(
                "{}: it begins after the others, and is measured from its start, with no ramp_time",
                job.place
            ));
        }
        for stream in &mut job.streams {
            stream.delay = (own > Nanos::ZERO).then_some(own);
        }
    }
    shared
}

/// fio lets jobs have one name, and streams go by theirs.
fn tell_apart(jobs: &mut [FioJob]) {
    let mut taken: Vec<String> = Vec::new();
    for stream in jobs.iter_mut().flat_map(|job| &mut job.streams) {
        while taken.iter().any(|name| stream.is_named(name)) {
            stream.name = format!("{} {}", stream.name, taken.len() + 1);
        }
        taken.push(stream.name.clone());
    }
}

fn limits_of(jobs: &[FioJob]) -> Vec<FindingSpec> {
    let mut specs = Vec::new();
    for job in jobs {
        for stream in &job.streams {
            for limits in &job.limits {
                let mut limits = limits.clone();
                limits.list.retain(|limit| limit.is_on(stream));
                if !limits.list.is_empty() {
                    specs.push(FindingSpec {
                        title: (jobs.len() > 1).then(|| stream.name.clone()),
                        stream: Some(stream.name.clone()),
                        ..FindingSpec::of_limits(limits)
                    });
                }
            }
        }
    }
    specs
}

/// Each is on what fio reports as one: a clone, or the jobs of a group.
fn criteria_of(jobs: &[FioJob]) -> Vec<JobCriterion> {
    let mut criteria = Vec::new();
    let mut first = 0;
    for entry in jobs.chunk_by(|_, next| next.group_reporting && !next.new_group) {
        let streams = first..first + entry.iter().map(|job| job.streams.len()).sum::<usize>();
        first = streams.end;
        let clones: Vec<Option<usize>> = match entry {
            [only] if !only.group_reporting => {
                (0..only.streams[0].threads.min(THREAD_LIMIT) as usize).map(Some).collect()
            }
            _ => vec![None],
        };
        for criterion in entry.iter().flat_map(|job| &job.steady_criterion) {
            for &clone in &clones {
                criteria.push(JobCriterion { streams: streams.clone(), clone, criterion: criterion.clone() });
            }
        }
    }
    criteria
}

fn step_of(jobs: &[FioJob], inputs: &PlanInputs, notes: &mut Vec<String>, problems: &mut Problems) -> Step {
    let place = &jobs[0].place;
    let mut streams: Vec<Stream> = jobs.iter().flat_map(|job| job.streams.clone()).collect();
    let undelayed = jobs.iter().filter(|job| job.streams[0].delay.is_none());
    let mut warmup = undelayed.clone().filter_map(|job| job.ramp).max();
    if let Some(job) = undelayed.clone().find(|job| job.ending.changes_only_part)
        && warmup.take().is_some()
    {
        notes.push(format!(
            "{}: there is no ramp here, since the job would then write further than it does in fio",
            job.place
        ));
    }
    if let (Some(job), Some(longest)) = (undelayed.clone().find(|job| job.ramp != warmup), warmup) {
        notes.push(format!(
            "{}: jobs that run together warm up together here, so its ramp_time is {longest}",
            job.place
        ));
    }
    if jobs.iter().any(|job| job.exitall) && (jobs.len() > 1 || streams[0].threads > 1) {
        notes.push(format!("{place}: with exitall, the jobs that run together end within {TICK} of the first whose clones are all done"));
    }
    if jobs.iter().any(|job| job.exitall && job.exit_scope == ExitScope::ReportingGroup)
        && jobs[1..].iter().any(|job| job.new_group)
    {
        problems.add(format!("{place}: exitall cannot end one reporting group alone here; add exit_what=stonewall, or leave out new_group"));
    }
    if jobs.iter().any(FioJob::keeps_cache) && jobs.iter().any(|job| job.drops_cache) {
        problems.add(format!("{place}: buffered readers that run together drop their caches together here; give them one invalidate"));
    }
    let in_flow: Vec<&FioJob> = jobs.iter().filter(|job| job.streams[0].weight.is_some()).collect();
    if in_flow.iter().any(|job| job.flow_id != in_flow[0].flow_id) {
        problems.add(format!("{place}: jobs that run together have one flow here; give them one flow_id"));
    }
    let has_verifier = streams.iter().any(|stream| stream.verify);
    if streams.len() > 1 && has_verifier && streams.iter().any(Stream::changes_target) {
        problems.add(format!(
            "{place}: verifying needs one job to own every write here; add stonewall, or remove verify"
        ));
    }
    let mut steady_rule = jobs.iter().filter_map(|job| job.steady_rule).reduce(|rule, other| SteadyRule {
        round: rule.round.max(other.round),
        min_duration: rule.min_duration.max(other.min_duration),
        ..rule
    });
    if let Some(rule) = &mut steady_rule {
        // A job's ramp and window count from its own start.
        rule.min_duration += streams.iter().filter_map(|stream| stream.delay).max().unwrap_or_default();
    }
    let ends_with_steady_job = jobs.iter().any(|job| job.exitall && job.steady_rule.is_some());
    if steady_rule.is_some()
        && !ends_with_steady_job
        && let Some(job) = jobs.iter().find(|job| job.steady_rule.is_none())
    {
        problems.add(format!(
            "{}: it would end when the jobs that run with it are steady; give it steadystate too, or give them exitall",
            job.place
        ));
    }
    let ends: Option<Vec<Nanos>> = streams.iter().map(Stream::ends_after).collect();
    let longest = ends.and_then(|ends| ends.into_iter().max());
    for stream in &mut streams {
        if stream.ends_after() == longest {
            stream.duration = None;
        }

        if stream.verifies_changes() && !stream.can_visit_once() {
            problems.add(format!(
                "{place}: verified writes here need the same sizes for reads and writes, with no blockalign, gap, percentage_random or random_distribution; remove those, or verify"
            ));
        }
        let shares_out = stream.verifies_changes() && stream.threads > 1 && stream.overlap;
        if shares_out
            && stream.pattern == Pattern::Sequential
            && jobs.iter().any(|job| job.ending.changes_only_part)
        {
            problems.add(format!("{place}: its clones would write over each other, and cannot be verified; give an offset_increment that equals size"));
        } else if shares_out {
            notes.push(format!(
                "{place}: its clones would write over each other, so to be verified each keeps to a part"
            ));
        }
        stream.verify |= inputs.base.verify;
        stream.buffered |= inputs.base.buffered;
        stream.slow = inputs.base.slow;
    }
    let names: Vec<&str> = jobs.iter().map(|job| job.name.as_str()).collect();
    Step {
        label: Some(names.join(" + ")),
        warmup,
        duration: longest,
        ends_with_first: jobs.iter().any(|job| job.exitall),
        until_steady: steady_rule.is_some(),
        is_of_fio: true,
        criteria: criteria_of(jobs),
        read_back: jobs.iter().any(|job| job.ending.reads_back),
        drops_cache: jobs.iter().any(|job| job.drops_cache),
        ..Step::new(SegmentKind::Load, streams, steady_rule.unwrap_or(inputs.rule))
    }
}
