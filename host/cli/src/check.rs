//! `brimful check`

use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Result;
use brimful::{Loader, Origin, PoolInfo, Storage};
use serde_json::{Value, json};

use crate::output::{Output, bold, table, tagged};
use crate::policies;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The TOML file
    config: PathBuf,
    /// Say whether a service that runs on this older file would take the edit, and what it changes
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments, loader: &Loader, output: Output) -> Result<ExitCode> {
    let pools = loader.check_file(&arguments.config)?;
    let mut report = json!({ "pools": pools.iter().map(as_json).collect::<Vec<_>>() });
    let Some(old) = &arguments.against else {
        output.show(&report, || pools.iter().map(as_text).collect::<Vec<_>>().join("\n"))?;
        return Ok(ExitCode::SUCCESS);
    };
    let changes = loader.check_reload(&loader.read(old)?, &loader.read(&arguments.config)?)?;
    report["changes"] = json!(changes);
    output.show(&report, || {
        let verdict = if changes.is_empty() { "It changes nothing." } else { "It changes:" };
        let lines: String = changes.iter().map(|change| format!("  {change}\n")).collect();
        let cautions: String =
            pools.iter().map(|pool| warning_lines(pool, &format!("{}: ", pool.name))).collect();
        format!("A running service would take this edit. {verdict}\n{lines}{cautions}")
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Each key that the pool has a use for, with its effective value.
fn settings(pool: &PoolInfo) -> impl Iterator<Item = (String, Value)> {
    let needs_replay =
        |key: &str| ["store_jobs", "lease"].contains(&key) || key.starts_with("retry.");
    pool.settings.entries().into_iter().filter(move |(key, _)| pool.replays() || !needs_replay(key))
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

fn warning_lines(pool: &PoolInfo, prefix: &str) -> String {
    let line = |text| tagged(AnsiColor::Yellow, "warning", &format!("{prefix}{text}\n"));
    warnings(pool).into_iter().map(line).collect()
}

fn as_json(pool: &PoolInfo) -> Value {
    let mut report: Value = settings(pool).collect();
    report["name"] = json!(pool.name);
    report["policies"] = pool.policies.iter().map(policies::as_json).collect();
    report["warnings"] = json!(warnings(pool));
    report
}

fn as_text(pool: &PoolInfo) -> String {
    let keys = settings(pool).map(|(key, value)| match value {
        Value::String(text) => [key, text],
        Value::Null if key == "stack_size" => [key, "Rust's default".into()],
        Value::Null => [key, "none".into()],
        other => [key, other.to_string()],
    });
    let chain = pool.policies.iter().map(|policy| {
        [
            policy.name.clone(),
            policy.version.clone(),
            policy.origin.to_string(),
            policy.settings.clone(),
        ]
    });
    format!(
        "{}\n{}\n{}{}",
        bold(&format!("[pools.{}]", pool.name)),
        table(["setting", "value"], keys),
        table(["policy", "version", "from", "options"], chain),
        warning_lines(pool, "")
    )
}
