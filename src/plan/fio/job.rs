//! One fio job: its streams, and when it runs.

use super::ends::{self, Ending};
use super::syntax::FioSection;
use super::value::FioValues;
use super::{goals, replay, shapes, stream};
use crate::load::{Pattern, Stream};
use crate::plan::PlanInputs;
use crate::plan::findings::Limits;
use crate::problems::Problems;
use crate::steady::{SteadyCriterion, SteadyRule};
use crate::trace::TraceShelf;
use crate::units::{Nanos, text};

pub struct FioJob {
    pub name: String,
    pub place: String,
    pub stonewall: bool,
    /// It waits for the jobs before it, by a stonewall or by `wait_for`.
    pub begins_step: bool,
    pub new_group: bool,
    pub group_reporting: bool,
    pub exitall: bool,
    pub exit_scope: ExitScope,
    pub overwrite: bool,
    pub drops_cache: bool,
    pub has_queuing_engine: bool,
    pub wants_aio: bool,
    pub poll: bool,
    pub sqpoll: bool,
    /// Its files are made, and it does not run.
    pub is_create_only: bool,
    pub fills_file_system: bool,
    pub unlinks: bool,
    pub may_create: bool,
    /// `fallocate` lets its new files have their blocks before they are written.
    pub allocates: bool,
    /// What makes its order the same in a later command, as one that verifies needs.
    pub seed: Option<u64>,
    pub waits_for: Option<String>,
    pub flow_id: Option<u32>,
    /// Counted from the start of the whole run.
    pub delay: Option<Nanos>,
    pub ramp: Option<Nanos>,
    pub ending: Ending,
    pub limits: Vec<Limits>,
    pub steady_rule: Option<SteadyRule>,
    pub steady_criterion: Option<SteadyCriterion>,
    pub streams: Vec<Stream>,
    /// The group of the plan that runs it, if one does.
    pub block: Option<usize>,
}

/// The jobs that `exitall` ends when this one ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExitScope {
    ReportingGroup,
    Running,
    All,
}

const EXIT_SCOPES: [(&str, ExitScope); 3] =
    [("group", ExitScope::ReportingGroup), ("stonewall", ExitScope::Running), ("all", ExitScope::All)];

/// fio drops the cache where it finds no block left, which it does not when it draws freely or goes backward.
fn drops_each_pass(values: &FioValues<'_>, stream: &Stream) -> bool {
    let repeats = values.is_on("time_based") || values.has("io_size") || values.count("loops") > Some(1);
    if stream.pattern == Pattern::Sequential {
        return repeats && !stream.backward;
    }
    repeats && shapes::has_random_map(values, stream) && stream.draws_evenly()
}

/// The kinds of error that it is to go on after, in fio's word.
pub fn errors_passed_over(values: &FioValues<'_>) -> Option<String> {
    let kinds = values.read("continue_on_error", |typed| Ok(text::word(typed)));
    kinds.filter(|kinds| !["none", "0"].contains(&kinds.as_str()))
}

fn set_stops(values: &FioValues<'_>, stream: &mut Stream) {
    let (goes_on_after_io, goes_on_after_damage) = match errors_passed_over(values).as_deref() {
        None => (false, false),
        Some("read") => (!stream.changes_target(), false),
        Some("write") => (!stream.reads(), false),
        Some("io") => (true, false),
        Some("verify") => (false, true),
        Some(_) => (true, true),
    };
    let ends_all = values.is_on("exitall_on_error");
    stream.stop_on_error = ends_all && !goes_on_after_io;
    stream.stop_on_damage =
        stream.verify && ((ends_all && !goes_on_after_damage) || values.is_on("verify_fatal"));
}

/// A job has its files from its start to its end, and uses them evenly.
fn refuse_other_uses_of_files(values: &FioValues<'_>) {
    let repeats = values.count("loops") > Some(1) || values.is_on("time_based");
    if values.is_on("unlink_each_loop") && repeats {
        values.refuse(
            "unlink_each_loop",
            "later loops would overwrite the file here; run the job once for each, with unlink=1",
        );
    }
    let service = values.read("file_service_type", |typed| Ok(text::word(typed))).unwrap_or_default();
    let is_skewed = ["zipf", "pareto", "normal", "gauss"].iter().any(|name| service.starts_with(name));
    if is_skewed && values.count("nrfiles") > Some(1) {
        values.refuse(
            "file_service_type",
            "its files are one here; skew the load with random_distribution=zipf",
        );
    }
}

impl FioJob {
    pub fn read(
        section: &FioSection,
        inputs: &PlanInputs,
        traces: &TraceShelf,
        notes: &mut Vec<String>,
        problems: &mut Problems,
    ) -> Self {
        let values = FioValues::new(section);
        let name = section.job_name();
        let base = Stream { name: name.clone(), ..stream::common(&values, inputs) };
        let replayed = replay::of_job(&values, &base, traces);
        // A log has its own operations, whatever `rw` says.
        let base = replayed.as_ref().map_or(base, |(streams, _)| streams[0].clone());
        let limits = goals::limits(&values, &base);
        let (mut streams, ending) = replayed.unwrap_or_else(|| {
            let mut streams = shapes::streams_of(&values, &base, !limits.is_empty());
            let ending = ends::set_ends(&values, inputs, &mut streams);
            (streams, ending)
        });
        let is_repeatable = base.verify && values.switch("randrepeat").unwrap_or(true);
        let seed = values.read("randseed", |typed| values.number("randseed", typed));
        goals::set_latency_target(&values, &mut streams);
        goals::set_fast_fill(&values, &mut streams[0]);
        let invalidates = base.buffered && values.switch("invalidate").unwrap_or(true);
        let drops_cache = invalidates && base.reads();
        for stream in &mut streams {
            stream.drop_each_pass =
                invalidates && (stream.replay.is_some() || drops_each_pass(&values, stream));
        }
        for stream in &mut streams {
            set_stops(&values, stream);
        }
        refuse_other_uses_of_files(&values);
        let steady_criterion = goals::steady_criterion(&values);
        let job = Self {
            name,
            place: section.place.clone(),
            stonewall: values.is_on("stonewall") || section.follows_file,
            begins_step: false,
            new_group: values.is_on("new_group"),
            group_reporting: values.is_on("group_reporting"),
            exitall: values.is_on("exitall"),
            exit_scope: values
                .read("exit_what", |typed| text::choose(typed, "scope", &EXIT_SCOPES))
                .unwrap_or(ExitScope::ReportingGroup),
            overwrite: values.is_on("overwrite"),
            drops_cache,
            has_queuing_engine: base.hand_off || stream::is_queued(&values, inputs, &base),
            wants_aio: stream::wants_aio(&values, inputs),
            poll: values.is_on("hipri"),
            sqpoll: values.is_on("sqthread_poll"),
            is_create_only: values.is_on("create_only"),
            fills_file_system: values.is_on("fill_device") && base.writes(),
            unlinks: values.is_on("unlink"),
            allocates: values
                .read("fallocate", |typed| {
                    Ok(!["none", "0", "truncate"].contains(&text::word(typed).as_str()))
                })
                .unwrap_or(true),
            may_create: values.switch("allow_file_create").unwrap_or(true),
            seed: seed.or(is_repeatable.then_some(0)),
            flow_id: values.count("flow_id"),
            waits_for: values.read("wait_for", |typed| Ok(text::plain(typed))),
            delay: values.time("startdelay", Nanos::SECOND),
            ramp: values.time("ramp_time", Nanos::SECOND),
            steady_rule: steady_criterion
                .as_ref()
                .map(|criterion| goals::steady_rule(&values, criterion, inputs.rule)),
            steady_criterion,
            ending,
            limits,
            streams,
            block: None,
        };
        values.hand_over(notes, problems);
        for doubt in section.all_doubts() {
            if job.streams.iter().any(Stream::changes_target) {
                problems.add(doubt);
            } else {
                notes.push(doubt);
            }
        }
        job
    }

    pub fn keeps_cache(&self) -> bool {
        self.streams[0].buffered && self.streams[0].reads() && !self.drops_cache
    }

    pub fn only_writes(&self) -> bool {
        self.streams.iter().all(|stream| !stream.reads() && !stream.trims())
    }
}
