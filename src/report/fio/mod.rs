//! fio's own outputs, for `iodyno fio`: its JSON [`document`] and its [`logs`].
//!
//! [`figures`] has each job's. Nothing is written before the run is over.

mod document;
mod figures;
mod logs;

use super::Report;
use super::text::{self, TextPage};
use crate::plan::fio::{FioFormat, Reporting};
use crate::record::{Entry, Record};
use crate::target::output;
use crate::timeline::Timeline;
use anyhow::{Context, Result};
use figures::JobSeconds;
use std::path::{Path, PathBuf};

/// How a file of the summary begins, by which a later run knows that it may replace it.
const SUMMARY_OPENING: &str = "iodyno-";

pub struct FioOutputs {
    asked: Reporting,
    seconds: JobSeconds,
    troubles: Vec<String>,
}

impl FioOutputs {
    /// Refuses whatever would overwrite somebody's data, and creates nothing. `others` are the run's own files.
    pub fn new(asked: Reporting, others: &[PathBuf]) -> Result<Self> {
        let outputs = Self { seconds: JobSeconds::new(&asked), asked, troubles: Vec::new() };
        let mut others = others.to_vec();
        if let Some(path) = outputs.file() {
            output::check_own(path, outputs.opening(), &others).context("--output")?;
            output::check_folder(path).context("--output")?;
            others.push(path.into());
        }
        logs::check(&outputs.asked, &others)?;
        Ok(outputs)
    }

    fn file(&self) -> Option<&Path> {
        self.asked.output.as_deref().filter(|path| *path != Path::new("/dev/null"))
    }

    fn opening(&self) -> &'static str {
        if self.asked.format == FioFormat::Normal { SUMMARY_OPENING } else { document::OPENING }
    }

    pub fn tell(&mut self, timeline: &Timeline, entry: &Entry) {
        match (&entry.record, entry.target) {
            (Record::Second(second), Some(target)) => self.seconds.add(&self.asked, timeline, target, second),
            (Record::Closed(_), _) => {
                let written = [self.write_file(timeline), logs::write(&self.asked, &self.seconds, timeline)];
                self.troubles
                    .extend(written.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
            }
            _ => {}
        }
    }

    fn write_file(&self, timeline: &Timeline) -> Result<()> {
        let Some(path) = self.file() else { return Ok(()) };
        let contents = if self.asked.format == FioFormat::Normal {
            let mut page = TextPage::new(usize::MAX / 2);
            page.line(format!("{SUMMARY_OPENING}{}", timeline.info.version));
            text::write(&mut page, &Report::of(&[timeline]), text::Detail::EveryRow);
            page.finish()
        } else {
            document::text(&self.asked, &self.seconds, timeline)?
        };
        output::replace(path, self.opening(), &contents).context("--output")
    }

    /// The document, if it is to go to stdout.
    pub fn for_stdout(&self, timeline: &Timeline) -> Result<Option<String>> {
        let is_asked = self.asked.format != FioFormat::Normal && self.asked.output.is_none();
        is_asked.then(|| document::text(&self.asked, &self.seconds, timeline)).transpose()
    }

    /// What could not be written.
    pub fn troubles(&self) -> &[String] {
        &self.troubles
    }
}
