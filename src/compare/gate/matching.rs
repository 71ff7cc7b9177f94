//! Which runs of the baseline each load of the new group is held against.

use crate::compare::unlike::Likeness;
use crate::compare::{ComparedLoad, Comparison, Subject};
use crate::figures::{Gathered, LoadFigures, StepFigures};
use crate::load::Stream;
use crate::record::{Departure, Found, Purpose, SegmentId, SegmentKind, TargetRunMode, WarningCode};
use std::collections::{BTreeMap, HashMap, HashSet};

/// One subject's figures for one load.
type Run<'c> = (&'c Subject<'c>, &'c LoadFigures<'c>);

pub struct MatchedLoad<'c> {
    pub name: String,
    /// `None` for an idle time.
    pub stream: Option<&'c Stream>,
    pub before: Vec<&'c LoadFigures<'c>>,
    pub after: Vec<&'c LoadFigures<'c>>,
    /// Why the two cannot be held against each other.
    pub gap: Option<String>,
}

/// The answers of a search of a rate or a scale, or of a hold. Its trials' own speeds are only what was asked of them.
pub struct MatchedSearch {
    pub name: String,
    pub before: Vec<f64>,
    pub after: Vec<f64>,
}

/// In the order of its plan.
fn answers_of(subject: &Subject<'_>) -> Vec<Option<u64>> {
    let mut answers = Vec::new();
    for finding in &subject.history.findings {
        match &finding.found {
            Found::Search { dial, value } if dial != "qd" => answers.push(*value),
            // Its step's own IOPS include the way there.
            Found::Hold { held_iops } => answers.push(held_iops.map(|iops| iops.round() as u64)),
            _ => {}
        }
    }
    answers
}

#[derive(Default)]
pub struct Matching<'c> {
    pub searches: Vec<MatchedSearch>,
    pub loads: Vec<MatchedLoad<'c>>,
    /// The runs of the baseline that some load does not use, each with the first reason.
    pub left_out: BTreeMap<usize, String>,
    /// The new group's loads that the baseline did not run.
    pub new_loads: Vec<String>,
    /// The new group's drives that the baseline does not have.
    pub new_drives: Vec<String>,
    likenesses: HashMap<[usize; 2], Likeness>,
}

/// Why no figure of a run can be relied on.
pub fn flaw_of_run(subject: &Subject<'_>) -> Option<&'static str> {
    let mut findings = subject.history.findings.iter();
    let is_unfinished = findings.any(|finding| finding.departure_code() == Some(Departure::Unfinished));
    if subject.timeline.is_watch() {
        Some("only watched a load")
    } else if subject.history.status.control == TargetRunMode::Failed {
        Some("failed")
    } else if is_unfinished || subject.timeline.outcome.as_ref().is_none_or(|outcome| outcome.can_go_on) {
        Some("did not run to its end")
    } else {
        None
    }
}

fn flaw_of_load((subject, load): Run<'_>) -> Option<&'static str> {
    let follows_spoiled_warmup = |id: &SegmentId| {
        let earlier = subject.history.segments[..*id].last();
        let warmup = StepFigures::of(earlier.filter(|each| each.segment.action == SegmentKind::Warmup));
        warmup.is_some_and(|warmup| warmup.is_spoiled_by_host())
    };
    if load.is_cut_short() {
        Some("was cut short")
    } else if load
        .counted
        .iter()
        .any(|step| step.is_spoiled_by_host() || step.segments.iter().any(follows_spoiled_warmup))
    {
        Some("was stopped by the host")
    } else if load.counted.iter().any(|step| step.has_warning(WarningCode::UnfinishedIos)) {
        Some("lost I/Os when it was cut off")
    } else if load.counted.iter().any(|step| step.has_unmet_hold()) {
        Some("did not meet its hold")
    } else if load.counted.iter().any(|step| step.is_hold_searching()) {
        Some("had not settled on a rate for its hold")
    } else if load.counted.iter().any(|step| step.has_read_unwritten()) {
        Some("read blocks that were never written")
    } else {
        None
    }
}

/// What tells each subject's target from the others: its serial, or else its path. Targets that share one go by their
/// paths or names too, if a session has several of them or each is in both groups.
fn drives_of<'a>(subjects: &[Subject<'a>], in_first: usize) -> Vec<[&'a str; 2]> {
    let drive_of = |subject: &Subject<'a>| {
        let info = &subject.history.info;
        info.serial.as_deref().unwrap_or(&info.path)
    };
    let path_of = |subject: &Subject<'a>| [drive_of(subject), subject.history.info.path.as_str()];
    let baseline_paths: HashSet<_> = subjects[..in_first].iter().map(path_of).collect();
    let mut drives_seen = HashSet::new();
    let mut paths_seen = HashSet::new();
    let mut paths_in_both = HashMap::new();
    let mut shared_drives = HashSet::new();
    let mut shared_paths = HashSet::new();
    for subject in subjects {
        let path = path_of(subject);
        let is_in_both = subject.place >= in_first && baseline_paths.contains(&path);
        let has_other_path = is_in_both && *paths_in_both.entry(drive_of(subject)).or_insert(path) != path;
        if !drives_seen.insert((subject.session, drive_of(subject))) || has_other_path {
            shared_drives.insert(drive_of(subject));
        }
        if !paths_seen.insert((subject.session, path)) {
            shared_paths.insert(path);
        }
    }
    let mut drives = Vec::new();
    for subject in subjects {
        drives.push(if shared_paths.contains(&path_of(subject)) {
            [drive_of(subject), &subject.history.info.name]
        } else if shared_drives.contains(drive_of(subject)) {
            path_of(subject)
        } else {
            [drive_of(subject), ""]
        });
    }
    drives
}

fn runs_of<'c>(row: &'c ComparedLoad<'c>, group: &[&'c Subject<'c>]) -> Vec<Run<'c>> {
    group.iter().filter_map(|subject| Some((*subject, row.runs[subject.place].as_ref()?))).collect()
}

/// Whether the drive's own results led to this load, as they do in a search.
fn was_chosen((subject, load): &Run<'_>) -> bool {
    let mut tests = load.counted.iter().filter_map(|step| subject.history.test_of(step));
    tests.any(|test| test.chosen_from.is_some())
}

/// Whether it is no part of the test that the baseline stands for.
fn is_aside((subject, load): &Run<'_>) -> bool {
    flaw_of_run(subject).is_some() || load.counted.iter().all(|step| step.first.purpose == Purpose::Dialled)
}

impl<'c> Matching<'c> {
    /// The baseline is the first `in_first` subjects.
    pub fn of(comparison: &'c Comparison<'c>, in_first: usize) -> Self {
        let all = &comparison.subjects;
        let names = drives_of(all, in_first);
        let share_a_drive = names[in_first..].iter().any(|name| names[..in_first].contains(name));
        // Each is judged alone, since a mean would hide that one has got slower.
        let has_several = names.iter().any(|name| *name != names[0]);
        // A folder with no serial may have another name in each run.
        let is_known =
            |subject: &Subject<'_>| subject.history.info.serial.is_some() || !subject.history.info.scratch;
        let has_several_new = all[in_first..].iter().all(is_known)
            && names[in_first..].windows(2).any(|pair| pair[0] != pair[1]);
        let by_drive =
            all.iter().any(|subject| subject.target > 0) || (share_a_drive && has_several) || has_several_new;
        let mut drives = Gathered::new();
        for subject in all {
            if share_a_drive || subject.place >= in_first {
                drives.add(by_drive.then_some(names[subject.place]), subject);
            }
        }
        // Other drives can stand in for the baseline's only if there are as many at a time.
        let most_targets = |group: &[Subject<'_>]| group.iter().map(|subject| subject.target).max();
        let has_as_many = most_targets(&all[in_first..]) >= most_targets(&all[..in_first]);
        let whole_baseline = if has_as_many { Vec::from_iter(&all[..in_first]) } else { Vec::new() };
        let mut matching = Self::default();
        for (_, subjects) in &drives.lists {
            let (own, new) = subjects.split_at(subjects.partition_point(|subject| subject.place < in_first));
            let baseline = if share_a_drive { own } else { &whole_baseline };
            let drive = subjects[subjects.len() - 1].target_name();
            if baseline.is_empty() {
                matching.new_drives.push(drive.into());
                continue;
            }
            for row in &comparison.rows {
                let name = if by_drive { format!("{} on {drive}", row.load) } else { row.load.clone() };
                matching.add(name, row, baseline, new);
            }
            matching.add_searches(by_drive.then_some(drive), baseline, new);
        }
        matching
    }

    /// A run that lacks an answer has failed, or lacks the trials too.
    fn add_searches(&mut self, drive: Option<&str>, baseline: &[&Subject<'_>], new: &[&Subject<'_>]) {
        let is_used = |subject: &&&Subject<'_>| !self.left_out.contains_key(&subject.place);
        let [before, after] = [baseline, new]
            .map(|group| Vec::from_iter(group.iter().filter(is_used).map(|subject| answers_of(subject))));
        for place in 0..before.iter().map(Vec::len).max().unwrap_or_default() {
            let [before, after] = [&before, &after].map(|group| {
                Vec::from_iter(group.iter().filter_map(|answers| Some((*answers.get(place)?)? as f64)))
            });
            if !before.is_empty() && !after.is_empty() {
                let on_drive = drive.map(|drive| format!(" on {drive}")).unwrap_or_default();
                self.searches.push(MatchedSearch {
                    name: format!("search {}{on_drive}", place + 1),
                    before,
                    after,
                });
            }
        }
    }

    fn difference(&mut self, one: Run<'c>, other: Run<'c>) -> Option<&'static str> {
        let likeness = self
            .likenesses
            .entry([one.0.place, other.0.place])
            .or_insert_with(|| Likeness::of([one.0, other.0]));
        likeness.difference_in([one.1, other.1])
    }

    fn add(
        &mut self,
        name: String,
        row: &'c ComparedLoad<'c>,
        baseline: &[&'c Subject<'c>],
        new: &[&'c Subject<'c>],
    ) {
        let before = runs_of(row, baseline);
        let after = runs_of(row, new);
        let Some(first) = before.first() else {
            if !after.is_empty() {
                self.new_loads.push(name);
            }
            return;
        };
        let whole_runs = baseline.iter().filter(|subject| flaw_of_run(subject).is_none()).count();
        let is_optional = was_chosen(first) && before.len() < whole_runs;
        let has_others = before.len() < baseline.len();
        let is_unasked = has_others && before.iter().all(is_aside);
        if after.is_empty() && (is_optional || is_unasked) {
            return;
        }
        let mut load = MatchedLoad {
            name,
            stream: first.1.counted.first().and_then(|step| step.first.streams.get(row.stream)),
            before: before.iter().map(|(_, load)| *load).collect(),
            after: after.iter().map(|(_, load)| *load).collect(),
            gap: None,
        };
        let lacking = new.iter().find(|subject| row.runs[subject.place].is_none());
        match (self.like_runs(&before, &after), lacking) {
            (Err(gap), _) => load.gap = Some(gap),
            (Ok(_), Some(lacking)) if !is_optional => {
                load.gap = Some(format!("the new run {} did not run it", lacking.name));
            }
            (Ok(like), _) => load.before = like,
        }
        self.loads.push(load);
    }

    /// Those of the baseline that ran a load as the new group did, or why there are none.
    fn like_runs(
        &mut self,
        before: &[Run<'c>],
        after: &[Run<'c>],
    ) -> Result<Vec<&'c LoadFigures<'c>>, String> {
        let Some(&first_new) = after.first() else {
            return Err(format!("the new group did not run it as {} did", before[0].0.name));
        };
        for (subject, load) in after {
            if let Some(flaw) = flaw_of_load((subject, load)) {
                return Err(format!("it {flaw} in {}", subject.name));
            }
        }
        for run in &after[1..] {
            if let Some(how) = self.difference(first_new, *run) {
                return Err(format!("the new runs are unlike, as {} ran {how}", run.0.name));
            }
        }
        let mut like = Vec::new();
        let mut left_out = Vec::new();
        for (subject, load) in before {
            if let Some(flaw) = flaw_of_run(subject).or(flaw_of_load((subject, load))) {
                left_out.push((subject, flaw.to_owned()));
            } else if let Some(how) = self.difference((subject, load), first_new) {
                left_out.push((subject, format!("ran {how}")));
            } else {
                like.push(*load);
            }
        }
        if like.is_empty()
            && let Some((subject, why)) = left_out.last()
        {
            return Err(format!("no run of the baseline is like the new one, as {} {why}", subject.name));
        }
        for (subject, why) in left_out {
            self.left_out.entry(subject.place).or_insert(why);
        }
        Ok(like)
    }
}
