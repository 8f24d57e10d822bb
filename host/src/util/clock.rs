//! Time as one integer, which fits in an atomic and in a queue's entry.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::sync::REAL_TIME;

/// A length of time in nanoseconds, or a moment as the nanoseconds since this process first asked.
pub(crate) type Nanos = u64;

/// The moment that does not come. It is later than every other.
pub(crate) const NEVER: Nanos = Nanos::MAX;
pub(crate) const MICROSECOND: Nanos = 1_000;
pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1_000_000_000;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// For the model checker it stands still, since every run of a model must take the same steps.
#[inline]
pub(crate) fn now() -> Nanos {
    if REAL_TIME { nanos(EPOCH.elapsed()) } else { 1 }
}

/// A time that is too long to count, of over 500 years, becomes [`NEVER`].
#[inline]
pub(crate) fn nanos(time: Duration) -> Nanos {
    time.as_secs().saturating_mul(SECOND).saturating_add(time.subsec_nanos().into())
}

pub(crate) fn from_instant(moment: Instant) -> Nanos {
    nanos(moment.saturating_duration_since(*EPOCH))
}

/// Gives `None` for [`NEVER`].
pub(crate) fn to_instant(moment: Nanos) -> Option<Instant> {
    EPOCH.checked_add(Duration::from_nanos(moment)).filter(|_| moment != NEVER)
}

/// Whether `moment` has come. It reads no clock for [`NEVER`].
#[inline]
pub(crate) fn has_passed(moment: Nanos) -> bool {
    moment != NEVER && now() >= moment
}
