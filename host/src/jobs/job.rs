//! What a job is, and how an attempt at one fails.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use brimful_core::store::Rest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::settings::Retry;
use crate::util::text::clipped;

/// The most characters of an error that are stored.
pub(super) const LONGEST_ERROR: usize = 2000;
/// Longer delays are cut to this, about a hundred years, which every store can add to its clock.
const LONGEST_DELAY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// A task that can be stored: data, whose handler is [registered](crate::Pool::register_job)
/// separately.
///
/// A job is written as JSON, of up to 16 MiB, only when it is stored. A later version of the program
/// may be the one that reads it, so give new fields defaults. It must be `Sync` so that it can be
/// stored while its handler is still running, when a timeout ends.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct SendReceipt {
///     order: u64,
/// }
///
/// impl brimful::Job for SendReceipt {
///     const KIND: &'static str = "send-receipt";
///
///     fn unique_key(&self) -> Option<String> {
///         Some(self.order.to_string())
///     }
/// }
/// ```
pub trait Job: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name that selects the handler. It is stored with the job, so keep it stable.
    const KIND: &'static str;

    /// A key of up to 512 bytes that no other waiting job of this pool, kind and tenant may have.
    ///
    /// A job with a key is always stored before it runs, and holds the key until it succeeds or is
    /// dead. Meanwhile, dispatching another gives [`Duplicate`](crate::Placement::Duplicate).
    fn unique_key(&self) -> Option<String> {
        None
    }
}

/// Why an attempt at a job failed. `?` makes one from any error; the job is then retried.
///
/// ```
/// use brimful::JobError;
/// use std::time::Duration;
///
/// fn check(status: u16) -> Result<(), JobError> {
///     match status {
///         200 => Ok(()),
///         429 => Err(JobError::retry_after(Duration::from_secs(60))),
///         400..500 => Err(JobError::permanent(format!("the server said {status}"))),
///         _ => Err(JobError::new(format!("the server said {status}"))),
///     }
/// }
///
/// assert!(check(404).unwrap_err().is_permanent());
/// assert_eq!(check(429).unwrap_err().delay(), Some(Duration::from_secs(60)));
/// ```
#[derive(Debug)]
pub struct JobError {
    message: String,
    next: Next,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    BackOff,
    After(Duration),
    Never,
}

impl JobError {
    /// A failure that is worth another attempt.
    pub fn new(error: impl fmt::Display) -> Self {
        Self { message: error.to_string(), next: Next::BackOff }
    }

    /// A failure that no retry can mend. The job is dead at once.
    pub fn permanent(error: impl fmt::Display) -> Self {
        Self { next: Next::Never, ..Self::new(error) }
    }

    /// Puts the job off for `delay`, at no cost in attempts.
    ///
    /// In a pool with no store that replays, it is an ordinary failure.
    pub fn retry_after(delay: Duration) -> Self {
        let message = format!("its handler asked to try again in {delay:?}");
        Self { message, next: Next::After(delay) }
    }

    /// Whether it was made by [`permanent`](Self::permanent).
    pub fn is_permanent(&self) -> bool {
        self.next == Next::Never
    }

    /// The delay that was given to [`retry_after`](Self::retry_after).
    pub fn delay(&self) -> Option<Duration> {
        match self.next {
            Next::After(delay) => Some(delay),
            Next::BackOff | Next::Never => None,
        }
    }

    /// How a job rests after this failure in attempt number `attempt`: due again later, or dead.
    pub(super) fn rest(&self, retry: Retry, attempt: u32, reason: &str) -> Rest {
        let mut rest = Rest::new(reason);
        rest.attempts = attempt;
        rest.error = Some(clipped(&self.message, LONGEST_ERROR));
        let tries_again = !self.is_permanent() && attempt < retry.attempts;
        rest.due_in = tries_again.then(|| pause(retry, attempt));
        rest
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for JobError {
    fn from(error: E) -> Self {
        let error: Box<dyn Error> = error.into();
        let causes = std::iter::successors(Some(&*error), |&error| error.source());
        Self::new(causes.take(16).map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Makes a job due after `delay`, with its count of used attempts left at `attempts`.
pub(super) fn put_off(reason: &str, attempts: u32, delay: Duration) -> Rest {
    let mut rest = Rest::new(reason);
    (rest.attempts, rest.due_in) = (attempts, Some(delay.min(LONGEST_DELAY)));
    rest
}

/// The doubled back-off, less up to half of it at random, so that failures spread out.
fn pause(retry: Retry, attempts: u32) -> Duration {
    let doubled = retry.backoff.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1)));
    doubled.min(retry.max_backoff).mul_f64(1.0 - fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_limit_and_then_the_job_is_dead() {
        let rest = |attempt| JobError::new("no").rest(Retry::default(), attempt, "");
        for (attempts, seconds) in [(1, 1), (2, 2), (3, 4), (12, 2048), (13, 3600), (19, 3600)] {
            let (pause, longest) = (rest(attempts).due_in.unwrap(), Duration::from_secs(seconds));
            assert!((longest / 2..=longest).contains(&pause), "{attempts}: {pause:?}");
        }
        assert_eq!(rest(20).due_in, None);
    }
}
