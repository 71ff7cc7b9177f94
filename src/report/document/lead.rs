//! The first screen: the verdict and why, and the headline figures or a row for each drive.

use super::capitalised;
use super::sheet::Sheet;
use crate::compare::{Batch, Subject};
use crate::record::{Finding, Verdict};
use crate::report::Report;
use crate::report::answer::{Answer, AnswerLine};
use crate::timeline::tables;

#[derive(Default)]
pub struct Lead {
    /// A verdict's word, or what stands in for one.
    pub word: &'static str,
    /// The test's question, if it has one.
    pub question: String,
    pub sentence: String,
    /// Each with its verdict's word, if it has one.
    pub lines: Vec<(&'static str, String)>,
    pub figures: Vec<(String, String)>,
    pub changes: Option<Sheet>,
    pub method: String,
    pub batch: Option<Sheet>,
    pub note: String,
}

fn large_word(verdict: Option<Verdict>, has_only_settled: bool) -> &'static str {
    // A large PASS beside a figure would seem to be a verdict on that figure.
    if has_only_settled { "STEADY" } else { verdict.map_or("MEASURED", Verdict::word) }
}

fn tagged(line: &AnswerLine) -> (&'static str, String) {
    (line.verdict.map(Verdict::word).unwrap_or_default(), capitalised(&line.words))
}

/// The page has the rest further down.
const LINES_SHOWN: usize = 9;

fn of_drive(subject: &Subject<'_>) -> Lead {
    let answer = Answer::of(subject);
    let history = subject.history;
    let mut lines: Vec<_> = answer.lines.iter().take(LINES_SHOWN).map(tagged).collect();
    let passed = answer.lines.iter().filter(|line| line.verdict.is_some()).count();
    let sentence = match answer.verdict {
        _ if lines.is_empty() => "Nothing was measured.".into(),
        Some(Verdict::Pass) if passed > 2 => "Everything that was asked was measured and met.".into(),
        _ => lines.remove(0).1,
    };
    let mut note = tables::target(history);
    for (name, fact) in [("serial", history.info.serial.as_deref()), ("firmware", history.firmware())] {
        note.extend(fact.map(|fact| format!(", {name} {fact}")));
    }
    note += &format!("; {}.", tables::engine(subject.timeline, history));
    if history.has_only_settled() {
        note += " No limits were set, so the pass says only that the drive reached steady state.";
    } else if answer.verdict.is_none() {
        note += " No limits were set, so there is no pass or fail.";
    }
    let word = large_word(answer.verdict, history.has_only_settled());
    Lead { word, sentence, lines, figures: answer.figures, note, ..Lead::default() }
}

fn of_batch(batch: &Batch<'_>) -> Lead {
    let mut lines: Vec<_> = batch.describe_outliers().into_iter().map(|words| ("APART", words)).collect();
    for subject in batch.in_need_of_words() {
        if let Some((word, why)) = Answer::of(subject).lines.first().map(tagged) {
            lines.push((word, format!("{}: {why}", subject.name)));
        }
    }
    let note = batch.load.as_ref().map(|load| format!("The figures are of {load}.")).unwrap_or_default();
    Lead {
        word: large_word(batch.verdict(), batch.has_only_settled()),
        sentence: capitalised(&batch.describe()),
        lines,
        batch: Some(Sheet::of_drives(batch.table(), batch.rows.len())),
        note,
        ..Lead::default()
    }
}

/// That of the last test that asks one. A pass that is on something else must not seem to answer it.
fn question(report: &Report<'_>) -> Option<String> {
    let mut tests = report.subjects().iter().flat_map(|subject| &subject.history.tests);
    let test = tests.rfind(|test| test.purpose.ends_with('?'))?;
    let is_its_verdict = |finding: &Finding| {
        finding.plan.as_ref() == Some(&test.plan)
            && finding.verdict().is_some()
            && !finding.is_about_steady_state()
    };
    let is_misleading = |subject: &Subject<'_>| {
        subject.history.verdict() == Some(Verdict::Pass)
            && !subject.history.findings.iter().any(is_its_verdict)
    };
    (!report.subjects().iter().any(is_misleading)).then(|| test.purpose.clone())
}

pub fn of(report: &Report<'_>) -> Lead {
    if let Some(trend) = report.only_trend() {
        return Lead { word: "TREND", sentence: trend.describe(), ..Lead::default() };
    }
    let mut lead = match (&report.batch, report.subjects().first()) {
        (Some(batch), _) => of_batch(batch),
        (None, Some(subject)) => of_drive(subject),
        (None, None) => Lead::default(),
    };
    if let Some(changes) = &report.changes {
        let mut shown = Vec::from_iter(&changes.list);
        if let Some(gate) = &report.gate {
            shown.retain(|change| change.gate.is_some());
            lead.word = gate.verdict().word();
            lead.sentence = gate.describe();
            lead.method = [vec![gate.describe_method()], gate.remarks.clone()].concat().join(" ");
            let reasons = gate.reasons().into_iter().skip(1).take(LINES_SHOWN);
            lead.lines.splice(0..0, reasons.map(|(verdict, words)| (verdict.word(), words.to_owned())));
        } else {
            lead.word = if changes.real().is_empty() { "UNCLEAR" } else { "DIFFERENT" };
            // It may begin with a title, which keeps its spelling.
            lead.sentence =
                if changes.real().is_empty() { capitalised(&changes.describe()) } else { changes.describe() };
            lead.method = changes.describe_method();
        }
        lead.changes = (!shown.is_empty()).then(|| changes.table(&shown).into());
    } else {
        lead.question = question(report).unwrap_or_default();
    }
    lead
}
