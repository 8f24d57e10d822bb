//! What a job is.

use std::any::TypeId;
use std::cell::OnceCell;
use std::error::Error;
use std::time::Duration;
use std::{fmt, io};

use brimful_core::JobId;
use brimful_core::abi::panics::contain;
use brimful_core::store::Rest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::settings::Retry;
use crate::error::Cause;
use crate::util::text::clipped;

const LARGEST_PAYLOAD: usize = 16 << 20;
const LONGEST_ERROR: usize = 2000;

/// A task that can be stored: data, whose handler is [registered](crate::Pool::register_job) apart.
///
/// A job is written as JSON, of up to 16 MiB, only when it is stored. A later version of the program
/// may be the one that reads it, so give new fields defaults.
pub trait Job: Serialize + DeserializeOwned + Send + 'static {
    /// The name that selects the handler. It is stored with the job, so keep it stable.
    const KIND: &'static str;
}

/// Why an attempt at a job failed. `?` makes one from any error; the job is then retried.
#[derive(Debug)]
pub struct JobError {
    message: String,
    permanent: bool,
}

impl JobError {
    /// A failure that is worth another attempt.
    pub fn new(error: impl fmt::Display) -> Self {
        Self { message: error.to_string(), permanent: false }
    }

    /// A failure that no retry can mend. The job is dead at once.
    pub fn permanent(error: impl fmt::Display) -> Self {
        Self { permanent: true, ..Self::new(error) }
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

/// One run of a job.
#[derive(Debug)]
pub(crate) struct Attempt {
    /// A job that was never stored gets an id only if somebody asks.
    id: OnceCell<JobId>,
    pub(crate) number: u32,
}

impl Attempt {
    #[inline]
    pub(super) fn first() -> Self {
        Self { id: OnceCell::new(), number: 1 }
    }

    pub(super) fn of(id: JobId, number: u32) -> Self {
        Self { id: id.into(), number }
    }

    pub(crate) fn id(&self) -> JobId {
        *self.id.get_or_init(new_id)
    }
}

pub(super) fn new_id() -> JobId {
    JobId::from_bytes(uuid::Uuid::now_v7().into_bytes())
}

/// How a job rests after `attempts` failures: due again after a pause, or dead.
pub(super) fn after_failure(retry: Retry, attempts: u32, reason: &str, error: &JobError) -> Rest {
    let mut rest = Rest::new(reason);
    rest.attempts = attempts;
    rest.error = Some(clipped(&error.message, LONGEST_ERROR));
    rest.due_in = (!error.permanent && attempts < retry.attempts).then(|| pause(retry, attempts));
    rest
}

/// The doubled back-off, less up to half of it at random, so that failures spread out.
fn pause(retry: Retry, attempts: u32) -> Duration {
    let doubled = retry.backoff.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1)));
    doubled.min(retry.max_backoff).mul_f64(1.0 - fastrand::f64() / 2.0)
}

/// A job whose type has been set aside.
pub(crate) trait Storable: Send {
    fn kind(&self) -> &'static str;
    fn job_type(&self) -> TypeId;
    fn encode(&self) -> Result<String, Cause>;
}

impl<J: Job> Storable for J {
    fn kind(&self) -> &'static str {
        J::KIND
    }

    fn job_type(&self) -> TypeId {
        TypeId::of::<J>()
    }

    fn encode(&self) -> Result<String, Cause> {
        let unserialisable = |why: &dyn fmt::Display| Cause::Unserialisable(why.to_string());
        let encode = || {
            let mut json = Limited(Vec::with_capacity(256));
            serde_json::to_writer(&mut json, self).map_err(|error| {
                if error.is_io() { Cause::TooLarge } else { unserialisable(&error) }
            })?;
            let json = String::from_utf8(json.0).map_err(|error| unserialisable(&error))?;
            // Some values, such as NaN, are written without complaint and can never be read.
            decode::<J>(&json).map_err(|error| unserialisable(&error))?;
            Ok(json)
        };
        contain(encode).unwrap_or_else(|panic| Err(unserialisable(&panic)))
    }
}

/// The error leaves the payload's values out: it goes to logs.
pub(super) fn decode<J: Job>(json: &str) -> Result<J, JobError> {
    serde_json::from_str(json).map_err(|error| {
        let message = error.to_string();
        let safe = message.starts_with("missing field") || !error.is_data();
        let why =
            if safe { message } else { format!("a wrong value at column {}", error.column()) };
        JobError::permanent(format!("it cannot be read back as `{}`: {why}", J::KIND))
    })
}

/// Stops a huge job as soon as it passes the limit.
struct Limited(Vec<u8>);

impl io::Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LARGEST_PAYLOAD {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_limit_and_then_the_job_is_dead() {
        let rest = |attempts| after_failure(Retry::default(), attempts, "", &JobError::new("no"));
        for (attempts, seconds) in [(1, 1), (2, 2), (3, 4), (12, 2048), (13, 3600), (19, 3600)] {
            let (pause, longest) = (rest(attempts).due_in.unwrap(), Duration::from_secs(seconds));
            assert!((longest / 2..=longest).contains(&pause), "{attempts}: {pause:?}");
        }
        assert_eq!(rest(20).due_in, None);
    }
}
