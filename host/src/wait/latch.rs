//! Something that happens once, and those who wait for it.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::Waker;
use std::time::Instant;

use smallvec::SmallVec;

use super::until::{Mode, until, wake};
use crate::util::sync::{AtomicU8, Mutex, lock};

pub(crate) type Wakers = SmallVec<[Waker; 2]>;

const SET: u8 = 1;
const WATCHED: u8 = 2;

/// Starts unset, and is set once. Setting it takes no lock unless somebody waits.
///
/// `watch` adds its waker and then sets `WATCHED`; `set` sets `SET`. Both change the same word, so
/// whichever comes second sees the other, and no wake-up is lost.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Latch {
    wakers: Mutex<SmallVec<[(usize, Waker); 1]>>,
    /// Last, so that a thread that polls it is far from what its owner keeps before the latch.
    state: AtomicU8,
}

impl Latch {
    pub(crate) fn set(&self) {
        self.set_quietly().into_iter().for_each(wake);
    }

    /// Sets it, and leaves it to the caller to wake those who wait.
    #[inline]
    pub(crate) fn set_quietly(&self) -> Wakers {
        // Releases, to `is_set` and `watch`, all that was done before; acquires `watch`'s waker.
        if self.state.fetch_or(SET, AcqRel) & WATCHED == 0 {
            return Wakers::new();
        }
        lock(&self.wakers).drain(..).map(|(_, waker)| waker).collect()
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.state.load(Acquire) & SET != 0
    }

    /// Whether it is set. If not, `waker` takes the place of the last one given with this `key`.
    pub(crate) fn watch(&self, key: usize, waker: &Waker) -> bool {
        if self.is_set() {
            return true;
        }
        self.replace(key, Some(waker.clone()));
        self.state.fetch_or(WATCHED, AcqRel) & SET != 0
    }

    /// Waits, and returns whether it was set in time.
    pub(crate) async fn wait(&self, mode: Mode, deadline: Option<Instant>) -> bool {
        struct Watching<'a>(&'a Latch);
        impl Watching<'_> {
            /// The future is pinned, so this is unique, and stable from first poll to drop.
            fn key(&self) -> usize {
                std::ptr::from_ref(self).addr()
            }
        }
        impl Drop for Watching<'_> {
            fn drop(&mut self) {
                if !self.0.is_set() {
                    self.0.replace(self.key(), None);
                }
            }
        }
        let watching = Watching(self);
        until(mode, deadline, |waker| self.watch(watching.key(), waker).then_some(()))
            .await
            .is_some()
    }

    /// Gives back the old waker, so that it is dropped outside the lock.
    fn replace(&self, key: usize, waker: Option<Waker>) -> Option<Waker> {
        let mut wakers = lock(&self.wakers);
        let old =
            wakers.iter().position(|(other, _)| *other == key).map(|at| wakers.swap_remove(at));
        wakers.extend(waker.map(|waker| (key, waker)));
        old.map(|(_, waker)| waker)
    }
}
