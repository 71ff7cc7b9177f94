//! Whether io_uring, polling, NVMe commands and queued discards work here, and if not, why; and whether a target answers.

use super::IoError;
use super::backend::{Backend, Io, IoRequest, IoResult, IoTag};
use super::block::{BlockCommands, discard_command};
use super::buffers::{BufferPool, Pages};
use super::nvme::NvmeCommands;
use super::ring::{CommandSet, RingBackend, RingOptions};
use crate::load::{Geometry, Region, Stream};
use crate::record::TICK;
use crate::sys::Background;
use crate::target::TargetHandle;
use crate::units::{Bytes, Nanos, text};
use anyhow::{Result, anyhow, bail};
use io_uring::{IoUring, types::Fd};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

/// Several pages, of which the read uses only a part, as a load's does.
const PROBE_BUFFERS: u32 = 32;

/// Why io_uring cannot be used here, if it cannot.
pub fn probe_ring(options: RingOptions) -> Result<(), String> {
    let Err(error) = RingBackend::<BlockCommands>::new(options, Instant::now()) else { return Ok(()) };
    let switch = crate::sys::attribute("/proc/sys/kernel/io_uring_disabled").filter(|value| value != "0");
    Err(match (error.raw_os_error(), switch) {
        (Some(libc::EPERM), Some(value)) => format!("the sysctl kernel.io_uring_disabled is {value}"),
        (Some(libc::EPERM), _) if options.sqpoll && probe_ring(RingOptions::default()).is_ok() => {
            "before Linux 5.13, --sqpoll needs root".into()
        }
        (Some(libc::EPERM | libc::EACCES), _) => "a security policy blocks it, as in most containers".into(),
        (Some(libc::ENOSYS), _) => "the kernel lacks it, or a container hides it".into(),
        (Some(libc::ENOMEM), _) => "the locked-memory limit (ulimit -l) is too low for a ring".into(),
        _ => text::cause(&error),
    })
}

/// Asks for a discard of no bytes, on a descriptor that cannot write. Only a kernel that knows the command minds the
/// descriptor.
pub fn can_queue_discards(read_only: &File) -> bool {
    let ask = || -> Option<i32> {
        let mut ring = IoUring::new(2).ok()?;
        // SAFETY: the command points to nothing.
        unsafe { ring.submission().push(&discard_command(Fd(read_only.as_raw_fd()), 0, 0)) }.ok()?;
        ring.submit_and_wait(1).ok()?;
        Some(ring.completion().next()?.result())
    };
    ask() == Some(-libc::EBADF)
}

/// Polling and NVMe commands can fail at the first I/O and not at setup, so this reads one sector.
pub fn probe_first_read(handle: &Arc<TargetHandle>, geometry: &Geometry, poll: bool) -> Result<()> {
    let failed = |error: io::Error| anyhow!(text::cause(&error));
    let sector = Region { start: geometry.region.start, len: geometry.sector.0 };
    let result = if handle.generic_node().is_some() {
        read_a_sector::<NvmeCommands>(handle, sector, poll, Nanos::secs(5))
    } else {
        read_a_sector::<BlockCommands>(handle, sector, poll, Nanos::secs(5))
    };
    match result.map_err(failed)? {
        Some(Err(IoError::Errno(code))) => Err(failed(io::Error::from_raw_os_error(code))),
        Some(_) => Ok(()),
        None => bail!("a read did not come back"),
    }
}

/// Whether either end of the region can be read, since one bad sector is no drive that has gone. It may never answer.
pub fn ask_for_sign_of_life(handle: Arc<TargetHandle>, geometry: Geometry) -> Background<bool> {
    let len = geometry.sector.0;
    Background::start(move || {
        let Some(file) = handle.file() else { return Ok(true) };
        let mut buffer = memmap2::MmapMut::map_anon(len as usize)?;
        for start in [geometry.region.start, geometry.region.end() - len] {
            // A thread that is stuck in a plain read would keep the process from ending.
            let is_read =
                match read_a_sector::<BlockCommands>(&handle, Region { start, len }, false, Nanos::NEVER) {
                    Ok(result) => result == Some(Ok(len as u32)),
                    Err(_) => file.read_exact_at(&mut buffer, start).is_ok(),
                };
            if is_read {
                return Ok(true);
            }
        }
        Ok(false)
    })
}

/// `None` if it does not come back in time. An error is the ring's, and not the read's.
fn read_a_sector<C: CommandSet>(
    handle: &Arc<TargetHandle>,
    sector: Region,
    poll: bool,
    patience: Nanos,
) -> io::Result<Option<IoResult>> {
    let mut ring = RingBackend::<C>::new(RingOptions { poll, sqpoll: false }, Instant::now())?;
    // Never freed, in case the read does not come back.
    let buffers =
        std::mem::ManuallyDrop::new(BufferPool::new(PROBE_BUFFERS, Bytes(sector.len), Pages::Huge)?);
    ring.attach(0, &Stream::default(), &buffers, handle);
    let buffer = buffers.buffer(0, sector.len as u32);
    // SAFETY: the buffers are never freed, and nothing else uses them.
    unsafe {
        ring.submit(Io {
            tag: IoTag { job_slot: 0, slot: 0 },
            request: IoRequest::Read(sector.start),
            buffer,
        });
    };
    let mut done = Vec::new();
    while done.is_empty() && ring.now() < patience {
        ring.exchange(if poll { Nanos::ZERO } else { TICK })?;
        ring.reap(&mut done);
    }
    Ok(done.first().map(|completion| completion.result))
}
