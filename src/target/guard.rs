//! The one gate that every change to a target passes.
//!
//! Only [`Target::admit`] makes a [`WritePermit`]. Only a permit gives a descriptor that can write, and an engine
//! can only be handed a write as a [`WriteAt`], which is inside the permitted region.
//!
//! A permit holds descriptors, and no opinion: each time that writing begins, every check is made again.
//! [`Target::begin_writing`] makes those that cannot hang, and [`Target::poll_signatures`] the one that can.

use super::{Consent, FileOrigin, Namespace, Target, TargetBacking, signature};
use crate::load::{Pattern, Region, Stream};
use crate::sys::locks::{self, FileLock};
use crate::sys::{Background, BlockDevice, Storage, StorageMap, descriptors, usage};
use crate::units::text;
use anyhow::{Result, anyhow, bail, ensure};
use rustix::fs::{Advice, fadvise};
use serde::{Deserialize, Serialize};
use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

/// udev holds and locks a device for a moment after each change.
const TRIES: usize = 10;
const BETWEEN_TRIES: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WriteIntent {
    Write,
    Purge,
}

#[derive(Debug)]
pub enum Refusal {
    /// The user could allow it: `risk` says what would be lost, and `flags` how to agree beforehand.
    NeedsConsent { risk: String, flags: Vec<String> },
    /// No flag or answer helps.
    Never(anyhow::Error),
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::Never(error)
    }
}

impl From<Refusal> for anyhow::Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NeedsConsent { risk, flags } => anyhow!("{risk} To go ahead, add {}", flags.join(" ")),
            Refusal::Never(error) => error,
        }
    }
}

/// The kernel keeps this with the descriptor, so streams that differ in it cannot share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Caching {
    buffered: bool,
    advice: Option<Pattern>,
}

#[derive(Debug)]
pub(super) struct WritePermit {
    intent: WriteIntent,
    /// Open for writing; on a device, exclusively, so that nothing can mount it meanwhile.
    file: Option<File>,
    /// They stay open, since closing one would look like another program's.
    handles: Vec<(Caching, Arc<TargetHandle>)>,
    /// A search for signatures that is under way.
    probe: Option<Background<Vec<String>>>,
}

impl WritePermit {
    /// The descriptor for laying out and purging.
    pub(super) fn file(&self, intent: WriteIntent) -> Option<&File> {
        if intent <= self.intent { self.file.as_ref() } else { None }
    }
}

pub(super) fn reopen(file: &File, write: bool, flags: i32) -> io::Result<File> {
    File::options().read(true).write(write).custom_flags(flags).open(descriptors::path_of(file))
}

impl Drop for Target {
    /// Closing alone would leave the lock with any child that is between fork and exec.
    fn drop(&mut self) {
        if let Some(anchor) = &self.anchor {
            let _ = anchor.unlock();
        }
    }
}

impl Target {
    /// What the user has said about this target. It is weighed afresh at each check.
    pub fn set_consent(&mut self, consent: Consent) {
        for file in self.files_mut() {
            file.set_consent(consent.clone());
        }
        self.consent = consent;
    }

    /// Makes every check, and gives the target a permit. For a file that does not exist yet, this creates it.
    pub fn admit(&mut self, intent: WriteIntent) -> Result<(), Refusal> {
        if let TargetBacking::Files(files) = &mut self.backing {
            // One that does not exist yet is made only as it is laid out, once all the others have been admitted.
            for file in files.iter_mut().filter(|file| file.anchor.is_some()) {
                if file.is_written() || file.layout_needed().0 > 0 {
                    file.admit(intent)?;
                }
            }
            return Ok(());
        }
        if self.consent.is_read_only() {
            let way_out = if self.layout_needed().0 > 0 {
                "its file would have to be written out first; name a file that exists, or leave that flag out"
            } else {
                "nothing may be written to it"
            };
            return Err(anyhow!("{}: --readonly was given, and {way_out}", self.info.path).into());
        }
        if self.is_new_file() && self.anchor.is_none() {
            let file = self.create()?;
            self.permit = Some(WritePermit { intent, file: Some(file), handles: Vec::new(), probe: None });
            return Ok(());
        }
        self.check_at_once()?;
        let mut opened = None;
        match &self.backing {
            TargetBacking::Simulated(_) | TargetBacking::Files(_) => {}
            TargetBacking::File(_) if self.permit.is_some() => {}
            TargetBacking::File(_) => {
                self.check_leases()?;
                // A lease that is held from another container is not listed, and would make this wait.
                let reopened = self.open_own(|target| {
                    target.anchor().map(|anchor| reopen(anchor, true, libc::O_NONBLOCK))
                })?;
                opened = Some(reopened.map_err(|error| match error.kind() {
                    io::ErrorKind::WouldBlock => self.in_use(&["another program has a lease on it".into()]),
                    _ => self.open_error(&error).into(),
                })?);
            }
            TargetBacking::Device(_) => {
                if self.permit.is_none() {
                    opened = Some(self.claim(self.consent.allows_writes())?);
                }
                let found = signature::find(&self.path, self.anchor()?);
                self.weigh_signatures(intent, found)?;
            }
        }
        match &mut self.permit {
            Some(permit) => permit.intent = permit.intent.max(intent),
            None => {
                self.permit = Some(WritePermit { intent, file: opened, handles: Vec::new(), probe: None });
            }
        }
        Ok(())
    }

    /// Searches an admitted device again, for data that has come since. Ask until it is ready.
    pub fn poll_signatures(&mut self, intent: WriteIntent) -> Poll<Result<(), Refusal>> {
        // Its ID allows whatever is found.
        if self.device().is_none() || (self.consent.names(self) && !self.consent.is_for_job_file()) {
            return Poll::Ready(Ok(()));
        }
        let path = self.path.clone();
        let (Some(permit), Some(anchor)) = (&mut self.permit, &self.anchor) else {
            return Poll::Ready(Ok(()));
        };
        let probe = permit.probe.get_or_insert_with(|| {
            let device = anchor.try_clone();
            Background::start(move || signature::find(&path, &device?))
        });
        let Some(found) = probe.poll() else { return Poll::Pending };
        permit.probe = None;
        Poll::Ready(self.weigh_signatures(intent, found))
    }

    /// Called each time just before the target is changed, with [`Target::end_writing`] once the change is all in.
    pub fn begin_writing(&mut self, intent: WriteIntent) -> Result<(), Refusal> {
        if !self.files().is_empty() {
            for file in self.written_files() {
                file.begin_writing(intent)?;
            }
            return Ok(());
        }
        if self.permit.as_ref().is_none_or(|permit| permit.intent < intent) {
            self.admit(intent)?;
        }
        self.check_at_once()?;
        if let Some(ownership) = &mut self.ownership {
            ownership.writing_begins();
        }
        Ok(())
    }

    /// Before a delayed stream writes. `has_begun` says whether one of the segment's `streams` may have written by now.
    pub fn check_before_delayed_write(
        &mut self,
        streams: &[Stream],
        has_begun: impl Fn(&Stream) -> bool,
    ) -> Result<(), Refusal> {
        let geometry = self.geometry();
        let writers = || streams.iter().filter(|stream| stream.changes_target() && has_begun(stream));
        for file in self.files_mut() {
            let part = file.start()..file.start() + file.info.region.len;
            let is_in_file = |stream: &Stream| {
                let mut slices = (0..stream.threads)
                    .flat_map(|thread| stream.slice_of_worker(&geometry, thread, stream.threads));
                slices.any(|slice| slice.start < part.end && part.start < slice.end())
            };
            if let Some(ownership) = &mut file.ownership {
                ownership.doubt_early_change(|| writers().any(is_in_file));
            }
        }
        if let Some(ownership) = &mut self.ownership {
            ownership.doubt_early_change(|| writers().next().is_some());
        }
        self.check_at_once()
    }

    pub fn end_writing(&mut self) {
        for file in self.files_mut() {
            file.end_writing();
        }
        // The kernel does not know what NVMe commands have changed.
        if let (Some(_), Some(_), Some(anchor)) = (&self.passthrough, &self.permit, &self.anchor) {
            let _ = fadvise(anchor, 0, None, Advice::DontNeed);
        }
        self.look_for_unseen_writer();
        if let Some(ownership) = &mut self.ownership {
            ownership.writing_ended();
        }
    }

    /// The kernel only says whether a file has any writer, so the run stops being one for a moment.
    fn look_for_unseen_writer(&mut self) {
        let (Some(ownership), Some(permit), Some(anchor)) =
            (&mut self.ownership, &mut self.permit, &self.anchor)
        else {
            return;
        };
        if !ownership.may_have_unseen_writer() {
            return;
        }
        for handle in permit.handles.drain(..) {
            ownership.close_own(handle);
        }
        ownership.close_own(permit.file.take());
        ownership.ask_kernel_for_writers();
        permit.file = ownership.open_own(|| reopen(anchor, true, libc::O_NONBLOCK).ok());
    }

    /// So that its opening is not taken for another program's.
    fn open_own<T>(&mut self, open: impl FnOnce(&Self) -> T) -> T {
        let Some(mut ownership) = self.ownership.take() else { return open(self) };
        let opened = ownership.open_own(|| open(self));
        self.ownership = Some(ownership);
        opened
    }

    /// The run will write no more.
    pub fn close(&mut self) {
        self.end_writing();
        for file in self.files_mut() {
            file.close();
        }

        if self.ownership.is_none() {
            return;
        }
        let metadata = self.anchor.as_ref().and_then(|anchor| anchor.metadata().ok());
        let is_used = metadata.is_some_and(|metadata| !self.uses_of_file(&metadata).is_empty());
        if let Some(ownership) = &mut self.ownership {
            ownership.close(is_used);
        }
    }

    fn create(&mut self) -> Result<File> {
        let is_scratch = matches!(self.backing, TargetBacking::File(FileOrigin::Scratch));
        let file = if is_scratch {
            tempfile::tempfile_in(&self.path).map_err(|error| {
                anyhow!(
                    "cannot make a scratch file in {}: {}; name another folder",
                    self.info.path,
                    text::cause(&error)
                )
            })?
        } else {
            super::output::open(&self.path, super::output::Existing::Refuse)?.file
        };
        // Only an empty file can be exempted. If this fails, the run warns of copy-on-write.
        if self.stack.file_system.as_deref() == Some("btrfs")
            && let Ok(flags) = rustix::fs::ioctl_getflags(&file)
        {
            let _ = rustix::fs::ioctl_setflags(&file, flags | rustix::fs::IFlags::NOCOW);
        }
        let anchor = reopen(&file, false, 0).map_err(|error| self.open_error(&error))?;
        let _ = anchor.try_lock();
        if !is_scratch {
            self.ownership = Some(super::ownership::FileOwnership::watch(&anchor, true)?);
        }
        self.anchor = Some(anchor);
        Ok(file)
    }

    /// The checks that send nothing to the drive.
    pub fn check_at_once(&mut self) -> Result<(), Refusal> {
        if self.ownership.as_mut().is_some_and(|ownership| !ownership.holds()) {
            self.backing = TargetBacking::File(FileOrigin::Changed);
        }
        match &self.backing {
            TargetBacking::Simulated(_) => Ok(()),
            TargetBacking::Files(_) => {
                for file in self.written_files() {
                    file.check_at_once()?;
                }
                Ok(())
            }
            TargetBacking::File(origin) => self.check_file(*origin),
            TargetBacking::Device(block) => self.check_device(block),
        }
    }

    fn anchor(&self) -> Result<&File> {
        self.anchor.as_ref().ok_or_else(|| anyhow!("{} is not open", self.info.path))
    }

    fn in_use(&self, uses: &[String]) -> Refusal {
        let who = uses.join("; ");
        anyhow!(
            "{} is in use, and is never written while it is: {who}. Release it first, or only read",
            self.info.path
        )
        .into()
    }

    /// To open a file breaks a lease on it, so this comes first.
    pub fn check_leases(&self) -> Result<(), Refusal> {
        for file in self.files() {
            file.check_leases()?;
        }
        if self.is_new_file() {
            return Ok(());
        }
        let Some(Storage::File(file)) = self.storage() else { return Ok(()) };
        match FileLock::all().iter().find(|lock| lock.is_lease && lock.is_on(&file)) {
            Some(lease) => Err(self.in_use(&[lease.describe("it")])),
            None => Ok(()),
        }
    }

    fn uses_of_file(&self, metadata: &Metadata) -> Vec<String> {
        let Some(file) = self.storage() else { return Vec::new() };
        let map = StorageMap::of_loops();
        let mut uses = usage::in_kernel(&map, &file);
        if !self.is_new_file() {
            uses.extend(usage::loops_that_may_be_on(&map, metadata));
        }
        uses
    }

    fn check_file(&self, origin: FileOrigin) -> Result<(), Refusal> {
        let path = &self.info.path;
        let metadata = self.anchor()?.metadata().map_err(|error| self.open_error(&error))?;
        let mut uses = self.uses_of_file(&metadata);
        if !self.is_own()
            && let Some(Storage::File(file)) = self.storage()
        {
            uses.extend(usage::mounted_images(&[], &[&file]));
            uses.extend(locks::on_journals(&[&file]));
        }
        if uses.is_empty() && self.may_hold_mounted_data {
            uses.push(usage::MAY_BE_EROFS.into());
        }
        if locks::has_record_lock(self.anchor()?) {
            uses.push("another program has locked it, as a database or a virtual machine does".into());
        }
        if !uses.is_empty() {
            return Err(self.in_use(&uses));
        }
        if !self.is_own() && metadata.len() + self.yet_to_grow.0 < self.info.region.end() {
            return Err(anyhow!("{path} has shrunk since it was opened; start the run again").into());
        }
        // Held to the end of the run, as a device's exclusive open is. Not every file system has locks.
        if matches!(self.anchor()?.try_lock(), Err(TryLockError::WouldBlock)) {
            let who = "another program has locked it; if that is iodyno, `iodyno attach` shows the run";
            return Err(self.in_use(&[who.into()]));
        }
        if let Some(Storage::File(file)) = self.storage()
            && let uses @ [_, ..] = usage::locks_by_other_names(&[], &[&file]).as_slice()
        {
            return Err(self.in_use(uses));
        }
        if self.is_own() || self.consent.allows_writes() {
            return Ok(());
        }
        if self.permit.is_none() {
            let _ = self.anchor()?.unlock();
        }
        let whose = match origin {
            FileOrigin::Changed if self.ownership.is_some() => {
                "was opened during this run, and may have been changed by another program"
            }
            FileOrigin::Changed => {
                "was copied or changed since iodyno last closed it, if only in its name or mode, or its last run was killed"
            }
            _ => "was not created by iodyno",
        };
        let risk = format!("{path} {whose}, and writing would destroy what it holds.");
        Err(Refusal::NeedsConsent { risk, flags: vec!["--allow-writes".into()] })
    }

    fn uses_of_device(&self, block: &BlockDevice) -> Vec<String> {
        let map = StorageMap::read();
        let mut uses = usage::of_device(&map, block);
        if !uses.is_empty() {
            return uses;
        }
        for _ in 0..TRIES {
            uses = usage::by_programs(&map, block, &self.path);
            if uses.is_empty() {
                break;
            }
            std::thread::sleep(BETWEEN_TRIES);
        }
        uses
    }

    fn check_device(&self, block: &BlockDevice) -> Result<(), Refusal> {
        let path = &self.info.path;
        let uses = self.uses_of_device(block);
        if !uses.is_empty() {
            return Err(self.in_use(&uses));
        }
        if block.is_zoned() {
            return Err(anyhow!(
                "{path} is a zoned drive, which takes writes only in order within each zone; iodyno can only read it"
            )
            .into());
        }
        if block.number("ro") == Some(1) {
            return Err(anyhow!("{path} is read-only to the kernel; `blockdev --setrw` changes that").into());
        }
        let same_size = block.size() == self.info.size_bytes && block.sector() == self.info.sector_bytes;
        if !same_size || block.serial() != self.info.serial {
            return Err(anyhow!("{path} is no longer the device that was opened; start the run again").into());
        }
        Ok(())
    }

    fn weigh_signatures(&self, intent: WriteIntent, found: Result<Vec<String>>) -> Result<(), Refusal> {
        let path = &self.info.path;
        let mut found = found.map_err(|error| anyhow!("{path}: {error}; nothing was written"))?;
        // The kernel may know of some that no table on the device lists.
        if found.is_empty() && self.device().is_some_and(|block| !block.partitions().is_empty()) {
            found.push("partitions".into());
        }
        let needs_id = intent == WriteIntent::Purge || !found.is_empty();
        if needs_id && self.consent.is_for_job_file() {
            return Err(anyhow!(
                "{path} holds {}, and a job file cannot choose such a target; to write to it, name it with --filename",
                found.join(" and ")
            )
            .into());
        }
        if self.consent.allows_writes() && (!needs_id || self.consent.names(self)) {
            return Ok(());
        }
        let risk = match (found.is_empty(), intent) {
            (false, _) => format!("{path} holds {}, which writing would destroy.", found.join(" and ")),
            (true, WriteIntent::Purge) => format!("A purge would erase {path}."),
            (true, WriteIntent::Write) => format!("Writing would destroy whatever is on {path}."),
        };
        let mut flags = Vec::new();
        if !self.consent.allows_writes() {
            flags.push("--allow-writes".to_owned());
        }
        if needs_id {
            let id = self.consent_word();
            flags.push(format!("--erase {}", text::for_shell(&[id])));
        }
        Err(Refusal::NeedsConsent { risk, flags })
    }

    /// What can be told of a target that this user may not open. It may hold a signature besides.
    pub fn refusal_unopened(&self, intent: WriteIntent) -> Option<Refusal> {
        let uses =
            self.device().map(|block| usage::of_device(&StorageMap::read(), block)).unwrap_or_default();
        if !uses.is_empty() {
            return Some(self.in_use(&uses));
        }
        self.weigh_signatures(
            if self.device().is_some() { intent } else { WriteIntent::Write },
            Ok(Vec::new()),
        )
        .err()
    }

    /// Asks the kernel for the device alone.
    fn claim(&self, write: bool) -> Result<File, Refusal> {
        for _ in 0..TRIES {
            match reopen(self.anchor()?, write, libc::O_EXCL) {
                Ok(claim) => return Ok(claim),
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    std::thread::sleep(BETWEEN_TRIES);
                }
                Err(error) => return Err(self.open_error(&error).into()),
            }
        }
        Err(self.in_use(&["another program holds it exclusively".into()]))
    }

    /// A descriptor. It is read-only unless it is to write, which needs the permit.
    pub fn handle(&mut self, write: bool, buffered: bool) -> Result<Arc<TargetHandle>> {
        self.handle_with(write, Caching { buffered, ..Caching::default() })
    }

    pub fn handle_for(&mut self, stream: &Stream) -> Result<Arc<TargetHandle>> {
        self.handle_with(
            stream.changes_target(),
            Caching { buffered: stream.buffered, advice: stream.advice },
        )
    }

    fn handle_with(&mut self, write: bool, caching: Caching) -> Result<Arc<TargetHandle>> {
        if let TargetBacking::Files(files) = &mut self.backing {
            let mut parts = Vec::new();
            for file in files {
                let part = Region { start: file.start(), len: file.info.region.len };
                parts.push((part, file.handle_with(write && file.is_written(), caching)?));
            }
            return Ok(Arc::new(TargetHandle { parts, ..TargetHandle::default() }));
        }
        if !write {
            return self.open_own(|target| target.open_handle(false, caching));
        }
        let Some(permit) = &self.permit else {
            bail!("{} is read-only; add --allow-writes to write to it", self.info.path);
        };
        if let Some((_, handle)) = permit.handles.iter().find(|(kept, _)| *kept == caching) {
            return Ok(handle.clone());
        }
        let handle = self.open_own(|target| target.open_handle(true, caching))?;
        if let Some(permit) = &mut self.permit {
            permit.handles.push((caching, handle.clone()));
        }
        Ok(handle)
    }

    pub(super) fn reader(&self) -> Result<Arc<TargetHandle>> {
        self.open_handle(false, Caching::default())
    }

    fn open_handle(&self, write: bool, caching: Caching) -> Result<Arc<TargetHandle>> {
        let flags = if caching.buffered { 0 } else { libc::O_DIRECT };
        // Keeping the time of access costs every read, but only a file's owner may ask not to.
        let open =
            |anchor| reopen(anchor, write, flags | libc::O_NOATIME).or_else(|_| reopen(anchor, write, flags));
        let file = self.anchor.as_ref().map(open).transpose().map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput => anyhow!(
                "{}: this file system has no direct I/O; add --buffered to measure through the page cache",
                self.info.path
            ),
            _ => self.open_error(&error),
        })?;
        if let (Some(file), Some(pattern)) = (&file, caching.advice) {
            let advice = if pattern == Pattern::Random { Advice::Random } else { Advice::Sequential };
            fadvise(file, 0, None, advice).map_err(|error| self.open_error(&error.into()))?;
        }
        let mut generic_node = None;
        if let Some(passthrough) = &self.passthrough {
            let node = reopen(&passthrough.node, write, 0).map_err(|error| self.open_error(&error))?;
            generic_node = Some((node, passthrough.namespace));
        }
        Ok(Arc::new(TargetHandle {
            file,
            generic_node,
            writable: if write { self.info.region } else { Region::default() },
            parts: Vec::new(),
        }))
    }
}

/// What an engine does I/O through. Simulated targets have no file.
#[derive(Debug, Default)]
pub struct TargetHandle {
    file: Option<File>,
    /// Under `--engine nvme`.
    generic_node: Option<(File, Namespace)>,
    writable: Region,
    /// For a target of several files, in order.
    parts: Vec<(Region, Arc<Self>)>,
}

/// Bytes that may be written or trimmed.
#[derive(Clone, Copy, Debug)]
pub struct WriteAt {
    offset: u64,
    len: u32,
}

impl WriteAt {
    pub fn offset(self) -> u64 {
        self.offset
    }

    pub fn len(self) -> u32 {
        self.len
    }
}

impl TargetHandle {
    pub fn file(&self) -> Option<&File> {
        self.parts.first().map_or(self.file.as_ref(), |(_, first)| first.file())
    }

    /// The handle for I/O within a slice of the target, and the place in the target at which its file begins.
    pub fn of_slice(self: &Arc<Self>, slice: Region) -> Result<(Arc<Self>, u64)> {
        let Some((part, handle)) = self.parts.iter().rfind(|(part, _)| part.start <= slice.start) else {
            return Ok((self.clone(), 0));
        };
        ensure!(
            part.holds(slice.start, slice.len),
            "a thread would go beyond its file; use the jobs' own engine and depth"
        );
        Ok((handle.clone(), part.start))
    }

    #[inline]
    pub fn generic_node(&self) -> Option<&(File, Namespace)> {
        self.generic_node.as_ref()
    }

    /// Pages that are not on the drive yet would stay, so they are written out first.
    /// `only` is the one region to drop, where the rest must stay.
    pub fn drop_cache(&self, only: Option<Region>) -> Result<()> {
        for (place, part) in &self.parts {
            if only.is_none_or(|region| place.holds(region.start, region.len)) {
                part.drop_cache(only.map(|region| Region { start: region.start - place.start, ..region }))?;
            }
        }
        if let Some(file) = &self.file {
            // A file system that is read-only may have no way to sync, and has nothing to.
            let _ = file.sync_data();
            let Region { start, len } = only.unwrap_or(Region { start: 0, len: 0 });
            fadvise(file, start, std::num::NonZeroU64::new(len), Advice::DontNeed)
                .map_err(|error| anyhow::anyhow!("cannot drop the page cache: {error}"))?;
        }
        Ok(())
    }

    /// As fio does between passes. It waits for a device's dirty pages, and only begins to write out a file's.
    pub fn drop_clean_pages(&self, offset: u64, len: u64) {
        if let Some(file) = &self.file {
            if file.metadata().is_ok_and(|metadata| metadata.file_type().is_block_device()) {
                let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE
                    | libc::SYNC_FILE_RANGE_WRITE
                    | libc::SYNC_FILE_RANGE_WAIT_AFTER;
                // SAFETY: it takes no pointer.
                unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, len as _, flags) };
            }
            let _ = fadvise(file, offset, std::num::NonZeroU64::new(len), Advice::DontNeed);
        }
    }

    #[inline]
    pub fn allow_write(&self, offset: u64, len: u32) -> Option<WriteAt> {
        self.writable.holds(offset, len.into()).then_some(WriteAt { offset, len })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::RequestedRegion;

    #[test]
    fn a_copy_of_the_descriptor_does_not_keep_a_closed_target_locked() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("data");
        std::fs::write(&path, vec![1; 1 << 20]).unwrap();
        let mut target = Target::inspect(&path, RequestedRegion::default()).unwrap();
        target.open().unwrap();
        target.set_consent(Consent::from_flags(true, &[]));
        assert!(target.admit(WriteIntent::Purge).is_ok());
        let _childs_copy = target.anchor().unwrap().try_clone().unwrap();
        let other = File::open(&path).unwrap();
        assert!(other.try_lock().is_err());
        drop(target);
        assert!(other.try_lock().is_ok());
    }
}
