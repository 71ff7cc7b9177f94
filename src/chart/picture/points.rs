//! A test's points, and the keys in which they differ.

use super::Entrant;
use crate::chart::ColorRole;
use crate::figures::{Followed, Gathered, LoadIdentity, StepFigures};
use crate::load::{Operation, Stream};
use crate::record::{ChartSpec, Segment, SegmentKind};
use crate::stats::Totals;
use crate::units::{Percent, show};

/// These follow from the other keys, or only say when a step ends.
const UNTOLD: &[&str] = &["threads", "bytes", "ios", "fills", "passes", "delay", "buffered"];

/// One key's value at one point.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub key: String,
    /// Along an axis.
    pub value: String,
    /// In a legend.
    pub words: String,
    /// For those that have an order of their own.
    pub number: Option<f64>,
}

pub struct TestPoint {
    pub name: String,
    pub settings: Vec<Setting>,
    /// Of the stream that is drawn.
    pub totals: Totals,
    pub missed_rate: bool,
    pub depth: u32,
    /// How hard it pushes: its rate, or failing that its depth.
    pub push: f64,
    pub ink: ColorRole,
}

impl TestPoint {
    pub fn setting(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.key == key)
    }
}

pub fn key_title(key: &str) -> String {
    let (stream, own) = key.rsplit_once('.').unwrap_or(("", key));
    let title = match own {
        "bs" => "block size",
        "qd" => "queue depth",
        "read" => "read share",
        "trim" => "trim share",
        "think" => "the pause before it",
        "power_state" => "power state",
        "label" => "load",
        other => other,
    };
    if stream.is_empty() { title.into() } else { format!("{stream} {title}") }
}

fn mix(stream: &Stream) -> String {
    if stream.read == Percent::ALL {
        "read".into()
    } else if stream.read == Percent::NONE {
        "write".into()
    } else {
        format!("{}/{}", show::trimmed(stream.read.0), show::trimmed(100.0 - stream.read.0))
    }
}

/// `stream` is the only one of its step.
fn setting(key: &str, value: &str, stream: Option<&Stream>) -> Setting {
    let plain = |words: String, number| Setting { key: key.into(), value: value.into(), words, number };
    let shown = |value, words, number| Setting { key: key.into(), value, words, number: Some(number) };
    match (key, stream) {
        ("label" | "pattern", _) => plain(value.into(), None),
        ("power_state", _) => {
            shown(format!("PS{value}"), format!("PS{value}"), value.parse().unwrap_or_default())
        }
        ("read", Some(stream)) => shown(stream.read.to_string(), mix(stream), stream.read.0),
        ("qd", Some(stream)) => plain(format!("QD {value}"), Some(stream.depth().into())),
        ("bs", Some(stream)) if stream.sizes.is_empty() => {
            shown(stream.block.exact(), stream.block.to_string(), stream.block.0 as f64)
        }
        ("entropy", Some(stream)) => {
            shown(stream.entropy.to_string(), format!("entropy {}", stream.entropy), stream.entropy.0)
        }
        ("rate", Some(stream)) => plain(format!("at {value}"), stream.most_iops()),
        ("think", Some(stream)) => {
            let pause = stream.think.unwrap_or_default();
            shown(pause.to_string(), format!("pause {pause}"), pause.as_secs())
        }
        _ if value == "true" => plain(key.into(), None),
        _ => plain(format!("{} {value}", key_title(key)), None),
    }
}

/// The keys that were swept come last, in their order.
fn settings_of(step: &StepFigures) -> Vec<Setting> {
    let segment = &step.first;
    let swept = segment.place.as_ref().map_or(&[][..], |place| &place.sweep);
    let only = if let [only] = segment.streams.as_slice() { Some(only) } else { None };
    let mut given: Vec<(&str, String)> = Vec::new();
    given.extend(step.first.own_label().map(|label| ("label", label.into())));
    given.extend(segment.power_state.map(|state| ("power_state", state.to_string())));
    // In a sweep of several streams, the others are swept too, and one at 0% leaves a step with only one.
    if swept.iter().any(|(key, _)| key.contains('.')) {
        given.retain(|(key, _)| *key != "label");
    } else {
        given.extend(only.iter().flat_map(|stream| stream.settings()));
    }
    given.retain(|(key, _)| !UNTOLD.contains(key) && swept.iter().all(|(name, _)| name != key));
    given.extend(swept.iter().map(|(key, value)| (key.as_str(), value.clone())));
    given.iter().map(|(key, value)| setting(key, value, only)).collect()
}

fn is_taken(step: &StepFigures, spec: &ChartSpec) -> bool {
    let Segment { label, streams, power_state, .. } = &*step.first;
    let has_stream =
        spec.stream.as_ref().is_none_or(|name| streams.iter().any(|stream| stream.name == *name));
    has_stream && spec.at.takes(label, streams, *power_state)
}

/// The steps of a test that a chart is of.
pub fn steps<'a>(entrant: &Entrant<'a>, spec: &ChartSpec) -> Vec<&'a StepFigures> {
    entrant.steps.iter().copied().filter(|step| is_taken(step, spec)).collect()
}

pub fn followed(spec: &ChartSpec) -> Followed {
    spec.stream.clone().map_or(Followed::First, Followed::Named)
}

fn ink_of(streams: &[Stream]) -> ColorRole {
    let does = |operation| streams.iter().any(|stream| stream.does(operation));
    let mut done = Operation::ALL.into_iter().filter(|operation| does(*operation));
    match (done.next(), done.next()) {
        (Some(only), None) => ColorRole::of_operation(only),
        (Some(_), Some(_)) => ColorRole::Median,
        (None, _) => ColorRole::Faint,
    }
}

fn point(repeats: Vec<&StepFigures>, entrant: &Entrant<'_>, followed: &Followed) -> TestPoint {
    let step = repeats[0];
    let stream = followed.place_in(&step.first.streams).unwrap_or(0);
    let load = entrant.subject.history.load_figures(repeats, Some(stream));
    let missed_rate = load.missed_load().is_some();
    let name = match step.first.own_label() {
        Some(label) => crate::load::in_power_state(label.into(), step.first.power_state),
        None => step.first.title(),
    };
    let streams = followed.streams_in(&step.first.streams);
    let depth: u32 = streams.iter().map(Stream::depth).sum();
    let push = streams.iter().map(Stream::rate_iops).sum::<Option<f64>>().unwrap_or(depth.into());
    let settings = settings_of(step);
    TestPoint { name, push, settings, totals: load.totals, missed_rate, depth, ink: ink_of(streams) }
}

/// Each once, however often it was repeated, in the order in which they first ran.
pub fn of(entrant: &Entrant<'_>, spec: &ChartSpec) -> Vec<TestPoint> {
    let geometry = entrant.subject.history.info.geometry();
    let mut by_load = Gathered::new();
    for step in steps(entrant, spec).into_iter().filter(|step| step.first.action != SegmentKind::Fill) {
        let sweep = step.first.place.as_ref().map(|place| &place.sweep);
        by_load.add((LoadIdentity::of(&step.first, &geometry), sweep, step.first.own_label()), step);
    }
    let mut points: Vec<TestPoint> =
        by_load.lists.into_iter().map(|(_, repeats)| point(repeats, entrant, &followed(spec))).collect();
    tell_apart(&mut points);
    points
}

/// Points that share a label are named for the swept keys too.
fn tell_apart(points: &mut [TestPoint]) {
    let mut by_name = Gathered::new();
    for point in points {
        by_name.add(point.name.clone(), point);
    }
    for (name, namesakes) in by_name.lists.into_iter().filter(|(_, namesakes)| namesakes.len() > 1) {
        let keys = differing_keys(namesakes.iter().map(|point| &**point));
        for point in namesakes {
            point.name = format!("{name} {}", words_for(point, &keys));
        }
    }
}

/// Those that do not have one value at all of these points.
pub fn differing_keys<'a>(points: impl Iterator<Item = &'a TestPoint> + Clone) -> Vec<String> {
    let mut keys: Vec<&str> = Vec::new();
    for setting in points.clone().flat_map(|point| &point.settings) {
        if !keys.contains(&setting.key.as_str()) {
            keys.push(&setting.key);
        }
    }
    let differs = |key: &&str| {
        let mut values = points.clone().map(|point| point.setting(key).map(|setting| &setting.value));
        let first = values.next();
        values.any(|value| Some(value) != first)
    };
    keys.into_iter().filter(differs).map(str::to_owned).collect()
}

pub fn words_for(point: &TestPoint, keys: &[String]) -> String {
    let words: Vec<&str> = keys.iter().filter_map(|key| Some(point.setting(key)?.words.as_str())).collect();
    words.join(" ")
}
