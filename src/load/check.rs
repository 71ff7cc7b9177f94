//! The limits on a load, checked before any of it is issued.

use super::replay::SPEED_RANGE;
use super::{Geometry, Pattern, Stream, Tiling, WorkAmount, protected_by};
use crate::units::{Bytes, show, text};
use anyhow::{Context, Result, bail, ensure};

pub const QD_PER_THREAD_LIMIT: u32 = 4096;
const QD_LIMIT: u32 = 65_536;
pub const THREAD_LIMIT: u32 = 256;
const SYNC_THREAD_LIMIT: u32 = 1024;
pub const STREAM_LIMIT: usize = 64;
pub const BLOCK_LIMIT: Bytes = Bytes::mib(256);
pub const TRIM_LIMIT: Bytes = Bytes::gib(3);
const BUFFER_LIMIT: Bytes = Bytes::gib(16);
/// By this share, or by so many blocks, a pass may have more or fewer than its mix of sizes says.
const MIX_TOLERANCE: (f64, f64) = (0.03, 2.0);
const IOPS_RANGE: std::ops::RangeInclusive<f64> = 0.001..=1e9;

pub fn buffer_bytes(streams: &[Stream]) -> Bytes {
    let each = streams.iter().map(|stream| stream.buffer().0.saturating_mul(stream.depth().into()));
    Bytes(each.fold(0, u64::saturating_add))
}

/// `thread_per_io` is for the synchronous engine.
pub fn check_load(streams: &[Stream], geometry: &Geometry, thread_per_io: bool) -> Result<()> {
    ensure!(streams.len() <= STREAM_LIMIT, "{} streams are over the limit of {STREAM_LIMIT}", streams.len());
    for (index, stream) in streams.iter().enumerate() {
        ensure!(
            !streams[..index].iter().any(|earlier| earlier.is_named(&stream.name)),
            "two streams go by the name {}; rename one",
            text::quoted(&stream.name)
        );
        ensure!(
            stream.weight.is_none() || (!stream.is_paced() && stream.delay.is_none()),
            "{} has a weight, or flow in fio, so the others set its pace; leave out that, or its rate, hold or delay",
            text::quoted(&stream.name)
        );
        let checked = check_stream(stream, geometry, thread_per_io).and_then(|()| check_hold(streams, index));
        if streams.len() > 1 {
            checked.with_context(|| format!("stream \"{}\"", stream.name))?;
        } else {
            checked?;
        }
    }
    ensure!(
        streams.iter().filter(|stream| stream.replay.is_some()).count() <= 1,
        "a load replays one trace at a time; leave out the others"
    );
    let sum = |of: fn(&Stream) -> u64| streams.iter().map(of).sum::<u64>();
    let threads = sum(|stream| stream.threads.into());
    ensure!(threads <= THREAD_LIMIT.into(), "{threads} threads are over the limit of {THREAD_LIMIT}");
    let depth = sum(|stream| stream.depth().into());
    ensure!(
        !thread_per_io || depth <= SYNC_THREAD_LIMIT.into(),
        "the synchronous engine takes a thread for each I/O in flight, and QD {depth} is over its limit of \
         {SYNC_THREAD_LIMIT}; lower the QD"
    );
    let buffers = buffer_bytes(streams);
    ensure!(
        buffers <= BUFFER_LIMIT,
        "QD × block size needs {buffers} of buffers, over the limit of {BUFFER_LIMIT}; lower one of them"
    );
    ensure!(
        streams.len() == 1
            || !(streams.iter().any(|s| s.verify) && streams.iter().any(Stream::changes_target)),
        "verifying needs one stream to own every write and trim; use a single stream, or leave verify out"
    );
    Ok(())
}

fn check_hold(streams: &[Stream], turned: usize) -> Result<()> {
    let Some(hold) = &streams[turned].hold else { return Ok(()) };
    let Some(protected) = protected_by(streams, turned) else {
        let names: Vec<&str> = streams.iter().map(|stream| stream.name.as_str()).collect();
        let name = hold.0.stream.as_deref().unwrap_or_default();
        bail!(
            "its hold is on {}, which is no stream here; {}",
            text::quoted(name),
            text::suggest(name, &names)
        );
    };
    ensure!(
        !hold.0.is_on_flushes() || streams[protected].flushes(),
        "the hold is on flushes, and \"{}\" sends none; give it fdatasync or fsync",
        streams[protected].name
    );
    if let Some(operation) = hold.0.operation() {
        let name = operation.name();
        ensure!(
            streams[protected].does(operation),
            "the hold is on {name}s, and \"{}\" does none; leave out \"{name}.\"",
            streams[protected].name
        );
    }
    let stream = &streams[turned];
    ensure!(
        stream.think.is_none() && stream.scan.is_none(),
        "a hold sets the pace itself; leave out think and scan, or the hold"
    );
    ensure!(
        streams.iter().filter(|stream| stream.hold.is_some()).count() == 1,
        "two holds would each chase the other; give one of the streams a rate"
    );
    Ok(())
}

fn check_replay(stream: &Stream, geometry: &Geometry) -> Result<()> {
    let Some(replay) = &stream.replay else { return Ok(()) };
    let name = replay.name();
    ensure!(
        SPEED_RANGE.contains(&replay.speed),
        "the speed of the trace {name}, times any scale, must be from 0.001 to 1M"
    );
    ensure!(replay.ios() > 0, "nothing is left to play of the trace {name}; play its writes and trims too");
    ensure!(
        replay.duration().is_some() || replay.speed == 1.0,
        "the trace {name} is played with no times, so it has no speed; turn its QD"
    );
    ensure!(!stream.verify, "a trace's writes cannot be verified; leave out one or the other");
    let region = Bytes(stream.region(geometry)?.len);
    ensure!(
        region >= stream.block,
        "the region, {region}, does not hold the trace's largest I/O, of {}; use a larger region",
        stream.block
    );
    if let Some(contents) = &replay.contents
        && replay.is_exact
    {
        ensure!(
            contents.reach <= region && contents.edges_of_changes.is_multiple_of(geometry.sector.0),
            "the I/Os of {name} are not all in whole sectors within the target, and would land where fio's do not; to fit \
             them to it, use `iodyno run TARGET --trace FILE`"
        );
    }
    Ok(())
}

/// For mixed sizes that have fixed places in each thread's part.
fn check_tiling(stream: &Stream, part: Bytes) -> Result<()> {
    let Some(tiling) = Tiling::of(&stream.sizes) else { return Ok(()) };
    let blocks = (tiling.block_at(part.0 - 1) + 1) as f64;
    let of_mix = part.0 as f64 / stream.mean_block_bytes();
    ensure!(
        (blocks - of_mix).abs() <= (of_mix * MIX_TOLERANCE.0).max(MIX_TOLERANCE.1),
        "to visit each block once, as verified writes do, mixed sizes need fixed places, and {part} for each thread does not hold \
         them in their shares; use a larger region, fewer threads, or shares in whole percent"
    );
    Ok(())
}

fn check_stream(stream: &Stream, geometry: &Geometry, thread_per_io: bool) -> Result<()> {
    check_replay(stream, geometry)?;
    let depth = stream.depth();
    let threads = stream.threads;
    let sector = geometry.sector.0;
    ensure!(threads <= THREAD_LIMIT, "{threads} threads are over the limit of {THREAD_LIMIT}");
    ensure!(depth <= QD_LIMIT, "QD {depth} is over the limit of {}", show::grouped(QD_LIMIT));
    ensure!(
        depth >= threads,
        "QD {depth} is the total over all threads, and leaves some of the {threads} with nothing to do; raise \
         the QD to {threads} or use fewer threads"
    );
    ensure!(
        depth.div_ceil(threads) <= QD_PER_THREAD_LIMIT,
        "QD {depth} is over the limit of {QD_PER_THREAD_LIMIT} a thread; use {} threads or more",
        depth.div_ceil(QD_PER_THREAD_LIMIT)
    );
    if stream.may_add_threads()
        && let Some(bar) = stream.bar_to_adding_threads()
    {
        bail!("threads cannot be auto for a stream that has {bar}; give a number of threads");
    }
    let largest = if stream.moves_data() { BLOCK_LIMIT } else { TRIM_LIMIT };
    ensure!(stream.block <= largest, "a block of {} is over the limit of {largest}", stream.block);
    ensure!(
        stream.zipf.is_none() || (stream.pattern == Pattern::Random && stream.zones.is_empty()),
        "zipf skews random offsets, so it goes with neither a sequential pattern nor zones; leave it out, or say zipf off"
    );
    let blocks = stream.blocks().map(|block| ("block size", block));
    for (what, size) in blocks.chain(stream.align.map(|align| ("alignment", align))) {
        // A trace's I/Os are lengthened to whole sectors, which its buffers must hold.
        let any_size = stream.buffered && !stream.verify && !stream.trims() && stream.replay.is_none();
        ensure!(
            size.0 > 0 && (any_size || size.0.is_multiple_of(sector)),
            "the {what}, {} bytes, is not a multiple of the sector size, {sector} bytes; use {}",
            size.0,
            Bytes(size.0.max(1).next_multiple_of(sector)).exact()
        );
    }
    let caps =
        stream.caps.iter().filter_map(|(operation, cap)| Some((*cap)?.iops(stream.mean_bytes_of(operation))));
    for iops in caps.chain(stream.most_iops()) {
        ensure!(IOPS_RANGE.contains(&iops), "a rate of {} IOPS is outside 0.001 to 1G", show::count(iops));
    }
    ensure!(
        !(stream.has_caps() && (stream.is_paced() || stream.scan.is_some())),
        "a cap on one operation goes with no rate, hold or scan; leave out one or the other, as with read_cap off"
    );
    ensure!(
        !stream.backward || stream.pattern == Pattern::Sequential,
        "only a sequential stream can go backward; leave it out, or say backward off"
    );
    let region = stream.region_of_thread(geometry, threads - 1)?;
    let workers = stream.workers(thread_per_io);
    ensure!(
        !(stream.has_pass_for_each_thread() && stream.counts_passes() && workers > threads),
        "the synchronous engine would make a pass for each I/O in flight; give as many threads as the QD, or another engine"
    );
    let parts = if stream.partitioned() { u64::from(workers) } else { 1 };
    ensure!(
        region.len / parts >= stream.block.0,
        "the region, {}, does not hold a block of {}{}; use a smaller block or a larger region",
        Bytes(region.len),
        stream.block,
        if parts > 1 { format!(" for each of {parts} threads") } else { String::new() }
    );
    ensure!(
        stream.can_visit_once() || !(stream.once || stream.verifies_changes()),
        "visiting each block once, as verified writes do, needs the same sizes for reads and writes, at their own alignment, with no \
         zones, zipf or jumps, and not backward"
    );
    let are_apart = stream.regions(geometry).windows(2).all(|pair| pair[0].end() <= pair[1].start);
    ensure!(
        !stream.verifies_changes() || stream.stride.is_none() || (are_apart && workers == threads),
        "verified writes need each block to have one writer; give a stride, or in fio an offset_increment, of at least the size, and \
         with the synchronous engine as many threads as the QD"
    );
    ensure!(
        !stream.counts_passes() || stream.reaches_every_byte(),
        "a pass, as in a fill, visits every byte, which this load would not; give fills in place of passes, or leave out its align, \
         zones, zipf, jumps, mixed random sizes, or reads among verified writes"
    );
    let has_cap_on_changes = stream.caps.write.or(stream.caps.trim).is_some();
    ensure!(
        !(stream.verify && stream.writes() && stream.trims() && has_cap_on_changes),
        "verified writes and trims come in a fixed order, so one of them cannot have a cap; give the stream a rate"
    );
    ensure!(
        !(stream.has_sizes_by_place() && stream.is_paced()),
        "mixed sizes that visit each block once, as verified or mapped ones do, cannot keep to a rate; give write_cap or read_cap, or one block size"
    );
    ensure!(
        !stream.uses_random_map() || stream.can_have_random_map(),
        "a random map does not go with align, zones, zipf, once, spare, verify or backward; leave out random_map"
    );
    if stream.is_tiled() {
        check_tiling(stream, Bytes(region.len / parts))?;
    }
    ensure!(
        stream.stamps
            || !stream.verify
            || !(stream.data.is_empty() || stream.trims() || (stream.reads() && stream.writes())),
        "to verify with no stamps, give data, and only write or only read"
    );
    let only_writes = !stream.reads() && !stream.trims() && !stream.verify;
    let is_one_pass = stream.amount == Some(WorkAmount::Passes(1)) && stream.partitioned();
    ensure!(
        stream.spare.is_none()
            || (only_writes
                && is_one_pass
                && stream.pattern == Pattern::Random
                && stream.has_regular_blocks()),
        "spare is for a fill in one random pass of one block size, with no verifying; --precondition fast makes one"
    );
    let is_one_walk = stream.pattern == Pattern::Sequential && stream.has_regular_blocks() && depth == 1;
    let only_reads = !stream.changes_target() && !stream.verify && !stream.buffered;
    ensure!(
        stream.scan.is_none()
            || (is_one_walk
                && only_reads
                && stream.amount == Some(WorkAmount::Passes(1))
                && stream.think.is_none()),
        "a scan is one sequential pass of direct reads of one size at QD 1, with no verifying or pauses; set passes = 1, and leave out the rest"
    );

    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{geometry, stream};

    #[test]
    fn each_limit_is_refused_with_its_way_out() {
        let cases = [
            ("bs 512", "sector size, 4096 bytes; use 4k"),
            ("bs 4000", "sector size, 4096 bytes"),
            ("bs 0", "sector size"),
            ("bs 512M", "limit of 256 MiB"),
            ("bs 4k/90:1M/10, read 0, verify on, rate 100", "cannot keep to a rate"),
            ("bs 4k/99.7:1M/0.3, once on", "in their shares"),
            ("trim 100, bs 4G", "limit of 3 GiB"),
            ("zipf 1.2, pattern seq", "zipf off"),
            ("hold mian.p99=1ms", "did you mean \"main\"?"),
            ("hold write.p99=1ms", "does none"),
            ("qd 2, threads 4", "raise the QD to 4"),
            ("qd 8192", "use 2 threads"),
            ("qd 100k, threads 100", "limit of 65,536"),
            ("threads 300", "limit of 256"),
            ("qd 4096, bs 8M", "limit of 16 GiB"),
            ("rate 5G", "outside"),
            ("verify on, passes 1, zones 90/10:10/90", "visits every byte, which this load would not"),
            ("size 4k, bs 8k", "does not hold a block"),
            ("offset 50%, size 60%", "runs past the end"),
        ];
        for (dials, expected) in cases {
            let error = check_load(&[stream(dials)], &geometry(Bytes::gib(1), 4096), false).unwrap_err();
            assert!(format!("{error:#}").contains(expected), "{dials}: {error:#}");
        }
    }

    #[test]
    fn an_unset_depth_follows_the_threads_and_the_rate() {
        assert_eq!(
            ["", "threads 4", "rate 1k", "rate 1k, qd 8"].map(|dials| stream(dials).depth()),
            [1, 4, 256, 8]
        );
    }
}
