//! What a command line wants to be told of each job, in fio's document and in its logs.

use super::job::FioJob;
use super::syntax::FioSection;
use super::targets::FioTarget;
use super::value::FioValues;
use super::{FioCommand, FioFormat};
use crate::problems::Problems;
use crate::units::{Nanos, parse_number};
use anyhow::ensure;
use std::path::PathBuf;

const USUAL_PERCENTILES: [f64; 17] =
    [1.0, 5.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0, 90.0, 95.0, 99.0, 99.5, 99.9, 99.95, 99.99];
const PERCENTILE_LIMIT: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogKind {
    Bandwidth,
    Iops,
    Latency,
}

/// Each log with the option that asks for it, and the word in its file's name.
const LOGS: [(LogKind, &str, &str); 4] = [
    (LogKind::Bandwidth, "write_bw_log", "bw"),
    (LogKind::Iops, "write_iops_log", "iops"),
    (LogKind::Latency, "write_lat_log", "lat"),
    (LogKind::Latency, "write_lat_log", "clat"),
];

#[derive(Clone, Debug)]
pub struct LogRequest {
    pub kind: LogKind,
    pub path: PathBuf,
}

/// A job's options that are about its output.
#[derive(Clone, Debug)]
pub struct JobOutputs {
    pub percentiles: Vec<f64>,
    pub has_lat_percentiles: bool,
    pub log_window: Nanos,
    pub logs_unix_time: bool,
    /// `stats=0` leaves it out of the document.
    has_stats: bool,
    group_reporting: bool,
    begins_group: bool,
    has_own_logs: bool,
}

impl JobOutputs {
    fn read(values: &FioValues<'_>) -> Self {
        let percentiles = values.read("percentile_list", |typed| {
            let mut list = Vec::new();
            for item in typed.split(':').filter(|item| !item.trim().is_empty()) {
                let percent = parse_number(item)?;
                ensure!(percent > 0.0 && percent <= 100.0, "a percentile is above 0 and at most 100");
                ensure!(list.len() < PERCENTILE_LIMIT, "it has more than the limit of {PERCENTILE_LIMIT}");
                list.push(percent);
            }
            list.sort_by(f64::total_cmp);
            Ok(list)
        });
        let group_reporting = values.is_on("group_reporting");
        Self {
            percentiles: percentiles.unwrap_or(USUAL_PERCENTILES.into()),
            has_lat_percentiles: values.is_on("lat_percentiles"),
            log_window: Nanos::millis(values.count("log_avg_msec").unwrap_or(0).into()),
            logs_unix_time: values.is_on("log_unix_epoch"),
            has_stats: values.switch("stats").unwrap_or(true),
            group_reporting,
            begins_group: values.is_on("new_group"),
            has_own_logs: values.switch("per_job_logs").unwrap_or(true),
        }
    }
}

/// One for each job of each target in turn.
pub(super) fn outputs_of(targets: &[FioTarget], problems: &mut Problems) -> Vec<JobOutputs> {
    let mut outputs = Vec::new();
    for section in targets.iter().flat_map(|target| &target.sections) {
        let values = FioValues::new(section);
        outputs.push(JobOutputs::read(&values));
        values.hand_over(&mut Vec::new(), problems);
    }
    outputs
}

#[derive(Clone, Debug)]
pub struct ReportedJob {
    pub name: String,
    pub target: usize,
    /// The group of the plan that runs it, and its streams' names there.
    pub block: usize,
    pub streams: Vec<String>,
    pub clones: u32,
    pub group_id: usize,
    /// Its own, as they were written.
    pub options: Vec<(&'static str, String)>,
    pub description: Option<String>,
    pub ends_at_steady_state: bool,
    pub outputs: JobOutputs,
    pub logs: Vec<LogRequest>,
}

#[derive(Clone, Debug, Default)]
pub struct Reporting {
    pub format: FioFormat,
    /// `None` for stdout.
    pub output: Option<PathBuf>,
    pub global_options: Vec<(&'static str, String)>,
    pub jobs: Vec<ReportedJob>,
    /// The document's entries, each with the jobs that it adds up.
    pub entries: Vec<Vec<usize>>,
}

fn written_options(section: &FioSection, global: bool) -> impl Iterator<Item = (&'static str, String)> {
    let options = section.options.iter().filter(move |option| option.is_global == global);
    options.map(|option| (option.key, option.value.clone().unwrap_or_default()))
}

/// `number` is that of the job's first clone, from 1.
fn logs_of(section: &FioSection, outputs: &JobOutputs, number: u64) -> Vec<LogRequest> {
    let mut logs = Vec::new();
    for (kind, key, word) in LOGS {
        let Some(option) = section.get(key) else { continue };
        let stem = option.value.clone().filter(|stem| !stem.is_empty()).unwrap_or_else(|| section.job_name());
        let name = if outputs.has_own_logs {
            format!("{stem}_{word}.{number}.log")
        } else {
            format!("{stem}_{word}.log")
        };
        logs.push(LogRequest { kind, path: name.into() });
    }
    logs
}

impl Reporting {
    /// `jobs` are those of each target.
    pub(super) fn of(
        command: &FioCommand,
        targets: &[FioTarget],
        jobs: &[FioJob],
        outputs: Vec<JobOutputs>,
        notes: &mut Vec<String>,
    ) -> Self {
        let mut reporting =
            Self { format: command.format, output: command.output.clone(), ..Self::default() };
        let mut group_id = 0;
        let mut number = 1;
        let mut outputs = outputs.into_iter();
        for (target, FioTarget { sections, .. }) in targets.iter().enumerate() {
            for ((section, job), outputs) in sections.iter().zip(jobs).zip(&mut outputs) {
                if number > 1 && (job.stonewall || outputs.begins_group) {
                    group_id += 1;
                }
                for (key, value) in written_options(section, true) {
                    reporting.global_options.retain(|(known, _)| *known != key);
                    reporting.global_options.push((key, value));
                }
                reporting.add(ReportedJob {
                    name: section.job_name(),
                    target,
                    block: job.block,
                    streams: job.streams.iter().map(|stream| stream.name.clone()).collect(),
                    clones: job.streams[0].threads,
                    group_id,
                    options: written_options(section, false).collect(),
                    description: section.get("description").map(|option| option.text().into()),
                    ends_at_steady_state: job.steady_rule.is_some(),
                    logs: logs_of(section, &outputs, number),
                    outputs,
                });
                number += u64::from(job.streams[0].threads);
            }
        }
        notes.extend(reporting.describe_differences());
        reporting
    }

    fn add(&mut self, job: ReportedJob) {
        let place = self.jobs.len();
        let is_in_group = |entry: &&mut Vec<usize>| self.jobs[entry[0]].group_id == job.group_id;
        match self.entries.last_mut().filter(is_in_group) {
            _ if !job.outputs.has_stats => {}
            Some(entry) if job.outputs.group_reporting => entry.push(place),
            _ => self.entries.push(vec![place]),
        }
        self.jobs.push(job);
    }

    fn describe_differences(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let is_listed_by_clone =
            |job: &ReportedJob| job.outputs.has_stats && !job.outputs.group_reporting && job.clones > 1;
        if self.format != FioFormat::Normal && self.jobs.iter().any(is_listed_by_clone) {
            notes.push("a job's clones are measured together, so the document has one entry for all of them, as with group_reporting".into());
        }
        let logged = || self.jobs.iter().filter(|job| !job.logs.is_empty());
        if logged().any(|job| job.clones > 1) {
            notes.push("a job's clones share one log of each kind, which has the number of the first".into());
        }
        let is_whole_seconds =
            |window: Nanos| window > Nanos::ZERO && window.0.is_multiple_of(Nanos::SECOND.0);
        if logged().any(|job| !is_whole_seconds(job.outputs.log_window)) {
            notes.push("a row of a log is a mean over whole seconds, as with log_avg_msec=1000, and never a single I/O".into());
        }
        notes
    }
}
