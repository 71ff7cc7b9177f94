//! What a command's jobs run on. The command line outweighs a job file.

use super::options::{TARGETS, lists};
use super::syntax::{FioOption, FioSection, Origin};
use super::value::FioValues;
use crate::load::THREAD_LIMIT;
use crate::problems::Problems;
use crate::sys::BlockDevice;
use crate::target::is_simulated;
use crate::trace::iolog;
use crate::units::text;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

const USUAL_FILE_NAME: &str = "$jobname.$jobnum.$filenum";

/// Where one job runs.
#[derive(Clone, Debug)]
pub struct JobPlace {
    /// One, or one for each clone.
    pub paths: Vec<PathBuf>,
    /// It names no file, and so has those that fio would make for it.
    pub has_own_files: bool,
    /// A job file or a log chose it, and not the command line.
    pub is_from_file: bool,
}

pub struct FioTarget {
    /// For several files, the folder of the first.
    pub path: PathBuf,
    pub sections: Vec<FioSection>,
    /// One for each section.
    pub places: Vec<JobPlace>,
    /// Each section's place among those of the whole command.
    pub order: Vec<usize>,
}

/// fio reads a colon as the gap between two names, unless a backslash stands before it.
fn one_name(key: &str, typed: &str) -> Result<String> {
    ensure!(!typed.is_empty(), "its {key} is empty; give one");
    let is_list = typed.replace("\\:", "").contains(':') && !is_simulated(typed);
    ensure!(
        !is_list,
        "to fio a colon in a {key} makes a list, and a job here has one target; give each target a job of its own, or \
         write a colon in a name as '\\:'"
    );
    Ok(typed.replace("\\:", ":"))
}

fn in_job_file<'a>(section: &'a FioSection, key: &str) -> Option<&'a FioOption> {
    section.get(key).filter(|option| option.origin != Origin::CommandLine)
}

/// For a job that names its target by neither `filename` nor `directory`.
fn place_by_other_means(section: &FioSection) -> Option<JobPlace> {
    let at =
        |path: &str, is_from_file| JobPlace { paths: vec![path.into()], has_own_files: false, is_from_file };
    let log = section.get("read_iolog");
    if let (Some(_), Some(redirect)) = (log, section.get("replay_redirect")) {
        let is_from_file = redirect.origin != Origin::CommandLine;
        return (!is_from_file || !section.has_typed_target()).then(|| at(redirect.text(), is_from_file));
    }
    let is_rehearsal = section.typed_filename.as_deref().is_some_and(is_simulated);
    // fio goes by the log, whatever filename says.
    if !is_rehearsal && let Some(logged) = log.and_then(|log| iolog::first_file_in(Path::new(log.text()))) {
        return Some(at(&logged, true));
    }
    if section.has_typed_target() {
        return None;
    }
    let is_typed = section.get("name").is_some_and(|name| name.origin == Origin::CommandLine);
    section.is_named_for_device().then(|| at(&section.job_name(), !is_typed))
}

/// They go by the section's name, whatever its option `name` says.
fn own_file_names(section: &FioSection) -> Vec<String> {
    let format = section.get("filename_format").map_or(USUAL_FILE_NAME, FioOption::text);
    // More are refused with the load.
    let clones = FioValues::new(section).one_or_more("numjobs").min(THREAD_LIMIT + 1);
    // One file stands for several, under a name that none of those has.
    let last = FioValues::new(section).one_or_more("nrfiles") - 1;
    let numbers = if last == 0 { "0".into() } else { format!("0-{last}") };
    let mut names = Vec::new();
    for clone in 0..clones {
        let numbered = format.replace("$jobnum", &clone.to_string()).replace("$filenum", &numbers);
        names.push(numbered.replace("$clientuid", "").replace("$jobname", &section.name));
    }
    names.dedup();
    names
}

fn place_of(section: &FioSection) -> Result<JobPlace> {
    if let Some(place) = place_by_other_means(section) {
        ensure!(
            section
                .typed_filename
                .as_ref()
                .is_none_or(|typed| place.paths[0] == Path::new(typed) || !place.is_from_file),
            "its log names another file than --filename, and fio would use that; choose one with --replay_redirect"
        );
        return Ok(place);
    }
    // A typed folder takes the place of a job file's whole path.
    let is_in_force = |filename: &&FioOption| {
        let is_bare = !filename.text().is_empty() && !filename.text().contains('/');
        section.typed_filename.is_none() && (section.typed_directory.is_none() || is_bare)
    };
    let own_filename = in_job_file(section, "filename").filter(is_in_force);
    // fio gives a global file its name before it reads a job's own folder.
    let comes_too_late = |directory: &FioOption| {
        own_filename.is_some_and(|filename| filename.is_global) && !directory.is_global
    };
    let own_directory = in_job_file(section, "directory")
        .filter(|directory| !section.has_typed_target() && !comes_too_late(directory));
    ensure!(
        own_filename.is_none() || !section.has_two_filenames,
        "to fio a second filename makes a list, and a job here has one target; take the first out of [global]"
    );
    let directory = section.typed_directory.as_deref().or(own_directory.map(FioOption::text));
    let directory = directory.map(|typed| one_name("directory", typed)).transpose()?;
    if let Some(directory) = &directory {
        ensure!(
            Path::new(directory).is_dir(),
            "the directory {} is no folder; make it first, or name a file or a device with --filename",
            text::quoted(directory)
        );
    }
    let filename = section.typed_filename.as_deref().or(own_filename.map(FioOption::text));
    ensure!(
        filename.is_some() || section.get("read_iolog").is_none_or(|log| !Path::new(log.text()).is_file()),
        "its log names no file, and the device that was traced is not taken for granted; choose the target with replay_redirect"
    );
    let names = match filename {
        Some(typed) => vec![one_name("filename", typed)?],
        None => own_file_names(section),
    };
    // Not `join`, which would let a name that begins with a slash leave the folder.
    let in_directory =
        |name: &String| directory.as_ref().map_or(name.clone(), |folder| format!("{folder}/{name}"));
    Ok(JobPlace {
        paths: names.iter().map(|name| in_directory(name).into()).collect(),
        has_own_files: filename.is_none(),
        is_from_file: section.typed_filename.is_none(),
    })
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

/// One that is there, or would be made.
pub fn is_file(path: &Path) -> bool {
    !is_simulated(&path.to_string_lossy()) && path.metadata().ok().is_none_or(|meta| meta.is_file())
}

/// Whether all its clones have the same file or device.
pub fn has_one_file(section: &FioSection) -> bool {
    place_of(section).is_ok_and(|place| place.paths.len() == 1)
}

/// The length of the job's file, which is 0 until it is made, or of its device. `None` for any other target.
pub fn file_len(section: &FioSection) -> Option<u64> {
    let path = place_of(section).ok()?.paths.swap_remove(0);
    match path.metadata() {
        Ok(meta) if meta.file_type().is_block_device() => Some(BlockDevice::numbered(meta.rdev())?.size().0),
        meta => is_file(&path).then(|| meta.map_or(0, |meta| meta.len())),
    }
}

/// Whether what it does, or when it ends, depends on the jobs beside it.
fn is_tied_to_others(section: &FioSection) -> bool {
    let values = FioValues::new(section);
    let settles = values.has("steadystate");
    let has_fixed_time = values.is_on("time_based") && values.has("runtime") && !settles;
    values.count("flow").is_some()
        || (values.is_on("exitall") && !has_fixed_time)
        || (settles && values.is_on("group_reporting"))
}

/// Like jobs that run at once, each on a target that it names.
fn is_batch(targets: &[FioTarget]) -> bool {
    let waits =
        |section: &FioSection| section.follows_file || section.last_of(&["stonewall", "wait_for"]).is_some();
    targets.iter().all(|target| {
        target.sections.iter().map(load_of).eq(targets[0].sections.iter().map(load_of))
            && !target.sections.iter().any(waits)
            && !target.sections.iter().any(is_tied_to_others)
            && !target.places.iter().any(|place| place.has_own_files)
    })
}

/// Empty if there is a problem with them.
pub fn of_jobs(sections: &[FioSection], problems: &mut Problems) -> Vec<FioTarget> {
    let mut places = Vec::new();
    let mut targets: Vec<FioTarget> = Vec::new();
    for (number, section) in sections.iter().enumerate() {
        let place = match place_of(section) {
            Ok(place) => place,
            Err(error) => {
                problems.add(format!("{}: {error}", section.place));
                return Vec::new();
            }
        };
        let path = &place.paths[0];
        let known = targets.iter().position(|target| target.path == *path).unwrap_or(targets.len());
        if known == targets.len() {
            targets.push(FioTarget {
                path: path.clone(),
                sections: Vec::new(),
                places: Vec::new(),
                order: Vec::new(),
            });
        }
        targets[known].sections.push(section.clone());
        targets[known].places.push(place.clone());
        targets[known].order.push(number);
        places.push(place);
    }
    let is_one = targets.len() == 1 && places.iter().all(|place| place.paths.len() == 1);
    if is_one || is_batch(&targets) {
        return targets;
    }
    if let Some(other) = places.iter().flat_map(|place| &place.paths).find(|path| !is_file(path)) {
        problems.add(format!(
            "the jobs have different targets and loads, take turns, or are tied by flow, exitall or a group's steadystate, \
             which only files can here, and {} is none; give each target a command of its own",
            text::quoted(&other.to_string_lossy())
        ));
        return Vec::new();
    }
    let folder = Path::new(".").join(&targets[0].path).with_file_name("");
    vec![FioTarget {
        path: folder,
        sections: sections.to_vec(),
        places,
        order: (0..sections.len()).collect(),
    }]
}

/// Says which targets the job files name in vain. `is_followed` is true of those that are not.
pub fn describe_ignored(
    sections: &[FioSection],
    is_followed: impl Fn(&FioSection, &FioOption) -> bool,
    target: &str,
) -> Option<String> {
    let mut named = BTreeSet::new();
    for section in sections {
        for option in ["filename", "directory"].into_iter().filter_map(|key| in_job_file(section, key)) {
            if !is_followed(section, option) {
                named.insert(text::quoted(&format!("{}={}", option.key, option.text())));
            }
        }
    }
    let listed: Vec<String> = named.into_iter().take(4).collect();
    (!listed.is_empty()).then(|| format!("ignored: {}. All jobs run on {target}", listed.join(", ")))
}

pub fn is_followed(section: &FioSection, option: &FioOption) -> bool {
    let is_in_path = |place: JobPlace| place.paths[0].ends_with(option.text());
    !section.has_typed_target() || (option.key == "filename" && place_of(section).is_ok_and(is_in_path))
}
