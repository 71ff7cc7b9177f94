//! The BLKDISCARD ioctl.

use std::fs::File;
use std::os::fd::AsRawFd;

const BLKDISCARD: u32 = 0x1277;

/// The device must be open for writing.
pub fn discard(device: &File, offset: u64, len: u64) -> std::io::Result<()> {
    let range = [offset, len];
    // SAFETY: BLKDISCARD reads two u64 from the pointer, and `range` outlives the call.
    match unsafe { libc::ioctl(device.as_raw_fd(), BLKDISCARD as _, range.as_ptr()) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}
