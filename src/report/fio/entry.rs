//! What fio reports as one: a clone, a job, or the jobs of a group. Each of its forms is written from these.

use super::figures::{CloneFigures, JobFigures, Runtimes, summed_seconds};
use super::steady::SteadyWindow;
use crate::figures::StepFigures;
use crate::load::Operation;
use crate::plan::fio::{Directions, ReportedJob, Reporting};
use crate::record::{Departure, Finding, Found, SegmentStop, TICK, Verdict};
use crate::stats::{Histogram, SendingStats, StreamStats};
use crate::timeline::{TargetHistory, Timeline};
use crate::units::Nanos;
use statrs::statistics::Statistics;
use std::collections::{BTreeMap, BTreeSet};

/// The upper ends of fio's classes of latency, in each of its three units.
const CLASSES: [u64; 10] = [2, 4, 10, 20, 50, 100, 250, 500, 750, 1000];
pub const DEPTH_CLASSES: [&str; 7] = ["1", "2", "4", "8", "16", "32", ">=64"];
pub const BATCH_CLASSES: [&str; 7] = ["0", "4", "8", "16", "32", "64", ">=64"];

/// As in fio's, one of no samples has zeros.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    pub min: u64,
    pub max: u64,
    pub mean: f64,
    pub deviation: f64,
    pub count: u64,
}

impl Spread {
    /// In nanoseconds.
    pub fn of_times(histogram: &Histogram) -> Self {
        Self {
            min: histogram.min_ns().unwrap_or_default() as u64,
            max: histogram.max_ns().unwrap_or_default() as u64,
            mean: histogram.mean_ns().unwrap_or_default(),
            deviation: histogram.deviation_ns().unwrap_or_default(),
            count: histogram.count(),
        }
    }

    fn of_samples(samples: &[f64]) -> Self {
        let or_zero = |value: f64| if value.is_nan() { 0.0 } else { value };
        Self {
            min: or_zero(Statistics::min(samples)).round() as u64,
            max: or_zero(Statistics::max(samples)).round() as u64,
            mean: or_zero(samples.mean()),
            deviation: or_zero(samples.std_dev()),
            count: samples.len() as u64,
        }
    }
}

/// With no sample beyond a percentile, the longest is the one of that rank.
pub fn percentile_ns(histogram: &Histogram, percent: f64) -> u64 {
    histogram.percentile_ns(percent).or(histogram.max_ns()).unwrap_or_default() as u64
}

/// The reads, the writes, the trims, or all of them mixed.
#[derive(Default)]
pub struct Direction {
    pub name: &'static str,
    pub bytes: u64,
    pub runtime: Nanos,
    /// That of its first job.
    turn: Turn,
    pub latency: Histogram,
    pub submission: Histogram,
    pub completion: Histogram,
    pub kib_per_s_samples: Spread,
    pub iops_samples: Spread,
    /// Of its group's bandwidth.
    pub share_pct: f64,
}

impl Direction {
    fn per_second(&self, count: u64) -> f64 {
        if self.runtime == Nanos::ZERO { 0.0 } else { count as f64 / self.runtime.as_secs() }
    }

    pub fn ios(&self) -> u64 {
        self.latency.count()
    }

    pub fn iops(&self) -> f64 {
        self.per_second(self.ios())
    }

    pub fn bytes_per_s(&self) -> u64 {
        self.per_second(self.bytes).round() as u64
    }

    pub fn kib_per_s(&self) -> u64 {
        (self.per_second(self.bytes) / 1024.0).round() as u64
    }

    pub fn runtime_ms(&self) -> u64 {
        self.runtime.0.div_ceil(1_000_000)
    }
}

/// A job, or one clone of it.
struct Member<'a> {
    job: &'a ReportedJob,
    figures: &'a JobFigures<'a>,
    tally: &'a StreamStats,
    runtimes: Runtimes,
    threads: u32,
    clones: &'a [CloneFigures],
}

pub struct FioEntry<'a> {
    /// The first of its jobs, whose options count.
    pub job: &'a ReportedJob,
    pub threads: u32,
    pub start: Nanos,
    pub error: i32,
    pub directions: Vec<Direction>,
    pub tally: StreamStats,
    pub sending: SendingStats,
    pub thread_time: Nanos,
    pub steady: Option<SteadyWindow<'a>>,
}

/// What the jobs that run at the same time share: their step, and their target if targets take turns.
type Turn = (usize, Option<usize>);

fn turn_of(job: &ReportedJob, in_turn: bool) -> Turn {
    (if in_turn { job.target } else { 0 }, job.block)
}

/// The longest time of each turn, added up.
fn time_of_turns(times: impl Iterator<Item = (Turn, Nanos)>) -> Nanos {
    let mut turns = BTreeMap::<Turn, Nanos>::new();
    for (turn, time) in times {
        let longest = turns.entry(turn).or_default();
        *longest = time.max(*longest);
    }
    turns.into_values().fold(Nanos::ZERO, |sum, time| sum + time)
}

fn runtime_of(members: &[Member<'_>], operations: &[Operation], in_turn: bool) -> Nanos {
    time_of_turns(members.iter().map(|member| {
        let each = operations.iter().map(|operation| member.runtimes.operations[*operation]);
        // A job's reading back follows its writing.
        let own = each.fold(Nanos::ZERO, |sum, time| sum + time).min(member.runtimes.span);
        (turn_of(member.job, in_turn), own)
    }))
}

/// It is attained by iodyno's rule, and by the criterion of each job too.
fn steady_state<'a>(members: &[Member<'a>]) -> Option<SteadyWindow<'a>> {
    let criterion = members[0].job.steady_criterion.as_ref()?;
    let mut segments = Vec::new();
    let mut is_steady = true;
    for Member { job, figures, runtimes, .. } in members {
        let step = figures.steps.iter().rfind(|step| !step.is_read_back())?;
        // The step may have settled only after this job had ended.
        let has_run_long_enough =
            job.steady_criterion.iter().all(|own| runtimes.span + TICK >= own.ramp + own.window);
        is_steady &= step.stop == Some(SegmentStop::Steady) && has_run_long_enough;
        segments.extend(&step.segments);
    }
    let clones = members.iter().flat_map(|member| member.clones);
    let seconds = summed_seconds(clones, &Operation::ALL, |segment| segments.contains(&segment));
    let mut criteria = members.iter().flat_map(|member| &member.job.steady_criterion);
    let is_attained =
        is_steady && criteria.all(|criterion| SteadyWindow::of(criterion, &seconds).result.is_met);
    let mut window = SteadyWindow::of(criterion, &seconds);
    window.result.is_met = is_attained;
    Some(window)
}

/// That of a target's failed I/Os, if they all had the same.
fn only_errno(history: &TargetHistory) -> Option<i32> {
    let mut numbers = BTreeSet::new();
    for finding in &history.findings {
        if let Found::IoErrors { errors } = &finding.found {
            numbers.extend(errors.iter().map(|failed| failed.errno));
        }
    }
    if numbers.len() == 1 { numbers.pop_first()? } else { None }
}

/// Whether a step was ended by something other than a fault that one of its jobs answers for.
fn has_failed_as_a_whole(step: &StepFigures) -> bool {
    step.stop == Some(SegmentStop::Failed) && step.totals.sum(|tally| tally.errors + tally.bad_blocks) == 0
}

fn has_failed(job: &ReportedJob, figures: &JobFigures<'_>, history: &TargetHistory) -> bool {
    let is_left_unfinished = |finding: &Finding| {
        matches!(finding.departure_code(), Some(Departure::Skipped | Departure::Unfinished))
    };
    // What was not judged because another job was cut short is nothing against this one.
    let is_whole_beside_cut = !figures.is_cut_short && history.findings.iter().any(is_left_unfinished);
    // The job that met the fault has the error for it.
    let was_stopped_by_fault = figures
        .steps
        .iter()
        .any(|step| step.stop == Some(SegmentStop::Failed) && !has_failed_as_a_whole(step));
    let bears_on_job = |finding: &Finding| match (finding.block, finding.verdict()) {
        (_, None | Some(Verdict::Pass)) => false,
        (_, Some(Verdict::NotJudged)) if is_whole_beside_cut => false,
        (_, Some(Verdict::NotJudged))
            if was_stopped_by_fault && finding.stream.is_none() && finding.limits().is_empty() =>
        {
            false
        }
        (Some(block), _) => {
            Some(block) == job.block && finding.stream.as_ref().is_none_or(|name| job.streams.contains(name))
        }
        (None, Some(Verdict::Fail)) if matches!(finding.found, Found::Hold { .. }) => {
            finding.stream.as_ref().is_some_and(|name| job.streams.contains(name))
        }
        // Errors and damage are counted for each job.
        (None, Some(Verdict::Fail)) => {
            let Found::Limits { rows, .. } = &finding.found else { return false };
            rows.iter()
                .any(|row| !row.passed && figures.steps.iter().any(|step| row.step == Some(step.first.step)))
        }
        (None, Some(Verdict::NotJudged)) if let Found::Integrity(found) = &finding.found => {
            // The sectors without a stamp were then another job's.
            let read_bytes = figures.tally.operations.read.bytes;
            let has_checked_all =
                read_bytes > 0 && figures.tally.verified_bytes >= read_bytes && !figures.is_cut_short;
            if found.unstamped_bytes > 0 && has_checked_all {
                return false;
            }
            let mut streams = figures.steps.iter().flat_map(|step| &step.first.streams);
            streams.any(|stream| stream.verify && job.streams.contains(&stream.name))
        }
        (None, Some(Verdict::NotJudged)) => true,
    };
    figures.steps.iter().any(|step| has_failed_as_a_whole(step)) || history.findings.iter().any(bears_on_job)
}

impl<'a> FioEntry<'a> {
    fn of(members: &[Member<'a>], timeline: &Timeline) -> Self {
        let job = members[0].job;
        let in_turn = timeline.info.in_turn;
        let mut entry = Self {
            job,
            threads: 0,
            start: members[0].figures.start.unwrap_or_default(),
            error: 0,
            directions: Vec::new(),
            tally: StreamStats::default(),
            sending: SendingStats::default(),
            thread_time: Nanos::ZERO,
            steady: steady_state(members),
        };
        for member in members {
            entry.threads += member.threads;
            entry.thread_time += member.runtimes.span.scaled(member.threads.into());
            entry.tally.merge(member.tally);
            for clone in member.clones {
                entry.sending.merge(&clone.sending);
            }
        }
        let is_failed = |member: &Member<'_>| {
            has_failed(member.job, member.figures, &timeline.targets[member.job.target])
        };
        let lacks_stamps = |member: &Member<'_>| {
            let has_unchecked = |tally: &StreamStats| tally.verified_bytes < tally.operations.read.bytes;
            member.job.only_verifies && (has_unchecked(member.tally) || has_unchecked(&member.figures.ramp))
        };
        // These are fio's numbers for bad data and for anything else that fails a job.
        if entry.tally.bad_blocks > 0
            || members.iter().any(|member| member.figures.ramp.bad_blocks > 0)
            || members.iter().any(lacks_stamps)
        {
            entry.error = libc::EILSEQ;
        } else if entry.tally.errors > 0 || members.iter().any(|member| member.figures.ramp.errors > 0) {
            entry.error = only_errno(&timeline.targets[job.target]).unwrap_or(libc::EIO);
        } else if members.iter().any(is_failed) {
            entry.error = libc::EIO;
        }
        if job.outputs.directions != Directions::Mixed {
            for operation in Operation::ALL {
                entry.add_direction(operation.name(), &[operation], members, in_turn);
            }
        }
        if job.outputs.directions != Directions::Apart {
            entry.add_direction("mixed", &Operation::ALL, members, in_turn);
        }
        entry
    }

    fn add_direction(
        &mut self,
        name: &'static str,
        operations: &[Operation],
        members: &[Member<'_>],
        in_turn: bool,
    ) {
        let seconds = summed_seconds(members.iter().flat_map(|member| member.clones), operations, |_| true);
        let bandwidths: Vec<f64> = seconds.iter().map(|second| second.kib_per_s).collect();
        let iops: Vec<f64> = seconds.iter().map(|second| second.iops).collect();
        let mut direction = Direction {
            name,
            runtime: runtime_of(members, operations, in_turn),
            turn: turn_of(members[0].job, in_turn),
            kib_per_s_samples: Spread::of_samples(&bandwidths),
            iops_samples: Spread::of_samples(&iops),
            ..Direction::default()
        };
        for operation in operations.iter().copied() {
            direction.bytes += self.tally.operations[operation].bytes;
            direction.latency.merge(&self.tally.operations[operation].latency);
            direction.submission.merge(&self.sending.submission[operation]);
            direction.completion.merge(&self.sending.completion[operation]);
        }
        // As with fio's synchronous engines.
        if direction.submission.count() == 0 {
            direction.completion = direction.latency.clone();
        }
        self.directions.push(direction);
    }

    /// Under `continue_on_error`: its failed I/Os and bad blocks, and their error.
    pub fn error_counts(&self) -> Option<(u64, i32)> {
        let count = self.tally.errors + self.tally.bad_blocks;
        self.job.outputs.has_error_counts.then_some((count, if count > 0 { self.error } else { 0 }))
    }

    /// The shares of its threads' time in user space and in the kernel.
    pub fn cpu_pct(&self) -> [f64; 2] {
        let modes = self.tally.cpu_modes;
        let share = |time: Nanos| {
            if self.thread_time == Nanos::ZERO { 0.0 } else { time.as_secs() / self.thread_time.as_secs() }
        };
        [share(modes.user) * 100.0, share(modes.system) * 100.0]
    }

    /// The percentage of I/Os in each class of completion latency: of nanoseconds, microseconds and milliseconds.
    pub fn latency_classes(&self) -> [Vec<(String, f64)>; 3] {
        let mut all = Histogram::default();
        for direction in self.directions.iter().take(Operation::ALL.len()) {
            all.merge(&direction.completion);
        }
        let pct_over = |ns: u64| all.share_over(Nanos(ns)).unwrap_or_default() * 100.0;
        let mut left = pct_over(0);
        [1, 1000, 1_000_000].map(|unit_ns| {
            let is_last = unit_ns == 1_000_000;
            let mut classes = Vec::new();
            for end in CLASSES.into_iter().chain(is_last.then_some(2000)) {
                let beyond = pct_over(end * unit_ns);
                classes.push((end.to_string(), left - beyond));
                left = beyond;
            }
            if is_last {
                classes.push((">=2000".into(), left));
            }
            classes
        })
    }
}

/// One direction of the entries between two stonewalls.
pub struct GroupDirection<'a> {
    pub parts: Vec<&'a Direction>,
}

impl<'a> GroupDirection<'a> {
    /// Of those that did it.
    pub fn of(entries: &'a [FioEntry<'_>], group_id: usize, name: &str) -> Self {
        let own =
            entries.iter().filter(|entry| entry.job.group_id == group_id).flat_map(|entry| &entry.directions);
        Self {
            parts: own
                .filter(|direction| direction.name == name && direction.runtime > Nanos::ZERO)
                .collect(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes).sum()
    }

    pub fn bytes_per_s(&self) -> u64 {
        let time = time_of_turns(self.parts.iter().map(|part| (part.turn, part.runtime)));
        if time == Nanos::ZERO { 0 } else { (self.bytes() as f64 / time.as_secs()).round() as u64 }
    }
}

/// A job that never began has none, unless it was only to make its files.
pub fn entries_of<'a>(
    asked: &'a Reporting,
    figures: &'a [JobFigures<'a>],
    timeline: &Timeline,
) -> Vec<FioEntry<'a>> {
    let mut entries = Vec::new();
    for places in &asked.entries {
        let mut members = Vec::new();
        for (job, figures) in places.iter().map(|place| (&asked.jobs[*place], &figures[*place])) {
            if figures.start.is_some() || job.block.is_none() {
                let JobFigures { tally, runtimes, clones, .. } = figures;
                members.push(Member {
                    job,
                    figures,
                    tally,
                    runtimes: *runtimes,
                    threads: job.clones,
                    clones,
                });
            }
        }
        match members.as_slice() {
            [] => {}
            [only] if !only.job.outputs.group_reporting && only.clones.len() > 1 => {
                for clone in only.clones {
                    let clones = std::slice::from_ref(clone);
                    let member = Member {
                        tally: &clone.tally,
                        runtimes: clone.runtimes(),
                        threads: 1,
                        clones,
                        ..*only
                    };
                    entries.push(FioEntry::of(&[member], timeline));
                }
            }
            _ => entries.push(FioEntry::of(&members, timeline)),
        }
    }
    let mut group_bandwidths = BTreeMap::new();
    for entry in &entries {
        for direction in &entry.directions {
            let group = || GroupDirection::of(&entries, entry.job.group_id, direction.name).bytes_per_s();
            group_bandwidths.entry((entry.job.group_id, direction.name)).or_insert_with(group);
        }
    }
    for entry in &mut entries {
        for direction in &mut entry.directions {
            let of_group = group_bandwidths[&(entry.job.group_id, direction.name)].max(1) as f64;
            direction.share_pct = (direction.kib_per_s_samples.mean * 1024.0 / of_group * 100.0).min(100.0);
        }
    }
    entries
}
