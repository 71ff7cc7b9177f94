//! One fio job as streams: its clones are threads, and their totals are its depth and rate.

use super::options;
use super::syntax::Section;
use super::value::Values;
use crate::load::{Amount, Arrivals, Flush, Pattern, SizeShare, Stream};
use crate::units::{Bytes, Extent, Nanos, Percent, Rate, text};
use anyhow::{Context, Result, bail, ensure};

pub struct Job {
    pub name: String,
    pub origin: String,
    pub stonewall: bool,
    /// Counted from the start of the whole file.
    pub delay: Option<Nanos>,
    pub ramp: Option<Nanos>,
    pub read_back: bool,
    pub streams: Vec<Stream>,
}

impl Job {
    pub fn read(section: &Section, notes: &mut Vec<String>) -> Result<Self> {
        options::refuse_unmatched(section)?;
        let values = Values::new(section)?;
        let name =
            values.read("name", |_, typed| Ok(text::plain(typed)))?.unwrap_or_else(|| section.name.clone());
        let mut streams = directions(&values, Stream { name: name.clone(), ..common(&values)? })?;
        set_ends(&values, &mut streams)?;
        let verifies = streams.iter().any(|stream| stream.verify && stream.writes());
        let job = Self {
            name,
            origin: section.origin.clone(),
            stonewall: values.flag("stonewall")?.unwrap_or(false),
            delay: values
                .read("startdelay", |_, typed| {
                    ensure!(!typed.contains(['-', ':']), "a range has no equivalent here; give one time");
                    Ok(())
                })
                .and_then(|_| values.time("startdelay", Nanos::SECOND))?,
            ramp: values.time("ramp_time", Nanos::SECOND)?,
            read_back: verifies
                && values.flag("do_verify")?.unwrap_or(true)
                && values.flag("time_based")? != Some(true),
            streams,
        };
        notes.append(&mut values.surprises.borrow_mut());
        Ok(job)
    }
}

/// What reads and writes have in common.
fn common(values: &Values<'_>) -> Result<Stream> {
    let random = |read| (Pattern::Random, read);
    let sequential = |read| (Pattern::Sequential, read);
    let (reads, writes) = (Some(Percent::ALL), Some(Percent::NONE));
    let modes = [
        ("read", sequential(reads)),
        ("write", sequential(writes)),
        ("rw", sequential(None)),
        ("readwrite", sequential(None)),
        ("randread", random(reads)),
        ("randwrite", random(writes)),
        ("randrw", random(None)),
    ];
    let (pattern, read) = values
        .read("rw", |_, typed| text::choose(typed, "mode that has an equivalent here", &modes))?
        .unwrap_or(sequential(reads));
    let mix = match values.last(&["rwmixread", "rwmixwrite"]).map(|setting| setting.key.as_str()) {
        Some(key) => values
            .read(key, |key, typed| values.percent(key, typed))?
            .map(|p| if key == "rwmixread" { p } else { Percent(100.0 - p.0) }),
        None => None,
    };
    let queues = ["libaio", "io_uring", "io_uring_cmd", "posixaio", "windowsaio", "solarisaio", "null"]
        .map(|name| (name, true));
    let blocks = ["psync", "sync", "pvsync", "pvsync2", "vsync"].map(|name| (name, false));
    let engines = [&queues[..], &blocks].concat();
    let queued = values
        .read("ioengine", |_, typed| text::choose(typed, "engine that has an equivalent here", &engines))?
        .unwrap_or(false);
    let (threads, depth) =
        (values.count("numjobs")?.unwrap_or(1).max(1), values.count("iodepth")?.unwrap_or(1).max(1));
    if !queued && depth > 1 {
        values.note("iodepth", "a synchronous engine ignores it, so each job has one I/O in flight");
    }
    let buffered = match values.last(&["direct", "buffered"]).map(|setting| setting.key.as_str()) {
        Some(key) => values.flag(key)? == Some(key == "buffered"),
        None => true,
    };
    let flush = |key, metadata| {
        Ok::<_, anyhow::Error>(
            values.count(key)?.filter(|every| *every > 0).map(|every| Flush { every, metadata }),
        )
    };
    let syncs = [("0", false), ("none", false), ("1", true), ("sync", true), ("dsync", true)];
    let compressible = values
        .read("buffer_compress_percentage", |key, typed| values.percent(key, typed))?
        .unwrap_or_default();
    let arrivals = [("linear", Arrivals::Even), ("poisson", Arrivals::Poisson)];
    let stride = values.extent("offset_increment")?;
    let mut stream = Stream {
        pattern,
        read: read.or(mix).unwrap_or(Percent(50.0)),
        qd: Some(threads.saturating_mul(if queued { depth } else { 1 })),
        threads,
        arrivals: values
            .read("rate_process", |_, typed| text::choose(typed, "process", &arrivals))?
            .unwrap_or_default(),
        entropy: Percent(if values.flag("zero_buffers")? == Some(true) {
            0.0
        } else {
            100.0 - compressible.0
        }),
        overlap: stride.is_none(),
        think: values.time("thinktime", Nanos::micros(1))?,
        think_every: values.count("thinktime_blocks")?.unwrap_or(1).max(1),
        dsync: values.read("sync", |_, typed| text::choose(typed, "kind of sync", &syncs))?.unwrap_or(false),
        flush: flush("fsync", true)?.or(flush("fdatasync", false)?),
        end_fsync: values.flag("end_fsync")?.unwrap_or(false),
        verify: values
            .read("verify", |_, typed| Ok(!["0", "none", "null"].contains(&text::word(typed).as_str())))?
            .unwrap_or(false),
        buffered,
        offset: values.extent("offset")?,
        size: values.extent("filesize")?.or(values.extent("size")?),
        stride,
        ..Stream::default()
    };
    let zoned = values.read("random_distribution", |_, typed| match typed.to_lowercase().split_once(':') {
        Some(("zoned", zones)) => stream.set("zones", zones),
        _ if typed.eq_ignore_ascii_case("random") => Ok(()),
        _ => bail!("only random and zoned have an equivalent here"),
    });
    zoned.map(|_| stream)
}

/// `4k/70:64k/30`, where shares left blank divide the rest.
fn size_mix(values: &Values<'_>, key: &str, typed: &str) -> Result<Vec<SizeShare>> {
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
    let share = |given_here: Option<Percent>| {
        given_here
            .filter(|_| parts.len() > 1)
            .unwrap_or(Percent((100.0 - given).max(1.0) / blanks.max(1) as f64))
    };
    Ok(parts
        .iter()
        .map(|&(block, ios)| SizeShare { block, ios: share(ios) })
        .filter(|size| size.ios > Percent::NONE)
        .collect())
}

/// `4k-16k`: every multiple of the least, equally often.
fn size_range(values: &Values<'_>, key: &str, typed: &str) -> Result<Vec<SizeShare>> {
    let (low, high) = typed.split_once(['-', ':']).context("a range looks like 4k-16k")?;
    let (low, high) = (values.number(key, low)?, values.number(key, high)?);
    let count = high
        .checked_div(low)
        .filter(|count| (1..=64).contains(count))
        .context("a range must hold 1 to 64 multiples of its start")?;
    Ok((1..=count).map(|n| SizeShare { block: Bytes(low * n), ios: Percent(100.0 / count as f64) }).collect())
}

/// fio's rates are for each direction and override the mix, so a mixed job with a rate is two streams.
fn directions(values: &Values<'_>, base: Stream) -> Result<Vec<Stream>> {
    let number = |key| values.by_direction(key, |key, typed| values.number(key, typed));
    let (blocks, aligns, iops, bandwidths) =
        (number("bs")?, number("blockalign")?, number("rate_iops")?, number("rate")?);
    let mixes = values.by_direction("bssplit", |key, typed| size_mix(values, key, typed))?;
    let ranges = values.by_direction("bsrange", |key, typed| size_range(values, key, typed))?;
    let randoms = values.by_direction("percentage_random", |key, typed| values.percent(key, typed))?;
    let mapped = values.flag("norandommap")? != Some(true);
    let [reads, writes] = [0, 1].map(|side| {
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
            (stream.pattern, stream.jumps) = (Pattern::Sequential, jumps);
        }
        let regular = stream.sizes.is_empty()
            && stream.zones.is_empty()
            && stream.align.is_none_or(|align| align == stream.block);
        stream.once = mapped && regular && stream.pattern == Pattern::Random;
        let total = |each: Option<u64>| {
            each.filter(|each| *each > 0).map(|each| each as f64 * f64::from(base.threads))
        };
        stream.rate = total(bandwidths[side]).map(Rate::BytesPerS).or(total(iops[side]).map(Rate::Iops));
        stream
    });
    Ok(match (base.reads(), base.writes()) {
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

/// `runtime` alone is a cap: without `time_based` a job also ends when its size is done.
fn set_ends(values: &Values<'_>, streams: &mut [Stream]) -> Result<()> {
    let runtime = values.time("runtime", Nanos::SECOND)?;
    streams.iter_mut().for_each(|stream| stream.duration = runtime);
    if runtime.is_some() && values.flag("time_based")? == Some(true) {
        return Ok(());
    }
    let loops = f64::from(values.count("loops")?.unwrap_or(1).max(1));
    let speeds: Option<Vec<f64>> =
        streams.iter().map(|stream| Some(stream.rate_iops()? * stream.mean_block_bytes())).collect();
    let shares = match speeds {
        _ if streams.len() == 1 => vec![1.0],
        Some(speeds) => speeds.iter().map(|speed| speed / speeds.iter().sum::<f64>()).collect(),
        None => {
            return Err(
                values.error("rw", "a mix with a rate on one side only needs time_based and runtime here")
            );
        }
    };
    let (io_size, ios) = (values.extent("io_size")?, values.count("number_ios")?.filter(|ios| *ios > 0));
    let io_size = io_size.or(values.extent("filesize")?.and(values.extent("size")?));
    for (stream, share) in streams.iter_mut().zip(shares) {
        let clones = f64::from(stream.threads) * share;
        let fit = |ios: u32| {
            stream.size.is_none_or(|size| !matches!(size, Extent::Bytes(b) if (b.0 as f64) < f64::from(ios) * stream.mean_block_bytes()))
        };
        stream.amount = Some(match (ios.filter(|ios| fit(*ios)), io_size) {
            (Some(ios), _) => Amount::Ios((f64::from(ios) * clones * loops) as u64),
            (None, Some(Extent::Bytes(bytes))) => Amount::Bytes(Bytes((bytes.0 as f64 * clones) as u64)),
            (None, Some(Extent::Percent(share))) => Amount::Fills(share.fraction() * clones),
            (None, None) => Amount::Fills(clones * loops),
        });
    }
    Ok(())
}
