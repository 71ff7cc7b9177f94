//! A device-mapper device's table, which says where on the devices below each part of it lies.

use super::BlockDevice;
use std::ffi::CStr;
use std::fs::File;
use std::os::fd::AsRawFd;

const DM_TABLE_STATUS: u32 = 0xc138_fd0c;
const INTERFACE_VERSION: u32 = 4;
const WANTS_TABLE: u32 = 1 << 4;
const BUFFER_FULL: u32 = 1 << 8;
const REPLY_BYTES: usize = 64 << 10;

// Places in the kernel's `dm_ioctl`.
const DATA_SIZE: usize = 12;
const DATA_START: usize = 16;
const TARGET_COUNT: usize = 20;
const FLAGS: usize = 28;
const DEVICE: usize = 40;
const HEADER_BYTES: u32 = 312;

// Places in its `dm_target_spec`.
const LENGTH: usize = 8;
const NEXT: usize = 20;
const KIND: usize = 24;
const ARGUMENTS: usize = 40;

/// As `dmsetup table` prints it.
pub struct TableLine {
    pub first_sector: u64,
    pub sectors: u64,
    pub kind: String,
    pub arguments: String,
}

fn ask(block: &BlockDevice) -> Option<Vec<u8>> {
    let control = File::open("/dev/mapper/control").ok()?;
    let mut reply = vec![0u8; REPLY_BYTES];
    let words = [
        (0, INTERFACE_VERSION),
        (DATA_SIZE, REPLY_BYTES as u32),
        (DATA_START, HEADER_BYTES),
        (FLAGS, WANTS_TABLE),
    ];
    for (place, word) in words {
        reply[place..place + 4].copy_from_slice(&word.to_ne_bytes());
    }
    reply[DEVICE..DEVICE + 8].copy_from_slice(&block.device_number()?.to_ne_bytes());
    // SAFETY: the kernel writes no more than the size that the header states.
    let result = unsafe { libc::ioctl(control.as_raw_fd(), DM_TABLE_STATUS as _, reply.as_mut_ptr()) };
    (result == 0).then_some(reply)
}

/// `None` for any other device, and without root.
pub fn table(block: &BlockDevice) -> Option<Vec<TableLine>> {
    // An encrypted volume's table may hold its key.
    if !block.file("dm").exists() || block.get("dm/uuid").is_some_and(|uuid| uuid.starts_with("CRYPT")) {
        return None;
    }
    let reply = ask(block)?;
    let word = |place: usize| Some(u32::from_ne_bytes(*reply.get(place..)?.first_chunk()?));
    let number = |place: usize| Some(u64::from_ne_bytes(*reply.get(place..)?.first_chunk()?));
    let text = |place: usize| {
        Some(CStr::from_bytes_until_nul(reply.get(place..)?).ok()?.to_string_lossy().into_owned())
    };
    if word(FLAGS)? & BUFFER_FULL != 0 {
        return None;
    }
    let first_line = word(DATA_START)? as usize;
    let mut line = first_line;
    let mut lines = Vec::new();
    for _ in 0..word(TARGET_COUNT)? {
        lines.push(TableLine {
            first_sector: number(line)?,
            sectors: number(line + LENGTH)?,
            kind: text(line + KIND)?,
            arguments: text(line + ARGUMENTS)?,
        });
        line = first_line + word(line + NEXT)? as usize;
    }
    Some(lines)
}
