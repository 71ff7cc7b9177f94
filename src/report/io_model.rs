//! What the preset `io-model` measured, as the kernel's iocost and Seastar take it.

use crate::figures::StepFigures;
use crate::load::Metric::{self, Bandwidth, Iops};
use crate::record::{Purpose, WarningCode};
use crate::target::TargetKind;
use crate::timeline::{TargetHistory, Timeline};
use crate::units::Bytes;
use anyhow::{Context, Result, ensure};
use std::collections::HashSet;
use std::path::Path;

/// Each key is the label of the step that measures it.
const IOCOST: [(&str, Metric); 6] = [
    ("rbps", Bandwidth),
    ("rseqiops", Iops),
    ("rrandiops", Iops),
    ("wbps", Bandwidth),
    ("wseqiops", Iops),
    ("wrandiops", Iops),
];
const SEASTAR: [(&str, Metric); 4] = [
    ("read_iops", Iops),
    ("read_bandwidth", Bandwidth),
    ("write_iops", Iops),
    ("write_bandwidth", Bandwidth),
];

/// The size of the file that the kernel's script makes.
const USUAL_REGION: Bytes = Bytes::gib(16);

#[derive(Default)]
pub struct IoModel {
    pub text: String,
    pub caveats: Vec<String>,
}

/// A scheduler that believed such a figure would let through what the drive cannot carry, or hold it back.
fn flaw_of(step: &StepFigures) -> Option<&'static str> {
    if step.is_cut_short() {
        Some("it was cut short")
    } else if step.totals.sum(|tally| tally.errors) > 0 {
        Some("some of its I/Os failed")
    } else if step.has_read_unwritten() {
        Some("it read blocks that were never written")
    } else if step.has_warning(WarningCode::Cached) {
        Some("a cache answered its reads")
    } else if step.is_spoiled_by_host() {
        Some("the host kept iodyno from running for a part of it")
    } else {
        None
    }
}

impl IoModel {
    fn warn(&mut self, caveat: String) {
        if !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
    }
    /// Over the whole of its step, as both tools take it.
    fn figure(&mut self, history: &TargetHistory, (key, metric): (&str, Metric)) -> Result<u64> {
        let name = &history.info.name;
        let is_it = |step: &&StepFigures| step.first.purpose == Purpose::Measure && step.first.label == key;
        let step = history.steps.iter().rfind(is_it).with_context(|| {
            format!("this session has not measured {key} on {name}; run the whole of `iodyno run TARGET --preset io-model`")
        })?;
        if let Some(flaw) = flaw_of(step) {
            anyhow::bail!("{key} of {name} cannot be relied on, since {flaw}; run the preset again");
        }
        if step.segments.len() > 1 {
            self.caveats
                .push(format!("{key} of {name} was interrupted, and a drive that has rested may be faster"));
        }
        for code in &step.warnings {
            self.warn(format!("{name} was measured with the warning {code}, which `iodyno report` explains"));
        }
        if history.info.region.len < USUAL_REGION.0 {
            self.warn(format!("{name} was measured over less than {USUAL_REGION}, and a drive's figures over so little may be unlike its others"));
        }
        let value = metric.of(&step.totals).unwrap_or_default().round() as u64;
        ensure!(value > 0, "{key} of {name} came to nothing; run the preset again");
        Ok(value)
    }
}

fn check_disks_are_apart(timeline: &Timeline) -> Result<()> {
    let mut disks = HashSet::new();
    for number in timeline.targets.iter().filter_map(|history| history.info.disk_number.as_ref()) {
        ensure!(
            disks.insert(number),
            "two of its targets are on the disk {number}, which has one model; run the preset on one of them"
        );
    }
    Ok(())
}

/// A line for each target.
pub fn iocost(timeline: &Timeline) -> Result<IoModel> {
    check_disks_are_apart(timeline)?;
    let mut model = IoModel::default();
    for history in &timeline.targets {
        let mut line = history.info.disk_number.clone().unwrap_or_else(|| "MAJOR:MINOR".into());
        for key in IOCOST {
            line += &format!(" {}={}", key.0, model.figure(history, key)?);
        }
        if history.info.disk_number.is_none() {
            model.caveats.push(format!(
                "{} is not on one disk, so put a disk's number in the place of MAJOR:MINOR",
                history.info.name
            ));
        }
        model.text += &format!("{line}\n");
    }
    Ok(model)
}

pub fn seastar(timeline: &Timeline) -> Result<IoModel> {
    check_disks_are_apart(timeline)?;
    let mut model = IoModel { text: "disks:\n".into(), caveats: Vec::new() };
    for history in &timeline.targets {
        let info = &history.info;
        let mut folder = Path::new(&info.path);
        if info.kind != TargetKind::File {
            model.caveats.push(format!(
                "{} is no folder, so change the mountpoint to where its file system will be",
                info.path
            ));
        } else if !info.scratch {
            folder = folder.parent().unwrap_or(folder);
        }
        // A string of JSON is one of YAML too, whatever it holds.
        model.text += &format!("  - mountpoint: {}\n", serde_json::to_string(folder)?);
        for key in SEASTAR {
            let value = model.figure(history, key)?;
            model.text += &format!("    {}: {value}\n", key.0);
        }
    }
    Ok(model)
}
