//! `--vs`: which figures really differ between two groups of runs.

use super::interval::{self, MOST_RUNS, Scatter};
use super::{Comparison, Groups, Subject};
use crate::figures::LoadFigures;
use crate::load::Metric;
use crate::record::{Table, Verdict};
use crate::units::{Percent, show};
use serde::Serialize;

/// The chance that like groups are called different in any figure at all.
pub(super) const RISK: f64 = 0.05;
/// What to ask for where nothing is known of the scatter.
const FIRST_RUNS: usize = 3;
/// The figures that are compared.
pub(super) const FIGURES: [Metric; 6] =
    [Metric::Iops, Metric::Mean, Metric::P99, Metric::P99_9, Metric::FlushP99, Metric::Watts];

/// The share within which one sample is known. A histogram's buckets are about 1% wide.
fn resolution(metric: Metric) -> f64 {
    if metric.percentile().is_some() || metric.needs_power() { 0.005 } else { 0.001 }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    Higher,
    Lower,
    Unclear,
}

/// One figure of one load, in the second group against the first.
pub struct Change {
    pub load: String,
    pub metric: Metric,
    pub(super) before: Scatter,
    pub(super) after: Scatter,
    /// `None` without two samples of each.
    pub interval_pct: Option<(f64, f64)>,
    /// For the smaller group, where it is unclear. `None` too where no number of runs within reason would tell.
    pub more_runs: Option<usize>,
    /// A gate's limit on it, and how it stood against that.
    pub gate: Option<(Percent, Verdict)>,
}

fn as_pct(ratio: f64) -> f64 {
    (ratio - 1.0) * 100.0
}

impl Change {
    /// `None` unless each group has the figure in all of its runs that were not cut short.
    pub(super) fn of(
        load: &str,
        metric: Metric,
        groups: [&[&LoadFigures<'_>]; 2],
        takes_repeats: bool,
    ) -> Option<Self> {
        let scatter = |group| Some(Scatter::of(&samples(group, takes_repeats, metric)?, resolution(metric)));
        let before = scatter(groups[0])?;
        let after = scatter(groups[1])?;
        Some(Self {
            load: load.into(),
            metric,
            before,
            after,
            interval_pct: None,
            more_runs: None,
            gate: None,
        })
    }

    pub fn means(&self) -> [f64; 2] {
        [self.before.geometric_mean(), self.after.geometric_mean()]
    }

    pub fn samples(&self) -> [usize; 2] {
        [self.before.count, self.after.count]
    }

    pub fn pct(&self) -> f64 {
        let [before, after] = self.means();
        as_pct(after / before)
    }

    pub fn direction(&self) -> Direction {
        match self.interval_pct {
            Some((low, _)) if low > 0.0 => Direction::Higher,
            Some((_, high)) if high < 0.0 => Direction::Lower,
            _ => Direction::Unclear,
        }
    }

    fn weigh(&mut self, risk: f64) {
        let interval = interval::ratio_interval(self.before, self.after, risk);
        self.interval_pct = interval.map(|(low, high)| (as_pct(low), as_pct(high)));
        let needed = match interval {
            None => Some(FIRST_RUNS),
            Some(_) if self.direction() == Direction::Unclear => {
                interval::samples_to_tell(self.before, self.after, risk)
            }
            Some(_) => None,
        };
        self.more_runs = needed.map(|needed| needed - self.before.count.min(self.after.count));
    }

    fn describe_interval(&self) -> String {
        const WIDEST_PCT: f64 = 900.0;
        if self.direction() == Direction::Unclear
            && self.interval_pct.is_some_and(|(_, high)| high > WIDEST_PCT)
        {
            return "too wide to say".into();
        }
        let end = |pct: f64| show::change(100.0, 100.0 + pct);
        show::or_unknown(self.interval_pct, |(low, high)| format!("{} to {}", end(low), end(high)))
    }

    fn describe_verdict(&self) -> String {
        let fewest = self.before.count.min(self.after.count);
        match (self.direction(), self.more_runs) {
            (Direction::Unclear, Some(more)) if self.interval_pct.is_none() => {
                format!(
                    "unclear: it needs at least {} in each group",
                    show::plural((fewest + more) as u64, "run")
                )
            }
            (Direction::Unclear, Some(more)) => {
                format!("unclear: {} would tell", show::plural(more as u64, "more run"))
            }
            (Direction::Unclear, None) => format!("unclear: too small to tell in {MOST_RUNS} runs"),
            (direction, _) => <&str>::from(direction).into(),
        }
    }
}

/// Each gets a share of the risk, or else a long table would nearly always hold a false difference.
fn weigh_together(changes: &mut [Change]) {
    let risk = RISK / changes.len().max(1) as f64;
    for change in changes {
        change.weigh(risk);
    }
}

pub struct Changes {
    pub list: Vec<Change>,
    pub groups: Groups,
    /// How many subjects each group has.
    sizes: [usize; 2],
    /// A group is all from one session, so it cannot show what changes between sessions.
    has_lone_session: bool,
    has_repeats: bool,
}

/// Whole runs; or where each group is one run, its repeats. Seconds of one run are no samples, as each follows the last.
fn samples(group: &[&LoadFigures<'_>], takes_repeats: bool, metric: Metric) -> Option<Vec<f64>> {
    let mut samples = Vec::new();
    for runs in group.iter().filter(|runs| !runs.is_unreliable()) {
        let own = if takes_repeats && runs.repeats.len() > 1 {
            &runs.repeats[..]
        } else {
            std::slice::from_ref(&runs.totals)
        };
        for totals in own {
            samples.push(metric.measured_in(totals).filter(|value| *value > 0.0)?);
        }
    }
    (!samples.is_empty()).then_some(samples)
}

impl Changes {
    pub fn of(comparison: &Comparison<'_>, groups: Groups) -> Self {
        let takes_repeats = comparison.subjects.len() == 2;
        let mut list = Vec::new();
        for row in &comparison.rows {
            let (first, second) = row.runs.split_at(groups.in_first);
            let [before, after] = [first, second].map(|group| Vec::from_iter(group.iter().flatten()));
            for metric in FIGURES {
                list.extend(Change::of(&row.load, metric, [&before, &after], takes_repeats));
            }
        }
        Self::weighed(list, comparison, groups)
    }

    pub(super) fn weighed(mut list: Vec<Change>, comparison: &Comparison<'_>, groups: Groups) -> Self {
        weigh_together(&mut list);
        let (first, second) = comparison.subjects.split_at(groups.in_first);
        let is_one_session =
            |group: &[Subject<'_>]| group.iter().all(|each| std::ptr::eq(each.timeline, group[0].timeline));
        Self {
            sizes: [first.len(), second.len()],
            has_lone_session: is_one_session(first) || is_one_session(second),
            has_repeats: comparison.subjects.len() == 2
                && list.iter().any(|change| change.interval_pct.is_some()),
            list,
            groups,
        }
    }

    /// Largest first.
    pub fn real(&self) -> Vec<&Change> {
        let mut real: Vec<&Change> =
            self.list.iter().filter(|change| change.direction() != Direction::Unclear).collect();
        let size = |change: &Change| (1.0 + change.pct() / 100.0).ln().abs();
        real.sort_by(|a, b| size(b).total_cmp(&size(a)));
        real
    }

    /// The answer, in a sentence.
    pub fn describe(&self) -> String {
        let [first, second] = &self.groups.names;
        let real = self.real();
        if let Some(largest) = real.first() {
            return format!(
                "{second} differs from {first} in {} of {}; most in {} of {}, by {} ({})",
                real.len(),
                show::plural(self.list.len() as u64, "figure"),
                largest.metric.title(),
                largest.load,
                show::change(100.0, 100.0 + largest.pct()),
                largest.describe_interval()
            );
        }
        if self.list.is_empty() {
            return "nothing can be compared, since the groups ran no load in common to its end".into();
        }
        let weighed: Vec<&Change> = self.list.iter().filter(|change| change.interval_pct.is_some()).collect();
        if weighed.is_empty() {
            return format!(
                "it cannot be told whether {second} differs from {first}, since one run has no scatter; make {FIRST_RUNS} of each"
            );
        }
        match weighed.iter().filter_map(|change| change.more_runs).min() {
            Some(more) => format!(
                "no difference between {second} and {first} can be told from noise; {} of each would tell whether the clearest is real",
                show::plural(more as u64, "more run")
            ),
            None => format!("no difference between {second} and {first} can be told from noise"),
        }
    }

    /// What the intervals rest on.
    pub fn describe_method(&self) -> String {
        let [first, second] = self.sizes.map(|size| show::plural(size as u64, "run"));
        let mut words = if self.has_repeats {
            "The samples are the repeats within one run of each.".to_owned()
        } else {
            let [a, b] = &self.groups.names;
            format!("The samples are whole runs: {first} in {a}, and {second} in {b}.")
        };
        words += " The intervals hold together at 95%.";
        if self.has_lone_session && self.list.iter().any(|change| change.interval_pct.is_some()) {
            words += " One session cannot show what changes from one session to the next, so they may be too narrow.";
        }
        words
    }

    /// Under a gate, its limit and its verdict take the place of the interval.
    pub fn table(&self, changes: &[&Change]) -> Table {
        let [first, second] = &self.groups.names;
        let is_gated = self.list.iter().any(|change| change.gate.is_some());
        let mut table = Table::new(["load", "figure", first, second, "change"]);
        table.columns.extend(if is_gated {
            ["limit".into(), "verdict".into()]
        } else {
            ["interval".into(), format!("{second} is")]
        });
        let mut load = "";
        for change in changes {
            let [before, after] = change.means();
            let [bounds, verdict] = match change.gate {
                Some((limit, verdict)) => [limit.to_string(), verdict.word().into()],
                None if is_gated => Default::default(),
                None => [change.describe_interval(), change.describe_verdict()],
            };
            table.rows.push(vec![
                if load == change.load { String::new() } else { change.load.clone() },
                change.metric.title().into(),
                change.metric.show(before),
                change.metric.show(after),
                show::change(before, after),
                bounds,
                verdict,
            ]);
            load = &change.load;
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand_distr::{Distribution, Exp, Normal};
    use rand_xoshiro::Xoshiro256PlusPlus;
    use rand_xoshiro::rand_core::SeedableRng;

    #[test]
    fn a_whole_table_of_like_groups_shows_a_difference_at_most_one_time_in_twenty() {
        const TRIALS: usize = 600;
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for (runs, figures) in [(2, 4), (3, 4), (5, 4), (3, 12)] {
            let mut called_different = 0;
            for _ in 0..TRIALS {
                // Runs scatter a little, and now and then one is much slower.
                let mut group = || {
                    let run = |_| {
                        1e5 * (Normal::new(0.0, 0.02).unwrap().sample(&mut random)
                            - Exp::new(25.0f64).unwrap().sample(&mut random))
                        .exp()
                    };
                    Scatter::of(&(0..runs).map(run).collect::<Vec<f64>>(), 0.001)
                };
                let change = |_| Change {
                    load: String::new(),
                    metric: Metric::Iops,
                    before: group(),
                    after: group(),
                    interval_pct: None,
                    more_runs: None,
                    gate: None,
                };
                let mut table: Vec<Change> = (0..figures).map(change).collect();
                weigh_together(&mut table);
                called_different +=
                    usize::from(table.iter().any(|change| change.direction() != Direction::Unclear));
            }
            assert!(called_different * 20 <= TRIALS, "{runs} runs of {figures} figures: {called_different}");
        }
    }
}
