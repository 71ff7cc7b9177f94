//! Reads fio's job files and command lines as plans that do what fio would do. docs/fio.md has the differences.
//!
//! [`command`] and [`syntax`] turn a command line and a file into sections. [`options`] says which options are
//! followed, and [`value`] and [`arithmetic`] read their values. Each section is a [`job`], whose streams come from
//! [`stream`], [`data`], [`shapes`] and [`ends`] or from a [`replay`], and whose [`goals`] are ours where we have the
//! like. The jobs that run [`together`] become a step. [`targets`] says what a command runs on, [`files`] what is made
//! there, and [`reporting`] what it wants to be told.

mod arithmetic;
mod command;
mod data;
mod ends;
mod files;
mod goals;
mod job;
mod options;
mod replay;
mod reporting;
mod shapes;
mod stream;
mod syntax;
mod targets;
mod together;
mod value;

pub use command::{CalledAs, FioCommand, FioForms, IdleDetail, is_fio_flag};

pub use reporting::{Directions, LogKind, LogValue, ReportedJob, Reporting};

use super::source::PlanText;
use super::{Plan, PlanInputs};
use crate::load::Stream;
use crate::problems::Problems;
use crate::target::FileRequest;
use crate::trace::TraceShelf;
use anyhow::{Result, bail, ensure};
use job::FioJob;
use std::collections::HashSet;
use std::path::PathBuf;
use syntax::{FioSection, SectionReader};

/// How the jobs reached iodyno.
#[derive(Clone, Copy, PartialEq, Eq)]
enum JobSource {
    /// `run --plan`, where they share the target.
    PlanFile,
    /// `iodyno fio`, where they have the files and logs that fio would give them.
    Command,
}

/// What a command line asks for.
pub struct FioRun {
    pub plan: Plan,
    pub targets: Vec<PathBuf>,
    pub files: Vec<FileRequest>,
    /// The command line did not name them all.
    pub has_target_from_file: bool,
    pub seed: Option<u64>,
    pub traces: TraceShelf,
    pub reporting: Reporting,
}

/// The names by which a job may ask for one.
pub fn engines() -> impl Iterator<Item = &'static str> {
    [options::QUEUING_ENGINES, options::BLOCKING_ENGINES].into_iter().flat_map(options::names)
}

/// Jobs on their way to a plan, with all that is wrong with them so far.
struct JobList<'a> {
    sections: &'a [FioSection],
    jobs: Vec<FioJob>,
    notes: Vec<String>,
    problems: Problems,
}

impl<'a> JobList<'a> {
    fn read(
        sections: &'a [FioSection],
        mut problems: Problems,
        inputs: &PlanInputs,
        traces: &TraceShelf,
    ) -> Self {
        options::find_unmatched(sections, &mut problems);
        let mut notes = Vec::new();
        let mut jobs = Vec::new();
        for section in sections {
            jobs.push(FioJob::read(section, inputs, traces, &mut notes, &mut problems));
        }
        Self { sections, jobs, notes, problems }
    }

    /// The jobs come back in their order, each with its place in the plan.
    fn into_plan(
        mut self,
        title: &str,
        inputs: &PlanInputs,
        source: JobSource,
    ) -> Result<(Plan, Vec<FioJob>)> {
        let mut plan = Plan { title: title.into(), notes: self.notes, ..Plan::default() };
        let mut jobs = Vec::new();
        let mut left_out = Vec::new();
        let mut is_behind_stonewall = false;
        // fio has one such flag for all its jobs.
        let exitall = self.jobs.iter().any(|job| job.exitall);
        for (place, mut job) in self.jobs.into_iter().enumerate() {
            job.exitall = exitall;
            job.stonewall |= is_behind_stonewall;
            is_behind_stonewall = job.is_create_only && job.stonewall;
            if job.is_create_only { left_out.push((place, job)) } else { jobs.push(job) }
        }
        let mut before_writes =
            jobs.iter().flat_map(|job| &job.streams).take_while(|stream| !stream.writes());
        plan.checks_earlier_data = before_writes.any(|stream| stream.verify);
        plan.trims_only_devices = jobs.iter().flat_map(|job| &job.streams).any(Stream::trims);
        together::add_steps(&mut plan, &mut jobs, inputs, source, &mut self.problems);
        self.problems.refuse()?;
        for (place, job) in left_out {
            jobs.insert(place, job);
        }
        plan.notes.extend(options::describe_ignored(self.sections, source));
        let mut said = HashSet::new();
        plan.notes.retain(|note| said.insert(note.clone()));
        for key in Stream::KEYS.iter().filter(|key| !["verify", "buffered"].contains(key)) {
            plan.keys_set.insert((*key).into());
        }
        Ok((plan, jobs))
    }
}

pub fn read(source: &PlanText, inputs: &PlanInputs) -> Result<Plan> {
    if let Some(key) = inputs.load_flag_beside(&PlanInputs::FOR_EVERY_STEP) {
        bail!(
            "{} is a job file, whose jobs have fio's defaults and not --{key}; leave that flag out, and set it in the job",
            source.short_name()
        );
    }
    let mut reader = SectionReader::new(inputs, &[]);
    reader.job_file(source)?;
    let (sections, problems) = reader.finish()?;
    let list = JobList::read(&sections, problems, inputs, &TraceShelf::default());
    let (mut plan, _) = list.into_plan(&source.short_name(), inputs, JobSource::PlanFile)?;
    let target = "the TARGET of `iodyno run TARGET`, or without one on a scratch file";
    plan.notes.extend(targets::describe_ignored(&sections, |_, _| false, target));
    Ok(plan)
}

pub fn read_command(command: &FioCommand, mut inputs: PlanInputs) -> Result<FioRun> {
    inputs.only_simulates = command.names_only_simulators();
    inputs.names_targets = true;
    inputs.stands_in_for_fio = command.called_as == CalledAs::Fio;
    let mut reader = SectionReader::new(&inputs, &command.sections);
    reader.chooses_target = true;
    for option in &command.options {
        reader.typed(option);
    }
    let mut title = None;
    for path in &command.job_files {
        let source = PlanText::read(path)?;
        title.get_or_insert_with(|| source.short_name());
        reader.job_file(&source)?;
    }
    let (sections, mut problems) = reader.finish()?;
    inputs.check_all_used()?;
    let targets = targets::of_jobs(&sections, &mut problems);
    let outputs = reporting::outputs_of(&targets, &mut problems);
    let traces = TraceShelf::default();
    let mut list =
        JobList::read(targets.first().map_or(&sections, |first| &first.sections), problems, &inputs, &traces);
    let mut files = Vec::new();
    for target in &targets {
        files.extend(files::requests_of(target, &mut list.jobs, &mut list.problems));
    }
    let title = title.unwrap_or_else(|| sections[0].name.clone());
    let (mut plan, jobs) = list.into_plan(&title, &inputs, JobSource::Command)?;
    if let Some(writer) = jobs.iter().find(|job| job.streams.iter().any(Stream::changes_target)) {
        ensure!(
            !command.is_read_only,
            "--readonly was given, and the job \"{}\" writes or trims; leave out one or the other",
            writer.name
        );
    }
    plan.notes.extend(targets::describe_ignored(
        &sections,
        targets::is_followed,
        "what the command line names",
    ));
    plan.notes.extend(command.describe_ignored());
    Ok(FioRun {
        reporting: Reporting::of(command, &targets, &jobs, outputs, &mut plan.notes),
        has_target_from_file: targets
            .iter()
            .flat_map(|target| &target.places)
            .any(|place| place.is_from_file),
        targets: targets.into_iter().map(|target| target.path).collect(),
        seed: jobs.iter().find_map(|job| job.seed),
        plan,
        files,
        traces,
    })
}
