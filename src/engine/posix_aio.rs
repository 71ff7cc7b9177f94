//! The C library's queue, for fio jobs that ask for it. A thread of the library does each descriptor's I/Os in turn.

use super::IoError;
use super::backend::{Backend, Completion, Io, IoRequest, IoResult};
use super::buffers::BufferPool;
use super::ring::LONGEST_WAIT;
use crate::load::Stream;
use crate::target::TargetHandle;
use crate::units::Nanos;
use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Instant;

struct JobQueue {
    /// Its own descriptor, or it would wait for the I/Os of other threads.
    file: File,
    /// Oldest first. The library keeps the address of each block.
    sent: VecDeque<(Io, Box<libc::aiocb>)>,
}

pub struct PosixAioBackend {
    epoch: Instant,
    /// By job slot.
    queues: Vec<Option<JobQueue>>,
    unsent: Vec<Io>,
    awaited: Vec<*const libc::aiocb>,
    done: Vec<Completion>,
}

/// `None` while it is in flight.
fn result_of(block: &mut libc::aiocb) -> Option<IoResult> {
    // SAFETY: the block was sent, and its result is taken once.
    unsafe {
        match libc::aio_error(block) {
            libc::EINPROGRESS => None,
            0 => Some(Ok(libc::aio_return(block) as u32)),
            errno => Some(Err(IoError::Errno(errno))),
        }
    }
}

impl JobQueue {
    fn send(&mut self, io: Io) -> Result<(), IoError> {
        // SAFETY: all zeros are a valid block.
        let mut block: Box<libc::aiocb> = Box::new(unsafe { std::mem::zeroed() });
        block.aio_fildes = self.file.as_raw_fd();
        block.aio_buf = io.buffer.address.cast();
        block.aio_nbytes = io.buffer.len as usize;
        block.aio_sigevent.sigev_notify = libc::SIGEV_NONE;
        // SAFETY: `submit` was promised the buffer, and the block is kept until the I/O completes.
        let status = unsafe {
            match io.request {
                IoRequest::Read(offset) => {
                    block.aio_offset = offset as i64;
                    libc::aio_read(&raw mut *block)
                }
                // Where it is to be durable, the descriptor was opened so.
                IoRequest::Write { at, .. } => {
                    block.aio_offset = at.offset() as i64;
                    libc::aio_write(&raw mut *block)
                }
                IoRequest::Flush { metadata } => {
                    libc::aio_fsync(if metadata { libc::O_SYNC } else { libc::O_DSYNC }, &raw mut *block)
                }
                IoRequest::Trim { .. } => {
                    return Err(IoError::Errno(libc::EOPNOTSUPP));
                }
            }
        };
        if status != 0 {
            return Err(IoError::Errno(io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO)));
        }
        self.sent.push_back((io, block));
        Ok(())
    }

    fn take_completions(&mut self, done: &mut Vec<Completion>) {
        while let Some((io, block)) = self.sent.front_mut()
            && let Some(result) = result_of(block)
        {
            done.push(Completion { tag: io.tag, result });
            self.sent.pop_front();
        }
    }
}

impl Drop for JobQueue {
    /// What is in flight still needs its block, and its descriptor must not come to mean another file.
    fn drop(&mut self) {
        if !self.sent.is_empty() {
            // SAFETY: it only takes requests off the library's list.
            unsafe { libc::aio_cancel(self.file.as_raw_fd(), std::ptr::null_mut()) };
        }
        for (_, block) in &mut self.sent {
            while result_of(block).is_none() {
                std::thread::sleep(LONGEST_WAIT.into());
            }
        }
    }
}

impl PosixAioBackend {
    pub fn new(epoch: Instant) -> Self {
        allow_a_thread_for_each_descriptor();
        Self { epoch, queues: Vec::new(), unsent: Vec::new(), awaited: Vec::new(), done: Vec::new() }
    }

    fn take_completions(&mut self) {
        for queue in self.queues.iter_mut().flatten() {
            queue.take_completions(&mut self.done);
        }
    }
}

impl Backend for PosixAioBackend {
    const QUEUES: bool = true;

    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn attach(&mut self, job_slot: u16, _: &Stream, _: &BufferPool, handle: &Arc<TargetHandle>) {
        let file = handle.file().and_then(|file| file.try_clone().ok());
        self.queues.resize_with(self.queues.len().max(usize::from(job_slot) + 1), || None);
        self.queues[usize::from(job_slot)] = file.map(|file| JobQueue { file, sent: VecDeque::new() });
    }

    fn detach(&mut self, job_slot: u16) {
        self.queues[usize::from(job_slot)] = None;
    }

    unsafe fn submit(&mut self, io: Io) {
        self.unsent.push(io);
    }

    fn exchange(&mut self, patience: Nanos) -> io::Result<()> {
        for io in self.unsent.drain(..) {
            // That is the host's failure, and no I/O's.
            let queue = self.queues[usize::from(io.tag.job_slot)].as_mut();
            let queue = queue.ok_or_else(|| io::Error::from_raw_os_error(libc::EMFILE))?;
            match queue.send(io) {
                Ok(()) => {}
                Err(IoError::Errno(libc::EAGAIN)) => return Err(io::Error::from_raw_os_error(libc::EAGAIN)),
                Err(error) => self.done.push(Completion { tag: io.tag, result: Err(error) }),
            }
        }
        self.take_completions();
        self.awaited.clear();
        for queue in self.queues.iter().flatten() {
            self.awaited.extend(queue.sent.front().map(|(_, block)| &raw const **block));
        }
        if patience > Nanos::ZERO && self.done.is_empty() && !self.awaited.is_empty() {
            let limit = libc::timespec { tv_sec: 0, tv_nsec: patience.min(LONGEST_WAIT).0 as i64 };
            // SAFETY: each block is in flight, and outlives the call.
            unsafe { libc::aio_suspend(self.awaited.as_ptr(), self.awaited.len() as i32, &raw const limit) };
        }
        Ok(())
    }

    fn reap(&mut self, into: &mut Vec<Completion>) {
        self.take_completions();
        into.append(&mut self.done);
    }
}

/// The library has 20 threads for a whole process unless it is told otherwise, and fio's clones are each a process.
fn allow_a_thread_for_each_descriptor() {
    /// glibc's `aioinit`.
    #[repr(C)]
    struct Tuning {
        threads: i32,
        requests: i32,
        unused: [i32; 6],
    }
    unsafe extern "C" {
        fn aio_init(tuning: *const Tuning);
    }
    let tuning = Tuning { threads: i32::MAX, requests: 64, unused: [0; 6] };
    // SAFETY: it copies the numbers.
    unsafe { aio_init(&raw const tuning) };
}
