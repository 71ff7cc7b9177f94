//! Named files as a job asks for them. Several make one target, in whose region each has a part.

use super::{FileContents, RequestedRegion, Target, TargetBacking, TargetKind};
use crate::load::Stream;
use crate::sys::{self, FileId};
use crate::units::Bytes;
use anyhow::{Result, ensure};
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct FileRequest {
    /// As the run's options have it: the file itself, or the folder that stands for several.
    pub target: PathBuf,
    pub path: PathBuf,
    /// Where its part of the target's region begins.
    pub start: u64,
    /// It is made or grown to this.
    pub size: Option<Bytes>,
    pub contents: FileContents,
    pub is_written: bool,
    /// At the end of the run, if it could be written.
    pub is_removed: bool,
    pub may_grow: bool,
    /// What it grows by has its blocks before it is written.
    pub is_allocated: bool,
}

impl Target {
    /// With no requests for it, it is a target like any other.
    pub fn inspect_requested(
        typed: &Path,
        bounds: RequestedRegion,
        requests: &[FileRequest],
    ) -> Result<Self> {
        let mut files = Vec::new();
        for request in requests.iter().filter(|request| request.target == typed) {
            let mut file = Self::inspect(
                &request.path,
                RequestedRegion { needed: request.size, grows: true, ..bounds },
            )?;
            ensure!(
                request.may_grow || file.layout_needed().0 == 0,
                "{} is missing or too short, and the job has allow_file_create=0; name the file that you mean",
                file.info.path
            );
            file.request = Some(request.clone());
            files.push(file);
        }
        match files.len() {
            0 => Self::inspect(typed, bounds),
            1 => Ok(files.remove(0)),
            _ => Self::of_files(typed, files),
        }
    }

    fn of_files(folder: &Path, files: Vec<Self>) -> Result<Self> {
        sys::allow_most_descriptors();
        let file_system = |file: &Self| {
            file.path
                .metadata()
                .or_else(|_| file.path.with_file_name("").metadata())
                .ok()
                .map(|meta| meta.dev())
        };
        let mut names = HashMap::new();
        let mut end = 0;
        for file in &files {
            let path = &file.info.path;
            ensure!(
                file.info.kind == TargetKind::File && file_system(file) == file_system(&files[0]),
                "{path} and {} are not files of one file system, and their jobs differ; give each a command of its own",
                files[0].info.path
            );
            let inode = file.path.metadata().ok().map(|meta| (meta.dev(), meta.ino()));
            let twin = names.insert(inode.ok_or(&file.path), path);
            ensure!(twin.is_none(), "{path} has two names in these jobs; give it the same in each");
            let size = file.request.as_ref().and_then(|request| request.size).unwrap_or_default();
            end = end.max(file.start() + size.0);
        }
        let name = format!("{} files", files.len());
        let stack = files[0].stack.clone();
        let sector = files[0].info.sector_bytes;
        Ok(super::inspect::target(
            folder.canonicalize()?,
            name,
            TargetBacking::Files(files),
            stack,
            Bytes(end),
            sector,
        ))
    }

    /// Empty unless it is made of several.
    pub(super) fn files(&self) -> &[Self] {
        if let TargetBacking::Files(files) = &self.backing { files } else { &[] }
    }

    pub(super) fn files_mut(&mut self) -> &mut [Self] {
        if let TargetBacking::Files(files) = &mut self.backing { files } else { &mut [] }
    }

    pub(super) fn written_files(&mut self) -> impl Iterator<Item = &mut Self> {
        self.files_mut().iter_mut().filter(|file| file.is_written())
    }

    /// For one of several: whether any job writes it.
    pub(super) fn is_written(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.is_written)
    }

    /// For one of several: where its part begins.
    pub(super) fn start(&self) -> u64 {
        self.request.as_ref().map_or(0, |request| request.start)
    }

    /// Each thread must keep to one of its files, and write only to one that a job writes.
    pub fn check_files(&self, stream: &Stream) -> Result<()> {
        let files = self.files();
        if files.is_empty() {
            return Ok(());
        }
        for thread in 0..stream.threads {
            let slice = stream.slice_of_worker(&self.geometry(), thread, stream.threads)?;
            let place = files.iter().rposition(|file| file.start() <= slice.start).unwrap_or(0);
            let file = &files[place];
            let next = files.get(place + 1).map_or(u64::MAX, Self::start);
            ensure!(
                slice.end() <= next.min(file.start() + file.info.region.len),
                "each thread must keep to one of the jobs' files, and with these threads and sizes one would not"
            );
            ensure!(
                file.is_written() || !stream.changes_target(),
                "the jobs only read {}, so it is not written",
                file.info.path
            );
        }
        Ok(())
    }

    /// Where an offset of the target lies, if it is made of several files.
    pub fn describe_place(&self, offset: u64) -> Option<String> {
        let file = self.files().iter().rfind(|file| file.start() <= offset)?;
        Some(format!("byte {} of {}", offset - file.start(), file.info.path))
    }

    /// Whether a later part of the run could find it again.
    pub fn can_be_resumed(&self) -> bool {
        self.files().is_empty() && !self.request.as_ref().is_some_and(|request| request.is_removed)
    }

    /// Whether its name still leads to the file that is open, and through no link.
    pub(super) fn is_still_at(&self, path: &Path) -> bool {
        let inode = |meta: std::fs::Metadata| FileId::of(&meta);
        let open = self.anchor.as_ref().and_then(|file| file.metadata().ok()).map(inode);
        open.is_some() && open == path.symlink_metadata().ok().map(inode)
    }

    /// That takes the same permission as to write it. One that was there before stays unless every job has run.
    pub fn remove_if_requested(&mut self, has_run_all: bool) {
        for file in self.files_mut() {
            file.remove_if_requested(has_run_all);
        }
        let Some(FileRequest { path, is_removed: true, .. }) = self.request.clone() else { return };
        let is_due = has_run_all || self.is_new_file();
        if is_due && !self.consent.is_read_only() && self.is_still_at(&path) && self.check_at_once().is_ok() {
            let _ = std::fs::remove_file(path);
        }
    }
}
