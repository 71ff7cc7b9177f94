//! Reads the findings that a step asks for.

use super::node::TomlNode;
use crate::load::{Limit, Metric, Pattern, Side, Stream};
use crate::plan::Step;
use crate::plan::findings::{AnswerSpec, FigureSpec, FindingKind, FindingSpec, Limits, Pick, RatioSpec};
use crate::record::{StepSelector, WarningCode};
use crate::stats::KNEE_SHARE;
use crate::units::{Nanos, Percent, parse_number, parse_switch, text};
use anyhow::{Result, ensure};

const COMMON: &[&str] = &["kind", "name", "title", "at", "stream"];
const FIGURE_LIMIT: usize = 64;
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
        steps.iter().any(|step| step.is_taken_by(&selector)),
        node.error("none of this step's points has these settings")
    );
    Ok(selector)
}

type KindReader = fn(&TomlNode, &[Step]) -> Result<FindingKind>;

/// Each kind's name, its own keys, and how they are read.
const KINDS: [(&str, &[&str], KindReader); 17] = [
    ("table", &["metrics"], |node, _| metrics(node, "metrics").map(FindingKind::Table)),
    ("reads_and_writes", &["metrics"], reads_and_writes),
    ("answer", &["text", "figure"], answer),
    ("fastest", &[], |_, _| Ok(FindingKind::Fastest)),
    ("grid", &["metric"], grid),
    ("knee", &["within"], knee),
    ("highest_rate", &[], highest_rate),
    ("limits", &["at_most", "at_least", "over", "every", "margin", "unless", "then", "otherwise"], limits),
    ("ratio", &["metric", "of", "to", "above", "then", "otherwise"], ratio),
    ("cliff", &[], |_, _| Ok(FindingKind::Cliff)),
    ("power_states", &[], power_states),
    ("surface", &[], surface),
    ("integrity", &[], |_, _| Ok(FindingKind::Integrity)),
    ("health", &[], |_, _| Ok(FindingKind::Health)),
    ("logs", &["strict"], logs),
    ("slc_cache", &[], slc_cache),
    ("working_set", &[], working_set),
];

pub fn metric(node: &TomlNode) -> Result<Metric> {
    Ok(node.optional("metric", Metric::parse)?.unwrap_or(Metric::Iops))
}

/// The name of one of the steps' streams, as they spell it.
pub fn stream_named(typed: &str, steps: &[Step]) -> Result<String> {
    let mut names = Vec::new();
    for stream in steps.iter().take(100).flat_map(|step| &step.streams) {
        names.push((stream.name.as_str(), stream.name.as_str()));
    }
    text::choose(typed, "stream of this step", &names).map(str::to_owned)
}

/// A step's `require`, which is a `limits` finding.
pub fn required(typed: &str, steps: &[Step]) -> Result<FindingSpec> {
    ensure!(!steps.is_empty(), "it needs a load in the same step");
    let list = Limit::parse_list(typed)?;
    for name in list.iter().filter_map(|limit| limit.stream.as_ref()) {
        stream_named(name, steps)?;
    }
    Ok(FindingSpec::of_limits(Limits { list, ..Limits::default() }))
}

/// `None` for limits that are all "none".
pub fn read(node: &TomlNode, steps: &[Step]) -> Result<Option<FindingSpec>> {
    node.entries().map_err(|_| node.error("it takes a table, as in finding = { kind = \"knee\" }"))?;
    let (kind_name, keys, read_kind) = node
        .required("kind")?
        .read(|typed| text::choose(typed, "kind of finding", &KINDS.map(|kind| (kind.0, kind))))?;
    node.allow_only(&[COMMON, keys])?;
    let kind = read_kind(node, steps)?;
    ensure!(
        !steps.is_empty()
            || matches!(kind, FindingKind::Health | FindingKind::Integrity | FindingKind::Logs { .. }),
        node.error("it needs a load in the same step")
    );
    if matches!(&kind, FindingKind::Limits(limits) if limits.list.is_empty()) {
        return Ok(None);
    }
    Ok(Some(FindingSpec {
        name: node.words("name")?.unwrap_or_else(|| kind_name.into()),
        title: node.words("title")?,
        at: node.get("at").map(|at| selector(at, &[], steps)).transpose()?.unwrap_or_default(),
        stream: node.optional("stream", |typed| stream_named(typed, steps))?,
        kind,
    }))
}

pub fn metrics(node: &TomlNode, key: &str) -> Result<Vec<Metric>> {
    node.list(key).iter().map(|metric| metric.read(Metric::parse)).collect()
}

fn reads_and_writes(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let is_labelled = steps.iter().all(|step| step.streams.is_empty() || step.label.is_some());
    ensure!(is_labelled, node.error("its rows are labels, so each load needs one"));
    let listed = metrics(node, "metrics")?;
    Ok(FindingKind::ReadsAndWrites(if listed.is_empty() { vec![Metric::Bandwidth] } else { listed }))
}

fn answer(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let text = node.required("text")?.text()?;
    let mut unexplained = text.clone();
    let mut figures = Vec::new();
    let picks = [("highest", Pick::Highest), ("lowest", Pick::Lowest)];
    let listed = node.required("figure")?.items();
    ensure!(
        listed.len() <= FIGURE_LIMIT,
        node.error(format!("it has more than the limit of {FIGURE_LIMIT} figures"))
    );
    for figure in listed {
        let spec = FigureSpec {
            at: selector(figure, &["name", "metric", "pick"], steps)?,
            name: figure.required("name")?.text()?,
            metric: metric(figure)?,
            pick: figure.choice("pick", "choice", &picks)?.unwrap_or(Pick::Highest),
        };
        unexplained = unexplained.replace(&spec.placeholder(), "");
        figures.push(spec);
    }
    ensure!(!unexplained.contains('{'), node.error("its text has a {name} that is none of its figures"));
    Ok(FindingKind::Answer(AnswerSpec { text, figures }))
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

fn logs(node: &TomlNode, _: &[Step]) -> Result<FindingKind> {
    Ok(FindingKind::Logs { is_strict: node.optional("strict", parse_switch)? == Some(true) })
}

/// Whether each load is one stream that goes as fast as it can, and that `is_wanted` takes.
fn has_only_loads(steps: &[Step], is_wanted: fn(&Stream) -> bool) -> bool {
    let is_plain = |step: &Step| match step.streams.as_slice() {
        [] => true,
        [only] => is_wanted(only) && !only.is_paced() && !only.trims(),
        _ => false,
    };
    steps.iter().all(is_plain) && steps.iter().any(|step| !step.streams.is_empty())
}

fn slc_cache(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let only_writes = has_only_loads(steps, |stream| !stream.reads() && !stream.buffered);
    let is_cold = steps.iter().all(|step| step.warmup.is_none() && step.run.is_none());
    ensure!(
        only_writes && is_cold,
        node.error("it needs direct writes in one stream with no rate, warm-up or runs, and may have idle steps between them")
    );
    Ok(FindingKind::SlcCache)
}

fn working_set(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let only_reads = has_only_loads(steps, |stream| stream.pattern == Pattern::Random && !stream.writes());
    let sweeps_size = steps.iter().all(|step| matches!(step.sweep.as_slice(), [(key, _)] if key == "size"));
    ensure!(
        only_reads && sweeps_size,
        node.error("it needs random reads with no rate, and a list for size alone")
    );
    Ok(FindingKind::WorkingSet)
}

fn ratio(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    Ok(FindingKind::Ratio(RatioSpec {
        metric: metric(node)?,
        of: selector(node.required("of")?, &[], steps)?,
        to: selector(node.required("to")?, &[], steps)?,
        above: node.optional("above", parse_number)?,
        then: node.words("then")?.unwrap_or_default(),
        otherwise: node.words("otherwise")?.unwrap_or_default(),
    }))
}

/// Adds the limits of a table. TOML splits `read.p99` at its dot, so `outer` is the name so far.
fn add_limits(list: &mut Vec<Limit>, table: &TomlNode, outer: &str, side: Side) -> Result<()> {
    for entry in table.entries()? {
        let name = format!("{outer}{}", entry.key);
        if entry.entries().is_ok() {
            add_limits(list, entry, &format!("{name}."), side)?;
        } else if text::word(&entry.text()?) != "none" {
            // "none" lets a parameter leave a limit out.
            list.push(entry.read(|value| Limit::parse_parts(&name, side, value))?);
        }
    }
    Ok(())
}

fn warning(node: &TomlNode) -> Result<WarningCode> {
    let codes = [
        ("cached", WarningCode::Cached),
        ("cpu_bound", WarningCode::CpuBound),
        ("foreign_io", WarningCode::ForeignIo),
        ("host_busy", WarningCode::HostBusy),
        ("throttled", WarningCode::Throttled),
    ];
    node.read(|typed| text::choose(typed, "warning that can spoil a limit", &codes))
}

fn limits(node: &TomlNode, steps: &[Step]) -> Result<FindingKind> {
    let entries = |key| node.get(key).map_or(Ok(&[][..]), TomlNode::entries);
    let margin: Percent = node.optional("margin", str::parse)?.unwrap_or(Percent::NONE);
    ensure!(margin < Percent::ALL, node.error("a margin of 100% would pass anything; lower it"));
    let mut list = Vec::new();
    for (key, side) in [("at_most", Side::AtMost), ("at_least", Side::AtLeast)] {
        if let Some(table) = node.get(key) {
            add_limits(&mut list, table, "", side)?;
        }
    }
    for limit in &mut list {
        limit.value *= 1.0 + if limit.side == Side::AtMost { margin.fraction() } else { -margin.fraction() };
    }
    if let Some(table) = node.get("over") {
        add_limits(&mut list, table, "over_", Side::AtMost)?;
    }
    let limits = Limits {
        list,
        every: node.optional("every", Nanos::parse_positive)?,
        unless: node.list("unless").iter().map(warning).collect::<Result<_>>()?,
        then: node.words("then")?,
        otherwise: node.words("otherwise")?,
    };
    ensure!(
        ["at_most", "at_least", "over"].iter().any(|key| entries(key).is_ok_and(|listed| !listed.is_empty())),
        node.error("it sets no limit; add one like at_most = { p99 = \"1ms\" }")
    );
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
