//! The judge of limits. It is given each step alone, whether `--require` or the step's own plan set them.

use super::standing::{Standing, is_on};
use super::stretches::{Stretch, stretches_of};
use super::{RESTED, StepResult, UNWRITTEN};
use crate::load::{Geometry, Limit, LimitedFigure, Metric, Operation, Stream, WorkAmount};
use crate::marks::{self, Mark};
use crate::plan::{PASSING, Step};
use crate::record::{Evidence, Finding, Found, LimitOutcome, LimitRow, Purpose, Table, Verdict, WarningCode};
use crate::units::{Nanos, show};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    pub list: Vec<Limit>,
    /// They must hold in every whole period too.
    pub every: Option<Nanos>,
    /// A step with one of these warnings is not judged.
    pub unless: Vec<WarningCode>,
    /// The plan's own words for a pass, and for a failure.
    pub then: Option<String>,
    pub otherwise: Option<String>,
}

/// Refuses a limit that could not pass whatever the drive did.
pub fn check(limit: &Limit, every: Option<Nanos>, steps: &[&Step], geometry: &Geometry) -> Result<()> {
    let title = limit.title();
    let lack = match limit.operation() {
        _ if limit.is_on_flushes() => ", which needs fdatasync or fsync".into(),
        _ if limit.metric() == Some(Metric::ResponseP99) => ", which needs a rate".into(),
        Some(operation) => format!(", which needs {}s", operation.name()),
        None => String::new(),
    };
    ensure!(
        steps.iter().any(|step| is_on(limit, step)),
        "no step measures {title}{lack}; leave that limit out"
    );
    if let (Some(operation), None) = (limit.operation(), &limit.stream) {
        let name = operation.name();
        for step in steps.iter().filter(|step| !step.is_of_fio && step.place_of_stream(name).is_some()) {
            ensure!(
                step.streams.iter().all(|stream| stream.is_named(name) || !stream.does(operation)),
                "{title} could be of the stream \"{name}\" or of every stream's {name}s; rename that stream"
            );
        }
    }
    let least = limit.metric().map_or(1, Metric::least_samples);
    for step in steps.iter().filter(|step| least > 1 && is_on(limit, step)) {
        let time = every.or(step.known_duration(geometry));
        let mut ios = 0.0;
        for stream in step.streams.iter().filter(|stream| limit.is_on(stream)) {
            let mut share = limit.operation().map_or(1.0, |operation| stream.share(operation).fraction());
            if stream.reads_back_as_it_goes()
                && limit.operation().is_none_or(|operation| operation == Operation::Read)
            {
                share += 1.0 - stream.read.fraction();
            }
            ios += (most_ios(stream, time, geometry) * share).ceil();
        }
        ensure!(
            ios >= least as f64,
            "the limit on {title} needs {}, and there would be only {ios} in \"{}\"; run it for longer, or limit a lower percentile",
            show::plural(least, "I/O"),
            step.label()
        );
    }
    Ok(())
}

fn most_ios(stream: &Stream, time: Option<Nanos>, geometry: &Geometry) -> f64 {
    let paced = stream.rate_iops().zip(time).map(|(iops, time)| iops * time.as_secs());
    let counted = match stream.amount {
        Some(WorkAmount::Ios(ios) | WorkAmount::IosWithinBytes { ios, .. }) => Some(ios as f64),
        _ => {
            let block = if stream.has_sizes_by_map() {
                stream.smallest_block().0 as f64
            } else {
                stream.mean_block_bytes()
            };
            stream.amount_bytes(geometry).map(|bytes| bytes.0 as f64 / block)
        }
    };
    paced.into_iter().chain(counted).fold(f64::INFINITY, f64::min).ceil()
}

/// What the figures alone cannot say of a step. `lacking` is something that it rests on and that was not so.
fn weigh_conditions(
    result: &StepResult,
    unless: &[WarningCode],
    lacking: Option<&str>,
    evidence: &mut Evidence,
) {
    let figures = &result.figures;
    let name = result.step.name();
    if figures.is_cut_short() {
        evidence.gap(format!("{name} was cut short"));
    } else if let Some(missed) = figures.missed_load() {
        if figures.may_have_missed_by_pauses() {
            evidence.gap(format!("{name}: {missed}, which its pauses may explain"));
        } else {
            evidence.fail(format!("{name}: {missed}"));
        }
    }
    if result.may_owe_rate_to_rest() {
        evidence.gap(format!("{name}: its rate {RESTED}"));
    }
    if let Some(stream) = figures.absent_stream() {
        marks::hit(Mark::StreamNeverRan);
        evidence.gap(format!("{name}: it ended before \"{stream}\" had done any I/O"));
    }
    if figures.is_hold_searching() {
        evidence.gap(format!("{name}: its hold had not settled on a rate"));
    }
    let stopped = figures.unseen.host_stopped;
    if stopped > Nanos::ZERO && (evidence.verdict() != Verdict::Pass || figures.is_spoiled_by_host()) {
        marks::hit(Mark::HostSpoiledStep);
        evidence.doubt(format!("{name}: the host kept iodyno from running for {stopped}"));
    }
    if figures.has_warning(WarningCode::HostBusy) {
        evidence.qualify_failures("while the host was busy, which may be the cause");
    }
    if figures.has_warning(WarningCode::Unwritten) {
        evidence.gap(format!("{name}: {UNWRITTEN}"));
    }
    if let Some(code) = unless.iter().find(|code| figures.has_warning(**code)) {
        evidence.doubt(format!("{name} has the warning {code}, so its figures may not be the drive's"));
    }
    if let Some(why) = lacking {
        marks::hit(Mark::LacksPreparation);
        evidence.doubt(why);
    }
    let errors = figures.totals.sum(|tally| tally.errors);
    if errors > 0 {
        evidence.fail(format!("{name}: {} failed", show::plural(errors, "I/O")));
    }
}

#[derive(Default)]
pub struct LimitJudge {
    limits: Limits,
    standings: Vec<Standing>,
    rows: Vec<LimitRow>,
    evidence: Evidence,
    /// Loads that a dial only passed through.
    passed_over: u64,
}

impl LimitJudge {
    /// `stream` is the one that its limits are on, unless they name their own.
    pub fn new(limits: &Limits, stream: Option<&str>) -> Self {
        let mut judge = Self { limits: limits.clone(), ..Self::default() };
        judge.add_limits(&limits.list, stream);
        judge
    }

    pub fn add_limits(&mut self, limits: &[Limit], stream: Option<&str>) {
        for limit in limits {
            self.standings.push(Standing {
                limit: Limit { stream: limit.stream.clone().or(stream.map(Into::into)), ..limit.clone() },
                title: limit.title(),
                worst: None,
                periods: Vec::new(),
                verdict: None,
            });
        }
    }

    /// With only the limits that more load can break. The least speed of the `raised` streams is met by going higher.
    pub fn of_overload(mut self, step: &Step, raised: &[usize]) -> Self {
        let is_on_speed = |limit: &Limit| limit.metric().is_some_and(|metric| !metric.is_better_lower());
        let follows_dial = |limit: &Limit| raised.iter().any(|place| limit.is_on(&step.streams[*place]));
        self.standings.retain(|Standing { limit, .. }| {
            !(is_on_speed(limit) && limit.is_met_by(f64::MAX) && follows_dial(limit))
        });
        self
    }

    pub fn count(&self) -> usize {
        self.standings.len()
    }

    /// Something that it was to judge was not measured.
    pub fn gap(&mut self, why: impl Into<String>) {
        self.evidence.gap(why);
    }

    /// Each limit's figure in one stretch, and the evidence in them.
    fn weigh_stretch(&self, result: &StepResult, stretch: &Stretch<'_>) -> (Vec<Option<f64>>, Evidence) {
        let name = &stretch.name;
        let mut values = Vec::new();
        let mut evidence = Evidence::default();
        for standing in &self.standings {
            if !standing.is_on(&result.step, stretch) {
                values.push(None);
                continue;
            }
            let figure = standing.figure_in(result, stretch.totals);
            let stated = standing.limit.stated();
            match &figure {
                Ok(value) if standing.limit.is_met_by(*value) => evidence.met(),
                Ok(value) => {
                    let shown = standing.show(Some(*value));
                    evidence.fail(format!("{name}: {} is {shown}, and must be {stated}", standing.title));
                }
                Err(why) => evidence.gap(format!("{name}: {why}, and it must be {stated}")),
            }
            values.push(figure.ok());
        }
        if let Some(missed) = stretch.missed_load(&result.step.streams) {
            marks::hit(Mark::PeriodMissedRate);
            evidence.fail(format!("{name}: {missed}"));
        }
        if !stretch.is_period() && result.figures.is_cut_short() && evidence.verdict() == Verdict::Fail {
            // The rest of the stretch might have made up for it.
            evidence.doubt(format!("{} was cut short", result.step.name()));
        }
        (values, evidence)
    }

    /// Slow I/Os are a fact however short the step was. Nothing else is.
    fn passes_over(&self, result: &StepResult) -> bool {
        let figures = &result.figures;
        let has_slow_ios = |standing: &Standing| {
            let limit = &standing.limit;
            let is_on_time = limit.slow_ios_allowed().is_some();
            // With too few I/Os for a percentile, one that is over its limit is too many.
            let slowest = limit.latency().and(figures.totals.latencies_for(limit).latency_us(Metric::Max));
            let value = standing.figure_in(result, &figures.totals).ok().or(slowest);
            is_on_time && is_on(limit, &result.step) && standing.is_broken_by(value)
        };
        figures.first.purpose == Purpose::Dialled
            && figures.totals.span < PASSING
            && !self.standings.iter().any(has_slow_ios)
    }

    /// A pause begins the rounds again, and so may keep a step from the steady stretch that would have failed it.
    fn weigh_unsettled(&self, result: &StepResult, evidence: &mut Evidence) {
        for totals in &result.unsettled {
            for standing in self.standings.iter().filter(|standing| is_on(&standing.limit, &result.step)) {
                let value = standing.figure_in(result, totals).ok();
                if standing.is_broken_by(value) {
                    evidence.gap(format!(
                        "{}: {} was {} after a pause, with no time to settle",
                        result.step.name(),
                        standing.title,
                        standing.show(value)
                    ));
                }
            }
        }
    }

    /// A pause empties the queue of a rate, and lets a drive that is being written recover.
    fn weigh_rests(&self, result: &StepResult, evidence: &mut Evidence) {
        let before_pauses = if result.step.writes() { result.before_pauses.as_slice() } else { &[] };
        let name = result.step.name();
        for standing in self.standings.iter().filter(|standing| is_on(&standing.limit, &result.step)) {
            let title = &standing.title;
            for totals in before_pauses {
                let value = standing.figure_in(result, totals).ok();
                if standing.is_broken_by(value) {
                    let shown = standing.show(value);
                    evidence.gap(format!(
                        "{name}: {title} was {shown} just before a pause, in which the drive could recover"
                    ));
                }
            }
            let Ok(value) = standing.figure_in(result, &result.figures.totals) else { continue };
            let gain = result.gain_from_rest();
            let mut own_streams = result.step.streams.iter().filter(|stream| standing.limit.is_on(stream));
            let is_flat_out = own_streams.any(|stream| !stream.is_held_back());
            let at_worst = match standing.limit.figure {
                LimitedFigure::Metric(Metric::ResponseP99) => {
                    value * gain + result.backlog_at_pauses().as_secs() * 1e6
                }
                LimitedFigure::Metric(metric) if metric.is_latency() => value * gain,
                LimitedFigure::Metric(metric) if !metric.is_better_lower() && is_flat_out => value / gain,
                LimitedFigure::Metric(_) => value,
                LimitedFigure::ShareOver(time) => {
                    let totals = &result.figures.totals;
                    let own = standing.stream_in(&result.step).map(|place| totals.over_own_time(place));
                    let latencies = own.as_ref().unwrap_or(totals).latencies_for(&standing.limit);
                    latencies.share_over(time.scaled(1.0 / gain)).unwrap_or_default() * 100.0
                }
            };
            if standing.limit.is_met_by(value) && !standing.limit.is_met_by(at_worst) {
                evidence.gap(format!("{name}: {title} {RESTED}"));
            }
        }
    }

    /// No later step can undo that.
    pub fn has_failed(&self) -> bool {
        self.evidence.verdict() == Verdict::Fail
    }

    /// Judges one step, and gives the evidence on it alone.
    pub fn add(&mut self, result: &StepResult, lacking: Option<&str>) -> Evidence {
        let mut evidence = Evidence::default();
        if !self.standings.iter().any(|standing| is_on(&standing.limit, &result.step)) {
            return evidence;
        }
        if self.passes_over(result) {
            self.passed_over += 1;
            return evidence;
        }
        let stretches = stretches_of(result, self.limits.every);
        let mut rows: Vec<LimitRow> = Vec::new();
        for stretch in &stretches {
            let has_limit = self.standings.iter().any(|standing| standing.is_on(&result.step, stretch));
            if !has_limit && stretch.missed_load(&result.step.streams).is_none() {
                continue;
            }
            let (values, own) = self.weigh_stretch(result, stretch);
            let mut has_worst_figure = false;
            for (standing, value) in self.standings.iter_mut().zip(&values) {
                has_worst_figure |= standing.take_if_worst(*value);
                if stretch.is_period() {
                    standing.periods.push(*value);
                }
            }
            // Any other stretch has a row only where it is worse than those before it.
            let has_own_verdict =
                stretch.is_period() || rows.iter().all(|row| row.verdict < Some(own.verdict()));
            if has_own_verdict || has_worst_figure {
                rows.push(LimitRow {
                    step: Some(result.figures.first.step),
                    name: stretch.name.clone(),
                    values,
                    passed: false,
                    verdict: Some(own.verdict()),
                });
            }
            if has_own_verdict {
                evidence.add(own);
            }
        }
        if let Some(every) = self.limits.every {
            if result.figures.was_hold_unmet {
                evidence
                    .gap(format!("{}: for a time, no rate kept the latency of its hold", result.step.name()));
            }
            for standing in self.standings.iter().filter(|standing| is_on(&standing.limit, &result.step)) {
                if !stretches
                    .iter()
                    .any(|stretch| stretch.is_period() && standing.is_on(&result.step, stretch))
                {
                    marks::hit(Mark::NoWholePeriod);
                    let name = result.step.name();
                    evidence.gap(format!("{name}: {} was not measured over a whole {every}", standing.title));
                }
            }
        }
        self.weigh_unsettled(result, &mut evidence);
        self.weigh_rests(result, &mut evidence);
        weigh_conditions(result, &self.limits.unless, lacking, &mut evidence);
        self.keep(&result.step, rows, evidence.verdict());
        self.evidence.add(evidence.clone());
        evidence
    }

    /// `verdict` is the step's, which may rest on more than its rows' figures.
    fn keep(&mut self, step: &Step, mut rows: Vec<LimitRow>, verdict: Verdict) {
        let mut are_broken = Vec::new();
        for (place, standing) in self.standings.iter().enumerate() {
            are_broken.push(rows.iter().any(|row| standing.is_broken_by(row.values[place])));
        }
        let is_explained =
            verdict == Verdict::Pass || (verdict == Verdict::Fail && are_broken.contains(&true));
        for (place, standing) in
            self.standings.iter_mut().enumerate().filter(|(_, each)| is_on(&each.limit, step))
        {
            let is_known = is_explained && rows.iter().any(|row| row.values[place].is_some());
            let own = if are_broken[place] { Verdict::Fail } else { Verdict::Pass };
            standing.verdict = standing.verdict.max(Some(if is_known { own } else { Verdict::NotJudged }));
        }
        let is_whole_step = rows.len() == 1;
        for row in &mut rows {
            row.verdict = if is_whole_step { Some(verdict) } else { row.verdict.min(Some(verdict)) };
            row.passed = row.verdict == Some(Verdict::Pass);
        }
        self.rows.append(&mut rows);
    }

    fn table(&self) -> Table {
        let titles = self.standings.iter().map(|standing| standing.title.as_str());
        let mut table = Table::new([""].into_iter().chain(titles).chain(["result"]));
        for row in &self.rows {
            let mut cells = vec![row.name.clone()];
            for (place, standing) in self.standings.iter().enumerate() {
                cells.push(standing.show(row.values.get(place).copied().flatten()));
            }
            cells.push(row.verdict.map(Verdict::word).unwrap_or_default().into());
            table.rows.push(cells);
        }
        let stated = self.standings.iter().map(|standing| standing.limit.stated());
        table.rows.push(["limit".into()].into_iter().chain(stated).chain([String::new()]).collect());
        table
    }

    /// `missing` is what the caller knows that its steps lack.
    pub fn finding(mut self, missing: Evidence) -> Finding {
        let table = self.table();
        self.evidence.add(missing);
        for standing in self.standings.iter().filter(|standing| standing.verdict.is_none()) {
            self.evidence.gap(format!("no step measured {}", standing.title));
        }
        let verdict = self.evidence.verdict();
        let at_worst = if self.rows.len() > 1 { " at worst" } else { "" };
        let mut limits = Vec::new();
        let mut phrases = Vec::new();
        for standing in self.standings {
            let stated = standing.limit.stated();
            let worst = standing.show(standing.worst);
            if verdict == Verdict::Pass || standing.is_broken_by(standing.worst) {
                phrases.push(format!("{} is {worst}{at_worst} ({stated})", standing.title));
            }
            limits.push(LimitOutcome {
                name: standing.title,
                on: None,
                metric: standing.limit.metric(),
                limit: standing.limit.value,
                stated,
                worst: standing.worst,
                verdict: match standing.verdict {
                    Some(own) if verdict != Verdict::NotJudged => own,
                    _ => Verdict::NotJudged,
                },
                periods: standing.periods,
                every_s: self.limits.every.map(Nanos::as_secs),
            });
        }
        let reason = self.evidence.reason().unwrap_or_default();
        let then = self.limits.then.as_deref().unwrap_or("within every limit");
        let mut message = match (verdict, self.limits.otherwise) {
            (Verdict::Pass, _) => format!("{then}: {}", phrases.join(", ")),
            (Verdict::Fail, Some(lead)) => format!("{lead}: {reason}"),
            (Verdict::NotJudged, _) if !phrases.is_empty() => {
                format!("{reason}; as far as it was measured, {}", phrases.join(", "))
            }
            _ => reason,
        };
        if self.passed_over > 0 {
            message +=
                &format!(", leaving out {} of under {PASSING}", show::plural(self.passed_over, "load"));
        }
        Finding::new(Found::Limits { limits, rows: self.rows }, message)
            .with_table(table)
            .judged(&self.evidence)
    }
}
