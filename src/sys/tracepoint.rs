//! The kernel's own description of a tracepoint: its number, and where each field lies in its events.

use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

const USUAL_MOUNT: &str = "/sys/kernel/tracing";

pub struct Tracefs {
    root: PathBuf,
    /// A mount that lies in no folder, and goes with the process.
    _own_mount: Option<OwnedFd>,
}

pub struct Tracepoint {
    pub id: u64,
    fields: Vec<(String, Field)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Field {
    offset: usize,
    size: usize,
}

impl Tracefs {
    pub fn find() -> io::Result<Self> {
        let root = PathBuf::from(USUAL_MOUNT);
        if root.join("events").exists() {
            return Ok(Self { root, _own_mount: None });
        }
        let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&context)?;
        let mount = fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)?;
        Ok(Self { root: format!("/proc/self/fd/{}", mount.as_raw_fd()).into(), _own_mount: Some(mount) })
    }

    /// `name` is like `block/block_rq_issue`.
    pub fn tracepoint(&self, name: &str) -> io::Result<Tracepoint> {
        let format = std::fs::read_to_string(self.root.join("events").join(name).join("format"))?;
        Tracepoint::parse(&format).ok_or_else(|| io::Error::other("its format has no ID"))
    }
}

/// From `field:char rwbs[10]; offset:34; size:10; signed:0;`.
fn parse_field(line: &str) -> Option<(String, Field)> {
    let value = |key: &str| line.split(';').find_map(|part| part.trim().strip_prefix(key));
    let name = value("field:")?.rsplit(' ').next()?.split('[').next()?;
    Some((
        name.into(),
        Field { offset: value("offset:")?.parse().ok()?, size: value("size:")?.parse().ok()? },
    ))
}

impl Tracepoint {
    fn parse(format: &str) -> Option<Self> {
        let id = format.lines().find_map(|line| line.strip_prefix("ID:"))?.trim().parse().ok()?;
        Some(Self { id, fields: format.lines().filter_map(parse_field).collect() })
    }

    pub fn field(&self, name: &str) -> Option<Field> {
        Some(self.fields.iter().find(|(known, _)| known == name)?.1)
    }
}

impl Field {
    #[inline]
    pub fn bytes(self, event: &[u8]) -> &[u8] {
        event.get(self.offset..self.offset + self.size).unwrap_or_default()
    }

    #[inline]
    pub fn number(self, event: &[u8]) -> u64 {
        match *self.bytes(event) {
            [a, b] => u16::from_ne_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
            ref bytes => bytes.try_into().map_or(0, u64::from_ne_bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_wherever_a_kernel_puts_them() {
        let format = "name: block_rq_issue\nID: 77\nformat:\n\tfield:sector_t sector;\toffset:8;\tsize:8;\tsigned:0;\n\n\
                      \tfield:char rwbs[8];\toffset:2;\tsize:3;\tsigned:1;\n\nprint fmt: \"%d\"";
        let tracepoint = Tracepoint::parse(format).unwrap();
        let event = [b"..WS\0...".as_slice(), &2048u64.to_ne_bytes()].concat();
        assert_eq!(tracepoint.id, 77);
        assert_eq!(tracepoint.field("sector").unwrap().number(&event), 2048);
        assert_eq!(tracepoint.field("rwbs").unwrap().bytes(&event), b"WS\0");
        assert_eq!(tracepoint.field("ioprio"), None);
    }
}
