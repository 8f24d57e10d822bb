//! Tells whether a file has changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Changes when a file is written, replaced, or reached through a link that was swapped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FileStamp(Option<([u64; 3], [i64; 2])>);

impl FileStamp {
    pub(crate) fn of(path: &Path) -> Self {
        let file = fs::metadata(path).ok();
        Self(file.map(|f| ([f.dev(), f.ino(), f.len()], [f.ctime(), f.ctime_nsec()])))
    }
}
