//! `iodyno powercut`: a run that writes until the power goes, one that checks, or a [`series`] of both.

mod series;

use super::args::{FileVersion, OutputFlags, Part, PowercutArgs, UNFIT_FOR_POWERCUT};
use super::launch::{Launcher, RunRequest};
use super::options;
use crate::load::Stream;
use crate::powercut::{
    CheckTask, CleanCuts, CutTask, PowerRecord, Whereabouts, Witness, WriteTask, check_witness_place,
    is_on_a_drive, locate, steps,
};
use crate::report::STDOUT;
use crate::run::RunOptions;
use crate::target::output::resolve;
use crate::target::{Consent, RequestedRegion, Target};
use crate::units::{Bytes, Percent, SizeOrPercent};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::path::Path;

pub const PART_FLAG: &str = "--part=";
const DANGER: &str = "a power cut can destroy the whole drive, and all of its data and not only the region";
const FLEETING_STATE: &str = "the folder for sessions is on no drive, and a check after a restart needs the host's own witness \
    from there; if the whole machine is to lose its power, set XDG_STATE_HOME to a folder that lasts";

pub fn powercut(mut flags: PowercutArgs, launcher: &Launcher<'_>) -> Result<u8> {
    let is_on_standard_stream = flags.witness == Path::new(STDOUT);
    match &flags.part {
        None if flags.cut_with.is_some() => {
            ensure!(!is_on_standard_stream, "--cut-with reads the witness back; give --witness a file");
            return series::run(&flags, launcher.arguments);
        }
        None if flags.check => flags.output.headless |= is_on_standard_stream && !flags.output.detach,
        None => flags.output.has_witness_on_stdout = is_on_standard_stream,
        Some(part) => {
            series::end_with_parent()?;
            flags.check = matches!(part, Part::Check { .. });
            if !flags.check {
                flags.output = OutputFlags { no_record: true, ..OutputFlags::default() };
            }
            flags.output.headless = true;
        }
    }
    launcher.start(&flags.output, || options_of(&flags, launcher.arguments).map(RunRequest::from))
}

pub(super) fn options_of(flags: &PowercutArgs, arguments: &[OsString]) -> Result<RunOptions> {
    let mut options = if flags.check { of_check(flags, arguments)? } else { of_test(flags, arguments)? };
    flags.engine.apply_to(&mut options)?;
    Ok(options)
}

fn load_of(flags: &PowercutArgs) -> Result<Stream> {
    let mut given = flags.load.given();
    given.extend(flags.load.add.iter().map(|stream| ("add", stream.as_str())));
    let mut stream = Stream { read: Percent::NONE, ..Stream::default() };
    // Every block is checked in any case.
    for (key, value) in given.into_iter().filter(|(key, _)| *key != "verify") {
        ensure!(
            !UNFIT_FOR_POWERCUT.contains(&key),
            "a power-cut test needs one stream of direct writes that visit each block in turn; leave out --{key}"
        );
        stream.set(key, value).with_context(|| format!("--{key}"))?;
    }
    Ok(stream)
}

fn of_test(flags: &PowercutArgs, arguments: &[OsString]) -> Result<RunOptions> {
    let mut earlier = CleanCuts::default();
    let mut own_file = None;
    if let Some(Part::Write { earlier: clean, own_file: checked }) = flags.part {
        earlier = clean;
        own_file = checked;
    }
    let mut path = flags.target.clone();
    if earlier.cuts > 0 {
        match locate(&Witness::read(&flags.witness)?.test, &flags.target)? {
            Whereabouts::Found(target) => path = target.path().into(),
            Whereabouts::Gone(why) => bail!("{why}"),
        }
    }
    let mut consent = flags.permission.consent();
    // The check has found this series' stamps all through its region, and nothing has changed the file since.
    if own_file.is_some() && own_file == FileVersion::of(&path) {
        consent = Consent::from_flags(true, &[]);
    }
    let target = Target::inspect(
        &path,
        RequestedRegion { offset: flags.offset, size: flags.size, ..RequestedRegion::default() },
    )?;
    ensure!(
        target.model().is_none() && !target.info.scratch,
        "the data of {} would end with the run; name a device or a file",
        target.info.name
    );
    let mut others = vec![path.clone()];
    let output = &flags.output;
    others.extend([&output.record, &output.json_lines, &output.metrics_file].into_iter().flatten().cloned());
    others.extend(output.record.iter().flat_map(|path| crate::store::side_files(path)));
    others.extend(output.forms.paths().files.into_iter().map(|(_, path)| path));
    check_witness_place(&flags.witness, &target, &others).context("--witness")?;
    let promise = flags.promise.unwrap_or_default();
    let plan = steps::of_test(load_of(flags)?, promise, flags.duration, &target.geometry())?;
    let task = WriteTask {
        witness: flags.witness.clone(),
        typed: flags.target.clone(),
        promise,
        earlier,
        is_cut_by_operator: flags.cut_with.is_none(),
        has_hosts_own: true,
    };
    let mut warnings = Vec::new();
    if earlier.cuts == 0 {
        warnings.push(DANGER.into());
    }
    let is_for_whole_host = flags.witness == Path::new(STDOUT) || is_on_a_drive(&resolve(&flags.witness)?);
    if is_for_whole_host && !is_on_a_drive(&crate::store::folder::path().unwrap_or_default()) {
        warnings.push(FLEETING_STATE.into());
    }
    Ok(RunOptions {
        offset: flags.offset,
        size: flags.size,
        consent,
        warnings,
        powercut: Some(CutTask::Write(task)),
        ..options::common(vec![path], plan, output, &flags.sensors, arguments)?
    })
}

/// The witness says what was written, so the flags of the test may stay on the line.
fn of_check(flags: &PowercutArgs, arguments: &[OsString]) -> Result<RunOptions> {
    let mut witness = Witness::read(&flags.witness)?;
    witness.catch_up_with_host();
    let test = &witness.test;
    let promise = test.promise.name();
    ensure!(
        flags.promise.is_none_or(|asked| asked == test.promise),
        "the witness is of the promise \"{promise}\"; leave out --promise, or run the test again with it"
    );
    ensure!(
        !witness.promised.is_empty(),
        "the witness holds no promised write, as when the test ended before it said to cut; run it again, and cut when it says so"
    );
    let (found, absence) = match locate(test, &flags.target)? {
        Whereabouts::Found(target) => (Some(target), None),
        Whereabouts::Gone(why) => (None, Some(why)),
    };
    let targets = found.iter().map(|target| target.path().into()).collect();
    let plan = steps::of_check(test, found.is_some());
    let mut options = options::common(targets, plan, &flags.output, &flags.sensors, arguments)?;
    let drives = found.as_ref().map_or(&[][..], |target| options.drives_to_ask(target));
    let cut =
        witness.ending().and_then(|ending| test.power.evidence_of_cut(&PowerRecord::read(drives), ending));
    if let (Some(why), Err(no_cut)) = (&absence, &cut) {
        bail!("{why}, and {no_cut}; attach or mount the witness's target, and check again");
    }
    let new_name = found.map(|target| target.info.path.clone()).filter(|path| *path != test.target.path);
    options.notes.extend(new_name.iter().map(|path| format!("{} is now {path}", test.target.path)));
    let region = test.target.region;
    let may_be_another = new_name.is_some() && test.identity.is_nameless();
    let torn_count =
        if let Some(Part::Check { torn_count }) = &flags.part { Some(torn_count.clone()) } else { None };
    Ok(RunOptions {
        offset: Some(SizeOrPercent::Bytes(Bytes(region.start))),
        size: Some(SizeOrPercent::Bytes(Bytes(region.len))),
        consent: Consent::read_only(),
        powercut: Some(CutTask::Check(Box::new(CheckTask {
            witness,
            cut,
            absence,
            may_be_another,
            torn_count,
        }))),
        ..options
    })
}
