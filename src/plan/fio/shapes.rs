//! A job's block sizes and rates, which fio gives for reads, for writes and for trims.

use super::value::FioValues;
use crate::load::{MIX_LIMIT, Operation, Pattern, PerOperation, SizeShare, Stream, is_share};
use crate::units::{Bytes, Percent, Rate, text};
use anyhow::{Context, Result, bail, ensure};

/// Reads and writes may each have a range.
const MOST_SIZES_OF_RANGE: u64 = MIX_LIMIT as u64 / 2;

/// `4k/70:64k/30`, where shares left blank divide the rest.
fn size_mix(values: &FioValues<'_>, key: &str, typed: &str) -> Result<Vec<SizeShare>> {
    ensure!(typed.split(':').count() <= 64, "a mix has at most 64 parts");
    let part = |part: &str| {
        let (block, share) = part.split_once('/').unwrap_or((part, ""));
        let share = if share.trim().is_empty() { None } else { Some(values.percent(key, share.trim())?) };
        Ok((Bytes(values.number(key, block)?), share))
    };
    let parts = typed.split(':').filter(|part| !part.is_empty()).map(part).collect::<Result<Vec<_>>>()?;
    let given: f64 = parts.iter().filter_map(|(_, share)| *share).map(|share| share.0).sum();
    let blanks = parts.iter().filter(|(_, share)| share.is_none()).count();
    ensure!(given <= 100.0, "the shares add up to {given}, which is over 100");
    let left = 100.0 - given;
    let mut sizes = Vec::new();
    for (block, share) in parts {
        sizes.push(SizeShare {
            block,
            ios: share.unwrap_or(Percent(left / blanks.max(1) as f64)),
            only: None,
        });
    }
    if blanks == 0 && left > 0.0 {
        let commonest =
            sizes.iter_mut().max_by(|a, b| a.ios.0.total_cmp(&b.ios.0)).context("it has no size")?;
        commonest.ios.0 += left;
        values.note(key, format!("the shares add up to {given}, and the commonest size takes the rest"));
    }
    let smallest = sizes.iter().map(|size| size.block).min().filter(|block| block.0 > 0);
    if let Some(smallest) = smallest
        && sizes.iter().any(|size| !size.block.0.is_multiple_of(smallest.0))
    {
        values.note(key, format!("as in fio, each size is cut to a multiple of the smallest, {smallest}"));
        for size in &mut sizes {
            size.block = size.block.round_down(smallest);
        }
    }
    sizes.retain(|size| size.ios > Percent::NONE);
    Ok(sizes)
}

/// `4k-16k`: every multiple of the least, equally often.
fn size_range(values: &FioValues<'_>, key: &str, typed: &str) -> Result<Vec<SizeShare>> {
    let (low, high) = typed.split_once(['-', ':']).context("a range looks like 4k-16k")?;
    let low = values.number(key, low)?;
    let high = values.number(key, high)?;
    let multiples = high
        .checked_div(low)
        .filter(|multiples| *multiples > 0)
        .context("a range goes from a size up to a larger one")?;
    let count = multiples.min(MOST_SIZES_OF_RANGE);
    if count < multiples {
        values.note(key, format!("{count} sizes at even steps stand for its {multiples}"));
    }
    let mut sizes = Vec::new();
    for place in 0..count {
        let multiple =
            1 + (u128::from(place) * u128::from(multiples - 1) / u128::from(count - 1).max(1)) as u64;
        sizes.push(SizeShare {
            block: Bytes(low * multiple),
            ios: Percent(100.0 / count as f64),
            only: None,
        });
    }
    Ok(sizes)
}

/// What follows the colon of `rw=read:8k`: the gap that is left after each I/O, which may be negative.
fn set_gap(values: &FioValues<'_>, stream: &mut Stream) {
    values.read("rw", |typed| {
        let Some((_, gap)) = typed.split_once(':') else { return Ok(()) };
        ensure!(
            stream.pattern == Pattern::Sequential && stream.sizes.is_empty(),
            "what follows the colon has an equivalent only for sequential I/O of one size; remove it"
        );
        let block = i128::from(stream.block.0);
        let step = match gap.trim().strip_prefix('-') {
            Some(back) => block - i128::from(values.number("rw", back)?),
            None => block + i128::from(values.number("rw", gap)?),
        };
        if step.abs() < block {
            bail!("I/Os that overlap the one before have no equivalent here; choose another gap");
        }
        ensure!(
            step > 0 || !stream.changes_target(),
            "going backward, fio leaves blocks out that would be written here; say backward = true in a plan"
        );
        stream.backward = step < 0;
        stream.align = (step.abs() > block).then_some(Bytes(step.unsigned_abs() as u64));
        Ok(())
    });
}

fn sized_for(operation: Operation, values: &FioValues<'_>, base: &Stream) -> Stream {
    let mut stream = base.clone();
    stream.block = values.numbers("bs")[operation].map_or(base.block, Bytes);
    let mix = values.by_operation("bssplit", |key, typed| size_mix(values, key, typed))[operation].take();
    let range = values.by_operation("bsrange", |key, typed| size_range(values, key, typed))[operation].take();
    if let Some(sizes) = mix.or(range) {
        stream.set_sizes(sizes);
    }
    stream
}

/// Unless it is told otherwise, fio aligns a start in percent to the smallest block of any operation.
pub fn offset_align(values: &FioValues<'_>, base: &Stream) -> Option<Bytes> {
    if !is_share(base.offset) && !is_share(base.stride) {
        return None;
    }
    let given = values.read("offset_align", |typed| {
        let bytes = values.number("offset_align", typed)?;
        anyhow::ensure!(bytes > 0, "fio cannot align a start to 0 bytes; leave it out");
        Ok(bytes)
    });
    let smallest = Operation::ALL.map(|operation| sized_for(operation, values, base).smallest_block());
    given.map(Bytes).or(smallest.into_iter().min())
}

/// A shift register takes the map's place, and visits each block once if they are of one size.
pub fn has_random_map(values: &FioValues<'_>, stream: &Stream) -> bool {
    let generator = values.read("random_generator", |typed| Ok(text::word(typed)));
    if generator.as_deref() == Some("lfsr") { stream.sizes.is_empty() } else { !values.is_on("norandommap") }
}

/// The stream as it would be if it did only this operation's kind of I/O.
fn shaped_for(operation: Operation, values: &FioValues<'_>, base: &Stream) -> Stream {
    let mut stream = sized_for(operation, values, base);
    set_gap(values, &mut stream);
    // It must take the blocks as the job that wrote them did, which may have stopped short.
    let only_verifies = base.verify && !base.changes_target();
    stream.overlap &= !(only_verifies && values.is_on("verify_only"));
    if base.pattern == Pattern::Sequential {
        stream.once = only_verifies && !stream.sizes.is_empty();
        return stream;
    }
    stream.align = values.numbers("blockalign")[operation].map(Bytes);
    let random = values.by_operation("percentage_random", |key, typed| values.percent(key, typed))[operation];
    if let Some(jumps) = random.filter(|share| *share < Percent::ALL) {
        stream.pattern = Pattern::Sequential;
        stream.jumps = jumps;
        stream.zipf = None;
        // fio aligns only the jumps, and a coarser alignment here would leave gaps in the walk.
        stream.align = stream.align.filter(|align| *align < stream.smallest_block());
    } else {
        let has_map = has_random_map(values, &stream) && stream.has_regular_blocks();
        stream.once = has_map || (only_verifies && stream.can_visit_once());
    }
    stream.random_map = has_random_map(values, &stream) && stream.can_have_random_map();
    stream
}

/// The totals over all clones.
fn rates(values: &FioValues<'_>, threads: u32) -> PerOperation<Option<Rate>> {
    let iops = values.numbers("rate_iops");
    let bandwidths = values.numbers("rate");
    let is_given = |each: &PerOperation<Option<u64>>| each.iter().any(|(_, rate)| rate.is_some());
    if is_given(&iops) && is_given(&bandwidths) {
        values.refuse("rate", "fio takes rate or rate_iops, and not both; remove one");
    }
    let total = |each: u64| each as f64 * f64::from(threads);
    PerOperation::from_fn(|operation| {
        let bandwidth = bandwidths[operation].map(|each| Rate::BytesPerS(total(each)));
        bandwidth.or(iops[operation].map(|each| Rate::Iops(total(each))))
    })
}

/// A rate is kept by a schedule where the sizes are known beforehand, and is a cap otherwise.
fn at_rate(stream: Stream, operation: Operation, rates: &PerOperation<Option<Rate>>) -> Stream {
    if stream.has_sizes_by_place() {
        let caps = PerOperation::from_fn(|capped| rates[capped].filter(|_| capped == operation));
        return Stream { caps, ..stream };
    }
    Stream { rate: rates[operation], ..stream }
}

/// `has_limits` says that the job sets a least rate or a longest latency, by which alone it is then judged.
pub fn streams_of(values: &FioValues<'_>, base: &Stream, has_limits: bool) -> Vec<Stream> {
    let rates = rates(values, base.threads);
    let mut shapes = Vec::new();
    for operation in Operation::ALL.into_iter().filter(|operation| base.does(*operation)) {
        shapes.push((operation, shaped_for(operation, values, base)));
    }

    match shapes.as_slice() {
        [(operation, only)] if !has_limits => vec![at_rate(only.clone(), *operation, &rates)],
        [(_, reads), (_, writes)] if reads != writes => match as_one_mix(reads, writes) {
            Some(mix) => {
                if mix.random_map && reads.smallest_block() != writes.smallest_block() {
                    values.note("rw", "where reads and writes differ in their smallest size, fio may end a pass early; here it is done whole");
                }
                vec![Stream { caps: rates, ..mix }]
            }
            None => split_mix(values, reads, writes, &rates),
        },
        _ => vec![Stream { caps: rates, ..shapes.swap_remove(0).1 }],
    }
}

/// One stream for a mix whose reads and writes differ only in their sizes and jumps.
fn as_one_mix(reads: &Stream, writes: &Stream) -> Option<Stream> {
    let shared_part = |stream: &Stream| Stream {
        block: Bytes(0),
        sizes: Vec::new(),
        once: false,
        random_map: false,
        jumps: reads.jumps,
        ..stream.clone()
    };
    let mut mix = shared_part(reads);
    if mix != shared_part(writes) {
        return None;
    }
    let mut sizes = Vec::new();
    for (operation, stream) in [(Operation::Read, reads), (Operation::Write, writes)] {
        let only = Some(operation);
        if stream.sizes.is_empty() {
            sizes.push(SizeShare { block: stream.block, ios: Percent::ALL, only });
        }
        sizes.extend(stream.sizes.iter().map(|size| SizeShare { only, ..*size }));
    }
    mix.set_sizes(sizes);
    mix.random_map =
        [reads, writes].iter().all(|part| part.once || part.random_map) && mix.can_have_random_map();
    mix.write_jumps = (writes.jumps != reads.jumps).then_some(writes.jumps);
    Some(mix)
}

/// A stream has one way to choose offsets, so a mix of two needs rates to keep its parts in proportion.
fn split_mix(
    values: &FioValues<'_>,
    reads: &Stream,
    writes: &Stream,
    rates: &PerOperation<Option<Rate>>,
) -> Vec<Stream> {
    let differing = values.section.last_of(&["blockalign", "percentage_random"]);
    let key = differing.map_or("bs", |option| option.key);
    if rates.read.is_none() && rates.write.is_none() {
        values.refuse(
            key,
            "reads and writes that are placed differently in one mix have no equivalent here; make them two jobs",
        );
        return vec![reads.clone()];
    }
    if reads.think.is_some() {
        values.refuse("thinktime", "this mix runs as two streams, which would each think apart; give its reads and writes like settings");
    }
    let remark = "reads and writes that are placed differently have a queue each here, and only their rates set the mix";
    values.note(key, remark);
    let reads = Stream { name: format!("{} reads", reads.name), read: Percent::ALL, ..reads.clone() };
    let writes = Stream { name: format!("{} writes", writes.name), read: Percent::NONE, ..writes.clone() };
    vec![at_rate(reads, Operation::Read, rates), at_rate(writes, Operation::Write, rates)]
}
