//! What a command line wants to be told of each job, in fio's document and in its logs.

use super::job::FioJob;
use super::syntax::FioSection;
use super::targets::FioTarget;
use super::value::{FioValues, choose};
use super::{CalledAs, FioCommand, FioForms, IdleDetail, stream};
use crate::load::{Operation, PerOperation};
use crate::problems::Problems;
use crate::stats::ThreadDetail;
use crate::steady::SteadyCriterion;
use crate::units::{Bytes, Nanos, parse_number, text};
use anyhow::ensure;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

const USUAL_PERCENTILES: [f64; 17] =
    [1.0, 5.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0, 90.0, 95.0, 99.0, 99.5, 99.9, 99.95, 99.99];
const PERCENTILE_LIMIT: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogKind {
    Bandwidth,
    Iops,
    Latency,
    Submission,
    Completion,
}

/// `unified_rw_reporting`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directions {
    Apart,
    Mixed,
    Both,
}

/// What a row of a log gives of its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogValue {
    Mean,
    Max,
    Both,
}

const LOG_VALUES: [(&str, LogValue); 7] = [
    ("avg", LogValue::Mean),
    ("0", LogValue::Mean),
    ("max", LogValue::Max),
    ("1", LogValue::Max),
    ("", LogValue::Max),
    ("both", LogValue::Both),
    ("2", LogValue::Both),
];

/// Each log with the option that asks for it, and the word in its file's name.
const LOGS: [(LogKind, &str, &str); 5] = [
    (LogKind::Bandwidth, "write_bw_log", "bw"),
    (LogKind::Iops, "write_iops_log", "iops"),
    (LogKind::Latency, "write_lat_log", "lat"),
    (LogKind::Completion, "write_lat_log", "clat"),
    (LogKind::Submission, "write_lat_log", "slat"),
];

#[derive(Clone, Debug)]
pub struct LogRequest {
    pub kind: LogKind,
    /// One for each clone, which may all be the same.
    pub paths: Vec<PathBuf>,
}

/// A job's options that are about its output.
#[derive(Clone, Debug)]
pub struct JobOutputs {
    pub percentiles: Vec<f64>,
    pub has_lat_percentiles: bool,
    pub has_clat_percentiles: bool,
    pub has_disk_figures: bool,
    pub has_error_counts: bool,
    pub directions: Directions,
    pub engine: String,
    pub depth: u32,
    pub latency_target: Nanos,
    pub latency_window: Nanos,
    pub latency_percentile: f64,
    times_submissions: bool,
    pub log_window: Nanos,
    pub log_value: LogValue,
    pub logs_unix_time: bool,
    /// `stats=0` leaves it out of the document.
    has_stats: bool,
    pub group_reporting: bool,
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
        let directions = [
            ("0", Directions::Apart),
            ("none", Directions::Apart),
            ("1", Directions::Mixed),
            ("mixed", Directions::Mixed),
            ("2", Directions::Both),
            ("both", Directions::Both),
        ];
        let micros = |key| values.time(key, Nanos::micros(1)).unwrap_or_default();
        let group_reporting = values.is_on("group_reporting");
        Self {
            percentiles: percentiles.unwrap_or(USUAL_PERCENTILES.into()),
            has_lat_percentiles: values.is_on("lat_percentiles"),
            has_clat_percentiles: values.switch("clat_percentiles").unwrap_or(true),
            has_error_counts: super::job::errors_passed_over(values).is_some(),
            has_disk_figures: values.switch("disk_util").unwrap_or(true),
            directions: values
                .read("unified_rw_reporting", |typed| choose(typed, &directions))
                .unwrap_or(Directions::Apart),
            engine: stream::engine(values),
            depth: values.count("iodepth").unwrap_or(1),
            latency_target: micros("latency_target"),
            latency_window: micros("latency_window"),
            latency_percentile: values
                .read("latency_percentile", |typed| parse_number(typed.trim_end_matches('%')))
                .unwrap_or(100.0),
            times_submissions: !values.is_on("gtod_reduce") && !values.is_on("disable_slat"),
            log_window: Nanos::millis(values.count("log_avg_msec").unwrap_or(0).into()),
            log_value: values
                .read("log_window_value", |typed| choose(typed, &LOG_VALUES))
                .unwrap_or(LogValue::Mean),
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
    pub block: Option<usize>,
    pub streams: Vec<String>,
    pub clones: u32,
    pub mode: String,
    /// The least and the greatest.
    pub blocks: PerOperation<(Bytes, Bytes)>,
    pub is_threaded: bool,
    /// All that it reads must hold what it looks for.
    pub only_verifies: bool,
    pub group_id: usize,
    /// Its own, as they were written.
    pub options: Vec<(&'static str, String)>,
    pub description: Option<String>,
    pub steady_criterion: Option<SteadyCriterion>,
    pub outputs: JobOutputs,
    pub logs: Vec<LogRequest>,
}

#[derive(Clone, Debug, Default)]
pub struct Reporting {
    pub called_as: CalledAs,
    pub forms: FioForms,
    pub terse_version: u8,
    /// Of all jobs together.
    pub has_bandwidth_log: bool,
    pub idle_detail: Option<IdleDetail>,
    pub status_interval: Option<Nanos>,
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

/// `numbers` are those of the job's clones, from 1.
fn logs_of(section: &FioSection, outputs: &JobOutputs, numbers: &Range<u64>) -> Vec<LogRequest> {
    let mut logs = Vec::new();
    for (kind, key, word) in LOGS {
        let Some(option) = section.get(key) else { continue };
        let stem = option.value.clone().filter(|stem| !stem.is_empty()).unwrap_or_else(|| section.job_name());
        let path_of = |number| {
            let own = if outputs.has_own_logs { format!(".{number}") } else { String::new() };
            PathBuf::from(format!("{stem}_{word}{own}.log"))
        };
        logs.push(LogRequest { kind, paths: numbers.clone().map(path_of).collect() });
    }
    logs
}

fn blocks_of(job: &FioJob, operation: Operation) -> (Bytes, Bytes) {
    let stream = job.streams.iter().find(|stream| stream.does(operation)).unwrap_or(&job.streams[0]);
    let sizes = || stream.sizes.iter().filter(|size| size.is_for(operation)).map(|size| size.block);
    (sizes().min().unwrap_or(stream.block), sizes().max().unwrap_or(stream.block))
}

impl ReportedJob {
    pub fn is_told_by_clone(&self) -> bool {
        !self.outputs.group_reporting || !self.logs.is_empty()
    }
}

impl Reporting {
    /// What the threads must measure for it.
    pub fn thread_detail(&self) -> Option<ThreadDetail> {
        if !self.forms.is_any() && !self.has_bandwidth_log && self.jobs.iter().all(|job| job.logs.is_empty())
        {
            None
        } else if self.jobs.iter().any(|job| job.outputs.times_submissions) {
            Some(ThreadDetail::Submissions)
        } else {
            Some(ThreadDetail::Counts)
        }
    }
    /// `jobs` are those of each target.
    pub(super) fn of(
        command: &FioCommand,
        targets: &[FioTarget],
        jobs: &[FioJob],
        outputs: Vec<JobOutputs>,
        notes: &mut Vec<String>,
    ) -> Self {
        let mut reporting = Self {
            called_as: command.called_as,
            forms: command.forms,
            terse_version: command.terse_version,
            has_bandwidth_log: command.has_bandwidth_log,
            idle_detail: command.idle_detail,
            status_interval: command.status_interval,
            output: command.output.clone(),
            ..Self::default()
        };
        let mut group_id = 0;
        let mut number = 1;
        let mut outputs = outputs.into_iter();
        let mut in_order = BTreeMap::new();
        for (target, FioTarget { sections, order, .. }) in targets.iter().enumerate() {
            for (place, outputs) in (0..sections.len()).zip(&mut outputs) {
                in_order.insert(order[place], (target, &sections[place], &jobs[place], outputs));
            }
        }
        for (target, section, job, outputs) in in_order.into_values() {
            if number > 1 && (job.stonewall || outputs.begins_group) {
                group_id += 1;
            }
            for (key, value) in written_options(section, true) {
                reporting.global_options.retain(|(known, _)| *known != key);
                reporting.global_options.push((key, value));
            }
            let numbers = number..number + u64::from(job.streams[0].threads.min(crate::load::THREAD_LIMIT));
            reporting.add(ReportedJob {
                mode: section.get("rw").map_or("read".into(), |option| text::word(option.text())),
                blocks: PerOperation::from_fn(|operation| blocks_of(job, operation)),
                only_verifies: job.streams.iter().all(|stream| stream.verify && !stream.changes_target()),
                is_threaded: section.get("thread").is_some(),
                name: section.job_name(),
                target,
                block: job.block,
                streams: job.streams.iter().map(|stream| stream.name.clone()).collect(),
                clones: job.streams[0].threads,
                group_id,
                options: written_options(section, false).collect(),
                description: section.get("description").map(|option| option.text().into()),
                steady_criterion: job.steady_criterion.clone(),
                logs: logs_of(section, &outputs, &numbers),
                outputs,
            });
            number = numbers.end;
        }
        notes.extend(reporting.describe_logs());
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

    fn describe_logs(&self) -> Option<String> {
        let is_whole_seconds =
            |window: Nanos| window > Nanos::ZERO && window.0.is_multiple_of(Nanos::SECOND.0);
        let differs =
            self.jobs.iter().any(|job| !job.logs.is_empty() && !is_whole_seconds(job.outputs.log_window));
        differs.then(|| "a row of a log is a mean over whole seconds, as with log_avg_msec=1000, and never a single I/O".into())
    }
}
