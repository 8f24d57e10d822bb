//! Private copies in folders of their own.
//!
//! A copy has to stay while its library is loaded: Windows refuses to delete it, and backtraces read
//! it. So each process locks a file beside its copies, and removes those whose process has ended.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::path::{self, Path, PathBuf};
use std::time::SystemTime;
use std::{io, process};

use super::PrivateCopy;

const PREFIX: &str = "brimful-plugin-";
const LOCK: &str = "in-use";

/// A folder that only this user can enter. Dropping it removes it.
pub(super) struct Folder {
    path: PathBuf,
    lock: Option<File>,
}

pub(super) fn copy(bytes: &[u8], name: &str, parent: &Path) -> io::Result<PrivateCopy> {
    let folder = Folder::create(parent)?;
    let _ = folder.remove_abandoned_siblings(parent);
    let path = folder.path.join(name);
    // Windows cannot load a file that is open for writing.
    fs::write(&path, bytes)?;
    Ok(PrivateCopy { file: File::open(&path)?, path, _folder: Some(folder) })
}

impl Folder {
    fn create(parent: &Path) -> io::Result<Self> {
        let random = RandomState::new().hash_one((process::id(), SystemTime::now()));
        let path = path::absolute(parent)?.join(format!("{PREFIX}{random:016x}"));
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut DirBuilder::new(), 0o700).create(&path)?;
        #[cfg(not(unix))]
        DirBuilder::new().create(&path)?;

        // The lock gets its name only once it is held, so no sibling can take this for abandoned.
        let mut folder = Self { path, lock: None };
        let unnamed = folder.path.join("new");
        folder.lock.insert(File::create(&unnamed)?).lock()?;
        fs::rename(unnamed, folder.path.join(LOCK))?;
        Ok(folder)
    }

    fn remove_abandoned_siblings(&self, parent: &Path) -> io::Result<()> {
        let us = owner(&self.path.metadata()?);
        for entry in fs::read_dir(parent)?.flatten() {
            let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
                && entry.metadata().is_ok_and(|found| found.is_dir() && owner(&found) == us);
            let is_free = |lock: File| lock.try_lock().is_ok();
            if is_ours && File::open(entry.path().join(LOCK)).is_ok_and(is_free) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.lock = None;
        let _ = fs::remove_dir_all(&self.path);
    }
}

#[cfg(unix)]
fn owner(metadata: &fs::Metadata) -> u32 {
    std::os::unix::fs::MetadataExt::uid(metadata)
}

/// On Windows, each user has a temporary folder of their own.
#[cfg(not(unix))]
fn owner(_: &fs::Metadata) -> u32 {
    0
}
