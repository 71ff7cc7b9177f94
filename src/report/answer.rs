//! What a report on one drive leads with: its verdict and why, and its few headline figures.

use crate::chart::interference::InterferenceCurve;
use crate::chart::load::LoadCurve;
use crate::compare::Subject;
use crate::figures::{Followed, StepFigures};
use crate::load::Metric;
use crate::record::{EventKind, Finding, Found, Purpose, Quote, TargetRunMode, Verdict};
use crate::timeline::TargetHistory;

use crate::steady::WINDOW;
use std::collections::{HashMap, HashSet};

const FIGURES_SHOWN: usize = 6;

pub struct AnswerLine {
    pub verdict: Option<Verdict>,
    pub words: String,
    /// Its place among the target's findings, if it is one.
    pub finding: Option<usize>,
}

pub struct Answer {
    pub verdict: Option<Verdict>,
    /// The worst news comes first.
    pub lines: Vec<AnswerLine>,
    /// Each one's name and value.
    pub figures: Vec<(String, String)>,
}

fn remark(words: String) -> AnswerLine {
    AnswerLine { verdict: None, words, finding: None }
}

/// Whether it is a short table's figures in words, which its plan has put in a sentence of its own.
fn is_said_better(finding: &Finding, blocks_with_sentences: &HashSet<Option<usize>>) -> bool {
    finding.tabulates_steps()
        && finding.figures.is_empty()
        && finding.verdict().is_none()
        && blocks_with_sentences.contains(&finding.block)
}

/// Why the run was ended, where the drive failed.
fn failure(subject: &Subject<'_>) -> Option<AnswerLine> {
    if subject.history.status.control != TargetRunMode::Failed {
        return None;
    }
    let error =
        subject.timeline.events_of(subject.target).rfind(|moment| moment.event.kind == EventKind::Error)?;
    Some(AnswerLine { verdict: Some(Verdict::Fail), words: error.event.message.clone(), finding: None })
}

/// The fastest of the steps that had one purpose, with its name.
fn fastest_load(history: &TargetHistory, is_dialled: bool) -> Option<(String, &StepFigures)> {
    let is_wanted = |step: &&StepFigures| {
        (step.first.purpose == Purpose::Dialled) == is_dialled && step.totals.iops() > 0.0
    };
    let mut steps: Vec<&StepFigures> = history.loads().filter(is_wanted).collect();
    // Rounds before the last window only led up to it.
    let round_of = |step: &StepFigures| step.first.place.as_ref().and_then(|place| place.round);
    let last_rounds: HashMap<_, _> =
        steps.iter().filter_map(|step| Some((step.first.block(), round_of(step)?))).collect();
    steps.retain(|step| {
        let is_windowed = history.test_of(step).is_some_and(|test| test.quote == Quote::Window);
        !is_windowed || round_of(step).is_none_or(|round| round + WINDOW > last_rounds[&step.first.block()])
    });
    let step = steps.iter().max_by(|a, b| a.quoted().iops().total_cmp(&b.quoted().iops()))?;
    let mut name = step.quoted_title();
    if let [first, _, ..] = step.first.streams.as_slice() {
        name = format!("{} in {name}", first.name);
    }
    name = match (steps.len(), is_dialled) {
        (1, false) => name,
        (1, true) => format!("dialled to {name}"),
        (count, false) => format!("the fastest of {count} steps is {name}"),
        (count, true) => format!("the fastest of {count} dialled steps is {name}"),
    };
    Some((name, step))
}

impl Answer {
    pub fn of(subject: &Subject<'_>) -> Self {
        let history = subject.history;
        let findings = history.all_findings();
        let mut answer = Self { verdict: history.verdict(), lines: Vec::new(), figures: Vec::new() };
        let answers = findings.iter().filter(|finding| finding.found == Found::Answer);
        let blocks_with_sentences = answers.map(|finding| finding.block).collect();
        let mut settling = None;
        let mut leads = Vec::new();
        for (place, finding) in
            findings.iter().enumerate().filter(|(_, each)| !each.is_about_method() && !each.is_heading)
        {
            let line = AnswerLine {
                verdict: finding.verdict(),
                words: finding.message.clone(),
                finding: Some(place),
            };
            if history.is_of_preconditioning(finding) && line.verdict <= Some(Verdict::Pass) {
                settling = Some(line);
            } else if !is_said_better(finding, &blocks_with_sentences) {
                leads.push((finding, line));
            }
        }
        // A verdict on steady state says less of a drive than the test's own figures do.
        leads.sort_by_key(|(finding, line)| {
            let is_bad = line.verdict > Some(Verdict::Pass);
            let is_passed = line.verdict.is_some() && !finding.is_about_steady_state();
            let is_of_whole_run =
                is_passed && finding.block.is_none_or(|block| history.test(block).is_none());
            std::cmp::Reverse((
                is_bad.then_some(line.verdict),
                is_of_whole_run,
                finding.found == Found::Open,
                is_passed,
                !finding.figures.is_empty(),
            ))
        });
        if !findings.iter().any(|finding| finding.found == Found::Removed) {
            answer.lines.extend(failure(subject));
        }
        answer.lines.extend(leads.into_iter().map(|(_, line)| line));
        answer.take_figures(&findings);
        let is_of_cache = findings.iter().any(|finding| matches!(finding.found, Found::SlcCache { .. }));
        if answer.figures.is_empty()
            && !is_of_cache
            && !findings.iter().any(|finding| {
                finding.plan.is_some() && finding.verdict().is_some() && !finding.is_about_steady_state()
            })
        {
            answer.take_loads(history);
        }
        if !history.has_own_conclusions() {
            answer.take_curves(history);
        }

        if !answer.lines.iter().any(|line| line.verdict.is_some()) {
            answer.lines.extend(settling.filter(|line| line.verdict == answer.verdict));
        }
        answer
    }

    fn take_figures(&mut self, findings: &[Finding]) {
        for figure in findings.iter().flat_map(|finding| &finding.figures) {
            self.figures
                .extend(figure.value.map(|value| (figure.name.clone(), figure.metric.with_unit(value))));
        }
        if self.figures.is_empty() && findings.iter().any(|finding| finding.plan.is_some()) {
            for outcome in findings.iter().flat_map(Finding::limits).filter(|each| each.worst.is_some()) {
                self.figures.push((format!("{}, {}", outcome.name, outcome.stated), outcome.show_worst()));
            }
        }
        self.figures.truncate(FIGURES_SHOWN);
    }

    /// The headline is what was asked for, and a dialled load comes after it.
    fn take_loads(&mut self, history: &TargetHistory) {
        use Metric::*;
        // A mean across a cliff is no speed that the drive has.
        self.lines
            .extend(history.loads().rev().find_map(|step| step.cliff).map(|cliff| remark(cliff.describe())));
        for (name, step) in
            [false, true].into_iter().filter_map(|is_dialled| fastest_load(history, is_dialled))
        {
            let totals = step.quoted().over_own_time(0);
            let metrics = [Iops, Bandwidth, Mean, P99, P99_9, Watts].into_iter();
            let known = metrics.filter(|metric| metric.of(&totals).is_some());
            if self.figures.is_empty() {
                self.figures =
                    known.clone().map(|metric| (metric.title().into(), metric.cell(&totals))).collect();
            }
            let phrases: Vec<String> = known.take(4).filter_map(|metric| metric.phrase_of(&totals)).collect();
            self.lines.push(remark(format!("{name}: {}", phrases.join(", "))));
        }
    }

    fn take_curves(&mut self, history: &TargetHistory) {
        for curve in LoadCurve::all(history, &Followed::First) {
            self.lines.extend(
                curve.describe_knee().map(|knee| remark(format!("{}: the knee is at {knee}", curve.shape))),
            );
        }
        for curve in InterferenceCurve::all(history) {
            self.lines.push(remark(format!("{}: {}", curve.title(), curve.describe_doubling())));
        }
    }

    pub fn has_finding(&self, place: usize) -> bool {
        self.lines.iter().any(|line| line.finding == Some(place))
    }
}
