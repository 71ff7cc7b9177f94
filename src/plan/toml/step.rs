//! Builds one step from the single values that reach it.

use super::node::TomlNode;
use crate::load::{AMOUNTS, Pattern, RateShare, Stream, WorkAmount, goes_with_trace, line};
use crate::nvme::pages::PowerState;
use crate::plan::step::PlannedPowerState;
use crate::plan::{FRESH_FILE, PlanInputs, Step};
use crate::record::SegmentKind;
use crate::steady::SteadyRule;
use crate::units::{Nanos, Percent, parse_count, parse_number, parse_switch, text};
use anyhow::{Result, anyhow, bail, ensure};

#[rustfmt::skip]
pub const KEYS: &[&str] = &[
    "action", "label", "duration", "warmup", "until_steady", "must_settle", "follows_dials", "round", "min_fills", "min_duration", "max_drift", "max_backlog",
    "max_threads", "scale", "read_back", "power_state", "check_size", "drop_cache", "ends_with_first", "add", "write_cache", "runs", "order", "stream", "step",
];
/// Those that hold values, and not more tables.
pub const VALUE_KEYS: &[&str] = KEYS.split_at(KEYS.len() - 3).0;

#[derive(Clone)]
pub struct StepSetting {
    /// `None` for the step, and so for all its streams.
    pub stream: Option<usize>,
    pub node: TomlNode,
}

/// `25% of peak`, which only a plan can say.
pub fn rate_share(typed: &str) -> Result<Option<RateShare>> {
    let Some((share, rest)) = typed.split_once('%') else { return Ok(None) };
    let label = rest.trim().split_once(char::is_whitespace).filter(|(of, _)| of.eq_ignore_ascii_case("of"));
    let Some((_, label)) = label else {
        bail!("a share needs the label of an earlier step, as in \"25% of peak\"");
    };
    Ok(Some(RateShare { share: share.parse()?, of: text::plain(label.trim()) }))
}

fn set(stream: &mut Stream, key: &str, value: &str) -> Result<()> {
    if key == "rate" && stream.replay.is_none() {
        stream.rate_share = rate_share(value)?;
        if stream.rate_share.is_some() {
            stream.rate = None;
            return Ok(());
        }
    }
    stream.set(key, value)
}

/// A trace has its own sizes and places. Anything else that it inherits and cannot follow must not be lost unseen.
fn set_trace(stream: &mut Stream, node: &TomlNode, only_reads: bool) -> Result<()> {
    const SHAPE: [&str; 9] = ["pattern", "read", "trim", "bs", "align", "zones", "zipf", "jumps", "arrivals"];
    let inherited = if stream.replay.is_none() { stream.settings() } else { Vec::new() };
    node.read(|path| stream.set("trace", path))?;
    if stream.replay.is_none() {
        return Ok(());
    }
    if let Some((key, _)) = inherited.iter().find(|(key, _)| !SHAPE.contains(key) && !goes_with_trace(key)) {
        bail!(node.error(format!(
            "a trace cannot follow the {key} that it would inherit; give that only to the other loads"
        )));
    }
    if only_reads {
        stream.set("read", "100")?;
    }
    Ok(())
}

fn parse_cache_off(typed: &str) -> Result<bool> {
    text::choose(typed, "setting of the cache", &[("off", true), ("false", true), ("as-found", false)])
}

/// Its `run` is the last of its runs, if it has several.
pub fn build(
    table: &TomlNode,
    settings: &[StepSetting],
    streams: usize,
    inputs: &PlanInputs,
) -> Result<Step> {
    let of =
        |stream| settings.iter().filter(move |setting| setting.stream == stream).map(|setting| &setting.node);
    let last = |key: &str| of(None).rfind(|node| node.key == key);
    let actions = [
        ("load", SegmentKind::Load),
        ("fill", SegmentKind::Fill),
        ("purge", SegmentKind::Purge),
        ("idle", SegmentKind::Idle),
        (FRESH_FILE, SegmentKind::Purge),
    ];
    let action = last("action")
        .map_or(Ok(SegmentKind::Load), |node| node.read(|typed| text::choose(typed, "action", &actions)))?;
    let mut step = Step::new(action, Vec::new(), inputs.rule);
    let named_action = last("action").map(TomlNode::text).transpose()?;
    step.is_fresh_file = named_action.is_some_and(|typed| text::word(&typed) == text::word(FRESH_FILE));
    let mut base = inputs.base.clone();
    if action == SegmentKind::Fill {
        base = Stream { verify: base.verify, buffered: base.buffered, slow: base.slow, ..Stream::fill(1) };
    }
    let has_read_flag = inputs.load_flags.contains(&"read");
    // A trace decides what the other keys mean, wherever it stands among them.
    if action == SegmentKind::Load
        && let Some(node) = last("trace")
    {
        let only_reads = has_read_flag && base.read == Percent::ALL;
        set_trace(&mut base, node, only_reads)?;
    }
    let amounts: Vec<&str> = AMOUNTS.iter().copied().filter(|key| table.get(key).is_some()).collect();
    ensure!(
        amounts.len() < 2,
        table.error(format!("it has {}, and can end by only one; remove the other", amounts.join(" and ")))
    );
    let mut scale = 1.0;
    for node in of(None) {
        let time = || node.read(Nanos::parse_positive).map(Some);
        match node.key.as_str() {
            "action" => {}
            "label" => step.label = Some(node.text()?).filter(|label| !label.is_empty()),
            "duration" if action != SegmentKind::Purge => step.duration = time()?,
            "power_state" => {
                let number = node.read(|typed| {
                    PowerState::parse_number(typed)
                        .map_err(|error| anyhow!("{error}; or write power_state = \"all\""))
                })?;
                step.power_state = Some(PlannedPowerState { number, rated_w: None });
            }
            "offset" | "size" if action == SegmentKind::Purge => {
                return Err(node.error(
                    "a purge takes the run's whole region, which only --offset and --size can narrow",
                ));
            }
            // What an outer step sets for its loads is nothing to the others.
            _ if matches!(action, SegmentKind::Purge | SegmentKind::Idle) => {
                ensure!(
                    table.get(&node.key).is_none(),
                    node.error(format!("it means nothing to a step that is {}", action.name()))
                );
            }
            "warmup" => step.warmup = Some(node.read(str::parse)?).filter(|time| *time > Nanos::ZERO),
            "until_steady" => step.until_steady = node.read(parse_switch)?,
            "must_settle" => step.must_settle = node.read(parse_switch)?,
            "follows_dials" => step.follows_dials = node.read(parse_switch)?,
            "round" => step.rule.round = node.read(SteadyRule::parse_round)?,
            "min_fills" => {
                step.rule.min_fills = node.read(parse_number)?;
                step.rule.has_given_fills = true;
            }
            "min_duration" => step.rule.min_duration = node.read(str::parse)?,
            "max_drift" => step.rule.max_drift = node.read(SteadyRule::parse_max_drift)?,
            "max_backlog" => step.max_backlog = time()?,
            "max_threads" => step.max_threads = Some(node.read(parse_count)?),
            "scale" => scale = node.read(parse_number)?,
            "check_size" => step.check_size = node.read(parse_switch)?,
            "ends_with_first" => step.ends_with_first = node.read(parse_switch)?,
            "drop_cache" => step.drops_cache = node.read(parse_switch)?,
            "read_back" => step.read_back = node.read(parse_switch)?,
            "write_cache" => step.write_cache_off = node.read(parse_cache_off)?,
            "runs" => step.run = Some(node.read(parse_count)?).filter(|runs| *runs > 1),
            "trace" if action == SegmentKind::Fill => {
                ensure!(table.get("trace").is_none(), node.error("a fill replays no trace; use a load step"));
            }
            "add" | "trace" => {}
            key => node.read(|value| set(&mut base, key, value))?,
        }
    }
    if step.is_fresh_file {
        step.label = Some(FRESH_FILE.into());
    }
    if matches!(action, SegmentKind::Purge | SegmentKind::Idle) {
        ensure!(
            action == SegmentKind::Purge || step.duration.is_some(),
            table.error("an idle step needs a duration")
        );
        return Ok(step);
    }
    for index in 0..streams.max(1) {
        let name = if streams > 1 { format!("stream{}", index + 1) } else { base.name.clone() };
        let mut stream = Stream { name, ..base.clone() };
        if let Some(node) = of(Some(index)).rfind(|node| node.key == "trace") {
            ensure!(action == SegmentKind::Load, node.error("a fill replays no trace; use a load step"));
            let only_reads = (has_read_flag || last("read").is_some()) && stream.read == Percent::ALL;
            set_trace(&mut stream, node, only_reads)?;
        }
        for node in of(Some(index)) {
            match node.key.as_str() {
                "trace" => {}
                "name" => stream.name = node.text()?,
                "duration" => stream.duration = Some(node.read(Nanos::parse_positive)?),
                key => node.read(|value| set(&mut stream, key, value))?,
            }
        }
        stream.scale(scale);
        if action == SegmentKind::Fill {
            ensure!(
                !stream.reads() && !stream.trims(),
                table.error("a fill only writes; for reads or trims use a load step")
            );
            stream.once = stream.pattern == Pattern::Random;
        }
        ensure!(
            step.streams.iter().all(|other| !other.is_named(&stream.name)),
            table.error("two streams have one name")
        );
        // A stream at none of its peak is the point with which the others are compared.
        if stream.rate_share.as_ref().is_none_or(|rate| rate.share > Percent::NONE) {
            step.streams.push(stream);
        }
    }
    ensure!(!step.streams.is_empty(), table.error("a rate of 0% would do nothing; use an idle step"));
    let first_added = step.streams.len();
    for node in of(None).filter(|node| node.key == "add") {
        node.read(|line| line::add_stream(&mut step.streams, line))?;
    }
    for added in &mut step.streams[first_added..] {
        added.scale(scale);
    }
    ensure!(
        !step.read_back || step.follows_dials || step.verifies(),
        table.error("read_back checks the stamps that verify writes; add verify = true")
    );
    step.read_back |= step.follows_dials || step.streams.iter().any(Stream::reads_back_as_it_goes);
    ensure!(
        step.duration.is_none_or(|duration| step.longest_delay() < duration),
        table.error("a stream's delay is as long as the step, so it would never begin; shorten it")
    );
    ensure!(
        step.warmup.is_none() || step.streams.iter().any(|stream| stream.delay.is_none()),
        table.error("every stream has a delay, so none would warm up; leave out one or the other")
    );
    if inputs.load_flags.contains(&"threads") && step.max_threads.take().is_some() {
        for stream in &mut step.streams {
            stream.threads = stream.threads.min(stream.depth());
        }
    }
    if !step.until_steady
        && let Some(node) = last("min_duration")
    {
        time_by_bytes(&mut step)
            .ok_or_else(|| node.error("it needs until_steady, or one stream with a rate and bytes"))?;
    }
    if let (true, Some(node)) = (step.check_size, last("check_size")) {
        let covers_region = |stream: &Stream| {
            let is_by_passes =
                matches!(stream.amount, Some(WorkAmount::Passes(_))) && stream.duration.is_none();
            is_by_passes && stream.has_whole_region()
        };
        let is_whole = step.duration.is_none() && step.streams.iter().all(covers_region);
        ensure!(
            action == SegmentKind::Fill && is_whole,
            node.error("it writes all over the drive, so it needs a fill of the whole region, by passes")
        );
    }

    // What goes on beside a trace lasts as long as it does.
    step.ends_with_first |=
        step.replay().is_some() && step.streams.iter().filter(|stream| stream.comes_to_an_end()).count() == 1;
    ensure!(
        step.replay().is_none() || !step.until_steady,
        table.error("a replay ends with its trace; leave out until_steady")
    );
    let has_own_amounts =
        step.streams.iter().any(|stream| stream.amount.is_some() || stream.duration.is_some());
    ensure!(
        !step.follows_dials || (action == SegmentKind::Load && !has_own_amounts),
        table.error("follows_dials needs a load that ends by the step's duration, its trace or steady state")
    );
    ensure!(
        step.has_end(),
        table.error("this step would never end; give it a duration, bytes, fills, or until_steady = true")
    );
    Ok(step)
}

/// So many bytes at a fixed rate are so much time, which is then kept between the least and the most.
fn time_by_bytes(step: &mut Step) -> Option<()> {
    let [stream] = step.streams.as_mut_slice() else { return None };
    let WorkAmount::Bytes(bytes) = stream.amount.take()? else { return None };
    let time = stream.time_for(bytes.0)?;
    let least = std::mem::take(&mut step.rule.min_duration);
    step.duration = Some(time.min(step.duration.unwrap_or(Nanos::NEVER)).max(least));
    Some(())
}
