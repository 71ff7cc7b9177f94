//! `--engine nvme`: each I/O as an NVMe command, through io_uring to the namespace's generic node.
//!
//! A command that changes the drive is built only from a [`WriteAt`], and takes its place and its length from that.

use super::IoError;
use super::backend::{Io, IoRequest, IoResult};
use super::ring::{CommandSet, JobSlot, Prepared};
use crate::load::{Durability, QD_PER_THREAD_LIMIT};
use crate::target::{BlockRange, Namespace, TargetHandle, WriteAt};
use io_uring::types::Fd;
use io_uring::{cqueue, opcode, squeue};
use std::os::fd::{AsRawFd, RawFd};

const NVME_URING_CMD_IO: u32 = 0xc048_4e80;
const FLUSH: u8 = 0x00;
const WRITE: u8 = 0x01;
const READ: u8 = 0x02;
const DATASET_MANAGEMENT: u8 = 0x09;
const FORCE_UNIT_ACCESS: u32 = 1 << 30;
const DEALLOCATE: u32 = 1 << 2;
/// The code and its type, without the bits that advise on retrying.
const STATUS_MASK: i32 = 0x7ff;
/// Some drives read a whole page of ranges, however few they are given.
const SPARE_RANGES: usize = 256;

/// One range of a Dataset Management command, as the drive reads it.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
struct TrimRange {
    attributes: u32,
    count: u32,
    first_lba: u64,
}

/// The parts of the kernel's `nvme_uring_cmd` that are used.
#[derive(Debug, Default, PartialEq, Eq)]
struct Command {
    opcode: u8,
    address: u64,
    data_len: u32,
    /// Dwords 10, 11 and 12.
    dwords: [u32; 3],
}

impl Command {
    fn transfer(opcode: u8, blocks: BlockRange, address: *mut u8, data_len: u32) -> Self {
        let dwords = [blocks.first_lba as u32, (blocks.first_lba >> 32) as u32, blocks.count - 1];
        Self { opcode, address: address as u64, data_len, dwords }
    }

    fn read(namespace: &Namespace, offset: u64, io: &Io) -> Option<Self> {
        let blocks = namespace.blocks(offset, io.buffer.len)?;
        Some(Self::transfer(READ, blocks, io.buffer.address, io.buffer.len))
    }

    fn write(namespace: &Namespace, at: WriteAt, io: &Io, durability: Durability) -> Option<Self> {
        if at.len() != io.buffer.len {
            return None;
        }
        let blocks = namespace.blocks(at.offset(), at.len())?;
        let mut command = Self::transfer(WRITE, blocks, io.buffer.address, at.len());
        if durability != Durability::None {
            command.dwords[2] |= FORCE_UNIT_ACCESS;
        }
        Some(command)
    }

    fn trim(namespace: &Namespace, at: WriteAt, range: &mut TrimRange) -> Option<Self> {
        let blocks = namespace.blocks(at.offset(), at.len())?;
        *range =
            TrimRange { attributes: 0, count: blocks.count.to_le(), first_lba: blocks.first_lba.to_le() };
        Some(Self {
            opcode: DATASET_MANAGEMENT,
            address: std::ptr::from_mut(range) as u64,
            data_len: size_of::<TrimRange>() as u32,
            // The number of ranges counts from 0.
            dwords: [0, DEALLOCATE, 0],
        })
    }

    fn bytes(&self, namespace: &Namespace) -> [u8; 80] {
        let mut bytes = [0; 80];
        bytes[0] = self.opcode;
        bytes[4..8].copy_from_slice(&namespace.id.to_ne_bytes());
        bytes[24..32].copy_from_slice(&self.address.to_ne_bytes());
        bytes[36..40].copy_from_slice(&self.data_len.to_ne_bytes());
        for (place, dword) in bytes[40..].chunks_exact_mut(4).zip(self.dwords) {
            place.copy_from_slice(&dword.to_ne_bytes());
        }
        bytes
    }
}

#[derive(Default)]
pub struct NvmeCommands {
    /// For each job slot that has trimmed, a range for each of its I/Os. They are never freed: a drive that read one
    /// late, from memory that had been reused, would trim anywhere.
    trim_ranges: Vec<Option<&'static mut [TrimRange]>>,
}

impl NvmeCommands {
    fn range_for(&mut self, io: &Io) -> &mut TrimRange {
        let job_slot = usize::from(io.tag.job_slot);
        self.trim_ranges.resize_with(self.trim_ranges.len().max(job_slot + 1), || None);
        let make = || vec![TrimRange::default(); QD_PER_THREAD_LIMIT as usize + SPARE_RANGES].leak();
        &mut self.trim_ranges[job_slot].get_or_insert_with(make)[usize::from(io.tag.slot)]
    }

    #[inline]
    fn command(&mut self, io: &Io, namespace: &Namespace) -> Option<Command> {
        match io.request {
            IoRequest::Read(offset) => Command::read(namespace, offset, io),
            IoRequest::Write { at, durability } => Command::write(namespace, at, io, durability),
            IoRequest::Trim { at, .. } => Command::trim(namespace, at, self.range_for(io)),
            IoRequest::Flush { .. } => Some(Command { opcode: FLUSH, ..Command::default() }),
        }
    }
}

impl CommandSet for NvmeCommands {
    type Entry = squeue::Entry128;
    type Completion = cqueue::Entry32;

    const BUFFER_PIECES: usize = 512;

    /// Linux 6.1 holds all the pages of a registered buffer against the drive's limit, and not only those
    /// that a command uses.
    fn largest_buffer_piece(handle: &TargetHandle) -> Option<usize> {
        let (_, namespace) = handle.generic_node()?;
        namespace.takes_registered_buffers.then_some(namespace.transfer_limit.0 as usize)
    }

    fn descriptor(handle: &TargetHandle) -> Option<RawFd> {
        Some(handle.generic_node()?.0.as_raw_fd())
    }

    #[inline]
    fn prepare(&mut self, io: &Io, slot: &JobSlot) -> Prepared<Self::Entry> {
        let Some((_, namespace)) = slot.handle.generic_node() else { return Prepared::Refused(libc::EBADF) };
        let Some(command) = self.command(io, namespace) else { return Prepared::Refused(libc::EINVAL) };
        let buffers = if io.buffer.len > 0 { slot.buffers } else { None };
        let entry = opcode::UringCmd80::new(Fd(slot.file), NVME_URING_CMD_IO)
            .cmd(command.bytes(namespace))
            .buf_index(buffers.map(|buffers| buffers.index_of(io.tag.slot)));
        Prepared::Entry(entry.build().flags(slot.flags))
    }

    #[inline]
    fn result(result: i32, asked_bytes: u32) -> IoResult {
        match result {
            0 => Ok(asked_bytes),
            ..0 => Err(IoError::Errno(-result)),
            status => Err(IoError::NvmeStatus((status & STATUS_MASK) as u16)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::backend::IoTag;
    use crate::engine::buffers::Buffer;
    use crate::load::Region;

    #[test]
    fn a_read_lies_in_its_partition_and_its_region_or_is_not_built() {
        let namespace = Namespace::of_partition(1 << 45, Region { start: 8192, len: 16_384 });
        let dwords = |offset, len| {
            let buffer = Buffer { address: std::ptr::null_mut(), len };
            let io = Io { tag: IoTag { job_slot: 0, slot: 0 }, request: IoRequest::Read(offset), buffer };
            NvmeCommands::default().command(&io, &namespace).map(|command| command.dwords)
        };
        assert_eq!(dwords(8192, 16_384), Some([2, 2, 3]));
        for (offset, len) in
            [(4096, 4096), (20_480, 8192), (8704, 4096), (8192, 512), (8192, 0), (!4095, 8192)]
        {
            assert_eq!(dwords(offset, len), None, "{offset} + {len}");
        }
        assert_eq!(NvmeCommands::result(0x4281, 512), Err(IoError::NvmeStatus(0x281)));
    }
}
