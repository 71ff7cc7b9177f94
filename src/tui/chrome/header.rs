//! The top rows: what is running on what, the views, and the dials.

use crate::chart::ColorRole;
use crate::load::Stream;
use crate::load::dial::Dial;
use crate::record::WarningCode;
use crate::target::TargetKind;
use crate::timeline::tables;
use crate::tui::panel::{badge, faint, fitting, inked, plain};
use crate::tui::{Scene, ScreenRole, View};
use crate::units::{Bytes, show, text};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use std::collections::BTreeSet;

const LONGEST_TITLE: usize = 24;

pub(super) fn header(frame: &mut Frame<'_>, row: Rect, scene: Scene<'_>) {
    let timeline = scene.timeline;
    let history = scene.history();
    let all = scene.ui.view == View::Overview;
    let shown = || timeline.targets.iter().filter(|each| all || std::ptr::eq(*each, history));
    let is_writing = |each: &crate::timeline::TargetHistory| {
        each.current().is_some_and(|step| {
            step.stop.is_none()
                && (step.segment.changes_target() || step.segment.action == crate::record::SegmentKind::Purge)
        })
    };
    let access = if timeline.is_watch() {
        faint("watching")
    } else if shown().any(is_writing) {
        badge("WRITING", ColorRole::Write)
    } else if shown().any(|each| each.status.writable && each.info.kind == TargetKind::Device) {
        inked("writes allowed", ColorRole::Write)
    } else if shown().flat_map(|each| each.latest_streams()).any(|stream| stream.changes_target()) {
        faint("not writing")
    } else {
        inked("read-only", ColorRole::Good)
    };
    let recording = match (scene.review, scene.ui.role) {
        (Some(_), ScreenRole::Replay) => badge("REPLAY", ColorRole::Read),
        (Some(_), _) => badge("LOOKING BACK", ColorRole::Read),
        _ if timeline.info.recording.is_none() || timeline.recording_stopped => faint("not recording"),
        _ => inked("● REC", ColorRole::Bad),
    };
    let seconds = timeline.now.as_secs() as u64;
    let clock = plain(format!("{:02}:{:02}:{:02} ", seconds / 3600, seconds / 60 % 60, seconds % 60));
    let simulated = shown()
        .any(|each| each.info.kind == TargetKind::Simulated)
        .then(|| badge("SIMULATED", ColorRole::Tail));
    let right =
        fitting([simulated, Some(access), Some(recording), Some(clock)].map(Vec::from_iter), "  ", u16::MAX);
    let info = &history.info;
    let count = timeline.targets.len();
    let name = if all {
        format!("{count} targets")
    } else if count > 1 {
        format!("{} ({}/{count})", info.name, scene.ui.target + 1)
    } else {
        info.name.clone()
    };
    let mut size = if info.kind == TargetKind::Device {
        show::capacity(info.size_bytes.0 as f64)
    } else {
        info.size_bytes.to_string()
    };
    if info.region.len + info.sector_bytes.0 <= info.size_bytes.0 {
        size = format!("{} of {size}", Bytes(info.region.len));
    }
    let real = info.kind != TargetKind::Simulated;
    let details = [
        timeline.info.labels.title.as_ref().map(|title| text::clipped(title, LONGEST_TITLE)),
        if real && !all { info.model.clone() } else { None },
        (!all).then_some(size),
        real.then(|| tables::engine(timeline, history)),
    ];
    let left = [vec![inked(" iodyno", ColorRole::Read).bold(), plain("  "), plain(name).bold()]]
        .into_iter()
        .chain(details.map(|detail| detail.map(faint).into_iter().collect()));
    let room = row.width.saturating_sub(right.width() as u16 + 1);
    frame.render_widget(fitting(left, "  ", room), Rect { width: room, ..row });
    frame.render_widget(right.right_aligned(), Rect { x: room, width: row.width - room, ..row });
}

pub(super) fn tabs(scene: Scene<'_>, width: u16) -> Line<'static> {
    let codes = scene.history().measured().flat_map(|step| &step.warnings).map(|warning| warning.code);
    let warnings = codes.filter(|code| *code != WarningCode::Simulated).collect::<BTreeSet<_>>().len();
    let tab = |view: View| {
        let name = if view == scene.ui.view {
            inked(view.name(), ColorRole::Read).bold().underlined()
        } else {
            plain(view.name())
        };
        let count =
            (view == View::Events && warnings > 0).then(|| inked(format!(" ({warnings})"), ColorRole::Warn));
        [faint(format!("{} ", view as u8)), name].into_iter().chain(count).collect()
    };
    let window = Vec::from_iter(scene.ui.window().map(|window| faint(format!("last {window}"))));
    let views =
        View::ALL.into_iter().filter(|view| *view != View::Overview || scene.timeline.targets.len() > 1);
    let gap = match width {
        ..86 if scene.timeline.targets.len() > 1 => " ",
        ..110 => "  ",
        _ => "   ",
    };
    fitting(views.map(tab).chain([window]), gap, width)
}

pub(super) fn dials(scene: Scene<'_>, width: u16) -> Line<'static> {
    let status = &scene.history().status;
    let (focus, chosen) = scene.ui.chosen(scene.history());
    let Some(stream) = status.dials.get(focus.stream) else {
        let watching = format!("somebody else's load: {}", tables::watch_method(scene.timeline));
        return faint(text::clipped(
            if scene.timeline.is_watch() { &watching } else { "no load yet" },
            width.into(),
        ))
        .into();
    };
    // In ASCII the arrows would read as "over" and "under".
    let (open, close) = if scene.ui.look.ascii { ('[', ']') } else { ('▸', '◂') };
    let is_chosen = |dial: Dial| dial == chosen && scene.review.is_none();
    let spans = |dial: Dial, is_tight: bool| {
        let (name, value) = dial.show(stream);
        let ink = match dial {
            Dial::Read if stream.writes() => ColorRole::Write,
            Dial::Trim if stream.trims() => ColorRole::Trim,
            _ => ColorRole::Plain,
        };
        // Where room is short, these two speak for themselves.
        let name = if is_tight && matches!(dial, Dial::Pattern | Dial::Block) {
            String::new()
        } else {
            format!("{name} ")
        };
        if is_chosen(dial) {
            vec![inked(format!("{open}{name}{value}{close}"), ColorRole::Read).reversed().bold()]
        } else {
            vec![faint(format!(" {name}")), inked(value, ink).bold(), plain(" ")]
        }
    };
    let which = (status.dials.len() > 1).then(|| {
        let ink = ColorRole::of_stream(&status.dials, focus.stream);
        vec![badge(&text::clipped(&stream.name, 14), ink)]
    });
    let line = |dials: &[Dial], is_tight: bool| {
        let groups = which.clone().into_iter().chain(dials.iter().map(|dial| spans(*dial, is_tight)));
        fitting(groups, if is_tight { "" } else { " " }, u16::MAX)
    };
    let mut shown = Vec::from(Dial::ALL);
    // The read share divides what is not trimmed, and here that is nothing.
    shown.retain(|dial| *dial != Dial::Read || stream.moves_data() || is_chosen(*dial));
    if line(&shown, false).width() <= width.into() {
        return line(&shown, false);
    }
    for dial in [Dial::Trim, Dial::Threads, Dial::Pattern, Dial::Read] {
        let is_usual = dial.show(stream) == dial.show(&Stream::default()) || stream.replay.is_some();
        if line(&shown, true).width() > width.into() && is_usual && !is_chosen(dial) {
            shown.retain(|each| *each != dial);
        }
    }
    line(&shown, true)
}
