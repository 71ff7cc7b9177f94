//! Markdown, for a ticket or a pull request. It has no HTML, and leaves to the page what is long and seldom read.

use crate::report::document::{Document, DriveSection, FindingCard, Sheet, SvgFigure, capitalised};
use crate::target::seal;
use crate::units::text;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A ticket takes some tens of thousands of characters.
const MOST_ROWS: usize = 60;

/// So that it is shown as it is, in a paragraph or in a cell.
fn escaped(words: &str) -> String {
    let words = text::plain(words.trim());
    let mut safe = String::new();
    for (place, letter) in words.char_indices() {
        let before = &words[..place];
        let after = &words[place + letter.len_utf8()..];
        let is_markup = match letter {
            '\\' | '`' | '*' | '[' | ']' | '|' | '#' | '~' | '$' | '@' => true,
            '_' => !before.ends_with(char::is_alphanumeric) || !after.starts_with(char::is_alphanumeric),
            // These would make a link of an address.
            ':' => after.starts_with("//"),
            '.' if before.ends_with("www") => true,
            // These would begin a list or draw a line.
            '.' | ')' => !after.starts_with(char::is_alphanumeric) && before.parse::<u64>().is_ok(),
            '-' | '+' => place == 0 && !after.starts_with(char::is_alphanumeric),
            _ => false,
        };
        match letter {
            '&' => safe += "&amp;",
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            _ if is_markup => safe.extend(['\\', letter]),
            _ => safe.push(letter),
        }
    }
    safe
}

/// A path as the target of a link.
fn address(path: &Path) -> String {
    let mut address = String::new();
    for byte in path.as_os_str().as_bytes() {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(byte) {
            address.push(char::from(*byte));
        } else {
            address += &format!("%{byte:02X}");
        }
    }
    address
}

/// After its verdict's word, if it has one.
fn tagged(tag: &str, words: &str) -> String {
    if tag.is_empty() { escaped(words) } else { format!("**{tag}**: {}", escaped(words)) }
}

struct Markdown<'a> {
    blocks: Vec<String>,
    charts: &'a Path,
}

impl Markdown<'_> {
    fn heading(&mut self, marks: &str, words: &str) {
        self.blocks.push(format!("{marks} {}", escaped(words)));
    }

    fn paragraph(&mut self, tag: &str, words: &str) {
        if !words.is_empty() {
            self.blocks.push(tagged(tag, words));
        }
    }

    /// The items are escaped already.
    fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let lines: Vec<String> = items.into_iter().map(|item| format!("- {item}")).collect();
        if !lines.is_empty() {
            self.blocks.push(lines.join("\n"));
        }
    }

    fn table(&mut self, sheet: &Sheet) {
        if sheet.rows.is_empty() {
            return;
        }
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let rules = sheet.titles.iter().map(|title| if title.is_figure() { "--:" } else { "---" }.into());
        let mut lines = vec![
            line(sheet.titles.iter().map(|title| escaped(&title.text)).collect()),
            line(rules.collect()),
        ];
        for row in sheet.rows.iter().take(MOST_ROWS) {
            lines.push(line(row.iter().map(|cell| escaped(&cell.text)).collect()));
        }
        self.blocks.push(lines.join("\n"));
        if sheet.rows.len() > MOST_ROWS {
            self.paragraph("", &format!("These are the first {MOST_ROWS} of {} rows.", sheet.rows.len()));
        }
    }

    /// To each that has a file.
    fn links<'f>(&self, figures: impl IntoIterator<Item = &'f SvgFigure>) -> Vec<String> {
        let link = |figure: &SvgFigure| {
            Some(format!(
                "[{}]({})",
                escaped(&figure.title),
                address(&self.charts.join(figure.file.as_ref()?))
            ))
        };
        figures.into_iter().filter_map(link).collect()
    }

    fn pictures(&mut self, figures: &[SvgFigure]) {
        for link in self.links(figures) {
            self.blocks.push(format!("!{link}"));
        }
    }

    fn cards(&mut self, cards: &[FindingCard]) {
        for card in cards {
            self.paragraph(card.tag, &card.message);
            if let Some(sheet) = &card.sheet {
                self.table(sheet);
            }
            self.pictures(&card.figures);
        }
    }

    fn lead(&mut self, document: &Document) {
        let lead = &document.lead;
        let simulated = if document.is_simulated { " (simulated)" } else { "" };
        let incomplete = if document.is_incomplete { " (incomplete)" } else { "" };
        self.heading("#", &format!("{}{simulated}{incomplete}", document.heading));
        self.paragraph("", &document.subheading);
        self.paragraph("", &lead.question);
        self.paragraph(lead.word, &lead.sentence);
        self.list(
            lead.figures.iter().map(|(name, value)| format!("{}: **{}**", escaped(name), escaped(value))),
        );
        if let Some(changes) = &lead.changes {
            self.table(changes);
        }
        self.paragraph("", &lead.method);
        if let Some(batch) = &lead.batch {
            self.table(batch);
        }
        for (tag, words) in &lead.lines {
            self.paragraph(tag, words);
        }
        self.paragraph("", &lead.note);
    }

    fn caveats(&mut self, document: &Document) {
        let mut items = Vec::new();
        for caveat in &document.caveats {
            let name = caveat.code.map_or("Departure".into(), |code| format!("`{code}`"));
            let extent = if caveat.extent.is_empty() {
                String::new()
            } else {
                format!(" ({})", escaped(&caveat.extent))
            };
            items.push(format!("{name}{extent}: {}", escaped(&capitalised(&caveat.message))));
        }
        for difference in &document.unlike {
            items.push(format!("The runs are unlike in {}", escaped(difference)));
        }
        if !items.is_empty() {
            self.heading("##", "What could make it wrong");
            self.list(items);
        }
    }

    fn drive(&mut self, drive: &DriveSection, is_batch: bool) {
        let mut lesser: Vec<&SvgFigure> =
            drive.preconditioning.iter().chain(&drive.settling).chain(&drive.histograms).collect();
        lesser.extend(drive.preconditioning_findings.iter().flat_map(|card| &card.figures));
        if is_batch {
            lesser.splice(0..0, drive.time.iter().chain(&drive.map));
            if !drive.findings.is_empty() || !self.links(lesser.clone()).is_empty() {
                self.heading("##", &drive.name);
                self.cards(&drive.findings);
                self.list(self.links(lesser));
            }
            return;
        }
        self.heading("##", "The run");
        self.pictures(&drive.time);
        self.pictures(&drive.map);
        self.list(self.links(lesser));
        if !drive.spikes.rows.is_empty() {
            self.paragraph("", &capitalised(&drive.spikes_note));
        }
        for sheet in [&drive.spikes, &drive.events].into_iter().chain(&drive.smart) {
            self.table(sheet);
        }
        for (heading, facts) in &drive.facts {
            self.heading("###", heading);
            self.list(facts.iter().map(|(name, value)| format!("{name}: {}", escaped(value))));
        }
    }
}

/// `charts` is the folder of the charts' files, as seen from this one.
pub fn text(document: &Document, charts: &Path) -> String {
    let mut markdown = Markdown { blocks: Vec::new(), charts };
    markdown.lead(document);
    markdown.caveats(document);
    for test in &document.tests {
        markdown.heading("##", &test.heading);
        markdown.paragraph("", &test.purpose);
        for part in &test.parts {
            markdown.cards(&part.leading);
            markdown.pictures(&part.figures);
            markdown.cards(&part.cards);
        }
    }
    for drive in &document.drives {
        markdown.drive(drive, document.is_batch);
    }
    markdown.paragraph(
        "",
        &format!("Made by iodyno {}. A dash is a figure that was not measured.", env!("CARGO_PKG_VERSION")),
    );
    // The definition of a link that nothing uses is not shown.
    format!("{}\n\n[//]: # ({})\n", markdown.blocks.join("\n\n"), seal::BLANK)
}
