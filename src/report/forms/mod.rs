//! A report as files: the [`html`] page, [`markdown`], [`junit`], and [`charts`] that stand alone, in the [`palette`]'s colours.
//!
//! Each is drawn from one [`Document`]. A run writes them at its end, in [`of_run`].

mod charts;
mod html;
mod junit;
mod markdown;
mod of_run;
mod palette;

pub use of_run::RunForms;

use super::STDOUT;
use super::document::Document;
use crate::target::output::{self, Existing};
use crate::target::seal;
use crate::units::{show, text};
use anyhow::{Context, Error, Result};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Html,
    Markdown,
    Junit,
}

impl Form {
    fn flag(self) -> &'static str {
        match self {
            Self::Html => "--html",
            Self::Markdown => "--markdown",
            Self::Junit => "--junit",
        }
    }

    /// The kind of its seal.
    fn kind(self) -> &'static str {
        match self {
            Self::Html => "page",
            Self::Markdown => "markdown",
            Self::Junit => "junit",
        }
    }

    /// `charts` is the folder to which Markdown links.
    pub fn draw(self, document: &Document, charts: &Path) -> Result<String> {
        Ok(match self {
            Self::Html => tamed(&html::page(document)?),
            Self::Markdown => markdown::text(document, charts),
            Self::Junit => tamed(&junit::text(document)?),
        })
    }
}

/// A template escapes markup, and not what XML forbids or a terminal obeys.
fn tamed(markup: &str) -> String {
    markup.lines().map(|line| text::plain(line) + "\n").collect()
}

/// Where the user wants which form.
#[derive(Clone, Debug, Default)]
pub struct FormPaths {
    pub files: Vec<(Form, PathBuf)>,
    pub charts: Option<PathBuf>,
}

#[derive(Default)]
pub struct WrittenForms {
    /// A line for each file or folder.
    pub done: Vec<String>,
    pub failures: Vec<String>,
    pub for_stdout: Option<String>,
}

/// The way to the charts from the folder of a file that links to them.
fn way_to(charts: &Path, from: &Path) -> Result<PathBuf> {
    let charts = charts.canonicalize()?;
    let from = output::resolve(from)?.with_file_name("");
    let shared = from.iter().zip(&charts).take_while(|(one, other)| one == other).count();
    let mut way = PathBuf::new();
    for _ in from.iter().skip(shared) {
        way.push("..");
    }
    way.extend(charts.iter().skip(shared));
    Ok(way)
}

impl FormPaths {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.charts.is_none()
    }

    pub fn takers_of_stdout(&self) -> Vec<String> {
        let takers = self.files.iter().filter(|(_, path)| path == Path::new(STDOUT));
        takers.map(|(form, _)| format!("{} {STDOUT}", form.flag())).collect()
    }

    /// Refuses each that would overwrite somebody's data, and creates nothing. `others` are the run's own files.
    pub fn refusals(&self, others: &[PathBuf]) -> Vec<Error> {
        let mut refusals = Vec::new();
        let mut others = others.to_vec();
        for (form, path) in self.files.iter().filter(|(_, path)| path != Path::new(STDOUT)) {
            // The folder for the charts is made first, and may be the one that it goes into.
            let is_among_charts = self.charts.as_ref().is_some_and(|charts| {
                path.parent().is_some_and(|folder| {
                    !folder.exists() && charts.starts_with(folder) && folder != Path::new("")
                })
            });
            if !is_among_charts {
                refusals.extend(
                    output::check(path, Existing::ReplaceSealed(form.kind()), &others)
                        .context(form.flag())
                        .err(),
                );
            }
            others.push(path.clone());
        }
        if let Some(folder) = &self.charts {
            refusals.extend(charts::check_folder(folder, &others).context("--charts").err());
        }
        refusals
    }

    fn write_file(
        &self,
        form: Form,
        path: &Path,
        document: &Document,
        written: &mut WrittenForms,
    ) -> Result<()> {
        let charts = self.charts.as_ref().and_then(|charts| way_to(charts, path).ok()).unwrap_or_default();
        let contents = form.draw(document, &charts)?;
        if path == Path::new(STDOUT) {
            written.for_stdout = Some(String::from_utf8(seal::sealed(contents, form.kind()))?);
            return Ok(());
        }
        output::write(path, Existing::ReplaceSealed(form.kind()), contents)?;
        written.done.push(format!("Wrote {}", path.display()));
        Ok(())
    }

    /// One that fails does not keep the others from being written.
    pub fn write(&self, mut document: Document) -> WrittenForms {
        let mut written = WrittenForms::default();
        if let Some(folder) = &self.charts {
            match charts::write(&mut document, folder) {
                Ok(count) => written.done.push(format!(
                    "Wrote {} in {}",
                    show::plural(count, "chart"),
                    folder.display()
                )),
                Err(error) => written.failures.push(format!("--charts: {error:#}")),
            }
        }
        for (form, path) in &self.files {
            if let Err(error) = self.write_file(*form, path, &document, &mut written) {
                written.failures.push(format!("{}: {error:#}", form.flag()));
            }
        }
        written
    }
}
