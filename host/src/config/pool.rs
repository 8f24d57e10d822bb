//! One pool as it is asked for, and the one check that turns that into settings.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::time::Duration;

use super::policy::PolicyConfig;
use crate::config::settings::{Growth, LabelSettings, Retry, Settings, StoreJobs};
use crate::error::ConfigError;
use crate::util::text::{NAME_RULE, is_name};

const MOST_THREADS: usize = 32_768;
const LONGEST_QUEUE: usize = 1 << 24;
const LONGEST_CHAIN: usize = 32;
const MOST_LABELS: usize = 256;
const YEAR: Duration = Duration::from_secs(366 * 86_400);

pub(super) const UNBOUNDED: &str = "there is no unbounded queue, as it only hides overload; \
    use 0 to 16777216, and a `policy` such as \"block\" for what does not fit";

/// One `[pools.NAME]` table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolConfig {
    /// How many threads start before anything is queued; may be 0. By default the number of cores,
    /// or `max_threads` if that is less.
    pub core_threads: Option<usize>,
    /// The most threads, from 1 to 32,768. By default `core_threads`, and at least 1.
    pub max_threads: Option<usize>,
    /// The most queued tasks, up to 16,777,216; 0 is direct hand-off. By default 1024.
    pub queue_capacity: usize,
    /// Who decides about a task that does not fit: up to 32 policies, in order. By default `abort`.
    pub policy: Vec<PolicyConfig>,
    /// How long a thread beyond `core_threads` idles before it retires. By default 60 s.
    pub keep_alive: Duration,
    /// Whether core threads also retire after `keep_alive`. By default they do not.
    pub retire_core_threads: bool,
    /// Whether core threads start with the pool. By default each starts with its first task.
    pub prestart: bool,
    /// When threads beyond `core_threads` start. By default once the queue is full.
    pub growth: Growth,
    /// A task that is queued for longer is not run. By default there is no limit.
    pub queue_timeout: Option<Duration>,
    /// `orders` and `orders-` both give `orders-1`, `orders-2`. By default the pool's name.
    pub thread_name: Option<String>,
    /// Each thread's stack, from 64 KiB to 1 GiB. By default Rust's own.
    pub stack_size: Option<usize>,
    /// How long closing or dropping the pool waits. By default there is no limit.
    pub shutdown_timeout: Option<Duration>,
    /// Whether a task runs in its submitter's `tracing` span. By default it does.
    pub propagate_spans: bool,
    /// How long after its submission a closure is still wanted. By default there is no limit.
    pub deadline: Option<Duration>,
    /// The most of one tenant's tasks that run at once. By default there is no cap.
    pub tenant_max_running: Option<usize>,
    /// The labels that have a table, by name. There may be 256.
    pub labels: BTreeMap<String, LabelSettings>,
    /// A task that runs for longer is logged and counted as stuck. By default 10 minutes.
    pub stuck_after: Duration,
    /// Whether, with the `tokio` feature, a task runs in its submitter's runtime. By default it does.
    pub propagate_runtime: bool,
    /// Which jobs are stored. It must be chosen if the chain has a store that replays.
    pub store_jobs: Option<StoreJobs>,
    /// How stored jobs are retried.
    pub retry: Retry,
    /// How long after a crash a stored job runs again, from 100 ms to 24 h. By default 30 s.
    pub lease: Duration,
    /// How long a job's handler may run before it is cancelled and its attempt fails.
    pub job_timeout: Option<Duration>,
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self {
            core_threads: None,
            max_threads: None,
            queue_capacity: 1024,
            policy: vec!["abort".into()],
            keep_alive: Duration::from_secs(60),
            retire_core_threads: false,
            prestart: false,
            growth: Growth::QueueFirst,
            queue_timeout: None,
            thread_name: None,
            stack_size: None,
            shutdown_timeout: None,
            propagate_spans: true,
            deadline: None,
            tenant_max_running: None,
            labels: BTreeMap::new(),
            stuck_after: Duration::from_secs(600),
            propagate_runtime: true,
            store_jobs: None,
            retry: Retry::default(),
            lease: Duration::from_secs(30),
            job_timeout: None,
        }
    }
}

impl PoolConfig {
    /// Fills in the defaults and checks the limits. An error's key is within the pool's table.
    pub(crate) fn settings(&self, name: &str) -> Result<Settings, ConfigError> {
        check_name(name)?;
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let core_threads = (self.core_threads)
            .unwrap_or_else(|| cores().min(self.max_threads.unwrap_or(MOST_THREADS)));
        let max_threads = self.max_threads.unwrap_or(core_threads.max(1));
        self.check(core_threads, max_threads)?;

        let mut thread_prefix = self.thread_name.as_deref().unwrap_or(name).to_owned();
        check_name(&thread_prefix).map_err(|error| error.under("thread_name"))?;
        if thread_prefix.ends_with(char::is_alphanumeric) {
            thread_prefix.push('-');
        }
        Ok(Settings {
            core_threads,
            max_threads,
            queue_capacity: self.queue_capacity,
            keep_alive: self.keep_alive,
            retire_core_threads: self.retire_core_threads,
            prestart: self.prestart,
            growth: self.growth,
            queue_timeout: self.queue_timeout,
            thread_prefix,
            stack_size: self.stack_size,
            shutdown_timeout: self.shutdown_timeout,
            propagate_spans: self.propagate_spans,
            deadline: self.deadline,
            tenant_max_running: self.tenant_max_running,
            labels: self.labels.clone(),
            stuck_after: self.stuck_after,
            propagate_runtime: self.propagate_runtime,
            store_jobs: self.store_jobs,
            retry: self.retry,
            lease: self.lease,
            job_timeout: self.job_timeout,
        })
    }

    fn check(&self, core: usize, max: usize) -> Result<(), ConfigError> {
        let require = |holds: bool, key: &str, message: &str| {
            if holds { Ok(()) } else { Err(ConfigError::at(key, message)) }
        };
        let Retry { attempts, backoff, max_backoff } = self.retry;
        let stack_fits = |bytes| (64 << 10..=1 << 30).contains(&bytes);
        let leases = Duration::from_millis(100)..=Duration::from_secs(86_400);

        require(core <= MOST_THREADS, "core_threads", "this must be from 0 to 32768")?;
        require((1..=MOST_THREADS).contains(&max), "max_threads", "this must be from 1 to 32768")?;
        require(
            core <= max,
            "core_threads",
            &format!("{core} is above `max_threads` ({max}); lower it, or raise `max_threads`"),
        )?;
        require(self.queue_capacity <= LONGEST_QUEUE, "queue_capacity", UNBOUNDED)?;
        require(
            (1..=LONGEST_CHAIN).contains(&self.policy.len()),
            "policy",
            "a chain must have from 1 to 32 policies",
        )?;
        require(
            self.queue_timeout != Some(Duration::ZERO),
            "queue_timeout",
            "at zero no task would run; raise it, or remove it for no limit",
        )?;
        let check_cap = |key: &str, cap: Option<usize>| {
            let message = format!(
                "this must be from 1 to `max_threads` ({max}); correct it, or remove it for no cap"
            );
            require(cap.is_none_or(|cap| (1..=max).contains(&cap)), key, &message)
        };
        let check_deadline = |deadline| {
            require(
                deadline != Some(Duration::ZERO),
                "deadline",
                "at zero no task would run; raise it, or remove it for no limit",
            )
        };
        check_cap("tenant_max_running", self.tenant_max_running)?;
        check_deadline(self.deadline)?;
        require(
            !self.stuck_after.is_zero(),
            "stuck_after",
            "at zero every task would be stuck; raise it",
        )?;
        require(
            self.labels.len() <= MOST_LABELS,
            "labels",
            "a pool may have 256 label tables; for more than that, use tenants",
        )?;
        for (name, label) in &self.labels {
            check_name(name)
                .and_then(|()| {
                    require(
                        (1..=10_000).contains(&label.weight),
                        "weight",
                        "this must be from 1 to 10000",
                    )
                })
                .and_then(|()| check_cap("max_running", label.max_running))
                .and_then(|()| check_deadline(label.deadline))
                .map_err(|error| error.under(name).under("labels"))?;
        }
        require(
            self.stack_size.is_none_or(stack_fits),
            "stack_size",
            "this must be from \"64KiB\" to \"1GiB\"",
        )?;
        require(
            attempts > 0,
            "retry.attempts",
            "this counts the first try, so it must be 1 or more",
        )?;
        require(max_backoff <= YEAR, "retry.max_backoff", "this must be a year at most")?;
        require(
            backoff <= max_backoff,
            "retry.backoff",
            "this is above `max_backoff` (by default \"1h\"); lower it, or raise `max_backoff`",
        )?;
        require(
            self.job_timeout != Some(Duration::ZERO),
            "job_timeout",
            "this would fail every job; remove it for no limit",
        )?;
        require(leases.contains(&self.lease), "lease", "this must be from \"100ms\" to \"24h\"")
    }
}

fn check_name(name: &str) -> Result<(), ConfigError> {
    is_name(name).then_some(()).ok_or_else(|| ConfigError::new(format!("a name {NAME_RULE}")))
}
