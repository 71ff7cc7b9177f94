//! A search for the highest load that passes.

use super::Step;
use crate::record::{Finding, Table};
use crate::units::{Percent, Rate, show};

/// A value that was tried, and why it failed if it did.
pub type Trial = (u64, Option<String>);

#[derive(Clone, Copy, Debug)]
pub struct Search {
    pub dial: SearchDial,
    pub from: u64,
    /// Found when the plan is fitted, if the author gave none.
    pub to: Option<u64>,
    pub within: Percent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchDial {
    Rate,
    Qd,
    Scale,
}

fn highest_passed(trials: &[Trial]) -> Option<u64> {
    trials.iter().filter(|(_, failure)| failure.is_none()).map(|(value, _)| *value).max()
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
        for stream in &mut trial.streams {
            match self.dial {
                SearchDial::Rate => stream.rate = Some(Rate::Iops(value as f64)),
                SearchDial::Qd => {
                    (stream.qd, stream.threads) = (Some(value as u32), stream.threads.min(value as u32))
                }
                SearchDial::Scale => stream.rate = stream.rate.map(|rate| rate.scaled(value as f64)),
            }
        }
        let (dial, shown) = self.shown(value);
        trial.sweep = vec![(dial.into(), shown)];
        trial
    }

    /// Doubles until one fails, then halves the gap.
    pub fn next(&self, trials: &[Trial]) -> Option<u64> {
        let passed = highest_passed(trials);
        let failed = trials.iter().filter(|(_, failure)| failure.is_some()).map(|(value, _)| *value).min();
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

    pub fn finding(&self, trials: &[Trial]) -> Finding {
        let best = highest_passed(trials);
        let (dial, tried) = (self.shown(1).0, show::plural(trials.len() as u64, "trial"));
        let message = match best {
            Some(best) if Some(best) == self.to => {
                format!("{} passes, and is the end of the search ({tried})", self.shown(best).1)
            }
            Some(best) => format!("the highest load that passes is {} ({tried})", self.shown(best).1),
            None => format!("no load passed ({tried})"),
        };
        let mut table = Table::new([dial, "result"]);
        table.rows.extend(trials.iter().map(|(value, failure)| {
            vec![
                self.shown(*value).1,
                failure.as_ref().map_or("passed".into(), |why| format!("failed: {why}")),
            ]
        }));
        Finding { table: Some(table), ..Finding::new("search", message) }
            .judged(best.is_some())
            .with("dial", dial)
            .with("value", best)
    }
}
