//! `--dry-run`: what would be done, with nothing touched.

use super::{page, print_json};
use crate::load::{self, Stream};
use crate::plan::{Step, StepGroup};
use crate::record::{SegmentKind, Table};
use crate::report::json::StreamSettings;
use crate::report::text::TextPage;
use crate::run::{PlannedTarget, RunOptions, preview, slow_links, with_the_rest};
use crate::target::{TargetInfo, WriteIntent};
use crate::units::{Bytes, show};
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
struct DryRunJson<'a> {
    schema: u32,
    /// The first target's.
    #[serde(flatten)]
    first: Option<TargetOutline<'a>>,
    /// Each one's, where there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    targets: Vec<TargetOutline<'a>>,
}

#[derive(Serialize)]
struct TargetOutline<'a> {
    title: &'a str,
    target: &'a TargetInfo,
    steps: Vec<ListedStep<'a>>,
    /// As far as they are known beforehand.
    least_duration_s: f64,
    least_written_bytes: Bytes,
    departures: Vec<&'a str>,
}

#[derive(Serialize)]
struct ListedStep<'a> {
    label: String,
    action: SegmentKind,
    duration_s: Option<f64>,
    warmup_s: Option<f64>,
    bytes: Option<Bytes>,
    until_steady: bool,
    power_state: Option<u8>,
    repeat: Option<String>,
    streams: Vec<StreamSettings<'a>>,
}

/// A plan as it would run on one target.
struct DryRun {
    preview: PlannedTarget,
    listed: Vec<Vec<Step>>,
}

impl DryRun {
    fn steps(&self) -> impl Iterator<Item = (&StepGroup, usize, &Step)> {
        self.preview.plan.groups.iter().zip(&self.listed).flat_map(|(group, steps)| {
            steps.iter().enumerate().map(move |(index, step)| (group, index, step))
        })
    }

    fn outline(&self) -> TargetOutline<'_> {
        let PlannedTarget { target, plan } = &self.preview;
        let geometry = target.geometry();
        let steps = self.steps().map(|(group, _, step)| ListedStep {
            label: step.label(),
            action: step.action,
            duration_s: step.known_duration(&geometry).map(|time| time.as_secs()),
            warmup_s: step.planned_warmup().map(|time| time.as_secs()),
            bytes: step.goal(&geometry).bytes,
            until_steady: step.until_steady,
            power_state: step.power_state_number(),
            repeat: group.describe_flow(),
            streams: step.streams.iter().map(StreamSettings::of).collect(),
        });
        let estimate = plan.estimate(&geometry);
        TargetOutline {
            title: &plan.title,
            target: &target.info,
            steps: steps.collect(),
            least_duration_s: estimate.time.as_secs(),
            least_written_bytes: estimate.written_bytes,
            departures: plan.departures(),
        }
    }

    fn describe(&self, page: &mut TextPage) {
        let PlannedTarget { target, plan } = &self.preview;
        let geometry = target.geometry();
        page.gap();
        page.line(format!("{}, on {} ({})", plan.title, target.info.path, geometry.region));
        let mut table = Table::new(["#", "action", "label", "load", "ends", ""]);
        for (number, (group, index, step)) in (1..).zip(self.steps()) {
            let goal = step.goal(&geometry);
            let ends = [
                goal.steady.then(|| "when steady".into()),
                goal.bytes.map(|bytes| bytes.to_string()),
                goal.duration.map(|time| time.to_string()),
            ];
            let ends = ends.into_iter().flatten().collect::<Vec<String>>().join(" or ");
            let loads: Vec<String> = step.streams.iter().map(Stream::describe).collect();
            let mut remarks =
                Vec::from_iter(step.planned_warmup().map(|time| format!("after {time} of warm-up")));
            if index == 0
                && let Some(flow) = group.describe_flow()
            {
                remarks.push(format!("{} {flow}", if group.steps.len() > 1 { "from here," } else { "" }));
            }
            table.rows.push(vec![
                number.to_string(),
                step.action.name().into(),
                step.label.clone().unwrap_or_default(),
                load::in_power_state(loads.join(" + "), step.power_state_number()),
                ends,
                remarks.join("; ").trim().into(),
            ]);
        }
        page.table(table.without_empty_columns());
        let estimate = plan.estimate(&geometry);
        page.line(format!("Time: {}", estimate.describe_time()));
        page.line(format!("To be written: {}", estimate.describe_writing()));
        if target.layout_needed().0 > 0 {
            page.line(format!("The file would first be laid out: {}.", target.layout_needed()));
        } else if target.has_holes() == Some(true) && plan.intent().is_none() {
            page.line("The file has holes, so reads of it would measure nothing; write it first.");
        }
        if plan.intent() == Some(WriteIntent::Purge) && target.device().is_some() {
            page.line(format!(
                "It destroys data, and needs --allow-writes --erase {}",
                target.consent_word()
            ));
        } else if plan.intent().is_some() && !target.is_own() {
            page.line("It destroys data, and needs --allow-writes; a device that holds a signature needs --erase too.");
        }
        for remark in slow_links(target) {
            page.line(format!("warning: {remark}"));
        }
        for departure in plan.departures() {
            page.line(format!("departure: {departure}"));
        }
        let steps = show::plural(self.steps().count() as u64, "step");
        page.line(format!("Nothing was touched: this was a dry run of {steps}."));
    }
}

pub fn print(mut options: RunOptions, as_json: bool) -> Result<u8> {
    let previews = preview(&mut options).map_err(|first| with_the_rest(vec![first], &options, true));
    super::options::say_notes(&options);
    let mut fitted = Vec::new();
    for preview in previews? {
        fitted.push(DryRun { listed: preview.plan.groups.iter().map(StepGroup::listed).collect(), preview });
    }
    if as_json {
        let targets =
            if fitted.len() > 1 { fitted.iter().map(DryRun::outline).collect() } else { Vec::new() };
        return print_json(&DryRunJson { schema: 1, first: fitted.first().map(DryRun::outline), targets });
    }
    let mut page = page();
    for each in &fitted {
        each.describe(&mut page);
    }
    super::print(page.finish())
}
