//! Which of a load's streams the figures are of. Their latencies are blended only when that is asked for.

use crate::load::Stream;
use crate::stats::Totals;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Followed {
    #[default]
    First,
    /// A load that lacks it gives its first stream.
    Named(String),
    All,
}

impl Followed {
    /// Its place among several streams. `None` where the figures are those of the whole load.
    pub fn place_in(&self, streams: &[Stream]) -> Option<usize> {
        match self {
            _ if streams.len() < 2 => None,
            Self::First => Some(0),
            Self::Named(name) => Some(streams.iter().position(|stream| stream.name == *name).unwrap_or(0)),
            Self::All => None,
        }
    }

    /// The stream that is followed, or all of them.
    pub fn streams_in<'a>(&self, streams: &'a [Stream]) -> &'a [Stream] {
        self.place_in(streams).map_or(streams, |place| &streams[place..=place])
    }

    /// Its part of the figures of these streams, over its own time.
    pub fn part_of(&self, streams: &[Stream], totals: &Totals) -> Totals {
        self.place_in(streams).map_or_else(|| totals.clone(), |place| totals.over_own_time(place))
    }

    /// Each stream in turn, and then all of them together.
    pub fn next(&self, streams: &[Stream]) -> Self {
        match self.place_in(streams).map(|place| streams.get(place + 1)) {
            Some(Some(next)) => Self::Named(next.name.clone()),
            Some(None) => Self::All,
            None => Self::First,
        }
    }
}
