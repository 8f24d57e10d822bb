//! Tells whether a file has changed.

use std::fs::{self, Metadata};
use std::path::Path;

/// Changes when a file is written, replaced, or reached through a link that was swapped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FileStamp(Option<Facts>);

impl FileStamp {
    pub(crate) fn of(path: &Path) -> Self {
        Self(fs::metadata(path).ok().map(|file| facts(path, &file)))
    }
}

#[cfg(unix)]
type Facts = ([u64; 3], [i64; 2]);

#[cfg(unix)]
fn facts(_: &Path, file: &Metadata) -> Facts {
    use std::os::unix::fs::MetadataExt;
    ([file.dev(), file.ino(), file.len()], [file.ctime(), file.ctime_nsec()])
}

/// Without an inode, the real path shows a swapped link and the time of creation a replacement.
#[cfg(not(unix))]
type Facts = (Option<std::path::PathBuf>, u64, [Option<std::time::SystemTime>; 2]);

#[cfg(not(unix))]
fn facts(path: &Path, file: &Metadata) -> Facts {
    (fs::canonicalize(path).ok(), file.len(), [file.created().ok(), file.modified().ok()])
}
