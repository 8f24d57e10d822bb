//! How a pool is set up, and what in that is probably a mistake.

use brimful_core::Storage;

use crate::config::settings::{Growth, Retry, Settings};
use crate::plugin::PolicyInfo;

/// How a pool is set up.
///
/// ```
/// # let pool = brimful::Pool::builder("example").build()?;
/// let info = pool.info();
/// println!("{} may have {} threads", info.name, info.settings.max_threads);
/// for policy in &info.policies {
///     println!("{} {} ({})", policy.name, policy.version, policy.origin);
/// }
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolInfo {
    /// The pool's name.
    pub name: String,
    /// Its effective settings.
    pub settings: Settings,
    /// Its chain, in order.
    pub policies: Vec<PolicyInfo>,
}

impl PoolInfo {
    /// Whether the chain has a policy that keeps jobs.
    pub fn has_store(&self) -> bool {
        self.policies.iter().any(|policy| policy.storage != Storage::None)
    }

    /// Whether that policy also gives them back to be run.
    pub fn replays(&self) -> bool {
        self.policies.iter().any(|policy| policy.storage == Storage::Replays)
    }

    /// The settings that are allowed but are probably mistakes, each with its remedy.
    pub fn warnings(&self) -> Vec<String> {
        let s = &self.settings;
        let (first, queue) = (s.core_threads.max(1), s.queue_capacity);
        let can_grow = s.max_threads > first;
        let hardly_grows = format!(
            "threads beyond the first {first} start only once {queue} tasks are queued; \
             lower `queue_capacity`, or set `growth = \"threads-first\"`"
        );
        let checks = [
            (can_grow && s.growth == Growth::QueueFirst && queue > 64 * first, &*hardly_grows),
            (
                !can_grow && s.growth == Growth::ThreadsFirst,
                "`growth` does nothing, as there are no extra threads; raise `max_threads`",
            ),
            (
                queue >= 1_000_000 && s.queue_timeout.is_none(),
                "a queue this long hides overload; lower `queue_capacity`, or set `queue_timeout`",
            ),
            (
                queue == 0 && s.queue_timeout.is_some(),
                "`queue_timeout` has no queue to limit; remove it, or raise `queue_capacity`",
            ),
            (
                s.prestart && s.core_threads == 0,
                "`prestart` has no core threads to start; raise `core_threads`",
            ),
            (
                s.keep_alive.is_zero() && (s.retire_core_threads || s.max_threads > s.core_threads),
                "threads retire the moment they are idle, and are costly to start; raise `keep_alive`",
            ),
            (
                s.store_jobs.is_some() && !self.has_store(),
                "`store_jobs` does nothing without a store; add one such as `persist` to `policy`",
            ),
            (
                s.retry != Retry::default() && !self.replays(),
                "`retry` does nothing without a store that replays; add one such as `persist`",
            ),
        ];
        checks.into_iter().filter(|(found, _)| *found).map(|(_, text)| text.to_owned()).collect()
    }
}
