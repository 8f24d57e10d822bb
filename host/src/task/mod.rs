//! A unit of work with its type erased.
//!
//! Whoever takes a task out of the queue owns it, and either runs or abandons it. Both consume the
//! task, so it ends in exactly one way. Neither unwinds.

mod blocks;
pub(crate) mod cancel;
mod context;
mod promise;
mod recycled;
mod slot;
mod work;

pub(crate) use context::{Context, Enter};
pub(crate) use promise::{Promise, promise};
pub(crate) use slot::{Task, TaskType};
pub(crate) use work::{Closure, Ending, Kind, Lost, Notice, Notify, Outcome, Work};

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    /// Runs, abandons and drops a closure that holds a `T`, and checks what it saw.
    fn end_in_each_way<T: Copy + PartialEq + Send + 'static>(value: T, check: fn(&T) -> bool) {
        static INTACT: AtomicUsize = AtomicUsize::new(0);
        let (before, alive) = (INTACT.load(Relaxed), Arc::new(()));
        let task = || {
            let alive = Arc::clone(&alive);
            Task::new(Closure(move || {
                let aligned = std::ptr::from_ref(std::hint::black_box(&value)).is_aligned();
                INTACT.fetch_add(usize::from(aligned && check(&value)), Relaxed);
                drop(alive);
            }))
        };
        let mut tasks = vec![task(), task(), task()];
        assert_eq!(Arc::strong_count(&alive), 4);
        assert_eq!(tasks[2].group(), 0);
        assert_eq!(tasks.pop().unwrap().run(&mut Ending::default()), Outcome::Completed);
        assert!(tasks.pop().unwrap().abandon(Lost::Evicted).is_none());
        drop(tasks);
        assert_eq!((INTACT.load(Relaxed) - before, Arc::strong_count(&alive)), (1, 1));
    }

    #[test]
    fn closures_of_every_size_and_alignment_run_or_drop_once() {
        macro_rules! check {
            ($($align:literal)* ; $sizes:tt) => { $(check!(@ $align $sizes);)* };
            (@ $align:literal [$($size:literal)*]) => {$({
                #[derive(Clone, Copy, PartialEq)]
                #[repr(align($align))]
                struct Bytes([u8; $size]);
                end_in_each_way(Bytes([0xa5; $size]), |bytes| *bytes == Bytes([0xa5; $size]));
            })*};
        }
        check!(1 2 4 8 16 32 64 128 4096; [0 1 7 8 15 16 23 24 25 31 32 33 40 41 200 247 248 249 256 5000]);
    }
}
