//! How often a plan has written each part of its region, which says whether rounds can be past the cliff.

use super::Step;
use crate::figures::SegmentFigures;
use crate::load::{Geometry, Pattern, Region, Stream, Zone};
use crate::units::Bytes;

/// Random writes no longer count once this share of their region has been written in order.
pub const ORDERED_SHARE_LIMIT: f64 = 0.05;

/// The largest block that they write at random.
pub fn scattered_block(streams: &[Stream]) -> Option<Bytes> {
    streams.iter().filter(|stream| stream.writes_at_random()).map(|stream| stream.block).max()
}

/// Writes in sequence, or larger ones, put in order what random writes of this block have scattered.
pub fn undo_scatter(streams: &[Stream], block: Bytes) -> bool {
    let mut writers = streams.iter().filter(|stream| stream.writes());
    writers.any(|stream| stream.pattern == Pattern::Sequential || stream.block > block)
}

/// Whether a drive that is steady under `check` is as slow as `later` will make it.
pub fn settles_for(check: &Stream, later: &Stream, mapping_unit: Bytes) -> bool {
    let has_range = check.has_whole_region() || (check.offset, check.size) == (later.offset, later.size);
    let is_fine_enough = !later.writes_at_random()
        || check.mean_block_bytes() <= later.mean_block_bytes().max(mapping_unit.0 as f64);
    check.writes() && has_range && is_fine_enough && Spread::of(check).prepares_for(&Spread::of(later))
}

/// How a stream spreads its writes.
#[derive(Clone, PartialEq)]
struct Spread {
    is_random: bool,
    zipf: Option<f64>,
    zones: Vec<Zone>,
}

impl Spread {
    fn of(stream: &Stream) -> Self {
        Self { is_random: stream.writes_at_random(), zipf: stream.zipf, zones: stream.zones.clone() }
    }

    /// How often its least written part is written, for each time that an even spread would write it.
    fn coldest_share(&self) -> f64 {
        let used = self.zones.iter().filter(|zone| zone.ios.0 > 0.0);
        let of_zones = used.map(|zone| zone.ios.0 / zone.space.0).fold(1.0, f64::min);
        self.zipf.map_or(of_zones, |theta| (1.0 - theta).max(0.0))
    }

    /// Writes in order do not take a drive over the cliff that random ones meet, and skewed ones miss most of it.
    fn prepares_for(&self, later: &Self) -> bool {
        let is_even = self.zipf.is_none() && self.zones.is_empty();
        self == later || (is_even && (self.is_random || !later.is_random))
    }
}

struct Written {
    region: Region,
    spread: Spread,
    times: f64,
    /// How much of the region has been written in order since.
    ordered_share: f64,
}

#[derive(Default)]
pub struct Fills(Vec<Written>);

impl Fills {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn forget_random(&mut self) {
        self.0.retain(|written| !written.spread.is_random);
    }

    /// Forgets the random writes that later ones have put in order.
    pub fn forget_ordered(&mut self) {
        self.0.retain(|written| !written.spread.is_random || written.ordered_share < ORDERED_SHARE_LIMIT);
    }

    pub fn add(&mut self, figures: &SegmentFigures, geometry: &Geometry) {
        let is_in_order = !figures.segment.streams.iter().any(Stream::writes_at_random);
        for (stream, tally) in figures.segment.streams.iter().zip(&figures.totals.streams) {
            let bytes = tally.operations.write.bytes;
            if bytes == 0 {
                continue;
            }
            let regions = stream.regions(geometry);
            let times = bytes as f64 / regions.iter().map(|region| region.len as f64).sum::<f64>();
            let spread = Spread::of(stream);
            let coldest_times = times * spread.coldest_share();
            for region in regions {
                for known in self.0.iter_mut().filter(|known| is_in_order && known.region.overlaps(region)) {
                    known.ordered_share += times * region.len as f64 / known.region.len as f64;
                }
                match self.0.iter_mut().find(|known| known.region == region && known.spread == spread) {
                    Some(known) => known.times += coldest_times,
                    None => {
                        self.0.push(Written {
                            region,
                            spread: spread.clone(),
                            times: coldest_times,
                            ordered_share: 0.0,
                        });
                    }
                }
            }
        }
    }

    /// The least that any part of a region has had.
    fn over(&self, region: Region, spread: &Spread) -> f64 {
        let counted = || self.0.iter().filter(|written| written.spread.prepares_for(spread));
        let times_at = |offset: u64| -> f64 {
            counted().filter(|written| written.region.holds(offset, 1)).map(|written| written.times).sum()
        };
        // The sum falls only where something written ends.
        let ends = counted().map(|written| written.region.end()).filter(|end| region.holds(*end, 1));
        ends.map(times_at).fold(times_at(region.start), f64::min)
    }

    /// The least that any part of what a step writes has had.
    fn least_for(&self, step: &Step, geometry: &Geometry) -> f64 {
        let mut least = f64::INFINITY;
        for stream in step.streams.iter().filter(|stream| stream.writes()) {
            for region in stream.regions(geometry) {
                least = least.min(self.over(region, &Spread::of(stream)));
            }
        }
        least
    }

    /// Whether each region that a step writes has had the fills that its rule asks for.
    pub fn are_enough_for(&self, step: &Step, geometry: &Geometry) -> bool {
        self.least_for(step, geometry) >= step.steady_rule().min_fills
    }

    /// A segment counts its fills wherever they land, so a hot spot can make them up while the rest is still fresh.
    pub fn describe_cold_part(&self, step: &Step, geometry: &Geometry) -> Option<String> {
        /// Like writers do not get quite the same share.
        const ENOUGH: f64 = 0.75;
        let writers: Vec<&Stream> = step.streams.iter().filter(|stream| stream.writes()).collect();
        let is_uneven =
            writers.len() > 1 || writers.iter().any(|stream| Spread::of(stream).coldest_share() < 1.0);
        let least = self.least_for(step, geometry);
        if !is_uneven || least >= step.steady_rule().min_fills * ENOUGH {
            return None;
        }
        let label = step.label();
        Some(format!(
            "a part of what \"{label}\" writes has had only {least:.2} fills, and may be before its cliff; add --precondition"
        ))
    }
}
