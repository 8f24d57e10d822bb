//! The options of a policy that makes callers wait.

use std::{fmt, time::Duration};

use serde::Deserialize;

use crate::{Overflow, Period, Verdict};

/// How long callers may wait for room, and how many of them. These are the options of `block`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Patience {
    /// The longest wait. By default there is no limit.
    pub timeout: Option<Period>,
    /// With this many callers waiting, the next is not made to wait. The default is 1024.
    pub max_waiters: usize,
}

impl Patience {
    /// [`Verdict::Wait`], or [`Verdict::Next`] if too many are waiting already.
    pub fn verdict(&self, overflow: &Overflow) -> Verdict {
        if overflow.waiters() >= self.max_waiters {
            return Verdict::Next;
        }
        Verdict::Wait(self.timeout.map_or(Duration::MAX, |timeout| timeout.0))
    }
}

impl Default for Patience {
    fn default() -> Self {
        Self { timeout: None, max_waiters: 1024 }
    }
}

impl fmt::Display for Patience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.timeout {
            Some(timeout) => write!(f, "timeout {timeout}")?,
            None => f.write_str("no timeout")?,
        }
        write!(f, ", max_waiters {}", self.max_waiters)
    }
}
