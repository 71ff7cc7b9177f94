//! `--cut-with`: writes, cuts and checks, again and again.
//!
//! Each run is a process of its own. One whose I/O is stuck in a drive that has gone could not let go of it otherwise.

use super::PART_FLAG;
use crate::cli::args::{FileVersion, Part, PowercutArgs};
use crate::cli::launch::exit_code;
use crate::cli::{REFUSED, print, say};
use crate::payload::unique;
use crate::powercut::{CleanCuts, Whereabouts, Witness, locate};
use crate::target::{RequestedRegion, Target};
use crate::units::show;
use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// The cut comes at a random time within this, after the first promise.
const CUT_WINDOW_MS: u64 = 3000;
/// For the writer to notice the cut, and for the drive to come back, after the command has ended.
const TIME_TO_NOTICE: Duration = Duration::from_secs(25);
const TIME_TO_RETURN: Duration = Duration::from_secs(60);

/// A writer has no end of its own.
pub fn end_with_parent() -> Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
}

fn part_of(arguments: &[OsString], part: Part) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    let (before, after) =
        arguments.split_at(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
    command.args(&before[1..]).arg(format!("{PART_FLAG}{}", serde_json::to_string(&part)?)).args(after);
    command.stdin(Stdio::null()).stderr(Stdio::inherit());
    Ok(command)
}

fn wait_until(patience: Duration, mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() && began.elapsed() < patience {
        sleep(LOOK_INTERVAL);
    }
}

fn has_ended(child: &mut Child) -> bool {
    !matches!(child.try_wait(), Ok(None))
}

/// Gives the writer's exit status if it ended before there was anything to cut.
fn write_and_cut(
    flags: &PowercutArgs,
    arguments: &[OsString],
    earlier: CleanCuts,
    own_file: Option<FileVersion>,
) -> Result<Option<u8>> {
    let earlier_run = Witness::read(&flags.witness).ok().map(|witness| witness.test.run);
    let is_ready = || {
        let witness = Witness::read(&flags.witness);
        witness.is_ok_and(|witness| Some(witness.test.run) != earlier_run && witness.promised_writes() > 0)
    };
    let mut writer = part_of(arguments, Part::Write { earlier, own_file })?.stdout(Stdio::null()).spawn()?;
    wait_until(Duration::MAX, || is_ready() || has_ended(&mut writer));
    wait_until(Duration::from_millis(unique() % CUT_WINDOW_MS), || has_ended(&mut writer));
    if has_ended(&mut writer) {
        let status = exit_code(writer.wait()?);
        if status != REFUSED {
            say(format!(
                "iodyno: the writing ended before cut {}, so the series is not judged",
                earlier.cuts + 1
            ));
        }
        return Ok(Some(status.max(1)));
    }
    sleep(Duration::from_micros(unique() % LOOK_INTERVAL.as_micros() as u64));
    say(format!("cut {} of {}", earlier.cuts + 1, flags.cuts.unwrap_or(1)));
    let line = flags.cut_with.as_deref().unwrap_or_default();
    let cut =
        Command::new("/bin/sh").args(["-c", line]).stdin(Stdio::null()).stdout(std::io::stderr()).status();
    if cut.as_ref().is_ok_and(ExitStatus::success) {
        wait_until(TIME_TO_NOTICE, || has_ended(&mut writer));
    }
    if !has_ended(&mut writer) {
        say("the command has ended and the target still takes writes, so the writing is stopped");
        kill_process(Pid::from_child(&writer), Signal::TERM)?;
        wait_until(TIME_TO_NOTICE, || has_ended(&mut writer));
    }
    let status = cut.context("--cut-with")?;
    ensure!(
        status.success(),
        "the command of --cut-with ended with the status {}, after {}; mend it, and see that the drive has power",
        exit_code(status),
        show::plural(earlier.cuts.into(), "clean cut")
    );
    Ok(None)
}

/// Only the checks write them, and a refusal should not wait for the first cut.
fn check_outputs(flags: &PowercutArgs) -> Result<()> {
    let output = &flags.output;
    crate::cli::options::check_stdout(&output.takers_of_stdout())?;
    if let Some(path) = &output.record {
        crate::store::check_free(path).context("cannot record")?;
    }
    let mut own_files = vec![flags.target.clone(), flags.witness.clone()];
    own_files.extend(output.record.clone());
    let mut refusals = output.live_paths().refusals(&own_files);
    own_files.extend(output.json_lines.iter().chain(&output.metrics_file).cloned());
    refusals.extend(output.forms.paths().refusals(&own_files));
    refusals.into_iter().next().map_or(Ok(()), Err)
}

/// A check has just written these. Left there, its pass would stand for a series that was never finished.
fn remove_interim_outputs(flags: &PowercutArgs) -> Result<()> {
    let forms = flags.output.forms.paths().files.into_iter().map(|(_, path)| path);
    for path in
        forms.filter(|path| path.as_os_str() != crate::report::STDOUT).chain(flags.output.record.clone())
    {
        std::fs::remove_file(&path).with_context(|| crate::units::text::plain(&path.to_string_lossy()))?;
    }
    Ok(())
}

pub fn run(flags: &PowercutArgs, arguments: &[OsString]) -> Result<u8> {
    check_outputs(flags)?;
    let mut clean = CleanCuts::default();
    let region = RequestedRegion { offset: flags.offset, size: flags.size, ..RequestedRegion::default() };
    let is_own_file = Target::inspect(&flags.target, region).is_ok_and(|target| target.is_own());
    let mut own_file = None;
    // It has no name of its own, so no kill leaves it behind.
    let torn_file = memfd_create("torn", MemfdFlags::CLOEXEC)?;
    let torn_count = PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), torn_file.as_raw_fd()));
    loop {
        if let Some(status) = write_and_cut(flags, arguments, clean, own_file)? {
            return Ok(status);
        }
        let witness = Witness::read(&flags.witness)?;
        wait_until(TIME_TO_RETURN, || {
            !matches!(locate(&witness.test, &flags.target), Ok(Whereabouts::Gone(_)))
        });
        own_file = match locate(&witness.test, &flags.target) {
            Ok(Whereabouts::Found(target)) if is_own_file => FileVersion::of(target.path()),
            _ => None,
        };
        let check = part_of(arguments, Part::Check { torn_count: torn_count.clone() })?.output()?;
        clean.cuts += 1;
        clean.promised_writes += witness.promised_writes();
        // A failure is left on the drive, to be looked at.
        if !check.status.success() || clean.cuts == flags.cuts.unwrap_or(1) {
            print(String::from_utf8_lossy(&check.stdout))?;
            if exit_code(check.status) == REFUSED {
                say(
                    "iodyno: the witness stands, so once that is put right, give --check in place of --cut-with",
                );
            }
            return Ok(exit_code(check.status));
        }
        remove_interim_outputs(flags)?;
        let torn = std::fs::read_to_string(&torn_count)?;
        std::fs::write(&torn_count, "")?;
        clean.torn += torn.parse::<u64>().context("the check gave no count of torn blocks")?;
    }
}
