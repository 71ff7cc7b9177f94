//! Keeps a full disk from killing the process.
//!
//! SQLite maps the index of its log into memory, after writing one byte of each page. Where blocks are smaller than
//! pages that leaves holes, and storing into a hole on a full disk raises SIGBUS. So the space is reserved first,
//! and SQLite gets an error that it can report.

use libc::{c_int, c_void, off_t, size_t};
use rusqlite::ffi;
use std::sync::Once;

unsafe extern "C" fn reserve_and_map(
    address: *mut c_void,
    len: size_t,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: off_t,
) -> *mut c_void {
    // SAFETY: reserving space changes no data, and the arguments of the mapping are SQLite's own.
    unsafe {
        let is_reserved = libc::fallocate(file, libc::FALLOC_FL_KEEP_SIZE, offset, len as off_t) == 0;
        if !is_reserved
            && matches!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOSPC | libc::EDQUOT))
        {
            return libc::MAP_FAILED;
        }
        libc::mmap(address, len, protection, flags, file, offset)
    }
}

/// Called before any session is opened.
pub fn reserve_before_mapping() {
    static REPLACED: Once = Once::new();
    // SAFETY: the default VFS lives as long as the process. It stores each system call under one type of pointer,
    // and casts this one back to the signature of mmap, which it has.
    REPLACED.call_once(|| unsafe {
        let vfs = ffi::sqlite3_vfs_find(std::ptr::null());
        if let Some(set_system_call) = vfs.as_ref().and_then(|vfs| vfs.xSetSystemCall) {
            let call = std::mem::transmute::<*const (), unsafe extern "C" fn()>(reserve_and_map as *const ());
            set_system_call(vfs, c"mmap".as_ptr(), Some(call));
        }
    });
}
