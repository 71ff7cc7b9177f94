//! Every verdict of a report, each with a name that stays the same from run to run.

use crate::compare::Subject;
use crate::record::Verdict;
use crate::report::Report;
use crate::report::answer::Answer;

pub struct VerdictCase {
    /// The drive, the batch or the gate that it is of.
    pub owner: String,
    pub name: String,
    /// `None` where nothing was asked of a drive.
    pub verdict: Option<Verdict>,
    pub words: String,
}

fn worst(cases: &[VerdictCase]) -> Option<Verdict> {
    cases.iter().filter_map(|case| case.verdict).max()
}

/// Its findings' verdicts, and its own where they do not account for that.
fn of_subject(subject: &Subject<'_>, owner: &str) -> Vec<VerdictCase> {
    let mut cases = Vec::new();
    for finding in subject.history.all_findings().into_iter().filter(|finding| finding.verdict().is_some()) {
        let parts = [finding.plan.as_deref(), Some(&finding.kind), finding.stream.as_deref()];
        let name = parts.into_iter().flatten().collect::<Vec<_>>().join(": ");
        cases.push(VerdictCase {
            owner: owner.into(),
            name,
            verdict: finding.verdict(),
            words: finding.message,
        });
    }
    let answer = Answer::of(subject);
    if answer.verdict.is_none() || answer.verdict > worst(&cases) {
        let words = answer.lines.into_iter().next().map(|line| line.words).unwrap_or_default();
        cases.push(VerdictCase {
            owner: owner.into(),
            name: "the run".into(),
            verdict: answer.verdict,
            words,
        });
    }
    cases
}

pub fn of(report: &Report<'_>) -> Vec<VerdictCase> {
    let mut cases = Vec::new();
    let subjects = report.judged_subjects();
    for subject in subjects {
        cases.extend(of_subject(
            subject,
            if subjects.len() > 1 { &subject.name } else { subject.target_name() },
        ));
    }
    if let Some(gate) = &report.gate {
        cases.retain(|case| case.verdict.is_some());
        for case in &gate.cases {
            cases.push(VerdictCase {
                owner: "gate".into(),
                name: case.name.clone(),
                verdict: Some(case.evidence.verdict()),
                words: case.words.clone(),
            });
        }
    } else if let Some(batch) = report.batch.as_ref().filter(|batch| batch.verdict() > worst(&cases)) {
        cases.push(VerdictCase {
            owner: "batch".into(),
            name: "all were held to the same".into(),
            verdict: batch.verdict(),
            words: batch.describe(),
        });
    }
    cases
}
