//! Disk space set aside so that a backlog can drain from a full disk.
//!
//! Deleting a job is a write to the log, and the log can be reused only once the database file has
//! grown to take its pages. So a full disk stops everything, unless there is space to give back.
//! New jobs may grow the database only while the reserve is held. Its file's length says whether it
//! is, to every process.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;

use crate::failure::{Failure, Result};
use crate::open::{OWNER_ONLY, WAL_LIMIT, beside};

/// Enough to move a full log into the database, and to write another.
const SIZE: u64 = 2 * WAL_LIMIT;
/// A batch above this size could leave more in the log than the reserve makes room for.
const LARGE_BATCH: u64 = 1 << 20;

pub(crate) struct Reserve(PathBuf);

impl Reserve {
    pub(crate) fn of(database: &Path) -> Self {
        Self(beside(database, "-reserve"))
    }

    /// Makes sure that `bytes` of new jobs cannot use up the space that draining needs.
    pub(crate) fn admit(&self, bytes: u64) -> Result<()> {
        if !self.0.metadata().is_ok_and(|file| file.len() == SIZE) {
            self.take().inspect_err(|_| self.release())?;
        }
        if bytes > LARGE_BATCH {
            let disk = statvfs(&self.0).map_err(io::Error::from)?;
            // They are written twice: to the log, then to the database. Some disks report no size.
            if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < 2 * bytes {
                return Err(Failure::disk_full());
            }
        }
        Ok(())
    }

    /// Gives the space back, if it is held.
    pub(crate) fn release(&self) {
        let _ = File::options().write(true).truncate(true).open(&self.0);
    }

    fn take(&self) -> io::Result<()> {
        let file = File::options().append(true).create(true).mode(OWNER_ONLY).open(&self.0)?;
        match fallocate(&file, FallocateFlags::empty(), 0, SIZE) {
            // A file system that cannot set space aside still stores jobs.
            Err(Errno::OPNOTSUPP) => file.set_len(SIZE),
            allocated => Ok(allocated?),
        }
    }
}
