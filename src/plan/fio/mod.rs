//! Reads fio's job files and command lines as plans that do what fio would do. docs/fio.md has the differences.
//!
//! [`command`] and [`syntax`] turn a command line and a file into sections. [`options`] says which options are
//! followed, and [`value`] and [`arithmetic`] read their values. Each section is a [`job`], whose streams come from
//! [`stream`], [`shapes`] and [`ends`], and whose [`goals`] are ours where we have the like. The jobs that run
//! [`together`] become a step. [`targets`] says what a command runs on, and [`reporting`] what it wants to be told.

mod arithmetic;
mod command;
mod ends;
mod goals;
mod job;
mod options;

mod reporting;
mod shapes;
mod stream;
mod syntax;
mod targets;
mod together;
mod value;

use crate::problems::Problems;
pub use command::{FioCommand, FioFormat, is_fio_flag};
pub use reporting::{LogKind, ReportedJob, Reporting};

use super::source::PlanText;
use super::{Plan, PlanInputs};
use crate::load::Stream;
use anyhow::{Result, ensure};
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
    pub reporting: Reporting,
}

pub fn read(source: &PlanText, inputs: &PlanInputs) -> Result<Plan> {
    let mut reader = SectionReader::new(inputs, &[]);
    reader.job_file(source)?;
    let (sections, problems) = reader.finish()?;
    let (mut plan, _) = plan_of(&source.short_name(), &sections, problems, inputs, JobSource::PlanFile)?;
    plan.notes.extend(targets::describe_ignored(
        &sections,
        "the TARGET of `iodyno run TARGET`, or without one on a scratch file",
    ));
    Ok(plan)
}

pub fn read_command(command: &FioCommand, mut inputs: PlanInputs) -> Result<FioRun> {
    inputs.only_simulates = command.names_only_simulators();
    let mut reader = SectionReader::new(&inputs, &command.sections);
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
    let targets = targets::of_command(command, &sections, &mut problems);
    let outputs = reporting::outputs_of(&targets, &mut problems);
    let jobs_of_one = targets.first().map_or(&sections, |first| &first.sections);
    let title = title.unwrap_or_else(|| sections[0].name.clone());
    let (mut plan, jobs) = plan_of(&title, jobs_of_one, problems, &inputs, JobSource::Command)?;
    if let Some(writer) = jobs.iter().find(|job| job.streams.iter().any(Stream::changes_target)) {
        ensure!(
            !command.is_read_only,
            "--readonly was given, and the job \"{}\" writes or trims; leave out one or the other",
            writer.name
        );
    }
    plan.notes.extend(targets::describe_ignored(&sections, "what the command line names"));
    plan.notes.extend(command.describe_ignored());
    let reporting = Reporting::of(command, &targets, &jobs, outputs, &mut plan.notes);
    Ok(FioRun { plan, targets: targets.into_iter().map(|target| target.path).collect(), reporting })
}

/// `problems` are those found so far. They are refused together with the rest.
fn plan_of(
    title: &str,
    sections: &[FioSection],
    mut problems: Problems,
    inputs: &PlanInputs,
    source: JobSource,
) -> Result<(Plan, Vec<FioJob>)> {
    let mut plan = Plan { title: title.into(), ..Plan::default() };
    options::find_unmatched(sections, &mut problems);
    let mut jobs = Vec::new();
    for section in sections {
        jobs.push(FioJob::read(section, inputs, &mut plan.notes, &mut problems));
    }
    let mut before_writes = jobs.iter().flat_map(|job| &job.streams).take_while(|stream| !stream.writes());
    plan.checks_earlier_data = before_writes.any(|stream| stream.verify);
    plan.trims_only_devices = jobs.iter().flat_map(|job| &job.streams).any(Stream::trims);
    together::add_steps(&mut plan, &mut jobs, inputs, source, &mut problems);
    problems.refuse()?;
    plan.notes.extend(options::describe_ignored(sections, source));
    let mut said = HashSet::new();
    plan.notes.retain(|note| said.insert(note.clone()));
    for key in Stream::KEYS.iter().filter(|key| !["verify", "buffered"].contains(key)) {
        plan.keys_set.insert((*key).into());
    }
    Ok((plan, jobs))
}
