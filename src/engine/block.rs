//! Each I/O as one of io_uring's usual operations, which go through the block layer and any file system.

use super::IoError;
use super::backend::{Io, IoRequest, IoResult};
use super::ring::{CommandSet, JobSlot, Prepared};
use super::trim::PUNCH_HOLE;
use crate::load::Durability;
use crate::record::TrimMethod;
use crate::target::TargetHandle;
use io_uring::types::{Fd, FsyncFlags};
use io_uring::{cqueue, opcode, squeue};
use std::os::fd::{AsRawFd, RawFd};

const BLOCK_URING_CMD_DISCARD: u32 = 0x1200;

#[derive(Default)]
pub struct BlockCommands;

pub fn discard_command(device: Fd, offset: u64, len: u32) -> squeue::Entry {
    // The kernel reads the length from `addr3`, which lies over the start of the command.
    let mut command = [0; 16];
    command[..8].copy_from_slice(&u64::from(len).to_ne_bytes());
    opcode::UringCmd16::new(device, BLOCK_URING_CMD_DISCARD).addr(Some(offset)).cmd(command).build()
}

pub fn write_flags(durability: Durability) -> i32 {
    match durability {
        Durability::None => 0,
        Durability::Data => libc::RWF_DSYNC,
        Durability::DataAndMetadata => libc::RWF_SYNC,
    }
}

impl CommandSet for BlockCommands {
    type Entry = squeue::Entry;
    type Completion = cqueue::Entry;

    const BUFFER_PIECES: usize = 1;

    fn largest_buffer_piece(_: &TargetHandle) -> Option<usize> {
        Some(usize::MAX)
    }

    fn descriptor(handle: &TargetHandle) -> Option<RawFd> {
        handle.file().map(AsRawFd::as_raw_fd)
    }

    #[inline(always)]
    fn prepare(&mut self, io: &Io, slot: &JobSlot) -> Prepared<Self::Entry> {
        let file = Fd(slot.file);
        let address = io.buffer.address;
        let len = io.buffer.len;
        let entry = match io.request {
            IoRequest::Read(offset) if let Some(buffers) = slot.buffers => {
                opcode::ReadFixed::new(file, address, len, buffers.first_index).offset(offset).build()
            }
            IoRequest::Read(offset) => opcode::Read::new(file, address, len).offset(offset).build(),
            IoRequest::Write { at, durability } if let Some(buffers) = slot.buffers => {
                let write = opcode::WriteFixed::new(file, address, len, buffers.first_index);
                write.offset(at.offset()).rw_flags(write_flags(durability)).build()
            }
            IoRequest::Write { at, durability } => {
                let write = opcode::Write::new(file, address, len);
                write.offset(at.offset()).rw_flags(write_flags(durability)).build()
            }
            IoRequest::Trim { at, method: TrimMethod::IoUring } => {
                discard_command(file, at.offset(), at.len())
            }
            IoRequest::Trim { at, method: TrimMethod::PunchHole } if !slot.is_polled => {
                let punch = opcode::Fallocate::new(file, at.len().into());
                punch.offset(at.offset()).mode(PUNCH_HOLE.bits() as i32).build()
            }
            IoRequest::Trim { at, method } => return Prepared::TrimByCall(at, method),
            IoRequest::Flush { metadata } => {
                let flags = if metadata { FsyncFlags::empty() } else { FsyncFlags::DATASYNC };
                opcode::Fsync::new(file).flags(flags).build()
            }
        };
        Prepared::Entry(entry.flags(slot.flags))
    }

    #[inline]
    fn result(result: i32, _: u32) -> IoResult {
        u32::try_from(result).map_err(|_| IoError::Errno(-result))
    }
}
