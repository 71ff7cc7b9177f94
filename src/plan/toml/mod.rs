//! Reads a plan in TOML. docs/plans.md describes the format.
//!
//! [`node`] holds the file as a tree. [`sweep`] expands each table's lists into points, [`step`] builds a step from
//! each point, and [`specs`] and [`chart`] read the findings and the charts that the table asks for.

mod chart;
mod node;
mod specs;
mod step;
mod sweep;

use super::findings::FindingSpec;
use super::source::{INCLUDE_LIMIT, PlanText, interpolate};
use super::{
    Condition, Plan, PlanInputs, Repetition, Search, SearchDial, SmallBlockPolicy, StepGroup, presets,
};
use crate::load::{Limit, Metric, Stream};
use crate::record::{Departure, Finding, SegmentKind};
use crate::steady::{PATIENCE, WINDOW};
use crate::units::{Percent, parse_count, parse_switch, text};
use anyhow::{Result, anyhow, ensure};
use node::{TomlNode, TomlValue};
use sweep::ExpandedSteps;

const PLAN_KEYS: &[&str] = &[
    "title",
    "purpose",
    "takes",
    "differs",
    "require",
    "write_cache",
    "telemetry",
    "fixed_load",
    "one_page",
    "engine",
    "poll",
    "sqpoll",
    "params",
    "step",
];
#[rustfmt::skip]
const GROUP_KEYS: &[&str] = &[
    "repeat", "track", "max_rounds", "search", "finding", "precondition", "shared", "only_if", "small_blocks",
    "stop_after_missed", "chart", "require", "quote", "otherwise", "large_sizes",
];
const ROUND_LIMIT: u32 = 1000;
/// Values that parameters may add to a plan.
const FILL_IN_LIMIT: usize = 200_000;

pub fn read(source: &PlanText, inputs: &PlanInputs, depth: usize) -> Result<Plan> {
    let mut root = TomlNode::parse(source)?;
    root.allow_only(&[PLAN_KEYS])?;
    let parameters = parameters(&root, inputs)?;
    fill_in(&mut root, &parameters, &mut 0)?;
    let is_off = |key| Ok::<_, anyhow::Error>(root.optional(key, parse_switch)? == Some(false));
    if root.get("fixed_load").is_some()
        && let Some(key) = inputs.load_flag_beside(&["threads", "buffered", "slow", "entropy", "verify"])
    {
        let name = source.short_name();
        ensure!(
            is_off("fixed_load")?,
            "{name} answers for one set load, which --{key} would change; leave that flag out, or edit a copy of the plan"
        );
    }
    let write_cache_off = is_off("write_cache")?;
    let telemetry_off = is_off("telemetry")?;
    let engines = [("sync", true), ("uring", false), ("io_uring", false)];
    let mut plan = Plan {
        title: root.words("title")?.unwrap_or_else(|| source.short_name()),
        purpose: root.words("purpose")?.unwrap_or_default(),
        takes: root.words("takes")?,
        wants_sync_engine: root.choice("engine", "engine", &engines)? == Some(true),
        poll: root.optional("poll", parse_switch)? == Some(true),
        sqpoll: root.optional("sqpoll", parse_switch)? == Some(true),
        required: root.optional("require", Limit::parse_list)?.unwrap_or_default(),
        ..Plan::default()
    };
    let mut differences = Vec::new();
    for sentence in root.list("differs") {
        differences.push(Finding::departure(Departure::Differs, sentence.text()?));
    }
    let tables = root.list("step");
    ensure!(!tables.is_empty(), "{}: the plan has no steps; each begins with a line [[step]]", source.name);
    let mut has_only_sync_presets = true;
    for table in tables {
        let first = plan.groups.len();
        if let Some(name) = table.get("preset") {
            table.allow_only(&[&["preset"]])?;
            ensure!(
                depth < INCLUDE_LIMIT,
                name.error(format!("presets nest deeper than the limit of {INCLUDE_LIMIT}"))
            );
            let included = read(&name.read(presets::source)?, inputs, depth + 1)?;
            has_only_sync_presets &= included.wants_sync_engine;
            plan.include(included);
        } else {
            has_only_sync_presets = false;
            plan.groups.push(StepGroup {
                plan: source.short_name(),
                plan_title: plan.title.clone(),
                plan_purpose: plan.purpose.clone(),
                prints_on_one_page: depth == 0 && root.optional("one_page", parse_switch)? == Some(true),
                ..group(table, inputs)?
            });
            note_keys(table, &mut plan);
        }
        for group in &mut plan.groups[first..] {
            group.write_cache_off |= write_cache_off;
            group.telemetry_off |= telemetry_off;
        }
        plan.check_size().map_err(|error| table.error(error))?;
    }
    plan.wants_sync_engine |= has_only_sync_presets;
    // The first group that nothing leaves out.
    if let Some(group) = plan.groups.iter_mut().find(|group| !group.precondition && group.shared.is_none()) {
        group.departures.extend(differences);
    }
    Ok(plan)
}

fn note_keys(table: &TomlNode, plan: &mut Plan) {
    for entry in table.entries().unwrap_or_default() {
        match entry.key.as_str() {
            "step" | "stream" => {
                for inner in entry.items() {
                    note_keys(inner, plan);
                }
            }
            key if Stream::KEYS.contains(&key) => drop(plan.keys_set.insert(key.into())),
            _ => {}
        }
    }
}

/// The plan's defaults, less what `--set` replaces.
fn parameters(root: &TomlNode, inputs: &PlanInputs) -> Result<Vec<TomlNode>> {
    let declared = root.get("params").map_or(Ok(&[][..]), TomlNode::entries)?;
    let value = |default: &TomlNode| match (inputs.parameter(&default.key), &default.value) {
        (None, _) => default.clone(),
        (Some(given), TomlValue::List(_)) => {
            let items = given
                .trim_matches(['[', ']'])
                .split(',')
                .map(|item| default.with_text(item.trim().trim_matches('"').into()));
            let mut list = default.clone();
            list.value = TomlValue::List(items.collect());
            list
        }
        (Some(given), _) => default.with_text(given.into()),
    };
    Ok(declared.iter().map(value).collect())
}

fn fill_in(node: &mut TomlNode, parameters: &[TomlNode], added: &mut usize) -> Result<()> {
    let find = |name: &str| {
        parameters.iter().find(|parameter| parameter.key == text::word(name)).ok_or_else(|| {
            let known: Vec<&str> = parameters.iter().map(|parameter| parameter.key.as_str()).collect();
            anyhow!("{} is not in [params]; {}", text::quoted(name), text::suggest(name, &known))
        })
    };
    match &mut node.value {
        TomlValue::List(nodes) | TomlValue::Table(nodes) => {
            for node in nodes.iter_mut().filter(|node| node.key != "params") {
                fill_in(node, parameters, added)?;
            }
            return Ok(());
        }
        TomlValue::Text(text) if !text.contains("${") => return Ok(()),
        TomlValue::Text(_) => {}
    }
    let value =
        node.read(|text| match text.trim().strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
            // Standing alone, a parameter may be a whole list.
            Some(name) if !name.contains('}') => Ok(find(name)?.value.clone()),
            _ => interpolate(text, |name| find(name)?.text()).map(TomlValue::Text),
        })?;
    node.value = value;
    let mut pending = vec![&mut *node];
    let key = pending[0].key.clone();
    while let Some(inner) = pending.pop() {
        *added += 1;
        match &mut inner.value {
            TomlValue::List(items) => {
                for item in items.iter_mut() {
                    item.key.clone_from(&key);
                }
                pending.extend(items);
            }
            TomlValue::Table(entries) => pending.extend(entries),
            TomlValue::Text(text) => *added += text.len() / 16,
        }
    }
    ensure!(*added <= FILL_IN_LIMIT, node.error("the parameters make the plan too large; split it"));
    Ok(())
}

fn group(table: &TomlNode, inputs: &PlanInputs) -> Result<StepGroup> {
    table.allow_only(&[GROUP_KEYS, step::KEYS, Stream::KEYS, &["preset"]])?;
    let only_findings =
        table.entries()?.iter().all(|entry| entry.key == "finding") && table.get("finding").is_some();
    let ExpandedSteps { steps, open_ended, sweeps_all_power_states, names_power_state, .. } =
        if only_findings { ExpandedSteps::default() } else { sweep::expand(table, inputs)? };
    ensure!(
        !(sweeps_all_power_states && names_power_state),
        table.error("a power state by number cannot stand beside \"all\"; give it a [[step]] of its own")
    );
    let prepares = !steps.is_empty()
        && steps.iter().all(|step| matches!(step.action, SegmentKind::Purge | SegmentKind::Fill));
    let small_blocks = [
        ("refuse", SmallBlockPolicy::Refuse),
        ("skip", SmallBlockPolicy::Skip),
        ("round-up", SmallBlockPolicy::RoundUp),
    ];
    let mut specs = Vec::from_iter(table.optional("require", |typed| specs::required(typed, &steps))?);
    for spec in table.list("finding") {
        specs.extend(specs::read(spec, &steps)?);
    }
    let conditions = [
        ("unwritten", Condition::Unwritten),
        ("preconditioning", Condition::Asked),
        ("new-file", Condition::NewFile),
        ("writes-allowed", Condition::WritesAllowed),
    ];
    let only_if = table.choice("only_if", "condition", &conditions)?;
    let otherwise = table.words("otherwise")?;
    ensure!(
        otherwise.is_none() || only_if == Some(Condition::WritesAllowed),
        table.error("\"otherwise\" says what is left open without writes; add only_if = \"writes-allowed\"")
    );
    let skips_large_sizes =
        table.choice("large_sizes", "choice", &[("refuse", false), ("skip", true)])? == Some(true);
    let asks_verdict = table.get("search").is_some() || specs.iter().any(FindingSpec::is_verdict);
    ensure!(
        !skips_large_sizes || !asks_verdict,
        table.error(
            "a verdict needs every point, so it cannot go with large_sizes = \"skip\"; list sizes that fit"
        )
    );
    let is_repeated = table.get("repeat").is_some() || table.get("search").is_some();
    let has_runs = steps.iter().any(|step| step.run.is_some());
    ensure!(
        !has_runs || !is_repeated,
        table.error("runs go with neither repeat nor search; leave out one of them")
    );
    ensure!(
        !(has_runs || is_repeated) || steps.iter().all(|step| !step.follows_dials),
        table.error(
            "a dialled load cannot stand for a repeat, a run or a search's trial; leave out follows_dials"
        )
    );
    let flow = flow(table, &steps, &specs)?;
    let may_settle = steps.iter().any(|step| step.until_steady || step.follows_dials);
    ensure!(
        matches!(flow, Repetition::UntilSteady { .. })
            || may_settle
            || !steps.iter().any(|step| step.must_settle),
        table.error("must_settle needs until_steady = true, or repeat = \"until-steady\"")
    );
    let quotes = [("all", false), ("best", true)];
    let quotes_best = table.choice("quote", "choice", &quotes)? == Some(true);
    ensure!(has_runs || !quotes_best, table.error("the best is one of several runs; add runs = 3"));
    let rated = steps.iter().all(|step| step.streams.iter().any(|stream| stream.rate.is_some()));
    ensure!(
        !open_ended || rated,
        table.error("a sweep without \"to\" ends when its rate is not held, so it needs a rate")
    );
    let scans = steps.iter().flat_map(|step| &step.streams).any(|stream| stream.scan.is_some());
    ensure!(
        !scans || (!is_repeated && !has_runs && steps.iter().all(|step| step.warmup.is_none())),
        table.error("a scan runs once, with no warm-up; leave out repeat, runs, search and warmup")
    );
    Ok(StepGroup {
        origin: table.origin(),
        flow,
        specs,
        charts: table.get("chart").map(|node| chart::read(node, &steps)).transpose()?,
        quotes_best,
        precondition: table.optional("precondition", parse_switch)?.unwrap_or(prepares),
        shared: table.words("shared")?,
        only_if,
        otherwise,
        skips_large_sizes,
        small_blocks: table.choice("small_blocks", "choice", &small_blocks)?.unwrap_or_default(),
        stop_after_missed: table.optional("stop_after_missed", parse_count)?.or(open_ended.then_some(2)),
        open_ended,
        sweeps_all_power_states,
        steps,
        ..StepGroup::default()
    })
}

fn flow(table: &TomlNode, steps: &[super::Step], specs: &[FindingSpec]) -> Result<Repetition> {
    let rounds = |typed: &str| {
        let count = parse_count(typed)?;
        ensure!(count <= ROUND_LIMIT, "{count} rounds are over the limit of {ROUND_LIMIT}");
        Ok(count)
    };
    let until_steady =
        table.optional("repeat", |typed| Ok(text::word(typed) == "until_steady"))? == Some(true);
    if !until_steady && let Some(stray) = table.get("track").or(table.get("max_rounds")) {
        return Err(stray.error("it needs repeat = \"until-steady\""));
    }
    match (table.get("search"), table.get("repeat")) {
        (Some(search), Some(_)) => Err(search.error("a step cannot both search and repeat")),
        (Some(search), None) => {
            let is_judged = specs.iter().any(|spec| steps.iter().any(|step| spec.sets_limit_on(step)));
            read_search(search, steps, is_judged).map(Repetition::Search)
        }
        (None, Some(_)) if until_steady => {
            let track = |node: &TomlNode| {
                let metric = specs::metric(node)?;
                Ok((specs::selector(node, &["metric"], steps)?, metric))
            };
            let tracks = match table.get("track") {
                Some(listed) => listed.items().iter().map(track).collect::<Result<_>>()?,
                None => vec![(Default::default(), Metric::Iops)],
            };
            let max_rounds =
                table.optional("max_rounds", rounds)?.map_or(WINDOW + PATIENCE, |count| count as usize);
            Ok(Repetition::UntilSteady { tracks, max_rounds })
        }
        (None, Some(times)) => times
            .read(|typed| rounds(typed).map_err(|e| anyhow!("{e}; or say \"until-steady\"")))
            .map(Repetition::Times),
        (None, None) => Ok(Repetition::Once),
    }
}

/// The streams beside it keep their own rates and depths.
fn searched_stream(node: &TomlNode, step: &super::Step, dial: SearchDial) -> Result<usize> {
    let names: Vec<&str> = step.streams.iter().map(|stream| stream.name.as_str()).collect();
    let names = names.join(", ");
    if let Some(named) = node.get("stream") {
        ensure!(
            dial != SearchDial::Scale,
            named.error("scale multiplies the rates of all the streams; leave this out")
        );
        return named.read(|typed| {
            step.place_of_stream(typed)
                .ok_or_else(|| anyhow::anyhow!("the step has no such stream; it has {names}"))
        });
    }
    if step.streams.len() == 1 || dial == SearchDial::Scale {
        return Ok(0);
    }
    step.place_of_stream("main").ok_or_else(|| {
        node.error(format!("the step has the streams {names}; say which one to search with stream = \"NAME\", or search them all with dial = \"scale\""))
    })
}

fn read_search(node: &TomlNode, steps: &[super::Step], judged: bool) -> Result<Search> {
    node.allow_only(&[&["dial", "stream", "from", "to", "within"]])?;
    let dials = [("rate", SearchDial::Rate), ("qd", SearchDial::Qd), ("scale", SearchDial::Scale)];
    let dial = node.required("dial")?.read(|typed| text::choose(typed, "dial to search", &dials))?;
    let [step] = steps else { return Err(node.error("a search takes one step, with no sweep")) };
    ensure!(step.action == SegmentKind::Load, node.error("only a load can be searched"));
    ensure!(
        dial != SearchDial::Qd || judged,
        node.error("every depth would pass; add a finding of kind \"limits\"")
    );
    let has_trace = step.replay().is_some();
    ensure!(
        dial != SearchDial::Rate || !has_trace,
        node.error("a trace has its own times, so it takes no rate; search its speed with dial = \"scale\"")
    );
    let rated = has_trace || step.streams.iter().any(|stream| stream.rate.is_some());
    ensure!(dial != SearchDial::Scale || rated, node.error("scale multiplies rates, and this step has none"));
    ensure!(
        step.streams.iter().all(|stream| stream.hold.is_none() && stream.rate_share.is_none()),
        node.error("a search sets the load itself, so it goes with neither a hold nor a share of a rate")
    );
    let from = node.required("from")?.read(parse_count)?;
    let to = node.optional("to", parse_count)?;
    ensure!(to.is_none_or(|to| to >= from), node.error("\"to\" is under \"from\""));
    let within = node.optional("within", str::parse)?.unwrap_or(Percent(2.0));
    Ok(Search {
        dial,
        stream: searched_stream(node, step, dial)?,
        from: from.into(),
        to: to.map(u64::from),
        has_given_end: to.is_some(),
        within,
    })
}
