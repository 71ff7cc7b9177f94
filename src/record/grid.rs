//! One metric over a sweep of two keys.

use super::Table;
use crate::load::Metric;
use crate::units::show;
use serde::{Deserialize, Serialize};

const LEAST_HEAT_RANGE: f64 = 2.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepGrid {
    pub metric: Metric,
    pub unit: String,
    pub row_dial: String,
    pub column_dial: String,
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    pub values: Vec<Vec<Option<f64>>>,
    /// The row and column of each point that missed a rate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missed: Vec<[usize; 2]>,
}

pub struct GridPoint<'a> {
    /// Its row and its column.
    pub place: [&'a str; 2],
    pub value: Option<f64>,
    pub missed_rate: bool,
}

impl SweepGrid {
    /// From points in the order in which they were swept.
    pub fn of<'a>(metric: Metric, dials: [&str; 2], points: impl IntoIterator<Item = GridPoint<'a>>) -> Self {
        let row_dial = dials[0].into();
        let column_dial = dials[1].into();
        let mut rows = Vec::<String>::new();
        let mut columns = Vec::<String>::new();
        let mut values = Vec::new();
        let mut missed = Vec::new();
        for GridPoint { place: [row, column], value, missed_rate } in points {
            let index = |names: &mut Vec<String>, name: &str| {
                names.iter().position(|known| known == name).unwrap_or_else(|| {
                    names.push(name.into());
                    names.len() - 1
                })
            };
            let row = index(&mut rows, row);
            let column = index(&mut columns, column);
            values.resize(rows.len(), Vec::new());
            for cells in &mut values {
                cells.resize(columns.len(), None);
            }
            values[row][column] = value;
            if missed_rate {
                missed.push([row, column]);
            }
        }
        Self { metric, unit: metric.unit().into(), row_dial, column_dial, rows, columns, values, missed }
    }

    /// Where a value lies among the grid's, from 0 to 1, on a logarithmic scale.
    pub fn heat(&self, value: f64) -> f64 {
        let known = self.values.iter().flatten().flatten().copied().filter(|value| *value > 0.0);
        match crate::units::scale::bounds(known) {
            Some((low, high)) => {
                // Figures that hardly differ get colours that hardly do.
                let reach = (high / low).max(LEAST_HEAT_RANGE).ln();
                (0.5 + (value.max(low) / (low * high).sqrt()).ln() / reach).clamp(0.0, 1.0)
            }
            None => 0.5,
        }
    }

    pub fn table(&self) -> Table {
        let corner = format!("{} \\ {}", self.row_dial, self.column_dial);
        let mut table = Table::new([corner].into_iter().chain(self.columns.iter().cloned()));
        table.rows.extend(self.rows.iter().zip(&self.values).map(|(name, values)| {
            let cells = values.iter().map(|value| show::or_unknown(*value, |value| self.metric.show(value)));
            [name.clone()].into_iter().chain(cells).collect()
        }));
        for [row, column] in &self.missed {
            if let Some(cell) =
                table.rows.get_mut(*row).and_then(|cells| cells.get_mut(column.saturating_add(1)))
            {
                cell.push('*');
            }
        }
        table
    }
}
