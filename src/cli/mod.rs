//! The commands.
//!
//! [`args`] defines them, and each has a file of its own. For `run`, [`options`] turns the flags into a run's
//! options, and [`launch`] starts it under a screen or [`headless`].

mod args;
mod drives;
mod dry_run;
mod export;
mod fio;
mod generate;
mod headless;
mod health;
mod hints;
mod launch;
mod listing;
mod options;
mod pick;
mod powercut;
mod presets;
mod prune;
mod questions;
mod report;
mod resume;
mod running;
mod sessions;
mod signals;
mod watch;

use crate::plan::fio::CalledAs;
use crate::problems::Problems;
use crate::report::text::TextPage;
use crate::tui::{self, Appearance, ScreenRole, View};
use crate::units::text;
use anyhow::Result;
use args::{Cli, CliCommand};
use clap::{CommandFactory, Parser};
use launch::RunRequest;
use std::ffi::OsString;
use std::io::{IsTerminal, Write};

const REFUSED: u8 = 2;

/// Gives the exit status.
pub fn main(arguments: Vec<OsString>) -> u8 {
    if let [name, words @ ..] = arguments.as_slice()
        && std::path::Path::new(name).file_name() == Some("fio".as_ref())
    {
        return fio::stand_in(words);
    }
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => {
            // It repeats what was typed, which may be anything.
            let message = hints::for_usage(&error, &arguments)
                .map_or_else(|| error.to_string(), |hint| format!("iodyno: {hint}"));
            for line in message.lines() {
                say(line);
            }
            return REFUSED;
        }
        Err(help) => {
            let _ = help.print();
            return 0;
        }
    };
    dispatch(cli, &arguments).unwrap_or_else(|error| explain(&error))
}

/// Says why a command was refused, and gives its exit status.
fn explain(error: &anyhow::Error) -> u8 {
    if is_broken_pipe(error) {
        return 0;
    }
    match error.downcast_ref::<Problems>() {
        Some(problems) => {
            for (number, line) in problems.lines().iter().enumerate() {
                say_wrapped(&if number == 0 { format!("iodyno: {line}") } else { line.clone() });
            }
            if let Some((words, command)) = &problems.way_out {
                say(words);
                say(format!("  {command}"));
            }
        }
        None => say_wrapped(&format!("iodyno: {error:#}")),
    }
    // In a rescue system's bare root, this is what is behind almost any error.
    if !std::path::Path::new("/proc/self").exists() {
        say("iodyno needs /proc and /sys; mount them first");
    }
    REFUSED
}

fn dispatch(cli: Cli, arguments: &[OsString]) -> Result<u8> {
    let look = Appearance::detect(cli.ascii);
    let launch = |view| launch::Launcher { arguments, serve: cli.serve, look, view, role: ScreenRole::Owner };
    match cli.command {
        None if has_terminal() => pick::pick(look),
        None => print(Cli::command().render_help().to_string()),
        Some(CliCommand::Run(run)) if run.plan.dry_run => {
            dry_run::print(options::of_run(&run, arguments)?, run.output.json)
        }
        Some(CliCommand::Run(run)) => {
            launch(View::Live).start(&run.output, || options::of_run(&run, arguments).map(RunRequest::from))
        }
        Some(CliCommand::Fio { words }) => fio::run(&words, launch(View::Live), CalledAs::Iodyno),
        Some(CliCommand::Resume(resume)) => {
            launch(View::Live).start(&resume.output, || resume::request(&resume))
        }
        Some(CliCommand::Watch(watch)) => {
            let role = if watch.opened { ScreenRole::Opened } else { ScreenRole::Owner };
            watch::watch(&watch, &launch::Launcher { role, ..launch(View::Live) })
        }
        Some(CliCommand::Powercut(flags)) => powercut::powercut(*flags, &launch(View::Live)),
        Some(CliCommand::Demo(demo)) => launch(View::Steady)
            .start(&demo.output, || options::of_demo(&demo, arguments).map(RunRequest::from)),
        Some(CliCommand::List { json }) => drives::list(json),
        Some(CliCommand::Health(health)) => health::health(&health),
        Some(CliCommand::Presets { name }) => presets::print(name.as_deref()),
        Some(CliCommand::Sessions { tag, json }) => listing::list(&tag, json),
        Some(CliCommand::Tag(flags)) => sessions::tag(&flags),
        Some(CliCommand::Prune(flags)) => prune::prune(&flags),
        Some(CliCommand::Replay { session }) => sessions::replay(session.as_deref(), look),
        Some(CliCommand::Attach { session }) => running::attach(session.as_deref(), look),
        Some(CliCommand::Stop { session }) => running::stop(session.as_deref()),
        Some(CliCommand::Report(report)) => report::report(&report),
        Some(CliCommand::Export { session, form }) => export::export(&session, form),
        Some(CliCommand::Generate { folder }) => generate::write(&folder).map(|()| 0),
    }
}

/// What a command that starts a run asks for.
#[cfg(test)]
pub fn request_of(words: &[String]) -> Result<(crate::run::RunOptions, Option<crate::plan::fio::Reporting>)> {
    match Cli::try_parse_from(words)?.command {
        Some(CliCommand::Run(run)) => Ok((options::of_run(&run, &[])?, None)),
        Some(CliCommand::Watch(watch)) => Ok((options::of_watch(&watch, watch.paths.clone(), &[])?, None)),
        Some(CliCommand::Powercut(flags)) => Ok((powercut::options_of(&flags, &[])?, None)),
        _ => fio::request_of(&words[2..]).map(|request| (request.options, request.fio)),
    }
}

#[cfg(test)]
pub fn export_plan(session: &std::path::Path) -> String {
    export::steps_of(session).unwrap().plan().unwrap()
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let io_error = match error.downcast_ref::<csv::Error>().map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(error)) => Some(error),
        _ => error.downcast_ref::<std::io::Error>(),
    };
    io_error.is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// One that a screen can be drawn on.
fn has_terminal() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Files and pipes always get UTF-8, so that what a script reads does not depend on its locale.
fn legible(text: &str, stream: &impl IsTerminal) -> String {
    if !stream.is_terminal() || !tui::lacks_utf8() {
        return text.into();
    }
    text.chars().map(|glyph| if glyph.is_ascii() { glyph } else { tui::ascii(glyph) }).collect()
}

/// A line on stderr, which may be closed.
fn say(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", legible(&text::plain(line.as_ref()), &std::io::stderr()));
}

fn say_wrapped(words: &str) {
    let columns = if std::io::stderr().is_terminal() { tui::columns().into() } else { usize::MAX };
    for line in text::hanging(&text::plain(words), columns) {
        say(line);
    }
}

/// A reader that has gone, as `head` does, is no failure.
fn print(output: impl AsRef<str>) -> Result<u8> {
    let mut stdout = std::io::stdout().lock();
    let output = legible(output.as_ref(), &stdout);
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write the output: {}", text::cause(&error))
        }
        _ => Ok(0),
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<u8> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// As wide as the terminal, or as wide as it needs to be.
fn page() -> TextPage {
    TextPage::new(std::io::stdout().is_terminal().then(|| crate::tui::columns().into()))
}
