//! Whether a device is as large as it says, from a few thousand writes.
//!
//! A fake either drops what is written past its real end, or wraps around and puts it at the start. Stamps are
//! written at even steps. Those past the end of the first kind do not come back. In the second kind, the first step
//! past the end lands within one step of the start, so that much is read whole.

use super::{Target, TargetHandle};
use crate::load::Region;
use crate::payload::stamp::{self, Stamp};
use crate::sys::Background;
use crate::units::Bytes;
use anyhow::Result;
use memmap2::MmapMut;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// About as many bytes as can be read in order, in the time of one write at random.
const BYTES_PER_SEEK: u64 = 64 << 10;
const CHUNK: u64 = 1 << 20;
/// Fewer steps than this that lose their data are damage, and no sign of a fake.
const LEAST_STEPS_LOST: usize = 2;

/// The sectors of a region.
trait Sectors {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn read(&mut self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
    fn flush(&mut self) -> io::Result<()>;
}

struct DeviceSectors {
    handle: Arc<TargetHandle>,
    is_called_off: Arc<AtomicBool>,
}

impl DeviceSectors {
    fn file(&self) -> io::Result<&std::fs::File> {
        let file = if self.is_called_off.load(Ordering::Relaxed) { None } else { self.handle.file() };
        file.ok_or(io::ErrorKind::Interrupted.into())
    }
}

impl Sectors for DeviceSectors {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let at =
            self.handle.allow_write(offset, bytes.len() as u32).ok_or(io::ErrorKind::PermissionDenied)?;
        self.file()?.write_all_at(bytes, at.offset())
    }

    fn read(&mut self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.file()?.read_exact_at(bytes, offset)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file()?.sync_data()
    }
}

/// It writes no more once it is dropped.
pub struct SizeCheck {
    work: Background<Option<Bytes>>,
    is_called_off: Arc<AtomicBool>,
}

impl SizeCheck {
    /// The real size, if that is less than the device says. An I/O error ends the check with none.
    pub fn poll(&self) -> Option<Option<Bytes>> {
        self.work.poll().map(|found| found.ok().flatten())
    }
}

impl Drop for SizeCheck {
    fn drop(&mut self) {
        self.is_called_off.store(true, Ordering::Relaxed);
    }
}

impl Target {
    /// `None` unless the region is a whole device, since what wraps around would land outside any less.
    pub fn check_size(&mut self) -> Result<Option<SizeCheck>> {
        let region = self.info.region;
        let sector = self.info.sector_bytes;
        if self.device().is_none_or(|block| block.is_partition())
            || region != Region::whole(self.info.size_bytes)
        {
            return Ok(None);
        }
        self.begin_writing(super::WriteIntent::Write)?;
        let is_called_off = Arc::<AtomicBool>::default();
        let mut sectors =
            DeviceSectors { handle: self.handle(true, false)?, is_called_off: is_called_off.clone() };
        let work = Background::start(move || {
            Ok(Prober::new(&mut sectors, region.len, sector.0)?.real_size()?.map(Bytes))
        });
        Ok(Some(SizeCheck { work, is_called_off }))
    }
}

struct Prober<'a> {
    sectors: &'a mut dyn Sectors,
    size: u64,
    sector_bytes: u64,
    stamp: Stamp,
    buffer: MmapMut,
}

impl<'a> Prober<'a> {
    fn new(sectors: &'a mut dyn Sectors, size: u64, sector_bytes: u64) -> io::Result<Self> {
        let stamp = Stamp { run: crate::payload::unique(), pass: 0 };
        Ok(Self { sectors, size, sector_bytes, stamp, buffer: MmapMut::map_anon(CHUNK as usize)? })
    }

    fn write_stamp(&mut self, offset: u64) -> io::Result<()> {
        let bytes = &mut self.buffer[..self.sector_bytes as usize];
        stamp::apply(bytes, offset, self.stamp);
        self.sectors.write(offset, bytes)
    }

    /// Each sector that holds one of our stamps: where it is, and where it was written to.
    fn read_stamps(&mut self, start: u64, len: u64) -> io::Result<Vec<(u64, u64)>> {
        let mut found = Vec::new();
        for chunk_start in (start..start + len).step_by(CHUNK as usize) {
            let bytes = &mut self.buffer[..CHUNK.min(start + len - chunk_start) as usize];
            self.sectors.read(chunk_start, bytes)?;
            for (sector, place) in bytes
                .chunks(self.sector_bytes as usize)
                .zip((chunk_start..).step_by(self.sector_bytes as usize))
            {
                if let Some(unit) = sector.first_chunk()
                    && stamp::read(unit) == Some(self.stamp)
                {
                    found.push((place, stamp::offset_of(unit)));
                }
            }
        }
        Ok(found)
    }

    /// Whether what is written at one offset can be read at another.
    fn carries(&mut self, written_at: u64, read_at: u64) -> io::Result<bool> {
        self.stamp.pass += 1;
        self.write_stamp(written_at)?;
        self.sectors.flush()?;
        Ok(self.read_stamps(read_at, self.sector_bytes)? == [(read_at, written_at)])
    }

    fn real_size(&mut self) -> io::Result<Option<u64>> {
        let step = (self.size.saturating_mul(BYTES_PER_SEEK))
            .isqrt()
            .min(self.size / 8)
            .max(1)
            .next_multiple_of(self.sector_bytes);
        let last = self.size - self.sector_bytes;
        let mut places: Vec<u64> = (0..last).step_by(step as usize).collect();
        places.push(last);
        // From the end, so that where several land together the lowest stays.
        for place in places.iter().rev() {
            self.write_stamp(*place)?;
        }
        self.sectors.flush()?;
        let mut stamps = self.read_stamps(0, step)?;
        let mut kept = Vec::new();
        for place in &places {
            let found = self.read_stamps(*place, self.sector_bytes)?;
            kept.push(!found.is_empty());
            stamps.extend(found);
        }
        let wrap = stamps
            .iter()
            .map(|(place, written_at)| place.abs_diff(*written_at))
            .filter(|apart| *apart > 0)
            .min();
        if let Some(wrap) = wrap {
            return Ok((wrap <= last && self.carries(last, last % wrap)?).then_some(wrap));
        }
        let lost = kept.iter().rev().take_while(|is_kept| !**is_kept).count();
        if lost < LEAST_STEPS_LOST || lost == places.len() {
            return Ok(None);
        }
        self.find_end(places[places.len() - lost - 1], places[places.len() - lost]).map(Some)
    }

    /// The first sector that keeps nothing, between one that does and one that does not.
    fn find_end(&mut self, mut good: u64, mut bad: u64) -> io::Result<u64> {
        while bad - good > self.sector_bytes {
            let middle = good + (bad - good) / 2 / self.sector_bytes * self.sector_bytes;
            if self.carries(middle, middle)? {
                good = middle;
            } else {
                bad = middle;
            }
        }
        Ok(bad)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::HashMap;

    /// It keeps each sector wherever `place` says, or nowhere.
    struct FakeDrive<F> {
        place: F,
        held: HashMap<u64, Vec<u8>>,
    }

    impl<F: Fn(u64) -> Option<u64>> Sectors for FakeDrive<F> {
        fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
            self.held.extend((self.place)(offset).map(|place| (place, bytes.to_vec())));
            Ok(())
        }

        fn read(&mut self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
            for (sector, offset) in bytes.chunks_mut(512).zip((offset..).step_by(512)) {
                let held = (self.place)(offset).and_then(|place| self.held.get(&place));
                sector.copy_from_slice(held.map_or(&[0; 512], Vec::as_slice));
            }
            Ok(())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn real_size(size: u64, place: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        Prober::new(&mut FakeDrive { place, held: HashMap::new() }, size, 512).unwrap().real_size().unwrap()
    }

    #[test]
    fn damage_in_the_middle_is_no_false_size() {
        let middle = 16 << 20..32 << 20;
        assert_eq!(real_size(64 << 20, Some), None);
        assert_eq!(real_size(64 << 20, |at| (!middle.contains(&at)).then_some(at)), None);
        assert_eq!(
            real_size(64 << 20, |at| Some(if middle.contains(&at) { at - middle.start } else { at })),
            None
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(40))]

        #[test]
        fn both_kinds_of_fake_give_their_real_size(sectors in 32_768u64..100_000, times in 1.5..20.0, is_round: bool) {
            let real = if is_round { sectors.next_power_of_two() * 512 } else { sectors * 512 };
            let size = (real as f64 * times) as u64 / 512 * 512;
            prop_assert_eq!(real_size(size, |at| (at < real).then_some(at)), Some(real));
            prop_assert_eq!(real_size(size, |at| Some(at % real)), Some(real));
        }
    }
}
