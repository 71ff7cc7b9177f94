//! Sections, from a job file's lines, includes and variables, and from the options of a command line.

use super::options;
use crate::plan::PlanInputs;
use crate::plan::source::{INCLUDE_LIMIT, PlanText, SIZE_LIMIT, interpolate};
use crate::problems::Problems;
use crate::units::text;
use anyhow::{Context, Result, bail, ensure};
use std::fmt::Display;
use std::os::unix::fs::FileTypeExt;
use std::rc::Rc;

const JOB_LIMIT: usize = 2000;
const UNSET_LISTED: usize = 30;
const INCLUDED_FILES_LIMIT: usize = 5000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    CommandLine,
    /// With its line.
    File(String),
}

#[derive(Clone, Debug)]
pub struct FioOption {
    /// Its main name, whichever alias was written.
    pub key: &'static str,
    pub value: Option<String>,
    pub origin: Origin,
    pub is_global: bool,
}

impl FioOption {
    /// One with no value is a switch that is on.
    pub fn text(&self) -> &str {
        self.value.as_deref().unwrap_or("1")
    }

    /// fio keeps a percentage apart from a number of bytes, so a later one of those does not undo it.
    fn outlasts(&self, later: &Self) -> bool {
        let is_extent = ["offset", "offset_increment", "size", "io_size"].contains(&self.key);
        is_extent && self.text().ends_with('%') && self.text() != "0%" && !later.text().ends_with('%')
    }

    fn has_unit_of_size(&self) -> bool {
        let keys = [
            "offset",
            "offset_increment",
            "offset_align",
            "size",
            "io_size",
            "filesize",
            "bs",
            "bsrange",
            "bssplit",
            "blockalign",
            "rw",
        ];
        let mut pairs = self.text().as_bytes().array_windows();
        keys.contains(&self.key)
            && pairs
                .any(|[digit, unit]| digit.is_ascii_digit() && b"kmgtp".contains(&unit.to_ascii_lowercase()))
    }

    /// A message that says which option it is about, and where that stands.
    pub fn describe(&self, message: impl Display) -> String {
        match &self.origin {
            Origin::CommandLine => format!("--{}: {message}", self.key),
            Origin::File(line) => format!("{line}: {}: {message}", self.key),
        }
    }
}

/// A job, with what `[global]` had given by then.
#[derive(Clone, Debug, Default)]
pub struct FioSection {
    pub name: String,
    /// Where it begins, for messages.
    pub place: String,
    /// In order, with only the last of each key.
    pub options: Vec<Rc<FioOption>>,
    /// As the command line gave them, which outweighs a job file.
    pub typed_directory: Option<String>,
    pub typed_filename: Option<String>,
    /// A job file gave it a second, which to fio makes a list.
    pub has_two_filenames: bool,
    /// It is the first job of a later file, and so waits for those before it.
    pub follows_file: bool,
    pub is_of_later_file: bool,
    /// Where fio does not do what the job seems to say, and so might touch other bytes. Each says the way out.
    pub doubts: Vec<String>,
}

impl FioSection {
    /// The option `name` outweighs the section's own.
    pub fn job_name(&self) -> String {
        self.get("name").map_or_else(|| self.name.clone(), |option| text::plain(option.text()))
    }

    /// To fio, a job with no `filename` runs on the device that has its name, if there is one.
    pub fn is_named_for_device(&self) -> bool {
        let is_device = |meta: std::fs::Metadata| meta.file_type().is_block_device();
        let name = self.job_name();
        // A mistyped device must be refused, and not taken for the name of a job on a scratch file.
        self.get("filename").is_none()
            && (name.starts_with("/dev/") || std::fs::metadata(&name).is_ok_and(is_device))
    }

    pub fn has_typed_target(&self) -> bool {
        self.typed_filename.is_some() || self.typed_directory.is_some()
    }

    /// `doubts`, and one more if it has its target only from a command line that fio would not apply to it.
    pub fn all_doubts(&self) -> Vec<String> {
        let mut doubts = self.doubts.clone();
        let is_typed = self.get("filename").is_some_and(|filename| filename.origin == Origin::CommandLine);
        if self.is_of_later_file && is_typed {
            doubts.push(format!(
                "{}: fio gives --filename only to the first job file, and would run this job on another file; give each job file a command of its own",
                self.place
            ));
        }
        doubts
    }

    pub fn get(&self, key: &str) -> Option<&FioOption> {
        self.last_of(&[key])
    }

    pub fn last_of(&self, keys: &[&str]) -> Option<&FioOption> {
        self.options.iter().rfind(|option| keys.contains(&option.key)).map(|option| &**option)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    BeforeSections,
    Global,
    Job,
    /// `--section` did not choose it.
    LeftOut,
}

pub struct SectionReader<'a> {
    inputs: &'a PlanInputs,
    chosen: &'a [String],
    pub chooses_target: bool,
    global: FioSection,
    jobs: Vec<FioSection>,
    scope: Scope,
    /// The options that the section in hand began with.
    inherited: Vec<Rc<FioOption>>,
    /// The jobs that there were when the latest file began, once one has.
    jobs_before_file: Option<usize>,

    bytes: usize,
    files: usize,
    problems: Problems,
    /// Variables that have no value, each with where it is first used.
    unset: Vec<(String, String)>,
}

impl<'a> SectionReader<'a> {
    /// With none `chosen`, it takes every job.
    pub fn new(inputs: &'a PlanInputs, chosen: &'a [String]) -> Self {
        Self {
            inputs,
            chosen,
            chooses_target: false,
            global: FioSection::default(),
            jobs: Vec::new(),
            scope: Scope::Global,
            inherited: Vec::new(),
            jobs_before_file: None,

            bytes: 0,
            files: 0,
            problems: Problems::default(),
            unset: Vec::new(),
        }
    }

    pub fn typed(&mut self, option: &FioOption) {
        if option.key == "name" {
            let name = text::plain(option.text());
            let place = format!("--name={}", text::clipped(&name, 60));
            // fio takes any name that begins so for the global section, though only on a command line.
            self.begin_section(if name.starts_with("global") { "global".into() } else { name }, place);
        }
        let has_filename = self.section().is_some_and(|section| section.typed_filename.is_some());
        match option.key {
"filename" if has_filename => self.problems.add(option.describe("to fio a second one makes a list, and a job here has one target; give one to each job, after its --name")),
"directory" if has_filename => self.problems.add(option.describe("fio does not apply it to a --filename that stands before it; put it first, or leave it out")),
_ => {}
}
        if let Some(section) = self.section() {
            match option.key {
                "directory" => section.typed_directory.clone_from(&option.value),
                "filename" => section.typed_filename.clone_from(&option.value),
                _ => {}
            }
        }
        if option.key != "name" || self.scope == Scope::Job {
            self.add(option.clone());
        }
    }

    pub fn job_file(&mut self, source: &PlanText) -> Result<()> {
        if self.jobs_before_file.replace(self.jobs.len()).is_some() {
            // fio begins each later file afresh.
            self.global.options.retain(|option| {
                option.origin == Origin::CommandLine && options::lists(options::TARGETS, option.key)
            });
            self.global.doubts.clear();
            self.global.is_of_later_file = true;
        }
        self.scope = Scope::BeforeSections;
        self.file(source, 0)?;
        ensure!(
            self.scope != Scope::BeforeSections,
            "{}: it has no job; each begins with a line like [name]",
            source.name
        );
        Ok(())
    }

    /// The jobs, and what is wrong with their options' names.
    pub fn finish(self) -> Result<(Vec<FioSection>, Problems)> {
        options::refuse_other_engines(&self.jobs)?;
        if let Some((_, place)) = self.unset.first() {
            let names: Vec<String> = self.unset.iter().map(|(name, _)| format!("${{{name}}}")).collect();
            let flags: Vec<String> =
                self.unset.iter().map(|(name, _)| format!("--set {name}=VALUE")).collect();
            bail!(
                "{place}: there is no value for {}; export each, or add {}",
                names.join(", "),
                flags.join(" ")
            );
        }
        for name in self.chosen {
            ensure!(
                self.jobs.iter().any(|job| job.name == *name),
                "--section {}: no job has that name",
                text::quoted(name)
            );
        }
        ensure!(
            !self.jobs.is_empty(),
            "there is no job; each begins with a line like [name] in a file, or with --name=NAME on the command line"
        );
        ensure!(self.jobs.len() <= JOB_LIMIT, "there are more than the limit of {JOB_LIMIT} jobs");
        Ok((self.jobs, self.problems))
    }

    fn begin_section(&mut self, name: String, place: String) {
        self.inherited.clone_from(&self.global.options);
        let is_chosen = self.chosen.is_empty() || self.chosen.contains(&name);
        if name.eq_ignore_ascii_case("global") {
            self.scope = Scope::Global;
            if name != "global" {
                self.global.doubts.push(format!(
                    "{place}: to fio, {} is a job, and gives nothing to those after it; write \"global\" in lower case",
                    text::quoted(&name)
                ));
            }
        } else if is_chosen && self.jobs.len() <= JOB_LIMIT {
            self.scope = Scope::Job;
            let follows_file = self.global.is_of_later_file && self.jobs_before_file == Some(self.jobs.len());
            self.jobs.push(FioSection { name, place, follows_file, ..self.global.clone() });
        } else {
            self.scope = Scope::LeftOut;
        }
    }

    fn section(&mut self) -> Option<&mut FioSection> {
        match self.scope {
            Scope::Global => Some(&mut self.global),
            Scope::Job => self.jobs.last_mut(),
            Scope::BeforeSections | Scope::LeftOut => None,
        }
    }

    /// fio reads each size with the base of that moment, though within one section of a file the base comes first.
    fn describe_late_base(&mut self, base: &FioOption) -> Option<String> {
        let inherited = self.inherited.clone();
        let section = self.section()?;
        if section.get("kb_base").map_or("1024", FioOption::text) == base.text() {
            return None;
        }
        let earlier = if base.origin == Origin::CommandLine { &section.options } else { &inherited };
        let size = earlier.iter().find(|option| option.has_unit_of_size())?;
        Some(base.describe(format!(
            "fio does not apply it to the {} that stands before it; put it first",
            size.key
        )))
    }

    fn add(&mut self, option: FioOption) {
        let is_global = self.scope == Scope::Global;
        let late_base = if option.key == "kb_base" { self.describe_late_base(&option) } else { None };
        if let Some(section) = self.section() {
            section.doubts.extend(late_base);
            if let Some(earlier) = section.get(option.key)
                && earlier.outlasts(&option)
            {
                section.doubts.push(option.describe(format!(
                    "fio keeps the earlier {} in force beside it; give that only to the jobs that it is for",
                    text::quoted(earlier.text())
                )));
            }
            section.has_two_filenames |= option.key == "filename"
                && section.get("filename").is_some_and(|earlier| earlier.value != option.value);
            section.options.retain(|earlier| earlier.key != option.key);
            section.options.push(Rc::new(FioOption { is_global, ..option }));
        }
    }

    fn file(&mut self, source: &PlanText, depth: usize) -> Result<()> {
        self.bytes += source.text.len();
        self.files += 1;
        ensure!(
            self.bytes as u64 <= SIZE_LIMIT.0 && self.files <= INCLUDED_FILES_LIMIT,
            "with its includes the job file is over the limit of {SIZE_LIMIT} or {INCLUDED_FILES_LIMIT} files"
        );
        for (number, line) in (1..).zip(source.text.lines()) {
            let line = line.split([';', '#']).next().unwrap_or_default().trim();
            if line.is_empty() || (self.scope == Scope::LeftOut && !line.starts_with('[')) {
                continue;
            }
            let place = format!("{}, line {number}", source.name);
            let included = self.line(line, &place, source, depth).context(place)?;
            if let Some(included) = &included {
                self.file(included, depth + 1)?;
            }
        }
        Ok(())
    }

    fn with_variables(&mut self, line: &str, place: &str) -> Result<String> {
        // Where the command line names the target, its name need not be given twice.
        let names_target = options::names(options::TARGETS).any(|key| line.to_lowercase().starts_with(key));
        let is_unused = names_target && (self.global.has_typed_target() || !self.chooses_target);
        let filled = interpolate(line, |name| {
            let value = self.inputs.parameter(name).map(str::to_owned).or_else(|| std::env::var(name).ok());
            let name = text::clipped(&text::plain(name), 60);
            let is_listed = self.unset.iter().any(|(known, _)| *known == name);
            if value.is_none() && !is_unused && !is_listed && self.unset.len() < UNSET_LISTED {
                self.unset.push((name, place.into()));
            }
            Ok(value.unwrap_or_default())
        })?;
        self.bytes += filled.len() / 8;
        ensure!(
            self.bytes as u64 <= SIZE_LIMIT.0 * 2,
            "its variables take the job file over the limit of {SIZE_LIMIT}"
        );
        Ok(filled)
    }

    /// Gives the file to read next, if the line includes one.
    fn line(&mut self, line: &str, place: &str, source: &PlanText, depth: usize) -> Result<Option<PlanText>> {
        let line = self.with_variables(line, place)?;
        if let Some(name) = line.strip_prefix('[') {
            let name = name.strip_suffix(']').context("a section's name must end with ]")?;
            self.begin_section(text::plain(name.trim()), place.into());
            return Ok(None);
        }
        if let Some((word, file)) = line.split_once(char::is_whitespace)
            && word.eq_ignore_ascii_case("include")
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
        if line.trim().is_empty() {
            return Ok(None);
        }
        ensure!(
            self.scope != Scope::BeforeSections,
            "an option stands before any section; put [global] or a job's [name] above it"
        );
        let (written, value) = match line.split_once('=') {
            Some((written, value)) => (written, Some(value.trim().to_owned())),
            None => (line.as_str(), None),
        };
        match options::main_name(written) {
            Some(key) => {
                self.add(FioOption { key, value, origin: Origin::File(place.into()), is_global: false });
            }
            None => self.problems.add(format!(
                "{place}: {} is no fio option that iodyno knows; check its spelling, or remove it",
                text::quoted(written)
            )),
        }
        Ok(None)
    }
}
