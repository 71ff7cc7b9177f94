//! A row for each segment and stream, for each second of them, for each drive, for each change between two groups, or for
//! each point of a trend.

use super::Report;
use super::json::{ChangeJson, IoFiguresJson};
use crate::compare::{Batch, Comparison, Subject};
use crate::figures::SegmentFigures;
use crate::load::{Metric, Stream};
use crate::record::{SegmentKind, Verdict};
use crate::stats::Totals;
use crate::store::Resolution;
use crate::timeline::Playback;
use crate::units::{Nanos, text};
use anyhow::Result;
use std::io::Write;

/// A spreadsheet would run a cell that starts like a formula.
fn words(cell: &str) -> String {
    let cell = text::plain(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}

fn real(value: Option<f64>) -> String {
    value.map_or(String::new(), |value| ((value * 1e6).round() / 1e6).to_string())
}

/// Each with its column's title.
type Cells = Vec<(String, String)>;

fn titled<const N: usize>(cells: [(&str, String); N]) -> Cells {
    cells.map(|(title, cell)| (title.into(), cell)).into()
}

struct CsvRow<'a> {
    subject: &'a Subject<'a>,
    number: usize,
    step: &'a SegmentFigures,
    /// What is the same in all of its target's rows.
    of_target: &'a Cells,
}

impl CsvRow<'_> {
    /// Each with its place. A segment that has none still has one row.
    fn streams(&self) -> impl Iterator<Item = (usize, Option<&Stream>)> {
        let streams = &self.step.segment.streams;
        (0..streams.len().max(1)).map(|place| (place, streams.get(place)))
    }

    /// `steady` is the stream's part of the segment's steady stretch.
    fn cells(
        &self,
        start: Nanos,
        totals: &Totals,
        steady: Option<&Totals>,
        stream: Option<&Stream>,
    ) -> Cells {
        let timeline = self.subject.timeline;
        let segment = &self.step.segment;
        let info = &self.subject.history.info;
        let figures = IoFiguresJson::of(
            totals,
            stream.map_or(&[], std::slice::from_ref),
            segment.action == SegmentKind::Watch,
        );
        let of = |cell: fn(&Stream) -> String| stream.map(cell).unwrap_or_default();
        let codes: Vec<String> = self.step.warnings.iter().map(|warning| warning.code.to_string()).collect();
        let mut cells = titled([
            ("session", words(&timeline.info.id)),
            ("target", words(&info.path)),
            ("model", words(info.model.as_deref().unwrap_or_default())),
            ("segment", self.number.to_string()),
            ("label", words(&segment.label)),
            ("action", segment.action.name().into()),
            ("stream", of(|stream| words(&stream.name))),
            ("start_s", real(Some(start.as_secs()))),
            ("duration_s", real(Some(totals.span.as_secs()))),
            ("pattern", of(|stream| stream.pattern_name().into())),
            ("read_pct", of(|stream| stream.read.0.to_string())),
            ("block_bytes", of(|stream| real(stream.has_one_size().then_some(stream.block.0 as f64)))),
            ("qd", of(|stream| stream.depth().to_string())),
            ("threads", of(|stream| stream.threads.to_string())),
            ("rate_iops", of(|stream| real(stream.rate_iops()))),
            ("ios", figures.ios.to_string()),
            ("iops", real(Metric::Iops.of(totals))),
            ("bytes_per_s", real(Metric::Bandwidth.of(totals))),
            ("errors", figures.errors.map_or(String::new(), |errors| errors.to_string())),
            ("achieved_qd", real(Some(figures.achieved_qd))),
            ("temperature_c", real(totals.gauges.temperature_c.mean())),
            ("power_w", real(Metric::Watts.of(totals))),
            ("warnings", codes.join(" ")),
        ]);
        // Scripts may count columns, so later ones go at the end.
        let mut later = Cells::new();
        for (operation, figures) in figures.operations.iter() {
            let side = operation.name();
            let counts =
                [("ios", figures.ios as f64), ("iops", figures.iops), ("bytes_per_s", figures.bytes_per_s)];
            cells.extend(counts.map(|(name, value)| (format!("{side}_{name}"), real(Some(value)))));
            let kinds =
                [("latency", figures.latency_us), ("response", figures.response_us.unwrap_or_default())];
            for (kind, latencies) in kinds {
                for (name, value) in latencies.named() {
                    let columns =
                        if matches!(name, "p99_999" | "p99_9999") { &mut later } else { &mut cells };
                    columns.push((format!("{side}_{kind}_{name}_us"), real(value)));
                }
            }
        }
        cells.extend(later);
        cells.push(("trim_pct".into(), of(|stream| stream.trim.0.to_string())));
        cells.push(("flushes".into(), figures.flushes.to_string()));
        for (name, value) in figures.flush_latency_us.unwrap_or_default().named() {
            if matches!(name, "mean" | "p99" | "max") {
                cells.push((format!("flush_latency_{name}_us"), real(value)));
            }
        }
        let of_steady = |metric: Metric| real(steady.and_then(|totals| metric.of(totals)));
        cells.extend(titled([
            ("steady_duration_s", real(steady.map(|totals| totals.span.as_secs()))),
            ("steady_iops", of_steady(Metric::Iops)),
            ("steady_bytes_per_s", of_steady(Metric::Bandwidth)),
            ("steady_p50_us", of_steady(Metric::P50)),
            ("steady_p99_us", of_steady(Metric::P99)),
            ("steady_p99_9_us", of_steady(Metric::P99_9)),
            ("time_utc", timeline.time_utc(start)),
        ]));
        cells.extend_from_slice(self.of_target);
        let purpose: &str = segment.purpose.into();
        cells.extend(titled([
            ("target_name", words(&info.name)),
            ("step", segment.step.to_string()),
            ("purpose", purpose.into()),
            ("title", words(timeline.info.title())),
        ]));
        cells
    }
}

fn verdict(verdict: Option<Verdict>) -> String {
    verdict.map(|verdict| text::word(verdict.word())).unwrap_or_default()
}

fn of_target(report: &Report<'_>, subject: &Subject<'_>) -> Cells {
    let history = subject.history;
    titled([
        ("serial", words(history.info.serial.as_deref().unwrap_or_default())),
        ("firmware", words(history.firmware().unwrap_or_default())),
        ("verdict", verdict(history.verdict())),
        ("outlier", report.is_outlier(subject.place).to_string()),
    ])
}

pub fn write_batch(report: &Report<'_>, out: impl Write) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let batch = match &report.batch {
        Some(batch) => batch,
        None => &Batch::of(&Comparison::of(report.subjects().to_vec())),
    };
    let mut titles: Vec<String> =
        ["session", "target", "model", "serial", "firmware", "verdict", "outlier", "outlier_in"]
            .map(String::from)
            .into();
    for column in &batch.columns {
        let unit = if column.name == column.unit() { String::new() } else { format!(" ({})", column.unit()) };
        titles.push(words(&format!("{}{unit}", column.name)));
        titles.extend(column.limit.as_ref().map(|limit| words(&format!("{} {limit}", column.name))));
    }
    titles.extend(["target_name", "batch_verdict", "title"].map(String::from));
    writer.write_record(titles)?;
    for row in &batch.rows {
        let info = &row.subject.history.info;
        let mut cells = vec![
            words(&row.subject.timeline.info.id),
            words(&info.path),
            words(info.model.as_deref().unwrap_or_default()),
        ];
        cells.extend(of_target(report, &row.subject).into_iter().map(|(_, cell)| cell));
        cells.push(words(row.apart.as_deref().unwrap_or_default()));
        for (column, cell) in batch.columns.iter().zip(&row.cells) {
            cells.push(real(cell.value));
            cells.extend(column.limit.as_ref().map(|_| verdict(cell.verdict)));
        }
        cells.extend([words(&info.name), verdict(batch.verdict()), words(row.subject.timeline.info.title())]);
        writer.write_record(cells)?;
    }
    Ok(writer.flush()?)
}

pub fn write_changes(report: &Report<'_>, out: impl Write) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for change in report.changes.iter().flat_map(|changes| &changes.list) {
        let mut row = ChangeJson::of(change);
        row.load = words(&row.load);
        writer.serialize(row)?;
    }
    Ok(writer.flush()?)
}

pub fn write_trend(report: &Report<'_>, out: impl Write) -> Result<()> {
    let Some(trend) = &report.trend else { return Ok(()) };
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record([
        "load", "metric", "unit", "session", "started", "title", "target", "value", "changed",
    ])?;
    for load in &trend.loads {
        for series in &load.series {
            for (place, value) in &series.points {
                let run = &trend.runs[*place];
                let info = &run.subject.timeline.info;
                writer.write_record([
                    words(&load.name),
                    series.metric.name().into(),
                    series.metric.unit().into(),
                    words(&info.id),
                    info.started().unwrap_or_default(),
                    words(info.title()),
                    words(run.subject.target_name()),
                    real(Some(*value)),
                    words(&run.describe_marks()),
                ])?;
            }
        }
    }
    Ok(writer.flush()?)
}

/// `report` is of the same sessions.
pub fn write(sessions: &[Playback], report: &Report<'_>, by_second: bool, out: impl Write) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let mut has_titles = false;
    let mut put = |cells: Cells| {
        if !has_titles {
            writer.write_record(cells.iter().map(|(title, _)| title))?;
            has_titles = true;
        }
        writer.write_record(cells.iter().map(|(_, cell)| cell))
    };
    for subject in report.subjects() {
        let of_target = &of_target(report, subject);
        let numbered = (1..).zip(subject.history.measured());
        let rows: Vec<_> =
            numbered.map(|(number, step)| CsvRow { subject, number, step, of_target }).collect();
        if by_second {
            let Playback { reader, end, .. } = &sessions[subject.session];
            reader.intervals(Resolution::Seconds, subject.target, Nanos::ZERO..*end, |second| {
                if let Ok(row) = rows.binary_search_by_key(&second.segment, |row| row.step.segment.id) {
                    for (place, stream) in rows[row].streams() {
                        put(rows[row].cells(second.start, &second.totals.only(place), None, stream))?;
                    }
                }
                Ok(())
            })?;
            continue;
        }
        for row in rows.iter().filter(|row| row.step.totals.span > Nanos::ZERO) {
            let SegmentFigures { segment, totals, stretch, .. } = row.step;
            for (place, stream) in row.streams() {
                let delay = stream.and_then(|stream| stream.delay).unwrap_or_default();
                let start = segment.start + delay.min(totals.span);
                let steady = stretch.as_ref().map(|stretch| stretch.totals.over_own_time(place));
                put(row.cells(start, &totals.over_own_time(place), steady.as_ref(), stream))?;
            }
        }
    }
    Ok(writer.flush()?)
}
