//! How is the drive?

use super::gauges;
use crate::chart::Ink;
use crate::timeline::{DriveHistory, tables};
use crate::tui::Scene;
use crate::tui::panel::{Panel, bar, columns, fact_lines, faint, inked, plain, rows, table_lines};
use crate::units::show;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    // With several drives under the target, j and k go through them.
    let which = scene.ui.scroll % history.drives.len().max(1);
    let (drive, large) = (history.drives.get(which), area.height >= 30 && area.width >= 140);
    let [top, bottom] = rows(
        area,
        if large { [Length(15), Fill(1)] } else { [Length((area.height * 3 / 5).min(14)), Fill(1)] },
    );
    let [identity, health, sensor_area, state_area] = if large {
        columns(top, [Fill(1); 4])
    } else {
        let ([a, b], [c, d]) =
            (columns(top, [Fill(1), Length((area.width / 2).max(44))]), columns(bottom, [Fill(1); 2]));
        [a, b, c, d]
    };
    let title = match drive {
        Some(drive) if history.drives.len() > 1 => {
            format!("{} ({} of {}: j, k)", drive.info.name, which + 1, history.drives.len())
        }
        _ => drive.map_or(&history.info.name, |drive| &drive.info.name).clone(),
    };
    let facts = drive.map_or(
        vec![("target", tables::target(history)), ("drive", "none was found under it".into())],
        tables::drive,
    );
    let host =
        [("host CPU", scene.latest(|p| p.host_cpu_pct)), ("memory", scene.latest(|p| p.host_memory_pct))];
    let host = host.map(|(name, pct)| {
        vec![faint(format!("{name} ")), plain(show::or_unknown(pct, |pct| format!("{pct:.0}%")))]
    });
    Panel::new(title).below(host).lines(frame, identity, fact_lines(&facts));
    match drive.and_then(tables::smart) {
        Some(mut table) => {
            table.columns[0].clear();
            let mut lines = table_lines(&table.fitted(health.width.saturating_sub(4).into(), &["at start"]));
            lines
                .iter_mut()
                .skip(1)
                .take(1)
                .filter(|_| drive.and_then(|d| d.last.as_ref()).is_some_and(|h| h.critical_warning() != 0))
                .for_each(|line| line.style = Ink::Bad.style().bold());
            let caption =
                if drive.and_then(|drive| drive.last.as_ref()).is_some_and(|last| last.ocp.is_none()) {
                    "write amp. needs an OCP log"
                } else {
                    ""
                };
            Panel::new("SMART").caption(caption).lines(frame, health, lines);
        }
        None => Panel::new("SMART").words(frame, health, history.sources.smart.describe()),
    }
    sensors(frame, sensor_area, scene, drive);
    power_states(frame, state_area, scene, drive);
    if large {
        charts(frame, bottom, scene);
    }
}

fn sensors(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, drive: Option<&DriveHistory>) {
    let (source, sensors) = (
        &scene.history().sources.temperature,
        drive.and_then(|drive| drive.last.as_ref()).map_or(&[][..], |health| &health.sensors),
    );
    let line = |sensor: &crate::record::Sensor| {
        let (reading, limit) = (sensor.temperature_c, sensor.warning_c.or(sensor.critical_c));
        let ink = if limit.is_some_and(|limit| reading >= limit) { Ink::Bad } else { Ink::Heat };
        let limits = [sensor.warning_c, sensor.critical_c]
            .into_iter()
            .flatten()
            .map(|limit| format!("{:.0}", limit.0))
            .collect::<Vec<_>>()
            .join("/");
        let meter = limit.map(|limit| {
            bar(
                reading.0 / sensor.critical_c.unwrap_or(limit).0,
                usize::from(area.width.saturating_sub(29)),
                ink,
            )
        });
        let limits = faint(if limit.is_some() { format!(" {limits}") } else { "no limit given".into() });
        Line::from_iter(
            [
                faint(format!("{:<10}", sensor.name)),
                inked(format!("{:>6} ", reading.to_string()), ink).bold(),
            ]
            .into_iter()
            .chain(meter.into_iter().flatten())
            .chain([limits]),
        )
    };
    let panel = Panel::new("Sensors");
    match source.name().filter(|_| !sensors.is_empty()) {
        Some(name) => panel.above([vec![faint(name)]]).caption("limits: warning/critical").lines(
            frame,
            area,
            sensors.iter().map(line).collect(),
        ),
        None => panel.words(frame, area, source.describe()),
    }
}

fn power_states(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, drive: Option<&DriveHistory>) {
    let (states, current) = (
        drive.map_or(&[][..], |drive| &drive.info.power_states),
        drive.and_then(|drive| drive.last.as_ref()?.power_state),
    );
    let mut lines = vec![Line::from(vec![faint("power "), plain(tables::power(scene.history()))])];
    lines.extend(
        (0u8..)
            .zip(states)
            .skip(usize::from(current.unwrap_or(0)).saturating_sub(area.height.saturating_sub(5).into()))
            .map(|(number, state)| {
                let ceiling =
                    show::or_unknown(state.rated_w, |watts| format!("≤ {} W rated", show::trimmed(watts.0)));
                let idle = if state.operational {
                    String::new()
                } else {
                    format!(", wakes in {}", show::round_latency(f64::from(state.exit_latency_us) * 1e3))
                };
                let words = format!("PS{number}  {ceiling}{idle}");
                if current == Some(number) {
                    inked(format!("▸ {words}"), Ink::Power).bold()
                } else {
                    plain(format!("  {words}"))
                }
                .into()
            }),
    );
    Panel::new("Power states")
        .caption(if states.len() > 1 { ":ps N sets one" } else { "" })
        .lines(frame, area, lines);
}

fn charts(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    let sensing = [history.sources.temperature.name().is_some(), history.power_source.is_some()];
    let [top, bottom] = rows(area, [if sensing == [false; 2] { Length(0) } else { Fill(3) }, Fill(2)]);
    let [heat, supply] = columns(top, sensing.map(|known| if known { Fill(1) } else { Length(0) }));
    gauges::temperature(frame, heat, scene);
    gauges::power(frame, supply, scene);
    let [speed, cpu, memory] = columns(bottom, [Fill(2), Fill(1), Fill(1)]);
    super::live::iops(frame, speed, scene);
    let shares: [(_, _, crate::timeline::Reading); 2] =
        [("Host CPU", cpu, |p| p.host_cpu_pct), ("Host memory", memory, |p| p.host_memory_pct)];
    for (title, place, of) in shares {
        match scene.latest(of) {
            Some(pct) => Panel::new(title).value(format!("{pct:.0}%"), Ink::Depth).chart(
                frame,
                place,
                &scene.span(place).share(title, of),
            ),
            None => Panel::new(title).words(frame, place, "no reading"),
        }
    }
}
