//! A thread that does something at intervals.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use brimful_core::abi::panics::contain;

use crate::error::ConfigError;
use crate::util::fork::Process;

/// Dropping it stops the thread, and waits for it.
pub(super) struct Ticker {
    /// The thread, which stops when the sender is dropped.
    running: Option<(JoinHandle<()>, mpsc::Sender<()>)>,
    process: Process,
}

impl Ticker {
    pub(super) fn start(
        name: &str,
        every: Duration,
        mut tick: impl FnMut() + Send + 'static,
    ) -> Result<Self, ConfigError> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            while stopped.recv_timeout(every) == Err(RecvTimeoutError::Timeout) {
                let _ = contain(&mut tick);
            }
        });
        let thread = thread.map_err(|error| {
            ConfigError::new(format!(
                "the thread {name} could not start ({error}); check the limits"
            ))
        })?;
        Ok(Self { running: Some((thread, stop)), process: Process::current() })
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if !self.process.is_current() {
            // A forked child has no thread to join, and may have inherited the channel locked.
            return std::mem::forget(self.running.take());
        }
        let Some((ticking, stop)) = self.running.take() else { return };
        drop(stop);
        if ticking.thread().id() != thread::current().id() {
            let _ = ticking.join();
        }
    }
}
