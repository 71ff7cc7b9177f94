//! A rate that is quoted as held, against the drive's log.

use super::{Case, Part, StepRun, TICK, figures, list};
use crate::marks::{self, Mark};
use crate::simulation::log::LoggedIo;
use crate::simulation::work::{Asked, AskedLimit, Figure};
use crate::units::Nanos;

/// The shortest time that shows a rate.
const PROOF: Nanos = Nanos::SECOND;
/// A latency is judged over a rest, and a breach may begin just after the last one.
const LONGEST_UNSEEN: Nanos = Nanos::secs(5);

/// The time between two turns of the rate.
struct Stretch {
    start: Nanos,
    end: Nanos,
    iops: f64,
}

fn quoted_iops(part: &Part<'_>) -> Option<f64> {
    list(&part.claim["streams"]).iter().find_map(|stream| stream["held_iops"].as_f64())
}

pub fn has_settled(step: &StepRun<'_>) -> bool {
    step.parts.iter().rfind(|part| part.span() > Nanos::ZERO).is_some_and(|part| quoted_iops(part).is_some())
}

fn stretches(part: &Part<'_>) -> Vec<Stretch> {
    let load = part.load;
    let rates = &load.rates[load.rates.len() - load.turned_at.len() - 1..];
    let times = [&[load.start], load.turned_at.as_slice(), &[load.start + part.issuing_time()]].concat();
    let stretch = |(pair, iops): (&[Nanos], &f64)| Stretch { start: pair[0], end: pair[1], iops: *iops };
    times.windows(2).zip(rates).map(stretch).collect()
}

struct HeldLoad<'a> {
    asked: &'a Asked,
    /// Each in order of completion.
    turned: Vec<&'a LoggedIo>,
    protected: Vec<&'a LoggedIo>,
}

fn between<'a>(ios: &'a [&'a LoggedIo], start: Nanos, end: Nanos) -> &'a [&'a LoggedIo] {
    let first_from = |time: Nanos| ios.partition_point(|io| io.completed < time);
    &ios[first_from(start)..first_from(end.max(start))]
}

impl<'a> HeldLoad<'a> {
    fn new(asked: &'a Asked, part: &'a Part<'a>) -> Self {
        let mut ios: Vec<&LoggedIo> = part.load.ios.iter().collect();
        ios.sort_by_key(|io| io.completed);
        let (side, main): (Vec<_>, Vec<_>) = ios.into_iter().partition(|io| io.is_side());
        let turned = if asked.side.is_some() { side } else { main.clone() };
        Self { asked, turned, protected: main }
    }

    /// How many I/Os that fell due were not done, beyond what chance explains.
    fn missing(&self, start: Nanos, end: Nanos, iops: f64) -> f64 {
        let due = iops * (end - start).as_secs();
        let by_chance = if self.asked.get("arrivals").is_some() { 4.0 * due.sqrt() } else { 0.0 };
        due - by_chance - between(&self.turned, start, end).len() as f64
    }

    /// `None` if the protected stream did nothing then.
    fn keeps_latency(&self, start: Nanos, end: Nanos) -> Option<bool> {
        let AskedLimit(figure, limit_ms) = self.asked.hold()?;
        Some(figures::of(figure, between(&self.protected, start, end), end - start)? <= limit_ms * 1.03)
    }

    /// The end of the last second in which it did this rate, with a latency that passes `is_enough`.
    fn last_shown(
        &self,
        stretches: &[Stretch],
        iops: f64,
        is_enough: fn(Option<bool>) -> bool,
    ) -> Option<Nanos> {
        for stretch in stretches.iter().rev().filter(|stretch| (stretch.iops / iops - 1.0).abs() < 0.011) {
            let mut end = stretch.end;
            while end >= stretch.start + PROOF {
                let start = end - PROOF;
                let is_carried = self.missing(start, end, stretch.iops) <= 0.03 * iops + 3.0;
                if is_carried && is_enough(self.keeps_latency(start, end)) {
                    return Some(end);
                }
                end = end - TICK.scaled(0.5);
            }
        }
        None
    }
}

/// Whether it came to this rate from a slightly higher one, tried a moment before.
fn was_bounded(stretches: &[Stretch], iops: f64) -> bool {
    for (index, rest) in stretches.iter().enumerate() {
        let just_before = &stretches[index.saturating_sub(3)..index];
        let is_just_over = |tried: &Stretch| tried.iops > rest.iops && tried.iops < rest.iops * 1.04;
        if (rest.iops / iops - 1.0).abs() < 1e-3 && just_before.iter().any(is_just_over) {
            return true;
        }
    }
    false
}

fn check_part(case: &Case<'_>, asked: &Asked, part: &Part<'_>, iops: f64) {
    let load = HeldLoad::new(asked, part);
    let stretches = stretches(part);
    let proved = load.last_shown(&stretches, iops, |keeps| keeps == Some(true));
    assert!(proved.is_some(), "no second bears out a hold at {iops} IOPS");
    let is_at_ceiling = asked.ceiling().is_some_and(|ceiling| iops > ceiling * 0.999);
    assert!(is_at_ceiling || was_bounded(&stretches, iops), "nothing shows that {iops} IOPS is the most");
    // What is missed while the host stands still says nothing of the drive.
    if case.scenario.stops_host() {
        return;
    }
    if let Some(AskedLimit(Figure::MaxMs, _)) = asked.hold()
        && let Some(last) = stretches.last().filter(|last| last.iops <= iops * 1.011)
    {
        // No trial begins until the I/Os from before it are in.
        let earlier = load.protected.iter().filter(|io| io.issued <= last.start);
        let start = earlier.map(|io| io.completed).fold(last.start, Nanos::max).min(last.end);
        let is_kept = load.keeps_latency(start + PROOF, last.end - TICK.scaled(2.0));
        assert_ne!(is_kept, Some(false), "an I/O broke the limit at the held {iops} IOPS");
    }
    // Once the protected stream has ended, only the rate is left to keep.
    let since = load.last_shown(&stretches, iops, |keeps| keeps != Some(false)).unwrap();
    let is_outgrown = |pair: &[Stretch]| {
        pair[0].start >= since && pair[0].iops > iops * 1.11 && pair[1].iops > pair[0].iops
    };
    assert!(!stretches.windows(2).any(is_outgrown), "a hold at {iops} IOPS has since kept far more");
    let last_io = load.turned.last().map_or(since, |io| io.completed);
    let mut unproved = Nanos::ZERO;
    let mut missing = 0.0;
    for stretch in stretches.iter().filter(|stretch| stretch.iops <= iops * 1.011) {
        let start = stretch.start.max(since);
        let end = stretch.end.min(last_io).max(start);
        unproved += end - start;
        missing += load.missing(start, end, stretch.iops);
    }
    assert!(unproved <= LONGEST_UNSEEN, "a hold at {iops} IOPS was not kept for its last {unproved}");
    assert!(missing <= iops * 0.5 + 3.0, "a hold at {iops} IOPS ended {missing} I/Os short");
    marks::hit(Mark::HeldRateChecked);
}

pub fn check(case: &Case<'_>, steps: &[StepRun<'_>]) {
    for step in steps {
        let Some(asked) = case.asked(step).filter(|asked| asked.hold().is_some()) else { continue };
        for part in &step.parts {
            if let Some(iops) = quoted_iops(part) {
                check_part(case, asked, part, iops);
            }
        }
    }
}
