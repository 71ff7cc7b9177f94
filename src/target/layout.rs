//! Writes out a file that iodyno makes, since reading a hole measures nothing.

use super::{Body, Consent, Intent, Origin, Target, guard};
use crate::payload::{Payload, stamp};
use crate::units::{Bytes, Percent, text};
use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::FallocateFlags;
use std::fs::File;
use std::os::unix::fs::FileExt;

const CHUNK: Bytes = Bytes::mib(4);

impl Target {
    /// The bytes of the region that the file still lacks.
    pub fn layout_needed(&self) -> Bytes {
        match self.body {
            Body::File(Origin::Scratch | Origin::New | Origin::Ours) => {
                let present = self.anchor.as_ref().map_or_else(|| self.path.metadata(), File::metadata);
                let present = present.ok().filter(|meta| meta.is_file()).map_or(0, |meta| meta.len());
                Bytes(self.info.size_bytes.0.saturating_sub(present.max(self.info.region.start)))
            }
            _ => Bytes(0),
        }
    }

    /// `progress` is told the bytes written so far, and says whether to go on.
    pub fn lay_out(&mut self, stamped: bool, progress: &mut dyn FnMut(&Self, Bytes) -> bool) -> Result<()> {
        let needed = self.layout_needed();
        if needed.0 == 0 {
            return Ok(());
        }
        self.admit(Intent::Purge, &Consent::default())?;
        let written = self.write_out(needed, stamped, progress);
        self.permit.iter().for_each(guard::Permit::mark);
        written.inspect_err(|_| self.abandon()).with_context(|| format!("cannot lay out {}", self.info.path))
    }

    /// Removes a file that was made for a run that never started.
    pub fn abandon(&self) {
        if matches!(self.body, Body::File(Origin::New)) && self.permit.is_some() {
            let _ = std::fs::remove_file(&self.path);
        }
    }

    fn write_out(
        &self,
        needed: Bytes,
        stamped: bool,
        progress: &mut dyn FnMut(&Self, Bytes) -> bool,
    ) -> Result<()> {
        let file =
            self.permit.as_ref().and_then(|permit| permit.file(Intent::Write)).context("it is not open")?;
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
        let direct = guard::reopen(file, true, libc::O_DIRECT).ok();
        let mut buffer = memmap2::MmapMut::map_anon(CHUNK.0 as usize)?;
        let (mut payload, run) = (Payload::new(Percent::ALL), crate::payload::unique());
        for offset in (start..end).step_by(CHUNK.0 as usize) {
            let chunk = &mut buffer[..CHUNK.0.min(end - offset) as usize];
            payload.fill(chunk);
            if stamped {
                stamp::apply(chunk, offset, stamp::Stamp { run, pass: 0 });
            }
            let aligned = (chunk.len() as u64).is_multiple_of(self.info.sector_bytes.0);
            direct
                .as_ref()
                .filter(|_| aligned)
                .unwrap_or(file)
                .write_all_at(chunk, offset)
                .map_err(failed)?;
            if !progress(self, Bytes(offset + chunk.len() as u64 - start)) {
                bail!("interrupted");
            }
        }
        file.sync_all().map_err(failed)
    }
}
