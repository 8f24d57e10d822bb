//! From a file's values to a [`Config`]. A bad key is left at its default, and reading goes on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::hints::unknown_pool_key;
use super::keys::pool_keys;
use super::limits::UNBOUNDED;
use super::settings::{Growth, LabelSettings, Retry, StoreJobs};
use super::value::{
    Read, bytes, choice, count, duration, each_key, flag, list, spelling, text, threads,
    unknown_key,
};
use super::{Config, PolicyConfig, PoolConfig};
use crate::error::ConfigError;

const TOP_KEYS: [&str; 5] =
    ["pools", "plugin_dirs", "linked_fallback", "allow_shared_plugin_dirs", "status_socket"];

macro_rules! declare_reader {
    (
        with_defaults { $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $read:ident;)* }
        optional { $($(#[$optional_doc:meta])* $optional:ident: $inner:ty, $read_inner:ident;)* }
    ) => {
        const POOL_KEYS: &[&str] = &[
            "core_threads", "max_threads", "policy", "thread_name",
            $(stringify!($key),)* $(stringify!($optional),)*
        ];

        fn pool_key(pool: &mut PoolConfig, key: &str, value: &Value) -> Read<()> {
            match key {
                _ if value.is_null() && POOL_KEYS.contains(&key) => {}
                "core_threads" => pool.core_threads = Some(threads(value)?),
                "max_threads" => pool.max_threads = Some(threads(value)?),
                "policy" => pool.policy = list(value, policy)?,
                "thread_name" => pool.thread_name = Some(text(value)?),
                $(stringify!($key) => pool.$key = $read(value)?,)*
                $(stringify!($optional) => pool.$optional = Some($read_inner(value)?),)*
                _ if TOP_KEYS.contains(&key) => {
                    return Err(ConfigError::new("this is not a pool's key; move it above the first table"));
                }
                _ => return Err(unknown_pool_key(key, POOL_KEYS)),
            }
            Ok(())
        }
    };
}

pool_keys!(declare_reader);

pub(super) fn config(top: &Value, config: &mut Config) -> Read<()> {
    each_key(top, |key, value| {
        match key {
            "pools" => pools(value, &mut config.pools)?,
            "plugin_dirs" => config.plugin_dirs = list(value, path)?,
            "linked_fallback" => config.linked_fallback = flag(value)?,
            "allow_shared_plugin_dirs" => config.allow_shared_plugin_dirs = flag(value)?,
            "status_socket" => config.status_socket = Some(path(value)?),
            _ if POOL_KEYS.contains(&key) => return Err(outside_a_pool()),
            _ if value.get("pools").is_some() => {
                return Err(ConfigError::new(
                    "this section has pools; to read it, name it with `--section` or `Loader::section`",
                ));
            }
            _ => return Err(unknown_key(key, TOP_KEYS)),
        }
        Ok(())
    })
}

fn pools(tables: &Value, pools: &mut BTreeMap<String, PoolConfig>) -> Read<()> {
    if !tables.is_object() {
        return Err(outside_a_pool());
    }
    each_key(tables, |name, keys| {
        if !keys.is_object() && !keys.is_null() {
            return Err(outside_a_pool());
        }
        let pool = pools.entry(name.to_owned()).or_default();
        each_key(keys, |key, value| pool_key(pool, key, value))
    })
}

fn outside_a_pool() -> ConfigError {
    ConfigError::new("a pool's keys go in a table with its name, such as [pools.orders]")
}

fn path(value: &Value) -> Read<PathBuf> {
    text(value).map(PathBuf::from)
}

fn growth(value: &Value) -> Read<Growth> {
    choice(value, [Growth::QueueFirst, Growth::ThreadsFirst], Growth::as_str)
}

fn store_jobs(value: &Value) -> Read<StoreJobs> {
    choice(value, [StoreJobs::Overflow, StoreJobs::All], StoreJobs::as_str)
}

fn labels(tables: &Value) -> Read<BTreeMap<String, LabelSettings>> {
    let mut labels = BTreeMap::<String, LabelSettings>::new();
    each_key(tables, |name, keys| {
        let label = labels.entry(name.to_owned()).or_default();
        each_key(keys, |key, value| {
            match key {
                "weight" => label.weight = count(value)?,
                "max_running" => label.max_running = Some(threads(value)?),
                "deadline" => label.deadline = Some(duration(value)?),
                _ => return Err(unknown_key(key, ["weight", "max_running", "deadline"])),
            }
            Ok(())
        })
    })?;
    Ok(labels)
}

fn retry(keys: &Value) -> Read<Retry> {
    let mut retry = Retry::default();
    each_key(keys, |key, value| {
        match key {
            "attempts" => retry.attempts = count(value)?,
            "backoff" => retry.backoff = duration(value)?,
            "max_backoff" => retry.max_backoff = duration(value)?,
            _ => return Err(unknown_key(key, ["attempts", "backoff", "max_backoff"])),
        }
        Ok(())
    })?;
    Ok(retry)
}

fn queue_capacity(value: &Value) -> Read<usize> {
    let no_limit = ["-", "inf", "+inf", "unbounded", "unlimited", "none", "max", "integer.max"];
    let typed = spelling(value).to_lowercase();
    if no_limit.iter().any(|start| typed.starts_with(start)) {
        return Err(ConfigError::new(UNBOUNDED));
    }
    count(value)
}

fn policy(value: &Value) -> Read<PolicyConfig> {
    let mut options = value.as_object().cloned().unwrap_or_default();
    match options.remove("name").as_ref().unwrap_or(value) {
        Value::String(name) => Ok(PolicyConfig::with_options(name, options)),
        _ => Err(ConfigError::new(
            r#"a policy is a name, or a table with one, such as { name = "block", timeout = "1s" }"#,
        )),
    }
}
