//! A checksum near the end of a file, or in an attribute where its form has no place for one, which proves that iodyno wrote all of it and that nothing has changed it since.

use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

/// Stands where the seal is to go, in a comment or a field of the file's own form.
pub const BLANK: &str = "iodyno-checksum-0000000000000000";
const ATTRIBUTE: &str = "user.iodyno.output";
const DIGITS: usize = 16;
/// A seal is within this many bytes of the end, so any other file is known without reading it all.
const TAIL: u64 = 256;

/// Where its digits begin.
fn find(contents: &[u8]) -> Option<usize> {
    let name = &BLANK.as_bytes()[..BLANK.len() - DIGITS];
    Some(contents.windows(BLANK.len()).rposition(|place| place.starts_with(name))? + name.len())
}

/// `kind` names the form of output, so that one form does not replace another.
pub fn sealed(contents: impl Into<Vec<u8>>, kind: &str) -> Vec<u8> {
    let mut contents = contents.into();
    if let Some(place) = find(&contents) {
        contents[place..place + DIGITS].fill(b'0');
        let digits = format!("{:016x}", xxh3_64_with_seed(&contents, xxh3_64(kind.as_bytes())));
        contents[place..place + DIGITS].copy_from_slice(digits.as_bytes());
    }
    contents
}

/// For a form that has no place for a checksum. Where the file system has no attributes, the file is never replaced.
pub struct AttachedSeal(Xxh3);

impl AttachedSeal {
    pub fn new(kind: &str) -> Self {
        Self(Xxh3::with_seed(xxh3_64(kind.as_bytes())))
    }

    /// These have just been added to the file.
    pub fn add(&mut self, file: &File, bytes: &[u8]) {
        self.0.update(bytes);
        let _ = fsetxattr(file, ATTRIBUTE, &self.0.digest().to_le_bytes(), XattrFlags::empty());
    }

    fn of(mut file: &File, kind: &str) -> io::Result<[u8; 8]> {
        let mut seal = Self::new(kind);
        io::copy(&mut file, &mut seal.0)?;
        Ok(seal.0.digest().to_le_bytes())
    }
}

pub fn is_within(contents: &[u8]) -> bool {
    find(&contents[contents.len().saturating_sub(TAIL as usize)..]).is_some()
}

pub fn holds(file: &File, kind: &str) -> io::Result<bool> {
    let mut attached = [0; 8];
    if fgetxattr(file, ATTRIBUTE, &mut attached[..]).is_ok() {
        return Ok(attached == AttachedSeal::of(file, kind)?);
    }
    let size = file.metadata()?.len();
    let mut tail = vec![0; size.min(TAIL) as usize];
    file.read_exact_at(&mut tail, size.saturating_sub(TAIL))?;
    if find(&tail).is_none() {
        return Ok(false);
    }
    let mut contents = vec![0; size as usize];
    file.read_exact_at(&mut contents, 0)?;
    Ok(sealed(contents.as_slice(), kind) == contents)
}
