//! Writes out a file that iodyno makes, since reading a hole measures nothing.

use super::{FileOrigin, Target, TargetBacking, WriteIntent};
use crate::load::Region;
use crate::payload::{Payload, stamp};
use crate::sys::FileId;
use crate::units::{Bytes, Percent, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::FallocateFlags;
use std::fs::File;
use std::os::unix::fs::FileExt;

const CHUNK: Bytes = Bytes::mib(4);

/// What the new part of a file is to hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileContents {
    Random,
    Stamped,
    /// For a plan that begins by making the file fresh.
    Unwritten,
}

impl Target {
    /// The bytes of the region that the file still lacks.
    pub fn layout_needed(&self) -> Bytes {
        match self.backing {
            TargetBacking::File(FileOrigin::Scratch | FileOrigin::New | FileOrigin::Ours) => {
                let present = self.anchor.as_ref().map_or_else(|| self.path.metadata(), File::metadata);
                let present = present.ok().filter(|meta| meta.is_file()).map_or(0, |meta| meta.len());
                Bytes(self.info.size_bytes.0.saturating_sub(present.max(self.info.region.start)))
            }
            _ => Bytes(0),
        }
    }

    /// `progress` is told the bytes written so far, and says whether to go on.
    pub fn lay_out(
        &mut self,
        contents: FileContents,
        progress: &mut dyn FnMut(&Self, Bytes) -> bool,
    ) -> Result<()> {
        let needed = self.layout_needed();
        if needed.0 == 0 {
            return Ok(());
        }
        self.begin_writing(WriteIntent::Purge)?;
        let written = self.write_out(needed, contents, progress);
        self.end_writing();
        written.inspect_err(|_| self.abandon()).with_context(|| format!("cannot lay out {}", self.info.path))
    }

    /// Removes a file that was made for a run that never started, unless it has become somebody else's.
    pub fn abandon(&mut self) {
        let inode = |meta: std::fs::Metadata| FileId::of(&meta);
        let made = self.anchor.as_ref().and_then(|file| file.metadata().ok()).map(inode);
        let is_same_file = made.is_some() && made == self.path.symlink_metadata().ok().map(inode);
        let is_unchanged = self.ownership.as_mut().is_some_and(|ownership| ownership.holds());
        if matches!(self.backing, TargetBacking::File(FileOrigin::New)) && is_same_file && is_unchanged {
            let _ = std::fs::remove_file(&self.path);
        }
    }

    fn write_out(
        &mut self,
        needed: Bytes,
        contents: FileContents,
        progress: &mut dyn FnMut(&Self, Bytes) -> bool,
    ) -> Result<()> {
        let direct = self.handle(true, false).ok();
        let file = self
            .permit
            .as_ref()
            .and_then(|permit| permit.file(WriteIntent::Write))
            .context("it is not open")?;
        let failed = |error: std::io::Error| anyhow!(text::cause(&error));
        let space = rustix::fs::fstatvfs(file)?;
        let free = Bytes(space.f_bavail.saturating_mul(space.f_frsize));
        // Some file systems state no size at all.
        ensure!(
            space.f_blocks == 0 || needed <= free,
            "it needs {needed} and only {free} is free; lower --size"
        );
        let end = self.info.size_bytes.0;
        let start = Bytes(end - needed.0).round_down(self.info.sector_bytes).0;
        // Only a hint, for long extents.
        let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, start, end - start);
        if contents == FileContents::Unwritten {
            return file.set_len(end).map_err(failed);
        }
        let stamped = contents == FileContents::Stamped;
        let mut buffer = memmap2::MmapMut::map_anon(CHUNK.0 as usize)?;
        let mut payload = Payload::new(Percent::ALL);
        let layout_stamp = stamp::Stamp { run: crate::payload::run_number(), pass: 0 };
        for offset in (start..end).step_by(CHUNK.0 as usize) {
            let chunk = &mut buffer[..CHUNK.0.min(end - offset) as usize];
            payload.fill(chunk);
            if stamped {
                stamp::apply(chunk, offset, layout_stamp);
            }
            let aligned = (chunk.len() as u64).is_multiple_of(self.info.sector_bytes.0);
            let through = match direct.as_ref().and_then(|handle| handle.file()) {
                Some(direct) if aligned => direct,
                _ => file,
            };
            through.write_all_at(chunk, offset).map_err(failed)?;
            if !progress(self, Bytes(offset + chunk.len() as u64 - start)) {
                bail!("interrupted");
            }
        }
        file.sync_all().map_err(failed)?;
        self.stamped_layout = stamped.then_some((Region { start, len: end - start }, layout_stamp));
        Ok(())
    }
}
