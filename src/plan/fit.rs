//! Fits a plan to a target and checks all of it, so that nothing is refused once it runs.

use super::fills::{scattered_block, undo_scatter};
use super::findings::{FindingSpec, limits};
use super::group::STEADY;

use super::left_out::LeftOutSteps;
use super::{Condition, Plan, Repetition, SmallBlockPolicy, Step, StepGroup};
use crate::load::{Geometry, Limit, Replay, Stream, VerifyInterval, WorkAmount, check_load};
use crate::nvme::pages::PowerState;
use crate::record::{Departure, Finding, Purpose, SegmentKind};
use crate::units::{Bytes, Nanos, Percent, SizeOrPercent, show, text};
use anyhow::{Context, Result, bail, ensure};
use std::collections::{HashMap, HashSet};

/// Under this, one late wake-up would look like a drive that cannot keep up.
const SHORTEST_BACKLOG: Nanos = Nanos::millis(500);
const SHORTEST_STEP: Nanos = Nanos::millis(1);
/// How far a search with no stated end may go beyond its start.
const SEARCH_REACH: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FitTarget {
    Device,
    Simulated,
    /// One that the run makes.
    NewFile,
    ExistingFile,
}

/// The target and the flags that shape a plan.
#[derive(Clone, Debug)]
pub struct FitContext {
    pub geometry: Geometry,
    /// The smallest write that the drive takes without reading the flash around it.
    pub mapping_unit: Bytes,
    pub thread_per_io: bool,
    /// `None` where threads cost no processor, as in the simulator.
    pub cores: Option<u32>,
    pub shorten: f64,
    pub skip_precondition: bool,
    /// The user has said so, whether or not the target needs it.
    pub allows_writes: bool,
    /// The target looks unwritten, and may be written.
    pub fill_unwritten: bool,
    /// The drive's, which are read only for a plan that sets one.
    pub power_states: Vec<PowerState>,
    pub target: FitTarget,
    /// The target is a whole NVMe namespace.
    pub has_cache_setting: bool,
}

impl Plan {
    pub fn fitted(&self, fit: &FitContext) -> Result<Self> {
        let mut groups = Vec::new();
        // The shared groups whose work still stands.
        let mut done: HashMap<&String, &StepGroup> = HashMap::new();
        let mut filled = false;
        let mut unprepared = HashSet::new();
        for group in &self.groups {
            let does = |action| group.steps.iter().any(|step| step.action == action);
            if group.only_if == Some(Condition::NewFile) && fit.target != FitTarget::NewFile {
                groups.extend(group.unmet(group.is_needed_all_the_same()));
                continue;
            }
            if group.only_if == Some(Condition::WritesAllowed) && !fit.allows_writes {
                // A plan that says what stays open without writes is whole without them.
                let is_optional =
                    self.groups.iter().any(|other| other.plan == group.plan && other.otherwise.is_some());
                groups.extend(group.left_open().or_else(|| group.unmet(!is_optional)));
                continue;
            }
            let is_needless_fill =
                group.only_if == Some(Condition::Unwritten) && (filled || !fit.fill_unwritten);
            if is_needless_fill || group.only_if == Some(Condition::Asked) {
                groups.extend(group.unmet(group.is_needed_all_the_same()));
                continue;
            }
            if group.precondition && fit.skip_precondition {
                unprepared.insert(&group.plan);
                groups.extend(group.vouched_for());
                continue;
            }
            let empties = does(SegmentKind::Purge) || group.steps.iter().any(Step::trims);
            if empties {
                done.clear();
            }
            if let Some(earlier) = group.shared.as_ref().and_then(|name| done.get(name))
                && ((group.precondition && earlier.does_as_much_as(group, &fit.geometry))
                    || group.measures_same_as(earlier))
                && group.verdict_kinds().is_empty()
            {
                continue;
            }
            let fills = does(SegmentKind::Fill);
            let streams = group.streams();
            done.retain(|_, earlier| {
                let is_fill = earlier.steps.iter().any(|step| step.action == SegmentKind::Fill);
                let scattered = scattered_block(&earlier.streams());
                is_fill || !(fills || scattered.is_some_and(|block| undo_scatter(&streams, block)))
            });
            done.extend(group.shared.as_ref().map(|name| (name, group)));
            let fills_all = |stream: &Stream| {
                stream.has_whole_region()
                    && stream.amount_bytes(&fit.geometry) >= Some(Bytes(fit.geometry.region.len))
            };
            filled = (fills && streams.iter().any(fills_all)) || (filled && !empties);
            groups.extend(group.beyond_target(fit)?);
            let mut own = group.clone();
            if self.reads_back_each_step {
                own.read_back_each_step();
            }
            let mut group = group.placing(&group.origin, own.fitted(fit, &self.required))?;
            if unprepared.contains(&group.plan) {
                let message = "not preconditioned: the purge, fills and settling were left out";
                group.depart(Departure::NotPreconditioned, message);
            }
            groups.push(group);
        }
        ensure!(groups.iter().any(|group| !group.steps.is_empty()), "nothing is left of the plan to run");
        check_rate_shares(&groups)?;
        let held =
            groups.iter().filter(|group| group.purpose() == Purpose::Measure).flat_map(|group| &group.steps);
        let held: Vec<&Step> = held.filter(|step| step.is_held_to_required()).collect();
        for limit in &self.required {
            limits::check(limit, None, &held, &fit.geometry).context("--require")?;
        }
        Ok(Self {
            groups,
            title: self.title.clone(),
            required: self.required.clone(),
            must_stay_full: self.must_stay_full,
            ..Self::default()
        })
    }
}

/// A rate can be a share only of a step that runs before its own.
fn check_rate_shares(groups: &[StepGroup]) -> Result<()> {
    let mut labels: Vec<&str> = Vec::new();
    for group in groups {
        for step in &group.steps {
            for rate in step.streams.iter().filter_map(|stream| stream.rate_share.as_ref()) {
                ensure!(
                    labels.iter().any(|label| text::word(label) == text::word(&rate.of)),
                    "{}: no earlier step that will run has the label {}; {}",
                    group.origin,
                    text::quoted(&rate.of),
                    text::suggest(&rate.of, &labels)
                );
            }
            if !step.streams.is_empty()
                && let Some(label) = step.label.as_deref()
                && labels.last() != Some(&label)
            {
                labels.push(label);
            }
        }
    }
    Ok(())
}

impl StepGroup {
    pub fn has_departure(&self, code: Departure) -> bool {
        self.departures.iter().any(|departure| departure.departure_code() == Some(code))
    }

    pub fn is_unprepared(&self) -> bool {
        self.has_departure(Departure::NotPreconditioned)
    }

    fn leaving_out(&self, is_lost: impl Fn(&Step) -> bool, why: &str) -> Option<LeftOutSteps> {
        let steps = self.steps.iter().filter(|step| is_lost(step)).cloned().collect();
        LeftOutSteps::of(self, steps, &self.flow, why)
    }

    /// Takes the place of steps that are not run. The verdicts on them are then not judged.
    fn stand_in(&self, left_out: Option<LeftOutSteps>) -> Option<Self> {
        let is_affected = |spec: &&FindingSpec| {
            let is_whole = left_out.as_ref().map_or(0, |lost| lost.steps.len()) == self.steps.len();
            is_whole || left_out.iter().flat_map(|lost| &lost.steps).any(|step| spec.covers(step))
        };
        let specs: Vec<_> =
            self.specs.iter().filter(|spec| spec.is_verdict()).filter(is_affected).cloned().collect();
        let makes_difference =
            !specs.is_empty() || left_out.as_ref().is_some_and(LeftOutSteps::makes_difference);
        makes_difference.then(|| Self {
            plan: self.plan.clone(),
            specs,
            left_out,
            is_stand_in: true,
            ..Self::default()
        })
    }

    /// Whether it has the same steps as `later`, over as much of the region or more.
    fn does_as_much_as(&self, later: &Self, geometry: &Geometry) -> bool {
        let covers = |own: &Stream, other: &Stream| {
            let has_range = own.has_whole_region() || (own.offset, own.size) == (other.offset, other.size);
            let has_amount = own.amount.is_some() == other.amount.is_some()
                && own.amount_bytes(geometry) >= other.amount_bytes(geometry);
            let as_other =
                Stream { offset: other.offset, size: other.size, amount: other.amount, ..own.clone() };
            has_range && has_amount && as_other == *other
        };
        let stands_for = |own: &Step, other: &Step| {
            let as_other = Step { label: other.label.clone(), streams: other.streams.clone(), ..own.clone() };
            let mut pairs = own.streams.iter().zip(&other.streams);
            as_other == *other
                && own.streams.len() == other.streams.len()
                && pairs.all(|(own, other)| covers(own, other))
        };
        matches!(later.flow, Repetition::Once)
            && self.steps.len() == later.steps.len()
            && self.steps.iter().zip(&later.steps).all(|(own, other)| stands_for(own, other))
    }

    fn measures_same_as(&self, earlier: &Self) -> bool {
        let is_once = |group: &Self| matches!(group.flow, Repetition::Once) && !group.precondition;
        is_once(self)
            && is_once(earlier)
            && self.steps == earlier.steps
            && self.write_cache_off == earlier.write_cache_off
    }

    /// A condition on the target says when it needs a fill or preconditioning, and not when it needs to settle.
    fn is_needed_all_the_same(&self) -> bool {
        !self.precondition && self.settles(&self.steps)
    }

    /// For a group whose condition does not hold.
    fn unmet(&self, may_be_needed: bool) -> Option<Self> {
        let mut left_out = self.leaving_out(|_| true, "was left out by its only_if");
        if !may_be_needed {
            left_out = left_out.map(LeftOutSteps::needless);
        }
        self.stand_in(left_out)
    }

    /// The user vouches for the drive's state, and not for its data.
    fn vouched_for(&self) -> Option<Self> {
        let mut left_out = self.leaving_out(|_| true, "was left out by --skip-precondition");
        if let Some(left_out) = &mut left_out {
            left_out.verdicts.retain(|kind| kind != STEADY);
        }
        self.stand_in(left_out.map(LeftOutSteps::needless))
    }

    fn left_open(&self) -> Option<Self> {
        let specs = vec![FindingSpec::of_open_question(self.otherwise.as_ref()?)];
        Some(Self { plan: self.plan.clone(), specs, is_stand_in: true, ..Self::default() })
    }

    /// Why the target cannot run a step, where its plan lets it be left out for that.
    fn obstacle_to(&self, step: &Step, fit: &FitContext) -> Option<&'static str> {
        if step.write_cache_off && !fit.has_cache_setting {
            Some("was left out, since the write cache cannot be turned off")
        } else if self.small_blocks == SmallBlockPolicy::Skip && step.is_ragged(fit.geometry.sector) {
            Some("was left out, since its blocks do not fit the sector")
        } else if self.skips_large_sizes
            && step.is_larger_than(Bytes(fit.geometry.region.len))
            && !self.has_whole_twin_of(step)
        {
            Some("was left out, since its size is more than the target has")
        } else {
            None
        }
    }

    /// Whether it also runs this load over the whole region, so that a larger size is only there for larger targets.
    fn has_whole_twin_of(&self, step: &Step) -> bool {
        let is_whole = |stream: &Stream| stream.size == Some(SizeOrPercent::Percent(Percent::ALL));
        let unsized_streams = |step: &Step| -> Vec<Stream> {
            step.streams.iter().map(|stream| Stream { size: None, ..stream.clone() }).collect()
        };
        let mut whole = self.steps.iter().filter(|other| other.streams.iter().all(is_whole));
        whole.any(|other| unsized_streams(other) == unsized_streams(step))
    }

    fn beyond_target(&self, fit: &FitContext) -> Result<Option<Self>> {
        let Some(why) = self.steps.iter().find_map(|step| self.obstacle_to(step, fit)) else {
            return Ok(None);
        };
        let left_out = self.leaving_out(|step| self.obstacle_to(step, fit).is_some(), why);
        // The stand-in goes first, and nothing rests on what came before a purge.
        if let Some(left_out) = left_out.as_ref().filter(|left_out| left_out.are_needed) {
            ensure!(
                self.steps.iter().all(|step| step.action != SegmentKind::Purge),
                "{}: {}; give the purge a [[step]] of its own",
                self.origin,
                left_out.describe()
            );
        }
        Ok(self.stand_in(left_out))
    }

    pub(super) fn depart(&mut self, code: Departure, message: impl AsRef<str>) {
        self.departures.push(Finding::departure(code, message));
    }

    /// `required` are the limits on the whole run.
    fn fitted(mut self, fit: &FitContext, required: &[Limit]) -> Result<Self> {
        self.is_unconditional = self.only_if.take().is_none();
        self.sweep_digest = super::digests::of_sweep(&self);
        self.fit_power_states(&fit.power_states)?;
        ensure!(
            fit.target != FitTarget::Device || !self.steps.iter().any(|step| step.is_fresh_file),
            "it makes a fresh file, so it needs a file system; give a folder on this drive"
        );
        self.fit_write_cache(fit);
        if self.cuts_sizes {
            self.cut_sizes(fit)?;
        }
        if self.skips_large_sizes {
            self.skip_large_sizes(Bytes(fit.geometry.region.len));
        }
        self.fit_sector(fit.geometry.sector);
        self.fit_amounts(&fit.geometry);
        self.fit_verifying(&fit.geometry);
        self.fit_threads(fit);
        if fit.shorten > 1.0 {
            let least_ios = self.specs.iter().map(FindingSpec::least_ios).max().unwrap_or(1);
            let has_limits = !required.is_empty() || self.has_limits();
            for step in self.steps.iter_mut().filter(|step| step.action != SegmentKind::Fill) {
                let warmup = step.warmup;
                step.shorten(fit.shorten, least_ios);
                // It may be what takes a writer past its cache.
                if has_limits && step.writes() {
                    step.warmup = warmup;
                }
            }
            for spec in &mut self.specs {
                spec.shorten(fit.shorten);
            }
            self.depart(
                Departure::Shortened,
                format!("shortened: times and byte counts were divided by {}", show::trimmed(fit.shorten)),
            );
        }
        let fills = self.steps.iter_mut().filter(|step| step.action == SegmentKind::Fill);
        for stream in fills.flat_map(|step| &mut step.streams) {
            // A fill's usual block and depth are not the user's words, so they give way on a tiny region.
            let len = stream.region(&fit.geometry)?.len;
            stream.block = stream.block.min(Bytes(len));
            stream.qd = stream
                .qd
                .map(|qd| u64::from(qd).min(len / stream.block.0.max(1)).max(stream.threads.into()) as u32);
        }
        let check = |step: &Step| check_load(&step.streams, &fit.geometry, fit.thread_per_io);
        if let (Repetition::Search(search), [step]) = (&mut self.flow, self.steps.as_slice()) {
            for value in [1, search.from].into_iter().chain(search.to) {
                check(&search.trial(step, value))?;
            }
            let doubled = (0..=SEARCH_REACH.ilog2()).map(|times| search.from << times);
            search.to =
                search.to.or(doubled.take_while(|value| check(&search.trial(step, *value)).is_ok()).last());
            let [first, next] = [search.from, search.from + 1].map(|value| search.trial(step, value));
            let highest = [search.trial(step, search.to.unwrap_or(search.from))];
            for spec in self.specs.iter().filter(|spec| spec.is_verdict()) {
                ensure!(
                    spec.covers(&first) && spec.covers(&next),
                    "a search's limits hold for every trial; leave the searched dial out of \"at\""
                );
                spec.check(&highest, &fit.geometry)?;
            }
            return Ok(self);
        }
        if self.open_ended {
            // An open ladder ends at the highest rung that can be run.
            let mut begun = std::collections::BTreeSet::new();
            self.steps.retain(|step| begun.insert(step.ladder) || check(step).is_ok());
        }
        for step in &self.steps {
            self.placing(&format!("step \"{}\"", step.label()), check(step))?;
        }
        for spec in &self.specs {
            spec.check(&self.steps, &fit.geometry)?;
        }
        Ok(self)
    }

    /// Says where in its plan an error lies. Flags have no such place.
    fn placing<T>(&self, place: &str, result: Result<T>) -> Result<T> {
        if self.plan.is_empty() { result } else { result.context(place.to_owned()) }
    }

    fn read_back_each_step(&mut self) {
        let mut is_changed = false;
        for step in &mut self.steps {
            let stamps = step.streams.iter().any(|stream| stream.verify && stream.writes());
            is_changed |= stamps && !step.read_back;
            step.read_back |= stamps;
        }
        if is_changed {
            self.depart(
                Departure::Differs,
                "--verify read back each step that wrote, which lets the drive recover",
            );
        }
    }

    fn fit_power_states(&mut self, states: &[PowerState]) -> Result<()> {
        if self.sweeps_all_power_states {
            self.steps.retain(|step| {
                step.power_state_number().is_none_or(|number| PowerState::choose(states, number).is_ok())
            });
        }
        for planned in self.steps.iter_mut().filter_map(|step| step.power_state.as_mut()) {
            planned.rated_w = PowerState::choose(states, planned.number)?.rated_w;
        }
        Ok(())
    }

    fn fit_write_cache(&mut self, fit: &FitContext) {
        if !fit.has_cache_setting && self.steps.iter().any(|step| step.write_cache_off) {
            self.steps.retain(|step| !step.write_cache_off);
            let message = "the steps with the write cache off were left out, since the target is not a whole NVMe namespace";
            self.depart(Departure::PointsDropped, message);
        }
    }

    fn cut_sizes(&mut self, fit: &FitContext) -> Result<()> {
        let Geometry { region, sector, .. } = fit.geometry;
        let has_fixed_end = matches!(fit.target, FitTarget::Device | FitTarget::Simulated);
        let mut message = None;
        for stream in self.steps.iter_mut().flat_map(|step| &mut step.streams) {
            let (Some(size), Ok(room)) = (stream.size, region.narrow(stream.offset, None, sector)) else {
                continue;
            };
            if size.of(Bytes(region.len)).0 <= room.len {
                continue;
            }
            match size {
                SizeOrPercent::Percent(_) => stream.size = None,
                SizeOrPercent::Bytes(bytes) if bytes.round_down(sector).0 <= room.len => stream.size = None,
                SizeOrPercent::Bytes(bytes) if has_fixed_end => {
                    stream.size = None;
                    message =
                        Some(format!("a size of {bytes} was cut to the {} that there are", Bytes(room.len)));
                }
                SizeOrPercent::Bytes(bytes) => bail!(
                    "a size of {bytes} runs past the end, and only a file that iodyno made is ever grown; name a new \
                     file, or lower the size to {}",
                    Bytes(room.len).exact()
                ),
            }
        }
        if let Some(message) = message {
            self.depart(Departure::Differs, message);
        }
        Ok(())
    }

    /// A last size of 100% may then be the same as the one before it, and is not run twice.
    fn skip_large_sizes(&mut self, whole: Bytes) {
        self.steps.retain(|step| !step.is_larger_than(whole));
        let in_bytes = |step: &Step| {
            let mut step = Step { sweep: Vec::new(), ..step.clone() };
            for stream in &mut step.streams {
                stream.size = stream.size.map(|size| SizeOrPercent::Bytes(size.of(whole)));
            }
            step
        };
        self.steps.dedup_by(|later, earlier| {
            later.streams != earlier.streams && in_bytes(later) == in_bytes(earlier)
        });
    }

    fn fit_amounts(&mut self, geometry: &Geometry) {
        for stream in self.steps.iter_mut().flat_map(|step| &mut step.streams) {
            if let Some(WorkAmount::BytesWithReadBack(_)) = stream.amount {
                stream.amount = stream.amount_bytes(geometry).map(WorkAmount::Bytes);
            }
            let Some(WorkAmount::IosWithinFills { ios, fills }) = stream.amount else { continue };
            let Ok(region) = stream.region(geometry) else { continue };
            if stream.has_sizes_by_map() {
                let bytes = Bytes((fills * region.len as f64) as u64);
                stream.amount = Some(WorkAmount::IosWithinBytes { ios, bytes });
                continue;
            }
            let fits = ios as f64 * stream.mean_block_bytes() <= fills * region.len as f64;
            stream.amount = Some(if fits { WorkAmount::Ios(ios) } else { WorkAmount::Fills(fills) });
        }
    }

    /// A load that ends within its first pass is read back once, after its step, and not within it too.
    fn fit_verifying(&mut self, geometry: &Geometry) {
        for step in self.steps.iter_mut().filter(|step| step.read_back && step.warmup.is_none()) {
            for stream in &mut step.streams {
                let one_pass = Bytes(stream.regions(geometry).iter().map(|region| region.len).sum());
                let is_within_pass = stream.amount_bytes(geometry).is_some_and(|amount| amount <= one_pass);
                if is_within_pass && stream.verify_every == Some(VerifyInterval::Pass) {
                    stream.verify_every = None;
                }
            }
        }
    }

    fn fit_sector(&mut self, sector: Bytes) {
        let affected = self.steps.iter().filter(|step| step.is_ragged(sector)).count() as u64;
        let up = |size: Bytes| Bytes(size.0.next_multiple_of(sector.0));
        match self.small_blocks {
            SmallBlockPolicy::Skip if affected > 0 => {
                let smallest = self
                    .steps
                    .iter()
                    .filter(|step| step.is_ragged(sector))
                    .flat_map(|step| &step.streams)
                    .map(Stream::smallest_block)
                    .min();
                self.steps.retain(|step| !step.is_ragged(sector));
                let points = show::plural(affected, "point");
                let smallest = smallest.unwrap_or_default();
                self.depart(
                    Departure::PointsDropped,
                    format!("{points} left out, from {smallest} up: the sector is {sector}"),
                );
            }
            SmallBlockPolicy::RoundUp => {
                for stream in self.steps.iter_mut().flat_map(|step| &mut step.streams) {
                    stream.block = up(stream.block);
                    stream.align = stream.align.map(up);
                    for size in &mut stream.sizes {
                        size.block = up(size.block);
                    }
                    stream.set_sizes(stream.sizes.clone());
                }
                if affected > 0 {
                    self.depart(
                        Departure::BlocksRounded,
                        format!("block sizes were rounded up to the {sector} sector"),
                    );
                }
            }
            _ => {}
        }
    }

    fn fit_threads(&mut self, fit: &FitContext) {
        let cores = if fit.thread_per_io { u32::MAX } else { fit.cores.unwrap_or(u32::MAX) };
        let mut most_cut = None;
        for step in &mut self.steps {
            let Some(most) = step.max_threads else { continue };
            for stream in step.streams.iter_mut().filter(|stream| !stream.adds_threads) {
                let wanted = most.min(stream.depth());
                stream.threads = wanted.min(cores);
                most_cut = most_cut.max((wanted > cores).then_some(wanted));
            }
        }
        if let Some(wanted) = most_cut {
            let kept = show::plural(cores.into(), "thread");
            self.depart(
                Departure::FewerThreads,
                format!(
                    "fewer threads: {kept} and not {wanted}, one for each core, with the total QD unchanged"
                ),
            );
        }
    }
}

impl Step {
    fn is_larger_than(&self, whole: Bytes) -> bool {
        self.streams.iter().any(|stream| stream.size.is_some_and(|size| size.of(whole) > whole))
    }

    /// Whether any of its blocks is no whole number of sectors.
    fn is_ragged(&self, sector: Bytes) -> bool {
        self.streams.iter().flat_map(Stream::blocks).any(|block| !block.0.is_multiple_of(sector.0))
    }

    /// It keeps `least_ios`, which its limits need.
    fn shorten(&mut self, by: f64, least_ios: u64) {
        let shorter = |time: Nanos, least: Nanos| time.scaled(1.0 / by).max(least.min(time));
        if let Some(traced) = self.replay().and_then(Replay::duration) {
            self.duration = Some(self.duration.unwrap_or(traced).min(traced + self.longest_delay()));
        }
        let fewer = |count: u64| ((count as f64 / by) as u64).max(1);
        for time in [&mut self.duration, &mut self.warmup]
            .into_iter()
            .chain(self.streams.iter_mut().flat_map(|stream| [&mut stream.duration, &mut stream.delay]))
        {
            *time = time.map(|time| shorter(time, SHORTEST_STEP));
        }
        self.max_backlog = self.max_backlog.map(|time| shorter(time, SHORTEST_BACKLOG));
        self.rule.shorten(by);
        for amount in self.streams.iter_mut().filter_map(|stream| stream.amount.as_mut()) {
            *amount = match *amount {
                WorkAmount::Bytes(bytes) | WorkAmount::BytesWithReadBack(bytes) => {
                    WorkAmount::Bytes(Bytes(fewer(bytes.0)))
                }
                WorkAmount::Ios(ios) => WorkAmount::Ios(fewer(ios).max(least_ios.min(ios))),
                WorkAmount::IosWithinBytes { ios, bytes } => {
                    WorkAmount::IosWithinBytes { ios: fewer(ios), bytes: Bytes(fewer(bytes.0)) }
                }
                // A part of a fill would not bring the drive to the state that the step is there for.
                whole
                @ (WorkAmount::Fills(_) | WorkAmount::Passes(_) | WorkAmount::IosWithinFills { .. }) => whole,
            };
        }
    }
}
