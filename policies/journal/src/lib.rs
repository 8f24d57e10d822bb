//! The `journal` policy: a job that does not fit is appended to a file as one line of JSON.
//!
//! Nothing reads the file back. Whatever does should skip a line that is not JSON, which is what a
//! crash in mid-write leaves, and may meet a job twice.

#![forbid(unsafe_code)]

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use brimful_core::store::{Ability, Access, NewJob, StoreErrorKind};
use brimful_core::{Overflow, PolicyError, RejectionPolicy, Setup, Verdict};
use brimful_core::{Storage, Store, StoreError, serde::Deserialize, serde_json::json};

#[derive(Deserialize)]
#[serde(crate = "brimful_core::serde")]
struct Options {
    path: PathBuf,
}

#[derive(Clone)]
struct Journal {
    pool: String,
    path: PathBuf,
}

impl RejectionPolicy for Journal {
    type Options = Options;
    const STORAGE: Storage = Storage::Saves;

    fn new(options: Options, setup: &Setup) -> Result<Self, PolicyError> {
        Ok(Self { pool: setup.pool.clone(), path: setup.resolve(options.path) })
    }

    fn decide(&self, _: &Overflow) -> Verdict {
        Verdict::Store
    }

    fn settings(&self) -> String {
        format!("path {}", self.path.display())
    }

    fn open_store(&self, access: Access) -> Result<Box<dyn Store>, StoreError> {
        self.open(access == Access::Pool).map_err(|error| self.failure(&error))?;
        Ok(Box::new(self.clone()))
    }
}

impl Store for Journal {
    fn abilities(&self) -> Vec<Ability> {
        vec![Ability::Lanes]
    }

    fn insert(&mut self, jobs: &[NewJob], deadline: Instant) -> Result<(), StoreError> {
        let line = |job| format!("{}\n", json!({ "pool": self.pool, "job": job }));
        let lines: String = jobs.iter().map(line).collect();
        // Opening the file for each batch lets an operator rotate it with `mv`.
        let file = self.open(true).map_err(|error| self.failure(&error))?;
        append(&file, &lines, deadline).map_err(|error| self.failure(&error))?;
        file.sync_data()
            .map_err(|error| StoreError::new(StoreErrorKind::Uncertain, self.explain(&error)))
    }
}

impl Journal {
    fn open(&self, create: bool) -> io::Result<File> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).append(true).create(create).open(&self.path)?;
        let metadata = file.metadata()?;
        // A pipe or a device would take a line, and then fail to sync it.
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if cfg!(unix) && metadata.len() == 0 {
            // A new file survives a power cut only once its folder is synced. Windows has no such call.
            File::open(self.path.parent().unwrap_or(Path::new("/")))?.sync_all()?;
        }
        Ok(file)
    }

    fn failure(&self, error: &io::Error) -> StoreError {
        let kind = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => StoreErrorKind::Full,
            ErrorKind::WouldBlock => StoreErrorKind::Unavailable,
            _ => StoreErrorKind::Broken,
        };
        StoreError::new(kind, self.explain(error))
    }

    fn explain(&self, error: &io::Error) -> String {
        format!("cannot write {}: {error}; check `path` and its disk", self.path.display())
    }
}

/// Appends all of the lines or none, and never onto the end of a torn one.
fn append(mut file: &File, lines: &str, deadline: Instant) -> io::Result<()> {
    // Other pools may share the file. After an error, closing it gives up the lock.
    while let Err(refusal) = file.try_lock() {
        if let TryLockError::Error(error) = refusal {
            return Err(error);
        } else if Instant::now() >= deadline {
            return Err(io::Error::new(ErrorKind::WouldBlock, "another process keeps it locked"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let (end, mut last) = (file.metadata()?.len(), *b"\n");
    if end > 0 {
        file.seek(SeekFrom::Start(end - 1))?;
        file.read_exact(&mut last)?;
    }
    let mend = if last == *b"\n" { "" } else { "\n" };
    write!(file, "{mend}{lines}").or_else(|error| file.set_len(end).and(Err(error)))?;
    file.unlock()
}

brimful_core::export_policy!("journal", Journal);
