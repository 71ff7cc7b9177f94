//! What a job's reads, writes and trims have in common. Its clones are threads, and their total is its depth.

use super::options::{QUEUING_ENGINES, lists};
use super::value::{FioValues, choose};
use crate::load::{Arrivals, Durability, FlushPolicy, Pattern, Stream, is_share};
use crate::plan::PlanInputs;
use crate::units::{Bytes, Nanos, Percent, SizeOrPercent, text};
use anyhow::{Result, bail};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
    Mixed,
    Trim,
}

const MODES: [(&str, (Pattern, Direction)); 9] = [
    ("read", (Pattern::Sequential, Direction::Read)),
    ("write", (Pattern::Sequential, Direction::Write)),
    ("rw", (Pattern::Sequential, Direction::Mixed)),
    ("readwrite", (Pattern::Sequential, Direction::Mixed)),
    ("trim", (Pattern::Sequential, Direction::Trim)),
    ("randread", (Pattern::Random, Direction::Read)),
    ("randwrite", (Pattern::Random, Direction::Write)),
    ("randrw", (Pattern::Random, Direction::Mixed)),
    ("randtrim", (Pattern::Random, Direction::Trim)),
];

pub fn common(values: &FioValues<'_>, inputs: &PlanInputs) -> Stream {
    let mut stream = Stream::default();
    set_mode(values, &mut stream);
    set_engine(values, inputs, &mut stream);
    set_tuning(values, inputs, &mut stream);
    set_advice(values, &mut stream);
    set_region(values, &mut stream);
    set_distribution(values, &mut stream);
    super::data::set_data(values, &mut stream);
    set_durability(values, &mut stream);
    let arrivals = [("linear", Arrivals::Even), ("poisson", Arrivals::Poisson)];
    stream.arrivals = values.read("rate_process", |typed| choose(typed, &arrivals)).unwrap_or_default();
    stream.weight = values.count("flow").map(|each| each.saturating_mul(stream.threads));
    stream.think = values.time("thinktime", Nanos::micros(1));
    stream.think_after = stream.think.is_some();
    stream.think_every = values.count("thinktime_blocks").unwrap_or(1);
    stream
}

fn set_mode(values: &FioValues<'_>, stream: &mut Stream) {
    let mode = values.read("rw", |typed| choose(typed.split(':').next().unwrap_or_default(), &MODES));
    let (pattern, mut direction) = mode.unwrap_or((Pattern::Sequential, Direction::Read));
    if direction == Direction::Write && values.is_on("verify_only") {
        direction = Direction::Read;
    } else if values.is_on("verify_only") && direction != Direction::Read {
        values.refuse("verify_only", "it goes only with reads alone or writes alone here; choose another rw");
    }
    let reads_of_mix = match values.section.last_of(&["rwmixread", "rwmixwrite"]).map(|option| option.key) {
        Some("rwmixwrite") => values.share("rwmixwrite").map(|writes| Percent(100.0 - writes.0)),
        _ => values.share("rwmixread"),
    };
    stream.pattern = pattern;
    match direction {
        Direction::Read => {}
        Direction::Write => stream.read = Percent::NONE,
        Direction::Mixed => stream.read = reads_of_mix.unwrap_or(Percent(50.0)),
        Direction::Trim => stream.trim = Percent::ALL,
    }
}

const AIO_ENGINES: &str = "libaio aio linuxaio";

pub fn engine(values: &FioValues<'_>) -> String {
    values.section.get("ioengine").map_or("psync".into(), |option| text::word(option.text()))
}

/// When fio's engine has a queue, and in effect sends one I/O at a time all the same.
fn when_queue_is_idle(values: &FioValues<'_>, inputs: &PlanInputs, stream: &Stream) -> Option<&'static str> {
    match engine(values).as_str() {
        // In the link, buffered I/Os wait for one thread as they would there. It would not wait for direct ones.
        "posixaio" if !(inputs.stands_in_for_fio && stream.buffered) => Some("with posixaio"),
        name if !lists(AIO_ENGINES, name) => None,
        _ if stream.trims() => Some("when it trims with libaio"),
        _ if stream.buffered => Some("with libaio and without direct=1"),
        _ => None,
    }
}

/// The link keeps to libaio's own path, where its figures are those that fio would give.
pub fn wants_aio(values: &FioValues<'_>, inputs: &PlanInputs) -> bool {
    inputs.stands_in_for_fio && lists(AIO_ENGINES, &engine(values))
}

pub fn is_queued(values: &FioValues<'_>, inputs: &PlanInputs, stream: &Stream) -> bool {
    let is_kept_idle = inputs.stands_in_for_fio && when_queue_is_idle(values, inputs, stream).is_some();
    lists(QUEUING_ENGINES, &engine(values)) && !is_kept_idle
}

fn set_engine(values: &FioValues<'_>, inputs: &PlanInputs, stream: &mut Stream) {
    let engine = engine(values);
    stream.threads = values.one_or_more("numjobs");
    stream.buffered = match values.section.last_of(&["direct", "buffered"]).map(|option| option.key) {
        Some("direct") => !values.is_on("direct"),
        Some(_) => values.is_on("buffered"),
        None => true,
    };
    if engine == "null" && !inputs.only_simulates {
        values.refuse(
            "ioengine",
            "null sends nothing to a drive, and this would; to do the same, make sim:null the target",
        );
    }
    if engine == "io_uring_cmd" {
        values.note("ioengine", "the I/O goes through the block layer here, unless --engine nvme is given");
    }
    let mut depth = values.one_or_more("iodepth");
    if depth > 1 && !is_queued(values, inputs, stream) {
        if values.read("io_submit_mode", |typed| Ok(text::word(typed) == "offload")) == Some(true) {
            values.refuse(
                "io_submit_mode",
                "fio would keep a thread for each I/O of the iodepth; give numjobs, or ioengine=io_uring",
            );
        }
        values.note("iodepth", "a synchronous engine ignores it, as fio in effect does with some others, so each job has one I/O in flight");
        depth = 1;
    }
    if depth > 1
        && let Some(when) = when_queue_is_idle(values, inputs, stream)
    {
        values.note(
            "iodepth",
            format!("fio in effect sends one I/O at a time {when}, and here {depth} are in flight, so expect more IOPS; iodepth=1 gives fio's"),
        );
    }
    stream.qd = Some(stream.threads.saturating_mul(depth));
}

/// A program that calls fio holds its figures against fio's, so the link keeps fio's defaults, which are slower than ours.
fn set_tuning(values: &FioValues<'_>, inputs: &PlanInputs, stream: &mut Stream) {
    if inputs.stands_in_for_fio {
        stream.batch = Some(1);
        let least = values.count("iodepth_batch_complete_min").unwrap_or(1);
        stream.reap_batch = Some(values.count("iodepth_batch_complete_max").unwrap_or(1).max(least));
        stream.hand_off = engine(values) == "posixaio";
        stream.scramble = !super::data::refills_buffers(values);
        stream.huge_pages = false;
        stream.registered_buffers = values.is_on("fixedbufs");
    }
    if values.has("iodepth_batch") {
        stream.batch = values.count("iodepth_batch");
    }
    if let Some(memory) = values.section.get("mem") {
        stream.huge_pages =
            text::word(memory.text()).split(':').next().is_some_and(|kind| kind.ends_with("huge"));
    }
}

fn set_advice(values: &FioValues<'_>, stream: &mut Stream) {
    let own = Some(stream.pattern);
    let hints = [
        ("", own),
        ("1", own),
        ("0", None),
        ("random", Some(Pattern::Random)),
        ("sequential", Some(Pattern::Sequential)),
        ("noreuse", None),
    ];
    let advice = values.read("fadvise_hint", |typed| choose(typed, &hints)).unwrap_or(own);
    stream.advice = advice.filter(|_| stream.buffered);
}

fn set_region(values: &FioValues<'_>, stream: &mut Stream) {
    stream.offset = values.extent("offset");
    stream.stride = values.extent("offset_increment");
    stream.offset_align = super::shapes::offset_align(values, stream);
    stream.overlap = stream.stride.is_none();
    if is_share(values.extent("filesize")) {
        values.refuse("filesize", "in percent it has no equivalent here; give it in bytes, or give size");
    }
    let has_moving_start = is_share(stream.offset) || (stream.stride.is_some() && stream.threads > 1);
    if has_moving_start && values.has("filename") && values.extent("filesize").is_some() {
        values.refuse(
            "filesize",
            "beside offset_increment or an offset in percent it has no equivalent here; give size",
        );
    }
    let asked = values.one_or_more("nrfiles");
    // fio has as many files as it is given names.
    let files = if values.has("filename") { 1 } else { asked };
    let format = values.section.get("filename_format");
    if files > 1 && (values.has("offset") || format.is_some_and(|format| !format.text().contains("$filenum")))
    {
        values.refuse("nrfiles", "one file stands for them all here, so they can have no offset, and a filename_format needs $filenum");
    }
    if files > 1 {
        values.note(
            "nrfiles",
            format!("one file stands for the {files}, so the cost of opening them is not measured"),
        );
    }
    stream.size = match (values.extent("filesize"), stream.offset) {
        (Some(SizeOrPercent::Bytes(each)), offset) => {
            let start = if let Some(SizeOrPercent::Bytes(start)) = offset { start.0 } else { 0 };
            let all = Bytes(each.0.saturating_mul(files.into()));
            let room = Bytes(all.0.saturating_sub(start));
            let share = values.extent("size").filter(|size| is_share(Some(*size)));
            Some(SizeOrPercent::Bytes(share.map_or(room, |share| share.of(all).min(room))))
        }
        (filesize, _) => filesize.or(values.extent("size")),
    };
}

/// `50/5:30/15:20/`, where the shares of space that are left blank divide the rest.
fn zones_filled_in(typed: &str) -> String {
    let zones: Vec<(&str, &str)> = typed
        .split(':')
        .filter(|zone| !zone.is_empty())
        .map(|zone| zone.split_once('/').unwrap_or((zone, "")))
        .collect();
    let given: f64 = zones.iter().filter_map(|(_, space)| space.trim().parse::<f64>().ok()).sum();
    let blanks = zones.iter().filter(|(_, space)| space.trim().is_empty()).count();
    let mut filled = Vec::new();
    for (ios, space) in zones {
        filled.push(match space.trim().trim_end_matches('/') {
            "" => format!("{ios}/{}", (100.0 - given) / blanks.max(1) as f64),
            space => format!("{ios}/{space}"),
        });
    }
    filled.join(":")
}

fn set_distribution(values: &FioValues<'_>, stream: &mut Stream) {
    values.read("random_distribution", |typed| -> Result<()> {
        let typed = typed.to_lowercase();
        match typed.split_once(':').unwrap_or((&typed, "")) {
            _ if stream.pattern == Pattern::Sequential => Ok(()),
            ("random", _) => Ok(()),
            ("zoned", zones) if !zones.contains(',') => stream.set("zones", &zones_filled_in(zones)),
            ("zipf", "") => stream.set("zipf", "1.2"),
            // What follows the exponent only says where the hottest block lies.
            ("zipf", theta) => stream.set("zipf", theta.split(':').next().unwrap_or_default()),
            _ => bail!("only random, zipf, and zoned with one list have an equivalent here"),
        }
    });
}

fn set_durability(values: &FioValues<'_>, stream: &mut Stream) {
    let kinds = [
        ("0", Durability::None),
        ("none", Durability::None),
        ("1", Durability::DataAndMetadata),
        ("sync", Durability::DataAndMetadata),
        ("dsync", Durability::Data),
    ];
    let durability = values.read("sync", |typed| choose(typed, &kinds)).unwrap_or(Durability::None);
    stream.dsync = durability != Durability::None;
    stream.sync = durability == Durability::DataAndMetadata;
    let fsync = values.count("fsync").map(|every| FlushPolicy { every, metadata: true });
    let fdatasync = values.count("fdatasync").map(|every| FlushPolicy { every, metadata: false });
    stream.flush = fsync.or(fdatasync);
    if let (Some(full), Some(data)) = (fsync, fdatasync) {
        let (often, seldom) = if full.every <= data.every { (full, data) } else { (data, full) };
        stream.flush = Some(often);
        if seldom.every % often.every == 0 {
            values.note("fdatasync", "beside fsync, every flush is of the kind that comes more often");
        } else {
            values.refuse("fdatasync", "beside fsync, one count must be a multiple of the other; remove one");
        }
    }
    stream.end_fsync = values.is_on("end_fsync") || values.is_on("fsync_on_close");
}
