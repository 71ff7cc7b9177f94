//! The synchronous backend: one blocking system call at a time, as most applications do I/O.

use super::IoError;
use super::backend::{Backend, Completion, Io, IoRequest, IoResult};
use super::buffers::BufferPool;
use super::trim::trim;
use crate::load::{Durability, Stream};
use crate::target::TargetHandle;
use crate::units::Nanos;
use rustix::io::ReadWriteFlags;
use std::io::IoSlice;
use std::sync::Arc;
use std::time::Instant;

/// The target of each job, by its slot.
#[derive(Default)]
pub struct JobHandles(Vec<Option<Arc<TargetHandle>>>);

impl JobHandles {
    pub fn set(&mut self, job_slot: u16, handle: Option<&Arc<TargetHandle>>) {
        let place = usize::from(job_slot);
        self.0.resize(self.0.len().max(place + 1), None);
        self.0[place] = handle.cloned();
    }

    pub fn of(&self, io: &Io) -> Option<&Arc<TargetHandle>> {
        self.0[usize::from(io.tag.job_slot)].as_ref()
    }
}

pub struct BlockingBackend {
    epoch: Instant,
    handles: JobHandles,
    queued: Vec<Io>,
    done: Vec<Completion>,
}

impl BlockingBackend {
    pub fn new(epoch: Instant) -> Self {
        Self { epoch, handles: JobHandles::default(), queued: Vec::new(), done: Vec::new() }
    }
}

pub fn perform(handle: Option<&TargetHandle>, io: Io) -> IoResult {
    let closed = IoError::Errno(libc::EBADF);
    let handle = handle.ok_or(closed)?;
    let file = handle.file().ok_or(closed)?;
    // SAFETY: `submit` was promised the buffer until its completion is reaped.
    let bytes = unsafe { io.buffer.bytes() };
    let moved = match io.request {
        IoRequest::Trim { at, method } => return trim(handle, at, method),
        IoRequest::Read(offset) => rustix::io::pread(file, bytes, offset),
        IoRequest::Write { at, durability: Durability::None } => rustix::io::pwrite(file, bytes, at.offset()),
        IoRequest::Write { at, durability } => {
            let flags =
                if durability == Durability::Data { ReadWriteFlags::DSYNC } else { ReadWriteFlags::SYNC };
            rustix::io::pwritev2(file, &[IoSlice::new(bytes)], at.offset(), flags)
        }
        IoRequest::Flush { metadata: true } => rustix::fs::fsync(file).map(|()| 0),
        IoRequest::Flush { metadata: false } => rustix::fs::fdatasync(file).map(|()| 0),
    };
    moved.map(|moved| moved as u32).map_err(|errno| IoError::Errno(errno.raw_os_error()))
}

impl Backend for BlockingBackend {
    const MAY_BLOCK: bool = true;
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn attach(&mut self, job_slot: u16, _: &Stream, _: &BufferPool, handle: &Arc<TargetHandle>) {
        self.handles.set(job_slot, Some(handle));
    }

    fn detach(&mut self, job_slot: u16) {
        self.handles.set(job_slot, None);
    }

    unsafe fn submit(&mut self, io: Io) {
        self.queued.push(io);
    }

    fn exchange(&mut self, _: Nanos) -> std::io::Result<()> {
        while let Some(io) = self.queued.pop() {
            let result = perform(self.handles.of(&io).map(Arc::as_ref), io);
            self.done.push(Completion { tag: io.tag, result });
        }
        Ok(())
    }

    fn reap(&mut self, into: &mut Vec<Completion>) {
        into.append(&mut self.done);
    }
}
