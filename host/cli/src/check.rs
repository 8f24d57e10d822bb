//! `brimful check`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anstyle::AnsiColor;
use anyhow::Result;
use brimful::{Config, Loader, Origin, Period, PoolInfo, Storage, StoreJobs};
use serde_json::{Value, json};

use crate::output::{Output, bold, table, tagged};
use crate::policies;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The TOML file
    config: PathBuf,
}

pub(crate) fn run(arguments: &Arguments, loader: &Loader, output: Output) -> Result<ExitCode> {
    let pools = loader.check(&Config::read(&arguments.config)?)?;
    let report = json!({ "pools": pools.iter().map(as_json).collect::<Vec<_>>() });
    output.show(&report, || pools.iter().map(as_text).collect::<Vec<_>>().join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// Each key with its effective value, as a config would spell it.
fn settings(pool: &PoolInfo) -> Vec<(&'static str, Value)> {
    let (s, time) = (&pool.settings, |time: Duration| Period(time).to_string());
    let mut keys = vec![
        ("core_threads", json!(s.core_threads)),
        ("max_threads", json!(s.max_threads)),
        ("queue_capacity", json!(s.queue_capacity)),
        ("growth", json!(s.growth.as_str())),
        ("keep_alive", json!(time(s.keep_alive))),
        ("retire_core_threads", json!(s.retire_core_threads)),
        ("prestart", json!(s.prestart)),
        ("job_timeout", json!(s.job_timeout.map(time))),
        ("queue_timeout", json!(s.queue_timeout.map(time))),
        ("shutdown_timeout", json!(s.shutdown_timeout.map(time))),
        ("thread_name", json!(s.thread_prefix)),
        ("stack_size", json!(s.stack_size)),
        ("propagate_spans", json!(s.propagate_spans)),
    ];
    if pool.replays() {
        keys.extend([
            ("store_jobs", json!(s.store_jobs.unwrap_or(StoreJobs::Overflow).as_str())),
            ("retry.attempts", json!(s.retry.attempts)),
            ("retry.backoff", json!(time(s.retry.backoff))),
            ("retry.max_backoff", json!(time(s.retry.max_backoff))),
            ("lease", json!(time(s.lease))),
        ]);
    }
    keys
}

/// This command links the stores in, and the library does not.
fn warnings(pool: &PoolInfo) -> Vec<String> {
    let linked_stores = (pool.policies.iter())
        .filter(|policy| policy.storage != Storage::None && policy.origin == Origin::Linked);
    let remedy = "put its file in one of `plugin_dirs`, unless the program links its crate";
    let no_file =
        linked_stores.map(|store| format!("`{}` has no plugin file; {remedy}", store.name));
    pool.warnings().into_iter().chain(no_file).collect()
}

fn as_json(pool: &PoolInfo) -> Value {
    let mut report: Value = settings(pool).into_iter().collect();
    report["name"] = json!(pool.name);
    report["policies"] = pool.policies.iter().map(policies::as_json).collect();
    report["warnings"] = json!(warnings(pool));
    report
}

fn as_text(pool: &PoolInfo) -> String {
    let keys = settings(pool).into_iter().map(|(key, value)| match value {
        Value::String(text) => [key.to_owned(), text],
        Value::Null if key == "stack_size" => [key.to_owned(), "Rust's default".into()],
        Value::Null => [key.to_owned(), "none".into()],
        other => [key.to_owned(), other.to_string()],
    });
    let chain = pool.policies.iter().map(|policy| {
        [
            policy.name.clone(),
            policy.version.clone(),
            policy.origin.to_string(),
            policy.settings.clone(),
        ]
    });
    let warnings =
        warnings(pool).into_iter().map(|text| tagged(AnsiColor::Yellow, "warning", &text) + "\n");
    format!(
        "{}\n{}\n{}{}",
        bold(&format!("[pools.{}]", pool.name)),
        table(["setting", "value"], keys),
        table(["policy", "version", "from", "options"], chain),
        warnings.collect::<String>()
    )
}
