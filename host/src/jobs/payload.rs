//! A job's JSON.

use std::{fmt, io};

use brimful_core::abi::panics::contain;

use super::job::{Job, JobError};
use super::lossless;
use crate::error::Cause;

const LARGEST_PAYLOAD: usize = 16 << 20;

/// A job whose type has been set aside.
pub(crate) trait Storable: Send + Sync {
    fn kind(&self) -> &'static str;

    /// Its JSON, if that reads back as the same job.
    fn encode(&self) -> Result<String, Cause>;
}

impl<J: Job> Storable for J {
    fn kind(&self) -> &'static str {
        J::KIND
    }

    fn encode(&self) -> Result<String, Cause> {
        let unserialisable = |why: &dyn fmt::Display| Cause::Unserialisable(why.to_string());
        let encode = || {
            let mut json = Limited(Vec::with_capacity(256));
            serde_json::to_writer(&mut json, self).map_err(|error| {
                if error.is_io() { Cause::TooLarge } else { unserialisable(&error) }
            })?;
            let json = String::from_utf8(json.0).map_err(|error| unserialisable(&error))?;
            if json.contains("null") {
                lossless::check(self).map_err(|error| unserialisable(&error))?;
            }
            decode::<J>(&json).map_err(|error| unserialisable(&error))?;
            Ok(json)
        };
        contain(encode).unwrap_or_else(|panic| Err(unserialisable(&panic)))
    }
}

/// The error is worth a retry, since a newer instance may be able to read the job. It leaves the
/// payload's values out, since it goes to logs.
pub(super) fn decode<J: Job>(json: &str) -> Result<J, JobError> {
    serde_json::from_str(json).map_err(|error| {
        let message = error.to_string();
        let safe = message.starts_with("missing field") || !error.is_data();
        let why =
            if safe { message } else { format!("a wrong value at column {}", error.column()) };
        JobError::new(format!("it cannot be read back as `{}`: {why}", J::KIND))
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
