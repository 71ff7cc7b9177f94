//! What a plan concluded.

use super::{Evidence, Judgement, Table, Verdict};
use crate::stats::Metric;
use crate::steady::SteadyWindow;
use crate::units::{show, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const LEAST_HEAT_RANGE: f64 = 2.0;

/// A way in which a run left its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Departure {
    Shortened,
    NotPreconditioned,
    PointsDropped,
    BlocksRounded,
    FewerThreads,
    NoTruePurge,
    WriteCacheOn,
    WriteCacheOff,
    NotSteady,
    Skipped,
    Paused,
    Operator,
    PowerState,
    Unfinished,
    FastPrecondition,
    Resumed,
    NotFresh,
    /// The plan says so of itself.
    Differs,
    /// One that a later version has added.
    #[serde(other)]
    Other,
}

impl Departure {
    pub const NOT_FRESH: &str = "the file was no longer fresh";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub message: String,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// For a departure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Departure>,
    /// The preset or plan that asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// The test that asked, by its place in the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block: Option<usize>,
    /// Its message only names its table, and concludes nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_heading: bool,
    /// The few that a report leads with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub figures: Vec<NamedFigure>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<LimitOutcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<Table>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grid: Option<SweepGrid>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tracks: Vec<TrackedMetric>,
    /// Figures for programs, which differ with the kind.
    #[serde(flatten)]
    pub data: Map<String, Value>,
}

impl Finding {
    pub const DEPARTURE: &str = "departure";
    pub const HOLD: &str = "hold";
    pub const REPLAY: &str = "replay";
    const NO_VERDICT: &str = "no_verdict";

    pub fn new(kind: &str, message: impl AsRef<str>) -> Self {
        Self { kind: kind.into(), message: text::plain(message.as_ref()), ..Self::default() }
    }

    pub fn departure(code: Departure, message: impl AsRef<str>) -> Self {
        Self { code: Some(code), ..Self::new(Self::DEPARTURE, message) }
    }

    /// Stands for the verdicts that a run never came to.
    pub fn no_verdict(why: impl AsRef<str>) -> Self {
        Self::new(Self::NO_VERDICT, why.as_ref()).judged(&Evidence::of_gap(why.as_ref()))
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.data.insert(key.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    pub fn judged(self, evidence: &Evidence) -> Self {
        Self { judgement: Judgement::of(evidence), ..self }
    }

    /// `None` where there is nothing to pass or fail.
    pub fn verdict(&self) -> Option<Verdict> {
        self.judgement.verdict()
    }

    pub fn with_figure(mut self, name: impl Into<String>, metric: Metric, value: Option<f64>) -> Self {
        self.figures.push(NamedFigure { name: name.into(), metric, value });
        self
    }

    /// Whether it says how the run was made, and not what it found.
    pub fn is_about_method(&self) -> bool {
        [Self::DEPARTURE, "purge", "write_cache"].contains(&self.kind.as_str())
    }

    /// Gives a finding of version 0.1.0 what it was stored without.
    pub fn migrate(&mut self) {
        self.is_heading |= self.grid.is_some() || (self.table.is_some() && self.message.ends_with(" points"));
        let otherwise = if self.kind == Self::NO_VERDICT { Verdict::NotJudged } else { Verdict::Fail };
        self.judgement.migrate(otherwise);
    }

    /// The word that goes before it.
    pub fn tag(&self) -> &'static str {
        match self.verdict() {
            Some(verdict) => verdict.word(),
            None if self.kind == Self::DEPARTURE => "departure",
            None => "finding",
        }
    }

    /// Its message, less what its tag or its table says beside it.
    pub fn words(&self) -> String {
        match self.message.rsplit_once(": ") {
            Some((title, count)) if self.is_heading && count.ends_with(" points") => title.into(),
            _ if self.verdict() == Some(Verdict::Fail) => self.message.replacen("failed: ", "", 1),
            _ => self.message.clone(),
        }
    }

    /// Whether its table has a row of figures for each of its test's steps.
    pub fn tabulates_steps(&self) -> bool {
        self.grid.is_some() || self.data.contains_key("points") || self.kind == "search"
    }

    pub fn as_table(&self) -> Option<Table> {
        self.table.clone().or_else(|| self.grid.as_ref().map(SweepGrid::table))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedFigure {
    pub name: String,
    pub metric: Metric,
    /// In the metric's unit. `None` if it was not measured.
    pub value: Option<f64>,
}

/// How one limit stood.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitOutcome {
    pub name: String,
    /// `None` for a share of the I/Os, in percent.
    pub metric: Option<Metric>,
    pub limit: f64,
    /// As in "at most 10.0 ms".
    pub stated: String,
    /// Of the steps or periods that were judged.
    pub worst: Option<f64>,
    pub verdict: Verdict,
    /// Where it was judged in every period.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub periods: Vec<Option<f64>>,
}

impl LimitOutcome {
    pub fn show(metric: Option<Metric>, value: Option<f64>) -> String {
        show::or_unknown(value, |value| metric.map_or(format!("{value:.2}%"), |metric| metric.show(value)))
    }

    pub fn show_worst(&self) -> String {
        Self::show(self.metric, self.worst)
    }
}

/// One metric over a two-way sweep.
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

/// A value followed from round to round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackedMetric {
    pub name: String,
    pub metric: Metric,
    pub rounds: Vec<f64>,
    pub window: Option<SteadyWindow>,
    /// From one half fill to the next, once a fill has been written.
    #[serde(default)]
    pub drift_pct: Option<f64>,
}

impl TrackedMetric {
    pub fn new(name: String, metric: Metric, rounds: Vec<f64>) -> Self {
        Self { name, metric, window: SteadyWindow::of(&rounds), drift_pct: None, rounds }
    }

    pub fn is_steady(&self) -> bool {
        self.window.is_some_and(|window| window.passes())
    }
}
