//! A row for each segment and stream, for each second of them, for each drive, or for each change between two groups.

use super::Report;
use super::json::{ChangeJson, IoFiguresJson, LatencyFigures, OperationFigures};
use crate::compare::{Batch, Comparison};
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

fn kinds_of_latency(figures: &OperationFigures) -> [(&'static str, LatencyFigures); 2] {
    [("latency", figures.latency_us), ("response", figures.response_us.unwrap_or_default())]
}

struct CsvRow<'a> {
    playback: &'a Playback,
    target: usize,
    number: usize,
    step: &'a SegmentFigures,
    /// What is the same in all of its target's rows.
    of_target: &'a [(String, String)],
}

impl CsvRow<'_> {
    /// `steady` is the stream's part of the segment's steady stretch.
    fn cells(
        &self,
        start: Nanos,
        totals: &Totals,
        steady: Option<&Totals>,
        stream: Option<&Stream>,
    ) -> Vec<(String, String)> {
        let timeline = &self.playback.timeline;
        let segment = &self.step.segment;
        let info = &timeline.targets[self.target].info;
        let figures = IoFiguresJson::of(
            totals,
            stream.map_or(&[], std::slice::from_ref),
            segment.action == SegmentKind::Watch,
        );
        let of = |cell: fn(&Stream) -> String| stream.map(cell).unwrap_or_default();
        let codes: Vec<String> = self.step.warnings.iter().map(|warning| warning.code.to_string()).collect();
        let mut cells: Vec<(String, String)> = [
            ("session", words(&timeline.info.id)),
            ("target", words(&info.path)),
            ("model", words(info.model.as_deref().unwrap_or_default())),
            ("segment", self.number.to_string()),
            ("label", words(&segment.label)),
            ("action", segment.action.name().into()),
            ("stream", of(|stream| words(&stream.name))),
            ("start_s", real(Some(start.as_secs()))),
            ("duration_s", real(Some(totals.span.as_secs()))),
            ("pattern", of(|stream| stream.pattern.name().into())),
            ("read_pct", of(|stream| stream.read.0.to_string())),
            ("block_bytes", of(|stream| real(stream.sizes.is_empty().then_some(stream.block.0 as f64)))),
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
        ]
        .map(|(name, cell)| (name.into(), cell))
        .into();
        for (operation, figures) in figures.operations.iter() {
            let side = operation.name();
            let counts =
                [("ios", figures.ios as f64), ("iops", figures.iops), ("bytes_per_s", figures.bytes_per_s)];
            cells.extend(counts.map(|(name, value)| (format!("{side}_{name}"), real(Some(value)))));
            for (kind, latencies) in kinds_of_latency(figures) {
                let LatencyFigures { min, mean, p50, p90, p99, p99_9, p99_99, max, .. } = latencies;
                let named = [
                    ("min", min),
                    ("mean", mean),
                    ("p50", p50),
                    ("p90", p90),
                    ("p99", p99),
                    ("p99_9", p99_9),
                    ("p99_99", p99_99),
                    ("max", max),
                ];
                cells.extend(named.map(|(name, value)| (format!("{side}_{kind}_{name}_us"), real(value))));
            }
        }
        // Scripts may count columns, so later ones go at the end.
        for (operation, figures) in figures.operations.iter() {
            for (kind, latencies) in kinds_of_latency(figures) {
                for (name, value) in [("p99_999", latencies.p99_999), ("p99_9999", latencies.p99_9999)] {
                    cells.push((format!("{}_{kind}_{name}_us", operation.name()), real(value)));
                }
            }
        }
        let flush = figures.flush_latency_us.unwrap_or_default();
        let of_steady = |metric: Metric| real(steady.and_then(|totals| metric.of(totals)));
        let later = [
            ("trim_pct", of(|stream| stream.trim.0.to_string())),
            ("flushes", figures.flushes.to_string()),
            ("flush_latency_mean_us", real(flush.mean)),
            ("flush_latency_p99_us", real(flush.p99)),
            ("flush_latency_max_us", real(flush.max)),
            ("steady_duration_s", real(steady.map(|totals| totals.span.as_secs()))),
            ("steady_iops", of_steady(Metric::Iops)),
            ("steady_bytes_per_s", of_steady(Metric::Bandwidth)),
            ("steady_p50_us", of_steady(Metric::P50)),
            ("steady_p99_us", of_steady(Metric::P99)),
            ("steady_p99_9_us", of_steady(Metric::P99_9)),
            ("time_utc", timeline.time_utc(start)),
        ];
        cells.extend(later.map(|(name, cell)| (name.into(), cell)));
        cells.extend_from_slice(self.of_target);
        let purpose: &str = segment.purpose.into();
        let of_step = [
            ("target_name", words(&info.name)),
            ("step", segment.step.to_string()),
            ("purpose", purpose.into()),
        ];
        cells.extend(of_step.map(|(name, cell)| (name.into(), cell)));
        cells
    }
}

fn verdict(verdict: Option<Verdict>) -> String {
    verdict.map(|verdict| text::word(verdict.word())).unwrap_or_default()
}

fn of_target(report: &Report<'_>, place: usize) -> Vec<(String, String)> {
    let history = report.subjects()[place].history;
    vec![
        ("serial".into(), words(history.info.serial.as_deref().unwrap_or_default())),
        ("firmware".into(), words(history.firmware().unwrap_or_default())),
        ("verdict".into(), verdict(history.verdict())),
        ("outlier".into(), report.is_outlier(place).to_string()),
    ]
}

pub fn write_batch(report: &Report<'_>, out: impl Write) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let alone = report.batch.is_none().then(|| Batch::of(&Comparison::of(report.subjects().to_vec())));
    let Some(batch) = report.batch.as_ref().or(alone.as_ref()) else { return Ok(()) };
    let mut titles: Vec<String> =
        ["session", "target", "model", "serial", "firmware", "verdict", "outlier", "outlier_in"]
            .map(String::from)
            .into();
    for column in &batch.columns {
        let unit = if column.name == column.unit() { String::new() } else { format!(" ({})", column.unit()) };
        titles.push(words(&format!("{}{unit}", column.name)));
        titles.extend(column.limit.as_ref().map(|limit| words(&format!("{} {limit}", column.name))));
    }
    titles.push("target_name".into());
    writer.write_record(titles)?;
    for (place, row) in batch.rows.iter().enumerate() {
        let info = &row.subject.history.info;
        let mut cells = vec![
            words(&row.subject.timeline.info.id),
            words(&info.path),
            words(info.model.as_deref().unwrap_or_default()),
        ];
        cells.extend(of_target(report, place).into_iter().map(|(_, cell)| cell));
        cells.push(words(row.apart.as_deref().unwrap_or_default()));
        for (column, cell) in batch.columns.iter().zip(&row.cells) {
            cells.push(real(cell.value));
            cells.extend(column.limit.as_ref().map(|_| verdict(cell.verdict)));
        }
        cells.push(words(&info.name));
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

/// `report` is of the same sessions.
pub fn write(sessions: &[Playback], report: &Report<'_>, by_second: bool, out: impl Write) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let mut titled = false;
    let mut put = |row: &CsvRow<'_>, start: Nanos, totals: &Totals| {
        let streams = &row.step.segment.streams;
        for index in 0..streams.len().max(1) {
            let own = if by_second { totals.only(index) } else { totals.over_own_time(index) };
            let stretch = if by_second { None } else { row.step.stretch.as_ref() };
            let steady = stretch.map(|stretch| stretch.totals.over_own_time(index));
            let delay = if by_second { None } else { streams.get(index).and_then(|stream| stream.delay) };
            let start = start + delay.unwrap_or_default().min(totals.span);
            let (titles, cells): (Vec<String>, Vec<String>) =
                row.cells(start, &own, steady.as_ref(), streams.get(index)).into_iter().unzip();
            let titles = (!std::mem::replace(&mut titled, true)).then_some(titles);
            for record in titles.into_iter().chain([cells]) {
                writer.write_record(record)?;
            }
        }
        anyhow::Ok(())
    };
    let mut place = 0;
    for playback in sessions {
        for (target, history) in playback.timeline.targets.iter().enumerate() {
            let of_target = &of_target(report, place);
            place += 1;
            let rows: Vec<CsvRow<'_>> = (1..)
                .zip(history.measured())
                .map(|(number, step)| CsvRow { playback, target, number, step, of_target })
                .collect();
            if !by_second {
                for row in rows.iter().filter(|row| row.step.totals.span > Nanos::ZERO) {
                    put(row, row.step.segment.start, &row.step.totals)?;
                }
                continue;
            }
            playback.reader.intervals(Resolution::Seconds, target, Nanos::ZERO..playback.end, |second| {
                let row = rows.binary_search_by_key(&second.segment, |row| row.step.segment.id).ok();
                row.map_or(Ok(()), |row| put(&rows[row], second.start, &second.totals))
            })?;
        }
    }
    Ok(writer.flush()?)
}
