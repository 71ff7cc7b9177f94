//! Reads the charts that a step asks for.

use super::node::TomlNode;
use super::specs;
use crate::load::{Metric, Stream};
use crate::plan::Step;
use crate::record::{ChartSpec, ChartX};
use crate::units::text;
use anyhow::{Result, ensure};

const CHART_LIMIT: usize = 16;
const ACROSS: [(&str, ChartX); 8] = [
    ("load", ChartX::Load),
    ("iops", ChartX::Iops),
    ("percentile", ChartX::Percentile),
    ("flush_percentile", ChartX::FlushPercentile),
    ("time", ChartX::Time),
    ("fills", ChartX::Fills),
    ("written", ChartX::Written),
    ("position", ChartX::Position),
];

/// The keys that may differ among these steps.
fn keys_of(steps: &[Step]) -> Vec<&str> {
    let mut keys = vec!["label", "power_state"];
    for step in steps {
        for (key, _) in &step.sweep {
            if !keys.contains(&key.as_str()) {
                keys.push(key);
            }
        }
    }
    for step in steps.iter().filter(|step| step.streams.len() == 1) {
        for (key, _) in step.streams.iter().flat_map(Stream::settings) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
    }
    keys
}

fn across(typed: &str, keys: &[&str]) -> Result<ChartX> {
    let keys: Vec<(&str, ChartX)> = keys.iter().map(|key| (*key, ChartX::Key((*key).into()))).collect();
    let listed = ACROSS;
    let choices: Vec<(&str, &ChartX)> = listed.iter().chain(&keys).map(|(name, x)| (*name, x)).collect();
    text::choose(typed, "key of this step, nor anything else that goes along the bottom", &choices).cloned()
}

fn chart(node: &TomlNode, steps: &[Step], keys: &[&str]) -> Result<ChartSpec> {
    node.allow_only(&[&["title", "x", "y", "lines", "at", "stream", "limit"]])?;
    let swept = steps.iter().find_map(|step| step.sweep.last()).map(|(key, _)| ChartX::Key(key.clone()));
    let x = node.optional("x", |typed| across(typed, keys))?.or(swept).unwrap_or(ChartX::Load);
    let mut y = specs::metrics(node, "y")?;
    if matches!(x, ChartX::Percentile | ChartX::FlushPercentile | ChartX::Position) {
        ensure!(y.is_empty(), node.error("this chart is always of latency; leave out y"));
    } else if y.is_empty() {
        y.push(if x == ChartX::Iops { Metric::P99 } else { Metric::Iops });
    }
    ensure!(
        y.len() < 2 || y.iter().all(|metric| metric.is_latency()),
        node.error("only latencies can share an axis; give each other metric a chart of its own")
    );
    ensure!(
        !matches!(x, ChartX::Time | ChartX::Fills | ChartX::Written)
            || y.iter().all(|metric| metric.is_kept_each_second()),
        node.error("that metric is not kept for each second; choose one that the Live view charts")
    );
    let named_keys: Vec<(&str, &str)> = keys.iter().map(|key| (*key, *key)).collect();
    let unit = y.first().copied().unwrap_or(Metric::Max);
    Ok(ChartSpec {
        title: node.words("title")?,
        lines: node.choice("lines", "key of this step", &named_keys)?.map(str::to_owned),
        at: node.get("at").map(|at| specs::selector(at, &[], steps)).transpose()?.unwrap_or_default(),
        stream: node.optional("stream", |typed| specs::stream_named(typed, steps))?,
        limit: node.optional("limit", |typed| unit.parse_value(typed))?,
        x,
        y,
    })
}

pub fn read(node: &TomlNode, steps: &[Step]) -> Result<Vec<ChartSpec>> {
    let listed = node.items();
    ensure!(
        listed.len() <= CHART_LIMIT,
        node.error(format!("it has more than the limit of {CHART_LIMIT} charts"))
    );
    let keys = keys_of(steps);
    listed.iter().map(|each| chart(each, steps, &keys)).collect()
}
