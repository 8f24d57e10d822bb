//! The `brimful` command.

#![forbid(unsafe_code)]

mod burst;
mod check;
mod jobs;
mod load;
mod output;
mod policies;
mod rehearsal;
mod status;

use std::path::PathBuf;
use std::process::ExitCode;

use brimful::{Loader, Pools};
use clap::{Parser, Subcommand};

use output::Output;

/// Checks, sizes and watches brimful thread pools, and looks after their stored jobs.
#[derive(Parser)]
#[command(name = "brimful", version)]
#[command(
    after_help = "Exit codes: 0 done, 1 bad config, plugin or store, no answer, or target missed, 2 bad usage."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Look for plugins here, before the config's folders (may be repeated)
    #[arg(long, global = true, value_name = "DIR")]
    plugin_dir: Vec<PathBuf>,
    /// Read the config from this table of the file, such as threads for [threads.pools.NAME]
    #[arg(long, global = true, value_name = "NAME")]
    section: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Load a config and its plugins, start nothing, and show the effective settings
    Check(check::Arguments),
    /// List the policies that can be loaded
    Policies(policies::Arguments),
    /// Hold some tasks at a gate, and show where each went
    Burst(burst::Arguments),
    /// Offer synthetic work to a pool, and compare settings
    Load(Box<load::Arguments>),
    /// Show what a running program's pools are doing
    Status(status::Arguments),
    /// Look at, retry or delete stored jobs
    #[command(subcommand)]
    Jobs(jobs::Command),
}

fn main() -> ExitCode {
    let Arguments { command, json, plugin_dir, section } = Arguments::parse();
    let loader = Pools::loader()
        .link(brimful_policy_journal::POLICY)
        .link(brimful_policy_persist::POLICY)
        .link(brimful_policy_persist_postgres::POLICY);
    let loader = plugin_dir.into_iter().fold(loader, Loader::plugin_dir);
    let loader = section.into_iter().fold(loader, Loader::section);
    let output = Output { json };
    let done = match command {
        Command::Check(arguments) => check::run(&arguments, &loader, output),
        Command::Policies(arguments) => policies::run(&arguments, &loader, output),
        Command::Burst(arguments) => burst::run(&arguments, &loader, output),
        Command::Load(arguments) => load::run(&arguments, &loader, output),
        Command::Status(arguments) => status::run(&arguments, &loader, output),
        Command::Jobs(command) => jobs::run(&command, &loader, output),
    };
    done.unwrap_or_else(|error| output.fail(&error))
}
