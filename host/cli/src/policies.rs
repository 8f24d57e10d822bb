//! `brimful policies`

use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Result;
use brimful::{Loader, Origin, PolicyInfo};
use serde_json::{Value, json};

use crate::output::{Output, table, tagged};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A TOML file whose plugin folders to look in
    config: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments, loader: &Loader, output: Output) -> Result<ExitCode> {
    let config =
        arguments.config.as_ref().map(|path| loader.read(path)).transpose()?.unwrap_or_default();
    let found = loader.policies(&config)?;
    let report = found.iter().map(|(name, policy)| match policy {
        Ok(policy) => as_json(policy),
        Err(error) => json!({ "name": name, "error": error.to_string() }),
    });
    output.show(&report.collect::<Value>(), || {
        let rows = found.values().flatten().map(|policy| {
            let PolicyInfo { name, version, origin, description, .. } = policy.clone();
            [name, version, description, origin.to_string()]
        });
        let errors = found.values().filter_map(|policy| policy.as_ref().err());
        let errors = errors.map(|error| tagged(AnsiColor::Red, "error", &error.to_string()) + "\n");
        table(["policy", "version", "description", "from"], rows) + &errors.collect::<String>()
    })?;
    Ok(if found.values().all(Result::is_ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub(crate) fn as_json(policy: &PolicyInfo) -> Value {
    json!({
        "name": policy.name,
        "version": policy.version,
        "description": policy.description,
        "origin": match &policy.origin {
            Origin::File(path) => path.to_string_lossy(),
            _ => "linked".into(),
        },
        "final": policy.is_final,
        "storage": policy.storage,
        "options": policy.settings,
    })
}
