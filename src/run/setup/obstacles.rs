//! Everything that is in the way of a run that was refused, so that it is mended in one go. It changes nothing.

use super::check::{choose_backend, fit, power_states_of, preview_one, take_engine};
use crate::engine::BackendKind;
use crate::plan::{Plan, Step};
use crate::problems::Problems;
use crate::run::RunOptions;
use crate::store::{self, RecordingPath};
use crate::target::{Refusal, RequestedRegion, TARGET_LIMIT, Target, WriteIntent};
use crate::units::{Bytes, SizeOrPercent, text};
use anyhow::{Context, Error};
use std::path::Path;

const NEW_FILE_SIZE: Bytes = Bytes::gib(1);

fn only_trace_writes(load: &Step) -> bool {
    let mut writers = load.streams.iter().filter(|stream| stream.changes_target()).peekable();
    load.follows_dials
        && writers.peek().is_some()
        && writers.all(|stream| stream.replay.is_some() && stream.reads())
}

/// A trace can be played without its writes.
pub fn with_way_round(mut refusal: Refusal, plan: &Plan) -> Refusal {
    if let Refusal::NeedsConsent { risk, .. } = &mut refusal
        && plan.steps().all(only_trace_writes)
    {
        *risk += " To play only the trace's reads, add --read 100.";
    }
    refusal
}

#[derive(Default)]
struct Survey {
    /// A dry run needs no permission, and opens no device.
    is_dry_run: bool,
    found: Vec<String>,
    /// Those that mend something.
    flags: Vec<String>,
    needs_sudo: bool,
    /// Some need more than a flag.
    has_others: bool,
    /// A target is one that no flag lets anything write to.
    is_hopeless: bool,
}

impl Survey {
    fn add(&mut self, error: &Error, flags: &[String]) {
        self.found.push(format!("{error:#}"));
        self.has_others |= flags.is_empty();
        for flag in flags {
            if !self.flags.contains(flag) {
                self.flags.push(flag.clone());
            }
        }
    }

    /// If the region is what is wrong, the target is looked at without it.
    fn inspect(&mut self, path: &Path, options: &RunOptions) -> Option<Target> {
        let error = match options.inspect(path) {
            Ok(target) => return Some(target),
            Err(error) => error,
        };
        let whole = RequestedRegion { needed: Some(NEW_FILE_SIZE), ..RequestedRegion::default() };
        let target = Target::inspect(path, whole).ok();
        // A size is offered only where it is less than was asked for, or is that of a new file.
        let size = match (&target, options.size, options.offset) {
            _ if options.targets.len() > 1 || options.command.get(1).is_some_and(|word| word == "fio") => {
                None
            }
            (Some(target), None, _) if target.is_new_file() => Some("--size 1G".into()),
            (Some(target), Some(SizeOrPercent::Bytes(size)), None) if size > target.info.size_bytes => {
                Some("--size 100%".into())
            }
            _ => None,
        };
        self.add(&error, size.as_slice());
        target
    }

    fn weigh_permission(&mut self, target: &mut Target, plan: &Plan, intent: WriteIntent, is_open: bool) {
        let refusal = if is_open { target.admit(intent).err() } else { target.refusal_unopened(intent) };
        let Some(refusal) = refusal.map(|refusal| with_way_round(refusal, plan)) else { return };
        let flags =
            if let Refusal::NeedsConsent { flags, .. } = &refusal { flags.clone() } else { Vec::new() };
        self.is_hopeless |= flags.is_empty();
        self.add(&refusal.into(), &flags);
    }

    fn weigh(&mut self, path: &Path, options: &RunOptions, backend: BackendKind) {
        let Some(mut target) = self.inspect(path, options) else { return };
        target.set_consent(options.consent.clone());
        if self.is_dry_run {
            if let Err(error) = preview_one(options, target, backend) {
                self.add(&error, &[]);
            }
            return;
        }
        if options.plan.intent().is_some()
            && let Err(refusal) = target.check_leases()
        {
            return self.add(&refusal.into(), &[]);
        }
        let opened = target.open();
        if let Err(error) = &opened {
            self.found.push(format!("{error:#}"));
            self.needs_sudo |= !rustix::process::geteuid().is_root();
            self.has_others |= !self.needs_sudo;
        }
        let fitted =
            take_engine(options, &mut target).and_then(|()| fit(options, &target, backend, power_states_of));
        if let Err(error) = &fitted {
            self.add(error, &[]);
        }
        let plan: &Plan = fitted.as_ref().unwrap_or(&options.plan);
        let also_writes = options.precondition.is_some() || target.layout_needed().0 > 0;
        let intent = plan.intent().max(also_writes.then_some(WriteIntent::Write));
        if let Some(intent) = intent
            && !target.is_own()
        {
            self.weigh_permission(&mut target, plan, intent, opened.is_ok());
        }
        if let Err(error) = super::check::check_settings(plan, &target) {
            self.add(&error, &["--allow-settings".into()]);
        }
    }

    fn command(&self, typed: &[String]) -> String {
        // What follows `--` is no flag.
        let (before, after) =
            typed.split_at(typed.iter().position(|word| word == "--").unwrap_or(typed.len()));
        let mut typed = before.to_vec();
        if self.flags.iter().any(|flag| flag.starts_with("--size")) {
            if let Some(place) = typed.iter().position(|word| word == "--size") {
                typed.drain(place..typed.len().min(place + 2));
            }
            typed.retain(|word| !word.starts_with("--size="));
        }
        let sudo = if self.needs_sudo { "sudo " } else { "" };
        let mut parts = vec![text::for_shell(&typed), self.flags.join(" "), text::for_shell(after)];
        parts.retain(|part| !part.is_empty());
        format!("{sudo}{}", parts.join(" "))
    }
}

/// `known` is what stopped the run.
pub fn with_the_rest(known: Vec<Error>, options: &RunOptions, is_dry_run: bool) -> Error {
    let mut problems = Problems::default();
    let mut survey = Survey { is_dry_run, ..Survey::default() };
    if options.watch.is_none() && options.targets.len() <= TARGET_LIMIT {
        let backend = choose_backend(options).map_or(BackendKind::Null, |(backend, _)| backend);
        for path in &options.targets {
            survey.weigh(path, options, backend);
        }
    }
    if let Some(RecordingPath::File(path)) = &options.record
        && let Err(error) = store::check_free(path).context("cannot record")
    {
        survey.add(&error, &[]);
    }
    for error in known {
        let words = format!("{error:#}");
        if !survey.found.contains(&words) {
            survey.has_others = true;
            problems.add(words);
        }
    }
    for problem in &survey.found {
        problems.add(problem.clone());
    }
    // A name that cannot be printed as it is would name another file.
    let can_print = |word: &String| text::plain(word) == *word && !word.contains(char::REPLACEMENT_CHARACTER);
    if !survey.is_hopeless
        && options.command.iter().all(can_print)
        && (survey.needs_sudo || !survey.flags.is_empty())
    {
        let words = if survey.has_others {
            "Once the rest is put right, this would run:"
        } else if survey.needs_sudo {
            "This can go on to look at what the target holds:"
        } else {
            "This would run:"
        };
        problems.way_out = Some((words, survey.command(&options.command)));
    }
    problems.into()
}
