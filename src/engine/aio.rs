//! `--engine aio`: Linux's older queue, as libaio uses it. A call takes no more completions than the last one sent I/Os.

use super::IoError;
use super::backend::{Backend, Completion, Io, IoRequest, IoTag};
use super::batch::LARGEST_BATCH;
use super::block::write_flags;
use super::buffers::BufferPool;
use super::ring::LONGEST_WAIT;
use crate::load::Stream;
use crate::target::TargetHandle;
use crate::units::Nanos;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Instant;

const READ: u16 = 0;
const WRITE: u16 = 1;
const FSYNC: u16 = 2;
const FDATASYNC: u16 = 3;
/// A call can wait on only one job's queue, so while another has I/Os too it waits no longer than this.
const WAIT_AMONG_JOBS: Nanos = Nanos::micros(20);

/// The kernel's `iocb`.
#[derive(Default)]
#[repr(C)]
struct Request {
    slot: u64,
    key: u32,
    write_flags: i32,
    opcode: u16,
    priority: i16,
    descriptor: i32,
    address: u64,
    len: u64,
    offset: u64,
    unused: [u64; 2],
}

/// The kernel's `io_event`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Event {
    slot: u64,
    request: u64,
    result: i64,
    unused: i64,
}

fn checked(result: libc::c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// One of the kernel's queues. The host has room for only so many I/Os in all of them, as `fs.aio-max-nr` says.
struct Context {
    id: libc::c_ulong,
    depth: u32,
}

impl Context {
    fn new(depth: u32) -> io::Result<Self> {
        let mut id: libc::c_ulong = 0;
        // SAFETY: the kernel writes one number.
        checked(unsafe { libc::syscall(libc::SYS_io_setup, depth, &raw mut id) })?;
        Ok(Self { id, depth })
    }

    /// # Safety
    /// Each buffer must stay valid until its I/O completes.
    unsafe fn send(&self, requests: &[Request]) -> io::Result<usize> {
        let mut addresses = [std::ptr::null(); LARGEST_BATCH as usize];
        let count = requests.len().min(addresses.len());
        for (place, request) in requests[..count].iter().enumerate() {
            addresses[place] = std::ptr::from_ref(request);
        }
        // SAFETY: the kernel copies the requests during the call.
        checked(unsafe { libc::syscall(libc::SYS_io_submit, self.id, count, addresses.as_ptr()) })
    }

    fn take_events(&self, into: &mut [Event], patience: Nanos) -> io::Result<usize> {
        let least = usize::from(patience > Nanos::ZERO);
        let limit = libc::timespec { tv_sec: 0, tv_nsec: patience.0 as i64 };
        // SAFETY: the kernel writes no more events than there is room for.
        checked(unsafe {
            libc::syscall(
                libc::SYS_io_getevents,
                self.id,
                least,
                into.len(),
                into.as_mut_ptr(),
                &raw const limit,
            )
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: nothing else has this number.
        unsafe { libc::syscall(libc::SYS_io_destroy, self.id) };
    }
}

/// Why this host cannot do it, if it cannot.
pub fn probe_aio() -> io::Result<()> {
    // With no room asked for, a kernel that allows the call refuses only its argument.
    match Context::new(0) {
        Err(error) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(()),
    }
}

struct JobQueue {
    job_slot: u16,
    handle: Arc<TargetHandle>,
    /// `None` where the host had no room for it.
    context: Option<Context>,
    unsent: Vec<Request>,
    in_flight: usize,
}

pub struct AioBackend {
    epoch: Instant,
    /// Oldest first.
    queues: Vec<JobQueue>,
    /// Kept, since destroying one would hold up the next job for milliseconds.
    spare: Vec<Context>,
    /// As many as the last call sent.
    events: Vec<Event>,
    done: Vec<Completion>,
}

impl JobQueue {
    fn completion(&self, slot: u64, result: i64) -> Completion {
        let result = u32::try_from(result).map_err(|_| IoError::Errno(-result as i32));
        Completion { tag: IoTag { job_slot: self.job_slot, slot: slot as u16 }, result }
    }

    /// One that the kernel refuses has completed, with that error.
    fn send_all(&mut self, done: &mut Vec<Completion>) -> io::Result<()> {
        while let Some(first) = self.unsent.first() {
            // That is the host's failure, and no I/O's.
            let context = self.context.as_ref().ok_or_else(|| io::Error::from_raw_os_error(libc::EAGAIN))?;
            // SAFETY: `submit` was promised each buffer.
            match unsafe { context.send(&self.unsent) } {
                Ok(count) => {
                    self.in_flight += count;
                    self.unsent.drain(..count);
                }
                Err(error) => {
                    let errno = error.raw_os_error().unwrap_or(libc::EIO);
                    done.push(self.completion(first.slot, (-errno).into()));
                    self.unsent.remove(0);
                }
            }
        }
        Ok(())
    }
}

impl AioBackend {
    pub fn new(epoch: Instant) -> Self {
        Self { epoch, queues: Vec::new(), spare: Vec::new(), events: Vec::new(), done: Vec::new() }
    }
}

impl Backend for AioBackend {
    const QUEUES: bool = true;
    const MAY_BLOCK: bool = true;

    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn attach(&mut self, job_slot: u16, _: &Stream, buffers: &BufferPool, handle: &Arc<TargetHandle>) {
        let context = match self.spare.iter().position(|context| context.depth >= buffers.slots) {
            Some(place) => Some(self.spare.swap_remove(place)),
            None => Context::new(buffers.slots).ok(),
        };
        self.queues.push(JobQueue {
            job_slot,
            handle: handle.clone(),
            context,
            unsent: Vec::new(),
            in_flight: 0,
        });
    }

    fn detach(&mut self, job_slot: u16) {
        for queue in self.queues.extract_if(.., |queue| queue.job_slot == job_slot) {
            self.spare.extend(queue.context);
        }
    }

    unsafe fn submit(&mut self, io: Io) {
        let queue = self.queues.iter_mut().find(|queue| queue.job_slot == io.tag.job_slot);
        let refused = |errno| Completion { tag: io.tag, result: Err(IoError::Errno(errno)) };
        let Some(queue) = queue else { return self.done.push(refused(libc::EBADF)) };
        let descriptor = queue.handle.file().map_or(-1, AsRawFd::as_raw_fd);
        let bare = Request { slot: io.tag.slot.into(), descriptor, ..Request::default() };
        let with_data = Request { address: io.buffer.address as u64, len: io.buffer.len.into(), ..bare };
        queue.unsent.push(match io.request {
            IoRequest::Read(offset) => Request { opcode: READ, offset, ..with_data },
            IoRequest::Write { at, durability } => Request {
                opcode: WRITE,
                offset: at.offset(),
                write_flags: write_flags(durability),
                ..with_data
            },
            IoRequest::Flush { metadata } => {
                Request { opcode: if metadata { FSYNC } else { FDATASYNC }, ..bare }
            }
            IoRequest::Trim { .. } => return self.done.push(refused(libc::EOPNOTSUPP)),
        });
    }

    fn exchange(&mut self, patience: Nanos) -> io::Result<()> {
        let sent: usize = self.queues.iter().map(|queue| queue.unsent.len()).sum();
        for queue in &mut self.queues {
            queue.send_all(&mut self.done)?;
        }
        if sent > 0 {
            self.events.resize(sent, Event::default());
            if patience == Nanos::ZERO {
                return Ok(());
            }
        }
        let busy = self.queues.iter().filter(|queue| queue.in_flight > 0).count();
        let patience = patience.min(if busy > 1 { WAIT_AMONG_JOBS } else { LONGEST_WAIT });
        for queue in self.queues.iter_mut().filter(|queue| queue.in_flight > 0) {
            let Some(context) = &queue.context else { continue };
            let patience = if self.done.is_empty() { patience } else { Nanos::ZERO };
            let count = match context.take_events(&mut self.events, patience) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                count => count?,
            };
            queue.in_flight -= count;
            for event in &self.events[..count] {
                self.done.push(queue.completion(event.slot, event.result));
            }
        }
        Ok(())
    }

    fn reap(&mut self, into: &mut Vec<Completion>) {
        into.append(&mut self.done);
    }
}
