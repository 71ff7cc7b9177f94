//! The slips of somebody who is new here, or used to fio, and what they meant.

use super::args::PlanFlags;
use crate::plan::{Plan, presets, twins};
use crate::units::text;
use anyhow::{Result, ensure};
use clap::error::{ContextKind, ErrorKind};
use std::path::Path;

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
pub fn for_usage(error: &clap::Error) -> Option<String> {
    match error.kind() {
        ErrorKind::UnknownArgument => {
            let typed = error.get(ContextKind::InvalidArg)?.to_string();
            let name = text::word(typed.strip_prefix("--")?);
            let ours = our_way(&name)?;
            Some(format!("there is no {typed}; `iodyno run` takes {ours}"))
        }
        ErrorKind::InvalidSubcommand => {
            let typed = error.get(ContextKind::InvalidSubcommand)?.to_string();
            let meant = match Path::new(&typed) {
                _ if typed == "compare" => "report A B".into(),
                path if Plan::is_named_like_one(path) => format!("run TARGET --plan {typed}"),
                path if path.extension().is_some_and(|end| end == "iodyno") => format!("report {typed}"),
                path if path.exists() || typed.starts_with("sim:") => format!("run {typed}"),
                _ => return None,
            };
            Some(format!("{} is no command; did you mean `iodyno {meant}`?", text::quoted(&typed)))
        }
        _ => None,
    }
}

/// A data file may well be named `test.fio`, but it is not so small.
pub fn refuse_plan_as_target(target: &Path) -> Result<()> {
    let small = target.metadata().is_ok_and(|meta| meta.is_file() && meta.len() < 1 << 16);
    ensure!(
        !(small && Plan::is_named_like_one(target)),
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
            !Plan::is_named_like_one(name.as_ref()),
            "{name} is a file, and no preset; use --plan {name}"
        );
    }
    Ok(())
}
