//! What a command's jobs run on. Only the command line can name it.

use super::FioCommand;
use super::options::{TARGETS, lists};
use super::syntax::{FioOption, FioSection, Origin};
use crate::problems::Problems;
use crate::units::text;
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct FioTarget {
    pub path: PathBuf,
    pub sections: Vec<FioSection>,
}

/// fio reads a colon as the gap between two names, unless a backslash stands before it.
fn one_name(flag: &str, typed: &str) -> Result<String> {
    let is_list = typed.replace("\\:", "").contains(':') && !crate::target::is_simulated(typed);
    ensure!(
        !is_list,
        "--{flag}: to fio a colon makes a list, and a job here has one target; give each target a --name of its own, \
         or write a colon in a name as '\\:'"
    );
    Ok(typed.replace("\\:", ":"))
}

fn typed_path(section: &FioSection) -> Result<Option<PathBuf>> {
    let directory =
        section.typed_directory.as_deref().map(|typed| one_name("directory", typed)).transpose()?;
    let filename = section.typed_filename.as_deref().map(|typed| one_name("filename", typed)).transpose()?;
    if let (None, None, Some(name)) = (&directory, &filename, section.name_as_path()) {
        return Ok(Some(name.into()));
    }
    if let Some(directory) = &directory {
        ensure!(
            Path::new(directory).is_dir(),
            "--directory: {} is no folder; make it first, or name a file or a device with --filename",
            text::quoted(directory)
        );
    }
    Ok(match (directory, filename) {
        // Not `join`, which would let a name that begins with a slash leave the folder.
        (Some(directory), Some(filename)) => Some(format!("{directory}/{filename}").into()),
        (directory, filename) => directory.or(filename).map(PathBuf::from),
    })
}

fn describe_way_to_name(command: &FioCommand, named: &[&FioOption]) -> String {
    let mut words = vec!["iodyno".to_owned(), "fio".to_owned()];
    for option in named {
        let path = option.value.as_deref().filter(|path| !path.is_empty()).unwrap_or("PATH");
        words.push(format!("--{}={path}", option.key));
    }
    words.extend_from_slice(&command.words);
    named[0].describe(format!(
        "a job file cannot choose the target. If that is the one you mean, run: {}",
        text::for_shell(&words)
    ))
}

fn path_of(command: &FioCommand, section: &FioSection) -> Result<PathBuf> {
    if let Some(path) = typed_path(section)? {
        return Ok(path);
    }
    let options = ["directory", "filename"].into_iter().filter_map(|key| section.get(key));
    let in_file: Vec<&FioOption> = options.filter(|option| option.origin != Origin::CommandLine).collect();
    ensure!(in_file.is_empty(), describe_way_to_name(command, &in_file));
    if section.is_named_for_device() {
        let origin = Origin::File(section.place.clone());
        let option = FioOption { key: "filename", value: Some(section.job_name()), origin, is_global: false };
        bail!(describe_way_to_name(command, &[&option]));
    }
    Ok(".".into())
}

/// Its options, but for those that say where it runs and what it is called.
fn load_of(section: &FioSection) -> BTreeSet<(&str, &str)> {
    let is_about_load = |key| !lists(TARGETS, key) && !["name", "new_group", "description"].contains(&key);
    section
        .options
        .iter()
        .filter(|option| is_about_load(option.key))
        .map(|option| (option.key, option.text()))
        .collect()
}

/// Empty if there is a problem with them.
pub fn of_command(command: &FioCommand, sections: &[FioSection], problems: &mut Problems) -> Vec<FioTarget> {
    let mut targets: Vec<FioTarget> = Vec::new();
    for section in sections {
        let path = match path_of(command, section) {
            Ok(path) => path,
            Err(error) => {
                problems.add(error.to_string());
                return Vec::new();
            }
        };
        match targets.iter_mut().find(|target| target.path == path) {
            Some(target) => target.sections.push(section.clone()),
            None => targets.push(FioTarget { path, sections: vec![section.clone()] }),
        }
    }
    let waits =
        |section: &FioSection| section.follows_file || section.last_of(&["stonewall", "wait_for"]).is_some();
    for other in targets.iter().skip(1) {
        let is_alike = other.sections.iter().map(load_of).eq(targets[0].sections.iter().map(load_of));
        if !is_alike || sections.iter().any(waits) {
            problems.add(format!(
                "the jobs name different targets, {} and {}, and a run gives all its targets the same load at once; \
                 give each a command of its own",
                text::quoted(&targets[0].path.to_string_lossy()),
                text::quoted(&other.path.to_string_lossy())
            ));
        }
    }
    targets
}

/// Says which targets the job files name in vain.
pub fn describe_ignored(sections: &[FioSection], target: &str) -> Option<String> {
    let mut named = BTreeSet::new();
    for section in sections {
        for option in section.options.iter().filter(|option| lists(TARGETS, option.key)) {
            let typed = match option.key {
                "directory" => section.typed_directory.as_deref(),
                "filename" => section.typed_filename.as_deref(),
                _ => None,
            };
            if typed != Some(option.text()) {
                named.insert(text::quoted(&format!("{}={}", option.key, option.text())));
            }
        }
    }
    let listed: Vec<String> = named.into_iter().take(4).collect();
    (!listed.is_empty()).then(|| format!("ignored: {}. All jobs run on {target}", listed.join(", ")))
}
