//! What a bare `iodyno` offers: a question, and then the place to ask it of.

use super::drives::{self, ListedDrive};
use super::presets::{self, ListedPreset};
use super::questions::{DRIVE, GROUPS, Question};
use crate::plan::{Plan, PlanInputs};
use crate::sys::entries;
use crate::target::{Refusal, RequestedRegion, Target};
use crate::tui::Appearance;
use crate::tui::picker::{Choice, Menu, Picked, Picker, Weighed};
use crate::units::text;
use anyhow::Result;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

const FOLDERS_SHOWN: usize = 200;
const SCRATCH: &str = "a scratch file there, gone at exit";

fn arguments(question: &Question, place: &str) -> Vec<String> {
    question.command.split(' ').map(|word| if word == DRIVE { place } else { word }.to_owned()).collect()
}

fn as_typed(arguments: &[String]) -> String {
    format!("iodyno {}", text::for_shell(arguments))
}

fn questions(presets: &[ListedPreset]) -> Vec<Choice<&'static Question>> {
    let mut choices = Vec::new();
    for (group, questions) in GROUPS {
        for question in *questions {
            let preset = presets.iter().find(|preset| question.preset() == Some(preset.name));
            let writes = preset.is_some_and(|preset| preset.destroys);
            let effect = if writes {
                "It writes: a drive loses its data, and a folder does not"
            } else {
                "It changes none of your data"
            };
            let share = if question.command.ends_with("--shorten 10") { "a tenth of " } else { "" };
            let takes = preset.map(|preset| format!(" Takes {share}{}.", preset.takes)).unwrap_or_default();
            choices.push(Choice {
                group,
                cells: vec![question.words.into(), if writes { "writes" } else { "" }.into()],
                note: format!("{effect}.{takes}"),
                command: format!("iodyno {}", question.command),
                completion: None,
                value: question,
            });
        }
    }
    choices
}

fn place(question: &Question, group: &'static str, path: &str, what: &str, note: String) -> Choice<String> {
    let command = as_typed(&arguments(question, path));
    Choice {
        group,
        cells: vec![path.into(), what.into()],
        note,
        command,
        completion: None,
        value: path.into(),
    }
}

/// What was typed, if it is there, and the folders that it could go on to.
fn paths_like(question: &Question, typed: &str) -> Vec<Choice<String>> {
    let home = std::env::var("HOME").unwrap_or_default();
    let typed = typed.strip_prefix('~').map_or(typed.to_owned(), |rest| home + rest);
    // It would be taken for a flag.
    let typed = if typed.starts_with('-') { format!("./{typed}") } else { typed };
    let (folder, start) = typed
        .rsplit_once('/')
        .map_or((String::new(), typed.as_str()), |(folder, start)| (format!("{folder}/"), start));
    let mut paths = Vec::from_iter(Path::new(&typed).exists().then(|| typed.clone()));
    for entry in entries(if folder.is_empty() { "." } else { &folder }) {
        let Some(name) = entry.file_name().and_then(|name| name.to_str()) else { continue };
        let is_hidden = name.starts_with(['.', '-']) && start.is_empty();
        if paths.len() < FOLDERS_SHOWN
            && name.starts_with(start)
            && name != start
            && !is_hidden
            && entry.is_dir()
        {
            paths.push(format!("{folder}{name}"));
        }
    }
    let choice = |path: &String| {
        let is_folder = Path::new(path).is_dir();
        let completion = is_folder.then(|| format!("{}/", path.trim_end_matches('/')));
        Choice {
            completion,
            ..place(question, "Paths", path, if is_folder { SCRATCH } else { "itself" }, String::new())
        }
    };
    paths.iter().map(choice).collect()
}

fn places(question: &Question, drives: &[ListedDrive], typed: &str) -> Vec<Choice<String>> {
    let is_load = question.command.starts_with("run ");
    let mut choices = Vec::new();
    if is_load {
        let here = std::env::current_dir().unwrap_or_else(|_| PathBuf::from("."));
        choices.push(place(question, "This folder", ".", SCRATCH, here.display().to_string()));
    }
    for drive in drives {
        choices.push(place(
            question,
            "Drives",
            &drive.path,
            &drive.describe(),
            format!("In use: {}.", drive.describe_uses()),
        ));
    }
    if is_load {
        let note = "Its figures say nothing of any real drive.".into();
        choices.push(place(question, "No drive at all", "sim:ssd", "a simulated SSD of 4 GiB", note));
    }
    let typed = typed.trim();
    choices.retain(|choice| Choice { command: String::new(), ..choice.clone() }.matches(typed));
    if !typed.is_empty() {
        let mut paths = paths_like(question, typed);
        paths.retain(|path| choices.iter().all(|known| known.value != path.value));
        let is_path = typed.starts_with(['/', '.', '~']) && !typed.starts_with("/dev");
        let place = if is_path { 0 } else { choices.len() };
        choices.splice(place..place, paths);
    }
    choices
}

/// Asks the guard, with no permission, what the question would risk there.
fn weigh(question: &Question, path: &str) -> Result<Weighed> {
    let mut target = Target::inspect(path.as_ref(), RequestedRegion::default())?;
    let plan = question.preset().map(|name| Plan::from_preset(name, &PlanInputs::default())).transpose()?;
    let intent = plan.and_then(|plan| plan.intent());
    if intent.is_some() {
        target.check_leases()?;
    }
    target.open()?;
    let Some(intent) = intent else { return Ok(Weighed::Take) };
    if target.is_own() {
        return Ok(Weighed::Take);
    }
    match target.admit(intent) {
        Ok(()) => Ok(Weighed::Take),
        Err(Refusal::NeedsConsent { risk, .. }) => Ok(Weighed::Confirm { risk, word: target.consent_word() }),
        Err(Refusal::Never(error)) => Err(error),
    }
}

/// `None` if the user leaves.
fn choose(look: Appearance) -> Result<Option<Vec<String>>> {
    let all = questions(&presets::all()?);
    let drives = drives::drives();
    let mut picker = Picker::open(look)?;
    loop {
        let matching = |typed: &str| all.iter().filter(|choice| choice.matches(typed)).cloned().collect();
        let menu = Menu {
            title: "What do you want to know?",
            hint: "type to filter, as: knee, etcd, power",
            choices: &matching,
        };
        let Picked::Choice { value: question, .. } = picker.pick(&menu, |_| Weighed::Take)? else {
            return Ok(None);
        };
        if !question.command.contains(DRIVE) {
            return Ok(Some(arguments(question, "")));
        }
        // The word that was typed is the one that was shown, whatever has become of the name since.
        let shown_word = std::cell::RefCell::new(String::new());
        let weigh = |path: &String| {
            let weighed =
                weigh(question, path).unwrap_or_else(|error| Weighed::Refused(format!("{error:#}")));
            if let Weighed::Confirm { word, .. } = &weighed {
                shown_word.replace(word.clone());
            }
            weighed
        };
        let choices = |typed: &str| places(question, &drives, typed);
        let menu = Menu {
            title: &format!("Where? {}", question.words),
            hint: "type any folder, file or drive",
            choices: &choices,
        };
        match picker.pick(&menu, weigh)? {
            Picked::Choice { value: path, is_confirmed } => {
                let mut arguments = arguments(question, &path);
                if is_confirmed {
                    arguments.extend(["--allow-writes".into(), format!("--erase={}", shown_word.take())]);
                }
                return Ok(Some(arguments));
            }
            Picked::Back => {}
            Picked::Quit => return Ok(None),
        }
    }
}

pub fn pick(look: Appearance) -> Result<u8> {
    let Some(arguments) = choose(look)? else { return Ok(0) };
    super::say(as_typed(&arguments));
    // A fresh process, so that the picker's handling of signals is gone.
    let mut command = std::process::Command::new(std::env::current_exe()?);
    Err(command.args(arguments).args(look.ascii.then_some("--ascii")).exec().into())
}
