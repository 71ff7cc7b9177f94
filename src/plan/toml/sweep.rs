//! Expands a `[[step]]` table's lists, ranges and inner steps.

use super::node::{TomlNode, TomlValue};
use super::step::{self, StepSetting};
use crate::load::{STREAM_LIMIT, Stream, is_full_speed, parse_speed};
use crate::nvme::pages::PowerState;
use crate::plan::ladders::swept_keys;
use crate::plan::{PlanInputs, STEP_LIMIT, Step};
use crate::units::{Bytes, Nanos, Rate, parse_number, show, text};
use anyhow::{Result, ensure};
use std::collections::HashMap;

/// Where a range with no end is cut. In steps of 10k IOPS it is far past any drive.
const OPEN_RANGE_VALUES: usize = 2000;
const NESTING_LIMIT: usize = 8;

#[derive(Default)]
pub struct ExpandedSteps {
    pub steps: Vec<Step>,
    pub open_ended: bool,
    pub sweeps_all_power_states: bool,
    pub names_power_state: bool,
    /// One for each step.
    sources: Vec<StepSource>,
}

#[derive(Clone, Default)]
struct StepSource {
    /// The places of the inner tables that lead to it.
    tables: Vec<usize>,
    /// The key whose range has no end.
    open_key: Option<String>,
}

/// A swept key and its values.
struct SweepAxis {
    name: String,
    stream: Option<usize>,
    values: Vec<TomlNode>,
}

/// What inner steps inherit.
#[derive(Clone, Default)]
struct SweepScope {
    settings: Vec<StepSetting>,
    streams: usize,
    sweep: Vec<(String, String)>,
    source: StepSource,
}

pub fn expand(table: &TomlNode, inputs: &PlanInputs) -> Result<ExpandedSteps> {
    let mut expanded = ExpandedSteps::default();
    expand_into(table, SweepScope::default(), inputs, &mut expanded)?;
    // The rungs that miss their rates are excused, and those after them are not run.
    ensure!(
        !expanded.open_ended || expanded.sources.iter().all(|source| source.open_key.is_some()),
        table.error("a range without \"to\" ends its [[step]], so give the inner steps that are not on it a [[step]] of their own")
    );
    if expanded.open_ended || table.get("stop_after_missed").is_some() {
        number_ladders(&mut expanded);
    }
    Ok(expanded)
}

/// A ladder climbs the range that has no end, or else the swept rate that has the most values.
fn number_ladders(ExpandedSteps { steps, sources, .. }: &mut ExpandedSteps) {
    let rates: Vec<String> =
        swept_keys(&*steps, &["rate", "scale", "speed"]).into_iter().map(Into::into).collect();
    let mut ladders = HashMap::new();
    for (step, source) in steps.iter_mut().zip(sources) {
        let rate = rates.iter().find(|rate| step.sweep.iter().any(|(key, _)| key == *rate));
        let climbed = source.open_key.as_ref().or(rate);
        let mut others = step.sweep.clone();
        others.retain(|(key, _)| Some(key) != climbed);
        let count = ladders.len();
        step.ladder = *ladders.entry((&source.tables, others, step.run)).or_insert(count);
    }
}

fn expand_into(
    table: &TomlNode,
    mut scope: SweepScope,
    inputs: &PlanInputs,
    out: &mut ExpandedSteps,
) -> Result<()> {
    ensure!(
        scope.source.tables.len() < NESTING_LIMIT,
        table.error(format!("steps nest deeper than the limit of {NESTING_LIMIT}"))
    );
    let streams = table.list("stream");
    ensure!(
        streams.len() <= STREAM_LIMIT,
        table.error(format!("it has more than the limit of {STREAM_LIMIT} streams"))
    );
    if !streams.is_empty() {
        scope.settings.retain(|setting| setting.stream.is_none());
        scope.streams = streams.len();
    }
    let is_setting = |node: &&TomlNode| {
        step::VALUE_KEYS.contains(&node.key.as_str()) || Stream::KEYS.contains(&node.key.as_str())
    };
    let mut given: Vec<(Option<usize>, &TomlNode)> =
        table.entries()?.iter().filter(is_setting).map(|node| (None, node)).collect();
    for (index, stream) in streams.iter().enumerate() {
        stream.allow_only(&[Stream::KEYS, &["name", "duration"]])?;
        given.extend(stream.entries()?.iter().map(|node| (Some(index), node)));
    }
    let mut axes = Vec::new();
    for (stream, node) in given {
        if node.key == "power_state"
            && matches!(&node.value, TomlValue::Text(typed) if text::word(typed) == "all")
        {
            // Which of them the drive has is known only when the plan is fitted.
            out.sweeps_all_power_states = true;
            let values = (0..PowerState::LIMIT).map(|number| node.with_text(number.to_string())).collect();
            axes.push(SweepAxis { name: node.key.clone(), stream, values });
            continue;
        }
        out.names_power_state |= node.key == "power_state";
        // As with the flag, several of them run together.
        if node.key == "add" {
            scope.settings.extend(node.items().iter().map(|line| StepSetting { stream, node: line.clone() }));
            continue;
        }
        let owner = stream.map(|index| {
            streams[index].get("name").map_or(Ok(format!("stream{}", index + 1)), TomlNode::text)
        });
        let name = owner.transpose()?.map_or(node.key.clone(), |owner| format!("{owner}.{}", node.key));
        // An inner step's own value takes it off the range.
        scope.source.open_key.take_if(|key| *key == name);
        if let TomlValue::Text(_) = node.value {
            scope.settings.push(StepSetting { stream, node: node.clone() });
            continue;
        }
        let mut is_open = false;
        let values = values(node, &mut is_open)?;
        if is_open {
            out.open_ended = true;
            scope.source.open_key = Some(name.clone());
        }
        axes.push(SweepAxis { name, stream, values });
    }
    order(table, &mut axes)?;
    let count = axes
        .iter()
        .try_fold(1usize, |count, axis| count.checked_mul(axis.values.len()))
        .unwrap_or(usize::MAX);
    let too_many =
        || table.error(format!("the sweep expands to more than the limit of {STEP_LIMIT} steps; split it"));
    ensure!(count <= STEP_LIMIT, too_many());
    for point in 0..count {
        let mut scope = scope.clone();
        let mut stride = count;
        for axis in &axes {
            stride /= axis.values.len();
            let node = &axis.values[point / stride % axis.values.len()];
            scope.sweep.push((axis.name.clone(), shown(node)?));
            scope.settings.push(StepSetting { stream: axis.stream, node: node.clone() });
        }
        let Some(inner) = table.get("step") else {
            let step =
                Step { sweep: scope.sweep, ..step::build(table, &scope.settings, scope.streams, inputs)? };
            for number in 1..=step.run.unwrap_or(1) {
                ensure!(out.steps.len() < STEP_LIMIT, too_many());

                out.sources.push(scope.source.clone());
                out.steps.push(Step { run: step.run.and(Some(number)), ..step.clone() });
            }
            continue;
        };
        ensure!(!inner.items().is_empty(), inner.error("the list is empty"));
        for (place, table) in inner.items().iter().enumerate() {
            table.allow_only(&[step::KEYS, Stream::KEYS])?;
            let mut scope = scope.clone();
            scope.source.tables.push(place);
            expand_into(table, scope, inputs, out)?;
        }
    }
    Ok(())
}

/// Outermost first: those that `order` names, then the rest as they stand in the file.
fn order(table: &TomlNode, axes: &mut [SweepAxis]) -> Result<()> {
    for named in table.list("order").iter().rev() {
        let known: Vec<(&str, usize)> =
            axes.iter().enumerate().map(|(index, axis)| (axis.name.as_str(), index)).collect();
        let index = named.read(|typed| text::choose(typed, "swept key of this step", &known))?;
        axes[..=index].rotate_right(1);
    }
    Ok(())
}

/// A swept value as tables show it, however it was spelled.
fn shown(node: &TomlNode) -> Result<String> {
    node.read(|typed| {
        let mut stream = Stream::default();
        Ok(match node.key.as_str() {
            "rate" if let Some(rate) = step::rate_share(typed)? => rate.share.to_string(),
            "speed" if is_full_speed(typed) => "max".into(),
            "speed" => format!("×{}", show::trimmed(parse_speed(typed)?)),
            "threads" if text::word(typed) == "auto" => "auto".into(),
            "trace" => text::plain(typed.trim()),
            key if Stream::KEYS.contains(&key) => {
                stream.set(key, typed)?;
                match key {
                    "bs" if stream.sizes.is_empty() => stream.block.to_string(),
                    "read" => stream.read.to_string(),
                    "trim" => stream.trim.to_string(),
                    "entropy" => stream.entropy.to_string(),
                    "rate" => stream.rate.map_or("unlimited".into(), |rate| rate.to_string()),
                    "think" => stream.think.unwrap_or_default().to_string(),
                    _ => stream
                        .settings()
                        .into_iter()
                        .find(|(name, _)| *name == key)
                        .map_or(text::word(typed), |(_, value)| value),
                }
            }
            "power_state" => {
                PowerState::parse_number(typed).map_or(text::plain(typed), |number| number.to_string())
            }
            _ => text::plain(typed.trim()),
        })
    })
}

fn values(node: &TomlNode, open_ended: &mut bool) -> Result<Vec<TomlNode>> {
    let mut values = Vec::new();
    let mut is_open = false;
    for item in node.items() {
        ensure!(
            !is_open,
            item.error(
                "nothing can follow a range without \"to\"; put it first, or in a [[step]] of its own"
            )
        );
        match item.value {
            TomlValue::Table(_) => values.extend(range(item, &mut is_open)?),
            _ => values.push(item.clone()),
        }
        ensure!(
            values.len() <= STEP_LIMIT,
            node.error(format!("it has more than the limit of {STEP_LIMIT} values"))
        );
    }
    ensure!(!values.is_empty(), node.error("the list is empty"));
    if is_open {
        let amounts = values.iter().map(|value| value.read(|typed| quantity(&node.key, typed)));
        let amounts: Vec<(f64, &str)> = amounts.collect::<Result<_>>()?;
        ensure!(
            amounts.is_sorted_by(|(lower, unit), (higher, next_unit)| lower <= higher && unit == next_unit),
            node.error("a list that ends in a range without \"to\" must rise, in one unit; put it in order")
        );
    }
    *open_ended |= is_open;
    Ok(values)
}

/// With the unit in which it is spelled again.
fn quantity(key: &str, typed: &str) -> Result<(f64, &'static str)> {
    Ok(match key {
        "bs" | "align" | "offset" | "size" | "bytes" | "stride" | "offset_align" => {
            (typed.parse::<Bytes>()?.0 as f64, "")
        }
        "think" | "delay" | "duration" | "warmup" | "round" | "min_duration" | "max_backlog" | "slow"
        | "scan" => (typed.parse::<Nanos>()?.0 as f64, "ns"),
        "rate" => match typed.parse()? {
            Rate::Iops(iops) => (iops, ""),
            Rate::BytesPerS(bytes) => (bytes, "B/s"),
        },
        _ => (parse_number(typed.trim().trim_end_matches('%'))?, ""),
    })
}

/// `{ from = "5k", to = "100k", step = "5k" }`, or with `factor`.
fn range(node: &TomlNode, open_ended: &mut bool) -> Result<Vec<TomlNode>> {
    node.allow_only(&[&["from", "to", "step", "factor"]])?;
    let quantity = |typed: &str| quantity(&node.key, typed);
    let (from, unit) = node.required("from")?.read(quantity)?;
    let to = node.optional("to", quantity)?;
    let step = node.optional("step", quantity)?;
    ensure!(
        to.iter().chain(&step).all(|(_, theirs)| *theirs == unit),
        node.error("the range mixes IOPS and bandwidth")
    );
    let to = to.map(|(to, _)| to);
    let falling = to.is_some_and(|to| to < from);
    let nth: Box<dyn Fn(f64) -> f64> = match (step, node.optional("factor", parse_number)?) {
        (Some((step, _)), None) if step > 0.0 => {
            Box::new(move |n| from + n * if falling { -step } else { step })
        }
        (None, Some(factor)) if factor > 1.0 && from > 0.0 => {
            Box::new(move |n| from * factor.powf(if falling { -n } else { n }))
        }
        _ => return Err(node.error("a range needs either a step above 0, or a factor above 1")),
    };
    *open_ended |= to.is_none();
    let inside = |value: &f64| match to {
        Some(to) if falling => *value >= to - 1e-9,
        Some(to) => *value <= to * (1.0 + 1e-9),
        None => *value <= from * 1e4,
    };
    let most = if to.is_some() { STEP_LIMIT + 1 } else { OPEN_RANGE_VALUES };
    let spelled = |value: f64| node.with_text(format!("{}{unit}", show::trimmed(value.max(0.0))));
    Ok((0..most).map(|n| nth(n as f64)).take_while(inside).map(spelled).collect())
}
