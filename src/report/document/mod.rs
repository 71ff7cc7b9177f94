//! A report, described once for the page, Markdown, JUnit and the charts that stand alone.
//!
//! It has the [`lead`] with the answer, the caveats, the tests' [`findings`], each [`drive`]'s run, and all [`verdicts`].
//! [`figures`] chooses charts, [`svg`] and [`bars`] lay them out, and [`sheet`] does so for tables.

mod bars;
mod drive;
mod figures;
mod findings;
mod lead;
mod sheet;
mod svg;
mod verdicts;

pub(super) use drive::DriveSection;
pub(super) use figures::FINE_LIMIT;
pub use figures::recorded_seconds;
pub(super) use findings::FindingCard;
pub(super) use sheet::Sheet;
pub(super) use svg::{LETTER_WIDTH, SvgFigure, SvgText};
pub(super) use verdicts::VerdictCase;

use super::Report;
use super::caveats::{self, Caveat};
use crate::compare::{self, Subject};
use crate::record::Found;
use crate::target::TargetKind;
use crate::timeline::IntervalPoint;
use anyhow::Result;
use findings::TestSection;
use lead::Lead;

/// Past this many, drives are not named one by one under a chart's title.
const DRIVES_NAMED: usize = 3;

pub struct Document {
    pub(super) heading: String,
    pub(super) subheading: String,
    /// The drives that it is of, in a line.
    pub(super) about: String,
    pub(super) is_simulated: bool,
    pub(super) is_incomplete: bool,
    pub(super) is_batch: bool,
    /// Where its plan prints on one page, the table that goes there with the answer and the caveats.
    pub(super) one_page: Option<Vec<Sheet>>,
    /// How many it has colours for.
    pub(super) subjects: usize,
    pub(super) lead: Lead,
    pub(super) caveats: Vec<Caveat>,
    pub(super) unlike: Vec<String>,
    pub(super) tests: Vec<TestSection>,
    pub(super) drives: Vec<DriveSection>,
    pub(super) verdicts: Vec<VerdictCase>,
}

/// Sentences begin in lower case in a terminal, where a tag goes before them.
pub(super) fn capitalised(words: &str) -> String {
    let mut words = words.to_owned();
    let first_word = words.split([' ', ':', ',']).next().unwrap_or_default();
    let is_name = ["rand", "seq", "zipf", "fsync", "fdatasync"].contains(&first_word)
        || first_word.contains(|c: char| !c.is_alphabetic());
    if !is_name && let Some(first) = words.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    words
}

fn heading(report: &Report<'_>) -> String {
    let model = |place: usize| {
        let info = &report.subjects().get(place)?.history.info;
        Some(info.model.clone().unwrap_or_else(|| info.name.clone()))
    };
    let first = model(0).unwrap_or_default();
    let count = report.subjects().len();
    let is_one_model = (1..count).all(|place| model(place).as_ref() == Some(&first));
    match count {
        _ if report.gate.is_some() => "Has it got worse?".into(),
        _ if report.changes.is_some() => "Is the difference real?".into(),
        _ if report.trend.is_some() && is_one_model => format!("{first}, from run to run"),
        _ if report.trend.is_some() => "From run to run".into(),
        0 | 1 => first,
        _ if is_one_model => format!("{count} × {first}"),
        _ => format!("{count} drives"),
    }
}

fn describe_drives(subjects: &[Subject<'_>]) -> String {
    let mut drives = Vec::new();
    for subject in subjects {
        let mut words = subject.target_name().to_owned();
        words.extend(subject.history.info.model.as_ref().map(|model| format!(", {model}")));
        words.extend(subject.history.firmware().map(|firmware| format!(", firmware {firmware}")));
        if !drives.contains(&words) {
            drives.push(words);
        }
    }
    if drives.len() > DRIVES_NAMED {
        return format!("{} and {} more", drives[0], drives.len() - 1);
    }
    drives.join("; ")
}

fn one_page(subject: &Subject<'_>) -> Option<Vec<Sheet>> {
    let history = subject.history;
    if history.tests.is_empty() || !history.tests.iter().all(|test| test.prints_on_one_page) {
        return None;
    }
    let of_logs = history.findings.iter().filter(|finding| matches!(finding.found, Found::Logs { .. }));
    Some(of_logs.filter_map(|finding| finding.table.clone()).map(Sheet::from).collect())
}

impl Document {
    /// `seconds_of` gives all of a target's seconds, or none where its minutes are to be drawn.
    pub fn of(
        report: &Report<'_>,
        seconds_of: impl Fn(&Subject<'_>) -> Result<Vec<IntervalPoint>>,
    ) -> Result<Self> {
        let subjects = report.subjects();
        let is_batch = report.batch.is_some();
        let mut tests = Vec::from_iter(report.trend.as_ref().map(findings::of_trend));
        let mut drives = Vec::new();
        if report.only_trend().is_none() {
            tests.extend(findings::sections(report));
            for subject in report.judged_subjects() {
                drives.push(drive::section(subject, seconds_of(subject)?, is_batch));
            }
        }
        Ok(Self {
            heading: heading(report),
            subheading: report.title(),
            about: describe_drives(subjects),
            is_simulated: subjects.iter().any(|subject| subject.history.info.kind == TargetKind::Simulated),
            is_incomplete: report.timelines.iter().any(|timeline| timeline.outcome.is_none()),
            is_batch,
            one_page: if let [only] = subjects { one_page(only) } else { None },
            subjects: subjects.len(),
            lead: lead::of(report),
            caveats: caveats::of(report),
            unlike: if report.only_trend().is_some() {
                Vec::new()
            } else {
                compare::differences(&report.comparison)
            },
            tests,
            drives,
            verdicts: verdicts::of(report),
        })
    }
}
