//! The one list of a pool's keys.
//!
//! To add a key, add an entry here: its doc, its type, its default, and the function in `read.rs`
//! or `value.rs` that reads it. That gives it a field in `PoolConfig` and in `Settings`, a builder
//! method, a row in `brimful check` and a place in a reload's log. If it has limits, add them to
//! `limits.rs`.
//!
//! `core_threads`, `max_threads`, `thread_name` and `policy` are not listed, because what a pool
//! runs with has another type than what is asked for. `pool.rs` has those.

/// Calls the macro `$declare` with the list.
macro_rules! pool_keys {
    ($declare:ident) => {
        $declare! {
            with_defaults {
                /// The most queued tasks, up to 16,777,216; 0 is direct hand-off. By default 1024.
                queue_capacity: usize = 1024, queue_capacity;
                /// When threads beyond `core_threads` start. By default once the queue is full.
                growth: Growth = Growth::QueueFirst, growth;
                /// How long a thread beyond `core_threads` idles before it retires. By default 60 s.
                keep_alive: Duration = Duration::from_secs(60), duration;
                /// Whether core threads also retire after `keep_alive`. By default they do not.
                retire_core_threads: bool = false, flag;
                /// Whether core threads start with the pool. By default each starts with its first
                /// task.
                prestart: bool = false, flag;
                /// A task that runs for longer is logged and counted as stuck. By default 10 minutes.
                stuck_after: Duration = Duration::from_secs(600), duration;
                /// Whether a task runs in its submitter's `tracing` span. By default it does.
                propagate_spans: bool = true, flag;
                /// Whether, with the `tokio` feature, a task runs in its submitter's runtime. By
                /// default it does.
                propagate_runtime: bool = true, flag;
                /// The labels that have a table, by name. There may be 256.
                labels: BTreeMap<String, LabelSettings> = BTreeMap::new(), labels;
                /// How stored jobs are retried.
                retry: Retry = Retry::default(), retry;
                /// How long after a crash a stored job runs again, from 100 ms to 24 h. By default
                /// 30 s.
                lease: Duration = Duration::from_secs(30), duration;
            }
            optional {
                /// How long after its submission a closure is still wanted. By default there is no
                /// limit.
                deadline: Duration, duration;
                /// A task that is queued for longer is not run. By default there is no limit.
                queue_timeout: Duration, duration;
                /// The most of one tenant's tasks that run at once. By default there is no cap.
                tenant_max_running: usize, threads;
                /// How long closing or dropping the pool waits. By default there is no limit.
                shutdown_timeout: Duration, duration;
                /// Each thread's stack in bytes, from 64 KiB to 1 GiB. By default Rust's own.
                stack_size: usize, bytes;
                /// Which jobs are stored. It must be chosen if the chain has a store that replays.
                store_jobs: StoreJobs, store_jobs;
                /// How long a job's handler may run before it is cancelled and its attempt fails. By
                /// default there is no limit.
                job_timeout: Duration, duration;
            }
        }
    };
}

pub(crate) use pool_keys;
