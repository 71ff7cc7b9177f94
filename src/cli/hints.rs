//! The slips of somebody who is new here, or used to fio, and what they meant.

use super::args::PlanFlags;
use crate::load::Stream;
use crate::plan::{Plan, fio, presets, twins};
use crate::units::{Rate, show, text};
use anyhow::{Result, ensure};
use clap::error::{ContextKind, ErrorKind};
use std::ffi::OsString;
use std::path::Path;

/// More than any drive or array moves.
const IMPOSSIBLE_BYTES_PER_S: f64 = 64e9;

/// What does the same here as one of fio's flags, or as another guess.
fn our_way(flag: &str) -> Option<String> {
    if flag == "ramp_time" {
        return Some("a plan, whose steps have a warmup key".into());
    }
    if let Some(twin) = twins::find(flag) {
        return Some(format!("--{}{}", twin.ours, twin.remark));
    }
    match flag {
        "filename" | "directory" | "device" | "file" => {
            Some("the target itself, as in: iodyno run /dev/nvme0n1".into())
        }
        "direct" => Some("nothing, since I/O is direct unless --buffered is given".into()),
        _ => None,
    }
}

/// A better message than clap's, where the meaning is plain.
pub fn for_usage(error: &clap::Error, arguments: &[OsString]) -> Option<String> {
    match error.kind() {
        ErrorKind::UnknownArgument => {
            let typed = error.get(ContextKind::InvalidArg)?.to_string();
            // Of a flag with one dash, clap names only the first letter.
            let mut words = arguments.iter().map(|word| word.to_string_lossy());
            let word = words.find(|word| word.starts_with(&typed))?;
            let flag = word.split('=').next()?;
            let is_of_run = arguments.get(1).is_some_and(|first| first == "run" || *first == *word);
            let to_paste = "to run fio's own flags as they are, put `iodyno fio` in place of `fio`";
            match (our_way(&text::word(flag.trim_start_matches('-'))), is_of_run && fio::is_fio_flag(flag)) {
                (Some(ours), true) => {
                    Some(format!("there is no {flag}; `iodyno run` takes {ours}. Or, {to_paste}"))
                }
                (Some(ours), false) => Some(format!("there is no {flag}; `iodyno run` takes {ours}")),
                (None, true) => Some(format!("there is no {flag}; {to_paste}")),
                (None, false) => None,
            }
        }
        ErrorKind::InvalidSubcommand => {
            let typed = error.get(ContextKind::InvalidSubcommand)?.to_string();
            let meant = match Path::new(&typed) {
                _ if typed == "compare" => "report A B".into(),
                path if Plan::looks_like_one(path) => format!("run TARGET --plan {typed}"),
                path if path.extension().is_some_and(|end| end == "iodyno") => format!("report {typed}"),
                path if path.exists() || crate::target::is_simulated(&typed) => format!("run {typed}"),
                _ => return None,
            };
            Some(format!("{} is no command; did you mean `iodyno {meant}`?", text::quoted(&typed)))
        }
        _ => None,
    }
}

/// To fio, `--rate 20m` is a bandwidth, and here it is IOPS.
pub fn for_rate(stream: &Stream) -> Option<String> {
    let Some(Rate::Iops(iops)) = stream.rate else { return None };
    let bytes_per_s = iops * stream.mean_block_bytes();
    (bytes_per_s > IMPOSSIBLE_BYTES_PER_S && stream.moves_data()).then(|| {
        format!(
            "a rate with no unit is IOPS, and {} of them would be {}; for a bandwidth, write it like {}",
            show::round_count(iops),
            show::round_bandwidth(bytes_per_s),
            show::round_bandwidth(iops).replace(' ', "")
        )
    })
}

/// A data file may well be named `test.fio`, but it is not so small.
pub fn refuse_plan_as_target(target: &Path) -> Result<()> {
    let small = target.metadata().is_ok_and(|meta| meta.is_file() && meta.len() < 1 << 16);
    ensure!(
        !(small && Plan::looks_like_one(target)),
        "{0} looks like a plan, and not a target; run it as: iodyno run TARGET --plan {0}",
        target.display()
    );
    Ok(())
}

pub fn refuse_swapped(flags: &PlanFlags) -> Result<()> {
    for name in flags.plan.iter().filter(|path| !path.exists()).map(|path| path.to_string_lossy()) {
        ensure!(presets::find(&name).is_err(), "{name} is a preset, and no file; use --preset {name}");
    }
    for name in &flags.preset {
        ensure!(
            presets::find(name).is_ok() || !Plan::looks_like_one(name.as_ref()),
            "{name} is a file, and no preset; use --plan {name}"
        );
    }
    Ok(())
}
