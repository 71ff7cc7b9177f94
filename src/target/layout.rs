//! Writes out a file that iodyno makes, since reading a hole measures nothing.

use super::{FileOrigin, Target, TargetBacking, WriteIntent};
use crate::load::Region;
use crate::payload::{Payload, stamp};
use crate::units::{Bytes, Percent, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::FallocateFlags;
use std::fs::File;
use std::os::unix::fs::FileExt;

const CHUNK: Bytes = Bytes::mib(4);

/// What the new part of a file is to hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileContents {
    Random,
    /// These bytes again and again, from the start of each block of this size.
    Pattern(Vec<u8>, Bytes),
    Stamped,
    /// For a file that is only written, or that a plan begins by making fresh.
    Unwritten,
}

impl Target {
    /// The bytes of the region that the file still lacks.
    pub fn layout_needed(&self) -> Bytes {
        match &self.backing {
            TargetBacking::Files(files) => Bytes(files.iter().map(|file| file.layout_needed().0).sum()),
            TargetBacking::File(FileOrigin::Scratch | FileOrigin::New | FileOrigin::Ours) => {
                let present = self.anchor.as_ref().map_or_else(|| self.path.metadata(), File::metadata);
                let present = present.ok().filter(|meta| meta.is_file()).map_or(0, |meta| meta.len());
                Bytes(self.info.size_bytes.0.saturating_sub(present.max(self.info.region.start)))
            }
            _ => self.yet_to_grow,
        }
    }

    /// `progress` is told the bytes written so far, and says whether to go on.
    pub fn lay_out(
        &mut self,
        contents: &FileContents,
        progress: &mut dyn FnMut(&Self, Bytes) -> bool,
    ) -> Result<()> {
        if let TargetBacking::Files(files) = &mut self.backing {
            let mut done_before = 0;
            for file in files {
                let needed = file.layout_needed();
                file.lay_out(contents, &mut |file, done| progress(file, Bytes(done_before + done.0)))?;
                done_before += needed.0;
            }
            return Ok(());
        }
        let contents = self.request.as_ref().map_or(contents, |request| &request.contents).clone();
        let needed = self.layout_needed();
        if needed.0 == 0 {
            return Ok(());
        }
        self.begin_writing(WriteIntent::Purge)?;
        let written = self.write_out(needed, contents, progress);
        self.yet_to_grow = Bytes(0);
        self.end_writing();
        written.inspect_err(|_| self.abandon()).with_context(|| format!("cannot lay out {}", self.info.path))
    }

    /// Removes a file that was made for a run that never started, unless it has become somebody else's.
    pub fn abandon(&mut self) {
        for file in self.files_mut() {
            file.abandon();
        }
        let is_same_file = self.is_still_at(&self.path);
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
            "it needs {needed} and only {free} is free; lower the size"
        );
        let end = self.info.size_bytes.0;
        let start = Bytes(end - needed.0).round_down(self.info.sector_bytes).0;
        // Part of a sector at the end of iodyno's own file is only filling. In another's it is data.
        let kept_until = if self.is_own() { start } else { end - needed.0 };
        if self.request.as_ref().is_none_or(|request| request.is_allocated) {
            // Only a hint, for long extents.
            let _ = rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, start, end - start);
        }
        if contents == FileContents::Unwritten {
            return file.set_len(end).map_err(failed);
        }
        let stamped = contents == FileContents::Stamped;
        let (pattern, block) = match &contents {
            FileContents::Pattern(pattern, block) => (pattern.as_slice(), *block),
            _ => (&[][..], CHUNK),
        };
        // Whole blocks, and whole sectors too unless the blocks are odd.
        let chunk_len = CHUNK.0.next_multiple_of(block.0);
        let mut buffer = memmap2::MmapMut::map_anon(chunk_len as usize)?;
        let mut payload = Payload::new(Percent::ALL).with_pattern(pattern);
        let layout_stamp = stamp::Stamp { run: crate::payload::run_number(), pass: 0 };
        for offset in (start..end).step_by(chunk_len as usize) {
            let chunk = &mut buffer[..chunk_len.min(end - offset) as usize];
            for block in chunk.chunks_mut(block.0 as usize) {
                payload.fill(block);
            }
            if stamped {
                stamp::apply(chunk, offset, layout_stamp);
            }
            let from = offset.max(kept_until);
            let chunk = &chunk[(from - offset) as usize..];
            let aligned = (chunk.len() as u64 | from).is_multiple_of(self.info.sector_bytes.0);
            let through = match direct.as_ref().and_then(|handle| handle.file()) {
                Some(direct) if aligned => direct,
                _ => file,
            };
            through.write_all_at(chunk, from).map_err(failed)?;
            if !progress(self, Bytes(from + chunk.len() as u64 - start)) {
                bail!("interrupted");
            }
        }
        file.sync_all().map_err(failed)?;
        let first_whole = kept_until.next_multiple_of(self.info.sector_bytes.0).min(end);
        let laid_out = Region { start: first_whole, len: end - first_whole };
        self.stamped_layout = stamped.then_some((laid_out, layout_stamp));
        Ok(())
    }
}
