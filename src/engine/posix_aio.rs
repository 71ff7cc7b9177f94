//! For fio jobs that ask for POSIX AIO: one helper thread does a worker's I/Os in turn, as the C library's would.
//!
//! The library itself has one lock for a whole process. fio's clones are each a process, and ours would contend for it.

use super::backend::{Backend, Completion, Io};
use super::blocking::{JobHandles, perform};
use super::buffers::BufferPool;
use super::ring::LONGEST_WAIT;
use crate::load::Stream;
use crate::sys::lock;
use crate::target::TargetHandle;
use crate::units::Nanos;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

struct HandedIo(Io, Option<Arc<TargetHandle>>);

// SAFETY: `submit` was promised the buffer, which only the helper touches until its completion is reaped.
unsafe impl Send for HandedIo {}

#[derive(Default)]
struct Lists {
    handed: VecDeque<HandedIo>,
    done: Vec<Completion>,
    is_closed: bool,
}

/// Both sides sleep at once when they have nothing to do. A channel would spin first, and so give more IOPS than fio.
#[derive(Default)]
struct SharedQueue {
    lists: Mutex<Lists>,
    has_io: Condvar,
    has_completion: Condvar,
}

impl SharedQueue {
    fn serve(&self) {
        let mut lists = lock(&self.lists);
        while !lists.is_closed {
            let Some(HandedIo(io, handle)) = lists.handed.pop_front() else {
                lists = self.has_io.wait(lists).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(lists);
            let result = perform(handle.as_deref(), io);
            // The guard counts on a job's descriptor being let go by the time it ends.
            drop(handle);
            lock(&self.lists).done.push(Completion { tag: io.tag, result });
            self.has_completion.notify_one();
            lists = lock(&self.lists);
        }
    }
}

pub struct PosixAioBackend {
    epoch: Instant,

    handles: JobHandles,
    unsent: Vec<HandedIo>,
    queue: Arc<SharedQueue>,
}

impl PosixAioBackend {
    pub fn new(epoch: Instant) -> std::io::Result<Self> {
        let queue = Arc::<SharedQueue>::default();
        let helpers_queue = queue.clone();
        let helper = std::thread::Builder::new().name("iodyno-aio".into()).stack_size(128 << 10);
        helper.spawn(move || helpers_queue.serve())?;
        Ok(Self { epoch, handles: JobHandles::default(), unsent: Vec::new(), queue })
    }
}

impl Drop for PosixAioBackend {
    fn drop(&mut self) {
        lock(&self.queue.lists).is_closed = true;
        self.queue.has_io.notify_one();
    }
}

impl Backend for PosixAioBackend {
    const QUEUES: bool = true;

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
        self.unsent.push(HandedIo(io, self.handles.of(&io).cloned()));
    }

    fn exchange(&mut self, patience: Nanos) -> std::io::Result<()> {
        if !self.unsent.is_empty() {
            lock(&self.queue.lists).handed.extend(self.unsent.drain(..));
            self.queue.has_io.notify_one();
        }
        let lists = lock(&self.queue.lists);
        if patience > Nanos::ZERO && lists.done.is_empty() {
            drop(self.queue.has_completion.wait_timeout(lists, patience.min(LONGEST_WAIT).into()));
        }
        Ok(())
    }

    fn reap(&mut self, into: &mut Vec<Completion>) {
        into.append(&mut lock(&self.queue.lists).done);
    }
}
