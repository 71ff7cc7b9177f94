//! The error log, 01h.

use super::number;
use serde::Serialize;

const ADMIN_QUEUE: u16 = 0;
const NO_QUEUE: u16 = 0xffff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// Data was lost or damaged.
    Media,
    /// The drive itself went wrong.
    Internal,
    /// An I/O failed for some other reason, which may be the host's.
    Io,
    /// Mostly a program that asked for something that the drive lacks.
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct ErrorEntry {
    /// Its place among all the errors of the drive's life, from 1.
    pub number: u64,
    pub queue: u16,
    /// The status code's type, and then the code, as in 0x281.
    pub status: u16,
    pub lba: Option<u64>,
    pub namespace: Option<u32>,
}

pub fn status_name(status: u16) -> &'static str {
    match status {
        0x001 => "invalid opcode",
        0x002 => "invalid field",
        0x004 => "data transfer error",
        0x005 => "aborted by power loss",
        0x006 => "internal error",
        0x007 | 0x008 => "aborted by the host",
        0x00b => "invalid namespace or format",
        0x020 => "write protected",
        0x080 => "LBA out of range",
        0x081 => "capacity exceeded",
        0x082 => "namespace not ready",
        0x084 => "format in progress",
        0x109 => "invalid log page",
        0x280 => "write fault",
        0x281 => "unrecovered read error",
        0x282..=0x284 => "end-to-end check error",
        0x285 => "compare failure",
        0x286 => "access denied",
        0x287 => "unwritten block",
        _ => "error",
    }
}

impl ErrorEntry {
    pub const LEN: usize = 64;

    /// Oldest first.
    pub fn decode_log(page: &[u8]) -> Vec<Self> {
        let mut entries: Vec<Self> = page.chunks_exact(Self::LEN).map(Self::decode).collect();
        entries.retain(|entry| entry.number > 0);
        entries.sort_by_key(|entry| entry.number);
        entries
    }

    fn decode(bytes: &[u8]) -> Self {
        let queue = number(bytes, 8, 2) as u16;
        // Bit 0 is the phase tag.
        let status = (number(bytes, 12, 2) as u16 >> 1) & 0x7ff;
        let lba = number(bytes, 16, 8);
        let has_lba = lba != u64::MAX && (status >> 8 == 2 || ![ADMIN_QUEUE, NO_QUEUE].contains(&queue));
        let namespace = number(bytes, 24, 4) as u32;
        Self {
            number: number(bytes, 0, 8),
            queue,
            status,
            lba: has_lba.then_some(lba),
            namespace: (namespace != 0 && namespace != u32::MAX).then_some(namespace),
        }
    }

    pub fn class(&self) -> ErrorClass {
        match self.status {
            // Some drives log a command that succeeded.
            0 => ErrorClass::Admin,
            0x280..=0x284 => ErrorClass::Media,
            0x006 => ErrorClass::Internal,
            _ if [ADMIN_QUEUE, NO_QUEUE].contains(&self.queue) => ErrorClass::Admin,
            _ => ErrorClass::Io,
        }
    }

    /// `unrecovered read error (status 0x281) at LBA 4096 of namespace 1`.
    pub fn describe(&self) -> String {
        let mut words = format!("{} (status {:#05x})", status_name(self.status), self.status);
        if let Some(lba) = self.lba {
            words += &format!(" at LBA {lba}");
            if let Some(namespace) = self.namespace {
                words += &format!(" of namespace {namespace}");
            }
        } else if self.queue == ADMIN_QUEUE {
            words += " in an admin command";
        }
        words
    }
}
