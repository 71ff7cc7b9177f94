//! The flags of `iodyno powercut`.

use super::flags::{EngineFlags, LoadFlags, OutputFlags, PermissionFlags, SensorFlags};
use crate::powercut::CleanCuts;
use crate::record::Promise;
use crate::units::{Nanos, SizeOrPercent, parse_number, text};
use anyhow::{Result, ensure};
use clap::{Arg, Args};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const ABOUT: &str = "Tests whether a drive keeps the writes that it promised when its power is cut. A cut can destroy the whole drive.

Examples:
  iodyno powercut /dev/sdb --size 1G --witness w --allow-writes
      writes until you pull the plug
  iodyno powercut /dev/sdb --check --witness w
      afterwards, gives the verdict
  iodyno powercut /dev/sdb --witness w --allow-writes --cut-with CMD --cuts 30
      does both, 30 times";

/// With these, what a block must hold would not follow from a count of writes.
pub const UNFIT_FOR_POWERCUT: [&str; 9] =
    ["trace", "trace_disk", "speed", "trim", "hold", "add", "zipf", "align", "buffered"];
const CUT_LIMIT: u32 = 10_000;

/// One run of a series, which `--cut-with` starts as a process of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Part {
    /// A cut keeps a run from marking its file as iodyno's own, so the series remembers it as the last check found it.
    Write { earlier: CleanCuts, own_file: Option<FileVersion> },
    /// It leaves its count of torn blocks in this file.
    Check { torn_count: PathBuf },
}

/// Any change to a file gives it another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    inode: u64,
    changed: (i64, i64),
}

impl FileVersion {
    pub fn of(path: &Path) -> Option<Self> {
        let meta = path.metadata().ok()?;
        Some(Self { inode: meta.ino(), changed: (meta.ctime(), meta.ctime_nsec()) })
    }
}

fn parse_part(typed: &str) -> Result<Part> {
    Ok(serde_json::from_str(typed)?)
}

fn parse_promise(typed: &str) -> Result<Promise> {
    text::choose(
        typed,
        "promise",
        &[Promise::Flush, Promise::Fua, Promise::Completed].map(|each| (each.name(), each)),
    )
}

fn parse_cuts(typed: &str) -> Result<u32> {
    let cuts = parse_number(typed)?;
    ensure!(
        cuts.fract() == 0.0 && (1.0..=CUT_LIMIT.into()).contains(&cuts),
        "it must be a whole number from 1 to {CUT_LIMIT}"
    );
    Ok(cuts as u32)
}

fn with_own_help(flag: Arg) -> Arg {
    match flag.get_id().as_str() {
        "read" => flag.help("Share of reads [default: 0]"),
        "qd" => flag.help("I/Os in flight over all threads [default: 32]"),
        "bs" => flag.help("Block size [default: 4k]"),
        "threads" => flag.value_name("N").help("Threads, each with its own ring [default: 1]"),
        "fdatasync" => {
            flag.help("With --promise flush, flush after every N writes of each thread [default: 32]")
        }
        name if UNFIT_FOR_POWERCUT.contains(&name) || matches!(name, "verify" | "dsync") => flag.hide(true),
        _ => flag,
    }
}

#[derive(Debug, Args)]
#[command(mut_args = with_own_help)]
pub struct PowercutArgs {
    /// A block device or a file
    pub target: PathBuf,
    /// Where the promises are noted, on storage that keeps its power; - is stdout, or stdin with --check
    #[arg(long, value_name = "FILE")]
    pub witness: PathBuf,
    /// When a write must survive: after a later flush, once done as a durable write, or once done at all [default: flush]
    #[arg(long, value_name = "flush|fua|completed", value_parser = parse_promise)]
    pub promise: Option<Promise>,
    /// After the cut: read the whole region, write nothing, and give the verdict
    #[arg(long)]
    pub check: bool,
    /// A command that takes the drive's power away and gives it back; the test and its check then run by themselves
    #[arg(long, value_name = "CMD", conflicts_with_all = ["check", "duration", "detach"])]
    pub cut_with: Option<String>,
    /// With --cut-with, cut so many times, or until one fails [default: 1]
    #[arg(long, value_name = "N", requires = "cut_with", value_parser = parse_cuts, allow_negative_numbers = true)]
    pub cuts: Option<u32>,
    #[arg(long, hide = true, value_parser = parse_part)]
    pub part: Option<Part>,
    /// Size of the region, also as a percentage; the size of a file to create [default: all]
    #[arg(long, value_name = "SIZE")]
    pub size: Option<SizeOrPercent>,
    /// Start of the region, also as a percentage [default: 0]
    #[arg(long, value_name = "SIZE")]
    pub offset: Option<SizeOrPercent>,
    /// Stop overwriting after this long, if no cut has come [default: at q]
    #[arg(long, value_name = "TIME", value_parser = Nanos::parse_positive, allow_negative_numbers = true)]
    pub duration: Option<Nanos>,
    #[command(flatten)]
    pub load: LoadFlags,
    #[command(flatten)]
    pub permission: PermissionFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    pub sensors: SensorFlags,
}
