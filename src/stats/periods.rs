//! A step's figures, cut into periods of one length from its own beginning.

use super::Totals;
use crate::units::Nanos;
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Period {
    pub totals: Totals,
    /// The streams that began after it did, or came to their own end before it did.
    pub absent_streams: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Periods {
    pub length: Nanos,
    /// Once it is closed, the whole periods only.
    pub whole: Vec<Period>,
    /// What came after the last whole period, such as the I/Os in flight at the end, together with that period.
    /// Alone it could be too short to judge.
    pub ending: Option<Period>,
    /// Time in which the step only waited for its I/Os at a pause, with those I/Os. It is judged with the ending.
    #[serde(default)]
    pub waits: Totals,
    /// For a stream that began or ended within a period, that part together with its nearest whole period.
    #[serde(skip)]
    pub edges: Vec<(usize, Totals)>,
    /// All that comes later than this many periods is counted as one.
    limit: usize,
    /// The first period that has been added to since [`Periods::take_changed`].
    #[serde(skip)]
    changed_from: Option<usize>,
}

impl Periods {
    /// For a step that is to last `duration`.
    pub fn new(length: Nanos, duration: Nanos) -> Self {
        Self {
            length,
            whole: Vec::new(),
            ending: None,
            waits: Totals::default(),
            edges: Vec::new(),
            limit: (duration.0 / length.0) as usize,
            changed_from: None,
        }
    }

    /// The period that holds an instant, counted from the beginning of the step.
    pub fn at(&mut self, elapsed: Nanos) -> &mut Totals {
        let index = ((elapsed.0 / self.length.0) as usize).min(self.limit);
        if self.whole.len() <= index {
            // Periods come in order, so the last is now as good as final.
            if let Some(last) = self.whole.last_mut() {
                last.totals.compact();
            }
            self.whole.resize_with(index + 1, Period::default);
        }
        self.changed_from = Some(self.changed_from.map_or(index, |first| first.min(index)));
        &mut self.whole[index].totals
    }

    pub fn take_changed(&mut self) -> impl Iterator<Item = (usize, &Period)> {
        let first = self.changed_from.take().unwrap_or(self.whole.len());
        self.whole.iter().enumerate().skip(first)
    }

    /// The same series without its periods' figures.
    pub fn emptied(&self) -> Self {
        Self { whole: Vec::new(), ending: None, waits: self.waits.clone(), edges: Vec::new(), ..*self }
    }

    /// Adds another segment of the same step.
    pub fn merge(&mut self, other: &Self) {
        self.waits.merge(&other.waits);
        self.whole.resize_with(self.whole.len().max(other.whole.len()), Period::default);
        for (period, more) in self.whole.iter_mut().zip(&other.whole) {
            period.totals.merge(&more.totals);
        }
    }

    /// For a step that was to last `duration`. `stream_times` say when each stream ran, without the waits.
    pub fn close(&mut self, of_step: &Totals, duration: Nanos, stream_times: &[Range<Nanos>]) {
        let span = of_step.span - self.waits.span;
        let absent_from = |start: Nanos, end: Nanos| {
            let is_absent =
                |index: &usize| stream_times[*index].start > start || stream_times[*index].end < end;
            (0..stream_times.len()).filter(is_absent).collect()
        };
        let count = (span.min(duration).0 / self.length.0) as usize;
        self.whole.resize_with(self.whole.len().max(count), Period::default);
        let later = self.whole.split_off(count);
        for (number, period) in (1..).zip(&mut self.whole) {
            period.totals.span = self.length;
            period.totals.compact();
            let end = Nanos(self.length.0 * number);
            period.absent_streams = absent_from(end - self.length, end);
        }
        for (stream, time) in stream_times.iter().enumerate() {
            self.add_edges(stream, time.start..time.end.min(span), &later, time.end < span);
        }
        let Some(mut totals) = self.whole.last().map(|last| last.totals.clone()) else { return };
        for part in &later {
            totals.merge(&part.totals);
        }
        totals.span = span - Nanos(self.length.0 * (count as u64 - 1));
        let absent_streams = absent_from(span - totals.span, span);
        totals.merge(&self.waits);
        for (place, (stream, time)) in of_step.streams.iter().zip(stream_times).enumerate() {
            // After its delay, a stream that ran to the end was absent only while others dragged on.
            totals.stream_mut(place).absent = stream.absent - time.start;
        }
        self.ending = Some(Period { absent_streams, totals });
    }

    /// `later` follow the whole periods. A stream that ends early is not in the ending, so its last edge has its waits.
    fn add_edges(&mut self, stream: usize, time: Range<Nanos>, later: &[Period], ends_early: bool) {
        let is_present = |period: &Period| !period.absent_streams.contains(&stream);
        let (Some(first), Some(last)) =
            (self.whole.iter().position(is_present), self.whole.iter().rposition(is_present))
        else {
            return;
        };
        let start_of = |period: usize| Nanos(self.length.0 * period as u64);
        let own_totals = |periods: Range<usize>, span: Nanos| {
            let mut totals = Totals::default();
            for period in self.whole.iter().chain(later).take(periods.end).skip(periods.start) {
                totals.merge(&period.totals);
            }
            totals.span = span;
            totals.stream_mut(stream).absent = Nanos::ZERO;
            totals
        };
        if time.start < start_of(first) {
            self.edges.push((stream, own_totals(0..first + 1, start_of(first + 1) - time.start)));
        }
        let has_waits = ends_early && self.waits.span > Nanos::ZERO;
        if time.end > start_of(last + 1) || has_waits {
            let mut tail = own_totals(last..usize::MAX, time.end - start_of(last));
            if has_waits {
                tail.merge(&self.waits);
            }
            self.edges.push((stream, tail));
        }
    }
}
