//! The io_uring backend: one ring for each thread, with registered files and buffers where the kernel allows.
//!
//! A [`CommandSet`] says what goes into the ring: the block layer's operations, or NVMe commands.

use super::IoError;
use super::backend::{Backend, Completion, Io, IoResult, IoTag};
use super::batch::LARGEST_BATCH;
use super::buffers::BufferPool;
use super::trim::{QueuedTrim, TrimThreads};
use crate::load::{QD_PER_THREAD_LIMIT, Stream};
use crate::record::TrimMethod;
use crate::target::{TargetHandle, WriteAt};
use crate::units::Nanos;
use io_uring::squeue::EntryMarker;
use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Instant;

/// No wait is longer, so a change of load is never far off.
pub const LONGEST_WAIT: Nanos = Nanos::millis(5);
const REGISTERED_JOBS: usize = 16;
const NEWEST_FLAGS: u8 = 5;
const HEARTBEAT: u64 = u64::MAX;
const TRIM_DOORBELL: u64 = u64::MAX - 1;
static HEARTBEAT_PERIOD: Timespec = Timespec::new().nsec(LONGEST_WAIT.0 as u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RingOptions {
    pub poll: bool,
    pub sqpoll: bool,
}

/// What one job's I/Os go through.
pub struct JobSlot {
    pub handle: Arc<TargetHandle>,
    /// The descriptor, or its place in the ring's table, as `flags` says.
    pub file: i32,
    pub flags: squeue::Flags,
    pub buffers: Option<RegisteredBuffers>,
    pub is_polled: bool,
}

/// Where a job's buffers are in the ring's table.
#[derive(Clone, Copy)]
pub struct RegisteredBuffers {
    pub first_index: u16,
    pieces: usize,
    buffers_in_piece: usize,
}

impl RegisteredBuffers {
    #[inline]
    pub fn index_of(self, slot: u16) -> u16 {
        self.first_index + (usize::from(slot) / self.buffers_in_piece) as u16
    }
}

pub enum Prepared<Entry> {
    Entry(Entry),
    TrimByCall(WriteAt, TrimMethod),
    /// With an errno.
    Refused(i32),
}

pub trait CommandSet: Default {
    type Entry: EntryMarker;
    type Completion: cqueue::EntryMarker;

    /// The most pieces in which a job's buffers are registered.
    const BUFFER_PIECES: usize;

    /// `None` where buffers are not to be registered.
    fn largest_buffer_piece(handle: &TargetHandle) -> Option<usize>;

    fn descriptor(handle: &TargetHandle) -> Option<RawFd>;

    fn prepare(&mut self, io: &Io, slot: &JobSlot) -> Prepared<Self::Entry>;

    fn result(result: i32, asked_bytes: u32) -> IoResult;
}

pub struct RingBackend<C: CommandSet> {
    ring: IoUring<C::Entry, C::Completion>,
    commands: C,
    options: RingOptions,
    epoch: Instant,
    job_slots: Vec<Option<JobSlot>>,
    /// What did not fit the submission queue.
    overflow: Vec<C::Entry>,
    heartbeat_armed: bool,
    trim_threads: Option<TrimThreads>,
    doorbell_armed: bool,
    /// The kernel's limits on its threads, while a job has lowered them.
    usual_thread_limits: Option<[u32; 2]>,
    /// I/Os that could not be sent.
    refused: Vec<Completion>,
}

impl<C: CommandSet> RingBackend<C> {
    /// Must be called on the thread that will use the ring.
    pub fn new(options: RingOptions, epoch: Instant) -> io::Result<Self> {
        // The newest flag is dropped first.
        let mut built = Self::build(options, NEWEST_FLAGS);
        for generation in (0..NEWEST_FLAGS).rev() {
            if built.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidInput) {
                built = Self::build(options, generation);
            }
        }
        let ring = built?;
        if !ring.params().is_feature_ext_arg() {
            return Err(io::Error::other("the kernel is older than 5.11"));
        }
        // Without these tables the I/Os still work, a little slower.
        let _ = ring.submitter().register_files(&[-1; REGISTERED_JOBS]);
        let _ = ring.submitter().register_buffers_sparse((REGISTERED_JOBS * C::BUFFER_PIECES) as u32);
        Ok(Self {
            ring,
            commands: C::default(),
            options,
            epoch,
            job_slots: Vec::new(),
            overflow: Vec::new(),
            heartbeat_armed: false,
            trim_threads: None,
            doorbell_armed: false,
            usual_thread_limits: None,
            refused: Vec::new(),
        })
    }

    /// Each generation has the flags of a later kernel.
    fn build(options: RingOptions, generation: u8) -> io::Result<IoUring<C::Entry, C::Completion>> {
        let mut builder = IoUring::builder();
        builder.setup_cqsize(QD_PER_THREAD_LIMIT * 2);
        if options.poll {
            builder.setup_iopoll();
        }
        if options.sqpoll {
            builder.setup_sqpoll(100);
        }
        if generation >= 1 {
            builder.setup_submit_all();
        }
        if generation >= 2 && !options.sqpoll {
            builder.setup_coop_taskrun().setup_taskrun_flag();
        }
        if generation >= 3 {
            builder.setup_single_issuer();
        }
        if generation >= 4 && !options.sqpoll {
            builder.setup_defer_taskrun();
        }
        if generation >= 5 {
            builder.setup_no_sqarray();
        }
        builder.build(if options.sqpoll { 1024 } else { LARGEST_BATCH * 2 })
    }

    /// Past the locked-memory limit this fails, and the buffers are used unregistered.
    fn register_buffers(
        &self,
        job_slot: u16,
        buffers: &BufferPool,
        handle: &TargetHandle,
    ) -> Option<RegisteredBuffers> {
        let (pieces, buffers_in_piece) = buffers.pieces(C::largest_buffer_piece(handle)?);
        if pieces.len() > C::BUFFER_PIECES || usize::from(job_slot) >= REGISTERED_JOBS {
            return None;
        }
        let first_index = job_slot * C::BUFFER_PIECES as u16;
        let registered = RegisteredBuffers { first_index, pieces: pieces.len(), buffers_in_piece };
        // One at a time, since a call that takes only some of them does not fail.
        for (index, piece) in (u32::from(first_index)..).zip(pieces) {
            // SAFETY: `detach` takes the buffers out of the table before they are freed.
            if unsafe { self.ring.submitter().register_buffers_update(index, &[piece], None) }.is_err() {
                self.unregister_buffers(registered);
                return None;
            }
        }
        Some(registered)
    }

    fn keep_to_one_kernel_thread(&mut self, is_wanted: bool) {
        if is_wanted != self.usual_thread_limits.is_some() {
            // The call gives back the limits that it replaced.
            let mut limits = self.usual_thread_limits.unwrap_or([1, 1]);
            let is_set = self.ring.submitter().register_iowq_max_workers(&mut limits).is_ok();
            self.usual_thread_limits = (is_wanted && is_set).then_some(limits);
        }
    }

    fn unregister_buffers(&self, registered: RegisteredBuffers) {
        let nothing = vec![libc::iovec { iov_base: std::ptr::null_mut(), iov_len: 0 }; registered.pieces];
        // SAFETY: an empty entry points to nothing.
        let _ = unsafe {
            self.ring.submitter().register_buffers_update(registered.first_index.into(), &nothing, None)
        };
    }

    #[cold]
    fn refuse(&mut self, tag: IoTag, errno: i32) {
        self.refused.push(Completion { tag, result: Err(IoError::Errno(errno)) });
    }

    #[cold]
    fn trim_on_a_thread(&mut self, trim: QueuedTrim) -> io::Result<()> {
        let threads = match &mut self.trim_threads {
            Some(threads) => threads,
            none => none.insert(TrimThreads::new()?),
        };
        threads.submit(trim)
    }

    /// A polled ring never sleeps, so it needs no waking.
    fn listen_for_trims(&mut self) {
        if let Some(doorbell) = self.trim_threads.as_ref().and_then(TrimThreads::doorbell)
            && !self.options.poll
            && !std::mem::replace(&mut self.doorbell_armed, true)
        {
            let poll = opcode::PollAdd::new(Fd(doorbell), libc::POLLIN as u32);
            // SAFETY: it points to nothing.
            unsafe { self.push(&poll.build().user_data(TRIM_DOORBELL).into()) };
        }
    }

    /// # Safety
    /// Whatever the entry points to must stay valid until it completes.
    #[inline(always)]
    unsafe fn push(&mut self, entry: &C::Entry) {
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
            unsafe {
                self.push(&opcode::Timeout::new(&HEARTBEAT_PERIOD).build().user_data(HEARTBEAT).into());
            };
        }
        self.ring.submit_and_wait(1)
    }
}

impl<C: CommandSet> Backend for RingBackend<C> {
    const QUEUES: bool = true;
    #[inline]
    fn now(&self) -> Nanos {
        self.epoch.elapsed().into()
    }

    fn attach(&mut self, job_slot: u16, stream: &Stream, buffers: &BufferPool, handle: &Arc<TargetHandle>) {
        let submitter = self.ring.submitter();
        let descriptor = C::descriptor(handle).unwrap_or(-1);
        let file_registered = submitter.register_files_update(job_slot.into(), &[descriptor]).is_ok();
        let buffers =
            if stream.registered_buffers { self.register_buffers(job_slot, buffers, handle) } else { None };
        let mut flags = squeue::Flags::empty();
        flags.set(squeue::Flags::FIXED_FILE, file_registered);
        flags.set(squeue::Flags::ASYNC, stream.hand_off);
        self.keep_to_one_kernel_thread(stream.hand_off);
        self.job_slots.resize_with(self.job_slots.len().max(usize::from(job_slot) + 1), || None);
        self.job_slots[usize::from(job_slot)] = Some(JobSlot {
            handle: handle.clone(),
            file: if file_registered { job_slot.into() } else { descriptor },
            flags,
            buffers,
            is_polled: self.options.poll,
        });
    }

    fn detach(&mut self, job_slot: u16) {
        let _ = self.ring.submitter().register_files_update(job_slot.into(), &[-1]);
        if let Some(JobSlot { buffers: Some(registered), .. }) = self.job_slots[usize::from(job_slot)].take()
        {
            self.unregister_buffers(registered);
        }
    }

    #[inline(always)]
    unsafe fn submit(&mut self, io: Io) {
        let tag = io.tag;
        let Some(slot) = &self.job_slots[usize::from(tag.job_slot)] else {
            return self.refuse(tag, libc::EBADF);
        };
        match self.commands.prepare(&io, slot) {
            Prepared::Entry(mut entry) => {
                entry.set_user_data(
                    u64::from(io.buffer.len) << 32 | u64::from(tag.job_slot) << 16 | u64::from(tag.slot),
                );
                // SAFETY: the caller keeps the buffer until the completion.
                unsafe { self.push(&entry) };
            }
            Prepared::TrimByCall(at, method) => {
                if self.trim_on_a_thread(QueuedTrim { tag, handle: slot.handle.clone(), at, method }).is_err()
                {
                    self.refuse(tag, libc::ENOMEM);
                }
            }
            Prepared::Refused(errno) => self.refuse(tag, errno),
        }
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
            let entry: cqueue::Entry = entry.into();
            match entry.user_data() {
                HEARTBEAT => self.heartbeat_armed = false,
                TRIM_DOORBELL => {
                    self.doorbell_armed = false;
                    if let Some(threads) = self.trim_threads.as_ref() {
                        threads.silence_doorbell();
                    }
                }
                data => into.push(Completion {
                    tag: IoTag { job_slot: (data >> 16) as u16, slot: data as u16 },
                    result: C::result(entry.result(), (data >> 32) as u32),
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
