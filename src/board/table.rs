//! The board's rows, as the screen and the lines both give them.

use super::{DriveRow, DriveState};
use crate::load::{Metric, Operation};
use crate::record::Table;
use crate::units::Celsius;
use crate::units::show::{self, UNKNOWN};

pub const HISTORY_COLUMN: &str = "last minute";

fn figures(row: &DriveRow) -> Vec<String> {
    let second = &row.second;
    let iops = |side| Metric::Iops.cell(&second.of_operation(side));
    let mut cells = vec![iops(Operation::Read), iops(Operation::Write)];
    cells.push(show::digits3(second.bytes_per_s() / 1e6));
    cells.push(if row.depth < 10.0 { format!("{:.2}", row.depth) } else { show::digits3(row.depth) });
    // The kernel keeps these times in whole milliseconds, so a few fast I/Os may seem to take none.
    cells.push(show::or_unknown(Metric::Mean.of(second).filter(|mean| *mean > 0.0), |_| {
        Metric::Mean.cell(second)
    }));
    cells.push(show::or_unknown(row.p99_ns, show::latency));
    if row.state != DriveState::Counted {
        cells.fill(UNKNOWN.into());
    }
    cells
}

/// `history` draws a row's last minute.
pub fn table(rows: &[&DriveRow], history: impl Fn(&DriveRow) -> String) -> Table {
    let mut table =
        Table::new(["drive", "holds", "r/s", "w/s", "MB/s", "QD", "mean", "p99", HISTORY_COLUMN, "°C"]);
    for row in rows {
        let holds = match row.state {
            DriveState::Gone => "(gone)",
            DriveState::Uncounted => "(iostats is off)",
            _ if row.holds.is_empty() => "nothing",
            _ => &row.holds,
        };
        let holds = match row.failed_ios() {
            0 if row.is_replacement && row.state != DriveState::Gone => format!("(new) {holds}"),
            0 => holds.into(),
            failed => format!("FAILED {}: {holds}", show::grouped(failed)),
        };
        let holds = if row.is_stalled && row.state == DriveState::Counted {
            format!("STALLED: {holds}")
        } else {
            holds
        };
        let mut cells = vec![row.name.clone(), holds];
        cells.extend(figures(row));
        cells.push(history(row));
        let temperature = if row.state == DriveState::Gone { None } else { row.temperature };
        cells.push(show::or_unknown(temperature, |Celsius(degrees)| format!("{degrees:.0}")));
        table.rows.push(cells);
    }
    table
}

/// Every digit of what each drive that did anything has done since the watch began.
pub fn totals_table(rows: &[DriveRow]) -> Table {
    let mut table = Table::new(["in all", "reads", "writes", "bytes read", "bytes written", "trims"]);
    let has_failures = rows.iter().any(|row| row.failed_ios() > 0);
    if has_failures {
        table.columns.push("seen to fail".into());
    }
    for row in rows.iter().filter(|row| row.in_all.all().ios() > 0) {
        let done = row.in_all.all().operations;
        let mut counts =
            vec![done.read.ios(), done.write.ios(), done.read.bytes, done.write.bytes, done.trim.ios()];
        if has_failures {
            counts.push(row.failed_ios());
        }
        let name =
            if row.is_replacement { format!("{} (several in turn)", row.name) } else { row.name.clone() };
        let mut cells = Vec::from_iter([name].into_iter().chain(counts.iter().map(u64::to_string)));
        cells[2] = show::estimate_if(row.in_all.are_iops_estimated(), cells[2].clone());
        table.rows.push(cells);
    }
    table
}
