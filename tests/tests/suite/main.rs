//! The integration tests. Policies come from real plugin files.

mod abi;
mod admission;
mod asynchronous;
mod cli;
mod cli_jobs;
mod cli_load;
mod config;
mod examples;
mod handles;
mod jdk;
mod jobs;
mod loading;
mod messages;
mod model;
mod panics;
mod plugins;
mod policies;
mod reload;
mod shutdown;
mod soak;
mod spans_and_logs;
mod stats;
mod support;
mod threads;
mod waiting;
