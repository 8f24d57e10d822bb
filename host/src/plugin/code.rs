//! A policy's code, and where it came from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Mutex;

use brimful_core::LinkedPolicy;
use brimful_core::abi::client::Plugin;

use crate::error::ConfigError;
use crate::util::poison::lock;
use crate::util::text::printable;

/// Where a policy's code came from.
///
/// [`PoolInfo`](crate::PoolInfo) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// A plugin file.
    File(PathBuf),
    /// A policy crate that is linked into the program.
    Linked,
    /// A value that the program made.
    Value,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.write_str(&printable(&path.display().to_string())),
            Self::Linked => f.write_str("linked in"),
            Self::Value => f.write_str("made by the program"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Code {
    pub(crate) plugin: Plugin,
    pub(crate) origin: Origin,
    /// A number that files with the same bytes share, or `None` for a linked copy.
    pub(super) build: Option<usize>,
}

impl Code {
    pub(super) fn linked(policy: LinkedPolicy) -> Result<Self, ConfigError> {
        let plugin = Plugin::linked(policy).map_err(|mismatch| {
            ConfigError::new(format!("`{}` cannot be used: {mismatch}; rebuild", policy.name()))
        })?;
        Ok(Self { plugin, origin: Origin::Linked, build: None })
    }

    pub(crate) fn name(&self) -> &str {
        &self.plugin.description().name
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.name() == other.name() && self.build == other.build
    }

    /// Calls `open`, unless another build of this policy has opened a store. Two copies of a database
    /// engine in one process do not see each other's locks, and can corrupt a file that both open.
    pub(crate) fn as_the_only_copy<T>(
        &self,
        open: impl FnOnce() -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        static IN_USE: Mutex<BTreeMap<String, Code>> = Mutex::new(BTreeMap::new());
        let mut in_use = lock(&IN_USE);
        let Some(first) = in_use.get(self.name()) else {
            return open().inspect(|_| _ = in_use.insert(self.name().to_owned(), self.clone()));
        };
        if first.is_same_as(self) {
            drop(in_use);
            return open();
        }
        Err(ConfigError::new(format!(
            "this process has already stored jobs with another build of `{}` ({}); \
             use one build for every pool, and restart to change it",
            self.name(),
            first.origin
        )))
    }
}
