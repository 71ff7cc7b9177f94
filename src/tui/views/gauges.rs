//! The small panels: queue, temperature, power and settling. What is unknown says why, in little room.

use super::steady;
use crate::chart::ColorRole;
use crate::load::Stream;
use crate::record::GaugeSource;
use crate::timeline::DriveHistory;
use crate::tui::Scene;
use crate::tui::panel::{Panel, columns, faint, inked};
use crate::units::{Celsius, Watts, show};
use ratatui::Frame;
use ratatui::layout::Constraint::Fill;
use ratatui::layout::Rect;

pub fn watts(scene: Scene<'_>) -> Option<f64> {
    let is_measured = scene.history().sources.power.name().is_some();
    if is_measured { scene.latest(|point| point.power_w) } else { None }
}

fn rated(scene: Scene<'_>) -> Option<(u8, Watts)> {
    scene.history().drives.first().and_then(DriveHistory::rated_power)
}

pub fn row(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let sources = &scene.history().sources;
    let wide = area.width >= 120;
    let known =
        [!matches!(sources.temperature, GaugeSource::Missing { .. }), scene.history().power_source.is_some()];
    if known == [false, false] && rated(scene).is_none() {
        let [queue_area, sensors, settling] = columns(area, [Fill(1); 3]);
        queue(frame, queue_area, scene);
        let why = sources.temperature.describe();
        let has_room = usize::from(sensors.width) >= why.len() + 25;
        let host_cpu = if has_room { scene.latest(|point| point.host_cpu_pct) } else { None };
        match host_cpu {
            Some(pct) => {
                let panel = Panel::new("Host CPU")
                    .value(format!("{pct:.0}%"), ColorRole::Depth)
                    .caption(format!("temperature, power: {why}"));
                panel.chart(frame, sensors, &scene.span(sensors).share("", |point| point.host_cpu_pct));
            }
            None => Panel::new("Temperature, power").words(frame, sensors, why),
        }
        return steady::gauge(frame, settling, scene);
    }
    let share = |known: bool| Fill(if known || !wide { 2 } else { 1 });
    let [queue_area, heat, supply, settling] =
        columns(area, [Fill(2), share(known[0]), share(known[1]), Fill(2)]);
    queue(frame, queue_area, scene);
    temperature(frame, heat, scene);
    power(frame, supply, scene);
    steady::gauge(frame, settling, scene);
}

fn queue(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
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
    let of = if area.width >= 24 { " of " } else { "/" };
    let value = asked.map_or(achieved.clone(), |asked| format!("{achieved}{of}{ceiling}{asked}"));
    let workers = scene
        .latest(|point| Some(point.cores))
        .filter(|cores| *cores > 0.0)
        .map(|cores| format!("CPU {:.0}%", cores * 100.0));
    let host = scene
        .latest(|point| point.host_cpu_pct)
        .map(|pct| format!("host{} {pct:.0}%", if workers.is_some() { "" } else { " CPU" }));
    let panel = Panel::new("Queue")
        .value(value, ColorRole::Depth)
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
        let mut lines = Vec::new();
        if let Some((state, ceiling)) = rated(scene) {
            lines.push(inked(format!("≤ {} W rated", show::trimmed(ceiling.0)), ColorRole::Power).into());
            lines.push(faint(format!("in PS{state}")).into());
        }
        lines.push(faint(why_unread(&history.sources.power)).into());
        return Panel::new("Power").lines(frame, area, lines);
    }
    let efficiency = now.zip(scene.whole_speed()).filter(|(watts, (iops, _))| *watts > 0.0 && *iops > 0.0);
    let efficiency = efficiency.map(|(watts, (iops, bytes))| {
        [
            format!("{} kIOPS/W", show::digits3(iops / watts / 1e3)),
            format!("{} MB/s/W", show::digits3(bytes / watts / 1e6)),
        ]
    });
    let source = history.sources.power.name().map_or("no reading".into(), str::to_owned);
    let panel = Panel::new("Power")
        .value(show::or_unknown(now, |watts| Watts(watts).to_string()), ColorRole::Power)
        .above([vec![faint(source)]]);
    panel.below(efficiency.into_iter().flatten().map(|words| vec![faint(words)])).chart(frame, area, &chart);
}
