//! What a run concluded.

use super::{Evidence, Found, Judgement, SweepGrid, Table, Verdict};
use crate::load::Metric;
use crate::steady::SteadyWindow;
use crate::units::{show, text};
use serde::{Deserialize, Serialize};

/// A way in which a run left its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
    /// Whether the drive may have had time to itself.
    pub fn is_interruption(self) -> bool {
        matches!(self, Self::Paused | Self::Operator | Self::Resumed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Its name for scripts, which a plan may choose. [`Finding::found`] says what it is.
    pub kind: String,
    pub message: String,
    #[serde(flatten)]
    pub judgement: Judgement,
    #[serde(flatten)]
    pub found: Found,
    /// The preset or plan that asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// The group that asked, by its place in the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block: Option<usize>,
    /// Those of its plan so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub departures: Option<Vec<String>>,
    /// The one that it is about, if it is not about all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    /// Whether the figures under it are the drive's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid: Option<bool>,
    /// Its message only names its table, and concludes nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_heading: bool,
    /// The few that a report leads with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub figures: Vec<NamedFigure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<Table>,
}

impl Finding {
    pub fn new(found: Found, message: impl AsRef<str>) -> Self {
        let kind: &str = (&found).into();
        Self { kind: kind.into(), found, message: text::plain(message.as_ref()), ..Self::default() }
    }

    pub fn departure(code: Departure, message: impl AsRef<str>) -> Self {
        Self::new(Found::Departure { code }, message)
    }

    /// Stands for the verdicts that a run never came to.
    pub fn no_verdict(why: impl AsRef<str>) -> Self {
        Self::new(Found::NoVerdict, why.as_ref()).judged(&Evidence::of_gap(why.as_ref()))
    }

    pub fn judged(self, evidence: &Evidence) -> Self {
        Self { judgement: Judgement::of(evidence), ..self }
    }

    pub fn with_table(self, table: Table) -> Self {
        debug_assert!(table.is_whole(), "{table:?}");
        Self { table: (!table.rows.is_empty()).then_some(table), ..self }
    }

    pub fn with_figure(mut self, name: impl Into<String>, metric: Metric, value: Option<f64>) -> Self {
        self.figures.push(NamedFigure { name: name.into(), metric, value });
        self
    }

    /// `None` where there is nothing to pass or fail.
    pub fn verdict(&self) -> Option<Verdict> {
        self.judgement.verdict()
    }

    /// Whether it says how the run was made, and not what it found.
    pub fn is_about_method(&self) -> bool {
        matches!(self.found, Found::Departure { .. } | Found::Purge { .. } | Found::WriteCache)
    }

    pub fn is_about_steady_state(&self) -> bool {
        matches!(self.found, Found::Steady { .. })
    }

    /// Whether its table has a row of figures for each of its test's steps.
    pub fn tabulates_steps(&self) -> bool {
        use super::Found::*;
        matches!(
            self.found,
            Table { .. }
                | Grid { .. }
                | Knee { .. }
                | Fastest { .. }
                | HighestRate { .. }
                | PowerStates { .. }
                | Search { .. }
                | SlcCache { .. }
                | WorkingSet { .. }
        )
    }

    pub fn departure_code(&self) -> Option<Departure> {
        if let Found::Departure { code } = self.found { Some(code) } else { None }
    }

    pub fn limits(&self) -> &[LimitOutcome] {
        if let Found::Limits { limits, .. } = &self.found { limits } else { &[] }
    }

    pub fn tracks(&self) -> &[TrackedMetric] {
        if let Found::Steady { tracks, .. } = &self.found { tracks } else { &[] }
    }

    pub fn grid(&self) -> Option<&SweepGrid> {
        if let Found::Grid { grid } = &self.found { Some(grid) } else { None }
    }

    /// The word that goes before it.
    pub fn tag(&self) -> &'static str {
        match self.verdict() {
            Some(verdict) => verdict.word(),
            None if self.departure_code().is_some() => "departure",
            None => "finding",
        }
    }

    /// One limit on one step is all in its sentence, and needs none.
    pub fn table_to_show(&self) -> Option<Table> {
        let table = self.table.clone().or_else(|| self.grid().map(SweepGrid::table))?;
        (self.limits().len() != 1 || table.rows.len() > 2).then_some(table)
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
    /// As in "read p99", where its name is a title that may not say so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on: Option<String>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub every_s: Option<f64>,
}

impl LimitOutcome {
    pub fn show(metric: Option<Metric>, value: Option<f64>) -> String {
        show::or_unknown(value, |value| metric.map_or(format!("{value:.2}%"), |metric| metric.show(value)))
    }

    pub fn show_worst(&self) -> String {
        Self::show(self.metric, self.worst)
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
