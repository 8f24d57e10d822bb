//! Makes job ids, which sort by age and which no other process repeats.
//!
//! An id is a version 7 UUID. Its first 60 bits of data are a time that never stands still within a
//! process, and the other 62 are random. A forked child inherits its parent's random state, so the
//! generator is seeded again in each process, which the `uuid` crate's fast one is not.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use brimful_core::JobId;

use crate::util::fork::Process;

/// The bits after the milliseconds, which count the ids of one millisecond.
const COUNTER_BITS: u32 = 12;

pub(crate) fn new_id() -> JobId {
    let time = next_time();
    let counter = (time % (1 << COUNTER_BITS)) as u16;
    let mut rest = [0; 10];
    rest[..2].copy_from_slice(&counter.to_be_bytes());
    rest[2..].copy_from_slice(&random().to_be_bytes());
    let uuid = uuid::Builder::from_unix_timestamp_millis(time >> COUNTER_BITS, &rest).into_uuid();
    JobId::from_bytes(uuid.into_bytes())
}

/// The milliseconds since 1970 and the counter. It is higher at each call.
fn next_time() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    LAST.fetch_max(millis << COUNTER_BITS, Relaxed);
    LAST.fetch_add(1, Relaxed)
}

/// A random number that a forked child does not repeat.
pub(super) fn random() -> u64 {
    thread_local! {
        static GENERATOR: RefCell<Option<(Process, fastrand::Rng)>> = const { RefCell::new(None) };
    }
    GENERATOR.with_borrow_mut(|generator| {
        generator.take_if(|(process, _)| !process.is_current());
        let seeded = || {
            let seed = getrandom::u64().expect("the system has a source of random numbers");
            (Process::current(), fastrand::Rng::with_seed(seed))
        };
        generator.get_or_insert_with(seeded).1.u64(..)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_version_7_and_rise() {
        let ids: Vec<_> = (0..20_000).map(|_| new_id()).collect();
        assert!(ids.is_sorted_by(|earlier, later| earlier < later));
        assert_eq!(uuid::Uuid::from_bytes(*ids[0].as_bytes()).get_version_num(), 7);
    }

    #[test]
    #[cfg(unix)]
    #[allow(unsafe_code)]
    fn forked_children_do_not_repeat_each_other() {
        use std::io::{Read, Write};

        let (mut reader, mut writer) = std::io::pipe().unwrap();
        new_id();
        let random_parts = (0..20).map(|_| {
            // SAFETY: the child takes no lock and allocates nothing, and exits without unwinding.
            unsafe {
                match libc::fork() {
                    0 => libc::_exit(writer.write_all(new_id().as_bytes()).is_err().into()),
                    child => assert_eq!(libc::waitpid(child, std::ptr::null_mut(), 0), child),
                }
            }
            let mut id = [0; 16];
            reader.read_exact(&mut id).unwrap();
            id[8..].to_vec()
        });
        assert_eq!(random_parts.collect::<std::collections::BTreeSet<_>>().len(), 20);
    }
}
