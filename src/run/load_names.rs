//! Labels for segments. A load of several streams is named for how it differs from the one before.

use crate::load::{self, Stream};
use crate::plan::Step;
use crate::record::SegmentKind;

#[derive(Default)]
pub struct LoadNames {
    streams: Vec<Stream>,
    label: String,
}

impl LoadNames {
    /// A load that goes on after a pause keeps its name.
    pub fn label(&mut self, step: &Step) -> String {
        if step.action != SegmentKind::Load {
            return step.label();
        }
        let streams: Vec<Stream> = step.streams.iter().map(Stream::without_times).collect();
        if streams != self.streams {
            self.label = load::describe_change(&self.streams, &streams);
            self.streams = streams;
        }
        if step.label.is_none() && step.streams.len() > 1 { self.label.clone() } else { step.label() }
    }
}
