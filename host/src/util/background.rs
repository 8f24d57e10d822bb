//! Work that should not hold up the thread that asks for it.

use std::sync::mpsc;
use std::thread;

/// Runs `work` on a new thread, or on this one if the system will not start another.
pub(crate) fn spawn_or_run<F: FnOnce() + Send + 'static>(name: String, work: F) {
    // A failed spawn would drop its closure, so the work is handed over afterwards.
    let (give, given) = mpsc::channel::<F>();
    match thread::Builder::new().name(name).spawn(move || given.iter().for_each(|work| work())) {
        Ok(_) => _ = give.send(work),
        Err(_) => work(),
    }
}
