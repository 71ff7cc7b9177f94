//! Reads the findings that a step asks for.

use super::node::TomlNode;
use crate::load::Stream;
use crate::plan::Step;
use crate::plan::findings::{FindingKind, FindingSpec, Limits, RatioSpec, StepSelector};
use crate::stats::{KNEE_SHARE, Metric};
use crate::units::{Nanos, parse_number, text};
use anyhow::{Result, bail, ensure};

const COMMON: &[&str] = &["kind", "name", "title", "at", "stream"];
const PERIOD_LIMIT: u64 = 10_000;

/// Picks out steps by their settings or label. One that picks none is a mistake.
pub fn selector(node: &TomlNode, besides: &[&str], steps: &[Step]) -> Result<StepSelector> {
    node.allow_only(&[Stream::KEYS, &["label"], besides])?;
    let mut selector = StepSelector::default();
    for entry in node.entries()?.iter().filter(|entry| !besides.contains(&entry.key.as_str())) {
        if entry.key != "label" {
            entry.read(|value| Stream::default().set(&entry.key, value))?;
        }
        selector.0.push((entry.key.clone(), entry.text()?));
    }
    ensure!(
        steps.iter().any(|step| selector.matches(step)),
        node.error("none of this step's points has these settings")
    );
    Ok(selector)
}

pub fn read(node: &TomlNode, steps: &[Step]) -> Result<FindingSpec> {
    let kinds: [(&str, &[&str]); 9] = [
        ("table", &["metrics"]),
        ("grid", &["metric"]),
        ("knee", &["within"]),
        ("highest_rate", &[]),
        ("limits", &["at_most", "at_least", "over", "every"]),
        ("ratio", &["metric", "of", "to", "above", "then", "otherwise"]),
        ("cliff", &[]),
        ("integrity", &[]),
        ("health", &[]),
    ];
    node.entries().map_err(|_| node.error("it takes a table, as in finding = { kind = \"knee\" }"))?;
    let (kind_name, keys) = node
        .required("kind")?
        .read(|typed| text::choose(typed, "kind of finding", &kinds.map(|kind| (kind.0, kind))))?;
    node.allow_only(&[COMMON, keys])?;
    let words = |key| node.get(key).map(TomlNode::text).transpose();
    let metric = node.optional("metric", Metric::parse)?.unwrap_or(Metric::Iops);
    let every_step = |has: fn(&Step) -> bool, lacking: &str| {
        if steps.iter().any(has) { Ok(()) } else { Err(node.error(lacking)) }
    };
    let kind = match kind_name {
        "table" => FindingKind::Table(
            node.get("metrics")
                .map_or(&[][..], TomlNode::items)
                .iter()
                .map(|m| m.read(Metric::parse))
                .collect::<Result<_>>()?,
        ),
        "grid" => every_step(|step| step.sweep.len() >= 2, "a grid needs two swept keys")
            .map(|()| FindingKind::Grid(metric))?,
        "knee" => {
            every_step(
                |step| step.sweep.iter().any(|(dial, _)| dial.ends_with("qd")),
                "a knee needs a list for qd",
            )?;
            FindingKind::Knee(node.optional("within", str::parse)?.unwrap_or(KNEE_SHARE))
        }
        "highest_rate" => {
            every_step(
                |step| step.streams.iter().any(|stream| stream.rate.is_some()),
                "the step has no rate",
            )?;
            FindingKind::HighestRate
        }
        "limits" => FindingKind::Limits(limits(node, steps)?),
        "ratio" => FindingKind::Ratio(RatioSpec {
            metric,
            of: selector(node.required("of")?, &[], steps)?,
            to: selector(node.required("to")?, &[], steps)?,
            above: node.optional("above", parse_number)?,
            then: words("then")?.unwrap_or_default(),
            otherwise: words("otherwise")?.unwrap_or_default(),
        }),
        "cliff" => FindingKind::Cliff,
        "integrity" => FindingKind::Integrity,
        "health" => FindingKind::Health,
        other => bail!(node.error(format!("a finding of the kind {other} cannot be read"))),
    };
    ensure!(
        !steps.is_empty() || matches!(kind, FindingKind::Health | FindingKind::Integrity),
        node.error("it needs a load in the same step")
    );
    let names: Vec<_> = steps
        .iter()
        .take(100)
        .flat_map(|step| &step.streams)
        .map(|s| (s.name.as_str(), s.name.as_str()))
        .collect();
    Ok(FindingSpec {
        name: words("name")?.unwrap_or_else(|| kind_name.into()),
        title: words("title")?,
        at: node.get("at").map(|at| selector(at, &[], steps)).transpose()?.unwrap_or_default(),
        stream: node.optional("stream", |typed| {
            text::choose(typed, "stream of this step", &names).map(str::to_owned)
        })?,
        kind,
    })
}

fn limits(node: &TomlNode, steps: &[Step]) -> Result<Limits> {
    let entries = |key| node.get(key).map_or(Ok(&[][..]), TomlNode::entries);
    let bounds = |key| -> Result<Vec<(Metric, f64)>> {
        let bound = |entry: &TomlNode| {
            ensure!(
                entry.entries().is_err(),
                entry.error("a dot splits a key in TOML; use an underscore, as in p99_9")
            );
            entry.read(|value| {
                Metric::parse(&entry.key).and_then(|metric| Ok((metric, metric.parse_value(value)?)))
            })
        };
        entries(key)?.iter().map(bound).collect()
    };
    let share =
        |entry: &TomlNode| entry.read(|value| Ok((Nanos::parse_positive(&entry.key)?, value.parse()?)));
    let limits = Limits {
        at_most: bounds("at_most")?,
        at_least: bounds("at_least")?,
        over: entries("over")?.iter().map(share).collect::<Result<_>>()?,
        every: node.optional("every", Nanos::parse_positive)?,
    };
    let count = limits.at_most.len() + limits.at_least.len() + limits.over.len();
    ensure!(count > 0, node.error("it sets no limit; add one like at_most = { p99 = \"1ms\" }"));
    if let Some(every) = limits.every {
        let fits =
            |step: &Step| step.duration.is_some_and(|time| (1..=PERIOD_LIMIT).contains(&(time.0 / every.0)));
        ensure!(
            steps.iter().all(fits),
            node.error(format!("\"every\" must go into the step's duration 1 to {PERIOD_LIMIT} times"))
        );
    }
    Ok(limits)
}
