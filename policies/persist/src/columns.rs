//! How the contract's values are kept in columns.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use brimful_core::store::Rest;
use rusqlite::{Result, Row};

use crate::tally::Group;

/// One reading of the store's clock, in microseconds since 1970.
#[derive(Clone, Copy)]
pub(crate) struct Now(pub i64);

impl Now {
    pub(crate) fn read() -> Self {
        Self(Self(0).plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
    }

    pub(crate) fn plus(self, span: Duration) -> i64 {
        self.0.saturating_add(span.as_micros().try_into().unwrap_or(i64::MAX))
    }

    pub(crate) fn since(self, time: i64) -> Duration {
        span(time, self.0)
    }

    pub(crate) fn until(self, time: i64) -> Duration {
        span(self.0, time)
    }

    /// The `due` and `wakes` of a job that comes to rest now.
    pub(crate) fn due_and_wakes(self, rest: &Rest) -> (Option<i64>, Option<i64>) {
        let due = rest.due_in.map(|due_in| self.plus(due_in));
        (due, due.filter(|_| Group::of(rest) == Group::Delayed))
    }
}

fn span(from: i64, to: i64) -> Duration {
    Duration::from_micros(to.saturating_sub(from).try_into().unwrap_or(0))
}

/// Reads text for people. Damage to one job must not hide the others.
pub(crate) fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<Option<Cow<'a, str>>> {
    Ok(row.get_ref(column)?.as_bytes().ok().map(String::from_utf8_lossy))
}

/// A label or tenant, whose column is empty if there is none.
pub(crate) fn name(column: String) -> Option<String> {
    Some(column).filter(|name| !name.is_empty())
}

/// A label or tenant to bind as `coalesce(?, '')`.
///
/// An empty string would be bound by a pointer to no memory, and on some processors each comparison
/// with that is many times slower.
pub(crate) fn named(name: &str) -> Option<&str> {
    Some(name).filter(|name| !name.is_empty())
}

/// Reads a payload, which is empty if its bytes are no longer text.
pub(crate) fn payload(row: &Row<'_>, column: usize) -> Result<String> {
    let bytes = row.get_ref(column)?.as_bytes().unwrap_or_default();
    Ok(str::from_utf8(bytes).unwrap_or_default().to_owned())
}
