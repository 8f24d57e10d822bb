//! What the loader needs of the operating system.
//!
//! A plugin is opened from a private copy of the bytes that were checked, so that replacing its file
//! cannot change or crash code that is running. `linux` keeps the copy in sealed memory. `portable`
//! keeps it in a folder, and serves every other system.

#[cfg(target_os = "linux")]
mod linux;
mod portable;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

/// Names the folder for private copies. On Linux, it also selects the portable loader.
const COPY_DIR: &str = "BRIMFUL_PLUGIN_COPY_DIR";
const CHUNK: usize = 1 << 16;
const STEM: &str = "brimful_policy_";

/// A copy of a plugin that nothing else writes to. The system's loader knows libraries by path, so
/// it must be kept for as long as its library is loaded.
pub(super) struct PrivateCopy {
    pub(super) path: PathBuf,
    /// The copy, open for reading.
    file: File,
    _folder: Option<portable::Folder>,
}

impl PrivateCopy {
    pub(super) fn of(bytes: &[u8], policy: &str) -> io::Result<Self> {
        let name = file_name(policy);
        match std::env::var_os(COPY_DIR).filter(|dir| !dir.is_empty()) {
            Some(dir) => portable::copy(bytes, &name, dir.as_ref()),
            #[cfg(target_os = "linux")]
            None => linux::copy(bytes, &name),
            #[cfg(not(target_os = "linux"))]
            None => portable::copy(bytes, &name, &std::env::temp_dir()),
        }
    }

    /// Whether the copy has exactly these bytes. It needs no new descriptor.
    pub(super) fn holds(&self, bytes: &[u8]) -> io::Result<bool> {
        if self.file.metadata()?.len() != bytes.len() as u64 {
            return Ok(false);
        }
        let mut buffer = vec![0; CHUNK];
        for (offset, expected) in (0..).step_by(CHUNK).zip(bytes.chunks(CHUNK)) {
            let found = &mut buffer[..expected.len()];
            read_at(&self.file, found, offset)?;
            if found != expected {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A forked child shares the file's position with its parent, so the position is not used.
#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, buffer)
}

pub(super) fn file_name(policy: &str) -> String {
    format!("{DLL_PREFIX}{STEM}{}{DLL_SUFFIX}", policy.replace('-', "_"))
}

/// The files in `dir` that are named as plugins, each with its policy's name, in order.
pub(crate) fn plugin_files(dir: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter_map(|entry| {
            let file = entry.file_name();
            let stem = file.to_str()?.strip_prefix(DLL_PREFIX)?.strip_suffix(DLL_SUFFIX)?;
            let policy = stem.strip_prefix(STEM)?;
            (!policy.contains(['-', '.'])).then(|| (policy.replace('_', "-"), entry.path()))
        })
        .collect();
    files.sort();
    files
}

/// Whether anyone may write to it.
#[cfg(unix)]
pub(super) fn is_shared(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o002 != 0
}

/// Windows's access lists are not read, so nothing counts as shared there.
#[cfg(not(unix))]
pub(super) fn is_shared(_: &Metadata) -> bool {
    false
}

/// Describes an error, and gives the next step: `remedy`, unless the process is out of descriptors.
pub(super) fn explain(error: &io::Error, remedy: &str) -> String {
    #[cfg(unix)]
    if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
        return format!("({error}); close some files, or raise the limit with `ulimit -n`");
    }
    format!("({error}); {remedy}")
}

/// The next step when a private copy cannot be made.
pub(super) fn copy_remedy() -> String {
    format!("free some space, or set {COPY_DIR} to a folder for copies of plugins")
}
