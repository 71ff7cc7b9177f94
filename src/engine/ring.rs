//! The io_uring backend: one ring for each thread, with registered files and buffers where the kernel allows.

use super::IoError;
use super::backend::{Backend, Completion, Io, IoRequest, IoTag};
use super::buffers::BufferPool;
use super::trim::{PUNCH_HOLE, QueuedTrim, TrimThreads};
use super::worker::BATCH_RANGE;
use crate::load::Durability;
use crate::load::QD_PER_THREAD_LIMIT;
use crate::record::TrimMethod;
use crate::target::{TargetHandle, WriteAt};
use crate::units::Nanos;
use io_uring::types::{Fd, FsyncFlags, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, opcode, squeue};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Instant;

/// No wait is longer, so a change of load is never far off.
pub const LONGEST_WAIT: Nanos = Nanos::millis(5);
const REGISTERED_JOBS: usize = 16;
const HEARTBEAT: u64 = u64::MAX;
const TRIM_DOORBELL: u64 = u64::MAX - 1;
const BLOCK_URING_CMD_DISCARD: u32 = 0x1200;
static HEARTBEAT_PERIOD: Timespec = Timespec::new().nsec(LONGEST_WAIT.0 as u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RingOptions {
    pub poll: bool,
    pub sqpoll: bool,
}

#[derive(Clone, Copy, Default)]
struct JobSlot {
    /// The descriptor, or its place in the ring's table.
    file: i32,
    file_registered: bool,
    buffer_registered: bool,
}

pub struct RingBackend {
    ring: IoUring,
    options: RingOptions,
    epoch: Instant,
    job_slots: Vec<JobSlot>,
    /// What did not fit the submission queue.
    overflow: Vec<squeue::Entry>,
    heartbeat_armed: bool,
    /// By job slot, for the trims that go by system call.
    handles: Vec<Option<Arc<TargetHandle>>>,
    trim_threads: Option<TrimThreads>,
    doorbell_armed: bool,
    /// I/Os that could not be sent.
    refused: Vec<Completion>,
}

pub fn discard_command(device: Fd, offset: u64, len: u32) -> squeue::Entry {
    // The kernel reads the length from `addr3`, which lies over the start of the command.
    let mut command = [0; 16];
    command[..8].copy_from_slice(&u64::from(len).to_ne_bytes());
    opcode::UringCmd16::new(device, BLOCK_URING_CMD_DISCARD).addr(Some(offset)).cmd(command).build()
}

impl RingBackend {
    /// Must be called on the thread that will use the ring.
    pub fn new(options: RingOptions, epoch: Instant) -> io::Result<Self> {
        let build = |generation: u8| {
            let mut builder = IoUring::builder();
            builder.setup_cqsize(QD_PER_THREAD_LIMIT * 2);
            type SetupFlag = fn(&mut io_uring::Builder) -> &mut io_uring::Builder;
            let steps: [(bool, SetupFlag); 7] = [
                (options.poll, |b| b.setup_iopoll()),
                (options.sqpoll, |b| b.setup_sqpoll(100)),
                (generation >= 1, |b| b.setup_submit_all()),
                (generation >= 2 && !options.sqpoll, |b| b.setup_coop_taskrun().setup_taskrun_flag()),
                (generation >= 3, |b| b.setup_single_issuer()),
                (generation >= 4 && !options.sqpoll, |b| b.setup_defer_taskrun()),
                (generation >= 5, |b| b.setup_no_sqarray()),
            ];
            steps.into_iter().filter(|(wanted, _)| *wanted).fold(&mut builder, |b, (_, step)| step(b));
            builder.build(if options.sqpoll { 1024 } else { BATCH_RANGE.1 * 4 })
        };
        // The newest flag is dropped first.
        let unknown_flag = |result: &io::Result<IoUring>| {
            result.as_ref().is_err_and(|e| e.kind() == io::ErrorKind::InvalidInput)
        };
        let ring =
            (1..=5).rev().map(build).find(|result| !unknown_flag(result)).unwrap_or_else(|| build(0))?;
        if !ring.params().is_feature_ext_arg() {
            return Err(io::Error::other("the kernel is older than 5.11"));
        }
        // Without these tables the I/Os still work, a little slower.
        let _ = ring.submitter().register_files(&[-1; REGISTERED_JOBS]);
        let _ = ring.submitter().register_buffers_sparse(REGISTERED_JOBS as u32);
        Ok(Self {
            ring,
            options,
            epoch,
            job_slots: Vec::new(),
            overflow: Vec::new(),
            heartbeat_armed: false,
            handles: Vec::new(),
            trim_threads: None,
            doorbell_armed: false,
            refused: Vec::new(),
        })
    }

    fn trim_on_a_thread(&mut self, tag: IoTag, at: WriteAt, len: u32, method: TrimMethod) -> io::Result<()> {
        let handle = self.handles[usize::from(tag.job_slot)].clone().ok_or(io::ErrorKind::NotFound)?;
        let threads = match &mut self.trim_threads {
            Some(threads) => threads,
            none => none.insert(TrimThreads::new()?),
        };
        threads.submit(QueuedTrim { tag, handle, at, len, method })
    }

    /// A polled ring never sleeps, so it needs no waking.
    fn listen_for_trims(&mut self) {
        if let Some(doorbell) = self.trim_threads.as_ref().and_then(TrimThreads::doorbell)
            && !self.options.poll
            && !std::mem::replace(&mut self.doorbell_armed, true)
        {
            let poll = opcode::PollAdd::new(Fd(doorbell), libc::POLLIN as u32);
            // SAFETY: it points to nothing.
            unsafe { self.push(&poll.build().user_data(TRIM_DOORBELL)) };
        }
    }

    /// # Safety
    /// Whatever the entry points to must stay valid until it completes.
    #[inline]
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: passed on to the caller.
        if unsafe { self.ring.submission().push(entry) }.is_err() {
            self.overflow.push(entry.clone());
        }
    }

    fn enter(&mut self, patience: Nanos) -> io::Result<usize> {
        if self.options.poll || patience == Nanos::ZERO {
            let queue = self.ring.submission();
            let queued = queue.len() as u32;
            let work = queue.taskrun() || queue.cq_overflow();
            drop(queue);
            return match self.options {
                RingOptions { sqpoll: true, .. } => self.ring.submit(),
                RingOptions { poll: false, .. } if queued == 0 && !work => Ok(0),
                // SAFETY: no argument is passed. GETEVENTS also runs the completions that were deferred.
                _ => unsafe {
                    self.ring.submitter().enter::<libc::sigset_t>(
                        queued,
                        0,
                        EnterFlags::GETEVENTS.bits(),
                        None,
                    )
                },
            };
        }
        if patience < LONGEST_WAIT {
            let limit = Timespec::new().nsec(patience.0 as u32);
            return self.ring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&limit));
        }
        // One standing timer bounds many waits. Setting one for each would add to every I/O's latency.
        if !std::mem::replace(&mut self.heartbeat_armed, true) {
            // SAFETY: the period is a static.
            unsafe { self.push(&opcode::Timeout::new(&HEARTBEAT_PERIOD).build().user_data(HEARTBEAT)) };
        }
        self.ring.submit_and_wait(1)
    }
}

impl Backend for RingBackend {
    #[inline]
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn attach(&mut self, job_slot: u16, buffers: &BufferPool, handle: &Arc<TargetHandle>) {
        let submitter = self.ring.submitter();
        let descriptor = handle.file().map_or(-1, AsRawFd::as_raw_fd);
        let file_registered = submitter.register_files_update(job_slot.into(), &[descriptor]).is_ok();
        // SAFETY: `detach` takes the buffers out of the table before they are freed. Past the locked-memory limit
        // this fails, and the buffers are used unregistered.
        let buffer_registered =
            unsafe { submitter.register_buffers_update(job_slot.into(), &[buffers.whole()], None) }.is_ok();
        self.job_slots.resize(self.job_slots.len().max(usize::from(job_slot) + 1), JobSlot::default());
        let file = if file_registered { job_slot.into() } else { descriptor };
        self.job_slots[usize::from(job_slot)] = JobSlot { file, file_registered, buffer_registered };
        self.handles.resize(self.job_slots.len(), None);
        self.handles[usize::from(job_slot)] = Some(handle.clone());
    }

    fn detach(&mut self, job_slot: u16) {
        self.handles[usize::from(job_slot)] = None;
        let submitter = self.ring.submitter();
        let nothing = libc::iovec { iov_base: std::ptr::null_mut(), iov_len: 0 };
        let _ = submitter.register_files_update(job_slot.into(), &[-1]);
        // SAFETY: an empty entry points to nothing.
        let _ = unsafe { submitter.register_buffers_update(job_slot.into(), &[nothing], None) };
    }

    #[inline]
    unsafe fn submit(&mut self, Io { tag, request, buffer }: Io) {
        let job_slot = self.job_slots[usize::from(tag.job_slot)];
        let file = Fd(job_slot.file);
        let address = buffer.address;
        let len = buffer.len;
        let flags = |durability| match durability {
            Durability::None => 0,
            Durability::Data => libc::RWF_DSYNC,
            Durability::DataAndMetadata => libc::RWF_SYNC,
        };
        let entry = match (request, job_slot.buffer_registered) {
            (IoRequest::Read(offset), true) => {
                opcode::ReadFixed::new(file, address, len, tag.job_slot).offset(offset).build()
            }
            (IoRequest::Read(offset), false) => opcode::Read::new(file, address, len).offset(offset).build(),
            (IoRequest::Write { at, durability }, true) => {
                opcode::WriteFixed::new(file, address, len, tag.job_slot)
                    .offset(at.offset())
                    .rw_flags(flags(durability))
                    .build()
            }
            (IoRequest::Write { at, durability }, false) => {
                opcode::Write::new(file, address, len).offset(at.offset()).rw_flags(flags(durability)).build()
            }
            (IoRequest::Trim { at, len, method: TrimMethod::IoUring }, _) => {
                discard_command(file, at.offset(), len)
            }
            (IoRequest::Trim { at, len, method: TrimMethod::PunchHole }, _) if !self.options.poll => {
                opcode::Fallocate::new(file, len.into())
                    .offset(at.offset())
                    .mode(PUNCH_HOLE.bits() as i32)
                    .build()
            }
            (IoRequest::Trim { at, len, method }, _) => {
                if self.trim_on_a_thread(tag, at, len, method).is_err() {
                    self.refused.push(Completion { tag, result: Err(IoError::Errno(libc::ENOMEM)) });
                }
                return;
            }
            (IoRequest::Flush { metadata }, _) => opcode::Fsync::new(file)
                .flags(if metadata { FsyncFlags::empty() } else { FsyncFlags::DATASYNC })
                .build(),
        };
        let fixed = if job_slot.file_registered { squeue::Flags::FIXED_FILE } else { squeue::Flags::empty() };
        // SAFETY: the caller keeps the buffer until the completion.
        unsafe {
            self.push(&entry.flags(fixed).user_data(u64::from(tag.job_slot) << 16 | u64::from(tag.slot)));
        };
    }

    #[inline]
    fn exchange(&mut self, patience: Nanos) -> io::Result<()> {
        self.listen_for_trims();
        for entry in std::mem::take(&mut self.overflow) {
            // SAFETY: vouched for when it was first pushed.
            unsafe { self.push(&entry) };
        }
        match self.enter(if self.overflow.is_empty() { patience } else { Nanos::ZERO }) {
            // What was not taken stays queued, and goes with the next call, after reaping has made room.
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(libc::ETIME | libc::EINTR | libc::EAGAIN | libc::EBUSY)
                ) =>
            {
                Ok(())
            }
            result => result.map(drop),
        }
    }

    #[inline]
    fn reap(&mut self, into: &mut Vec<Completion>) {
        for entry in self.ring.completion() {
            match entry.user_data() {
                HEARTBEAT => self.heartbeat_armed = false,
                TRIM_DOORBELL => {
                    self.doorbell_armed = false;
                    self.trim_threads.as_ref().inspect(|threads| threads.silence_doorbell());
                }
                data => into.push(Completion {
                    tag: IoTag { job_slot: (data >> 16) as u16, slot: data as u16 },
                    result: u32::try_from(entry.result()).map_err(|_| IoError::Errno(-entry.result())),
                }),
            }
        }
        if let Some(threads) = &mut self.trim_threads {
            threads.reap(into);
        }
        if !self.refused.is_empty() {
            into.append(&mut self.refused);
        }
    }

    fn polls(&self) -> bool {
        self.options.poll
    }
}
