//! What a pool's settings may be. Files, the builder, reloads and resizes all pass this check.

use std::time::Duration;

use super::pool::PoolConfig;
use super::settings::{Retry, Settings};
use crate::error::{ConfigError, Errors};
use crate::util::text::{NAME_RULE, is_name};

pub(super) const MOST_THREADS: usize = 32_768;
const LONGEST_QUEUE: usize = 1 << 24;
pub(crate) const LONGEST_CHAIN: usize = 32;
const MOST_LABELS: usize = 256;
const DAY: Duration = Duration::from_secs(86_400);

pub(super) const UNBOUNDED: &str = "there is no unbounded queue, as it only hides overload; \
    use 0 to 16777216, and a `policy` such as \"block\" for what does not fit";

/// Gives every fault, each with its key within the pool's table.
pub(super) fn check(
    name: &str,
    config: &PoolConfig,
    settings: &Settings,
) -> Result<(), ConfigError> {
    let mut check = Check { settings, errors: Errors::default() };
    if !is_name(name) {
        check.errors.add(ConfigError::new(format!("a name {NAME_RULE}")));
    }
    config.thread_name.as_deref().inspect(|name| check.name("thread_name", name));
    let links = config.policy.len();
    check.require(
        (1..=LONGEST_CHAIN).contains(&links),
        "policy",
        "a chain must have from 1 to 32 policies",
    );
    check.sizes();
    check.sharing();
    check.jobs();
    check.errors.into_result()
}

struct Check<'a> {
    settings: &'a Settings,
    errors: Errors,
}

impl Check<'_> {
    fn sizes(&mut self) {
        let Settings { core_threads: core, max_threads: max, queue_capacity, stack_size, .. } =
            *self.settings;
        self.require(core <= MOST_THREADS, "core_threads", "this must be from 0 to 32768");
        if core <= MOST_THREADS || core != max {
            self.require(
                (1..=MOST_THREADS).contains(&max),
                "max_threads",
                "this must be from 1 to 32768",
            );
        }
        let above =
            format!("{core} is above `max_threads` ({max}); lower it, or raise `max_threads`");
        self.require(core <= max || max == 0, "core_threads", &above);
        self.require(queue_capacity <= LONGEST_QUEUE, "queue_capacity", UNBOUNDED);
        let stack_fits = stack_size.is_none_or(|bytes| (64 << 10..=1 << 30).contains(&bytes));
        self.require(stack_fits, "stack_size", "this must be from \"64KiB\" to \"1GiB\"");
    }

    fn sharing(&mut self) {
        let Settings { queue_timeout, deadline, tenant_max_running, stuck_after, labels, .. } =
            self.settings;
        self.time_limit("queue_timeout", *queue_timeout);
        self.time_limit("deadline", *deadline);
        self.cap("tenant_max_running", *tenant_max_running);
        self.require(
            !stuck_after.is_zero(),
            "stuck_after",
            "at zero every task would be stuck; raise it",
        );
        let too_many = "a pool may have 256 label tables; for more than that, use tenants";
        self.require(labels.len() <= MOST_LABELS, "labels", too_many);
        for (name, label) in labels {
            let table = format!("labels.{name}");
            self.name(&table, name);
            let weighs = (1..=10_000).contains(&label.weight);
            self.require(weighs, &format!("{table}.weight"), "this must be from 1 to 10000");
            self.cap(&format!("{table}.max_running"), label.max_running);
            self.time_limit(&format!("{table}.deadline"), label.deadline);
        }
    }

    fn jobs(&mut self) {
        let Retry { attempts, backoff, max_backoff } = self.settings.retry;
        self.require(
            attempts > 0,
            "retry.attempts",
            "this counts the first try, so it must be 1 or more",
        );
        self.require(max_backoff <= 366 * DAY, "retry.max_backoff", "this must be a year at most");
        let above =
            "this is above `max_backoff` (by default \"1h\"); lower it, or raise `max_backoff`";
        self.require(backoff <= max_backoff, "retry.backoff", above);
        let lasts = (Duration::from_millis(100)..=DAY).contains(&self.settings.lease);
        self.require(lasts, "lease", "this must be from \"100ms\" to \"24h\"");
        self.time_limit("job_timeout", self.settings.job_timeout);
    }

    fn name(&mut self, key: &str, name: &str) {
        self.require(is_name(name), key, &format!("a name {NAME_RULE}"));
    }

    fn cap(&mut self, key: &str, cap: Option<usize>) {
        let max = self.settings.max_threads;
        let message = format!(
            "this must be from 1 to `max_threads` ({max}); correct it, or remove it for no cap"
        );
        self.require(cap.is_none_or(|cap| (1..=max).contains(&cap)), key, &message);
    }

    fn time_limit(&mut self, key: &str, limit: Option<Duration>) {
        let message = "at zero no task would run; raise it, or remove it for no limit";
        self.require(limit != Some(Duration::ZERO), key, message);
    }

    fn require(&mut self, holds: bool, key: &str, message: &str) {
        if !holds {
            self.errors.add(ConfigError::at(key, message));
        }
    }
}
