//! Private copies in sealed memory.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;

use super::PrivateCopy;

pub(super) fn copy(bytes: &[u8], name: &str) -> io::Result<PrivateCopy> {
    let (name, flags) = (CString::new(name)?, libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING);
    // SAFETY: `name` ends with a NUL and outlives the call. A descriptor that the call returns is
    // new, so the `File` is its only owner.
    let mut file = unsafe { File::from_raw_fd(check(libc::memfd_create(name.as_ptr(), flags))?) };
    file.write_all(bytes)?;
    let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_WRITE;
    // SAFETY: the descriptor is open, and this command takes one integer.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) })?;

    // A debugger opens this path too, and in its process `self` would be the debugger. The link
    // gives our id as this mount of /proc knows it, which may not be the id in our own namespace.
    let process = Path::new("/proc").join(fs::read_link("/proc/self")?);
    let path = process.join("fd").join(file.as_raw_fd().to_string());
    Ok(PrivateCopy { path, file, _folder: None })
}

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
