//! Latency against load, and its distribution.

use super::{Axis, Chart, ChartNote, ColorRole, Series, SeriesStyle, reach};
use crate::load::Stream;
use crate::record::SegmentKind;
use crate::stats::{Histogram, KNEE_SHARE, Knee, Metric, Totals};
use crate::timeline::{SegmentHistory, TargetHistory};
use crate::units::scale::Scale;
use crate::units::{Nanos, show};

/// The steps of one shape of load, each depth or rate once, as it last ran.
pub struct LoadCurve<'a> {
    pub shape: String,
    pub steps: Vec<&'a SegmentHistory>,
}

impl<'a> LoadCurve<'a> {
    /// The one that ran last comes last.
    pub fn all(history: &'a TargetHistory) -> Vec<Self> {
        let mut curves: Vec<Self> = Vec::new();

        for step in history.measured().rev().filter(|step| {
            step.segment.action == SegmentKind::Load && step.totals.iops() > 0.0 && !step.prepares()
        }) {
            // A dial that was only passing through says little.
            if step.segment.place.is_none() && step.totals.span < Nanos::millis(400) {
                continue;
            }
            let shape = step.segment.streams.iter().map(Stream::shape).collect::<Vec<_>>().join(" + ");
            let shape = crate::load::in_power_state(shape, step.segment.power_state);
            match curves.iter_mut().find(|curve| curve.shape == shape) {
                Some(curve)
                    if curve.steps.iter().any(|known| Self::push_of(known) == Self::push_of(step)) => {}
                Some(curve) => curve.steps.push(step),
                None => curves.push(Self { shape, steps: vec![step] }),
            }
        }
        for curve in &mut curves {
            curve.steps.sort_by_key(|step| Self::push_of(step));
        }
        curves.reverse();
        curves
    }

    /// How hard a step pushes: rates first, then depths.
    fn push_of(step: &SegmentHistory) -> (bool, u64) {
        step.rate_iops().map_or((true, step.depth().into()), |rate| (false, (rate * 1e3) as u64))
    }

    pub fn name_of(step: &SegmentHistory) -> String {
        step.rate_iops()
            .map_or(format!("QD {}", step.depth()), |rate| format!("at {}", show::round_count(rate)))
    }

    /// The steps that have no rate.
    fn depths(&self) -> Vec<&'a SegmentHistory> {
        self.steps.iter().copied().filter(|step| step.rate_iops().is_none()).collect()
    }

    /// The lowest depth within 95% of the peak, once a deeper one has shown that there is no more to be had.
    pub fn knee(&self) -> Option<&'a SegmentHistory> {
        let knee = Knee::of(&self.depths(), KNEE_SHARE, |step| (step.depth(), step.totals.iops()))?;
        (!knee.still_rising).then_some(knee.point)
    }

    /// `QD 32, 318k IOPS`.
    pub fn describe_knee(&self) -> Option<String> {
        self.knee().map(|step| format!("QD {}, {} IOPS", step.depth(), show::count(step.totals.iops())))
    }

    /// Rates and depths are joined apart.
    pub fn series(&self, name: &str, metric: Metric, ink: ColorRole, mark: char) -> Series {
        let dot = |step: &&SegmentHistory| {
            Some(super::SeriesPoint::at(step.totals.iops(), metric.of(&step.totals)? * 1e3))
        };
        let runs = self
            .steps
            .chunk_by(|a, b| a.rate_iops().is_some() == b.rate_iops().is_some())
            .map(|run| run.iter().filter_map(dot).collect());
        Series { name: name.into(), ink, shape: SeriesStyle::Marked(mark), runs: runs.collect() }
    }

    /// IOPS against depth, where the knee is the bend. Each depth gets an equal share of the axis.
    pub fn by_depth(&self, steps: usize) -> Chart {
        let depths = self.depths();
        let points = (0..).zip(&depths).map(|(place, step)| (f64::from(place), step.totals.iops()));
        let series = vec![Series::new("IOPS", ColorRole::Read, SeriesStyle::Marked('●'), points)];
        let places = (0..depths.len()).map(|place| place as f64).collect();
        let x = Axis::new(Scale::exact(-0.3, depths.len() as f64 - 0.7, places), |place| {
            depths[place as usize].depth().to_string()
        });
        let knee =
            self.knee().and_then(|knee| depths.iter().position(|step| step.segment.id == knee.segment.id));
        let note = |place| ChartNote { x: place as f64, y: None, text: "knee".into(), ink: ColorRole::Good };
        Chart {
            x,
            y: Axis::from_zero(reach(&series), steps, show::round_count),
            series,
            notes: knee.map(note).into_iter().collect(),
        }
    }

    pub fn chart(&self, steps: usize) -> Chart {
        let lines = [
            ("p99.9", Metric::P99_9, ColorRole::FarTail, '▲'),
            ("p99", Metric::P99, ColorRole::Tail, '■'),
            ("p50", Metric::P50, ColorRole::Median, '●'),
        ];
        let knee = self.knee();
        let note = |step: &&SegmentHistory| {
            let is_knee = knee.is_some_and(|knee| knee.segment.id == step.segment.id);
            let (text, ink) = if is_knee {
                (format!("knee: {}", Self::name_of(step)), ColorRole::Good)
            } else {
                (Self::name_of(step), ColorRole::Faint)
            };
            ChartNote {
                x: step.totals.iops(),
                y: if is_knee { None } else { Metric::P50.of(&step.totals).map(|us| us * 1e3) },
                text,
                ink,
            }
        };
        let mut notes: Vec<ChartNote> = self.steps.iter().map(note).collect();
        notes.sort_by_key(|note| note.y.is_some());
        against_iops(
            lines.map(|(name, metric, ink, mark)| self.series(name, metric, ink, mark)).into(),
            notes,
            steps,
        )
    }
}

pub fn against_iops(series: Vec<Series>, notes: Vec<ChartNote>, steps: usize) -> Chart {
    let x = Axis::from_zero(series.iter().flat_map(Series::dots).map(|dot| dot.x), steps, show::round_count);
    Chart { x, y: Axis::latency(reach(&series)), series, notes }
}

/// Reads and writes as histograms with a logarithmic count, under their cumulative curve in nines.
pub fn distribution(totals: &Totals, bins: usize) -> Chart {
    const NINES: f64 = 5.0;
    let all = totals.all();
    let bins = bins.max(2);
    let both = all.combined().latency;
    let x = Axis::latency(both.min_ns().into_iter().chain(both.max_ns()));
    // The axis belongs to the cumulative curve. The bars only show shape, with the tallest near the top.
    let bars = |name: &str, ink, histogram: &Histogram| {
        let mut counts = vec![0.0; bins];
        for (low, high, count) in histogram.buckets() {
            let [first, last] =
                [low, high - 1].map(|ns| ((x.scale.place(ns as f64) * bins as f64) as usize).min(bins - 1));
            for bin in &mut counts[first..=last] {
                *bin += count as f64 / (last - first + 1) as f64;
            }
        }
        (name.to_owned(), ink, counts)
    };
    let sides = [
        bars("reads", ColorRole::Read, &all.operations.read.latency),
        bars("writes", ColorRole::Write, &all.operations.write.latency),
    ];
    let tallest =
        sides.iter().flat_map(|(_, _, counts)| counts).fold(1.0, |tallest: f64, count| tallest.max(*count));
    let mut series: Vec<Series> = Vec::new();
    for (name, ink, counts) in
        sides.into_iter().filter(|(_, _, counts)| counts.iter().any(|count| *count > 0.0))
    {
        let height = |count: f64| (count + 1.0).ln() / (tallest + 1.0).ln() * NINES * 0.9;
        let dots: Vec<_> = counts
            .iter()
            .enumerate()
            .map(|(bin, count)| {
                super::SeriesPoint::at(x.scale.value((bin as f64 + 0.5) / bins as f64), height(*count))
            })
            .collect();
        let runs = dots.split(|dot| dot.y == 0.0).filter(|run| !run.is_empty()).map(Vec::from).collect();
        series.push(Series {
            name,
            ink,
            shape: if series.is_empty() { SeriesStyle::Area } else { SeriesStyle::Line },
            runs,
        });
    }
    let mut left = both.count();
    let cumulative = both.buckets().map(|(_, high, count)| {
        left -= count.min(left);
        (high as f64, (both.count() as f64 / (left as f64).max(1.0)).log10().min(NINES))
    });
    series.push(Series::new(
        "cumulative",
        ColorRole::Plain,
        SeriesStyle::Line,
        both.min_ns().map(|least| (least, 0.0)).into_iter().chain(cumulative),
    ));
    let labels = ["0%", "90%", "99%", "99.9%", "99.99%", "99.999"];
    Chart {
        x,
        y: Axis::new(Scale::linear(0.0, NINES, 5), |nines| labels[(nines as usize).min(5)].into()),
        series,
        notes: Vec::new(),
    }
}
