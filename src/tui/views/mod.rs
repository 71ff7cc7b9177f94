//! One file for each view.
//!
//! A view draws from the timeline and changes nothing. [`gauges`] has the small panels that several views share, and
//! [`glance`] the two lines that the Live view begins with.

mod curve;
mod drive;
mod events;
mod gauges;
mod glance;
pub mod help;
mod latency;
mod live;
mod map;
mod overview;
mod pictures;
mod spikes;
mod steady;
mod streams;

use super::{Scene, View};
use ratatui::Frame;
use ratatui::layout::Rect;

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, scene: Scene<'_>) {
    let draw = match scene.ui.view {
        View::Overview => overview::draw,
        View::Live => live::draw,
        View::Latency => latency::draw,
        View::Curve => curve::draw,
        View::Steady => steady::draw,
        View::Drive => drive::draw,
        View::Events => events::draw,
        View::Spikes => spikes::draw,
        View::Map => map::draw,
    };
    draw(frame, area, scene);
}
