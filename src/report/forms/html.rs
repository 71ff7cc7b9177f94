//! One page that needs no network and runs no script. The template escapes all text.

use super::palette::{self, Colour};
use crate::report::document::{Document, capitalised};
use askama::Template;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    document: &'a Document,
    colours: Vec<Colour>,
}

pub fn page(document: &Document) -> askama::Result<String> {
    Page { document, colours: palette::colours(document.subjects) }.render()
}
