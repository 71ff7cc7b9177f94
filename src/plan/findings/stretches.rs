//! The parts of a step over which its limits must hold: its periods, all of it, and its steady stretches.

use super::StepResult;
use crate::figures::{MissedLoad, Shortfall};
use crate::load::Stream;
use crate::record::SegmentKind;
use crate::stats::{Period, Totals};
use crate::units::Nanos;

pub struct Stretch<'a> {
    pub name: String,
    pub totals: &'a Totals,
    /// The streams that did not run through all of it.
    pub absent_streams: &'a [usize],
    /// The one that it is cut to fit, if it is.
    pub only_stream: Option<usize>,
    kind: StretchKind,
}

#[derive(Clone, Copy, PartialEq)]
enum StretchKind {
    Period,
    /// A part of one, with the whole one beside it.
    Edge,
    /// All of the step, or its steady stretch.
    Step,
}

impl Stretch<'_> {
    pub fn is_period(&self) -> bool {
        self.kind == StretchKind::Period
    }

    /// A step's own is among its conditions.
    pub fn missed_load(&self, streams: &[Stream]) -> Option<MissedLoad> {
        if self.kind == StretchKind::Step {
            return None;
        }
        MissedLoad::first_of(streams, |place| {
            if self.only_stream.is_some_and(|only| only != place) {
                return None;
            }
            Shortfall::of(&streams[place], self.totals, place)
        })
    }
}

pub fn stretches_of(result: &StepResult, every: Option<Nanos>) -> Vec<Stretch<'_>> {
    let mut stretches = Vec::new();
    if let Some(series) = result.periods.iter().find(|series| Some(series.length) == every) {
        let unit = if series.length == Nanos::secs(3600) { "hour" } else { "period" };
        for (number, Period { totals, absent_streams }) in (1..).zip(&series.whole) {
            let name = format!("{unit} {number}");
            stretches.push(Stretch {
                name,
                totals,
                absent_streams,
                only_stream: None,
                kind: StretchKind::Period,
            });
        }
        if let Some(Period { totals, absent_streams }) = &series.ending {
            let name = format!("the last {unit}, to the end of the step");
            stretches.push(Stretch {
                name,
                totals,
                absent_streams,
                only_stream: None,
                kind: StretchKind::Edge,
            });
        }
        for (stream, totals) in &series.edges {
            let name = format!(
                "the {unit} in which \"{}\" began or ended, with the one beside it",
                result.step.streams[*stream].name
            );
            stretches.push(Stretch {
                name,
                totals,
                absent_streams: &[],
                only_stream: Some(*stream),
                kind: StretchKind::Edge,
            });
        }
    }
    let of_all_streams = |name, totals| Stretch {
        name,
        totals,
        absent_streams: &[],
        only_stream: None,
        kind: StretchKind::Step,
    };
    stretches.push(of_all_streams(result.step.name(), &result.figures.totals));
    // Its time before the cliff must not carry a step whose steady figures fall short.
    if result.step.action != SegmentKind::Fill {
        for steady in &result.stretches {
            stretches.push(of_all_streams(format!("{}, once steady", result.step.name()), &steady.totals));
        }
    }
    stretches
}
