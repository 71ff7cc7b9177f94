//! How long a stream's work takes at its rate, so that all of its workers keep that rate to one end.

use super::job::{Job, Quota};
use super::pace::Weighing;
use super::source::{ChosenIo, IoSource};
use crate::load::{Operation, Stream};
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

/// The I/O that would complete a worker's bytes, cut to fit. That is mostly a large one, and all workers end at once.
/// So each issues its own at another point on the way.
#[derive(Clone, Copy, Debug)]
pub struct MovedIo {
    pub after_ios: u64,
    pub operation: Operation,
    pub len: u32,
}

/// For the jobs of one stream. A scan has no schedule, since it reads some blocks again.
pub fn schedule_work(stream: &Stream, jobs: &mut [Job]) {
    if stream.rate_iops().is_none() || stream.scan.is_some() || jobs[0].quota == Quota::UNLIMITED {
        return;
    }
    let is_by_chance = !stream.has_one_size() || (stream.reads() && stream.reads_back_as_it_goes());
    let is_drawn =
        is_by_chance && !stream.has_caps() && jobs.iter().all(|job| mean_places(job) <= MOST_DRAWN_AHEAD);
    let mut busiest_first = Vec::new();
    for job in jobs {
        if is_drawn {
            job.moved_io = last_io_to_move(job);
        }
        let own = if is_drawn {
            DrawnWork::of(job).places
        } else {
            mean_places(job) * stream.ios_for_each_of_work()
        };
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

fn last_io_to_move(job: &Job) -> Option<MovedIo> {
    let (rank, workers) = job.rank;
    let stream = &job.stream;
    if workers == 1 || stream.has_one_size() || job.quota.bytes == u64::MAX {
        return None;
    }
    let drawn = DrawnWork::of(job);
    let ChosenIo { operation, len, .. } = drawn.last?;
    let smallest = stream.smallest_block().0;
    let excess = drawn.bytes.saturating_sub(job.quota.bytes) / smallest * smallest;
    let after_ios = drawn.ios * u64::from(rank) / u64::from(workers);
    Some(MovedIo { after_ios, operation, len: len - excess as u32 })
}

/// The rest of a job's work. Its seed gives the same I/Os here as it will when the job runs.
struct DrawnWork {
    places: f64,
    ios: u64,
    /// With those that were done before.
    bytes: u64,
    last: Option<ChosenIo>,
}

impl DrawnWork {
    fn of(job: &Job) -> Self {
        let weighing = Weighing::of(&job.stream);
        let reads_back = job.stream.reads_back_as_it_goes();
        let mut source = IoSource::new(job);
        let mut drawn = Self { places: 0.0, ios: 0, bytes: job.done_bytes, last: None };
        while drawn.bytes < job.quota.bytes
            && drawn.ios < job.quota.ios
            && let Some(io) = source.next(Nanos::ZERO)
        {
            source.completed(io.offset);
            let times = if reads_back && io.operation.changes_target() { 2.0 } else { 1.0 };
            drawn.places += weighing.places_for(io.len.into()) * times;
            drawn.ios += 1;
            drawn.bytes += u64::from(io.len);
            drawn.last = Some(io);
        }
        drawn
    }
}
