//! Whether two loads are the same, however they were spelled and whenever they end.

use crate::load::{Geometry, Stream};
use crate::record::Segment;
use crate::units::Rate;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoadIdentity {
    streams: Vec<Vec<(&'static str, String)>>,
    power_state: Option<u8>,
    is_cache_off: bool,
    /// How the load was sent: each stream's threads, and whether it was buffered.
    ways: Vec<(u32, bool)>,
}

impl LoadIdentity {
    pub fn of(segment: &Segment, geometry: &Geometry) -> Self {
        Self {
            power_state: segment.power_state,
            is_cache_off: segment.place.as_ref().is_some_and(|place| place.write_cache_off),
            ..Self::of_streams(&segment.streams, geometry)
        }
    }

    pub fn of_streams<'a>(streams: impl IntoIterator<Item = &'a Stream>, geometry: &Geometry) -> Self {
        let mut identity = Self::default();
        for stream in streams {
            let essence =
                Stream { rate: stream.most_iops().map(Rate::Iops), ..Self::essence(stream, geometry) };
            let mut settings = essence.settings();
            settings.extend(stream.rate_share.as_ref().map(|_| ("rate", stream.push())));
            identity.streams.push(settings);
            identity.ways.push((stream.threads, stream.buffered));
        }
        identity
    }

    /// The same for a load however it was sent. Presets fit their threads to the host.
    pub fn in_any_way(self) -> Self {
        Self { ways: Vec::new(), ..self }
    }

    /// A stream without what makes no different load: how its offsets are dealt out, and a part that is the whole.
    pub fn essence(stream: &Stream, geometry: &Geometry) -> Stream {
        let is_whole =
            stream.stride.is_none() && stream.region(geometry).is_ok_and(|region| region == geometry.region);
        Stream {
            qd: stream.qd.or((stream.threads > 1).then(|| stream.depth())),
            threads: 1,
            adds_threads: false,
            amount: None,
            slow: None,
            buffered: false,
            drop_each_pass: false,
            think_after: false,
            stop_on_error: false,
            stop_on_damage: false,
            advice: None,
            batch: None,
            reap_batch: None,
            huge_pages: true,
            registered_buffers: true,
            hand_off: false,
            scramble: false,
            verify_mix: true,
            once: false,
            overlap: false,
            offset: if is_whole { None } else { stream.offset },
            size: if is_whole { None } else { stream.size },
            ..stream.clone()
        }
    }
}
