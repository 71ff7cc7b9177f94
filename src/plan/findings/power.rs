//! Speed and watts in each power state, against the state's rated ceiling.

use super::Point;
use super::curves::grouped;
use crate::load;
use crate::load::Metric::{self, Bandwidth, Iops, IopsPerWatt, P99};
use crate::plan::step::PlannedPowerState;
use crate::record::{Finding, Found, Table, object};
use crate::units::{Watts, show};
use serde_json::json;

fn watts_of(point: &Point<'_>) -> Option<Watts> {
    Metric::Watts.of(point.totals()).map(Watts)
}

fn describe_ceiling(ceiling: Watts) -> String {
    format!("≤ {} W", show::trimmed(ceiling.0))
}

/// One state, by its load that drew the most.
fn describe_state(state: PlannedPowerState, points: &[&Point<'_>]) -> String {
    let number = state.number;
    let most = points.iter().filter_map(|point| watts_of(point)).max_by(|a, b| a.0.total_cmp(&b.0));
    match (most, state.rated_w) {
        (Some(drawn), Some(ceiling)) => {
            let side = if drawn > ceiling { "OVER" } else { "within" };
            format!("PS{number} drew up to {drawn}, {side} its rated {} W", show::trimmed(ceiling.0))
        }
        (Some(drawn), None) => format!("PS{number} drew up to {drawn}, and has no rating"),
        (None, Some(ceiling)) => {
            format!("PS{number} is rated {}, and its power was not measured", describe_ceiling(ceiling))
        }
        (None, None) => format!("PS{number} has no rating, and its power was not measured"),
    }
}

pub fn power_states(points: &[Point<'_>]) -> Finding {
    let mut table =
        Table::new(["load", "state", "IOPS", "bandwidth", "p99", "power", "rated", "of rated", "IOPS/W"]);
    let mut figures = Vec::new();
    for point in points {
        let Some(state) = point.step.power_state else { continue };
        let totals = point.totals();
        let load = if point.step.streams.is_empty() {
            point.step.label()
        } else {
            load::describe(&point.step.streams)
        };
        let share = watts_of(point).zip(state.rated_w).map(|(drawn, ceiling)| drawn.0 / ceiling.0);
        figures.push(object(json!({
            "load": load,
            "power_state": state.number,
            "iops": totals.iops(),
            "bytes_per_s": totals.bytes_per_s(),
            "p99_us": P99.of(totals),
            "watts": watts_of(point),
            "rated_w": state.rated_w,
            "over_rated": share.map(|share| share > 1.0), })));
        table.rows.push(vec![
            load,
            format!("PS{}", state.number),
            Iops.cell(totals),
            Bandwidth.cell(totals),
            P99.cell(totals),
            Metric::Watts.cell(totals),
            show::or_unknown(state.rated_w, describe_ceiling),
            show::or_unknown(share, |share| format!("{:.0}%", share * 100.0)),
            IopsPerWatt.cell(totals),
        ]);
    }
    let mut states = Vec::new();
    for (state, points) in grouped(points, |point| point.step.power_state) {
        states.extend(state.map(|state| describe_state(state, &points)));
    }
    let finding = Finding::new(Found::PowerStates { points: figures }, states.join("; "));
    finding.with_table(table.without_empty_columns())
}
