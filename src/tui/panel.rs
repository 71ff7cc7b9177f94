//! The pieces that views are made of.

use super::Scene;
use crate::chart::time::TimeWindow;
use crate::chart::{Chart, ColorRole};
use crate::figures::Followed;
use crate::record::{Table, Verdict};
use crate::units::{Nanos, text};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Wrap};

pub fn inked(words: impl AsRef<str>, ink: ColorRole) -> Span<'static> {
    Span::styled(text::plain(words.as_ref()), ink.style())
}

pub fn plain(words: impl AsRef<str>) -> Span<'static> {
    inked(words, ColorRole::Plain)
}

pub fn faint(words: impl AsRef<str>) -> Span<'static> {
    inked(words, ColorRole::Faint)
}

pub fn badge(words: &str, ink: ColorRole) -> Span<'static> {
    inked(format!(" {words} "), ink).reversed().bold()
}

/// As many of the groups as fit, in order, with a gap between them.
pub fn fitting(groups: impl IntoIterator<Item = Vec<Span<'static>>>, gap: &str, width: u16) -> Line<'static> {
    let mut line = Line::default();
    for group in groups.into_iter().filter(|group| !group.is_empty()) {
        let first = line.spans.is_empty();
        if !first
            && line.width() + gap.len() + group.iter().map(Span::width).sum::<usize>() > usize::from(width)
        {
            break;
        }
        line.extend((!first).then(|| plain(gap)).into_iter().chain(group));
    }
    line
}

/// A named value.
pub fn figure(name: &str, value: impl AsRef<str>, ink: ColorRole) -> Vec<Span<'static>> {
    vec![inked(format!("{name} "), ink), inked(value, ink).bold()]
}

/// As many of the keys as fit, and then all of `last`.
pub fn key_row(keys: &[(&str, &str)], last: &[(&str, &str)], width: u16) -> Line<'static> {
    let key =
        |(key, does): &(&str, &str)| vec![inked(key, ColorRole::Read).bold(), faint(format!(" {does}"))];
    let last = fitting(last.iter().map(key), "  ", width);
    let room = width.saturating_sub(last.width() as u16 + 2);
    let mut line = fitting(keys.iter().map(key), "  ", room);
    if line.width() > room.into() {
        line = Line::default();
    }
    line.push_span(plain("  "));
    line.extend(last.spans);
    line
}

pub struct Panel {
    top: Vec<Vec<Span<'static>>>,
    bottom: Vec<Vec<Span<'static>>>,
    border: ColorRole,
}

impl Panel {
    pub fn new(title: impl AsRef<str>) -> Self {
        Self { top: vec![vec![plain(title).bold()]], bottom: Vec::new(), border: ColorRole::Faint }
    }

    /// Puts words before its title.
    pub fn of(mut self, whose: Vec<Span<'static>>) -> Self {
        if !whose.is_empty() {
            self.top[0].splice(..0, whose.into_iter().chain([plain(" ")]));
        }
        self
    }

    pub fn value(mut self, value: impl AsRef<str>, ink: ColorRole) -> Self {
        self.top[0].extend([plain(" "), inked(value, ink).bold()]);
        self
    }

    pub fn above(mut self, groups: impl IntoIterator<Item = Vec<Span<'static>>>) -> Self {
        self.top.extend(groups);
        self
    }

    pub fn below(mut self, groups: impl IntoIterator<Item = Vec<Span<'static>>>) -> Self {
        self.bottom.extend(groups);
        self
    }

    pub fn caption(self, words: impl AsRef<str>) -> Self {
        self.below((!words.as_ref().is_empty()).then(|| vec![faint(words)]))
    }

    pub fn legend(self, chart: &Chart) -> Self {
        let named = chart.series.iter().rev().filter(|series| !series.name.is_empty() && !series.is_empty());
        self.below(named.map(|series| {
            let mark = if let crate::chart::SeriesStyle::Marked(mark) = series.shape { mark } else { '─' };
            vec![inked(format!("{mark} {}", series.name), series.ink)]
        }))
    }

    pub fn border(self, border: ColorRole) -> Self {
        Self { border, ..self }
    }

    /// Gives the room inside it.
    pub fn draw(self, frame: &mut Frame<'_>, area: Rect) -> Rect {
        let title = |groups: Vec<Vec<Span<'static>>>| {
            let mut line = fitting(groups, "  ", area.width.saturating_sub(4));
            if !line.spans.is_empty() {
                line.spans.insert(0, plain(" "));
                line.spans.push(plain(" "));
            }
            line.fg(ratatui::style::Color::Reset)
        };
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(self.border.style());
        frame.render_widget(block.title(title(self.top)).title_bottom(title(self.bottom)), area);
        inside(area)
    }

    pub fn chart(self, frame: &mut Frame<'_>, area: Rect, chart: &Chart) {
        let room = self.draw(frame, area);
        frame.render_widget(chart, room);
    }

    pub fn lines(self, frame: &mut Frame<'_>, area: Rect, lines: Vec<Line<'_>>) {
        let room = padded(self.draw(frame, area));
        frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: false }), room);
    }

    /// In place of a chart that would be empty.
    pub fn words(self, frame: &mut Frame<'_>, area: Rect, words: impl AsRef<str>) {
        self.lines(frame, area, vec![faint(words).into()]);
    }
}

pub fn inside(area: Rect) -> Rect {
    Block::bordered().inner(area)
}

pub fn padded(area: Rect) -> Rect {
    area.inner(ratatui::layout::Margin::new(1, 0))
}

pub fn rows<const N: usize>(area: Rect, heights: [Constraint; N]) -> [Rect; N] {
    Layout::vertical(heights).areas(area)
}

pub fn columns<const N: usize>(area: Rect, widths: [Constraint; N]) -> [Rect; N] {
    Layout::horizontal(widths).areas(area)
}

/// The titles, then each row.
pub fn table_lines(table: &Table) -> Vec<Line<'static>> {
    let lines = table.lines().enumerate();
    lines.map(|(index, line)| if index == 0 { faint(line) } else { plain(line) }.into()).collect()
}

/// Leaves room before each line for a pointer, which the chosen one gets.
pub fn point_at(lines: &mut [Line<'static>], chosen: Option<usize>) {
    for (index, line) in lines.iter_mut().enumerate() {
        if chosen == Some(index) {
            line.spans.insert(0, inked("▸ ", ColorRole::Read));
            line.style = line.style.bold();
        } else {
            line.spans.insert(0, plain("  "));
        }
    }
}

/// Words that wrap under themselves, and not under what leads them.
pub fn hanging(lead: Vec<Span<'static>>, words: &str, width: u16) -> Vec<Line<'static>> {
    let indent = lead.iter().map(Span::width).sum::<usize>();
    let leads = [lead].into_iter().chain(std::iter::repeat(vec![plain(" ".repeat(indent))]));
    let parts = text::wrapped(words, usize::from(width).saturating_sub(indent).max(8));
    leads.zip(parts).map(|(lead, part)| Line::from_iter(lead.into_iter().chain([plain(part)]))).collect()
}

fn name_width(facts: &[(&str, String)], panel: Rect) -> usize {
    let longest = facts.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let gap = if panel.width >= 44 { 2 } else { 1 };
    longest + gap
}

/// For a panel of this size.
pub fn fact_lines(facts: &[(&str, String)], panel: Rect) -> Vec<Line<'static>> {
    let width = name_width(facts, panel);
    let mut lines = Vec::new();
    for (name, value) in facts {
        lines.extend(hanging(vec![faint(format!("{name:width$}"))], value, text_width(panel)));
    }
    lines
}

/// In a panel too low for them whole, each fact is cut to one line, so that the last still shows.
pub fn fitted_fact_lines(facts: &[(&str, String)], panel: Rect) -> Vec<Line<'static>> {
    let whole = fact_lines(facts, panel);
    if whole.len() <= usize::from(inside(panel).height) {
        return whole;
    }
    let room = usize::from(text_width(panel)).saturating_sub(name_width(facts, panel));
    let mut clipped = Vec::new();
    for (name, value) in facts {
        clipped.push((*name, text::clipped(value, room)));
    }
    fact_lines(&clipped, panel)
}

pub fn text_width(panel: Rect) -> u16 {
    padded(inside(panel)).width
}

pub fn bar(share: f64, width: usize, ink: ColorRole) -> Vec<Span<'static>> {
    let full = (share.clamp(0.0, 1.0) * width as f64).round() as usize;
    vec![inked("█".repeat(full), ink), faint("░".repeat(width - full)).dim()]
}

/// Steps for the y axis of a chart in a panel of this size.
pub fn axis_steps(panel: Rect) -> usize {
    usize::from(panel.height / 4).clamp(2, 6)
}

impl<'a> Scene<'a> {
    /// A name that the load no longer has stands for its first stream.
    pub fn following(&self) -> Followed {
        match &self.ui.followed {
            Followed::Named(name) if self.streams().iter().all(|stream| stream.name != *name) => {
                Followed::First
            }
            followed => followed.clone(),
        }
    }

    /// In a panel's title, whose figures it has.
    pub fn whose(&self) -> Vec<Span<'static>> {
        match self.followed() {
            Some(place) => {
                vec![inked(&self.streams()[place].name, ColorRole::of_stream(self.streams(), place)).bold()]
            }
            None if self.streams().len() > 1 => vec![plain("all streams").bold()],
            None => Vec::new(),
        }
    }

    /// The chosen window of time, cut to fit a panel.
    pub fn span(&self, panel: Rect) -> TimeWindow<'a> {
        self.span_of(self.ui.target, self.ui.window(), panel).following(&self.following())
    }

    pub fn span_of(&self, target: usize, window: Option<Nanos>, panel: Rect) -> TimeWindow<'a> {
        let columns = usize::from(Chart::plot_area(inside(panel)).width) * 2;
        TimeWindow::recent(self.timeline, target, window, columns, axis_steps(panel))
    }

    /// IOPS in one row, beside a table.
    pub fn sparkline(&self, frame: &mut Frame<'_>, row: Rect, target: usize, followed: &Followed) {
        let window =
            TimeWindow::recent(self.timeline, target, self.ui.window(), usize::from(row.width) * 2, 1);
        let mut chart = window.following(followed).iops();
        chart.notes.clear();
        frame.render_widget(&chart, row);
    }
}

pub fn centred(area: Rect, width: u16, height: u16) -> Rect {
    area.centered(Constraint::Length(width.min(area.width)), Constraint::Length(height.min(area.height)))
}

pub fn verdict_ink(verdict: Verdict) -> ColorRole {
    match verdict {
        Verdict::Pass => ColorRole::Good,
        Verdict::NotJudged => ColorRole::Warn,
        Verdict::Fail => ColorRole::Bad,
    }
}
