//! The one gate that every change to a target passes.
//!
//! Only [`Target::admit`] makes a [`Permit`]. Only a permit gives a descriptor that can write, and an engine
//! can only be handed a write as a [`WriteAt`], which is inside the permitted region.

use super::{Body, Consent, Origin, Target, mark, signature};
use crate::load::Region;
use crate::sys::{Block, usage};
use crate::units::text;
use anyhow::{Result, anyhow, bail};
use std::fs::{File, TryLockError};
use std::io;
use std::os::{fd::AsRawFd, unix::fs::OpenOptionsExt};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Intent {
    Write,
    Purge,
}

#[derive(Debug)]
pub enum Refusal {
    /// The user could allow it: `risk` says what would be lost, and `flags` how to agree beforehand.
    NeedsConsent { risk: String, flags: String },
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
            Refusal::NeedsConsent { risk, flags } => anyhow!("{risk} To go ahead, add {flags}"),
            Refusal::Never(error) => error,
        }
    }
}

#[derive(Debug)]
pub(super) struct Permit {
    intent: Intent,
    /// Open for writing; on a device, exclusively, so that nothing can mount it meanwhile.
    file: Option<File>,
    marked: bool,
}

impl Permit {
    /// Notes that all changes so far were iodyno's own.
    pub(super) fn mark(&self) {
        self.file.iter().filter(|_| self.marked).for_each(mark::set);
    }

    /// The descriptor for laying out and purging.
    pub(super) fn file(&self, intent: Intent) -> Option<&File> {
        self.file.as_ref().filter(|_| intent <= self.intent)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.mark();
    }
}

pub(super) fn reopen(file: &File, write: bool, flags: i32) -> io::Result<File> {
    File::options()
        .read(true)
        .write(write)
        .custom_flags(flags)
        .open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

impl Target {
    /// What `--erase` takes and the screen asks for.
    pub fn consent_word(&self) -> String {
        self.block().map_or_else(|| "write".into(), |block| block.serial().unwrap_or_else(|| block.name()))
    }

    /// Lets writing begin, or says why not. For a file that does not exist yet, this creates it.
    pub fn admit(&mut self, intent: Intent, consent: &Consent) -> Result<(), Refusal> {
        if self.permit.as_ref().is_some_and(|permit| permit.intent >= intent) {
            return Ok(());
        }
        self.permit = None;
        let file = match &self.body {
            Body::Simulated(_) => None,
            Body::Device(block) => Some(self.admit_device(block, intent, consent)?),
            Body::File(origin @ (Origin::Scratch | Origin::New)) if self.anchor.is_none() => {
                let file = match origin {
                    Origin::Scratch => tempfile::tempfile_in(&self.path).map_err(|error| {
                        anyhow!(
                            "cannot make a scratch file in {}: {}; name another folder",
                            self.info.path,
                            text::cause(&error)
                        )
                    })?,
                    _ => super::output::create(&self.path)?,
                };
                self.anchor = Some(reopen(&file, false, 0).map_err(|error| self.open_error(&error))?);
                let _ = self.anchor()?.try_lock();
                Some(file)
            }
            Body::File(origin) => Some(self.admit_file(*origin, consent)?),
        };
        let marked = matches!(self.body, Body::File(Origin::New | Origin::Ours));

        self.permit = Some(Permit { intent, file, marked });
        Ok(())
    }

    fn anchor(&self) -> Result<&File> {
        self.anchor.as_ref().ok_or_else(|| anyhow!("{} is not open", self.info.path))
    }

    fn in_use(&self, uses: &[String]) -> Refusal {
        let who =
            if uses.is_empty() { "another program holds it exclusively".into() } else { uses.join("; ") };
        anyhow!(
            "{} is in use, and is never written while it is: {who}. Release it first, or only read",
            self.info.path
        )
        .into()
    }

    fn admit_file(&self, origin: Origin, consent: &Consent) -> Result<File, Refusal> {
        let uses = usage::of_file(&self.anchor()?.metadata().map_err(|error| self.open_error(&error))?);
        if !uses.is_empty() {
            return Err(self.in_use(&uses));
        }
        // Held to the end of the run, as a device's exclusive open is. Not every file system has locks.
        if matches!(self.anchor()?.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(self.in_use(&[
                "another program has locked it; if that is iodyno, `iodyno attach` shows the run".into(),
            ]));
        }
        if !self.is_own() && !consent.allows_writes() {
            let _ = self.anchor()?.unlock();
            let whose = if origin == Origin::Changed {
                "was copied or changed since iodyno last closed it"
            } else {
                "was not created by iodyno"
            };
            let risk = format!("{} {whose}, and writing would destroy what it holds.", self.info.path);
            return Err(Refusal::NeedsConsent { risk, flags: "--allow-writes".into() });
        }
        Ok(reopen(self.anchor()?, true, 0).map_err(|error| self.open_error(&error))?)
    }

    fn admit_device(&self, block: &Block, intent: Intent, consent: &Consent) -> Result<File, Refusal> {
        let (path, id) = (&self.info.path, self.consent_word());
        let loops = usage::unclaimed(block);
        if !loops.is_empty() {
            return Err(self.in_use(&loops));
        }
        if block.number("ro") == Some(1) {
            return Err(anyhow!("{path} is read-only to the kernel; `blockdev --setrw` changes that").into());
        }
        let claim = self.claim(block, consent.allows_writes())?;
        let found = signature::find(&self.path, &claim)
            .map_err(|error| anyhow!("{path}: {error}; nothing was written"))?;
        let needs_id = intent == Intent::Purge || !found.is_empty();
        if consent.allows_writes() && (!needs_id || consent.names(&id)) {
            return Ok(claim);
        }
        let risk = match (found.is_empty(), intent) {
            (false, _) => format!("{path} holds {}, which writing would destroy.", found.join(" and ")),
            (true, Intent::Purge) => format!("A purge would erase {path}."),
            (true, Intent::Write) => format!("Writing would destroy whatever is on {path}."),
        };
        let erase = format!("--erase {}", if id.contains(' ') { format!("'{id}'") } else { id });
        let flags = [(!consent.allows_writes()).then_some("--allow-writes"), needs_id.then_some(&erase)];
        Err(Refusal::NeedsConsent { risk, flags: flags.into_iter().flatten().collect::<Vec<_>>().join(" ") })
    }

    /// Asks the kernel for the device alone. udev holds one for a moment after each change, hence the retries.
    fn claim(&self, block: &Block, write: bool) -> Result<File, Refusal> {
        for _ in 0..10 {
            match reopen(self.anchor()?, write, libc::O_EXCL) {
                Ok(claim) => return Ok(claim),
                Err(error) if error.kind() != io::ErrorKind::ResourceBusy => {
                    return Err(self.open_error(&error).into());
                }
                Err(_) if !usage::claims(block).is_empty() => break,
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
        }
        Err(self.in_use(&usage::claims(block)))
    }

    /// A descriptor for a stream. It is read-only unless the stream writes, which needs the permit.
    pub fn handle(&self, write: bool, buffered: bool) -> Result<Arc<Handle>> {
        if write && self.permit.is_none() {
            bail!("{} is read-only; add --allow-writes to write to it", self.info.path);
        }
        let flags = if buffered { 0 } else { libc::O_DIRECT };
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
        Ok(Arc::new(Handle { file, writable: if write { self.info.region } else { Region::default() } }))
    }
}

/// What an engine does I/O through. Simulated targets have no file.
#[derive(Debug)]
pub struct Handle {
    file: Option<File>,
    writable: Region,
}

/// An offset at which a write of the length asked for is allowed.
#[derive(Clone, Copy, Debug)]
pub struct WriteAt(u64);

impl WriteAt {
    pub fn offset(self) -> u64 {
        self.0
    }
}

impl Handle {
    pub fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    #[inline]
    pub fn allow_write(&self, offset: u64, len: u32) -> Option<WriteAt> {
        self.writable.holds(offset, len.into()).then_some(WriteAt(offset))
    }
}
