//! What a policy is told when it is created.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The pool that a policy is being set up for.
///
/// Use the sizes to refuse a pool that the policy cannot serve, not to decide: a policy outlives
/// resizes, and the live sizes come with each [`Overflow`](crate::Overflow).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup {
    /// The pool's name.
    pub pool: String,
    /// How many threads start before anything is queued.
    pub core_threads: usize,
    /// The most threads that the pool may have.
    pub max_threads: usize,
    /// The most tasks that may be queued; 0 is direct hand-off.
    pub queue_capacity: usize,
    /// The config file's folder, or the current one if there is no file.
    pub base_dir: PathBuf,
}

impl Setup {
    /// A pool of one thread with a queue of 1024. Change the fields to test other pools.
    pub fn new(pool: impl Into<String>) -> Self {
        Self {
            pool: pool.into(),
            core_threads: 1,
            max_threads: 1,
            queue_capacity: 1024,
            base_dir: PathBuf::new(),
        }
    }

    /// Resolves a path from the policy's options against [`base_dir`](Self::base_dir). The result is
    /// absolute, so it outlives a change of the current folder.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.base_dir.join(path);
        std::path::absolute(&path).unwrap_or(path)
    }
}
