//! Pictures of what a test concluded: a limit in each period, and several drives' rounds.

use super::plot::{Along, Dot, Line, Plot};
use super::{Entrant, Picture, Stage, titled};
use crate::chart::ColorRole;
use crate::record::Finding;

fn findings_of<'a>(entrant: &Entrant<'a>) -> impl Iterator<Item = &'a Finding> {
    let block = entrant.block;
    entrant.subject.history.findings.iter().filter(move |finding| finding.block == block)
}

fn numbered(values: impl Iterator<Item = Option<f64>>) -> Vec<Dot> {
    let dot = |(number, value): (u32, Option<f64>)| Some(Dot::new(number.into(), number.to_string(), value?));
    (1..).zip(values).filter_map(dot).collect()
}

pub fn pictures(stage: &Stage<'_, '_>) -> Vec<Picture> {
    let mut plots = Vec::new();
    for entrant in stage.entrants {
        let line = |dots| Line { dots, ..stage.line(entrant, Line::nth(0, String::new(), ColorRole::Tail)) };
        for outcome in findings_of(entrant).flat_map(Finding::limits).filter(|each| each.periods.len() > 1) {
            let what = if outcome.metric.is_some() {
                outcome.name.clone()
            } else {
                format!("share of I/Os {}", outcome.name)
            };
            let title = titled(&format!("{what} in each period"), &outcome.stated);
            let mut plot = Plot::new(title, "period", Along::Names, outcome.metric);
            plot.limit = Some(outcome.limit);
            plot.add_to(&mut plots, line(numbered(outcome.periods.iter().copied())));
        }
        // One drive's rounds are drawn with their window.
        if !stage.is_of_several {
            continue;
        }
        for track in findings_of(entrant).flat_map(Finding::tracks) {
            let title = titled(&format!("{} in each round", track.metric.title()), &track.name);
            let plot = Plot::new(title, "round", Along::Names, Some(track.metric));
            plot.add_to(&mut plots, line(numbered(track.rounds.iter().copied().map(Some))));
        }
    }
    plots.into_iter().filter_map(|plot| plot.picture(stage.steps)).collect()
}
