//! fio's own outputs: its [`normal`] text, its [`terse`] lines, its JSON [`document`] and its [`logs`].
//!
//! [`figures`] has each job's and each clone's, which add up to an [`entry`], and [`disks`] and [`idleness`] have
//! the kernel's. But for the [`status`], nothing is written before the run is over.

mod disks;
mod document;
mod entry;
mod figures;
mod idleness;
mod logs;
mod normal;
mod status;
mod steady;
mod terse;

use super::Report;
use super::text::{self, TextPage};
use crate::plan::fio::{CalledAs, FioForms, Reporting};
use crate::record::{Entry, Purpose, Record};
use crate::target::output::{self, Existing};
use crate::target::seal;
use crate::timeline::Timeline;
use crate::units::Nanos;
use anyhow::{Context, Error, Result};
use disks::{DiskCounters, DiskUse};
use entry::FioEntry;
use figures::ThreadFigures;
use idleness::{IdleCounters, Idleness};
use status::StatusWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

const SEAL_KIND: &str = "fio";
/// The release of fio whose forms these are.
const FOLLOWED_RELEASE: &str = "fio-3.41";

/// It never passes for fio itself.
pub fn version(called_as: CalledAs) -> String {
    let own = concat!("iodyno-", env!("CARGO_PKG_VERSION"));
    if called_as == CalledAs::Fio { format!("{FOLLOWED_RELEASE}-{own}") } else { own.into() }
}

/// All that the forms say, at one time.
struct FioReport<'a> {
    asked: &'a Reporting,
    timeline: &'a Timeline,
    version: String,
    date: String,
    entries: Vec<FioEntry<'a>>,
    disks: Vec<DiskUse>,
    idleness: Option<Idleness>,
}

pub struct FioOutputs {
    asked: Reporting,
    threads: ThreadFigures,
    /// The kernel's counts are taken from then on, so they lack the guard's reads and the laying out of files.
    has_job_begun: bool,
    disks: Option<DiskCounters>,
    processors: Option<IdleCounters>,
    status: Option<StatusWriter>,
    status_due: Nanos,
    is_status_asked: Arc<AtomicBool>,
    /// What is left for stdout, once the run is over.
    pub for_stdout: Option<String>,
}

impl FioOutputs {
    pub fn new(asked: Reporting) -> Self {
        Self {
            threads: ThreadFigures::new(&asked),
            has_job_begun: false,
            disks: None,
            processors: None,
            status: None,
            status_due: if asked.forms.is_any() {
                asked.status_interval.unwrap_or(Nanos::NEVER)
            } else {
                Nanos::NEVER
            },
            is_status_asked: Arc::default(),
            for_stdout: None,
            asked,
        }
    }

    /// Gives the signal by which a program that calls fio asks for the figures so far.
    pub fn listen_for_status(&self) -> Result<Option<i32>> {
        if self.asked.called_as != CalledAs::Fio {
            return Ok(None);
        }
        signal_hook::flag::register(libc::SIGUSR1, self.is_status_asked.clone())?;
        Ok(Some(libc::SIGUSR1))
    }

    /// Refuses each that would overwrite somebody's data, and creates nothing. `others` are the run's own files.
    pub fn refusals(&self, others: &[PathBuf]) -> Vec<Error> {
        let mut refusals = Vec::new();
        let mut others = others.to_vec();
        if !self.is_discarded()
            && let Some(path) = &self.asked.output
        {
            refusals.extend(output::check(path, self.existing(), &others).context("--output").err());
            others.push(path.into());
        }
        refusals.extend(logs::check(&self.asked, &others).err());
        refusals
    }

    fn existing(&self) -> Existing {
        match self.asked.called_as {
            CalledAs::Iodyno => Existing::ReplaceSealed(SEAL_KIND),
            CalledAs::Fio => Existing::ReplaceForCaller(SEAL_KIND),
        }
    }

    fn is_discarded(&self) -> bool {
        self.asked.output.as_deref() == Some(Path::new("/dev/null"))
    }

    pub fn takes_stdout(&self) -> bool {
        self.asked.forms.is_any() && self.asked.output.is_none()
    }

    pub fn tell(&mut self, timeline: &Timeline, entry: &Entry) {
        // Of several targets, the first is under load before its beginning is told.
        let is_due = timeline.targets.len() > 1
            || matches!(&entry.record, Record::Begin(segment) if segment.purpose == Purpose::Measure);
        if is_due && !std::mem::replace(&mut self.has_job_begun, true) {
            let has_disk_figures = self.asked.jobs.iter().any(|job| job.outputs.has_disk_figures);
            self.disks = has_disk_figures.then(|| DiskCounters::start(timeline, entry.at));
            self.processors = self.asked.idle_detail.and_then(IdleCounters::start);
        }
        match (&entry.record, entry.target) {
            (Record::Thread(told), Some(target)) => self.threads.add(&self.asked, timeline, target, told),
            (Record::Second(second), _)
                if self.is_status_asked.swap(false, Ordering::Relaxed) || second.end() >= self.status_due =>
            {
                self.give_status(timeline, second.end());
            }
            _ => {}
        }
    }

    fn give_status(&mut self, timeline: &Timeline, now: Nanos) {
        self.status_due = now.next_multiple(self.asked.status_interval.unwrap_or(Nanos::NEVER));
        // An error comes again at the end.
        if let (Ok(text), false) = (self.forms(timeline, None), self.is_discarded()) {
            let existing = self.existing();
            self.status
                .get_or_insert_with(|| StatusWriter::start(self.asked.output.clone(), existing))
                .offer(text);
        }
    }

    /// All that are asked for, in fio's order.
    fn forms(&self, timeline: &Timeline, idleness: Option<Idleness>) -> Result<String> {
        let asked = &self.asked;
        let figures = self.threads.of_jobs(asked, timeline);
        let now = jiff::Timestamp::from_millisecond(timeline.unix_ms(timeline.now))?;
        let report = FioReport {
            asked,
            timeline,
            version: version(asked.called_as),
            date: now
                .to_zoned_datetime(jiff::tz::TimeZone::system())
                .strftime("%a %b %e %H:%M:%S %Y")
                .to_string(),
            entries: entry::entries_of(asked, &figures, timeline),
            disks: self.disks.as_ref().map(|disks| disks.use_until(timeline.now)).unwrap_or_default(),
            idleness,
        };
        let mut out = String::new();
        if asked.forms.text && self.status.is_none() {
            normal::write_opening(&mut out, asked, &report.version)?;
        }
        if asked.forms.terse {
            out += &terse::text(&report);
        }
        if asked.forms.json {
            out += &document::text(&report)?;
        }
        if asked.forms.text {
            normal::write(&mut out, &report)?;
        }
        Ok(out)
    }

    /// Writes the files of a run that is over, and says what could not be written.
    pub fn finish(&mut self, timeline: &Timeline) -> Vec<String> {
        let logged = logs::write(&self.asked, &self.threads.of_jobs(&self.asked, timeline), timeline);
        let written = [self.write_output(timeline), logged];
        written.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect()
    }

    fn write_output(&mut self, timeline: &Timeline) -> Result<()> {
        if self.is_discarded() {
            return Ok(());
        }
        let idleness = self.processors.take().map(IdleCounters::finish);
        let mut contents = self.forms(timeline, idleness)?;
        if let Some(status) = self.status.take() {
            return status.finish(contents);
        }
        let Some(path) = &self.asked.output else {
            self.for_stdout = self.takes_stdout().then_some(contents);
            return Ok(());
        };
        match self.asked.forms {
            FioForms { text: false, terse: false, json: false, .. } => {
                let mut page = TextPage::new(None);
                page.line(version(self.asked.called_as));
                text::write(&mut page, &Report::of(&[timeline]), text::Detail::EveryRow, &[]);
                contents = page.finish() + seal::BLANK + "\n";
            }
            FioForms { text: false, json: true, .. } => {
                let open = contents.trim_end_matches("\n}\n");
                contents = format!("{open},\n  \"checksum\" : \"{}\"\n}}\n", seal::BLANK);
            }
            _ => {}
        }
        output::write(path, self.existing(), contents).context("--output")
    }
}
