//! How is the drive?

use super::gauges;
use crate::chart::ColorRole;
use crate::record::Table;
use crate::timeline::{DriveHistory, tables};
use crate::tui::Scene;
use crate::tui::panel::{
    Panel, bar, columns, fact_lines, faint, inked, plain, rows, table_lines, text_width,
};
use crate::units::show;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

pub fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    let drive = history.drives.get(chosen(scene));
    let large = area.height >= 30 && area.width >= 140;
    let Some((drive, smart)) = drive.and_then(|drive| Some((drive, tables::smart(drive)?))) else {
        return without_smart(frame, area, scene, drive);
    };
    let [top, bottom] = rows(area, [Length(if large { 15 } else { (area.height * 3 / 5).min(14) }), Fill(1)]);
    let [identity_area, health_area, sensor_area, state_area] = if large {
        columns(top, [Fill(1); 4])
    } else {
        let [a, b] = columns(top, [Fill(1), Length((area.width / 2).max(40))]);
        let [c, d] = columns(bottom, [Fill(1); 2]);
        [a, b, c, d]
    };
    identity(frame, identity_area, scene, Some(drive));
    health(frame, health_area, drive, smart);
    sensors(frame, sensor_area, scene, Some(drive));
    power_states(frame, state_area, scene, drive);
    if large {
        charts(frame, bottom, scene);
    }
}

/// With several drives under the target, j and k go through them.
fn chosen(scene: Scene<'_>) -> usize {
    scene.ui.scroll % scene.history().drives.len().max(1)
}

/// What is missing takes one panel, and the charts get the room.
fn without_smart(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, drive: Option<&DriveHistory>) {
    let history = scene.history();
    let [top, bottom] = rows(area, [Length((area.height * 3 / 5).min(12)), Fill(1)]);
    let [left, right] = columns(top, [Fill(1); 2]);
    identity(frame, left, scene, drive);
    let sensed = history.sources.temperature.name().and(drive).and_then(|drive| drive.last.as_ref());
    let height = sensed.map_or(0, |health| (health.sensors.len() as u16 + 2).min(right.height / 2));
    let [sensor_area, rest] = rows(right, [Length(height), Fill(1)]);
    sensors(frame, sensor_area, scene, drive);
    let sources = [
        ("SMART", &history.sources.smart),
        ("temperature", &history.sources.temperature),
        ("power", &history.sources.power),
    ];
    let missing = sources.into_iter().filter(|(_, source)| source.name().is_none());
    let facts: Vec<_> = missing.map(|(name, source)| (name, source.describe())).collect();
    Panel::new("Not measured").lines(frame, rest, fact_lines(&facts, rest));
    charts(frame, bottom, scene);
}

fn identity(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, drive: Option<&DriveHistory>) {
    let history = scene.history();
    let title = match drive {
        Some(drive) if history.drives.len() > 1 => {
            format!("{} ({} of {}: j, k)", drive.info.name, chosen(scene) + 1, history.drives.len())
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
    Panel::new(title).below(host).lines(frame, area, fact_lines(&facts, area));
}

fn health(frame: &mut Frame<'_>, area: Rect, drive: &DriveHistory, mut smart: Table) {
    smart.columns[0].clear();
    let mut lines = table_lines(&smart.fitted(text_width(area).into(), &["at start"]));
    if drive.last.as_ref().is_some_and(|last| last.critical_warning() != 0) {
        lines[1].style = ColorRole::Bad.style().bold();
    }
    let has_log = drive.last.as_ref().is_some_and(|last| last.ocp.is_some() || last.media_writes.is_some());
    let caption = match drive.write_amplification() {
        Some(_) => "",
        None if has_log => "write amp. needs more writes",
        None => "write amp.: the drive has no count",
    };
    Panel::new("SMART").caption(caption).lines(frame, area, lines);
}

fn sensors(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, drive: Option<&DriveHistory>) {
    let source = &scene.history().sources.temperature;
    let sensors = drive.and_then(|drive| drive.last.as_ref()).map_or(&[][..], |health| &health.sensors);
    let mut lines = Vec::new();
    for sensor in sensors {
        let reading = sensor.temperature_c;
        let limits: Vec<_> = [sensor.warning_c, sensor.critical_c].into_iter().flatten().collect();
        let is_hot = limits.first().is_some_and(|limit| reading >= *limit);
        let ink = if is_hot { ColorRole::Bad } else { ColorRole::Heat };
        let mut line = Line::from(faint(format!("{:<10}", sensor.name)));
        line.push_span(inked(format!("{:>6} ", reading.to_string()), ink).bold());
        if let Some(top) = limits.last() {
            let shown: Vec<String> = limits.iter().map(|limit| format!("{:.0}", limit.0)).collect();
            line.extend(bar(reading.0 / top.0, usize::from(area.width.saturating_sub(29)), ink));
            line.push_span(faint(format!(" {}", shown.join("/"))));
        } else {
            line.push_span(faint("no limit given"));
        }
        lines.push(line);
    }
    let panel = Panel::new("Sensors");
    match source.name() {
        Some(name) if !lines.is_empty() => {
            panel.above([vec![faint(name)]]).caption("limits: warning/critical").lines(frame, area, lines);
        }
        _ => panel.words(frame, area, source.describe()),
    }
}

fn power_states(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>, drive: &DriveHistory) {
    let states = &drive.info.power_states;
    let current = drive.last.as_ref().and_then(|last| last.power_state);
    let mut lines = fact_lines(&[("power", tables::power(scene.history()))], area);
    let hidden = usize::from(current.unwrap_or(0)).saturating_sub(area.height.saturating_sub(5).into());
    for (number, state) in (0u8..).zip(states).skip(hidden) {
        let ceiling =
            show::or_unknown(state.rated_w, |watts| format!("≤ {} W rated", show::trimmed(watts.0)));
        let mut words = format!("PS{number}  {ceiling}");
        if !state.operational {
            words += &format!(", wakes in {}", show::round_latency(f64::from(state.exit_latency_us) * 1e3));
        }
        if current == Some(number) {
            lines.push(inked(format!("▸ {words}"), ColorRole::Power).bold().into());
        } else {
            lines.push(plain(format!("  {words}")).into());
        }
    }
    Panel::new("Power states")
        .caption(if states.len() > 1 { ":ps N sets one" } else { "" })
        .lines(frame, area, lines);
}

fn charts(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let history = scene.history();
    let sensing = [history.sources.temperature.name().is_some(), history.power_source.is_some()];
    let heights = match (sensing == [false; 2], area.height < 16) {
        (true, _) => [Length(0), Fill(1)],
        (false, true) => [Fill(1), Length(0)],
        (false, false) => [Fill(3), Fill(2)],
    };
    let [top, bottom] = rows(area, heights);
    let amplification = history.drives.first().and_then(DriveHistory::write_amplification);
    let shown = [sensing[0], sensing[1], amplification.is_some() && history.drives.len() == 1];
    let [heat, supply, media] = columns(top, shown.map(|known| if known { Fill(1) } else { Length(0) }));
    if let Some(figure) = amplification {
        Panel::new("Write amplification")
            .value(format!("{} so far", figure.describe()), ColorRole::Write)
            .above([vec![faint(figure.source.describe())]])
            .chart(frame, media, &scene.span(media).write_amplification());
    }
    gauges::temperature(frame, heat, scene);
    gauges::power(frame, supply, scene);
    let [speed, cpu, memory] =
        columns(bottom, [Fill(2), Fill(1), if area.width >= 120 { Fill(1) } else { Length(0) }]);
    super::live::iops(frame, speed, scene);
    let shares: [(_, _, crate::timeline::PointValue); 2] =
        [("Host CPU", cpu, |p| p.host_cpu_pct), ("Host memory", memory, |p| p.host_memory_pct)];
    for (title, place, of) in shares {
        match scene.latest(of) {
            Some(pct) => Panel::new(title).value(format!("{pct:.0}%"), ColorRole::Depth).chart(
                frame,
                place,
                &scene.span(place).share(title, of),
            ),
            None => Panel::new(title).words(frame, place, "no reading"),
        }
    }
}
