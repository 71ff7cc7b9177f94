//! The part of a target that a load may touch.

use super::Stream;
use crate::units::{Bytes, SizeOrPercent, show};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    #[serde(rename = "offset_bytes")]
    pub start: u64,
    #[serde(rename = "size_bytes")]
    pub len: u64,
}

impl Region {
    pub fn whole(size: Bytes) -> Self {
        Self { start: 0, len: size.0 }
    }

    pub fn end(self) -> u64 {
        self.start + self.len
    }

    #[inline]
    pub fn holds(self, offset: u64, len: u64) -> bool {
        offset >= self.start && len <= self.len && offset - self.start <= self.len - len
    }

    /// `1.5 GiB to 2 GiB`.
    pub fn describe_ends(self) -> String {
        format!("{} to {}", Bytes(self.start), Bytes(self.end()))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end() && other.start < self.end()
    }

    /// What is left of it on either side of another.
    pub fn without(self, other: Self) -> impl Iterator<Item = Self> {
        let sides = [self.start..self.end().min(other.start), self.start.max(other.end())..self.end()];
        sides
            .into_iter()
            .filter(|side| !side.is_empty())
            .map(|side| Self { start: side.start, len: side.end - side.start })
    }

    /// The part that an offset and a size name, cut to whole sectors.
    pub fn narrow(
        self,
        offset: Option<SizeOrPercent>,
        size: Option<SizeOrPercent>,
        sector: Bytes,
    ) -> Result<Self> {
        let whole = Bytes(self.len);
        let start = match offset {
            None => Bytes(0),
            Some(SizeOrPercent::Bytes(bytes)) => {
                ensure!(
                    bytes.0.is_multiple_of(sector.0),
                    "the offset, {} bytes, is not a multiple of the sector size, {} bytes",
                    bytes.0,
                    sector.0
                );
                bytes
            }
            // On a page, or every 4 KiB write would straddle two.
            Some(share) => share.of(whole).round_down(sector.max(Bytes::kib(4))),
        };
        ensure!(start < whole, "the offset, {start}, is not inside the {whole} that there are; lower it");
        let room = Bytes(whole.0 - start.0);
        let len = size.map_or(room, |size| size.of(whole));
        ensure!(
            len <= room,
            "a size of {len} from offset {start} runs past the end, at {whole}; the most that fits is {}",
            room.exact()
        );
        let len = len.round_down(sector);
        ensure!(len.0 > 0, "the region is less than one sector of {} bytes; raise the size", sector.0);
        Ok(Self { start: self.start + start.0, len: len.0 })
    }

    /// Part `index` of `count`, cut at multiples of `unit`. The last takes what is left over.
    pub fn part(self, index: u32, count: u32, unit: u64) -> Self {
        let units = u128::from(self.len / unit);
        let edge = |n: u32| (units * u128::from(n) / u128::from(count)) as u64 * unit;
        let end = if index + 1 == count { self.len } else { edge(index + 1) };
        Self { start: self.start + edge(index), len: end - edge(index) }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Bytes(self.len))?;
        if self.start > 0 {
            write!(f, " from byte {}", show::grouped(self.start))?;
        }
        Ok(())
    }
}

/// What a load must fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub region: Region,
    pub sector: Bytes,
    /// The size of the drives under it, where that is known.
    pub drive: Option<Bytes>,
}

pub fn is_share(extent: Option<SizeOrPercent>) -> bool {
    matches!(extent, Some(SizeOrPercent::Percent(_)))
}

impl Stream {
    pub fn region(&self, geometry: &Geometry) -> Result<Region> {
        self.region_of_thread(geometry, 0)
    }

    /// One, or with a stride one for each thread.
    pub fn regions(&self, geometry: &Geometry) -> Vec<Region> {
        let count = if self.stride.is_some() { self.threads } else { 1 };
        (0..count).map(|thread| self.region_of_thread(geometry, thread).unwrap_or(geometry.region)).collect()
    }

    /// Where its last thread's part ends, if that is given in bytes alone.
    pub fn reach(&self) -> Option<Bytes> {
        let bytes = |extent| match extent {
            None => Some(0),
            Some(SizeOrPercent::Bytes(bytes)) => Some(bytes.0),
            Some(SizeOrPercent::Percent(_)) => None,
        };
        let shift = bytes(self.stride)?.checked_mul((self.threads - 1).into())?;
        bytes(self.offset)?.checked_add(shift)?.checked_add(bytes(Some(self.size?))?).map(Bytes)
    }

    /// Where a thread's part begins, from the start of the run's region.
    fn offset_of_thread(&self, geometry: &Geometry, thread: u32) -> Result<Bytes> {
        let Geometry { region: whole, sector, .. } = *geometry;
        let bytes = |extent: Option<SizeOrPercent>| extent.map_or(0, |extent| extent.of(Bytes(whole.len)).0);
        if is_share(self.stride) || (is_share(self.offset) && self.offset_align.is_some()) {
            let unaligned =
                bytes(self.offset).saturating_add(bytes(self.stride).saturating_mul(thread.into()));
            let align = self.offset_align.unwrap_or(self.smallest_block()).0.max(1);
            return Ok(Bytes(unaligned.checked_next_multiple_of(align).unwrap_or(unaligned)));
        }
        let first = whole.narrow(self.offset, None, sector)?.start - whole.start;
        ensure!(
            thread == 0 || !self.changes_target() || bytes(self.stride).is_multiple_of(sector.0),
            "the stride, or in fio the offset_increment, is no multiple of the sector size, {sector}, so the threads cannot write where it says; round it"
        );
        let stride = Bytes(bytes(self.stride)).round_down(sector);
        Ok(Bytes(first.saturating_add(stride.0.saturating_mul(thread.into()))))
    }

    /// The part that one of so many workers keeps to.
    pub fn slice_of_worker(&self, geometry: &Geometry, rank: u32, workers: u32) -> Result<Region> {
        let region = self.region_of_thread(geometry, rank % self.threads)?;
        Ok(if self.partitioned() { region.part(rank, workers, self.block.0) } else { region })
    }

    pub fn region_of_thread(&self, geometry: &Geometry, thread: u32) -> Result<Region> {
        let Geometry { region: whole, sector, .. } = *geometry;
        let offset = self.offset_of_thread(geometry, thread)?;
        let mut size = self.size.map(|size| size.of(Bytes(whole.len)));
        if is_share(self.size) && (self.stride.is_some() || self.offset_align.is_some()) {
            // Rounding its start up may leave the last part a little short.
            size = size.min(Some(Bytes(whole.len.saturating_sub(offset.0))));
        }
        if is_share(self.size) && (self.align.is_some() || (self.verify && self.stride.is_some())) {
            size =
                size.map(|size| size.round_down(self.smallest_block()).max(size.min(self.smallest_block())));
        }
        whole.narrow(Some(SizeOrPercent::Bytes(offset)), size.map(SizeOrPercent::Bytes), sector)
    }
}

/// The bytes that make one fill for a load: the largest region that it writes to.
pub fn written_region(streams: &[Stream], geometry: &Geometry) -> u64 {
    let regions =
        streams.iter().filter(|stream| stream.writes()).filter_map(|stream| stream.region(geometry).ok());
    regions.map(|region| region.len).max().unwrap_or(geometry.region.len)
}

/// Under this share of a drive, a region's steady state is no guide to the drive's.
const SMALL_REGION: f64 = 0.75;

/// Those of its region, less the gaps of its alignment and the zones that get no I/O.
fn bytes_reached(stream: &Stream, geometry: &Geometry) -> f64 {
    let mut bytes = stream.region(geometry).unwrap_or(geometry.region).len as f64;
    if let (Some(align), Some(largest)) = (stream.align, stream.blocks().max()) {
        bytes *= (largest.0 as f64 / align.0 as f64).min(1.0);
    }
    let unused_zones = stream.zones.iter().filter(|zone| zone.ios.0 == 0.0);
    bytes * (1.0 - unused_zones.map(|zone| zone.space.fraction()).sum::<f64>())
}

/// What it does to a verdict of steady that a load writes to only a small part of the drive.
pub fn describe_small_region(streams: &[Stream], geometry: &Geometry) -> Option<String> {
    let writers = streams.iter().filter(|stream| stream.writes());
    let reached = writers.map(|stream| bytes_reached(stream, geometry)).reduce(f64::max)?;
    let share = reached / geometry.drive?.0.max(1) as f64;
    (share < SMALL_REGION).then(|| {
        format!(
            "the region is only {} of the drive, so its fills may never reach garbage collection, and the whole drive \
             may settle far lower",
            show::percent(share)
        )
    })
}
