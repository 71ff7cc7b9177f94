//! `--fail-if-worse`: whether a new group of runs is too much worse than its baseline.
//!
//! [`limits`] has what was asked, and [`matching`] says which runs may be held against which.

mod limits;
mod matching;

pub use limits::GateLimits;

use super::changes::{FIGURES, RISK};
use super::interval::{self, MOST_RUNS_OF_GATE, Scatter};
use super::{Change, Changes, Comparison, Groups, Subject, list_names};
use crate::figures::{Gathered, LoadFigures};
use crate::load::Metric;
use crate::record::{Evidence, Verdict};
use crate::units::{Nanos, show};
use limits::GateLimit;
use matching::{MatchedLoad, MatchedSearch, Matching};

/// Half of the 2% to which a search usually narrows.
const SEARCH_RESOLUTION: f64 = 0.01;

/// One thing that the gate judged.
pub struct GateCase {
    pub name: String,
    pub evidence: Evidence,
    /// What was found, in a sentence.
    pub words: String,
}

pub struct Gate {
    pub cases: Vec<GateCase>,
    /// What the verdict rests on, and what it leaves out.
    pub remarks: Vec<String>,
    limits: GateLimits,
    names: [String; 2],
    /// The fewest and the most runs of the baseline that a figure was held against.
    baseline_runs: Option<(usize, usize)>,
}

impl GateCase {
    fn gap(name: &str, words: String) -> Self {
        Self { name: name.into(), evidence: Evidence::of_gap(&words), words }
    }

    /// For a new run that cannot pass, whatever its figures are.
    fn of_run(subject: &Subject<'_>) -> Option<Self> {
        let name = &subject.name;
        let verdict = subject.history.verdict();
        if verdict == Some(Verdict::Fail) {
            let words = format!("the new run {name} failed");
            return Some(Self { name: "the new run".into(), evidence: Evidence::of_failure(&words), words });
        }
        let unjudged = (verdict == Some(Verdict::NotJudged)).then_some("was not judged");
        let flaw = matching::flaw_of_run(subject).or(unjudged)?;
        Some(Self::gap("the new run", format!("the new run {name} {flaw}")))
    }

    /// Judges one figure, from its samples in the baseline and in the new group.
    fn of_figure(
        name: String,
        scatters: [Scatter; 2],
        means: [f64; 2],
        shown: [String; 2],
        limit: GateLimit,
        risk: f64,
    ) -> Self {
        let [before, after] = means;
        let mut words = format!(
            "{name} changed by {}, to {} against {}",
            show::change(before, after),
            shown[1],
            shown[0]
        );
        if limit.for_baseline(before).is_met_by(after) {
            return Self { name, evidence: Evidence::of_success(), words };
        }
        words += &format!(", which is past the limit of {}", limit.worse_by);
        if interval::is_within_scatter(scatters[0], scatters[1], risk) {
            return Self::gap(&name, words + " but within the baseline's scatter");
        }
        Self { name, evidence: Evidence::of_failure(&words), words }
    }

    fn of_search(search: &MatchedSearch, limit: GateLimit, risk: f64) -> Self {
        let scatters = [&search.before, &search.after].map(|answers| Scatter::of(answers, SEARCH_RESOLUTION));
        let means = scatters.map(|scatter| scatter.geometric_mean());
        let name = format!("the answer of {}", search.name);
        Self::of_figure(name, scatters, means, means.map(show::count), limit, risk)
    }

    /// It also puts its verdict in the change.
    fn of_change(change: &mut Change, limit: GateLimit, gap: Option<&str>, risk: f64) -> Self {
        let metric = limit.metric;
        let name = format!("{} of {}", metric.title(), change.load);
        if let Some(gap) = gap {
            change.gate = Some((limit.worse_by, Verdict::NotJudged));
            return Self::gap(&name, format!("{}: {gap}", change.load));
        }
        let means = change.means();
        let shown = means.map(|mean| metric.show(mean));
        let case = Self::of_figure(name, [change.before, change.after], means, shown, limit, risk);
        change.gate = Some((limit.worse_by, case.evidence.verdict()));
        if case.evidence.verdict() != Verdict::NotJudged {
            return case;
        }
        let needed = interval::samples_to_leave_scatter(change.before, change.after, risk);
        change.more_runs = needed.map(|needed| needed - change.before.count.min(change.after.count));
        let way_out = match needed.zip(change.more_runs) {
            Some((needed, more)) => {
                format!(
                    "{} would tell, to make {needed} in each group",
                    show::plural(more as u64, "more run")
                )
            }
            None => format!("even {MOST_RUNS_OF_GATE} more runs would not tell"),
        };
        Self::gap(&case.name, format!("{}; {way_out}", case.words))
    }
}

/// Whether a load does the I/Os that a limit is on. An idle time has only its power.
fn applies(limit: &GateLimit, load: &MatchedLoad<'_>) -> bool {
    match load.stream {
        Some(stream) => limit.for_baseline(1.0).is_on(stream),
        None => limit.metric == Metric::Watts,
    }
}

/// Why a figure of a load cannot be judged.
fn gap_in<'l>(load: &'l MatchedLoad<'_>, metric: Metric) -> Option<&'l str> {
    let mut steps = load.before.iter().chain(&load.after).flat_map(|run| &run.counted);
    let is_unmetered = metric.needs_power() && steps.any(|step| step.unseen.unmetered > Nanos::ZERO);
    let has_missed = |runs: &[&LoadFigures<'_>]| runs.iter().any(|run| run.missed_load().is_some());
    if load.gap.is_some() {
        load.gap.as_deref()
    } else if is_unmetered {
        Some("its power was not read throughout")
    } else if !metric.is_speed() && has_missed(&load.after) && !has_missed(&load.before) {
        Some("it missed the rate that the baseline carried, and so was another load")
    } else {
        None
    }
}

fn remarks(matching: &Matching<'_>, subjects: &[Subject<'_>]) -> Vec<String> {
    let mut by_reason = Gathered::new();
    for (place, why) in &matching.left_out {
        by_reason.add(why, &subjects[*place]);
    }
    let mut remarks = Vec::new();
    for (why, runs) in by_reason.lists {
        remarks.push(format!("Left out of the baseline, where it {why}: {}.", list_names(&runs)));
    }
    if let Some(first) = matching.new_loads.first() {
        let loads = show::plural(matching.new_loads.len() as u64, "load");
        remarks.push(format!("No limit applies to {loads} that the baseline did not run, such as {first}."));
    }
    remarks
}

impl Gate {
    /// With the changes that it judged, which are from the same runs.
    pub fn judge(comparison: &Comparison<'_>, groups: Groups, limits: &GateLimits) -> (Self, Changes) {
        let matching = Matching::of(comparison, groups.in_first);
        let mut cases =
            Vec::from_iter(comparison.subjects[groups.in_first..].iter().filter_map(GateCase::of_run));
        for drive in &matching.new_drives {
            cases.push(GateCase::gap(drive, format!("the baseline has no run of {drive}")));
        }
        let mut metrics = FIGURES.to_vec();
        metrics.extend(limits.0.iter().map(|limit| limit.metric).filter(|metric| !FIGURES.contains(metric)));
        let mut list = Vec::new();
        let mut limited = Vec::new();
        for load in &matching.loads {
            for metric in &metrics {
                let change = Change::of(&load.name, *metric, [&load.before, &load.after], false);
                let limit = limits.0.iter().find(|limit| limit.metric == *metric && applies(limit, load));
                if let Some(limit) = limit {
                    limited.push((load, *limit, change.is_some().then_some(list.len())));
                }
                list.extend(change);
            }
        }
        let mut changes = Changes::weighed(list, comparison, groups);
        // Each gets a share of the risk, or else a long test would nearly always fail.
        let risk = RISK / limited.len().max(1) as f64;
        let mut samples = Vec::new();
        for (load, limit, place) in &limited {
            let gap = gap_in(load, limit.metric);
            let figure = limit.metric.title();
            let Some(place) = place else {
                let why = gap.map_or(format!("its {figure} was not measured in every run"), String::from);
                cases.push(GateCase::gap(
                    &format!("{figure} of {}", load.name),
                    format!("{}: {why}", load.name),
                ));
                continue;
            };
            cases.push(GateCase::of_change(&mut changes.list[*place], *limit, gap, risk));
            if gap.is_none() {
                samples.push(load.before.len());
            }
        }
        if let Some(limit) = limits.0.iter().find(|limit| limit.metric.is_speed()) {
            cases.extend(matching.searches.iter().map(|search| GateCase::of_search(search, *limit, risk)));
        }
        for limit in &limits.0 {
            if matching.new_drives.is_empty() && limited.iter().all(|(_, used, _)| used != limit) {
                let figure = limit.metric.title();
                cases.push(GateCase::gap(figure, format!("no load of the baseline measures {figure}")));
            }
        }
        let gate = Self {
            cases,
            remarks: remarks(&matching, &comparison.subjects),
            limits: limits.clone(),
            names: changes.groups.names.clone(),
            baseline_runs: samples.iter().copied().min().zip(samples.iter().copied().max()),
        };
        (gate, changes)
    }

    pub fn verdict(&self) -> Verdict {
        let mut evidence = Evidence::default();
        for case in &self.cases {
            evidence.add(case.evidence.clone());
        }
        evidence.verdict()
    }

    /// Why it is no pass, each once, with the failures first.
    pub fn reasons(&self) -> Vec<(Verdict, &str)> {
        let mut reasons: Vec<_> =
            self.cases.iter().map(|case| (case.evidence.verdict(), case.words.as_str())).collect();
        reasons.retain(|(verdict, _)| *verdict != Verdict::Pass);
        reasons.dedup();
        reasons.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
        reasons
    }

    /// The answer, in a sentence.
    pub fn describe(&self) -> String {
        let [baseline, new] = &self.names;
        match self.reasons().as_slice() {
            [] => format!(
                "{new} is no worse than {baseline} by more than its limits, in {}",
                show::plural(self.cases.len() as u64, "figure")
            ),
            [(_, only)] => (*only).into(),
            [(_, first), more @ ..] => format!("{first} (and {} more)", more.len()),
        }
    }

    /// What it takes to fail.
    pub fn describe_method(&self) -> String {
        let [baseline, new] = &self.names;
        let limits = format!(
            "{new} is allowed to be worse than the baseline, {baseline}, by at most: {}.",
            self.limits.describe()
        );
        match self.baseline_runs {
            None => limits,
            Some((_, 1)) => {
                format!("{limits} One run of the baseline has no scatter, so the limit alone decides.")
            }
            Some((1, _)) => format!(
                "{limits} Where the baseline has one run of a load, the limit alone decides. Any other figure fails only if it is also outside the baseline's scatter."
            ),
            Some((_, most)) => {
                format!(
                    "{limits} A figure fails only if it is also outside the scatter of the baseline's {most} runs."
                )
            }
        }
    }
}
