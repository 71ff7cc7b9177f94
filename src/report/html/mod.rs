//! One page that needs no network and runs no script. The template escapes all text.
//!
//! It has the [`lead`] with the answer, the caveats, the tests' [`findings`], and then each [`drive`]'s run. [`figures`] chooses
//! charts, [`svg`] and [`bars`] lay them out, and [`sheet`] does so for tables.

mod bars;
mod drive;
mod figures;
mod findings;
mod lead;
mod sheet;
mod svg;

use super::Report;
use super::caveats::{self, Caveat};
use crate::compare;
use crate::target::TargetKind;
use crate::target::output::Existing;
use crate::timeline::Playback;
use anyhow::Result;
use askama::Template;
use drive::DriveSection;
use lead::Lead;

pub const EXISTING: Existing = Existing::ReplaceSealed("page");
/// The style sheet has the first few colours that tell drives apart. The rest are spread round the circle of hues.
const NAMED_COLOURS: usize = 8;
const LEAST_COLOURS: usize = 32;
const GOLDEN_ANGLE: f64 = 137.508;

#[derive(Template)]
#[template(path = "report.html")]
struct HtmlReport {
    heading: String,
    subheading: String,
    is_simulated: bool,
    is_incomplete: bool,
    lead: Lead,
    caveats: Vec<Caveat>,
    unlike: Vec<String>,
    tests: Vec<findings::TestSection>,
    drives: Vec<DriveSection>,
    is_batch: bool,
    hues: Vec<(usize, u32)>,
    version: &'static str,
}

/// Sentences begin in lower case in a terminal, where a tag goes before them.
fn capitalised(words: &str) -> String {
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
    match report.subjects().len() {
        _ if report.changes.is_some() => "Is the difference real?".into(),
        0 | 1 => first,
        count if (1..count).all(|place| model(place).as_ref() == Some(&first)) => {
            format!("{count} × {first}")
        }
        count => format!("{count} drives"),
    }
}

/// `report` is of the same sessions.
pub fn page(sessions: &[Playback], report: &Report<'_>) -> Result<String> {
    let subjects = report.subjects();
    let mut drives = Vec::new();
    for subject in subjects {
        drives.push(drive::section(&sessions[subject.session], subject, report.batch.is_some())?);
    }
    let colours = NAMED_COLOURS..subjects.len().max(LEAST_COLOURS);
    let page = HtmlReport {
        heading: heading(report),
        subheading: report.title(),
        is_simulated: subjects.iter().any(|subject| subject.history.info.kind == TargetKind::Simulated),
        is_incomplete: report.timelines.iter().any(|timeline| timeline.outcome.is_none()),
        lead: lead::of(report),
        caveats: caveats::of(report),
        unlike: compare::differences(&report.comparison),
        tests: findings::sections(report),
        drives,
        is_batch: report.batch.is_some(),
        hues: colours.map(|place| (place, (place as f64 * GOLDEN_ANGLE % 360.0) as u32)).collect(),
        version: env!("CARGO_PKG_VERSION"),
    };
    Ok(page.render()?)
}
