//! What a worker needs of the kernel, or of whatever stands in for it.

use super::IoError;
use super::buffers::{Buffer, BufferPool};
use crate::load::{Durability, Stream};
use crate::record::TrimMethod;
use crate::stats::CpuModes;
use crate::target::{TargetHandle, WriteAt};
use crate::units::Nanos;
use std::sync::Arc;

/// Names an I/O while it is in flight: the job's place in its worker, and the slot in that job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IoTag {
    pub job_slot: u16,
    pub slot: u16,
}

#[derive(Clone, Copy, Debug)]
pub enum IoRequest {
    Read(u64),
    Write { at: WriteAt, durability: Durability },
    Trim { at: WriteAt, method: TrimMethod },
    Flush { metadata: bool },
}

#[derive(Clone, Copy, Debug)]
pub struct Io {
    pub tag: IoTag,
    pub request: IoRequest,
    pub buffer: Buffer,
}

/// The bytes that were moved, which for a trim or a flush is none.
pub type IoResult = Result<u32, IoError>;

#[derive(Clone, Copy, Debug)]
pub struct Completion {
    pub tag: IoTag,
    pub result: IoResult,
}

pub fn thread_usage() -> libc::rusage {
    // SAFETY: all zeros are a valid `rusage`, and the kernel writes no more than one.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage
    }
}

pub trait Backend {
    /// Whether an I/O can be sent with no wait for it.
    const QUEUES: bool = false;
    /// Whether a stalled drive can hold its thread inside [`Backend::exchange`].
    const MAY_BLOCK: bool = false;
    /// Whether reads return what the target holds, so that they can be looked at.
    const RETURNS_DATA: bool = true;
    /// Whether anything looks at what is written, verification aside.
    const TAKES_DATA: bool = true;

    fn now(&self) -> Nanos;

    /// Gets ready for a job's I/Os.
    fn attach(
        &mut self,
        _job_slot: u16,
        _stream: &Stream,
        _buffers: &BufferPool,
        _handle: &Arc<TargetHandle>,
    ) {
    }

    /// The job has nothing in flight, and will have no more.
    fn detach(&mut self, _job_slot: u16) {}

    /// Queues an I/O for the next [`Backend::exchange`].
    ///
    /// # Safety
    /// The buffer must stay mapped, and be touched by nothing else, until its completion has been reaped.
    unsafe fn submit(&mut self, io: Io);

    /// Sends what is queued, then waits at most `patience` for a completion. It may return early.
    fn exchange(&mut self, patience: Nanos) -> std::io::Result<()>;

    fn reap(&mut self, into: &mut Vec<Completion>);

    /// Whether waiting means asking again and again.
    fn polls(&self) -> bool {
        false
    }

    /// Time for which this thread has waited for a core.
    fn core_wait(&self) -> Nanos {
        let counts = crate::sys::attribute("/proc/thread-self/schedstat").unwrap_or_default();
        Nanos(counts.split(' ').nth(1).and_then(|waited| waited.parse().ok()).unwrap_or(0))
    }

    fn cpu_modes(&self) -> CpuModes {
        let usage = thread_usage();
        let time = |time: libc::timeval| Nanos::secs(time.tv_sec as u64) + Nanos::micros(time.tv_usec as u64);
        CpuModes { user: time(usage.ru_utime), system: time(usage.ru_stime) }
    }

    /// Processor time that this thread has used.
    fn cpu_time(&self) -> Nanos {
        let used = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        Nanos::secs(used.tv_sec as u64) + Nanos(used.tv_nsec as u64)
    }
}
