//! How threads keep out of each other's way in a flood of tiny tasks.
//!
//! A submitter and a worker that meet at every task spend ten times the task on moving cache lines.
//! So whichever side catches up with the other idles, for two microseconds at most, until there is a
//! batch. Nothing here is needed for correctness.

use std::sync::atomic::Ordering::Relaxed;

use super::Executor;
use crate::util::sync::LINGERS;
use crate::wait::pause;

const LARGEST_BATCH: usize = 64;
/// How many times a worker looks for its batch.
const LOOKS: u32 = 32;

impl Executor {
    /// For a submitter that has used up the places it knew of. With none free, it does not wait.
    #[inline(always)]
    pub(super) fn await_batch_of_places(&self) {
        if LINGERS && self.queue.has_tiny_tasks() {
            let batch = self.batch();
            if (1..batch as i64).contains(&self.places.free()) {
                pause((2 * batch).min(LARGEST_BATCH) as u32);
            }
        }
    }

    /// For a worker that has emptied the queue.
    pub(super) fn await_batch_of_tasks(&self) {
        let batch = self.batch() as u64;
        let look = |_| {
            pause(2);
            self.queue.fetch_if_ready(batch)
        };
        if LINGERS && batch > 1 {
            (0..LOOKS).any(look);
        }
    }

    /// Half the queue, so that each side can work on one half.
    fn batch(&self) -> usize {
        (self.sizes.queue_capacity.load(Relaxed) / 2).min(LARGEST_BATCH)
    }
}
