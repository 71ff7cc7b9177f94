//! Looking at a recording: a cursor that plays, seeks and marks ranges, over a strip of the whole run.

use super::panel::{badge, faint, figure, fitting, inked, padded, rows};
use super::{Scene, ScreenRole, UiState};
use crate::chart::time::TimeWindow;
use crate::chart::{Chart, ChartNote, ColorRole};
use crate::load::Metric;
use crate::record::{EventKind, SegmentKind};
use crate::stats::Totals;
use crate::timeline::{Playback, Timeline, tables};
use crate::units::{Celsius, Nanos, show};
use anyhow::Result;
use crossterm::event::KeyCode;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use std::cell::RefCell;
use std::path::Path;

const SPEEDS: [u32; 9] = [1, 2, 5, 10, 30, 60, 300, 900, 3600];
/// A jump to a step lands this far into it, where its first figures are.
const INTO_STEP: Nanos = Nanos::millis(1100);

pub struct ReplayState {
    pub playback: Playback,
    /// As it stood at the end, for the strip and for finding what comes next.
    whole: Timeline,
    /// With the target and width that it is for. It is made from every minute of the run, so it is kept.
    strip: RefCell<Option<((usize, u16), Chart)>>,
    pub playing: bool,
    speed: usize,
    mark: Option<Nanos>,
    /// From the mark to the cursor.
    pub range: Option<Totals>,
    /// The target that the range is of.
    range_target: usize,
}

impl ReplayState {
    pub fn open(path: &Path) -> Result<Self> {
        let playback = Playback::open(path)?;
        let whole = playback.timeline.outline();
        Ok(Self {
            whole,
            playback,
            strip: RefCell::default(),
            playing: false,
            speed: 0,
            mark: None,
            range: None,
            range_target: 0,
        })
    }

    fn cursor(&self) -> Nanos {
        self.playback.timeline.now
    }

    pub fn seek(&mut self, to: Nanos, target: usize) -> Result<()> {
        self.playback.seek(to)?;
        self.playing &= self.cursor() < self.playback.end;
        self.range_target = target;
        let span = |mark: Nanos| mark.min(self.cursor())..mark.max(self.cursor());
        let segments = self.whole.targets[target].segments.iter().map(|each| &each.segment);
        let pauses: Vec<_> = segments
            .filter(|segment| segment.action == SegmentKind::Pause)
            .map(|segment| segment.id)
            .collect();
        self.range = self.mark.map(|mark| self.playback.range(target, span(mark), &pauses)).transpose()?;
        Ok(())
    }

    pub fn play(&mut self, elapsed: Nanos, target: usize) -> Result<()> {
        if self.playing {
            self.seek(self.cursor() + elapsed.scaled(SPEEDS[self.speed].into()), target)
        } else if target != self.range_target {
            self.seek(self.cursor(), target)
        } else {
            Ok(())
        }
    }

    pub fn press(&mut self, code: KeyCode, ui: &UiState) -> Result<()> {
        let now = self.cursor();
        let end = self.playback.end;
        let stride = Nanos(ui.window().unwrap_or(end).0 / 12).next_multiple(Nanos::SECOND) - Nanos::SECOND;
        let stride = stride.max(Nanos::SECOND);
        let on_second = |at: Nanos| at.next_multiple(Nanos::SECOND) - Nanos::SECOND;
        let steps = self.whole.targets[ui.target]
            .segments
            .iter()
            .map(|step| step.segment.start + step.totals.span.min(INTO_STEP));
        let events = |notes: bool| {
            self.whole
                .events_of(ui.target)
                .filter(move |m| !notes || m.event.kind == EventKind::Note)
                .map(|m| m.at)
        };
        let jump = |what: &str, forward: bool, places: &mut dyn Iterator<Item = Nanos>| {
            let found = if forward {
                places.filter(|at| *at > now).min()
            } else {
                places.filter(|at| *at < now).max()
            };
            found.ok_or_else(|| format!("there is no {} {what}", if forward { "later" } else { "earlier" }))
        };
        let to = match code {
            KeyCode::Left => Ok(on_second(now - stride)),
            KeyCode::Right => Ok(on_second(now + stride)),
            KeyCode::Char(',') => Ok(on_second(now - Nanos(1))),
            KeyCode::Char('.') => Ok(now.next_multiple(Nanos::SECOND)),
            KeyCode::Home | KeyCode::Char('g') => Ok(Nanos::ZERO),
            KeyCode::End | KeyCode::Char('G') => Ok(end),
            KeyCode::Char(key @ ('[' | ']')) => jump("step", key == ']', &mut steps.into_iter()),
            KeyCode::Char(key @ ('e' | 'E')) => jump("event", key == 'e', &mut events(false)),
            KeyCode::Char(key @ ('s' | 'S')) => {
                let spikes = &self.whole.targets[ui.target].spikes.listed;
                jump("spike", key == 's', &mut spikes.iter().map(|spike| spike.recorded_at))
            }
            KeyCode::Char(key @ ('n' | 'N')) => jump("note", key == 'n', &mut events(true)),
            other => return self.adjust(other, ui.target),
        };
        self.playing = false;
        to.map_or_else(|why| anyhow::bail!(why), |to| self.seek(to, ui.target))
    }

    fn adjust(&mut self, code: KeyCode, target: usize) -> Result<()> {
        let mut to = self.cursor();
        match code {
            KeyCode::Char(' ') => {
                self.playing = !self.playing;
                to = if to >= self.playback.end { Nanos::ZERO } else { to };
            }
            KeyCode::Char('+' | '=') | KeyCode::Up => self.speed = (self.speed + 1).min(SPEEDS.len() - 1),
            KeyCode::Char('-' | '_') | KeyCode::Down => self.speed = self.speed.saturating_sub(1),
            KeyCode::Char('m') => {
                self.mark = self.mark.is_none().then(|| to.next_multiple(Nanos::SECOND) - Nanos::SECOND);
            }
            _ => {}
        }
        self.seek(to, target)
    }

    pub fn height(&self, screen: Rect) -> u16 {
        (if screen.height >= 34 { 3 } else { 2 }) + u16::from(self.range.is_some())
    }

    fn strip(&self, target: usize, width: u16) -> Chart {
        let mut kept = self.strip.borrow_mut();
        kept.take_if(|(drawn_for, _)| *drawn_for != (target, width));
        let (_, chart) = kept.get_or_insert_with(|| {
            let mut chart = TimeWindow::recent(&self.whole, target, None, usize::from(width) * 2, 1).iops();
            chart.series.retain(|series| series.ink != ColorRole::Faint);
            chart.notes.retain(|note: &ChartNote| note.ink != ColorRole::Faint);
            ((target, width), chart)
        });
        chart.clone()
    }

    pub fn draw(&self, frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
        let [strip, state, range] =
            rows(padded(area), [Fill(1), Length(1), Length(self.range.is_some().into())]);
        let chart = self.strip(scene.ui.target, strip.width);
        frame.render_widget(&chart, strip);
        let place = |at: Nanos| Rect {
            x: strip.x
                + (Chart::plot_area(strip).width.saturating_sub(1) as f64 * chart.x.scale.place(at.as_secs()))
                    .round() as u16,
            width: 1,
            ..strip
        };
        for (at, ink) in [(self.mark, ColorRole::Warn), (Some(self.cursor()), ColorRole::Plain)] {
            let Some(at) = at else { continue };
            for row in place(at).rows() {
                frame.render_widget(Span::styled("┃", Style::reset().patch(ink.style())), row);
            }
        }
        let transport = badge(
            &format!("{} {}x", if self.playing { "▶" } else { "‖" }, SPEEDS[self.speed]),
            ColorRole::Read,
        );
        let position = vec![
            inked(self.cursor().clock(), ColorRole::Plain),
            faint(format!(" of {}", self.playback.end.clock())),
        ];
        let mut groups = vec![vec![transport], position];
        if scene.ui.role == ScreenRole::Replay && self.whole.outcome.is_none() {
            groups.push(vec![inked("incomplete", ColorRole::Bad)]);
        }
        if let Some(last) = scene.history().seconds.back()
            && last.end + Nanos::secs(2) > self.cursor()
        {
            groups.push(figure("IOPS", scene.history().shown_iops(last.iops().into()), ColorRole::Read));
            groups.extend(last.p99_ns.map(|ns| figure("p99", show::latency(ns.into()), ColorRole::Tail)));
            groups.push(figure("QD", show::depth(last.depth.into()), ColorRole::Depth));
        }
        if let Some(degrees) = scene.latest(|point| point.temperature_c) {
            groups.push(vec![inked(Celsius(degrees).to_string(), ColorRole::Heat)]);
        }
        if let Some(watts) = scene.latest(|point| point.power_w) {
            groups.push(vec![inked(Metric::Watts.show(watts), ColorRole::Power)]);
        }
        frame.render_widget(fitting(groups, "  ", state.width), state);
        if let Some(totals) = &self.range {
            let metrics = [
                Metric::Iops,
                Metric::P50,
                Metric::P99,
                Metric::P99_9,
                Metric::Max,
                Metric::P99_99,
                Metric::Bandwidth,
                Metric::Watts,
            ];
            let mut groups = vec![vec![badge(&tables::time(totals.span), ColorRole::Warn)]];
            for metric in metrics.into_iter().filter(|metric| metric.of(totals).is_some()) {
                groups.push(figure(metric.title(), metric.cell(totals), ColorRole::Plain));
            }
            frame.render_widget(fitting(groups, "  ", range.width), range);
        }
    }
}
