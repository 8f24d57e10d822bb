//! What to tell someone who typed a key that a pool does not have.

use heck::ToSnakeCase;

use super::value::unknown_key;
use crate::error::ConfigError;

/// What the JDK, Spring and dynamic-tp call our keys.
const OTHER_NAMES: [(&str, &str); 18] = [
    ("core_pool_size", "core_threads"),
    ("core_size", "core_threads"),
    ("maximum_pool_size", "max_threads"),
    ("max_pool_size", "max_threads"),
    ("max_size", "max_threads"),
    ("queue_size", "queue_capacity"),
    ("keep_alive_time", "keep_alive"),
    ("keep_alive_seconds", "keep_alive"),
    ("allow_core_thread_time_out", "retire_core_threads"),
    ("allow_core_thread_timeout", "retire_core_threads"),
    ("pre_start_all_core_threads", "prestart"),
    ("prestart_all_core_threads", "prestart"),
    ("rejected_execution_handler", "policy"),
    ("rejected_handler_type", "policy"),
    ("thread_name_prefix", "thread_name"),
    ("await_termination_seconds", "shutdown_timeout"),
    ("await_termination_period", "shutdown_timeout"),
    ("run_timeout", "stuck_after"),
];

/// Their keys that have no counterpart here.
const NO_COUNTERPART: [(&str, &str); 5] = [
    ("queue_type", "there is one kind of queue; for direct hand-off, set `queue_capacity = 0`"),
    (
        "executor_type",
        "there is one kind of pool; for an eager one, set `growth = \"threads-first\"`",
    ),
    ("thread_pool_name", "a pool is named by its table, as in [pools.orders]"),
    (
        "wait_for_tasks_to_complete_on_shutdown",
        "closing always waits, for up to `shutdown_timeout`",
    ),
    ("task_wrapper_names", "tasks take their submitter's `tracing` span along without it"),
];

pub(super) fn unknown_pool_key(typed: &str, known: &[&str]) -> ConfigError {
    let key = typed.to_snake_case();
    let look_up = |table: &[(&str, &'static str)]| {
        table.iter().find(|(theirs, _)| *theirs == key).map(|(_, ours)| *ours)
    };
    match look_up(&NO_COUNTERPART) {
        Some(why) => ConfigError::new(format!("there is no such key, so remove it: {why}")),
        None => unknown_key(look_up(&OTHER_NAMES).unwrap_or(&key), known.iter().copied()),
    }
}
