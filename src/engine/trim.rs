//! Trims by system call, for where io_uring cannot queue them.

use super::IoError;
use super::backend::{Completion, IoResult, IoTag};
use crate::record::TrimMethod;
use crate::sys::lock;
use crate::target::{TargetHandle, WriteAt};
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::FallocateFlags;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

pub const PUNCH_HOLE: FallocateFlags = FallocateFlags::PUNCH_HOLE.union(FallocateFlags::KEEP_SIZE);
/// For one ring. Trims past this wait for a thread, and are timed while they do.
const THREAD_LIMIT: usize = 256;

/// Waits until it is done.
pub fn trim(handle: &TargetHandle, at: WriteAt, method: TrimMethod) -> IoResult {
    let file = handle.file().ok_or(IoError::Errno(libc::EBADF))?;
    let done = if method == TrimMethod::PunchHole {
        rustix::fs::fallocate(file, PUNCH_HOLE, at.offset(), at.len().into()).map_err(io::Error::from)
    } else {
        crate::sys::discard(file, at.offset(), at.len().into())
    };
    done.map(|()| 0).map_err(|error| IoError::Errno(error.raw_os_error().unwrap_or(libc::EIO)))
}

pub struct QueuedTrim {
    pub tag: IoTag,
    pub handle: Arc<TargetHandle>,
    pub at: WriteAt,
    pub method: TrimMethod,
}

/// A thread for each trim in flight, so that the worker never waits for one. They end when this is dropped.
pub struct TrimThreads {
    requests: Sender<QueuedTrim>,
    waiting: Arc<Mutex<Receiver<QueuedTrim>>>,
    results: (Sender<Completion>, Receiver<Completion>),
    /// Readable once a trim is done, which wakes the worker's ring.
    doorbell: Arc<OwnedFd>,
    threads: usize,
    in_flight: usize,
}

impl TrimThreads {
    pub fn new() -> io::Result<Self> {
        let (requests, waiting) = channel();
        Ok(Self {
            requests,
            waiting: Arc::new(Mutex::new(waiting)),
            results: channel(),
            doorbell: Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?),
            threads: 0,
            in_flight: 0,
        })
    }

    fn spawn(&mut self) -> io::Result<()> {
        let waiting = self.waiting.clone();
        let results = self.results.0.clone();
        let doorbell = self.doorbell.clone();
        std::thread::Builder::new().name("iodyno-trim".into()).stack_size(64 << 10).spawn(move || {
            loop {
                let Ok(QueuedTrim { tag, handle, at, method }) = lock(&waiting).recv() else { return };
                let _ = results.send(Completion { tag, result: trim(&handle, at, method) });
                let _ = rustix::io::write(&doorbell, &1u64.to_ne_bytes());
            }
        })?;
        self.threads += 1;
        Ok(())
    }

    pub fn submit(&mut self, trim: QueuedTrim) -> io::Result<()> {
        if self.in_flight >= self.threads && self.threads < THREAD_LIMIT {
            self.spawn()?;
        }
        self.in_flight += 1;
        self.requests.send(trim).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// `None` with nothing to wait for.
    pub fn doorbell(&self) -> Option<RawFd> {
        (self.in_flight > 0).then(|| self.doorbell.as_raw_fd())
    }

    /// Called before [`TrimThreads::reap`], so that a trim that ends between the two rings again.
    pub fn silence_doorbell(&self) {
        let _ = rustix::io::read(&self.doorbell, &mut [0; 8]);
    }

    pub fn reap(&mut self, into: &mut Vec<Completion>) {
        for completion in self.results.1.try_iter() {
            self.in_flight -= 1;
            into.push(completion);
        }
    }
}
