//! `iodyno fio`: an fio command line, with some of iodyno's own flags among its words.

use super::args::{EngineFlags, OutputFlags, PermissionFlags, SensorFlags};
use super::launch::{Launcher, RunRequest};
use super::{dry_run, options, print};
use crate::load::Stream;
use crate::plan::PlanInputs;
use crate::plan::fio::{self, FioCommand};
use crate::steady::SteadyRule;
use crate::target::Consent;
use crate::tui::Appearance;
use anyhow::{Result, anyhow, ensure};
use clap::{CommandFactory, Parser};
use std::ffi::OsString;

#[derive(Debug, Parser)]
#[command(no_binary_name = true, disable_help_flag = true, args_override_self = true)]
struct OwnFlags {
    #[command(flatten)]
    permission: PermissionFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    sensors: SensorFlags,
    #[arg(long)]
    dry_run: bool,
    #[arg(long)]
    in_turn: bool,
    #[arg(long)]
    set: Vec<String>,
    #[arg(long)]
    require: Vec<String>,
    #[arg(long)]
    ascii: bool,
    #[arg(long)]
    version: bool,
}

/// iodyno's flags, which have two dashes and their full names, and the words that are left for fio.
fn separate(words: &[String]) -> Result<(OwnFlags, Vec<String>)> {
    let definition = OwnFlags::command();
    let mut own = Vec::new();
    let mut rest = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let name = word.trim().strip_prefix("--").and_then(|flag| flag.split('=').next());
        let Some(flag) = definition.get_arguments().find(|flag| name.is_some() && flag.get_long() == name)
        else {
            rest.push(word.clone());
            continue;
        };
        own.push(word.trim());
        if flag.get_action().takes_values() && !word.contains('=') {
            own.extend(words.next().map(String::as_str));
        }
    }
    let flags = OwnFlags::try_parse_from(own).map_err(|error| {
        let message = error.to_string();
        anyhow!("{}", message.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    Ok((flags, rest))
}

fn request(flags: &OwnFlags, command: &FioCommand, arguments: &[OsString]) -> Result<RunRequest> {
    let inputs = PlanInputs::new(Stream::default(), false, SteadyRule::default(), &flags.set)?;
    let fio::FioRun { plan, targets, reporting } = fio::read_command(command, inputs)?;

    let mut options = options::common(targets, plan, &flags.output, &flags.sensors, arguments)?;
    flags.engine.apply_to(&mut options)?;
    options::require(&mut options, &flags.require)?;
    options.in_turn = flags.in_turn;
    options.consent = if command.is_read_only { Consent::read_only() } else { flags.permission.consent() };
    Ok(RunRequest { fio: Some(reporting), ..options.into() })
}

#[cfg(test)]
pub fn request_of(words: &[String]) -> Result<RunRequest> {
    let (flags, rest) = separate(words)?;
    request(&flags, &FioCommand::parse(&rest)?, &[])
}

pub fn run(words: &[String], mut launcher: Launcher<'_>) -> Result<u8> {
    let (mut flags, rest) = separate(words)?;
    if flags.version {
        return print(format!("iodyno-{}\n", env!("CARGO_PKG_VERSION")));
    }
    let command = FioCommand::parse(&rest)?;
    let output = &mut flags.output;
    ensure!(
        !command.has_document_on_stdout() || output.takers_of_stdout().is_empty(),
        "fio's document takes stdout, which {} needs too; add --output=FILE",
        output.takers_of_stdout()[0]
    );
    ensure!(
        !command.reads_stdin || !output.detach,
        "--detach needs its jobs in a file, and not on standard input"
    );
    output.headless |= command.has_document_on_stdout() || command.reads_stdin;
    flags.dry_run |= command.is_parse_only;
    if flags.ascii {
        launcher.look = Appearance::detect(true);
    }
    if flags.dry_run {
        return dry_run::print(request(&flags, &command, launcher.arguments)?.options, flags.output.json);
    }
    launcher.start(&flags.output, || request(&flags, &command, launcher.arguments))
}
