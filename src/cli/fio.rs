//! `iodyno fio`, and a link named `fio`: an fio command line, with some of iodyno's own flags among its words.

use super::args::{EngineFlags, OutputFlags, PermissionFlags, SensorFlags};
use super::launch::{Launcher, RunRequest};
use super::{REFUSED, dry_run, explain, options, print, say};
use crate::load::Stream;
use crate::plan::PlanInputs;
use crate::plan::fio::{self, CalledAs, FioCommand};
use crate::report::fio::version;
use crate::run::{preview, with_the_rest};
use crate::steady::SteadyRule;
use crate::target::Consent;
use crate::tui::{Appearance, ScreenRole, View};
use crate::units::parse_switch;
use anyhow::{Result, anyhow, ensure};
use clap::{CommandFactory, Parser};
use std::ffi::OsString;

const ALLOW_WRITES: &str = "IODYNO_ALLOW_WRITES";
/// fio's exit statuses.
const FIO_FAILED: u8 = 1;
const FIO_INTERRUPTED: u8 = 128;
const USAGE: &str = "fio [options] [job options] <job file(s)>

This is iodyno, standing in for fio. It takes fio's options and job files, and gives fio's output. To write to a device,
or to a file that it did not make, it needs IODYNO_ALLOW_WRITES=1. `iodyno fio --help` and `iodyno sessions` tell more.
";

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
    let inputs = PlanInputs::new(Stream::default(), Vec::new(), SteadyRule::default(), &flags.set)?;
    let run = fio::read_command(command, inputs)?;
    let mut options = options::common(run.targets, run.plan, &flags.output, &flags.sensors, arguments)?;
    options.files = run.files;
    options.traces = run.traces;
    options.seed = run.seed.unwrap_or(options.seed);
    options.thread_detail = run.reporting.thread_detail();
    flags.engine.apply_to(&mut options)?;
    options::require(&mut options, &flags.require)?;
    options.in_turn = flags.in_turn;
    options.consent = if command.is_read_only { Consent::read_only() } else { flags.permission.consent() };
    if run.has_target_from_file {
        options.consent = options.consent.for_job_file();
    }
    Ok(RunRequest { fio: Some(run.reporting), ..options.into() })
}

#[cfg(test)]
pub fn request_of(words: &[String]) -> Result<RunRequest> {
    let (flags, rest) = separate(words)?;
    request(&flags, &FioCommand::parse(&rest, CalledAs::Iodyno)?, &[])
}

/// For a program that calls fio. Gives the exit status that fio would.
pub fn stand_in(typed: &[OsString]) -> u8 {
    let words: Vec<String> = typed.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let arguments = [&["iodyno".into(), "fio".into()], typed].concat();
    let launcher = Launcher {
        arguments: &arguments,
        serve: false,
        look: Appearance::detect(false),
        view: View::Live,
        role: ScreenRole::Owner,
    };
    let has = |flags: &[&str]| words.iter().any(|word| flags.contains(&word.as_str()));
    let outcome = if typed.iter().any(|word| word.to_str().is_none()) {
        Err(anyhow!("an argument is not UTF-8; rename what it names"))
    } else if has(&["-v", "-version"]) {
        print(version(CalledAs::Fio) + "\n")
    } else if words.is_empty() || has(&["-h", "--help"]) {
        print(format!("{}\n{USAGE}", version(CalledAs::Fio))).map(|_| u8::from(words.is_empty()))
    } else if has(&["--enghelp"]) {
        print(format!("Available IO engines:\n\t{}\n", fio::engines().collect::<Vec<_>>().join("\n\t")))
    } else {
        run(&words, launcher, CalledAs::Fio)
    };
    let status = outcome.unwrap_or_else(|error| {
        let status = explain(&error);
        if format!("{error:#}").contains("--allow-writes") {
            say(format!("Where a program calls fio, {ALLOW_WRITES}=1 stands for --allow-writes."));
        }
        status
    });
    if status == REFUSED { FIO_FAILED } else { status.min(FIO_INTERRUPTED) }
}

pub fn run(words: &[String], mut launcher: Launcher<'_>, called_as: CalledAs) -> Result<u8> {
    let (mut flags, rest) = separate(words)?;
    if flags.version {
        return print(version(called_as) + "\n");
    }
    let command = FioCommand::parse(&rest, called_as)?;
    if called_as == CalledAs::Fio {
        ensure!(
            !flags.output.detach,
            "--detach is for `iodyno fio`, since a program that calls fio waits for it"
        );
        flags.output.headless = true;
        flags.permission.allow_writes |=
            std::env::var(ALLOW_WRITES).is_ok_and(|value| parse_switch(&value).unwrap_or(false));
        if command.is_parse_only {
            let mut options = request(&flags, &command, launcher.arguments)?.options;
            return preview(&mut options)
                .map(|_| 0)
                .map_err(|first| with_the_rest(vec![first], &options, true));
        }
    }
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
