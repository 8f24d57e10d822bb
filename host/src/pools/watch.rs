//! Reloads when files change.
//!
//! It asks by path for each file's identity and change time. Unlike a subscription to events, that
//! follows renames and swapped links, and works on network file systems.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::set::PoolSet;
use super::ticker::Ticker;
use crate::error::ConfigError;

pub(super) fn start(set: Arc<PoolSet>, settle: Duration) -> Result<Ticker, ConfigError> {
    set.file()?;
    let mut settling = Settling { settle, since: None };
    let every = (settle / 4).clamp(Duration::from_millis(1), Duration::from_secs(1));
    Ticker::start("brimful-watch", every, move || {
        if let Some(settled) = settling.observe(set.changes(), Instant::now()) {
            // The result is logged, and kept for `Pools::reloads`.
            let _ = set.reload(Some(&settled));
        }
    })
}

/// Waits for a change to stop changing.
struct Settling<T> {
    settle: Duration,
    since: Option<(T, Instant)>,
}

impl<T: PartialEq> Settling<T> {
    /// Gives a changed state back once it has lasted.
    fn observe(&mut self, changed: Option<T>, now: Instant) -> Option<T> {
        if self.since.as_ref().map(|(state, _)| state) != changed.as_ref() {
            self.since = changed.map(|state| (state, now));
            return None;
        }
        self.since.take_if(|(_, since)| now - *since >= self.settle).map(|(state, _)| state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_still_being_written_is_left_alone() {
        let mut settling = Settling { settle: Duration::from_secs(2), since: None };
        let states = [None, Some('a'), Some('a'), Some('b'), Some('b'), Some('b'), None];
        let times = (0..).map(Duration::from_secs);
        let start = Instant::now();
        let seen: Vec<_> = states
            .into_iter()
            .zip(times)
            .map(|(state, at)| settling.observe(state, start + at))
            .collect();
        assert_eq!(seen, [None, None, None, None, None, Some('b'), None]);
    }
}
