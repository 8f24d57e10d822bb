//! What pools are asked to be. Files, the builder, reloads and resizes all come through here.
//!
//! A file's text is parsed (`document`), its variables are expanded (`variables`), and its keys
//! are read (`read`); `file` takes those steps in turn. A pool's keys are listed in `keys`.

mod document;
mod edits;
mod file;
mod hints;
pub(crate) mod keys;
mod limits;
mod policy;
mod pool;
mod read;
mod secrets;
pub(crate) mod settings;
mod show;
mod value;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use file::{Parsed, Source};
pub(crate) use limits::LONGEST_CHAIN;
pub use policy::PolicyConfig;
pub(crate) use policy::{PolicySource, canonical_name};
pub use pool::PoolConfig;
pub(crate) use secrets::Secrets;
use serde::{Deserialize, Deserializer};

use crate::error::ConfigError;
use crate::util::text::suggest;

/// A config file's contents, which may be changed before they are loaded. Such changes outlast
/// reloads of the file.
///
/// ```
/// let mut config = brimful::Config::from_toml("[pools.orders]\ncore_threads = 2")?;
/// config.pools.get_mut("orders").unwrap().queue_capacity = 10;
/// let pools = brimful::Pools::loader().start(&config)?;
/// # Ok::<(), brimful::Error>(())
/// ```
///
/// It can also be deserialized, from any format that describes itself. Variables are then left to
/// whatever reads that format, and relative paths start from the current folder.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct AppConfig {
///     threads: brimful::Config,
/// }
///
/// let app: AppConfig = serde_json::from_str(r#"{"threads": {"pools": {"api": {"max_threads": "2x"}}}}"#)?;
/// let pools = brimful::Pools::loader().start(&app.threads)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config {
    /// Where to look for plugins, in order. Relative paths start from the config file's folder.
    pub plugin_dirs: Vec<PathBuf>,
    /// Whether a policy with no file may come from the copy linked into the program. Default: yes.
    pub linked_fallback: bool,
    /// Whether plugins that anyone may write to are loaded. Default: no.
    pub allow_shared_plugin_dirs: bool,
    /// The Unix socket on which the program answers `brimful status`. By default there is none.
    pub status_socket: Option<PathBuf>,
    /// The pools, by name.
    pub pools: BTreeMap<String, PoolConfig>,
    pub(crate) source: Source,
    defaulted_variables: BTreeSet<String>,
    /// The public fields as they were read, to tell what the program has changed since.
    as_read: Option<Arc<Config>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            plugin_dirs: Vec::new(),
            linked_fallback: true,
            allow_shared_plugin_dirs: false,
            status_socket: None,
            pools: BTreeMap::new(),
            source: Source::default(),
            defaulted_variables: BTreeSet::new(),
            as_read: None,
        }
    }
}

impl Config {
    /// Reads a TOML file of up to 1 MiB. [`Loader::read`](crate::Loader::read) can read a section
    /// of one.
    ///
    /// ```no_run
    /// let config = brimful::Config::read("brimful.toml")?;
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is not TOML, needs a variable that is not set, or has an unknown
    /// key or a value of the wrong kind. Limits and policies are checked when it is loaded.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Parsed::from_file(path.as_ref(), None)?.into_config()
    }

    /// Reads TOML text of up to 1 MiB. Relative paths start from the current folder.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        Parsed::from_text(text, None)?.into_config()
    }

    /// The pool with this name, or with `None` the only pool.
    ///
    /// # Errors
    ///
    /// If there is no such pool, or no name is given and there are several.
    pub fn pool(&self, name: Option<&str>) -> Result<(&str, &PoolConfig), ConfigError> {
        let found = match name {
            Some(name) => self.pools.get_key_value(name),
            None => self.pools.first_key_value().filter(|_| self.pools.len() == 1),
        };
        let (name, pool) = found.ok_or_else(|| self.locate(no_such_pool(name, &self.pools)))?;
        Ok((name, pool))
    }

    /// The variables that were not set when the config was read, so that their defaults were used.
    ///
    /// ```
    /// let config = brimful::Config::from_toml("pools.api.max_threads = '${API_THREADS:-8}'")?;
    /// assert!(config.defaulted_variables().eq(["API_THREADS"]));
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn defaulted_variables(&self) -> impl Iterator<Item = &str> {
        self.defaulted_variables.iter().map(String::as_str)
    }

    /// Where relative paths start from.
    pub(crate) fn base_dir(&self) -> PathBuf {
        let folder = self.source.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        std::path::absolute(folder.join("."))
            .unwrap_or_else(|_| folder.to_owned())
            .components()
            .collect()
    }

    pub(crate) fn locate(&self, error: ConfigError) -> ConfigError {
        self.source.locate(error)
    }
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut config = Self::default();
        read::config(&Deserialize::deserialize(deserializer)?, &mut config).map_err(|error| {
            let all: Vec<_> = error.all().iter().map(ConfigError::to_string).collect();
            serde::de::Error::custom(all.join(". "))
        })?;
        Ok(config)
    }
}

pub(crate) fn no_such_pool<T>(name: Option<&str>, pools: &BTreeMap<String, T>) -> ConfigError {
    let remedy = suggest(name.unwrap_or(""), pools.keys().map(String::as_str));
    ConfigError::new(match name {
        Some(name) => format!("there is no pool `{name}`; {remedy}"),
        None => format!("name one of the pools; {remedy}"),
    })
}
