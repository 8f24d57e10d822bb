//! The most threads that all the pools of a process may have.
//!
//! On Linux each thread takes four memory maps. When those run out, Rust cannot report it as a
//! failure to start: the new thread aborts the process. So the pools stop a little short of that.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAPS_PER_THREAD: usize = 4;

static THREADS: AtomicUsize = AtomicUsize::new(0);

/// A sixteenth of the maps is left for the rest of the program.
static MOST_THREADS: LazyLock<usize> = LazyLock::new(|| {
    let maps = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    let maps = maps.and_then(|maps| maps.trim().parse::<usize>().ok());
    maps.map_or(usize::MAX, |maps| (maps - maps / 16) / MAPS_PER_THREAD)
});

/// Counts one thread until it is dropped.
pub(super) struct ThreadPermit(());

impl ThreadPermit {
    pub(super) fn take() -> io::Result<Self> {
        let (permit, others) = (Self(()), THREADS.fetch_add(1, Relaxed));
        if others < *MOST_THREADS { Ok(permit) } else { Err(io::ErrorKind::QuotaExceeded.into()) }
    }
}

impl Drop for ThreadPermit {
    fn drop(&mut self) {
        THREADS.fetch_sub(1, Relaxed);
    }
}
