//! Which of a load's streams the figures are of. Their latencies are blended only when that is asked for.

use crate::load::Stream;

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

    /// Each stream in turn, and then all of them together.
    pub fn next(&self, streams: &[Stream]) -> Self {
        match self.place_in(streams).map(|place| streams.get(place + 1)) {
            Some(Some(next)) => Self::Named(next.name.clone()),
            Some(None) => Self::All,
            None => Self::First,
        }
    }
}
