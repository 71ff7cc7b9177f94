//! Targets side by side, from one session or several, matched by load.

use crate::chart::load::{LoadCurve, against_iops};
use crate::chart::{Chart, ColorRole};
use crate::load::{self, Geometry, Stream};
use crate::record::{SegmentKind, Table};
use crate::stats::{Metric, Totals};
use crate::steady::WINDOW;
use crate::timeline::{Followed, SegmentHistory, TargetHistory, Timeline, tables};
use crate::units::{Rate, show};
use std::collections::HashMap;

/// Durations further apart than this are flagged.
const DURATION_RATIO: f64 = 1.2;

pub struct ComparedTarget<'a> {
    pub letter: char,
    pub timeline: &'a Timeline,
    pub history: &'a TargetHistory,
}

impl ComparedTarget<'_> {
    fn name(&self) -> String {
        let info = &self.history.info;
        format!("{} {}", self.letter, if info.scratch { &info.path } else { &info.name })
    }
}

pub struct ComparedLoad {
    pub load: String,
    /// For each subject that ran it.
    totals: Vec<Option<Totals>>,
    threads: Vec<u32>,
    /// Some subject's figures are those of a steady stretch.
    has_stretch: bool,
}

impl ComparedLoad {
    pub fn values(&self, metric: Metric) -> Vec<Option<f64>> {
        self.totals.iter().map(|totals| metric.of(totals.as_ref()?)).collect()
    }
}

pub struct Comparison<'a> {
    pub subjects: Vec<ComparedTarget<'a>>,
    pub rows: Vec<ComparedLoad>,
    pub unlike: Vec<String>,
}

/// A stream without what makes no different load: how its offsets are dealt out, and a part that is the whole.
fn essence(stream: &Stream, geometry: &Geometry) -> Stream {
    let whole =
        stream.stride.is_none() && stream.region(geometry).is_ok_and(|region| region == geometry.region);
    let (offset, size) = if whole { (None, None) } else { (stream.offset, stream.size) };
    // Threads go too, since presets fit them to the host.
    let qd = stream.qd.or((stream.threads > 1).then(|| stream.depth()));
    Stream {
        qd,
        threads: 1,
        amount: None,
        slow: None,
        buffered: false,
        once: false,
        overlap: false,
        offset,
        size,
        ..stream.clone()
    }
}

/// The same for two loads that are the same, however their rates were spelled.
fn key(streams: &[Stream]) -> String {
    let settings =
        |stream: &Stream| Stream { rate: stream.most_iops().map(Rate::Iops), ..stream.clone() }.settings();
    format!("{:?}", streams.iter().map(settings).collect::<Vec<_>>())
}

fn preconditioning(history: &TargetHistory) -> String {
    let mut steps: Vec<String> = Vec::new();
    steps.extend(history.segments.iter().filter(|step| step.prepares()).map(
        |step| match step.segment.action {
            SegmentKind::Fill => format!(
                "fill x{:.0}",
                step.totals.sum(|tally| tally.operations.write.bytes) as f64
                    / history.info.region.len.max(1) as f64
            ),
            _ => step.segment.label.clone(),
        },
    ));
    steps.dedup();
    if steps.is_empty() { "none".into() } else { steps.join(", ") }
}

impl<'a> Comparison<'a> {
    pub fn of(timelines: &[&'a Timeline]) -> Self {
        let each = timelines
            .iter()
            .flat_map(|timeline| timeline.targets.iter().map(move |history| (*timeline, history)));
        let subjects: Vec<_> = each
            .enumerate()
            .map(|(index, (timeline, history))| ComparedTarget {
                letter: ColorRole::of_subject(index).1,
                timeline,
                history,
            })
            .collect();
        let mut rows = Vec::<ComparedLoad>::new();
        let mut places = HashMap::new();
        for (column, subject) in subjects.iter().enumerate() {
            let mut runs: Vec<(usize, &SegmentHistory, usize)> = Vec::new();
            for step in subject.history.measured().filter(|step| !step.prepares() && step.totals.span.0 > 0) {
                let geometry = subject.history.info.geometry();
                let alone: Vec<Stream> =
                    step.segment.streams.iter().map(|stream| essence(stream, &geometry)).collect();
                // Several streams have a row each, since a blend of their latencies would describe none of them.
                for place in 0..alone.len().max(1) {
                    let row =
                        *places.entry((key(&alone), step.segment.power_state, place)).or_insert(rows.len());
                    if row == rows.len() {
                        let load = match alone.as_slice() {
                            [] => step.title(),
                            [only] => only.describe(),
                            many => format!("{} in {}", many[place].name, step.title()),
                        };
                        let load = load::in_power_state(load, step.segment.power_state);
                        rows.push(ComparedLoad {
                            load,
                            totals: vec![None; subjects.len()],
                            threads: Vec::new(),
                            has_stretch: false,
                        });
                    }
                    runs.push((row, step, place));
                }
            }
            // A load that ran again and again counts by its last five, as the steady-state window does.
            let mut counts = vec![0; rows.len()];
            for (row, step, place) in runs.into_iter().rev() {
                counts[row] += 1;
                if counts[row] <= WINDOW {
                    rows[row].totals[column]
                        .get_or_insert_default()
                        .merge(&step.quoted().over_own_time(place));
                    rows[row].has_stretch |= step.settled().is_some();
                    rows[row].threads.push(step.segment.streams.iter().map(|stream| stream.threads).sum());
                }
            }
        }
        for row in rows.iter_mut().filter(|row| row.has_stretch) {
            row.load += ", once steady";
        }
        let mut comparison = Self { subjects, rows, unlike: Vec::new() };
        comparison.unlike = comparison.differences();
        comparison
    }

    fn differences(&self) -> Vec<String> {
        let differs = |what: &str, of: &dyn Fn(&ComparedTarget<'_>) -> String| {
            let values: Vec<String> = self.subjects.iter().map(of).collect();
            let listed: Vec<String> = self
                .subjects
                .iter()
                .zip(&values)
                .map(|(subject, value)| format!("{} {value}", subject.letter))
                .collect();
            values.iter().any(|value| *value != values[0]).then(|| format!("{what}: {}", listed.join("; ")))
        };
        let region = |subject: &ComparedTarget<'_>| match &subject.history.info {
            info if info.region.len == info.size_bytes.0
                && info.kind == crate::target::TargetKind::Device =>
            {
                "the whole device".into()
            }
            info => info.region.to_string(),
        };
        let uneven = |row: &&ComparedLoad| {
            if row.has_stretch {
                return false;
            }
            let spans =
                crate::units::scale::bounds(row.totals.iter().flatten().map(|totals| totals.span.as_secs()));
            spans.is_some_and(|(short, long)| long > short * DURATION_RATIO)
        };
        let durations = self.rows.iter().find(uneven).map(|row| {
            let each = self.subjects.iter().zip(&row.totals).filter_map(|(subject, totals)| {
                Some(format!("{} {}", subject.letter, totals.as_ref()?.span))
            });
            format!(
                "duration: {} ran for unlike times, as {}: {}",
                show::plural(self.rows.iter().filter(uneven).count() as u64, "load"),
                row.load,
                each.collect::<Vec<_>>().join("; ")
            )
        });
        let threads = self.rows.iter().find(|row| row.threads.iter().any(|count| *count != row.threads[0]));
        let shared = self.rows.iter().any(|row| row.totals.iter().flatten().count() > 1);
        [
            differs("region", &region),
            differs("preconditioning", &|subject| preconditioning(subject.history)),
            differs("steady state", &|subject| {
                let loads = || subject.history.measured().filter(|step| !step.prepares());
                let is_steady = loads().any(|step| step.stretch.is_some());
                let matters = self.rows.iter().any(|row| row.has_stretch);
                if is_steady || !matters {
                    "reached"
                } else {
                    "not reached, so its figures are over all its time"
                }
                .into()
            }),
            durations,
            differs("engine", &|subject| tables::engine(subject.timeline, subject.history)),
            threads.map(|row| {
                format!("threads: the same depth was spread over unlike numbers of them, as in {}", row.load)
            }),
            differs("shortening", &|subject| format!("{}x", show::trimmed(subject.timeline.info.shorten))),
            differs("host", &|subject| tables::host(subject.timeline)),
            differs("recording", &|subject| {
                if subject.timeline.outcome.is_some() { "complete" } else { "incomplete" }.into()
            }),
            (!shared).then(|| "load: no two of them ran the same one".into()),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    pub fn legend(&self) -> Table {
        let mut table = Table::new(["", "target", "run", "started"]);
        table.rows.extend(self.subjects.iter().map(|ComparedTarget { letter, timeline, history }| {
            vec![
                letter.to_string(),
                tables::target(history),
                timeline.info.title.clone(),
                tables::date(timeline.info.started_unix_s),
            ]
        }));
        table
    }

    /// Each figure with its difference from the first subject's. Many subjects go down the page and not across.
    fn table(&self, metric: Metric) -> Table {
        let cells = |row: &ComparedLoad| {
            let values = row.values(metric);
            let change = |value: &Option<f64>| {
                values[0].zip(*value).map_or(String::new(), |(first, value)| show::change(first, value))
            };
            values
                .iter()
                .map(|value| (show::or_unknown(*value, |value| metric.show(value)), change(value)))
                .collect::<Vec<_>>()
        };
        if self.subjects.len() > 5 {
            let mut table = Table::new(["load", "target", metric.title(), "against A"]);
            for row in &self.rows {
                let each = self.subjects.iter().zip(cells(row));
                table
                    .rows
                    .extend(each.map(|(s, (value, change))| vec![row.load.clone(), s.name(), value, change]));
            }
            return table;
        }
        let titles = self
            .subjects
            .iter()
            .flat_map(|subject| [subject.letter.to_string(), format!("{} vs A", subject.letter)]);
        let mut table = Table::new([metric.title().to_owned()].into_iter().chain(titles));
        table.rows.extend(self.rows.iter().map(|row| {
            [row.load.clone()]
                .into_iter()
                .chain(cells(row).into_iter().flat_map(<[String; 2]>::from))
                .collect()
        }));
        table.columns.remove(2);
        for row in &mut table.rows {
            row.remove(2);
        }
        table
    }

    /// The knees, and then each figure that anybody measured.
    pub fn tables(&self) -> Vec<Table> {
        let all = [Metric::Iops, Metric::Bandwidth, Metric::Mean, Metric::P99, Metric::P99_9, Metric::Watts];
        let measured = all
            .into_iter()
            .filter(|metric| self.rows.iter().any(|row| row.values(*metric).iter().any(Option::is_some)));
        let tables = [self.knees()].into_iter().chain(measured.map(|metric| self.table(metric)));
        tables.filter(|table| !table.rows.is_empty()).collect()
    }

    fn knees(&self) -> Table {
        let knees = self.subjects.iter().flat_map(|subject| {
            let row = |curve: LoadCurve<'_>| {
                Some(vec![curve.shape.clone(), subject.name(), curve.describe_knee()?])
            };
            LoadCurve::all(subject.history, &Followed::First).into_iter().filter_map(row)
        });
        let mut rows: Vec<_> = knees.collect();
        rows.sort_by(|a, b| a[0].cmp(&b[0]));
        Table { rows, ..Table::new(["load", "target", "knee"]) }
    }

    /// p99 against IOPS, overlaid, for each shape of load that has a curve in two subjects.
    pub fn curves(&self) -> Vec<(String, Chart)> {
        let curves: Vec<Vec<LoadCurve<'_>>> =
            self.subjects.iter().map(|subject| LoadCurve::all(subject.history, &Followed::First)).collect();
        let mut seen = std::collections::HashSet::new();
        let overlay = |shape: &String| {
            let each = curves
                .iter()
                .enumerate()
                .filter_map(|(index, own)| Some((index, own.iter().find(|curve| curve.shape == *shape)?)));
            let series = each.map(|(index, curve)| {
                let (ink, letter) = ColorRole::of_subject(index);
                curve.series(&self.subjects[index].name(), Metric::P99, ink, letter)
            });
            let series: Vec<_> = series.collect();
            (series.len() > 1 && series.iter().any(|s| s.dots().count() > 1))
                .then(|| (format!("{shape}: p99 against IOPS"), against_iops(series, Vec::new(), 5)))
        };
        curves
            .iter()
            .flatten()
            .map(|curve| &curve.shape)
            .filter(|shape| seen.insert(*shape))
            .filter_map(overlay)
            .take(12)
            .collect()
    }
}
