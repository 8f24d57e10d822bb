//! What crosses the boundary as JSON.
//!
//! Both sides ignore fields that they do not know, and a field added after 1.0 has a default. A
//! request that a plugin does not know is answered as unsupported.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Setup;
use crate::store::{Access, Batch, JobId, Query, Storage};

/// A policy's TOML table, less `name`.
pub type Options = serde_json::Map<String, serde_json::Value>;

/// What a plugin says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// The name given to `export_policy!`.
    pub name: String,
    /// The crate's version.
    pub version: String,
    /// The crate's description.
    pub description: String,
    /// Whether the plugin was built with `panic = "unwind"`.
    pub unwinds: bool,
    /// `RejectionPolicy::FINAL`.
    pub is_final: bool,
    /// `RejectionPolicy::STORAGE`.
    pub storage: Storage,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Creation<'a> {
    pub options: Cow<'a, Options>,
    pub setup: Cow<'a, Setup>,
    /// A 1.0 host does not say so, and would take `Verdict::Forward` for `Verdict::Next`.
    #[serde(default)]
    pub host_can_forward: bool,
}

/// Each request is answered with a `Result` whose error is a `StoreError`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a request lives on the stack for one call")]
pub(super) enum Request<'a> {
    Settings,
    ForwardsTo,
    Open(Access),
    Close,
    Abilities,
    Store { timeout: Duration, operation: Operation<'a> },
}

/// One method of `Store`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Operation<'a> {
    Exchange(Cow<'a, Batch>),
    Gauge,
    Summary,
    List(Cow<'a, Query>),
    Show(JobId),
    Retry(Cow<'a, [JobId]>),
    Delete(Cow<'a, [JobId]>),
}

/// Encodes a message that holds no path and no map with keys other than text.
pub(super) fn encode(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("plain data always serialises")
}
