//! A thread that does something at intervals.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use brimful_core::abi::panics::contain;

use crate::error::ConfigError;

/// Dropping it stops the thread, and waits for it.
pub(super) struct Ticker {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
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
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let other = self.thread.take().filter(|it| it.thread().id() != thread::current().id());
        other.map(JoinHandle::join);
    }
}
