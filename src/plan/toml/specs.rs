//! Reads the findings that a step asks for.

use super::node::TomlNode;
use crate::load::{Operation, Stream};
use crate::plan::Step;
use crate::plan::findings::{Bound, FindingKind, FindingSpec, Limits, RatioSpec, StepSelector};
use crate::stats::{KNEE_SHARE, Metric};
use crate::units::{Nanos, parse_number, text};
use anyhow::{Result, ensure};

const COMMON: &[&str] = &["kind", "name", "title", "at", "stream"];
const PERIOD_LIMIT: u64 = 10_000;

/// Picks out steps by their settings or label. One that picks none is a mistake.
pub fn selector(node: &TomlNode, besides: &[&str], steps: &[Step]) -> Result<StepSelector> {
    node.allow_only(&[Stream::KEYS, &["label", "power_state"], besides])?;
    let mut selector = StepSelector::default();
    for entry in node.entries()?.iter().filter(|entry| !besides.contains(&entry.key.as_str())) {
        if Stream::KEYS.contains(&entry.key.as_str()) {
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

type KindReader = fn(&TomlNode, &[Step]) -> Result<FindingKind>;

/// Each kind's name, its own keys, and how they are read.
const KINDS: [(&str, &[&str], KindReader); 11] = [
    ("table", &["metrics"], table),
    ("grid", &["metric"], grid),
    ("knee", &["within"], knee),
    ("highest_rate", &[], highest_rate),
    ("limits", &["at_most", "at_least", "over", "every"], limits),
    ("ratio", &["metric", "of", "to", "above", "then", "otherwise"], ratio),
    ("cliff", &[], |_, _| Ok(FindingKind::Cliff)),
    ("power_states", &[], power_states),
    ("surface", &[], surface),
    ("integrity", &[], |_, _| Ok(FindingKind::Integrity)),
    ("health", &[], |_, _| Ok(FindingKind::Health)),
];

fn words(node: &TomlNode, key: &str) -> Result<Option<String>> {
    node.get(key).map(TomlNode::text).transpose()
}

fn metric(node: &TomlNode) -> Result<Metric> {
    Ok(node.optional("metric", Metric::parse)?.unwrap_or(Metric::Iops))
}

pub fn read(node: &TomlNode, steps: &[Step]) -> Result<FindingSpec> {
    node.entries().map_err(|_| node.error("it takes a table, as in finding = { kind = \"knee\" }"))?;
    let (kind_name, keys, read_kind) = node
        .required("kind")?
        .read(|typed| text::choose(typed, "kind of finding", &KINDS.map(|kind| (kind.0, kind))))?;
    node.allow_only(&[COMMON, keys])?;
    let kind = read_kind(node, steps)?;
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
        name: words(node, "name")?.unwrap_or_else(|| kind_name.into()),
        title: words(node, "title")?,
        at: node.get("at").map(|at| selector(at, &[], steps)).transpose()?.unwrap_or_default(),
        stream: node.optional("stream", |typed| {
            text::choose(typed, "stream of this step", &names).map(str::to_owned)
        })?,
        kind,
    })
}

fn table(node: &TomlNode, _: &[Step]) -> Result<FindingKind> {
    let listed = node.get("metrics").map_or(&[][..], TomlNode::items);
    Ok(FindingKind::Table(listed.iter().map(|metric| metric.read(Metric::parse)).collect::<Result<_>>()?))
}

fn grid(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    ensure!(steps.iter().any(|step| step.sweep.len() >= 2), node.error("a grid needs two swept keys"));
    Ok(FindingKind::Grid(metric(node)?))
}

fn knee(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let sweeps_depth = steps.iter().flat_map(|step| &step.sweep).any(|(dial, _)| dial.ends_with("qd"));
    ensure!(sweeps_depth, node.error("a knee needs a list for qd"));
    Ok(FindingKind::Knee(node.optional("within", str::parse)?.unwrap_or(KNEE_SHARE)))
}

fn highest_rate(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let has_rate =
        steps.iter().flat_map(|step| &step.streams).any(|stream| stream.is_paced() && stream.hold.is_none());
    ensure!(has_rate, node.error("the step has no rate"));
    Ok(FindingKind::HighestRate)
}

fn power_states(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let has_states = !steps.is_empty() && steps.iter().all(|step| step.power_state.is_some());
    ensure!(has_states, node.error("it needs a power_state for each load of the step"));
    Ok(FindingKind::PowerStates)
}

fn surface(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let is_one_scan = matches!(steps, [step] if step.duration.is_none() && !step.until_steady && matches!(step.streams.as_slice(), [only] if only.scan.is_some() && only.duration.is_none()));
    ensure!(is_one_scan, node.error("it needs one load with scan = \"10m\", and no other end than its pass"));
    Ok(FindingKind::Surface)
}

fn ratio(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    Ok(FindingKind::Ratio(RatioSpec {
        metric: metric(node)?,
        of: selector(node.required("of")?, &[], steps)?,
        to: selector(node.required("to")?, &[], steps)?,
        above: node.optional("above", parse_number)?,
        then: words(node, "then")?.unwrap_or_default(),
        otherwise: words(node, "otherwise")?.unwrap_or_default(),
    }))
}

fn bound(entry: &TomlNode) -> Result<Bound> {
    ensure!(
        entry.entries().is_err(),
        entry.error("a dot splits a key in TOML; use an underscore, as in p99_9")
    );
    entry.read(|value| Bound::parse(&entry.key, value))
}

fn limits(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let entries = |key| node.get(key).map_or(Ok(&[][..]), TomlNode::entries);
    let bounds = |key| -> Result<Vec<Bound>> {
        let mut bounds = Vec::new();
        for entry in entries(key)? {
            match (Operation::named(&entry.key), entry.entries()) {
                (Some(operation), Ok(inner)) => {
                    for entry in inner {
                        bounds.push(Bound { operation: Some(operation), ..bound(entry)? });
                    }
                }
                _ => bounds.push(bound(entry)?),
            }
        }
        Ok(bounds)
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
    Ok(FindingKind::Limits(limits))
}
