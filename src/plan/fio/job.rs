//! One fio job: its streams, and when it runs.

use super::ends::{self, Ending};
use super::syntax::FioSection;
use super::value::FioValues;
use super::{goals, shapes, stream};
use crate::load::Stream;
use crate::plan::PlanInputs;
use crate::plan::findings::Limits;
use crate::problems::Problems;
use crate::steady::SteadyRule;
use crate::units::{Nanos, text};

pub struct FioJob {
    pub name: String,
    pub place: String,
    pub stonewall: bool,
    pub exitall: bool,
    pub overwrite: bool,
    pub drops_cache: bool,
    pub has_queuing_engine: bool,
    pub poll: bool,
    pub sqpoll: bool,
    /// It names no file, so fio would make one for each clone.
    pub has_own_files: bool,
    pub waits_for: Option<String>,
    /// Counted from the start of the whole run.
    pub delay: Option<Nanos>,
    pub ramp: Option<Nanos>,
    pub ending: Ending,
    pub limits: Vec<Limits>,
    pub steady_rule: Option<SteadyRule>,
    pub streams: Vec<Stream>,
    /// The group of the plan that runs it, once there is one.
    pub block: usize,
}

impl FioJob {
    pub fn read(
        section: &FioSection,
        inputs: &PlanInputs,
        notes: &mut Vec<String>,
        problems: &mut Problems,
    ) -> Self {
        let values = FioValues::new(section);
        let name = section.job_name();
        let base = Stream { name: name.clone(), ..stream::common(&values, inputs) };
        let limits = goals::limits(&values, &base);
        let mut streams = shapes::streams_of(&values, &base, !limits.is_empty());
        let ending = ends::set_ends(&values, &mut streams);
        goals::set_latency_target(&values, &mut streams[0]);
        goals::set_fast_fill(&values, &mut streams[0]);
        let drops_cache = base.buffered && base.reads() && values.switch("invalidate").unwrap_or(true);
        if drops_cache && (values.is_on("time_based") || values.count("loops") > Some(1)) {
            values.note("direct", "the page cache is dropped once here, and by fio before every pass, so later passes may read memory; direct=1 measures the drive");
        }
        let job = Self {
            name,
            place: section.place.clone(),
            stonewall: values.is_on("stonewall") || section.follows_file,
            exitall: values.is_on("exitall"),
            overwrite: values.is_on("overwrite"),
            drops_cache,
            has_queuing_engine: stream::has_queuing_engine(&values),
            poll: values.is_on("hipri"),
            sqpoll: values.is_on("sqthread_poll"),
            has_own_files: !values.has("filename") && !section.is_named_for_device(),
            waits_for: values.read("wait_for", |typed| Ok(text::plain(typed))),
            delay: values.time("startdelay", Nanos::SECOND),
            ramp: values.time("ramp_time", Nanos::SECOND),
            steady_rule: goals::steady_rule(&values, inputs.rule),
            ending,
            limits,
            streams,
            block: 0,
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

    pub fn only_writes(&self) -> bool {
        self.streams.iter().all(|stream| !stream.reads() && !stream.trims())
    }
}
