//! The summary for a terminal.

use super::compare::Comparison;
use crate::chart::interference::InterferenceCurve;
use crate::chart::load::LoadCurve;
use crate::record::{EventKind, Finding, Table};
use crate::timeline::{Followed, TargetHistory, Timeline, tables};
use crate::units::text;

const EVENTS_SHOWN: usize = 20;
const SPIKES_SHOWN: usize = 5;
const PARTS_SHOWN: usize = 24;

/// Lines that are safe to print, whatever was in the session.
pub struct TextPage {
    lines: Vec<String>,
    width: usize,
}

impl TextPage {
    pub fn new(width: usize) -> Self {
        Self { lines: Vec::new(), width }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.lines.push(text::plain(line.as_ref()));
    }

    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|last| !last.is_empty()) {
            self.line("");
        }
    }

    pub fn table(&mut self, table: Table) {
        self.lines.extend(
            table
                .fitted(self.width.saturating_sub(2), tables::EXPENDABLE)
                .lines()
                .map(|line| format!("  {line}")),
        );
    }

    pub fn finish(self) -> String {
        self.lines.join("\n").trim_end().to_owned() + "\n"
    }

    fn finding(&mut self, finding: &Finding) {
        let table = finding.as_table();
        if table.is_some() {
            self.gap();
        }
        let plan = finding.plan.as_ref().map(|plan| format!(" [{plan}]")).unwrap_or_default();
        self.line(format!("{}{plan}: {}", finding.tag(), finding.message));
        if let Some(table) = table {
            self.table(table);
            self.gap();
        }
    }

    fn steps(&mut self, history: &TargetHistory, most: usize) {
        let count = history.measured().count();
        match count.checked_sub(most).filter(|hidden| *hidden > 0) {
            _ if count == 0 => return self.line("Nothing was measured."),
            Some(_) => {
                self.line(format!("The last {most} of {count} steps; `iodyno report` prints them all."));
            }
            None => {}
        }
        self.table(tables::steps(history, most).without_empty_columns());
        self.gap();
        match tables::parts(history) {
            parts if parts.rows.is_empty() => {}
            parts if parts.rows.len() <= PARTS_SHOWN => self.table(parts),
            _ => self.line("`iodyno report` with --html or --csv has reads, writes and trims apart."),
        }
        self.gap();
        for curve in
            if history.has_plan_findings() { Vec::new() } else { LoadCurve::all(history, &Followed::First) }
        {
            if let Some(knee) = curve.describe_knee() {
                self.line(format!("{}: the knee is at {knee}", curve.shape));
            }
        }
        if !history.has_plan_findings() {
            for curve in InterferenceCurve::all(history) {
                self.line(format!("{}: {}", curve.title(), curve.describe_doubling()));
            }
        }
        for (number, step) in (1..).zip(history.measured()).skip(count.saturating_sub(most)) {
            for what in
                step.cliff.map(|cliff| cliff.describe()).into_iter().chain(tables::settling(history, step))
            {
                self.line(format!("step {number}: {what}"));
            }
        }
    }

    fn spikes(&mut self, history: &TargetHistory) {
        let worst = tables::worst_spikes(history, SPIKES_SHOWN);
        if !worst.is_empty() {
            let shown = if (worst.len() as u64) < history.spikes.count {
                format!("; the worst {}", worst.len())
            } else {
                String::new()
            };
            self.line(format!("{}{shown}:", tables::describe_spikes(history)));
            self.table(tables::spikes(worst));
        }
        // The warnings have said what is unwritten.
        for (name, fact) in
            history.map.iter().flat_map(tables::map_facts).filter(|(name, _)| *name != "unwritten")
        {
            self.line(format!("map: {name}: {fact}"));
        }
        self.gap();
    }

    fn target(&mut self, timeline: &Timeline, index: usize, most: usize) {
        let history = &timeline.targets[index];
        self.gap();
        self.line(format!("{}; {}", tables::target(history), tables::engine(timeline, history)));
        if let Some(method) = tables::trims(history) {
            self.line(format!("trims: {method}"));
        }
        if timeline.is_watch() {
            self.line(
                "The kernel's counters give mean latency only, and count an empty flush as a write too.",
            );
        }
        self.gap();
        self.steps(history, most);
        for finding in history.all_findings().iter() {
            self.finding(finding);
        }
        self.gap();
        for (code, steps, message) in tables::warnings(history) {
            self.line(format!("warning {} ({steps}): {message}", code));
        }
        self.gap();
        self.spikes(history);
        for drive in &history.drives {
            let Some(mut table) = tables::smart(drive) else { continue };
            table.columns = [&format!("SMART of {}", drive.info.name), "before", "after", "change"]
                .map(String::from)
                .into();
            self.table(table);
            self.gap();
        }
        if history.sources.temperature.name().is_none() {
            self.line(format!("temperature: unknown: {}", history.sources.temperature.describe()));
        }
        self.line(format!("power: {}", tables::power(history)));
        if let Some(verdict) = history.verdict() {
            self.line(format!("verdict: {}", verdict.word()));
        }
    }

    fn events(&mut self, timeline: &Timeline) {
        let worth: Vec<_> = timeline
            .events
            .iter()
            .filter(|moment| moment.event.kind.is_trouble() || moment.event.kind == EventKind::Note)
            .collect();
        self.gap();
        for moment in worth.iter().take(EVENTS_SHOWN) {
            let name = timeline.prefix_for(moment.target);
            self.line(format!(
                "{:>8}  {}: {name}{}",
                moment.at.clock(),
                moment.event.kind.name(),
                moment.event.message
            ));
        }
        if worth.len() > EVENTS_SHOWN {
            self.line(format!(
                "and {} more events, which `iodyno report --json` lists",
                worth.len() - EVENTS_SHOWN
            ));
        }
    }

    /// `most` is the number of steps shown for each target.
    pub fn session(&mut self, timeline: &Timeline, most: usize) {
        self.gap();
        self.line(format!("iodyno: {}, {}", timeline.info.title, tables::date(timeline.info.started_unix_s)));
        for index in 0..timeline.targets.len() {
            self.target(timeline, index, most);
        }
        self.events(timeline);
        self.gap();
        self.line(match &timeline.outcome {
            Some(outcome) => format!("Ended after {}: {}.", tables::time(timeline.now), outcome.reason),
            None => format!(
                "Incomplete: the recording stops at {}, before the run ended.",
                tables::time(timeline.now)
            ),
        });
    }

    /// Nothing, unless there are two targets or more.
    pub fn comparison(&mut self, timelines: &[&Timeline]) {
        let comparison = Comparison::of(timelines);
        if comparison.subjects.len() < 2 {
            return;
        }
        self.gap();
        self.line("Side by side");
        self.table(comparison.legend());
        self.gap();
        for difference in &comparison.unlike {
            self.line(format!("unlike in {difference}"));
        }
        for table in comparison.tables() {
            self.gap();
            self.table(table);
        }
        for (title, chart) in comparison.curves() {
            self.gap();
            self.line(title);
            for line in chart.to_lines(self.width.clamp(40, 100) as u16 - 1, 16) {
                self.line(line);
            }
        }
    }
}
