//! The small panels: queue, temperature, power and settling. What is unknown gets words, and no panel.

use super::steady;
use crate::chart::ColorRole;
use crate::load::Stream;
use crate::record::GaugeSource;
use crate::timeline::DriveHistory;
use crate::tui::Scene;
use crate::tui::panel::{Panel, columns, faint};
use crate::units::{Celsius, Watts, show};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

pub fn watts(scene: Scene<'_>) -> Option<f64> {
    let is_measured = scene.history().sources.power.name().is_some();
    if is_measured { scene.latest(|point| point.power_w) } else { None }
}

fn rated(scene: Scene<'_>) -> Option<(u8, Watts)> {
    scene.history().drives.first().and_then(DriveHistory::rated_power)
}

fn has_temperature(scene: Scene<'_>) -> bool {
    let history = scene.history();
    history.sources.temperature.name().is_some()
        || history.seconds.iter().any(|point| point.temperature_c.is_some())
}

fn has_power(scene: Scene<'_>) -> bool {
    scene.history().power_source.is_some()
}

pub fn has_sensors(scene: Scene<'_>) -> bool {
    has_temperature(scene) || has_power(scene)
}

/// A few words for each sensor that has no panel.
pub fn absent(scene: Scene<'_>) -> Vec<String> {
    let sources = &scene.history().sources;
    let mut words = Vec::new();
    if !has_temperature(scene) {
        words.push(format!("temperature: {}", sources.temperature.describe()));
    }
    match rated(scene) {
        _ if has_power(scene) => {}
        Some((state, ceiling)) => {
            words.push(format!("power: ≤ {} W rated in PS{state}", show::trimmed(ceiling.0)));
        }
        None => words.push("power: not measured".into()),
    }
    words
}

/// Only the sensors that the target has get a panel.
pub fn row(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let mut panels: Vec<fn(&mut Frame<'_>, Rect, Scene<'_>)> = vec![queue];
    if has_temperature(scene) {
        panels.push(temperature);
    }
    if has_power(scene) {
        panels.push(power);
    }
    let [area, settling] =
        columns(area, [Fill(1), Length(if area.width >= 120 { area.width / 4 } else { 0 })]);
    steady::gauge(frame, settling, scene);
    let places = Layout::horizontal(vec![Fill(1); panels.len()]).split(area);
    for (draw, place) in panels.iter().zip(places.iter()) {
        draw(frame, *place, scene);
    }
}

/// What is achieved, of what was asked.
pub fn describe_depth(scene: Scene<'_>) -> String {
    let history = scene.history();
    let step = history.current().filter(|step| step.segment.depth() > 0);
    let followed = scene.following();
    let last = match scene.followed() {
        Some(_) => scene.followed_point().map(|point| point.depth.into()),
        None => history.last_second().map(|(sum, span)| sum.depth_us as f64 / 1e6 / span.as_secs()),
    };
    let streams = step.map(|step| followed.streams_in(&step.segment.streams));
    let asked = streams.map(|streams| streams.iter().map(Stream::depth).sum::<u32>());
    let achieved = show::or_unknown(
        last.or(step.map(|step| followed.part_of(&step.segment.streams, &step.totals).depth())),
        show::depth,
    );
    let ceiling =
        if streams.is_some_and(|streams| streams.iter().any(Stream::is_paced)) { "≤" } else { "" };
    asked.map_or(achieved.clone(), |asked| format!("{achieved} of {ceiling}{asked}"))
}

fn queue(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let workers = scene
        .latest(|point| Some(point.cores))
        .filter(|cores| *cores > 0.0)
        .map(|cores| format!("CPU {:.0}%", cores * 100.0));
    let host = scene
        .latest(|point| point.host_cpu_pct)
        .map(|pct| format!("host{} {pct:.0}%", if workers.is_some() { "" } else { " CPU" }));
    let panel = Panel::new("Queue")
        .value(describe_depth(scene), ColorRole::Depth)
        .below([workers, host].map(|words| words.map(faint).into_iter().collect()));
    panel.chart(frame, area, &scene.span(area).depth());
}

fn why_unread(source: &GaugeSource) -> String {
    if source.name().is_some() { "no reading yet".into() } else { source.describe() }
}

pub fn temperature(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    let chart = scene.span(area).temperature();
    let title = if area.width >= 24 { "Temperature" } else { "Temp" };
    let limit = history.drives.first().and_then(|drive| drive.info.warning_c);
    let now = scene.latest(|point| point.temperature_c).map(Celsius);
    if now.is_none() && chart.is_empty() {
        return Panel::new(title).words(frame, area, why_unread(&history.sources.temperature));
    }
    let is_hot = now.zip(limit).is_some_and(|(now, limit)| now >= limit);
    let ink = if is_hot { ColorRole::Bad } else { ColorRole::Heat };
    Panel::new(title)
        .value(show::or_unknown(now, |now| now.to_string()), ink)
        .caption(limit.map(|limit| format!("warns at {limit}")).unwrap_or_default())
        .chart(frame, area, &chart);
}

pub fn power(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    let chart = scene.span(area).power();
    let now = watts(scene);
    if now.is_none() && chart.is_empty() {
        return Panel::new("Power").words(frame, area, why_unread(&history.sources.power));
    }
    let efficiency = now.zip(scene.whole_speed()).filter(|(watts, (iops, _))| *watts > 0.0 && *iops > 0.0);
    let efficiency = efficiency.map(|(watts, (iops, bytes))| {
        [
            show::estimate_if(
                history.are_iops_estimated(),
                format!("{} kIOPS/W", show::digits3(iops / watts / 1e3)),
            ),
            format!("{} MB/s/W", show::digits3(bytes / watts / 1e6)),
        ]
    });
    let source = history.sources.power.name().map_or("no reading".into(), str::to_owned);
    let panel = Panel::new("Power")
        .value(show::or_unknown(now, |watts| Watts(watts).to_string()), ColorRole::Power)
        .above([vec![faint(source)]]);
    panel.below(efficiency.into_iter().flatten().map(|words| vec![faint(words)])).chart(frame, area, &chart);
}
