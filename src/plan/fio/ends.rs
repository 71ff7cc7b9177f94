//! When a job ends, and when it reads back what it wrote.

use super::value::FioValues;
use super::{goals, shapes, targets};
use crate::load::{FlushPolicy, Operation, Pattern, Stream, VerifyInterval, WorkAmount};
use crate::plan::PlanInputs;
use crate::units::{Bytes, Nanos, Percent, SizeOrPercent};

/// More loops than this are verified as the job goes, and not each in a step of its own.
const ROUND_LIMIT: u32 = 100;

pub struct Ending {
    pub reads_back: bool,
    /// Times that its step is run, each with its reading back.
    pub rounds: u32,
    /// It ends before it has been over all its range, and changes the target.
    pub changes_only_part: bool,
}

/// `runtime` alone is a cap: without `time_based` a job also ends when its size is done.
pub fn set_ends(values: &FioValues<'_>, inputs: &PlanInputs, streams: &mut [Stream]) -> Ending {
    let runtime = values.time("runtime", Nanos::SECOND);
    let is_timed = runtime.is_some() && values.is_on("time_based");
    let loops = values.count("loops").unwrap_or(1);
    let verifies = streams.iter().any(|stream| stream.verify && stream.writes());
    let reads_back = verifies && values.switch("do_verify").unwrap_or(true);
    let size = in_bytes(values.extent("size"));
    let covers_size = size.is_some() && in_bytes(values.extent("io_size")) >= size;
    let stops_within_pass = (values.has("io_size") && !covers_size) || values.has("number_ios");
    // fio's next loop goes on from where such a one stopped.
    let has_like_loops = !stops_within_pass || loops == 1;
    let is_one_pass_a_loop =
        runtime.is_none() && !values.has("ramp_time") && !exceeds_size(values) && has_like_loops;
    // fio reads back when its map is full, and otherwise only at the end of a loop.
    let has_map = streams
        .iter()
        .any(|stream| stream.pattern == Pattern::Random && shapes::has_random_map(values, stream));
    let verify_every = match values.count("verify_backlog") {
        _ if !reads_back => None,
        Some(writes) => Some(VerifyInterval::Writes(writes)),
        None if is_one_pass_a_loop && loops <= ROUND_LIMIT => None,
        None if !is_timed && loops == 1 && !(has_map && exceeds_size(values)) => None,
        None => Some(VerifyInterval::Pass),
    };
    if matches!(verify_every, Some(VerifyInterval::Writes(_))) && values.has("number_ios") {
        values.refuse(
            "number_ios",
            "with verify_backlog, fio counts the reads that verify too, and so writes less; give io_size",
        );
    }
    let ends_by_passes = !is_timed && verify_every == Some(VerifyInterval::Pass) && exceeds_size(values);
    if ends_by_passes && loops > 1 {
        values.refuse("io_size", "with loops and verify, it must be within a size that is given in bytes; give that, or leave out loops");
    }
    if reads_back
        && !is_timed
        && exceeds_size(values)
        && (values.has("number_ios") || values.has("verify_backlog"))
    {
        values.note(
            "io_size",
            "beyond one pass, fio counts the reads that verify towards it, and so writes less",
        );
    }
    let has_share = matches!(values.extent("io_size"), Some(SizeOrPercent::Percent(_)));
    let has_two_sizes = values.has("filesize") && values.has("size");
    if has_two_sizes && (has_share || loops > 1) && !is_timed && streams.iter().any(Stream::changes_target) {
        values.refuse("filesize", "beside size, with loops or an io_size in percent, the job would write further than fio's; give the amount as io_size in bytes");
    }
    let mut rounds = if reads_back && verify_every.is_none() { loops } else { 1 };
    // Clones that share a range take a part each here. With a round for each clone, all their writes are still read.
    if let [only] = &*streams
        && reads_back
        && verify_every.is_none()
        && only.stride.is_none()
        && (!inputs.names_targets || targets::has_one_file(values.section))
        && is_one_pass_a_loop
        && !values.has("io_size")
        && !values.has("number_ios")
    {
        rounds *= only.threads;
    }
    // Its writes get only as far as their share of a pass, and fio then begins them again.
    let is_mix_in_order = !is_timed
        && streams.iter().any(|stream| stream.pattern == Pattern::Sequential && stream.writes())
        && streams.iter().any(|stream| stream.does(Operation::Read));
    if is_mix_in_order && (loops > 1 || exceeds_size(values)) {
        if is_one_pass_a_loop && loops <= ROUND_LIMIT {
            rounds = loops;
        } else {
            values.refuse(
                "rw",
                "a sequential mix would write elsewhere than fio's in its later passes; leave out loops and io_size, or give time_based",
            );
        }
    }
    if verify_every == Some(VerifyInterval::Pass) {
        values.note(
            "verify",
            "if it writes more than one pass, each is read back within the job's time, so its reads and its \
             writes are each averaged over all of that time, where fio times them apart",
        );
    }
    if verify_every.is_some() && streams.iter().any(|stream| stream.buffered) {
        values.note(
            "verify",
            "reads through the page cache check only memory, so all is read at the end, direct",
        );
    }
    if reads_back && verify_every.is_none() && streams.iter().any(|stream| stream.buffered) {
        values.note("verify", "the reads that verify are direct here, so that they come from the drive, and are slower than fio's");
    }
    if verify_every.is_some() && values.has("latency_target") {
        values.note("verify", "the reads that verify count towards the rate");
    } else if verify_every.is_some() {
        // The reads that verify would take their places in a schedule, and so halve the writes.
        for stream in streams.iter_mut().filter(|stream| stream.is_paced() && !stream.reads()) {
            stream.caps.write = stream.rate.take();
        }
    }
    if reads_back && goals::longest_latencies(values).read.is_some_and(|time| time > Nanos::ZERO) {
        values.refuse("max_latency", "the reads that verify cannot be held to it here; limit only the writes, as in max_latency=0,10ms");
    }
    if reads_back && verify_every.is_none() && values.has("latency_target") {
        values.refuse(
            "latency_target",
            "the reads that verify at the end cannot be held to it here; add verify_backlog, or do_verify=0",
        );
    }
    for key in ["rate_min", "rate_iops_min"] {
        let least = values.numbers(key);
        // One value for all directions is not meant for a reading back at the end.
        let is_meant_for_reads = verify_every.is_some() || (reads_back && least.read != least.write);
        if least.read > Some(0) && is_meant_for_reads && !streams.iter().any(Stream::reads) {
            values.refuse(key, format!("the reads that verify cannot be held to it here; limit only the writes, as in {key}=0,100"));
        }
    }
    if !is_timed && values.time("ramp_time", Nanos::SECOND).is_some() {
        values.note(
            "ramp_time",
            "the job does all of its size after the ramp here, while fio may count the ramp's I/O towards it",
        );
    }
    let shares = shares_of_work(streams);
    if shares.is_none() && !is_timed {
        values.refuse(
            "rw",
            "a mix of two shapes with a rate on one side only needs time_based and runtime here",
        );
    }
    for (index, stream) in streams.iter_mut().enumerate() {
        stream.duration = runtime;
        stream.verify_every = verify_every;
        if !is_timed && let Some(shares) = &shares {
            let wraps = goes_round(values, inputs, stream);
            stream.amount =
                Some(amount(values, stream, shares[index], f64::from(loops) / f64::from(rounds), wraps));
        }
        if ends_by_passes
            && let (Some(WorkAmount::Bytes(_)), Some(each)) =
                (stream.amount, in_bytes(values.extent("io_size")))
        {
            stream.amount =
                Some(WorkAmount::BytesWithReadBack(Bytes((each * f64::from(stream.threads)) as u64)));
        }
    }
    if !is_timed && loops > rounds {
        flush_each_loop(values, streams);
    }
    let ends_within_range = is_mix_in_order || stops_within_pass || has_two_sizes;
    let changes_only_part = !is_timed && ends_within_range && streams.iter().any(Stream::changes_target);
    Ending { reads_back, rounds, changes_only_part }
}

/// fio's `end_fsync` ends each loop, or else the page cache could take all the loops but the last.
fn flush_each_loop(values: &FioValues<'_>, streams: &mut [Stream]) {
    for stream in
        streams.iter_mut().filter(|stream| stream.end_fsync && stream.writes() && stream.flush.is_none())
    {
        let each_loop =
            if values.has("number_ios") { None } else { in_bytes(values.extent("io_size").or(stream.size)) };
        let writes = each_loop
            .map(|bytes| bytes / stream.mean_block_bytes() * stream.share(Operation::Write).fraction());
        match writes {
            Some(writes) => {
                stream.flush = Some(FlushPolicy { every: writes.ceil() as u32, metadata: true });
                stream.end_fsync = values.has("runtime") || stream.reads() || !stream.sizes.is_empty();
            }
            None => values.refuse(
                "loops",
                "with a flush at the end of each, they need a size in bytes and no number_ios here",
            ),
        }
    }
}

/// fio takes a job back to its start, until it has done its size, when a gap goes past the end of its file.
fn goes_round(values: &FioValues<'_>, inputs: &PlanInputs, stream: &Stream) -> bool {
    let Some(Bytes(step)) = stream.align.filter(|step| *step > stream.block) else { return false };
    if stream.offset.is_some() || stream.stride.is_some() || stream.backward {
        return false;
    }
    let ends_in_gap = |len: u64| !len.saturating_sub(stream.block.0).is_multiple_of(step);
    let file_len = if inputs.names_targets { targets::file_len(values.section) } else { None };
    match stream.size {
        Some(SizeOrPercent::Bytes(size)) => file_len.is_some_and(|len| len <= size.0) && ends_in_gap(size.0),
        Some(SizeOrPercent::Percent(share)) if share < Percent::ALL => false,
        // Nearly every length does, where it is not known yet.
        _ => file_len.is_none_or(ends_in_gap),
    }
}

fn in_bytes(extent: Option<SizeOrPercent>) -> Option<f64> {
    if let Some(SizeOrPercent::Bytes(bytes)) = extent { Some(bytes.0 as f64) } else { None }
}

fn exceeds_size(values: &FioValues<'_>) -> bool {
    let size = in_bytes(values.extent("size"));
    in_bytes(values.extent("io_size")).is_some_and(|io_size| size.is_none_or(|size| io_size > size))
}

/// A stream's part of its job.
#[derive(Clone, Copy)]
struct WorkShare {
    of_bytes: f64,
    of_ios: f64,
}

/// `None` where a stream has no rate to tell its part by.
fn shares_of_work(streams: &[Stream]) -> Option<Vec<WorkShare>> {
    if streams.len() == 1 {
        return Some(vec![WorkShare { of_bytes: 1.0, of_ios: 1.0 }]);
    }
    let mut rates = Vec::new();
    for stream in streams {
        let block = stream.mean_block_bytes();
        let own_cap = stream.caps.iter().find_map(|(_, cap)| *cap);
        let iops = stream.rate.or(own_cap)?.iops(block);
        rates.push((iops * block, iops));
    }
    let all_bytes: f64 = rates.iter().map(|(bytes, _)| bytes).sum();
    let all_ios: f64 = rates.iter().map(|(_, ios)| ios).sum();
    Some(
        rates
            .iter()
            .map(|(bytes, ios)| WorkShare { of_bytes: bytes / all_bytes, of_ios: ios / all_ios })
            .collect(),
    )
}

/// A loop ends at the first of `size`, `io_size` and `number_ios`, though an `io_size` is done in any case.
fn amount(values: &FioValues<'_>, stream: &Stream, share: WorkShare, loops: f64, wraps: bool) -> WorkAmount {
    let clones = f64::from(stream.threads) * share.of_bytes;
    let block = stream.mean_block_bytes().max(1.0);
    let region = in_bytes(stream.size);
    let size_within_file =
        in_bytes(values.extent("size")).filter(|size| region.is_some_and(|region| *size < region));
    let one_pass = size_within_file.or(region);
    let all_loops = one_pass.map(|bytes| bytes * loops);
    let io_size = values.extent("io_size");
    let bytes = match in_bytes(io_size) {
        Some(asked) if one_pass.is_none_or(|pass| asked <= pass) => Some(asked * loops),
        Some(asked) => Some(asked.max(all_loops.unwrap_or_default())),
        None => size_within_file.and(all_loops),
    };
    if in_bytes(io_size).is_some() && exceeds_size(values) && loops > 1.0 {
        values.note(
            "io_size",
            "beyond one pass, with loops, fio's count depends on its version and mode, and may differ",
        );
    }
    let mut fills = loops;
    if let Some(SizeOrPercent::Percent(share)) = io_size {
        fills *= share.fraction();
        if one_pass.is_some_and(|pass| pass * share.fraction() < block) {
            values.refuse("io_size", "it comes to less than one block; raise it");
        }
    }
    if let (Pattern::Sequential, Some(step)) =
        (stream.pattern, stream.align.filter(|step| *step > stream.block && !wraps))
    {
        // Each operation has its own place, and the job ends when the commonest has reached the end.
        let commonest = Operation::ALL
            .map(|operation| stream.share(operation).fraction())
            .into_iter()
            .fold(0.0, f64::max);
        // The last I/O needs no gap after it. A quarter of a block more keeps it from being rounded away.
        let step = step.0 as f64;
        let share = one_pass.map_or(block / step, |pass| {
            (((pass - block) / step).floor() + 1.0 + 0.25 / loops) * block / pass
        });
        fills *= (share / commonest).min(1.0);
    }

    let ios = values
        .count("number_ios")
        .map(|ios| f64::from(ios) * loops * f64::from(stream.threads) * share.of_ios);
    match (ios, bytes) {
        (Some(ios), None) => WorkAmount::IosWithinFills { ios: ios as u64, fills: fills * clones },
        (Some(ios), Some(bytes)) if stream.has_sizes_by_map() => {
            WorkAmount::IosWithinBytes { ios: ios as u64, bytes: Bytes((bytes * clones) as u64) }
        }
        (Some(ios), Some(bytes)) if ios * block <= bytes * clones => WorkAmount::Ios(ios as u64),
        (_, Some(bytes)) => {
            let smallest = stream.smallest_block().0.max(1) as f64;
            let whole_blocks = (bytes / loops / smallest).ceil() * smallest * loops;
            // With an io_size, fio carries what a loop did too much over to the next.
            let is_each_loop_whole = io_size.is_none() && one_pass.is_none_or(|pass| bytes <= pass * loops);
            let each_clone =
                if is_each_loop_whole { whole_blocks } else { (bytes / smallest).ceil() * smallest };
            WorkAmount::Bytes(Bytes((each_clone * clones) as u64))
        }
        _ => WorkAmount::Fills(fills * clones),
    }
}
