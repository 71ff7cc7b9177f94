//! What stands for a load that was run once or several times.

use super::{MissedLoad, StepFigures};
use crate::load::Metric;
use crate::record::Quote;
use crate::stats::Totals;
use crate::steady::WINDOW;
use crate::units::scale;

#[derive(Clone)]
pub struct LoadFigures<'a> {
    /// The steps that stand for it.
    pub counted: Vec<&'a StepFigures>,
    /// Their quoted figures together: of one stream over its own time, or of all.
    pub totals: Totals,
    /// The same for each repeat that shows its scatter.
    pub repeats: Vec<Totals>,
}

impl<'a> LoadFigures<'a> {
    /// `steps` are its repeats, in order. One that was cut short counts only if all were.
    pub fn of(mut steps: Vec<&'a StepFigures>, quote: Quote, stream: Option<usize>) -> Self {
        if steps.iter().any(|step| !step.is_cut_short()) {
            steps.retain(|step| !step.is_cut_short());
        }
        if quote == Quote::Window {
            steps.drain(..steps.len().saturating_sub(WINDOW));
        }
        let quoted = |step: &StepFigures| match stream {
            Some(place) => step.quoted().over_own_time(place),
            None => step.quoted().clone(),
        };
        let whole_repeats = steps.iter().filter(|step| step.is_repeat() && !step.is_cut_short());
        let repeats = whole_repeats.map(|step| quoted(step)).collect();
        if quote == Quote::Best {
            let best = steps.iter().max_by(|a, b| a.quoted().iops().total_cmp(&b.quoted().iops()));
            steps = best.into_iter().copied().collect();
        }
        let mut totals = Totals::default();
        for step in &steps {
            totals.merge(&quoted(step));
        }
        Self { counted: steps, totals, repeats }
    }

    pub fn is_cut_short(&self) -> bool {
        self.counted.iter().any(|step| step.is_cut_short())
    }

    /// Whether its figures may not be set against another run's.
    pub fn is_unreliable(&self) -> bool {
        self.is_cut_short() || self.counted.iter().any(|step| step.is_spoiled_by_host())
    }

    /// Whether its figures are those of a steady stretch.
    pub fn has_settled(&self) -> bool {
        self.counted.iter().any(|step| step.settled().is_some())
    }

    pub fn missed_load(&self) -> Option<MissedLoad> {
        self.counted.iter().find_map(|step| step.missed_load())
    }

    /// The least and the greatest of its repeats, if it has several.
    pub fn range(&self, metric: Metric) -> Option<(f64, f64)> {
        let values: Vec<f64> = self.repeats.iter().map(|totals| metric.of(totals)).collect::<Option<_>>()?;
        if values.len() > 1 { scale::bounds(values) } else { None }
    }
}
