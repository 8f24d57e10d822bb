//! One link of a pool's chain, as it is asked for.

use std::{fmt, sync::Arc};

use brimful_core::abi::client::Instance;
use brimful_core::abi::message::Options;
use brimful_core::{RejectionPolicy, Storage};
use heck::ToKebabCase;

use super::secrets::Secrets;
use crate::error::ConfigError;

/// A policy: a name with options, or a ready value.
///
/// ```
/// let policy = brimful::PolicyConfig::named("block").option("timeout", "50ms");
/// ```
#[derive(Clone, PartialEq)]
pub struct PolicyConfig {
    pub(crate) source: PolicySource,
    pub(crate) options: Options,
    pub(crate) secrets: Secrets,
}

#[derive(Clone, PartialEq)]
pub(crate) enum PolicySource {
    Named(String),
    Value(PolicyValue),
}

/// A policy that the program made itself.
#[derive(Clone)]
pub(crate) struct PolicyValue {
    pub(crate) type_name: &'static str,
    pub(crate) is_final: bool,
    pub(crate) storage: Storage,
    pub(crate) instance: Arc<Instance>,
}

impl PartialEq for PolicyValue {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.instance, &other.instance)
    }
}

impl PolicyConfig {
    /// The policy to load under this name. `caller-runs` may also be typed `caller_runs` or
    /// `CallerRunsPolicy`.
    pub fn named(name: &str) -> Self {
        Self::with_options(name, Options::new())
    }

    /// A policy that needs no loading.
    pub fn value<P: RejectionPolicy>(policy: P) -> Self {
        let custom = PolicyValue {
            type_name: std::any::type_name::<P>(),
            is_final: P::FINAL,
            storage: P::STORAGE,
            instance: Arc::new(Instance::from_value(policy)),
        };
        Self {
            source: PolicySource::Value(custom),
            options: Options::new(),
            secrets: Secrets::default(),
        }
    }

    /// Sets one option of a named policy, to what its TOML value would be.
    #[must_use]
    pub fn option(mut self, key: &str, value: impl Into<serde_json::Value>) -> Self {
        self.options.insert(key.to_owned(), value.into());
        self
    }

    /// The policy's name in its usual spelling, or the value's type.
    pub fn name(&self) -> String {
        match &self.source {
            PolicySource::Named(typed) => canonical_name(typed).unwrap_or_else(|_| "?".into()),
            PolicySource::Value(custom) => custom.type_name.to_owned(),
        }
    }

    pub(super) fn with_options(name: &str, options: Options) -> Self {
        Self { source: PolicySource::Named(name.to_owned()), options, secrets: Secrets::default() }
    }
}

impl From<&str> for PolicyConfig {
    fn from(name: &str) -> Self {
        Self::named(name)
    }
}

/// Shows the options' keys only: their values may be secrets.
impl fmt::Debug for PolicyConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.options.keys().collect();
        f.debug_struct("PolicyConfig").field("name", &self.name()).field("options", &keys).finish()
    }
}

/// The one spelling of a policy's name, which is safe to make a file name of.
pub(crate) fn canonical_name(typed: &str) -> Result<String, ConfigError> {
    let name = typed.trim();
    let name = name.strip_prefix("java.util.concurrent.").unwrap_or(name);
    let name = (name.strip_prefix("ThreadPoolExecutor"))
        .and_then(|nested| nested.strip_prefix(['.', '$']))
        .unwrap_or(name);
    if name.contains(['/', '\\', '.']) {
        // It is not quoted, as it may be a URL with a password.
        return Err(ConfigError::new(
            "this is a path; give the policy's name alone, and list its folder in `plugin_dirs`",
        ));
    }
    let name = name.strip_suffix("Policy").unwrap_or(name);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_ ".contains(c);
    let canonical = name.to_kebab_case();
    if !name.chars().all(is_plain) || !(1..=100).contains(&canonical.len()) {
        return Err(ConfigError::new(
            "a policy's name is up to 100 letters, digits and hyphens; for a chain, write a list",
        ));
    }
    Ok(canonical)
}
