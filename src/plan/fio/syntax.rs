//! A job file's lines: sections, comments, includes and variables.

use super::options;
use crate::plan::PlanInputs;
use crate::plan::source::{INCLUDE_LIMIT, PlanText, SIZE_LIMIT, interpolate};
use crate::units::text;
use anyhow::{Context, Result, bail, ensure};
use std::rc::Rc;

const JOB_LIMIT: usize = 2000;
const UNSET_LISTED: usize = 30;
const INCLUDED_FILES_LIMIT: usize = 5000;

#[derive(Debug)]
pub struct FioOption {
    /// Its main name, whichever alias was written.
    pub key: String,
    pub value: Option<String>,
    pub origin: String,
}

/// A job, with what `[global]` had given by then.
#[derive(Clone, Debug, Default)]
pub struct FioSection {
    pub name: String,
    pub origin: String,
    /// In order, with only the last of each key.
    pub settings: Vec<Rc<FioOption>>,
}

struct JobFileReader<'a> {
    inputs: &'a PlanInputs,
    global: FioSection,
    jobs: Vec<FioSection>,
    /// `None` before the first section.
    in_global: Option<bool>,
    bytes: usize,
    files: usize,
    /// Variables that have no value, each with where it is first used.
    unset: Vec<(String, String)>,
}

pub fn sections(source: &PlanText, inputs: &PlanInputs) -> Result<Vec<FioSection>> {
    let mut reader = JobFileReader {
        inputs,
        global: FioSection::default(),
        jobs: Vec::new(),
        in_global: None,
        bytes: 0,
        files: 0,
        unset: Vec::new(),
    };
    let read = reader.file(source, 0);
    if let Some((_, origin)) = reader.unset.first() {
        let each = |form: fn(&str) -> String, gap| {
            reader.unset.iter().map(|(name, _)| form(name)).collect::<Vec<_>>().join(gap)
        };
        let names = each(|name| format!("${{{name}}}"), ", ");
        let flags = each(|name| format!("--set {name}=VALUE"), " ");
        bail!("{origin}: there is no value for {names}; export each, or add {flags}");
    }
    read.map(|()| reader.jobs)
}

impl JobFileReader<'_> {
    fn file(&mut self, source: &PlanText, depth: usize) -> Result<()> {
        self.bytes += source.text.len();
        self.files += 1;
        ensure!(
            self.bytes as u64 <= SIZE_LIMIT.0 && self.files <= INCLUDED_FILES_LIMIT,
            "with its includes the job file is over the limit of {SIZE_LIMIT} or {INCLUDED_FILES_LIMIT} files"
        );
        for (number, line) in (1..).zip(source.text.lines()) {
            let line = line.split([';', '#']).next().unwrap_or_default().trim();
            if !line.is_empty() {
                let origin = format!("{}, line {number}", source.name);
                let included = self.line(line, &origin, source, depth).context(origin)?;
                if let Some(included) = &included {
                    self.file(included, depth + 1)?;
                }
            }
        }
        Ok(())
    }

    /// Gives the file to read next, if the line includes one.
    fn line(
        &mut self,
        line: &str,
        origin: &str,
        source: &PlanText,
        depth: usize,
    ) -> Result<Option<PlanText>> {
        let line = interpolate(line, |name| {
            let value = self.inputs.parameter(name).map(str::to_owned).or_else(|| std::env::var(name).ok());
            // The target comes from the command line, so its name need not be given twice.
            let unused = ["filename", "directory"].iter().any(|key| line.to_lowercase().starts_with(key));
            let name = text::clipped(&text::plain(name), 60);
            if value.is_none()
                && !unused
                && self.unset.len() < UNSET_LISTED
                && self.unset.iter().all(|(known, _)| *known != name)
            {
                self.unset.push((name, origin.into()));
            }
            Ok(value.unwrap_or_default())
        })?;
        self.bytes += line.len() / 8;
        ensure!(
            self.bytes as u64 <= SIZE_LIMIT.0 * 2,
            "its variables take the job file over the limit of {SIZE_LIMIT}"
        );
        if let Some(name) = line.strip_prefix('[') {
            let name =
                text::plain(name.strip_suffix(']').context("a section's name must end with ]")?.trim());
            ensure!(self.jobs.len() < JOB_LIMIT, "there are more than the limit of {JOB_LIMIT} jobs");
            self.in_global = Some(name.eq_ignore_ascii_case("global"));
            if self.in_global == Some(false) {
                self.jobs.push(FioSection { name, origin: origin.into(), ..self.global.clone() });
            }
            return Ok(None);
        }
        if let Some((_, file)) =
            line.split_once(char::is_whitespace).filter(|(word, _)| word.eq_ignore_ascii_case("include"))
        {
            ensure!(
                depth < INCLUDE_LIMIT,
                "includes nest deeper than the limit of {INCLUDE_LIMIT}; does a file include itself?"
            );
            let beside = source.path.with_file_name("").join(file.trim());
            let path = if beside.exists() { beside } else { file.trim().into() };
            ensure!(
                path.is_file(),
                "cannot include {}: there is no such file beside the job",
                text::quoted(file)
            );
            return PlanText::read(&path).map(Some);
        }
        let (key, value) = line
            .split_once('=')
            .map_or((line.as_str(), None), |(key, value)| (key, Some(value.trim().to_owned())));
        let section = match self.in_global {
            Some(true) => Some(&mut self.global),
            _ => self.jobs.last_mut(),
        };
        let section = section
            .context("an option stands before any section; put [global] or a job's [name] above it")?;
        let key = options::main_name(key)?;
        section.settings.retain(|setting| setting.key != key);
        section.settings.push(Rc::new(FioOption { key, value, origin: origin.into() }));
        Ok(None)
    }
}
