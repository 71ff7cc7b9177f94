//! One fio job as streams: its clones are threads, and their totals are its depth and rate.

use super::shapes::directions;
use super::syntax::FioSection;
use super::value::FioValues;
use crate::load::{Arrivals, FlushPolicy, Pattern, Stream, WorkAmount};
use crate::units::{Bytes, Nanos, Percent, SizeOrPercent, text};
use anyhow::{Result, bail, ensure};

pub struct FioJob {
    pub name: String,
    pub origin: String,
    pub stonewall: bool,
    /// Counted from the start of the whole file.
    pub delay: Option<Nanos>,
    pub ramp: Option<Nanos>,
    pub read_back: bool,
    pub streams: Vec<Stream>,
}

impl FioJob {
    pub fn read(section: &FioSection, notes: &mut Vec<String>) -> Result<Self> {
        let values = FioValues::new(section)?;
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

/// What reads, writes and trims have in common.
fn common(values: &FioValues<'_>) -> Result<Stream> {
    let random = |read| (Pattern::Random, read);
    let sequential = |read| (Pattern::Sequential, read);
    let reads = Some(Percent::ALL);
    let writes = Some(Percent::NONE);
    let modes = [
        ("read", sequential(reads)),
        ("write", sequential(writes)),
        ("rw", sequential(None)),
        ("readwrite", sequential(None)),
        ("randread", random(reads)),
        ("randwrite", random(writes)),
        ("randrw", random(None)),
        ("trim", sequential(reads)),
        ("randtrim", random(reads)),
    ];
    let trims = values.read("rw", |_, typed| Ok(text::word(typed).ends_with("trim")))? == Some(true);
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
    let threads = values.count("numjobs")?.unwrap_or(1).max(1);
    let depth = values.count("iodepth")?.unwrap_or(1).max(1);
    if !queued && depth > 1 {
        values.note("iodepth", "a synchronous engine ignores it, so each job has one I/O in flight");
    }
    if trims && queued && depth > 1 {
        values.note("iodepth", "trims are queued here with any engine that queues, while fio sends them one at a time with libaio");
    }
    let buffered = match values.last(&["direct", "buffered"]).map(|setting| setting.key.as_str()) {
        Some(key) => values.flag(key)? == Some(key == "buffered"),
        None => true,
    };
    let flush = |key, metadata| {
        Ok::<_, anyhow::Error>(
            values.count(key)?.filter(|every| *every > 0).map(|every| FlushPolicy { every, metadata }),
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
        trim: if trims { Percent::ALL } else { Percent::NONE },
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
        Some(("zipf", theta)) if !theta.contains(':') => stream.set("zipf", theta),
        _ if typed.eq_ignore_ascii_case("random") => Ok(()),
        _ => bail!("only random, zipf:THETA and zoned have an equivalent here"),
    });
    zoned.map(|_| stream)
}

/// `runtime` alone is a cap: without `time_based` a job also ends when its size is done.
fn set_ends(values: &FioValues<'_>, streams: &mut [Stream]) -> Result<()> {
    let runtime = values.time("runtime", Nanos::SECOND)?;
    for stream in streams.iter_mut() {
        stream.duration = runtime;
    }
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
    let io_size = values.extent("io_size")?;
    let ios = values.count("number_ios")?.filter(|ios| *ios > 0);
    let io_size = io_size.or(values.extent("filesize")?.and(values.extent("size")?));
    for (stream, share) in streams.iter_mut().zip(shares) {
        let clones = f64::from(stream.threads) * share;
        let fit = |ios: u32| {
            stream.size.is_none_or(|size| !matches!(size, SizeOrPercent::Bytes(b) if (b.0 as f64) < f64::from(ios) * stream.mean_block_bytes()))
        };
        stream.amount = Some(match (ios.filter(|ios| fit(*ios)), io_size) {
            (Some(ios), _) => WorkAmount::Ios((f64::from(ios) * clones * loops) as u64),
            (None, Some(SizeOrPercent::Bytes(bytes))) => {
                WorkAmount::Bytes(Bytes((bytes.0 as f64 * clones) as u64))
            }
            (None, Some(SizeOrPercent::Percent(share))) => WorkAmount::Fills(share.fraction() * clones),
            (None, None) => WorkAmount::Fills(clones * loops),
        });
    }
    Ok(())
}
