//! Each chart as an SVG file with its own title, units, legend and background.

use super::palette::{self, Colour};
use super::tamed;
use crate::report::document::{Document, FindingCard, LETTER_WIDTH, SvgFigure, SvgText};
use crate::target::output::{self, Existing};
use crate::units::text;
use anyhow::{Context, Result, ensure};
use askama::Template;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use unicode_width::UnicodeWidthStr;

const EXISTING: Existing = Existing::ReplaceSealed("chart");
const MARGIN: i32 = 14;
const LINE_HEIGHT: i32 = 16;
const TITLE_LETTER_WIDTH: f64 = 8.6;
/// A line's sample in the legend, with the space after it.
const KEY_WIDTH: i32 = 19;
const LONGEST_NAME: usize = 80;

#[derive(Template)]
#[template(path = "chart.svg")]
struct ChartFile<'a> {
    figure: &'a SvgFigure,
    colours: &'a [Colour],
    width: i32,
    height: i32,
    /// Where the drawing begins, under the lines so far.
    top: i32,
    lines: Vec<SvgText>,
    /// The legend's samples: each one's class, left and top.
    keys: Vec<(String, i32, i32)>,
}

impl<'a> ChartFile<'a> {
    fn new(figure: &'a SvgFigure, about: &str, colours: &'a [Colour]) -> Self {
        let width = figure.width as i32 + 2 * MARGIN;
        let mut file =
            Self { figure, colours, width, height: 0, top: MARGIN / 2, lines: Vec::new(), keys: Vec::new() };
        file.add_lines("plain title", &figure.title, TITLE_LETTER_WIDTH);
        file.add_lines("faint", about, LETTER_WIDTH);
        file.add_legend();
        let [along, up] = &figure.axes;
        file.top += LINE_HEIGHT / 2;
        if !up.is_empty() {
            file.add_lines("plain", up, LETTER_WIDTH);
        }
        let bottom = file.top + figure.height as i32 + LINE_HEIGHT;
        file.lines.push(SvgText {
            class: "plain middle".into(),
            x: width / 2,
            y: bottom - 2,
            text: along.clone(),
        });
        file.height = bottom + MARGIN / 2;
        file
    }

    fn add_lines(&mut self, class: &str, words: &str, letter_width: f64) {
        let columns = (f64::from(self.figure.width) / letter_width) as usize;
        for line in text::wrapped(words, columns) {
            self.top += LINE_HEIGHT;
            self.lines.push(SvgText {
                class: class.into(),
                x: MARGIN,
                y: self.top,
                text: text::clipped(&line, columns),
            });
        }
    }

    fn add_legend(&mut self) {
        let mut left = self.width;
        for (class, name) in &self.figure.legend {
            let name = text::clipped(name, (f64::from(self.figure.width) / LETTER_WIDTH) as usize - 4);
            let width = KEY_WIDTH + (name.width() as f64 * LETTER_WIDTH) as i32 + MARGIN;
            if left + width > self.width {
                self.top += LINE_HEIGHT;
                left = MARGIN;
            }
            self.keys.push((class.clone(), left, self.top - 5));
            self.lines.push(SvgText { class: "plain".into(), x: left + KEY_WIDTH, y: self.top, text: name });
            left += width;
        }
    }
}

/// Only of letters that are safe in a path and in a link.
fn file_stem(words: &str) -> String {
    let lower = words.to_lowercase();
    let parts: Vec<&str> =
        lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty()).collect();
    let mut stem = parts.join("-");
    stem.truncate(LONGEST_NAME);
    if stem.is_empty() { "chart".into() } else { stem.trim_end_matches('-').into() }
}

/// A chart of the document, with the start of its file's name and the line under its title.
type Placed<'d> = (&'d mut SvgFigure, String, String);

fn of_cards(cards: &mut [FindingCard]) -> impl Iterator<Item = &mut SvgFigure> {
    cards.iter_mut().flat_map(|card| &mut card.figures)
}

fn all_charts(document: &mut Document) -> Vec<Placed<'_>> {
    let simulated = if document.is_simulated { "Simulated. " } else { "" };
    let mut charts = Vec::new();
    for test in &mut document.tests {
        let about = format!("{simulated}{}; {}", document.about, document.subheading);
        for part in &mut test.parts {
            for figure in
                of_cards(&mut part.leading).chain(&mut part.figures).chain(of_cards(&mut part.cards))
            {
                charts.push((figure, test.heading.clone(), about.clone()));
            }
        }
    }
    for drive in &mut document.drives {
        let about = format!("{simulated}{}", drive.about);
        let whose = if document.is_batch { drive.name.as_str() } else { "" };
        for figure in of_cards(&mut drive.findings).chain(of_cards(&mut drive.preconditioning_findings)) {
            charts.push((figure, whose.into(), about.clone()));
        }
        for (section, figures) in [
            ("preconditioning", &mut drive.preconditioning),
            ("over time", &mut drive.time),
            ("settling", &mut drive.settling),
            ("map", &mut drive.map),
            ("step", &mut drive.histograms),
        ] {
            for figure in figures {
                charts.push((figure, format!("{whose} {section}"), about.clone()));
            }
        }
    }
    charts
}

/// Makes sure beforehand that it is a folder that can be written, or can become one. It is none of the `others`.
pub fn check_folder(folder: &Path, others: &[PathBuf]) -> Result<()> {
    ensure!(
        folder != Path::new(crate::report::STDOUT),
        "each chart is a file, so it cannot go to stdout; name a folder"
    );
    let folder = std::path::absolute(folder).context("an empty name is no folder")?;
    let first_missing = folder.ancestors().take_while(|above| !above.is_dir()).last();
    match first_missing {
        Some(missing) => output::check(missing, Existing::Refuse, others),
        None => output::check(&folder.join(".iodyno-chart"), Existing::Refuse, &[]),
    }
}

/// Gives how many it wrote. Each chart of the document then has the name of its file.
pub fn write(document: &mut Document, folder: &Path) -> Result<u64> {
    output::create_missing_folders(folder)?;
    let colours = palette::colours(document.subjects);
    let mut named = Vec::new();
    let mut taken = HashSet::new();
    for (figure, section, about) in all_charts(document) {
        let stem = file_stem(&format!("{section} {}", figure.title));
        let mut name = format!("{stem}.svg");
        let mut number = 1;
        while !taken.insert(name.clone()) {
            number += 1;
            name = format!("{stem}-{number}.svg");
        }
        // All are checked first, so that a refusal leaves no mix of two reports.
        output::check(&folder.join(&name), EXISTING, &[])?;
        named.push((figure, name, about));
    }
    for (figure, name, about) in named {
        let file = ChartFile::new(figure, &about, &colours).render()?;
        output::write(&folder.join(&name), EXISTING, tamed(&file))?;
        figure.file = Some(name);
    }
    Ok(taken.len() as u64)
}
