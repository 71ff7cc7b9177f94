//! The first screen: the verdict and why, and the headline figures or a row for each drive.

use super::capitalised;
use super::sheet::HtmlTable;
use crate::compare::{Batch, Changes, Subject};
use crate::record::Verdict;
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
    pub changes: Option<HtmlTable>,
    pub method: String,
    pub batch: Option<HtmlTable>,
    pub note: String,
}

const NO_VERDICT: &str = "MEASURED";

fn tagged(line: &AnswerLine) -> (&'static str, String) {
    (line.verdict.map(Verdict::word).unwrap_or_default(), capitalised(&line.words))
}

/// Whether all that passed is that the drive settled.
fn has_only_settled(subject: &Subject<'_>) -> bool {
    let mut judged = subject.history.findings.iter().filter(|finding| finding.verdict().is_some());
    subject.history.verdict() == Some(Verdict::Pass) && judged.all(|finding| !finding.tracks.is_empty())
}

pub fn of_drive(subject: &Subject<'_>) -> Lead {
    let answer = Answer::of(subject);
    let history = subject.history;
    let mut lines: Vec<_> = answer.lines.iter().map(tagged).collect();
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
    if has_only_settled(subject) {
        note += " No limits were set, so the pass says only that the drive reached steady state.";
    } else if answer.verdict.is_none() {
        note += " No limits were set, so there is no pass or fail.";
    }
    let word = answer.verdict.map_or(NO_VERDICT, Verdict::word);
    Lead { word, sentence, lines, figures: answer.figures, note, ..Lead::default() }
}

fn of_batch(batch: &Batch<'_>) -> Lead {
    let mut lines: Vec<_> = batch.describe_outliers().into_iter().map(|words| ("APART", words)).collect();
    for row in batch.rows.iter().filter(|row| row.verdict > Some(Verdict::Pass)) {
        if let Some((word, why)) = Answer::of(&row.subject).lines.first().map(tagged) {
            lines.push((word, format!("{}: {why}", row.subject.name())));
        }
    }
    let mut note = batch.load.as_ref().map(|load| format!("The figures are of {load}. ")).unwrap_or_default();
    if batch.rows.iter().all(|row| has_only_settled(&row.subject)) {
        note += "No limits were set, so a pass says only that the drive reached steady state.";
    }
    Lead {
        word: batch.verdict().map_or(NO_VERDICT, Verdict::word),
        sentence: capitalised(&batch.describe()),
        lines,
        batch: Some(HtmlTable::of_drives(batch.table(), batch.rows.len())),
        note,
        ..Lead::default()
    }
}

pub fn of(report: &Report<'_>) -> Lead {
    let mut lead = match (&report.batch, report.subjects().first()) {
        (Some(batch), _) => of_batch(batch),
        (None, Some(subject)) => of_drive(subject),
        (None, None) => Lead::default(),
    };
    let mut purposes =
        report.subjects().iter().flat_map(|subject| &subject.history.tests).map(|test| &test.purpose);
    if let Some(question) =
        purposes.rfind(|purpose| purpose.ends_with('?')).filter(|_| report.changes.is_none())
    {
        lead.question.clone_from(question);
    }
    if let Some(changes) = &report.changes {
        lead.word = if changes.real().is_empty() { "UNCLEAR" } else { "DIFFERENT" };
        lead.sentence = capitalised(&changes.describe());
        lead.changes = (!changes.list.is_empty()).then(|| Changes::table(&changes.list).into());
        lead.method = changes.describe_method();
    }
    lead
}
