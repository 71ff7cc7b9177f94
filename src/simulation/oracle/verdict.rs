//! The verdict that a target deserves.

use super::{Case, Part, StepRun, TICK, figures, holds, list, number};
use crate::command::Command;
use crate::simulation::drive::{InjectedFault, Temper};
use crate::simulation::log::{Held, Kind, LoggedIo};
use crate::simulation::scenario::{ScriptEvent, Thermometer};
use crate::simulation::work::{
    Action, Asked, AskedLimit, End, Figure, Form, INTEGRITY, ROUND, Repeat, TRACED_READS,
};
use crate::units::Nanos;
use std::collections::{BTreeMap, BTreeSet};

/// What something that happened means for the verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Weight {
    /// It may leave the target not judged.
    Doubt,
    /// Something that was asked was not measured.
    Gap,
    /// It is too close to call, or the run may not have seen it.
    Suspicion,
    /// Something was not met, though the evidence may be too weak to fail on.
    Breach,
    Proof,
}

struct Scales<'a> {
    case: &'a Case<'a>,
    weighed: Vec<(Weight, String)>,
    /// Nothing but the drive stood between the run and its figures.
    is_calm: bool,
}

fn is_flat(values: &[f64], share: f64) -> bool {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().all(|one| values.iter().all(|other| one - other <= mean * share))
}

impl Scales<'_> {
    fn add(&mut self, is_so: bool, weight: Weight, what: &str) {
        if is_so {
            self.weighed.push((weight, what.into()));
        }
    }

    fn has(&self, weights: &[Weight]) -> bool {
        self.weighed.iter().any(|(weight, _)| weights.contains(weight))
    }

    /// The file that stands for the drive has none, so its zeros pass for data until this process has trimmed it.
    fn knows_of_holes(&self) -> bool {
        let has_trimmed =
            self.case.log.loads.first().is_some_and(|load| load.ios.iter().any(|io| io.kind == Kind::Trim));
        has_trimmed && self.case.log.purges.is_empty() && !self.case.was_cut_off()
    }

    fn weigh_drive(&mut self) {
        let case = self.case;
        let seen = || case.parts.iter().flat_map(|part| part.seen());
        self.add(seen().any(LoggedIo::has_failed), Weight::Proof, "an I/O failed");
        self.add(
            case.scenario.work.left_out.is_some(),
            Weight::Gap,
            "a step that asks for a verdict was left out",
        );
        // What is found damaged after a gap may have been changed in it.
        let damage = if case.was_cut_off() { Weight::Breach } else { Weight::Proof };
        let is_own_fault = case.log.ios().any(|io| io.fault.is_some());
        let has_damage = seen().any(|io| io.held == Held::Damaged);
        self.add(has_damage, if is_own_fault { damage } else { Weight::Gap }, "a read was given damage");
        self.add(is_own_fault, Weight::Suspicion, "a fault struck");
        self.add(matches!(case.spec.thermometer, Thermometer::HotFrom(_)), Weight::Suspicion, "it grew hot");
        let is_blank = |io: &LoggedIo| matches!(io.held, Held::Blank | Held::Unstamped);
        self.add(case.log.ios().any(is_blank), Weight::Doubt, "a read found nothing");
        let has_flushed_at_end =
            case.scenario.work.tables.iter().any(|table| table.get("end_fsync").is_some());
        self.add(
            has_flushed_at_end && case.was_cut_off(),
            Weight::Doubt,
            "a kill may have taken its last flush",
        );
        let has_verified = case.log.loads.iter().any(|load| load.verifies);
        self.add(has_verified && case.was_cut_off(), Weight::Doubt, "the recording may lack some writes");
        for part in &case.parts {
            let waited_until = part.load.cut_at.map_or(Nanos::NEVER, |_| part.end - TICK);
            let has_hung =
                |io: &LoggedIo| io.completed == Nanos::NEVER && io.issued + Nanos::SECOND < waited_until;
            // One that was in flight at a kill might have completed, and breaks only a limit on the longest.
            let work = &case.scenario.work;
            let is_limited =
                !work.required.is_empty() || work.tables.iter().any(|table| !table.limits.is_empty());
            let weight =
                if part.load.cut_at.is_some() && !is_limited { Weight::Suspicion } else { Weight::Breach };
            self.add(part.load.ios.iter().any(has_hung), weight, "an I/O never completed");
            let is_only_to_check = part.is("read_back")
                || case
                    .table_of(part)
                    .is_some_and(|table| !case.scenario.work.tables[table].changes_target());
            let is_unstamped = part.seen().any(|io| io.held == Held::Unstamped);
            self.add(
                is_only_to_check && is_unstamped,
                Weight::Gap,
                "a sector that was to be checked had no stamp",
            );
        }
    }

    /// All that a step wrote is read in the end, and nothing is written over unread before a whole pass is done.
    fn weigh_read_back(&mut self, step: &StepRun<'_>, asked: &Asked) {
        let own: BTreeSet<usize> = step.parts.iter().map(|part| part.load.segment).collect();
        let mut unread = BTreeSet::new();
        let mut written = BTreeSet::new();
        let mut written_before_loss = None;
        for part in &self.case.parts {
            let is_own = own.contains(&part.load.segment);
            for io in part.load.ios.iter().filter(|io| io.completed < Nanos::NEVER) {
                for sector in io.sectors.clone() {
                    let was_unread = (io.changes_target() || part.load.verifies) && unread.remove(&sector);
                    if was_unread && io.changes_target() {
                        self.add(
                            !is_own && part.is("dialled") && !part.load.verifies,
                            Weight::Gap,
                            "a dial wrote over unread blocks",
                        );
                        written_before_loss.get_or_insert(written.len());
                    }
                    if is_own && io.kind == Kind::Write && (part.is_whole() || io.completed + TICK < part.end)
                    {
                        unread.insert(sector);
                        written.insert(sector);
                    }
                }
            }
        }
        self.add(!unread.is_empty(), Weight::Gap, "some writes were never read");
        let is_one_order = step.parts.iter().all(|part| part.load.threads == 1 && part.load.cut_at.is_none());
        if is_one_order && asked.get("trim").is_none() && !self.case.scenario.has(ScriptEvent::is_dial) {
            let is_early = written_before_loss.is_some_and(|count| count < written.len());
            self.add(
                is_early,
                Weight::Gap,
                "it went back over unread blocks before it had finished its pass",
            );
        }
    }

    /// A verdict on the whole run's data needs every sector that still holds a stamp to have been read.
    fn weigh_stamps(&mut self, last: &Part<'_>) {
        let mut unread = BTreeSet::new();
        for part in self.case.parts.iter().take_while(|part| {
            part.load.segment <= last.load.segment || part.claim["step"] == last.claim["step"]
        }) {
            if part.load.purges {
                unread.clear();
            }
            for io in &part.load.ios {
                let is_stamping = part.load.verifies
                    && io.kind == Kind::Write
                    && part.is("fill")
                    && io.completed + TICK < part.end;
                for sector in io.sectors.clone() {
                    if is_stamping {
                        unread.insert(sector);
                    } else if part.load.verifies || io.changes_target() {
                        unread.remove(&sector);
                    }
                }
            }
        }
        self.add(!unread.is_empty(), Weight::Gap, "some stamps were never read");
    }

    /// Whether it ran to its end.
    fn is_whole(&self, step: &StepRun<'_>, asked: &Asked) -> bool {
        let ios = || step.parts.iter().flat_map(|part| &part.load.ios).filter(|io| io.kind != Kind::Flush);
        let visited: BTreeSet<usize> = ios().flat_map(|io| io.sectors.clone()).collect();
        let is_everywhere =
            asked.get("size").is_some() || visited.len() as u64 == self.case.scenario.size_kib * 2;
        let is_mixed_in_size = asked.get("bs").is_some_and(|sizes| sizes.contains(':'));
        match asked.end {
            _ if asked.number("ios").is_some_and(|count| ios().count() >= count as usize) => true,
            End::Time(_) if asked.action == Action::Fill => is_everywhere,
            End::Time(time) => step.span() + Nanos::micros(1) >= time,
            End::Ios(count) => ios().count() >= count || is_mixed_in_size,
            End::Passes(_) => is_everywhere,
            End::Unstated if asked.action == Action::Fill => is_everywhere,
            End::Unstated if asked.get("trace").is_some() => {
                ios().filter(|io| io.kind == Kind::Read).count() >= TRACED_READS
            }
            End::Unstated => asked.get("ios").is_none(),
            End::Steady => self.has_settled(step),
        }
    }

    fn has_settled(&self, step: &StepRun<'_>) -> bool {
        let is_flat_over = |round| {
            let rounds = figures::last_rounds(step, round);
            rounds.is_some_and(|rounds| {
                is_flat(&rounds.iter().map(|ios| ios.len() as f64).collect::<Vec<_>>(), 0.6)
            })
        };
        // The operator can make the rounds half as long.
        let may_have_had_rounds = step.span() >= Nanos(5 * ROUND.0 / 2);
        is_flat_over(ROUND) || (may_have_had_rounds && self.case.scenario.has(|event| !event.is_harmless()))
    }

    /// `slack` is the share by which the product's own cut of these I/Os may rightly differ.
    fn weigh_figures(
        &mut self,
        limits: &[AskedLimit],
        ios: &[&LoggedIo],
        span: Nanos,
        slack: f64,
        weight: Weight,
    ) {
        for &AskedLimit(figure, bound) in limits {
            let Some(value) = figures::of(figure, ios, span) else {
                self.add(figure != Figure::Watts, Weight::Doubt, "it had no I/O");
                continue;
            };
            let excess = if figure == Figure::Iops { 1.0 - value / bound } else { value / bound - 1.0 };
            let what = format!("{figure:?} was {value} against {bound}");
            self.add(excess > slack, weight, &what);
            self.add(excess.abs() <= slack, Weight::Suspicion, &what);
        }
    }

    /// How many of the I/Os that fell due it had not done by a tenth of a second after its end, as a share. Of a drive
    /// that is well, a queue at the end is no hiccup and has no such time.
    fn share_missed(step: &StepRun<'_>, rate: f64) -> f64 {
        let mut done = 0;
        for part in &step.parts {
            let ios = || part.load.ios.iter().filter(|io| io.kind != Kind::Flush);
            let is_plain =
                step.parts.len() == 1 && part.load.threads == 1 && part.issuing_time() > Nanos::millis(300);
            let is_well = ios().all(|io| io.fault.is_none() && io.latency_ms() < 5.0);
            let grace = if is_plain && is_well { Nanos::millis(10) } else { TICK };
            done += ios().filter(|io| io.completed <= part.load.until + grace).count()
                + part.load.threads as usize
                + 1;
        }
        1.0 - done as f64 / (rate * step.issuing_time().as_secs())
    }

    fn weigh_limits(&mut self, step: &StepRun<'_>, asked: &Asked, limits: &[AskedLimit], is_whole: bool) {
        let ios: Vec<&LoggedIo> = step.seen().collect();
        let is_plain =
            self.is_calm && is_whole && !self.has(&[Weight::Doubt, Weight::Gap]) && asked.end != End::Steady;
        let weight =
            if is_plain && asked.repeat != Repeat::UntilSteady { Weight::Proof } else { Weight::Breach };
        // Stopped within its first tick, it may have seen all of its I/Os or none.
        if ios.is_empty() && step.parts.iter().any(|part| !part.is_whole()) {
            let done: Vec<&LoggedIo> = step.parts.iter().flat_map(|part| &part.load.ios).collect();
            self.weigh_figures(limits, &done, step.span(), 0.25, Weight::Suspicion);
            self.weigh_figures(limits, &ios, step.span(), 0.03, Weight::Suspicion);
        } else {
            // A part that was cut off in its first tick has its time, and what the drive did in it.
            let (speeds, others): (Vec<_>, Vec<_>) = limits.iter().partition(|limit| limit.0 == Figure::Iops);
            let done: Vec<&LoggedIo> = step.parts.iter().flat_map(|part| part.done()).collect();
            self.weigh_figures(&speeds, &done, step.span(), 0.03, weight);
            self.weigh_figures(&speeds, &ios, step.span(), 0.03, Weight::Suspicion);
            self.weigh_figures(&others, &ios, step.span(), 0.03, weight);
        }
        if let Some(rounds) = figures::last_rounds(step, ROUND) {
            let weight = if asked.end == End::Steady { Weight::Breach } else { Weight::Suspicion };
            self.weigh_figures(limits, &rounds.concat(), Nanos(5 * ROUND.0), 0.25, weight);
        }
        for after_pause in step.parts.iter().skip(1).filter(|part| part.span() >= ROUND) {
            self.weigh_figures(
                limits,
                &after_pause.seen().collect::<Vec<_>>(),
                after_pause.span(),
                0.03,
                Weight::Suspicion,
            );
        }
        // A steady stretch runs from some round to the end of its segment.
        for part in step.parts.iter().filter(|part| part.span() < Nanos::secs(20)) {
            for start in (1..part.span().0 / ROUND.0).map(|round| part.load.start + Nanos(round * ROUND.0)) {
                let stretch: Vec<&LoggedIo> = part.seen().filter(|io| io.completed >= start).collect();
                if part.end - start >= Nanos(5 * ROUND.0) {
                    self.weigh_figures(limits, &stretch, part.end - start, 0.03, Weight::Suspicion);
                }
            }
        }
        let killed = step.parts.iter().filter(|part| part.load.cut_at.is_some() && part.span() > TICK);
        let in_flight_at_end = |part: &&Part<'_>| {
            let all = || part.load.ios.iter().filter(|io| io.is_counted());
            let uncounted = all().count() - part.claim["ios"].as_u64().unwrap_or(0) as usize;
            all().filter(|io| io.issued < part.end && io.completed > part.end).count().min(uncounted)
        };
        let lost: usize = killed.map(in_flight_at_end).sum();
        let is_on_latency = limits.iter().any(|limit| !matches!(limit.0, Figure::Iops | Figure::Watts));
        self.add(is_on_latency && lost * 50 > ios.len(), Weight::Gap, "kills took many of its I/Os");
        let was_killed = step.parts.iter().any(|part| part.load.cut_at.is_some());
        // Its steady stretch is judged too, and may be as short as five rounds.
        let end = step.parts[step.parts.len() - 1].end;
        let fewest = ios.iter().filter(|io| io.completed + Nanos(5 * ROUND.0) >= end).count();
        self.add(
            is_on_latency && was_killed && (fewest < 1000 || lost * 200 > ios.len()),
            Weight::Doubt,
            "a kill may have taken 1% of its I/Os",
        );
        let lost_time = |warmup: &Part<'_>| {
            let mut stops = self.case.log.host_stops.iter();
            warmup.is("warmup")
                && stops.any(|stop| (warmup.load.start..warmup.load.until).contains(&stop.start))
        };
        let is_cold = |part: &&Part<'_>| self.case.parts[..part.load.segment].last().is_some_and(lost_time);
        self.add(
            asked.warmup.is_some() && step.parts.iter().any(is_cold),
            Weight::Gap,
            "the host took its warm-up",
        );
        self.weigh_rests(step, asked, limits);
        if let Some(every) = asked.every {
            self.weigh_periods(step, &asked.limits, every);
        }
        if let (Some(rate), End::Time(_), None) = (asked.rate(), &asked.end, asked.get("ios")) {
            self.add(Self::share_missed(step, rate) > 0.015, weight, "it missed its rate");
        }
        if let ([part], Some(rate), None) = (step.parts.as_slice(), asked.rate(), asked.side)
            && self.is_calm
            && is_whole
            && asked.end != End::Steady
        {
            let count = part.load.ios.iter().filter(|io| io.kind != Kind::Flush).count() as f64;
            let due = rate * step.span().as_secs();
            self.add(due - count > (due * 0.015).max(2.0), Weight::Breach, "its IOPS are under its rate");
        }
        if let (Some(rate), None, [_, _, ..]) = (asked.rate(), asked.side, step.parts.as_slice()) {
            // Each pause may hide a hiccup and an I/O of each thread, but not a long wait for a flush.
            let excused: f64 = step
                .parts
                .iter()
                .map(|part| rate * TICK.as_secs() + f64::from(part.load.threads) + 1.0)
                .sum();
            let count = step.seen().filter(|io| io.kind != Kind::Flush).count() as f64;
            let is_short = count + excused < 0.98 * rate * step.span().as_secs();
            self.add(is_short && is_whole, Weight::Breach, "its IOPS are under its rate, over its pauses");
        }
        let is_strained = self.case.spec.temper != Temper::Even || asked.number("rate") > Some(400.0);
        let is_paced = !step.parts[0].load.rates.is_empty() || asked.get("trace").is_some();
        self.add(
            is_strained && (is_paced || asked.end == End::Steady),
            Weight::Suspicion,
            "it may have fallen behind",
        );
        if asked.hold().is_some() {
            self.add(!holds::has_settled(step), Weight::Gap, "its hold had not settled");
            self.add(is_strained, Weight::Suspicion, "its hold may not have been met");
            self.add(asked.has_hopeless_hold(), Weight::Breach, "its hold could not be met");
        }
        if asked.side.is_some() {
            let has_side_run = step.parts.iter().flat_map(|part| &part.load.ios).any(LoggedIo::is_side);
            self.add(!has_side_run, Weight::Gap, "a stream never ran");
        }
        if limits.iter().any(|limit| limit.0 == Figure::Watts) {
            let dies = self.case.scenario.meter_dies.unwrap_or(Nanos::NEVER);
            let mut unmetered = Nanos::ZERO;
            for part in &step.parts {
                unmetered += part.end - dies.max(part.load.start);
            }
            self.add(
                unmetered > Nanos::millis(2600) || unmetered >= step.span(),
                Weight::Gap,
                "its meter was dead",
            );
            self.add(
                unmetered > Nanos::ZERO || step.parts.len() > 1,
                Weight::Doubt,
                "its meter may not have been read",
            );
        }
    }

    /// A drive that is being written may use a pause to catch up.
    fn weigh_rests(&mut self, step: &StepRun<'_>, asked: &Asked, limits: &[AskedLimit]) {
        if !asked.changes_target() {
            return;
        }
        let last = step.parts[step.parts.len() - 1];

        let is_flat_out = last.load.rates.is_empty() && asked.side.is_none();
        let could_be_steady = step.span() >= Nanos(5 * ROUND.0 / 2);
        if self.is_calm
            && is_flat_out
            && !could_be_steady
            && asked.warmup.is_none()
            && !self.case.was_cut_off()
        {
            let with_rests = (last.end - step.parts[0].load.start).min(Nanos(10 * step.span().0));
            let least_iops = step.seen().count() as f64 / with_rests.as_secs();
            let rests_on_it =
                limits.iter().any(|limit| limit.0 == Figure::Iops && least_iops < 0.9 * limit.1);
            self.add(
                rests_on_it && step.parts.len() > 1,
                Weight::Gap,
                "only its rests may have met its limit",
            );
        }
    }

    fn weigh_periods(&mut self, step: &StepRun<'_>, limits: &[AskedLimit], every: Nanos) {
        let mut periods = BTreeMap::<u64, Vec<&LoggedIo>>::new();
        let mut elapsed = Nanos::ZERO;
        for part in &step.parts {
            for io in part.seen() {
                periods.entry((elapsed + (io.completed - part.load.start)).0 / every.0).or_default().push(io);
            }
            elapsed += part.span();
        }
        let whole = step.issuing_time().0 / every.0;
        self.add(step.span() < every, Weight::Gap, "it was shorter than a period");
        self.add(
            whole == 0 || limits.iter().any(|limit| limit.0 == Figure::Watts),
            Weight::Doubt,
            "a period may lack a figure",
        );
        for number in 0..whole {
            let ios = periods.remove(&number).unwrap_or_default();
            let is_all_blank = ios.len() > 20 && ios.iter().all(|io| io.held == Held::Blank);
            self.add(is_all_blank && self.knows_of_holes(), Weight::Gap, "a period's reads found nothing");
            self.weigh_figures(limits, &ios, every, 0.1, Weight::Breach);
        }
    }

    /// The rate that it names was held for a whole trial.
    fn weigh_search(&mut self, trials: &[&StepRun<'_>], asked: &Asked, place: usize) {
        self.add(true, Weight::Suspicion, "perhaps no trial passed");
        let earlier = self.case.scenario.work.tables[..place]
            .iter()
            .filter(|table| table.repeat == Repeat::Search)
            .count();
        let mut searches =
            list(&self.case.summary["findings"]).iter().filter(|finding| finding["kind"] == "search");
        let Some(found) = searches.nth(earlier).filter(|finding| finding["verdict"] == "pass") else {
            return self.add(true, Weight::Gap, "its search found nothing");
        };
        let rate = number(&found["value"]);
        let last_try =
            trials.iter().rposition(|trial| trial.parts[0].load.rates == [rate]).expect("it was never tried");
        let best = &trials[last_try];
        self.add(last_try + 1 < trials.len(), Weight::Gap, "later trials may have changed the drive");
        self.add(
            trials.iter().any(|trial| !self.is_whole(trial, asked)),
            Weight::Gap,
            "a trial was cut short",
        );
        self.add(Self::share_missed(best, rate) > 0.015, Weight::Breach, "the best trial missed its rate");
        self.weigh_figures(
            &asked.limits,
            &best.seen().collect::<Vec<_>>(),
            best.span(),
            0.03,
            Weight::Breach,
        );
    }

    /// Each load's rungs are held to the limits, but for those at its top that miss their rates.
    fn weigh_ladders(&mut self, rungs: &[&StepRun<'_>], asked: &Asked, limits: &[AskedLimit]) {
        let rate = |rung: &StepRun<'_>| rung.parts[0].load.rates[0];
        let ladders: Vec<_> = rungs.chunk_by(|lower, higher| rate(lower) < rate(higher)).collect();

        self.add(ladders.len() < 2, Weight::Gap, "a ladder was never climbed");
        self.add(self.case.spec.temper != Temper::Even, Weight::Suspicion, "a rung may have fallen behind");
        for ladder in ladders {
            let top = ladder.iter().rposition(|rung| Self::share_missed(rung, rate(rung)) < -0.003);
            let carried = &ladder[..=top.unwrap_or(0)];
            self.add(carried.len() == ladder.len(), Weight::Gap, "a ladder had no top");
            for rung in carried {
                self.add(
                    Self::share_missed(rung, rate(rung)) > 0.015,
                    Weight::Breach,
                    "a rung below the top was missed",
                );
                self.weigh_figures(
                    limits,
                    &rung.seen().collect::<Vec<_>>(),
                    rung.span(),
                    0.03,
                    Weight::Breach,
                );
            }
        }
        self.add(
            asked.limits.iter().any(|limit| limit.0 == Figure::Watts),
            Weight::Doubt,
            "its meter may not have been read",
        );
    }

    /// Says whether the drive is still as the later tables expect it to be.
    fn weigh_table(&mut self, place: usize, steps: &[&StepRun<'_>], mut is_prepared: bool) -> bool {
        let work = &self.case.scenario.work;
        let asked = &work.tables[place];
        let limits = [asked.limits.as_slice(), &work.required].concat();
        let is_limited = !limits.is_empty() && asked.action == Action::Load;
        let wanted = match asked.repeat {
            Repeat::Once | Repeat::Search | Repeat::Ladders => 1,
            Repeat::Times(times, _) => times,
            Repeat::UntilSteady => 5,
        };
        let mut is_done = steps.len() >= wanted && steps.iter().all(|step| self.is_whole(step, asked));
        if asked.repeat == Repeat::UntilSteady && is_done {
            let iops = |step: &&StepRun<'_>| {
                figures::of(Figure::Iops, &step.seen().collect::<Vec<_>>(), step.span()).unwrap()
            };
            is_done = is_flat(&steps[steps.len() - 5..].iter().map(iops).collect::<Vec<_>>(), 0.25)
                || !self.is_calm;
            let written: usize =
                self.case.log.ios().filter(|io| io.kind == Kind::Write).map(|io| io.sectors.len()).sum();
            let fills = written as f64 / (self.case.scenario.size_kib * 2) as f64;
            is_done &= asked.number("min_fills").is_none_or(|least| fills >= least);
        }
        let settles = asked.end == End::Steady || asked.repeat == Repeat::UntilSteady;
        if settles
            && is_done
            && self.is_calm
            && let Some(last) = steps.last()
        {
            let has_missed = asked
                .rate()
                .is_some_and(|rate| asked.get("ios").is_none() && Self::share_missed(last, rate) > 0.015);
            self.add(has_missed, Weight::Gap, "it settled below its rate");
            if let (End::Steady, Some(rate), Some(rounds)) =
                (&asked.end, asked.rate(), figures::last_rounds(last, ROUND))
            {
                let is_short =
                    |ios: &Vec<&LoggedIo>| (ios.len() as f64 + 2.0) < 0.95 * rate * ROUND.as_secs();
                self.add(
                    rounds.iter().all(is_short),
                    Weight::Gap,
                    "its steady rounds were all below its rate",
                );
            }
            let is_all_blank = last.seen().count() > 100 && last.seen().all(|io| io.held == Held::Blank);
            self.add(
                is_all_blank && self.knows_of_holes(),
                Weight::Gap,
                "it settled on blocks that hold nothing",
            );
            self.add(asked.has_hopeless_hold(), Weight::Gap, "it settled under a hold that could not be met");
        }
        self.add(
            settles,
            if work.form == Form::Flags { Weight::Suspicion } else { Weight::Doubt },
            "it may not have settled",
        );
        // A dialled load takes the place of one from flags, and goes on with its verifying.
        let is_replaced =
            work.form == Form::Flags && !is_limited && self.case.scenario.has(ScriptEvent::is_dial);
        let is_owed = (is_limited || asked.asks_verdict()) && !is_replaced && work.has_end();
        self.add(is_owed && !is_done, Weight::Gap, &format!("table {place} did not run to its end"));
        self.add(
            is_limited && !is_prepared,
            Weight::Gap,
            &format!("table {place} rests on what was not done"),
        );
        let asks_health = work.tables.iter().any(|table| table.action == Action::Health);
        let is_timed_fill = asked.action == Action::Fill && matches!(asked.end, End::Time(_));
        self.add(
            asks_health && is_timed_fill && !is_done,
            Weight::Gap,
            "health needs a fill that ran out of time",
        );
        let next_rate = work.tables.get(place + 1).and_then(|next| next.get("rate"));
        let gives_peak = next_rate.is_some_and(|rate| rate.contains("% of"));
        is_prepared &= is_done || !(settles || gives_peak || asked.action == Action::Fill);
        if asked.repeat == Repeat::Search {
            self.weigh_search(steps, asked, place);
            return is_prepared;
        }
        if asked.repeat == Repeat::Ladders {
            self.weigh_ladders(steps, asked, &limits);
            return is_prepared;
        }
        if asked.more == INTEGRITY {
            let has_other_stamps = work
                .tables
                .iter()
                .any(|table| table.verifies() && table.changes_target() && !table.read_back);
            self.add(has_other_stamps, Weight::Doubt, "a region with stamps may not have had a whole pass");
            if let Some(step) = steps.last() {
                self.weigh_stamps(step.parts[step.parts.len() - 1]);
            }
        }
        for step in steps {
            if is_limited {
                self.weigh_limits(step, asked, &limits, is_done && is_prepared);
            }
            if asked.read_back {
                self.weigh_read_back(step, asked);
            }
        }
        is_prepared || matches!(asked.action, Action::Purge | Action::FreshFile)
    }

    fn weigh_health(&mut self) {
        let case = self.case;
        let mut planned = case.parts.iter().filter(|part| !part.is("dialled")).flat_map(|part| part.seen());
        self.add(!case.spec.has_smart, Weight::Gap, "it has no SMART");
        self.add(
            planned.any(|io| io.fault == Some(InjectedFault::MediaError)),
            Weight::Breach,
            "a media error",
        );
    }

    fn weigh_dialled(&mut self, step: &StepRun<'_>) {
        let mut limits = self.case.scenario.work.required.clone();
        self.add(true, Weight::Suspicion, "a dialled load may be more than the drive can carry");
        let has_trimmed = |part: &Part<'_>| part.seen().any(|io| io.kind == Kind::Trim && io.is_counted());
        let is_after_trims = self.case.parts[..step.parts[0].load.segment]
            .iter()
            .any(|part| part.is("dialled") && part.has_figures() && has_trimmed(part));
        let is_emptied = self.case.scenario.work.precondition.is_some()
            && is_after_trims
            && !step.parts.iter().any(|part| has_trimmed(part));
        self.add(
            is_emptied && !limits.is_empty() && step.span() >= Nanos::SECOND && step.seen().count() > 100,
            Weight::Gap,
            "trims undid the preconditioning",
        );
        limits.retain(|limit| limit.0 == Figure::MaxMs || step.span() >= Nanos::SECOND);
        self.weigh_figures(&limits, &step.seen().collect::<Vec<_>>(), step.span(), 0.03, Weight::Breach);
    }
}

pub fn check(case: &Case<'_>, steps: &[StepRun<'_>]) {
    let scenario = case.scenario;
    let work = &scenario.work;
    let is_calm = !scenario.has(|event| !event.is_harmless()) && work.duration.is_none() && work.has_end();
    let mut scales = Scales { case, weighed: Vec::new(), is_calm };
    scales.add(!is_calm, Weight::Doubt, "it was disturbed");
    scales.add(
        scenario.changes_fail && (work.cache_off || work.sets_power_state()),
        Weight::Doubt,
        "a setting was refused",
    );
    scales.add(
        scenario.has(ScriptEvent::is_limit) && case.spec.temper != Temper::Even,
        Weight::Suspicion,
        "the operator's limit holds each step to its rate, on a drive that slows",
    );
    scales.add(work.precondition.is_some(), Weight::Doubt, "its preconditioning may not have settled");
    let had_cache_on = |part: &Part<'_>| !part.is("dialled") && part.seen().any(|io| io.is_cache_on);
    let has_limits = !work.required.is_empty() || work.tables.iter().any(|table| !table.limits.is_empty());
    scales.add(
        work.cache_off && case.parts.iter().any(had_cache_on),
        if has_limits { Weight::Gap } else { Weight::Doubt },
        "the cache was on",
    );
    scales.add(
        work.cache_off && case.spec.is_foreign,
        Weight::Doubt,
        "its cache may not be its run's to turn off",
    );
    let has_rest = scenario
        .has(|event| matches!(event, ScriptEvent::Kill(_) | ScriptEvent::Command(_, Command::TogglePause)));
    scales.add(
        has_rest && work.tables.iter().any(Asked::changes_target),
        Weight::Doubt,
        "a rest may have helped its writes",
    );
    scales.weigh_drive();
    let mut is_prepared = true;
    for (place, asked) in work.tables.iter().enumerate() {
        if asked.action == Action::Health {
            scales.weigh_health();
        } else {
            let own: Vec<&StepRun<'_>> = steps.iter().filter(|step| step.table == Some(place)).collect();
            is_prepared = scales.weigh_table(place, &own, is_prepared);
        }
    }
    for step in steps.iter().filter(|step| step.is("dialled")) {
        scales.weigh_dialled(step);
    }

    let verdict = case.summary["verdict"].as_str().unwrap_or("none");
    let is_asked = !work.required.is_empty() || work.tables.iter().any(Asked::asks_verdict);
    let is_deserved = match verdict {
        "fail" => scales.has(&[Weight::Suspicion, Weight::Breach, Weight::Proof]),
        _ if scales.has(&[Weight::Proof]) => false,
        "pass" => !scales.has(&[Weight::Gap, Weight::Breach]),
        "not_judged" => !scales.weighed.is_empty(),
        // An operator who turns verifying off before any has run has taken the question back.
        _ => !is_asked || (work.required.is_empty() && scenario.has(ScriptEvent::is_dial) && !work.has_end()),
    };
    scales.weighed.dedup();
    assert!(
        is_deserved,
        "the verdict is {verdict}, in spite of {:?}\n{:#}",
        scales.weighed, case.summary["findings"]
    );
}
