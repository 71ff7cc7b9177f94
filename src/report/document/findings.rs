//! Each test: its pictures, and then its findings and their tables.

use super::capitalised;
use super::figures::{HALF, WIDE, curve_figures, track_figures};
use super::sheet::Sheet;
use super::svg::SvgFigure;
use crate::chart::picture::{self, Picture, SharedTest};
use crate::compare::{EVERY_FIGURE, Subject, Trend};
use crate::record::Finding;
use crate::report::Report;
use crate::report::answer::Answer;
use crate::timeline::tables;
use std::collections::BTreeMap;

const AXIS_STEPS: usize = 5;
/// A longer table is folded away.
const OPEN_ROWS: usize = 26;
/// Past this many, the loads of a trend are only in its table.
const LOADS_DRAWN: usize = 24;

pub struct FindingCard {
    /// Its verdict's word, if it has one.
    pub tag: &'static str,
    pub message: String,
    pub sheet: Option<Sheet>,
    pub is_folded: bool,
    pub figures: Vec<SvgFigure>,
}

impl FindingCard {
    pub fn of(finding: &Finding) -> Self {
        Self {
            tag: finding.verdict().map(|verdict| verdict.word()).unwrap_or_default(),
            figures: finding.tracks().iter().flat_map(|track| track_figures(track, false)).collect(),
            ..Self::of_sheet(
                &finding.message,
                finding.grid().map(Sheet::from).or_else(|| finding.table_to_show().map(Sheet::from)),
            )
        }
    }

    fn of_sheet(message: &str, sheet: Option<Sheet>) -> Self {
        let is_folded = sheet.as_ref().is_some_and(|sheet| sheet.rows.len() > OPEN_ROWS);
        Self { tag: "", message: capitalised(message), sheet, is_folded, figures: Vec::new() }
    }
}

#[derive(Default)]
pub struct TestPart {
    /// Findings whose table is the test's picture.
    pub leading: Vec<FindingCard>,
    pub figures: Vec<SvgFigure>,
    pub cards: Vec<FindingCard>,
}

/// One plan's tests.
pub struct TestSection {
    plan: String,
    pub heading: String,
    pub purpose: String,
    pub parts: Vec<TestPart>,
}

fn section_of<'s>(
    sections: &'s mut Vec<TestSection>,
    plan: &str,
    heading: &str,
    purpose: &str,
) -> &'s mut TestSection {
    let place = sections.iter().position(|known| known.plan == plan).unwrap_or(sections.len());
    if place == sections.len() {
        let heading = if heading.is_empty() { plan } else { heading };
        sections.push(TestSection {
            plan: plan.into(),
            heading: heading.into(),
            purpose: purpose.into(),
            parts: Vec::new(),
        });
    }
    &mut sections[place]
}

/// Several drives have no findings in common, so their figures are given as the pictures have them.
fn part_of(pictures: Vec<Picture>, is_batch: bool) -> TestPart {
    let mut part = TestPart::default();
    let is_odd = pictures.len() % 2 == 1;
    for (place, picture) in pictures.into_iter().enumerate() {
        part.figures.push(SvgFigure::of_picture(&picture, if is_odd && place == 0 { WIDE } else { HALF }));
        if is_batch && !picture.table.rows.is_empty() {
            part.cards.push(FindingCard {
                is_folded: true,
                ..FindingCard::of_sheet(&picture.title, Some(picture.table.into()))
            });
        }
    }
    part
}

fn add_card(part: &mut TestPart, finding: &Finding) {
    let first_title = finding.table.as_ref().and_then(|table| table.columns.first());
    let is_picture =
        finding.grid().is_some() || (finding.is_heading && first_title.is_some_and(String::is_empty));
    if is_picture {
        part.leading.push(FindingCard::of(finding));
    } else {
        part.cards.push(FindingCard::of(finding));
    }
}

pub fn of_tests(subject: &Subject<'_>) -> Vec<Finding> {
    let mut findings = subject.history.all_findings();
    findings.retain(|finding| !finding.is_about_method() && !subject.history.is_of_preconditioning(finding));
    findings
}

fn other_loads(report: &Report<'_>) -> TestPart {
    let mut part = part_of(picture::of_other_loads(report.subjects(), AXIS_STEPS), report.batch.is_some());
    let has_tests = |subject: &Subject<'_>| !subject.history.tests.iter().all(|test| test.precondition);
    if !report.subjects().iter().any(has_tests) {
        part.figures.splice(0..0, curve_figures(report.subjects()));
        if let [subject] = report.subjects() {
            let steps = tables::steps(subject.history, &subject.history.steps);
            if !steps.rows.is_empty() {
                part.cards.push(FindingCard::of_sheet("Each step", Some(steps.into())));
            }
        }
    }
    part
}

fn side_by_side(report: &Report<'_>) -> TestSection {
    let comparison = &report.comparison;
    let mut part = TestPart::default();
    // A gate has its own table, of the runs that are like each other.
    let tables = if report.gate.is_some() { Vec::new() } else { comparison.tables(EVERY_FIGURE) };
    for (place, table) in tables.into_iter().enumerate() {
        let mut card = FindingCard::of_sheet(&table.columns[0].clone(), Some(table.into()));
        card.is_folded |= place > 0;
        part.cards.push(card);
    }
    if report.timelines.len() > 1 {
        let legend = Sheet::of_drives(comparison.legend(), report.subjects().len());
        part.cards.push(FindingCard::of_sheet("The runs", Some(legend)));
    }
    TestSection {
        plan: String::new(),
        heading: "Side by side".into(),
        purpose: if report.changes.is_some() { "" } else { comparison.describe_spread() }.into(),
        parts: vec![part],
    }
}

pub fn of_trend(trend: &Trend<'_>) -> TestSection {
    let mut leading = Vec::new();
    for (heading, table) in
        [("Each figure", trend.overview(EVERY_FIGURE)), ("Changes between runs", trend.marks())]
    {
        if !table.rows.is_empty() {
            leading.push(FindingCard::of_sheet(heading, Some(table.into())));
        }
    }
    let mut parts = vec![TestPart { leading, ..TestPart::default() }];
    for load in trend.loads.iter().take(LOADS_DRAWN) {
        let mut part = part_of(picture::trend::pictures(trend, load, AXIS_STEPS), false);
        let card = FindingCard::of_sheet(&load.name, Some(trend.table(load).into()));
        part.cards.push(FindingCard { is_folded: true, ..card });
        parts.push(part);
    }
    let mut purpose =
        "Dates are in UTC. An upright line marks a run before which something changed.".to_owned();
    if trend.loads.len() > LOADS_DRAWN {
        purpose += &format!(" The first {LOADS_DRAWN} loads are drawn.");
    }
    TestSection { plan: String::new(), heading: "Trend".into(), purpose, parts }
}

pub fn sections(report: &Report<'_>) -> Vec<TestSection> {
    let mut sections = Vec::new();
    let mut by_block = BTreeMap::<Option<usize>, Vec<Finding>>::new();
    if let [subject] = report.subjects() {
        let lead = Answer::of(subject);
        for finding in of_tests(subject) {
            let card = FindingCard::of(&finding);
            let is_in_lead = lead.lines.iter().any(|line| line.words == finding.message);
            // What is only a sentence is not said twice.
            if card.sheet.is_some() || !card.figures.is_empty() || !is_in_lead {
                by_block.entry(finding.block).or_default().push(finding);
            }
        }
    }
    for shared in SharedTest::all(report.subjects()) {
        let test = shared.test;
        let mut part = part_of(shared.pictures(AXIS_STEPS), report.batch.is_some());
        for finding in by_block.remove(&Some(test.block)).unwrap_or_default() {
            add_card(&mut part, &finding);
        }
        section_of(&mut sections, &test.plan, &test.title, &test.purpose).parts.push(part);
    }
    let others = other_loads(report);
    if !others.figures.is_empty() || !others.cards.is_empty() {
        section_of(&mut sections, "", "The loads", "").parts.push(others);
    }
    for finding in by_block.into_values().flatten() {
        let plan = finding.plan.as_deref().unwrap_or("Findings");
        let mut part = TestPart::default();
        add_card(&mut part, &finding);
        section_of(&mut sections, plan, &capitalised(plan), "").parts.push(part);
    }
    if !report.comparison.rows.is_empty() && !report.is_one_watch() {
        sections.push(side_by_side(report));
    }
    sections
}
