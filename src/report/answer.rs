//! What a report on one drive leads with: its verdict and why, and its few headline figures.

use crate::chart::interference::InterferenceCurve;
use crate::chart::load::LoadCurve;
use crate::compare::Subject;
use crate::record::{EventKind, Finding, SegmentKind, TargetRunMode, Verdict};
use crate::stats::{Metric, Totals};
use crate::timeline::{Followed, TargetHistory, WholeStep};

const LINES_SHOWN: usize = 9;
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

pub fn is_of_preconditioning(history: &TargetHistory, finding: &Finding) -> bool {
    finding.block.and_then(|block| history.test(block)).is_some_and(|test| test.precondition)
}

/// Whether it is a short table's figures in words, which its plan has put in a sentence of its own.
fn is_said_better(finding: &Finding, findings: &[Finding]) -> bool {
    let has_sentence = |other: &Finding| other.kind == "answer" && other.block == finding.block;
    finding.tabulates_steps()
        && finding.figures.is_empty()
        && finding.verdict().is_none()
        && findings.iter().any(has_sentence)
}

/// Why the run was ended, where the drive failed.
fn failure(subject: &Subject<'_>) -> Option<AnswerLine> {
    if subject.history.status.control != TargetRunMode::Failed {
        return None;
    }
    let target = subject.timeline.targets.element_offset(subject.history)?;
    let error = subject.timeline.events_of(target).rfind(|moment| moment.event.kind == EventKind::Error)?;
    Some(AnswerLine { verdict: Some(Verdict::Fail), words: error.event.message.clone(), finding: None })
}

/// The load of a run without a plan's conclusions that stands for it: its fastest.
fn fastest_load(history: &TargetHistory) -> Option<(String, Totals)> {
    let loads =
        history.measured().filter(|step| step.segment.action != SegmentKind::Fill && !step.prepares());
    let mut steps = WholeStep::all(loads);
    steps.retain(|step| step.totals.iops() > 0.0);
    let step = steps.iter().max_by(|a, b| a.quoted().iops().total_cmp(&b.quoted().iops()))?;
    let mut name = step.first.title();
    if let [first, _, ..] = step.first.segment.streams.as_slice() {
        name = format!("{} in {name}", first.name);
    }
    if step.has_settled() {
        name += ", once steady";
    }
    if steps.len() > 1 {
        name = format!("the fastest of {} steps is {name}", steps.len());
    }
    Some((name, step.quoted().over_own_time(0)))
}

impl Answer {
    pub fn of(subject: &Subject<'_>) -> Self {
        let history = subject.history;
        let findings = history.all_findings();
        let mut answer = Self { verdict: history.verdict(), lines: Vec::new(), figures: Vec::new() };
        let mut settling = None;
        let mut leads = Vec::new();
        for (place, finding) in
            findings.iter().enumerate().filter(|(_, each)| !each.is_about_method() && !each.is_heading)
        {
            let line =
                AnswerLine { verdict: finding.verdict(), words: finding.words(), finding: Some(place) };
            if is_of_preconditioning(history, finding) && line.verdict <= Some(Verdict::Pass) {
                settling = Some(line);
            } else if !is_said_better(finding, &findings) {
                leads.push((finding, line));
            }
        }
        // A verdict on steady state says less of a drive than the test's own figures do.
        leads.sort_by_key(|(finding, line)| {
            let is_bad = line.verdict > Some(Verdict::Pass);
            let is_passed = line.verdict.is_some() && finding.tracks.is_empty();
            let is_of_whole_run =
                is_passed && finding.block.is_none_or(|block| history.test(block).is_none());
            std::cmp::Reverse((
                is_bad.then_some(line.verdict),
                is_of_whole_run,
                is_passed,
                !finding.figures.is_empty(),
            ))
        });
        answer.lines.extend(failure(subject));
        answer.lines.extend(leads.into_iter().map(|(_, line)| line));
        answer.take_figures(&findings);
        if answer.figures.is_empty()
            && !findings.iter().any(|finding| {
                finding.plan.is_some() && finding.verdict().is_some() && finding.tracks.is_empty()
            })
        {
            answer.take_load(history);
        }
        if !history.has_plan_findings() {
            answer.take_curves(history);
        }
        answer.lines.truncate(LINES_SHOWN);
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
            for outcome in
                findings.iter().flat_map(|finding| &finding.limits).filter(|each| each.worst.is_some())
            {
                self.figures.push((format!("{}, {}", outcome.name, outcome.stated), outcome.show_worst()));
            }
        }
        self.figures.truncate(FIGURES_SHOWN);
    }

    fn take_load(&mut self, history: &TargetHistory) {
        let Some((name, totals)) = fastest_load(history) else { return };
        let mut phrases = Vec::new();
        for metric in
            [Metric::Iops, Metric::Bandwidth, Metric::Mean, Metric::P99, Metric::P99_9, Metric::Watts]
        {
            if let Some(value) = metric.of(&totals) {
                self.figures.push((metric.title().into(), metric.show(value)));
                phrases.push(metric.phrase(value));
            }
        }
        phrases.truncate(4);
        self.lines.push(remark(format!("{name}: {}", phrases.join(", "))));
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
