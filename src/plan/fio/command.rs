//! The words of an fio command line: the program's own flags, the jobs' options, and job files.

use super::options::{self, SWITCHES, lists, names};
use super::syntax::{FioOption, Origin};
use crate::problems::Problems;
use crate::units::{Nanos, text};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;
use std::path::PathBuf;

const FOLLOWED_FLAGS: &str = "output output_format section readonly parse_only minimal append_terse terse_version status_interval \
    bandwidth_log idle_prof";
const IGNORED_FLAGS: &str = "eta eta_interval eta_newline alloc_size max_jobs aux_path debug warnings_fatal";
const REFUSED_FLAGS: &str = "server client daemonize remote_config showcmd cmdhelp enghelp crctest memcpytest \
    cpuclock_test inflate_log trigger trigger_file trigger_timeout trigger_remote merge_blktrace_only";
const FLAGS_WITHOUT_VALUE: &str =
    "readonly parse_only minimal append_terse warnings_fatal bandwidth_log showcmd server cpuclock_test";
/// Web pages turn a hyphen, or two, into these.
const DASHES: [char; 4] = ['-', '–', '—', '−'];
const SHORTEST_STATUS_INTERVAL: Nanos = Nanos::SECOND;

/// The forms of fio's output that are asked for. With none, there is only iodyno's own summary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FioForms {
    pub text: bool,
    pub terse: bool,
    pub json: bool,
    /// `json+`.
    pub has_bins: bool,
}

impl FioForms {
    pub fn is_any(self) -> bool {
        self.text || self.terse || self.json
    }
}

/// `--idle-prof`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleDetail {
    System,
    EachProcessor,
}

/// By which name the program was called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CalledAs {
    #[default]
    Iodyno,
    /// By a program that expects fio itself.
    Fio,
}

#[derive(Debug, Default)]
pub struct FioCommand {
    pub(super) options: Vec<FioOption>,
    pub(super) job_files: Vec<PathBuf>,
    pub(super) sections: Vec<String>,
    pub is_read_only: bool,
    pub is_parse_only: bool,
    pub reads_stdin: bool,
    pub called_as: CalledAs,
    pub(super) forms: FioForms,
    pub(super) terse_version: u8,
    pub(super) has_bandwidth_log: bool,
    pub(super) idle_detail: Option<IdleDetail>,
    pub(super) status_interval: Option<Nanos>,
    /// `None` for stdout.
    pub output: Option<PathBuf>,
    ignored: BTreeSet<&'static str>,
}

fn every_name() -> impl Iterator<Item = &'static str> {
    [FOLLOWED_FLAGS, IGNORED_FLAGS, REFUSED_FLAGS].into_iter().flat_map(names).chain(options::all_names())
}

/// A flag's name and what follows its `=`. `None` for a word that is no flag, as a negative number is not.
fn split_flag(word: &str) -> Option<(&str, Option<&str>)> {
    let bare = word.trim_start_matches(DASHES);
    if bare.len() == word.len() || !bare.starts_with(char::is_alphabetic) {
        return None;
    }
    Some(bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value))))
}

pub fn is_fio_flag(word: &str) -> bool {
    split_flag(word).is_some_and(|(name, _)| every_name().any(|known| known == text::word(name)))
}

/// As with fio, the start of a name will do where only one name has it.
fn full_name(written: &str) -> Result<&'static str> {
    let word = text::word(written);
    let main_name = |name| options::main_name(name).unwrap_or(name);
    if let Some(name) = every_name().find(|name| *name == word) {
        return Ok(main_name(name));
    }
    let longer: BTreeSet<&str> = every_name().filter(|name| name.starts_with(&word)).map(main_name).collect();
    let longer: Vec<&str> = longer.into_iter().collect();
    match longer.as_slice() {
        [only] => Ok(only),
        [] => bail!("it is no fio option that iodyno knows; check its spelling, or remove it"),
        several => bail!("it could be any of {}; write it in full", several.join(", ")),
    }
}

impl FioCommand {
    pub fn parse(words: &[String], called_as: CalledAs) -> Result<Self> {
        let forms = FioForms { text: true, ..FioForms::default() };
        let mut command = Self { called_as, forms, terse_version: 3, ..Self::default() };
        let mut problems = Problems::default();
        // A line that was continued with a space after its backslash leaves that space in a word.
        let mut words = words.iter().map(|word| word.trim()).filter(|word| !word.is_empty()).peekable();
        while let Some(word) = words.next() {
            let Some((written, mut value)) = split_flag(word) else {
                command.reads_stdin |= word == "-";
                command.job_files.push(if word == "-" { "/dev/stdin".into() } else { word.into() });
                continue;
            };
            let name = full_name(written);
            let is_switch =
                name.as_ref().is_ok_and(|name| lists(SWITCHES, name) || lists(FLAGS_WITHOUT_VALUE, name));
            if value.is_none() && !is_switch {
                value = words.next_if(|next| split_flag(next).is_none());
            }
            if let Err(error) = name.and_then(|name| command.take(name, value)) {
                problems.add(format!("--{}: {error}", text::clipped(&text::plain(written), 60)));
            }
        }
        let section = super::syntax::FioSection {
            options: command.options.iter().cloned().map(Into::into).collect(),
            ..Default::default()
        };
        options::refuse_other_engines(&[section])?;
        problems.refuse()?;
        // Its own summary stands for fio's text.
        command.forms.text &= called_as == CalledAs::Fio;
        Ok(command)
    }

    fn take(&mut self, name: &'static str, value: Option<&str>) -> Result<()> {
        let needed = || value.filter(|value| !value.is_empty()).context("it needs a value");
        match name {
            "readonly" => self.is_read_only = true,
            "parse_only" => self.is_parse_only = true,
            "section" => self.sections.push(text::plain(needed()?)),
            "output" if ["-", "/dev/stdout"].contains(&needed()?) => self.output = None,
            "output" => self.output = Some(needed()?.into()),
            "output_format" => self.forms = parse_forms(needed()?)?,
            "minimal" => self.forms = FioForms { terse: true, ..FioForms::default() },
            "bandwidth_log" => self.has_bandwidth_log = true,
            "idle_prof" => {
                let details = [("system", IdleDetail::System), ("percpu", IdleDetail::EachProcessor)];
                self.idle_detail = Some(text::choose(needed()?, "kind of idleness", &details)?);
            }
            "append_terse" => self.forms.terse = true,
            "terse_version" => {
                self.terse_version =
                    text::choose(needed()?, "version", &[("2", 2), ("3", 3), ("4", 4), ("5", 5)])?;
            }
            "status_interval" => {
                self.status_interval = Some(Nanos::parse_positive(needed()?)?.max(SHORTEST_STATUS_INTERVAL));
            }
            _ if lists(IGNORED_FLAGS, name) => drop(self.ignored.insert(name)),
            _ if lists(REFUSED_FLAGS, name) => {
                bail!("it has no equivalent here; remove it, or use fio for this")
            }
            _ => {
                if ["name", "filename", "directory"].contains(&name) {
                    needed()?;
                }
                let value = value.map(str::to_owned);
                self.options.push(FioOption {
                    key: name,
                    value,
                    origin: Origin::CommandLine,
                    is_global: false,
                });
            }
        }
        Ok(())
    }

    pub fn has_document_on_stdout(&self) -> bool {
        self.forms.is_any() && self.output.is_none()
    }

    pub(super) fn names_only_simulators(&self) -> bool {
        let mut named = self.options.iter().filter(|option| lists(options::TARGETS, option.key)).peekable();
        named.peek().is_some() && named.all(|option| crate::target::is_simulated(option.text()))
    }

    pub(super) fn describe_ignored(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.ignored.is_empty() {
            let flags: Vec<String> =
                self.ignored.iter().map(|name| format!("--{}", name.replace('_', "-"))).collect();
            lines.push(format!(
                "ignored, since they are about fio's own running and progress: {}",
                flags.join(", ")
            ));
        }
        if self.job_files.len() > 1 && self.options.iter().any(|option| !lists(options::TARGETS, option.key))
        {
            lines.push("as with fio, the options on the command line reach only the first job file".into());
        }
        lines
    }
}

fn parse_forms(typed: &str) -> Result<FioForms> {
    let mut forms = FioForms::default();
    for name in typed.split(',') {
        match text::word(name).as_str() {
            "normal" => forms.text = true,
            "terse" | "minimal" | "csv" => forms.terse = true,
            "json" => forms.json = true,
            "json+" => forms = FioForms { json: true, has_bins: true, ..forms },
            _ => bail!("{} is no format; choose from normal, terse, json and json+", text::quoted(name)),
        }
    }
    Ok(forms)
}
