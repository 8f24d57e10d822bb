//! The keys of a config file.

use heck::ToSnakeCase;
use serde_json::{Map, Value};

use super::pool::UNBOUNDED;
use super::value::{
    bytes, choice, count, duration, flag, list, spelling, table, text, unknown_key,
};
use super::{Config, PolicyConfig, PoolConfig};
use crate::config::settings::{Growth, LabelSettings, Retry, StoreJobs};
use crate::error::ConfigError;

const TOP_KEYS: [&str; 4] = ["pools", "plugin_dirs", "linked_fallback", "allow_shared_plugin_dirs"];

const POOL_KEYS: [&str; 22] = [
    "core_threads",
    "max_threads",
    "queue_capacity",
    "policy",
    "keep_alive",
    "retire_core_threads",
    "prestart",
    "growth",
    "queue_timeout",
    "thread_name",
    "stack_size",
    "shutdown_timeout",
    "propagate_spans",
    "deadline",
    "tenant_max_running",
    "labels",
    "stuck_after",
    "propagate_runtime",
    "store_jobs",
    "retry",
    "job_timeout",
    "lease",
];

/// What the JDK and Spring call our keys, for the error's remedy.
const JAVA_KEYS: [(&str, &str); 11] = [
    ("core_pool_size", "core_threads"),
    ("core_size", "core_threads"),
    ("maximum_pool_size", "max_threads"),
    ("max_pool_size", "max_threads"),
    ("max_size", "max_threads"),
    ("keep_alive_time", "keep_alive"),
    ("keep_alive_seconds", "keep_alive"),
    ("allow_core_thread_time_out", "retire_core_threads"),
    ("rejected_execution_handler", "policy"),
    ("thread_name_prefix", "thread_name"),
    ("await_termination_seconds", "shutdown_timeout"),
];

pub(super) fn config(top: Map<String, Value>, config: &mut Config) -> Result<(), ConfigError> {
    for (key, value) in &top {
        let here = |error: ConfigError| error.under(key);
        match key.as_str() {
            "plugin_dirs" => config.plugin_dirs = list(key, value, |dir| Ok(text(dir)?.into()))?,
            "linked_fallback" => config.linked_fallback = flag(value).map_err(here)?,
            "allow_shared_plugin_dirs" => {
                config.allow_shared_plugin_dirs = flag(value).map_err(here)?;
            }
            "pools" => {
                for (name, keys) in table(value).map_err(|_| here(outside_a_pool()))? {
                    let pool = pool(keys).map_err(|error| here(error.under(name)))?;
                    config.pools.insert(name.clone(), pool);
                }
            }
            _ if POOL_KEYS.contains(&key.as_str()) => return Err(here(outside_a_pool())),
            _ => return Err(here(unknown_key(key, TOP_KEYS))),
        }
    }
    Ok(())
}

fn outside_a_pool() -> ConfigError {
    ConfigError::new("a pool's keys go in a table with its name, such as [pools.orders]")
}

fn pool(keys: &Value) -> Result<PoolConfig, ConfigError> {
    let mut pool = PoolConfig::default();
    for (key, value) in table(keys).map_err(|_| outside_a_pool())? {
        if key == "policy" {
            pool.policy = list(key, value, policy)?;
        } else {
            pool_key(&mut pool, key, value).map_err(|error| error.under(key))?;
        }
    }
    Ok(pool)
}

fn pool_key(pool: &mut PoolConfig, key: &str, value: &Value) -> Result<(), ConfigError> {
    match key {
        "core_threads" => pool.core_threads = Some(count(value)?),
        "max_threads" => pool.max_threads = Some(count(value)?),
        "queue_capacity" => pool.queue_capacity = queue_capacity(value)?,
        "keep_alive" => pool.keep_alive = duration(value)?,
        "retire_core_threads" => pool.retire_core_threads = flag(value)?,
        "prestart" => pool.prestart = flag(value)?,
        "growth" => {
            pool.growth =
                choice(value, [Growth::QueueFirst, Growth::ThreadsFirst], Growth::as_str)?;
        }
        "queue_timeout" => pool.queue_timeout = Some(duration(value)?),
        "thread_name" => pool.thread_name = Some(text(value)?),
        "stack_size" => pool.stack_size = Some(bytes(value)?),
        "shutdown_timeout" => pool.shutdown_timeout = Some(duration(value)?),
        "propagate_spans" => pool.propagate_spans = flag(value)?,
        "propagate_runtime" => pool.propagate_runtime = flag(value)?,
        "deadline" => pool.deadline = Some(duration(value)?),
        "tenant_max_running" => pool.tenant_max_running = Some(count(value)?),
        "stuck_after" => pool.stuck_after = duration(value)?,
        "labels" => {
            for (name, keys) in table(value)? {
                pool.labels.insert(name.clone(), label(keys).map_err(|error| error.under(name))?);
            }
        }
        "store_jobs" => {
            let modes = [StoreJobs::Overflow, StoreJobs::All];
            pool.store_jobs = Some(choice(value, modes, StoreJobs::as_str)?);
        }
        "retry" => {
            for (key, value) in table(value)? {
                retry_key(&mut pool.retry, key, value).map_err(|error| error.under(key))?;
            }
        }
        "job_timeout" => pool.job_timeout = Some(duration(value)?),
        "lease" => pool.lease = duration(value)?,
        _ if TOP_KEYS.contains(&key) => {
            return Err(ConfigError::new(
                "this is not a pool's key; move it above the first table",
            ));
        }
        _ => {
            let key = key.to_snake_case();
            let ours = JAVA_KEYS.iter().find(|(java, _)| *java == key).map(|(_, ours)| *ours);
            return Err(unknown_key(ours.unwrap_or(&key), POOL_KEYS));
        }
    }
    Ok(())
}

fn label(keys: &Value) -> Result<LabelSettings, ConfigError> {
    let mut label = LabelSettings::default();
    for (key, value) in table(keys)? {
        let read = match key.as_str() {
            "weight" => count(value).map(|weight| label.weight(weight)),
            "max_running" => count(value).map(|cap| label.max_running(cap)),
            "deadline" => duration(value).map(|deadline| label.deadline(deadline)),
            _ => Err(unknown_key(key, ["weight", "max_running", "deadline"])),
        };
        label = read.map_err(|error| error.under(key))?;
    }
    Ok(label)
}

fn retry_key(retry: &mut Retry, key: &str, value: &Value) -> Result<(), ConfigError> {
    match key {
        "attempts" => retry.attempts = count(value)?,
        "backoff" => retry.backoff = duration(value)?,
        "max_backoff" => retry.max_backoff = duration(value)?,
        _ => return Err(unknown_key(key, ["attempts", "backoff", "max_backoff"])),
    }
    Ok(())
}

fn queue_capacity(value: &Value) -> Result<usize, ConfigError> {
    let no_limit = ["-", "inf", "+inf", "unbounded", "unlimited", "none", "max", "integer.max"];
    let typed = spelling(value).to_lowercase();
    if no_limit.iter().any(|start| typed.starts_with(start)) {
        return Err(ConfigError::new(UNBOUNDED));
    }
    count(value)
}

fn policy(value: &Value) -> Result<PolicyConfig, ConfigError> {
    let mut options = value.as_object().cloned().unwrap_or_default();
    match options.remove("name").as_ref().unwrap_or(value) {
        Value::String(name) => Ok(PolicyConfig::with_options(name, options)),
        _ => Err(ConfigError::new(
            r#"a policy is a name, or a table with one, such as { name = "block", timeout = "1s" }"#,
        )),
    }
}
