//! Whether a target's blocks have ever been written.

use super::{SimulatedModel, Target, TargetBacking};
use crate::nvme::NvmeCli;
use crate::payload::is_blank;
use crate::sys::Background;
use crate::units::Bytes;
use rustix::fs::{Advice, IFlags, SeekFrom};
use std::num::NonZeroU64;
use std::os::unix::fs::FileExt;
use std::time::Duration;

const SAMPLES: u64 = 64;

impl Target {
    /// Whether a file's region has holes or extents that were only reserved. A device cannot say.
    pub fn has_holes(&self) -> Option<bool> {
        if let TargetBacking::Files(files) = &self.backing {
            return files.iter().filter_map(|file| file.finds_hole(self.keeps_cache)).max();
        }
        self.finds_hole(self.keeps_cache)
    }

    fn finds_hole(&self, keeps_cache: bool) -> Option<bool> {
        let (TargetBacking::File(_), Some(file), region) = (&self.backing, &self.anchor, self.info.region)
        else {
            return None;
        };
        if !keeps_cache {
            // Cached pages would make reserved extents pass for data, and would answer buffered reads.
            let _ = rustix::fs::fadvise(file, region.start, NonZeroU64::new(region.len), Advice::DontNeed);
        }
        rustix::fs::seek(file, SeekFrom::Hole(region.start)).ok().map(|hole| hole < region.end())
    }

    /// Whether each write to a file goes to a new place, as on btrfs unless the file says otherwise.
    pub fn copies_on_write(&self) -> bool {
        if let TargetBacking::Files(files) = &self.backing {
            return files.iter().any(Self::copies_on_write);
        }
        let is_exempt =
            |file| rustix::fs::ioctl_getflags(file).is_ok_and(|flags| flags.contains(IFlags::NOCOW));
        self.stack.file_system.as_deref() == Some("btrfs") && !self.anchor.as_ref().is_some_and(is_exempt)
    }

    /// It is a device over others, which may change what they hold: through dm-crypt, nothing reads as noise.
    pub fn is_mapped(&self) -> bool {
        self.device().is_some_and(|block| !block.disk().linked("slaves").is_empty())
    }

    /// Where each of them keeps count.
    fn drives_hold(&self) -> Option<Bytes> {
        let mut used = Bytes(0);
        for drive in &self.stack.drives {
            if !drive.is_nvme() {
                return None;
            }
            used.0 = used.0.saturating_add(NvmeCli::new(drive.node()).namespace().ok()?.used_bytes?.0);
        }
        Some(used)
    }

    /// Asked before a run, by plans that fill only where they must.
    pub fn looks_unwritten(&self) -> bool {
        match self.backing {
            TargetBacking::Simulated(model) => return model != SimulatedModel::Null,
            TargetBacking::File(_) | TargetBacking::Files(_) => return self.has_holes() == Some(true),
            TargetBacking::Device(_) => {}
        }
        let region = self.info.region;
        let sector = self.info.sector_bytes;
        let (Some(_), Ok(handle)) = (&self.anchor, self.reader()) else { return true };
        if self.is_mapped()
            && self.drives_hold().is_some_and(|used| (used.0 as f64) < region.len as f64 * 0.95)
        {
            return true;
        }
        // On a thread, since a dying drive may never answer.
        let sampling = Background::start(move || {
            let mut buffer = memmap2::MmapMut::map_anon(sector.0 as usize)?;
            let blank = (0..SAMPLES).filter(|n| {
                let offset = region.start + Bytes(region.len / SAMPLES * n).round_down(sector).0;
                handle.file().is_some_and(|f| f.read_exact_at(&mut buffer, offset).is_ok())
                    && is_blank(&buffer)
            });
            Ok(blank.count() > 0)
        });
        sampling.wait(Duration::from_secs(10)).unwrap_or(false)
    }
}
