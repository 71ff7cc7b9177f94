//! A search for the highest load that passes.

use super::Step;
use super::findings::{RESTED, StepResult, UNWRITTEN};
use crate::figures::DEPTH_REACHED;
use crate::marks::{self, Mark};
use crate::record::{Evidence, Finding, Found, Table, Verdict};
use crate::units::{Nanos, Percent, Rate, show};
use serde::{Deserialize, Serialize};

/// A value that was tried, and how it did.
#[derive(Clone, Debug)]
pub struct Trial {
    pub value: u64,
    pub evidence: Evidence,

    /// With the least speeds too, which do not turn the search back.
    of_all_limits: Evidence,
    /// The depth that it held, where nothing else was amiss but that this was well under its own.
    lower_depth: Option<f64>,
}

impl Trial {
    /// It passes if it holds its rates and meets its group's limits. Without a result, it was not measured.
    pub fn new(
        value: u64,
        result: Option<&StepResult>,
        of_limits: Evidence,
        of_all_limits: Evidence,
    ) -> Self {
        let Some(result) = result.filter(|result| !result.figures.is_cut_short()) else {
            marks::hit(Mark::TrialCutShort);
            return Self {
                value,
                evidence: Evidence::of_gap("it was cut short"),
                of_all_limits,
                lower_depth: None,
            };
        };
        let mut evidence = Evidence::default();
        match result.why_not_held() {
            Some(why)
                if result.figures.missed_load().is_some() && result.figures.may_have_missed_by_pauses() =>
            {
                evidence.gap(format!("{why}, which its pauses may explain"));
            }
            Some(why) => evidence.fail(why),
            None => evidence.met(),
        }
        evidence.add(of_limits);
        if result.may_owe_rate_to_rest() {
            evidence.gap(format!("its rate {RESTED}"));
        }
        if result.figures.has_read_unwritten() {
            evidence.gap(UNWRITTEN);
        }
        if let Some(stream) = result.figures.absent_stream() {
            evidence.gap(format!("it ended before \"{stream}\" had done any I/O"));
        }
        let stopped = result.figures.unseen.host_stopped;
        if stopped > Nanos::ZERO && evidence.reason().is_some() {
            evidence.doubt(format!("the host kept iodyno from running for {stopped}"));
        }
        Self { value, evidence, of_all_limits, lower_depth: None }
    }

    pub fn passed(&self) -> bool {
        self.evidence.verdict() == Verdict::Pass && self.lower_depth.is_none()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Search {
    pub dial: SearchDial,
    /// The place of the stream whose rate or depth it turns. A scale turns them all.
    pub stream: usize,
    pub from: u64,
    /// Found when the plan is fitted, if the author gave none.
    pub to: Option<u64>,
    #[serde(default)]
    pub has_given_end: bool,
    pub within: Percent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SearchDial {
    Rate,
    Qd,
    Scale,
}

/// The place of the highest that passed, of those whose value has not failed since.
pub fn best_of(trials: &[Trial]) -> Option<usize> {
    let still_stands = |place: &usize| {
        let own = &trials[*place];
        own.passed() && trials[*place..].iter().all(|later| later.passed() || later.value > own.value)
    };
    (0..trials.len()).filter(still_stands).max_by_key(|place| trials[*place].value)
}

fn lowest_miss(trials: &[Trial]) -> Option<&Trial> {
    trials.iter().filter(|trial| !trial.passed()).min_by_key(|trial| trial.value)
}

/// The best value, unless it was the last to be tried. The trials since may have changed the drive.
fn unconfirmed(trials: &[Trial]) -> Option<u64> {
    let best = best_of(trials)?;
    (best + 1 < trials.len()).then_some(trials[best].value)
}

impl Search {
    pub fn shown(&self, value: u64) -> (&'static str, String) {
        match self.dial {
            SearchDial::Rate => ("rate", Rate::Iops(value as f64).to_string()),
            SearchDial::Qd => ("qd", format!("QD {value}")),
            SearchDial::Scale => ("scale", format!("{value}x")),
        }
    }

    pub fn trial(&self, step: &Step, value: u64) -> Step {
        let mut trial = step.clone();
        for (place, stream) in trial.streams.iter_mut().enumerate() {
            match self.dial {
                SearchDial::Rate | SearchDial::Qd if place != self.stream => {}
                SearchDial::Rate => stream.rate = Some(Rate::Iops(value as f64)),
                SearchDial::Qd => {
                    stream.qd = Some(value as u32);
                    stream.threads = stream.threads.min(value as u32);
                }
                SearchDial::Scale => stream.scale(value as f64),
            }
        }
        let (dial, shown) = self.shown(value);
        trial.sweep = vec![(dial.into(), shown)];
        trial
    }

    /// The places of the streams that it drives harder.
    pub fn raised(&self, step: &Step) -> Vec<usize> {
        match self.dial {
            SearchDial::Rate | SearchDial::Qd => vec![self.stream],
            SearchDial::Scale => {
                (0..step.streams.len()).filter(|place| step.streams[*place].is_paced()).collect()
            }
        }
    }

    /// A depth that the load never held says nothing of the drive, and the search turns back from it.
    pub fn weigh_depth(&self, trial: &mut Trial, result: &StepResult) {
        let depth = result.figures.totals.over_own_time(self.stream).depth();
        let is_shallow =
            self.dial == SearchDial::Qd && trial.value > 1 && depth < trial.value as f64 * DEPTH_REACHED;
        if is_shallow && trial.passed() {
            trial.lower_depth = Some(depth);
        }
    }

    pub fn next(&self, trials: &[Trial]) -> Option<u64> {
        self.narrow(trials).or(unconfirmed(trials))
    }

    /// Doubles until one fails, then halves the gap.
    fn narrow(&self, trials: &[Trial]) -> Option<u64> {
        let passed = best_of(trials).map(|place| trials[place].value);
        let failed = lowest_miss(trials).map(|trial| trial.value);
        match (passed, failed) {
            (None, None) => Some(self.from),
            (Some(low), None) => Some((low * 2).min(self.to.unwrap_or(low))).filter(|next| *next > low),
            (low, Some(high)) => {
                let low = low.unwrap_or(0);
                (high.saturating_sub(low) as f64 > (high as f64 * self.within.fraction()).max(1.0))
                    .then_some(low.midpoint(high))
            }
        }
    }

    /// `lacking` is something that its trials rested on, and that was not so.
    pub fn finding(&self, trials: &[Trial], lacking: Option<&str>) -> Finding {
        let best_trial = best_of(trials).map(|place| &trials[place]);
        let best = best_trial.map(|trial| trial.value);
        let dial = self.shown(1).0;
        let mut table = Table::new([dial, "result"]);
        let mut evidence = Evidence::default();
        if self.next(trials).is_some() {
            evidence.gap("the search was cut short");
        }
        for trial in trials {
            let shown = self.shown(trial.value).1;
            let reason = trial.evidence.reason().unwrap_or_default();
            let result = match trial.evidence.verdict() {
                Verdict::Pass if let Some(depth) = trial.lower_depth => {
                    format!("not reached: the queue held {} I/Os", show::digits3(depth))
                }
                Verdict::Pass => "passed".into(),
                Verdict::Fail => format!("failed: {reason}"),
                Verdict::NotJudged => {
                    evidence.gap(format!("the trial at {shown} was not judged: {reason}"));
                    format!("not judged: {reason}")
                }
            };
            table.rows.push(vec![shown, result]);
        }
        let tried = show::plural(trials.len() as u64, "trial");
        let are_all_judged = trials.iter().all(|trial| trial.evidence.verdict() != Verdict::NotJudged);
        if let Some(trial) = best_trial {
            evidence.met();
            evidence.add(trial.of_all_limits.clone());
        } else if are_all_judged && self.next(trials).is_none() {
            evidence.fail("no load passed");
        }
        if let Some(why) = lacking {
            evidence.doubt(why);
        }
        let mut message = match best {
            Some(best) if evidence.verdict() == Verdict::Fail => {
                let reason = evidence.reason().unwrap_or_default();
                format!(
                    "even {}, the highest load within its other limits, is too slow ({tried}): {reason}",
                    self.shown(best).1
                )
            }
            Some(best) if Some(best) == self.to => {
                format!("at least {} passes: that is the end of the search ({tried})", self.shown(best).1)
            }
            Some(best) if lowest_miss(trials).is_some_and(|trial| trial.lower_depth.is_some()) => {
                format!(
                    "at least {} passes: the load never held a greater depth ({tried})",
                    self.shown(best).1
                )
            }
            Some(best) => format!("the highest load that passes is {} ({tried})", self.shown(best).1),
            None => format!("no load passed ({tried})"),
        };
        if evidence.verdict() == Verdict::NotJudged {
            message += &format!(", but {}", evidence.reason().unwrap_or_default());
        }
        Finding::new(Found::Search { dial: dial.into(), value: best }, message)
            .with_table(table)
            .judged(&evidence)
    }
}
