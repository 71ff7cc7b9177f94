//! How long a stream's work takes at its rate, so that all of its workers keep that rate to one end.

use super::job::{Job, Quota};
use super::pace::Weighing;
use super::source::IoSource;
use crate::load::Stream;
use crate::units::Nanos;

/// With more I/Os than this for a worker, chance evens out, and drawing them beforehand would delay the step.
const MOST_DRAWN_AHEAD: f64 = 1e6;

/// For a stream that ends by its work, in places of its schedule. All of its workers' schedules then end at one time.
#[derive(Clone, Copy, Debug)]
pub struct ScheduledWork {
    pub of_worker: f64,
    pub of_stream: f64,
    /// The workers that have more to do go first.
    pub turn: u32,
    /// Each worker has whole places, and at most one more than any other.
    pub is_even: bool,
    /// Otherwise it is what chance will give on average.
    pub is_exact: bool,
}

/// For the jobs of one stream. A hold has no fixed rate, and a scan reads some blocks again.
pub fn schedule_work(stream: &Stream, jobs: &mut [Job]) {
    if stream.rate_iops().is_none() || stream.scan.is_some() || jobs[0].quota == Quota::UNLIMITED {
        return;
    }
    let is_by_chance = !stream.has_one_size() || (stream.reads() && stream.reads_back_as_it_goes());
    let is_drawn =
        is_by_chance && !stream.has_caps() && jobs.iter().all(|job| mean_places(job) <= MOST_DRAWN_AHEAD);
    let mut busiest_first = Vec::new();
    for job in jobs {
        let own = if is_drawn { drawn_places(job) } else { mean_places(job) * stream.ios_for_each_of_work() };
        // After a pause it first reads whatever the segment before may have left unread.
        let read_again = job.verified_steps.min(job.read_back_interval().unwrap_or(0));
        busiest_first.push((own + read_again as f64, job));
    }
    busiest_first.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let of_stream = busiest_first.iter().map(|(places, _)| places).sum();
    let widest_gap = busiest_first[0].0 - busiest_first[busiest_first.len() - 1].0;
    let is_even = widest_gap <= 1.0 && Weighing::of(stream) == Weighing::Alike;
    let is_exact = is_drawn || !is_by_chance;
    for (turn, (of_worker, job)) in (0..).zip(busiest_first) {
        job.scheduled_work = Some(ScheduledWork { of_worker, of_stream, turn, is_even, is_exact });
    }
}

/// The places that the rest of a job's work takes on average, without the reads that verify it.
fn mean_places(job: &Job) -> f64 {
    let stream = &job.stream;
    let mut bytes = job.quota.bytes.saturating_sub(job.done_bytes);
    if let Weighing::BySize { mean_bytes } = Weighing::of(stream) {
        return (bytes as f64 / mean_bytes).min(job.quota.ios as f64);
    }
    if stream.has_one_size() && stream.counts_passes() {
        // Each pass may end with a short block, which takes a whole place.
        let short_by = job.slice.len.next_multiple_of(stream.block.0) - job.slice.len;
        bytes = bytes.saturating_add(bytes.div_ceil(job.slice.len.max(1)).saturating_mul(short_by));
    }
    (bytes as f64 / stream.mean_block_bytes()).ceil().min(job.quota.ios as f64)
}

/// The places that the rest of a job's work takes. Its seed gives the same I/Os here as it will when the job runs.
fn drawn_places(job: &Job) -> f64 {
    let weighing = Weighing::of(&job.stream);
    let reads_back = job.stream.reads_back_as_it_goes();
    let mut source = IoSource::new(job);
    let mut bytes = job.done_bytes;
    let mut ios = 0;
    let mut places = 0.0;
    while bytes < job.quota.bytes
        && ios < job.quota.ios
        && let Some(io) = source.next(Nanos::ZERO)
    {
        source.completed(io.offset);
        bytes += u64::from(io.len);
        ios += 1;
        let times = if reads_back && io.operation.changes_target() { 2.0 } else { 1.0 };
        places += weighing.places_for(io.len) * times;
    }
    places
}
