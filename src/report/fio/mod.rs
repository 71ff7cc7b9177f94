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
use crate::target::output::{self, Existing};
use crate::target::seal;
use crate::timeline::Timeline;
use anyhow::{Context, Error, Result};
use figures::JobSeconds;
use std::path::{Path, PathBuf};

const EXISTING: Existing = Existing::ReplaceSealed("fio");

pub struct FioOutputs {
    asked: Reporting,
    seconds: JobSeconds,
}

impl FioOutputs {
    pub fn new(asked: Reporting) -> Self {
        Self { seconds: JobSeconds::new(&asked), asked }
    }

    /// Refuses each that would overwrite somebody's data, and creates nothing. `others` are the run's own files.
    pub fn refusals(&self, others: &[PathBuf]) -> Vec<Error> {
        let mut refusals = Vec::new();
        let mut others = others.to_vec();
        if let Some(path) = self.file() {
            refusals.extend(output::check(path, EXISTING, &others).context("--output").err());
            others.push(path.into());
        }
        refusals.extend(logs::check(&self.asked, &others).err());
        refusals
    }

    fn file(&self) -> Option<&Path> {
        self.asked.output.as_deref().filter(|path| *path != Path::new("/dev/null"))
    }

    pub fn tell(&mut self, timeline: &Timeline, entry: &Entry) {
        if let (Record::Second(second), Some(target)) = (&entry.record, entry.target) {
            self.seconds.add(&self.asked, timeline, target, second);
        }
    }

    /// Writes the files of a run that is over, and says what could not be written.
    pub fn finish(&self, timeline: &Timeline) -> Vec<String> {
        let written = [self.write_file(timeline), logs::write(&self.asked, &self.seconds, timeline)];
        written.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect()
    }

    fn write_file(&self, timeline: &Timeline) -> Result<()> {
        let Some(path) = self.file() else { return Ok(()) };
        let contents = if self.asked.format == FioFormat::Normal {
            let mut page = TextPage::new(None);
            page.line(format!("iodyno-{}", timeline.info.version));
            text::write(&mut page, &Report::of(&[timeline]), text::Detail::EveryRow, &[]);
            page.finish() + seal::BLANK + "\n"
        } else {
            let document = document::text(&self.asked, &self.seconds, timeline)?;
            format!("{},\n  \"checksum\" : \"{}\"\n}}\n", document.trim_end_matches("\n}\n"), seal::BLANK)
        };
        output::write(path, EXISTING, contents).context("--output")
    }

    /// The document, if it is to go to stdout.
    pub fn for_stdout(&self, timeline: &Timeline) -> Result<Option<String>> {
        let is_asked = self.asked.format != FioFormat::Normal && self.asked.output.is_none();
        is_asked.then(|| document::text(&self.asked, &self.seconds, timeline)).transpose()
    }
}
