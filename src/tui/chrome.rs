//! What surrounds every view: the header, the dials, the plan's progress, alerts and the keys.

use super::panel::{Panel, badge, bar, faint, figure, fitting, inked, padded, plain, rows};
use super::{Prompt, PromptKind, Role, Scene, View, views};
use crate::chart::Ink;
use crate::load::dial::Dial;
use crate::record::{Code, Control, Estimate, EventKind};
use crate::stats::Tally;
use crate::target::Kind;
use crate::timeline::tables;
use crate::units::{Bytes, Nanos, show};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph, Wrap};

const SMALLEST: (u16, u16) = (40, 10);
/// How long trouble stays on the alert line.
const ALERT_TIME: Nanos = Nanos::secs(10);

pub fn draw(frame: &mut Frame<'_>, scene: Scene<'_>) {
    let area = frame.area();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let lines =
            [format!("{} IOPS", show::count(scene.history().iops_now())), "too small; q quits".into()];
        frame.render_widget(ratatui::text::Text::from_iter(lines), area);
    } else {
        let (progress, alert) = (progress(scene, area.width - 2), alert(scene, area.width - 2));
        let extra = |shown: bool| Length(shown.into());
        let transport = Length(scene.review.map_or(0, |review| review.height(area)));
        let [top, tabs_row, dial_row, plan_row, body, alert_row, review_rows, key_row] = rows(
            area,
            [
                Length(1),
                Length(1),
                Length(1),
                extra(progress.is_some()),
                Fill(1),
                extra(alert.is_some()),
                transport,
                Length(1),
            ],
        );
        header(frame, top, scene);
        let lines = [
            (Some(tabs(scene, area.width - 2)), tabs_row),
            (Some(dials(scene, area.width - 2)), dial_row),
            (progress, plan_row),
            (alert, alert_row),
        ];
        for (line, row) in lines.into_iter().chain([(Some(footer(scene, area.width - 1)), key_row)]) {
            line.into_iter().for_each(|line| {
                frame.render_widget(line, Rect { x: row.x + 1, width: row.width - 1, ..row })
            });
        }
        views::draw(frame, body, scene);
        scene.review.inspect(|review| review.draw(frame, review_rows, scene));
        if let Some((notice, _)) = &scene.ui.notice {
            // It ends with the way out, so it takes as many rows as it needs.
            let height = (notice.len() as u16 + 8).div_ceil(area.width).min(area.height / 2);
            let place = Rect { y: area.bottom() - height, height, ..area };
            frame.render_widget(Clear, place);
            frame.render_widget(
                Paragraph::new(inked(notice, Ink::Warn).bold()).wrap(Wrap { trim: true }),
                padded(place),
            );
        }
        if scene.ui.help {
            views::help::draw(frame, area, scene);
        }
        scene.ui.prompt.iter().for_each(|prompt| dialog(frame, area, prompt));
    }
    scene.ui.look.apply(frame.buffer_mut());
}

fn header(frame: &mut Frame<'_>, row: Rect, scene: Scene<'_>) {
    let (timeline, history) = (scene.timeline, scene.history());
    let all = scene.ui.view == View::Overview;
    let shown = || timeline.targets.iter().filter(|each| all || std::ptr::eq(*each, history));
    let is_writing = |each: &crate::timeline::History| {
        each.current().is_some_and(|step| {
            step.stop.is_none() && (step.writes() || step.segment.action == crate::record::Action::Purge)
        })
    };
    let access = match () {
        () if timeline.is_watch() => faint("watching"),
        () if shown().any(is_writing) => badge("WRITING", Ink::Write),
        () if shown().any(|each| each.status.writable && each.info.kind == Kind::Device) => {
            inked("writes allowed", Ink::Write)
        }
        () => inked("read-only", Ink::Good),
    };
    let lost = timeline
        .events
        .iter()
        .rev()
        .any(|moment| moment.target.is_none() && moment.event.kind == EventKind::Warning);
    let recording = match (scene.review, scene.ui.role) {
        (Some(_), Role::Replay) => badge("REPLAY", Ink::Read),
        (Some(_), _) => badge("LOOKING BACK", Ink::Read),
        _ if timeline.info.recording.is_none() || lost => faint("not recording"),
        _ => inked("● REC", Ink::Bad),
    };
    let seconds = timeline.now.as_secs() as u64;
    let clock = plain(format!("{:02}:{:02}:{:02} ", seconds / 3600, seconds / 60 % 60, seconds % 60));
    let simulated =
        shown().any(|each| each.info.kind == Kind::Simulated).then(|| badge("SIMULATED", Ink::Tail));
    let right =
        fitting([simulated, Some(access), Some(recording), Some(clock)].map(Vec::from_iter), "  ", u16::MAX);
    let (info, count) = (&history.info, timeline.targets.len());
    let name = if all {
        format!("{count} targets")
    } else if count > 1 {
        format!("{} ({}/{count})", info.name, scene.ui.target + 1)
    } else {
        info.name.clone()
    };
    let size = if info.kind == Kind::Device {
        show::capacity(info.size_bytes.0 as f64)
    } else {
        info.size_bytes.to_string()
    };
    let real = info.kind != Kind::Simulated;
    let details = [
        info.model.clone().filter(|_| !all && real),
        (!all).then_some(size),
        real.then(|| tables::engine(timeline, history)),
    ];
    let left = [vec![inked(" iodyno", Ink::Read).bold(), plain("  "), plain(name).bold()]]
        .into_iter()
        .chain(details.map(|detail| detail.map(faint).into_iter().collect()));
    let room = row.width.saturating_sub(right.width() as u16 + 1);
    frame.render_widget(fitting(left, "  ", room), Rect { width: room, ..row });
    frame.render_widget(right.right_aligned(), Rect { x: room, width: row.width - room, ..row });
}

fn tabs(scene: Scene<'_>, width: u16) -> Line<'static> {
    let warnings =
        tables::warnings(scene.history()).iter().filter(|(code, ..)| *code != Code::Simulated).count();
    let tab = |view: View| {
        let name = if view == scene.ui.view {
            inked(view.name(), Ink::Read).bold().underlined()
        } else {
            plain(view.name())
        };
        let count =
            (view == View::Events && warnings > 0).then(|| inked(format!(" ({warnings})"), Ink::Warn));
        [faint(format!("{} ", view as u8)), name].into_iter().chain(count).collect()
    };
    let window =
        vec![faint(scene.ui.window().map_or("zoom: whole run".into(), |window| format!("zoom: {window}")))];
    let views =
        View::ALL.into_iter().filter(|view| *view != View::Overview || scene.timeline.targets.len() > 1);
    fitting(views.map(tab).chain([window]), if width < 90 { "  " } else { "   " }, width)
}

fn dials(scene: Scene<'_>, width: u16) -> Line<'static> {
    let (status, (focus, chosen)) = (&scene.history().status, scene.ui.chosen(scene.history()));
    let Some(stream) = status.dials.get(focus.stream) else {
        let watching = "somebody else's load, from the kernel's counters: mean latency only";
        return faint(if scene.timeline.is_watch() { watching } else { "no load yet" }).into();
    };
    let dial = |dial: Dial| {
        let (name, value) = dial.show(stream);
        let ink = if dial == Dial::Read && stream.writes() { Ink::Write } else { Ink::Plain };
        // On a narrow screen these two speak for themselves.
        let name = if width < 90 && matches!(dial, Dial::Pattern | Dial::Block) && status.dials.len() > 1 {
            String::new()
        } else {
            format!("{name} ")
        };
        match dial == chosen && scene.review.is_none() {
            true => vec![inked(format!("▸{name}{value}◂"), Ink::Read).reversed().bold()],
            false => vec![faint(format!(" {name}")), inked(value, ink).bold(), plain(" ")],
        }
    };
    let which = (status.dials.len() > 1)
        .then(|| vec![plain(format!("{}/{} {} ", focus.stream + 1, status.dials.len(), stream.name))]);
    let gap = if width < 90 { "" } else { " " };
    fitting(which.into_iter().chain(Dial::ALL.map(dial)), gap, u16::MAX)
}

fn progress(scene: Scene<'_>, width: u16) -> Option<Line<'static>> {
    let (history, now) = (scene.history(), scene.timeline.now);
    let (status, bar_width) = (&history.status, usize::from(width / 8));
    let Some((progress, step)) = status.progress.as_ref().zip(history.current()) else {
        let (deadline, start) = status
            .deadline
            .zip(history.segments.first().map(|first| first.segment.start))
            .filter(|(deadline, _)| *deadline > now)?;
        let share = (now - start).as_secs() / (deadline - start).as_secs();
        return Some(fitting(
            [bar(share, bar_width, Ink::Read), vec![plain(format!("{} left", (deadline - now).clock()))]],
            "  ",
            width,
        ));
    };
    let (goal, moved, speed) = (step.segment.goal, step.totals.sum(Tally::bytes), step.totals.bytes_per_s());
    let by_time = goal.duration.map(|time| {
        ((now - step.segment.start).as_secs() / time.as_secs(), time - (now - step.segment.start))
    });
    let by_bytes = goal.bytes.filter(|_| speed > 0.0).map(|bytes| {
        (moved as f64 / bytes.0 as f64, Nanos::from_secs(bytes.0.saturating_sub(moved) as f64 / speed))
    });
    let here = by_time.into_iter().chain(by_bytes).min_by_key(|(_, left)| *left);
    let Estimate { time, untimed_bytes, written_bytes, writing_time, open } = progress.rest;
    // What depends on the drive's speed is reckoned at the speed that it has now.
    let later = if speed > 0.0 { time + Nanos::from_secs(untimed_bytes.0 as f64 / speed) } else { time };
    let (left, write_speed) = (
        here.map_or(Nanos::ZERO, |(_, left)| left),
        step.totals.per_second(step.totals.sum(|tally| tally.write.bytes)),
    );
    let to_write =
        Bytes(written_bytes.0.saturating_add((write_speed * (left + writing_time).as_secs()) as u64));
    let least = if open || here.is_none() {
        "at least "
    } else if untimed_bytes.0 > 0 || by_time.is_none() {
        "about "
    } else {
        ""
    };
    let round = step
        .segment
        .place
        .as_ref()
        .and_then(|place| place.round)
        .map(|round| format!(", round {round}"))
        .unwrap_or_default();
    let more = if open || (writing_time > Nanos::ZERO && write_speed == 0.0) { "+" } else { "" };
    let groups = match status.control {
        Control::Taken => vec![
            vec![badge("YOU HAVE THE DIALS", Ink::Warn)],
            figure("h", "", Ink::Read).into_iter().chain([plain("hands them back to the plan")]).collect(),
        ],
        _ => vec![
            vec![
                plain(format!(
                    "step {}/{}{}{round}",
                    progress.step,
                    progress.steps,
                    if open { "+" } else { "" }
                ))
                .bold(),
            ],
            bar(here.map_or(0.0, |(share, _)| share), bar_width, Ink::Read),
            vec![plain(if (left + later) == Nanos::ZERO && goal.steady {
                "until steady".into()
            } else {
                format!("{least}{} left", (left + later).clock())
            })],
            (to_write.0 > 0)
                .then(|| inked(format!("{to_write}{more} to write"), Ink::Write))
                .into_iter()
                .collect(),
            vec![faint(&progress.title)],
            vec![faint(&step.segment.label)],
        ],
    };
    Some(fitting(groups, "  ", width))
}

/// The one thing that most needs saying.
fn alert(scene: Scene<'_>, width: u16) -> Option<Line<'static>> {
    let (history, timeline) = (scene.history(), scene.timeline);
    let line = |tag: &str, ink, words: &str| {
        let words = crate::units::text::clipped(words, usize::from(width).saturating_sub(tag.len() + 3));
        Some(Line::from(vec![badge(tag, ink), plain(" "), inked(words, ink)]))
    };
    let trouble = timeline
        .events_of(scene.ui.target)
        .rev()
        .take(50)
        .find(|moment| moment.event.kind.is_trouble() && moment.event.kind != EventKind::Stall);
    let trouble = trouble
        .filter(|moment| timeline.now < moment.at + ALERT_TIME || history.status.control == Control::Failed);
    if let Some(age) = history.stall() {
        return line(
            "STALL",
            Ink::Bad,
            &format!("nothing has completed; the oldest I/O is {} old", show::latency(age.0 as f64)),
        );
    }
    if let Some(moment) = trouble {
        return line(&moment.event.kind.name().to_uppercase(), Ink::Bad, &moment.event.message);
    }
    if history.status.paused {
        return line(
            "PAUSED",
            Ink::Warn,
            if scene.review.is_some() { "no load" } else { "no load; space goes on" },
        );
    }
    let warnings = history
        .current()?
        .warnings
        .iter()
        .filter(|warning| warning.code != Code::Simulated)
        .collect::<Vec<_>>();
    line(
        &warnings.iter().map(|warning| warning.code.name()).collect::<Vec<_>>().join(" "),
        Ink::Warn,
        &warnings.first()?.message,
    )
}

fn footer(scene: Scene<'_>, width: u16) -> Line<'static> {
    let ui = scene.ui;
    let typing = |lead: &str, typed: &str, hint: &str| {
        let tail: String =
            typed.chars().skip(typed.chars().count().saturating_sub(usize::from(width) - 10)).collect();
        Line::from(vec![
            inked(lead, Ink::Read).bold(),
            plain(tail),
            plain("█"),
            faint(if typed.is_empty() { hint } else { "" }),
        ])
    };
    match &ui.prompt {
        Some(Prompt { kind: PromptKind::Line, typed }) => {
            return typing(":", typed, "  qd 24, rate 50k, bs 128k, read 70, round 30s, ps 2, stop");
        }
        Some(Prompt { kind: PromptKind::Note, typed }) => {
            return typing("note: ", typed, "  Enter keeps it, Esc drops it");
        }

        _ => {}
    }
    let mut keys = match scene.review {
        Some(_) => vec![
            ("space", "play"),
            ("←→", "seek"),
            ("- +", "speed"),
            ("[ ]", "step"),
            ("e E", "event"),
            ("m", "mark"),
            ("z Z", "zoom"),
        ],
        None if scene.timeline.is_watch() => {
            vec![("z Z", "zoom"), ("n", "note"), ("b", "look back"), ("d", "detach")]
        }
        None => vec![
            ("←→", "dial"),
            ("↑↓", "turn"),
            ("[ ]", "QD"),
            ("- +", "rate"),
            (":", "exact"),
            ("space", "pause"),
            ("n", "note"),
            ("z Z", "zoom"),
            ("b", "look back"),
            ("d", "detach"),
        ],
    };
    match ui.view {
        View::Overview => drop(
            keys.splice(..if scene.review.is_none() { 2 } else { 0 }, [("↑↓", "choose"), ("Enter", "open")]),
        ),
        View::Steady if scene.review.is_none() => keys.insert(0, ("r R", "round")),
        View::Events | View::Drive => keys.insert(0, ("j k", "scroll")),
        _ => {}
    }
    if scene.history().status.progress.is_some() && scene.review.is_none() {
        keys.insert(
            0,
            if scene.history().status.control == Control::Taken { ("h", "hand back") } else { ("s", "skip") },
        );
    }
    let leave = match (scene.review, ui.role) {
        (Some(_), Role::Owner | Role::Attached) => ("Esc", "live"),
        (_, Role::Attached) => ("q", "detach"),
        _ => ("q", "quit"),
    };
    let key = |(key, does): (&str, &str)| vec![inked(key, Ink::Read).bold(), faint(format!(" {does}"))];
    let last = fitting([("?", "help"), leave].map(key), "  ", width);
    let mut line = fitting(keys.into_iter().map(key), "  ", width - last.width() as u16 - 2);
    line.extend([plain("  ")].into_iter().chain(last.spans));
    line
}

pub fn centred(area: Rect, width: u16, height: u16) -> Rect {
    area.centered(Length(width.min(area.width)), Length(height.min(area.height)))
}

/// Asks for a typed word.
pub fn confirmation(frame: &mut Frame<'_>, area: Rect, risk: &str, word: &str, typed: &str) {
    let asking: Vec<Span<'_>> = vec![
        plain("Type "),
        inked(word, Ink::Bad).bold(),
        plain(" and press Enter to go ahead. Esc changes nothing."),
    ];
    let lines = vec![
        plain(risk).bold().into(),
        Line::default(),
        asking.into(),
        Line::default(),
        plain(format!("> {typed}█")).into(),
    ];
    let width = area.width.min(72);
    let place = centred(area, width, 8 + (risk.len() as u16 + 8) / width.saturating_sub(4).max(1));
    frame.render_widget(Clear, place);
    Panel::new("Are you sure?").border(Ink::Bad).lines(frame, place, lines);
}

fn dialog(frame: &mut Frame<'_>, area: Rect, prompt: &Prompt) {
    match &prompt.kind {
        PromptKind::Confirm { risk, word } => confirmation(frame, area, risk, word, &prompt.typed),
        PromptKind::Abandon => {
            let choices =
                [("y", "abandon it, and quit"), ("d", "detach, and leave it running"), ("n", "go on")];
            let place = centred(area, 40, 5);
            frame.render_widget(Clear, place);
            let lines = choices.map(|(key, does)| {
                Line::from(vec![inked(key, Ink::Read).bold(), plain(format!("  {does}"))])
            });
            Panel::new("Abandon the plan?").border(Ink::Warn).lines(frame, place, lines.into());
        }
        PromptKind::Line | PromptKind::Note => {}
    }
}
