//! What this process is using.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The CPU time of all its threads so far.
pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap()
}

/// The same, with that of the child processes that it has waited for.
pub fn cpu_time_with_children() -> Duration {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    // The children's user and system time, in hundredths of a second.
    let fields = stat.rsplit(')').next().unwrap().split_whitespace().skip(13).take(2);
    cpu_time() + Duration::from_millis(10) * fields.map(|ticks| ticks.parse::<u32>().unwrap()).sum()
}

/// How many files it has open.
pub fn open_files() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

/// A size from its status, such as `VmRSS`, in bytes.
pub fn memory(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024
}

/// The system's allocator, with counts.
#[derive(Debug, Default)]
pub struct CountingAllocator {
    /// How many allocations there have been.
    pub allocations: AtomicUsize,
    /// How many bytes are allocated now.
    pub bytes: AtomicUsize,
}

impl CountingAllocator {
    /// An allocator that has counted nothing.
    pub const fn new() -> Self {
        Self { allocations: AtomicUsize::new(0), bytes: AtomicUsize::new(0) }
    }
}

// SAFETY: every call goes to `System` unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.allocations.fetch_add(1, Relaxed);
        self.bytes.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.bytes.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}
