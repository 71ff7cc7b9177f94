//! A job's block sizes and rates, which fio gives for reads, for writes and for trims.

use super::value::FioValues;
use crate::load::{Pattern, SizeShare, Stream};
use crate::units::{Bytes, Percent, Rate};
use anyhow::{Context, Result, ensure};

/// `4k/70:64k/30`, where shares left blank divide the rest.
fn size_mix(values: &FioValues<'_>, key: &str, typed: &str) -> Result<Vec<SizeShare>> {
    ensure!(typed.split(':').count() <= 64, "a mix has at most 64 parts");
    let part = |part: &str| {
        let (block, share) = part.split_once('/').unwrap_or((part, ""));
        let share = Some(share.trim())
            .filter(|share| !share.is_empty())
            .map(|share| values.percent(key, share))
            .transpose()?;
        Ok((Bytes(values.number(key, block)?), share))
    };
    let parts = typed.split(':').filter(|part| !part.is_empty()).map(part).collect::<Result<Vec<_>>>()?;
    let given: f64 = parts.iter().filter_map(|(_, share)| *share).map(|share| share.0).sum();
    let blanks = parts.iter().filter(|(_, share)| share.is_none()).count();
    ensure!(
        given == 100.0 || (given < 100.0 && blanks > 0) || (parts.len() == 1),
        "the shares add up to {given}, not 100"
    );
    let share = |given_here: Option<Percent>| match given_here {
        Some(share) if parts.len() > 1 => share,
        _ => Percent((100.0 - given).max(1.0) / blanks.max(1) as f64),
    };
    Ok(parts
        .iter()
        .map(|&(block, ios)| SizeShare { block, ios: share(ios) })
        .filter(|size| size.ios > Percent::NONE)
        .collect())
}

/// `4k-16k`: every multiple of the least, equally often.
fn size_range(values: &FioValues<'_>, key: &str, typed: &str) -> Result<Vec<SizeShare>> {
    let (low, high) = typed.split_once(['-', ':']).context("a range looks like 4k-16k")?;
    let low = values.number(key, low)?;
    let high = values.number(key, high)?;
    let count = high
        .checked_div(low)
        .filter(|count| (1..=64).contains(count))
        .context("a range must hold 1 to 64 multiples of its start")?;
    Ok((1..=count).map(|n| SizeShare { block: Bytes(low * n), ios: Percent(100.0 / count as f64) }).collect())
}

/// fio's rates are for each direction and override the mix, so a mixed job with a rate is two streams.
pub(super) fn directions(values: &FioValues<'_>, base: Stream) -> Result<Vec<Stream>> {
    let number = |key| values.by_direction(key, |key, typed| values.number(key, typed));
    let blocks = number("bs")?;
    let aligns = number("blockalign")?;
    let iops = number("rate_iops")?;
    let bandwidths = number("rate")?;
    let mixes = values.by_direction("bssplit", |key, typed| size_mix(values, key, typed))?;
    let ranges = values.by_direction("bsrange", |key, typed| size_range(values, key, typed))?;
    let randoms = values.by_direction("percentage_random", |key, typed| values.percent(key, typed))?;
    let mapped = values.flag("norandommap")? != Some(true);
    let [reads, writes, trims] = [0, 1, 2].map(|side| {
        let mut stream = Stream {
            block: blocks[side].map_or(base.block, Bytes),
            align: aligns[side].filter(|a| *a > 0).map(Bytes),
            ..base.clone()
        };
        if let Some(sizes) = mixes[side].as_ref().or(ranges[side].as_ref()) {
            stream.set_sizes(sizes.clone());
        }
        if let Some(jumps) =
            randoms[side].filter(|share| base.pattern == Pattern::Random && *share < Percent::ALL)
        {
            stream.pattern = Pattern::Sequential;
            stream.jumps = jumps;
        }
        if stream.pattern == Pattern::Sequential {
            stream.zipf = None;
        }
        let regular = stream.sizes.is_empty()
            && stream.zones.is_empty()
            && stream.zipf.is_none()
            && stream.align.is_none_or(|align| align == stream.block);
        stream.once = mapped && regular && stream.pattern == Pattern::Random;
        let total = |each: Option<u64>| {
            each.filter(|each| *each > 0).map(|each| each as f64 * f64::from(base.threads))
        };
        stream.rate = total(bandwidths[side]).map(Rate::BytesPerS).or(total(iops[side]).map(Rate::Iops));
        stream
    });
    Ok(match (base.reads(), base.writes()) {
        (false, false) => vec![trims],
        (true, false) => vec![reads],
        (false, _) => vec![writes],
        _ if reads.rate.is_some() || writes.rate.is_some() => vec![
            Stream { name: format!("{} reads", base.name), read: Percent::ALL, ..reads },
            Stream { name: format!("{} writes", base.name), read: Percent::NONE, ..writes },
        ],
        _ if reads == writes => vec![reads],
        _ => {
            let differing = values.last(&["bs", "bssplit", "bsrange", "blockalign", "percentage_random"]);
            let message =
                "reads and writes of different shapes in one mix have no equivalent here; make them two jobs";
            return Err(values.error(differing.map_or("bs", |setting| &setting.key), message));
        }
    })
}
