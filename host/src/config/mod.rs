//! What pools are asked to be. Files, the builder, reloads and resizes all come through here.

mod document;
mod policy;
mod pool;
mod read;
pub(crate) mod settings;
mod value;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use policy::PolicyConfig;
pub(crate) use policy::{Wanted, canonical_name};
pub use pool::PoolConfig;

use crate::error::ConfigError;
use crate::util::file_stamp::FileStamp;
use crate::util::text::suggest;

const LARGEST_FILE: usize = 1 << 20;

/// A config file's contents, which may be changed before they are loaded.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where to look for plugins, in order. Relative paths start from the config file's folder.
    pub plugin_dirs: Vec<PathBuf>,
    /// Whether a policy with no file may come from the copy linked into the program. Default: yes.
    pub linked_fallback: bool,
    /// Whether plugins that anyone may write to are loaded. Default: no.
    pub allow_shared_plugin_dirs: bool,
    /// The pools, by name.
    pub pools: BTreeMap<String, PoolConfig>,
    file: Option<PathBuf>,
    /// The file as it was just before it was read.
    pub(crate) stamp: FileStamp,
    /// The line of each key, such as `pools.orders.policy[0].timeout`.
    lines: BTreeMap<String, usize>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            plugin_dirs: Vec::new(),
            linked_fallback: true,
            allow_shared_plugin_dirs: false,
            pools: BTreeMap::new(),
            file: None,
            stamp: FileStamp::default(),
            lines: BTreeMap::new(),
        }
    }
}

impl Config {
    /// Reads a TOML file of up to 1 MiB.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let (file, stamp) = (Some(path.as_ref().to_owned()), FileStamp::of(path.as_ref()));
        let in_file = |mut error: ConfigError| {
            error.file.clone_from(&file);
            error
        };
        let config = read_text(path.as_ref()).and_then(|text| Self::from_toml(&text));
        Ok(Self { file: file.clone(), stamp, ..config.map_err(in_file)? })
    }

    /// Reads TOML text of up to 1 MiB. Relative paths start from the current folder.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        refuse_if_huge(text.len())?;
        let (table, lines) = document::parse(text)?;
        let mut config = Self { lines, ..Self::default() };
        read::config(table, &mut config).map_err(|error| config.locate(error))?;
        Ok(config)
    }

    /// The pool with this name, or with `None` the only pool.
    pub fn pool(&self, name: Option<&str>) -> Result<(&str, &PoolConfig), ConfigError> {
        let found = match name {
            Some(name) => self.pools.get_key_value(name),
            None => self.pools.first_key_value().filter(|_| self.pools.len() == 1),
        };
        let (name, pool) = found.ok_or_else(|| self.locate(no_such_pool(name, &self.pools)))?;
        Ok((name, pool))
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Where relative paths start from.
    pub(crate) fn base_dir(&self) -> PathBuf {
        let folder = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        std::path::absolute(folder.join("."))
            .unwrap_or_else(|_| folder.to_owned())
            .components()
            .collect()
    }

    /// Adds the file, and the line of the error's key or of the nearest table around it.
    pub(crate) fn locate(&self, mut error: ConfigError) -> ConfigError {
        let parents =
            std::iter::successors(error.key(), |key| Some(&key[..key.rfind(['.', '['])?]));
        // A chain of one is named `policy`, even if it was written as a list.
        let as_list = error.key().map(|key| key.replacen(".policy.", ".policy[0].", 1));
        let line =
            as_list.as_deref().into_iter().chain(parents).find_map(|key| self.lines.get(key));
        let line = line.copied();
        (error.file, error.line) = (self.file.clone(), line);
        error
    }
}

pub(crate) fn no_such_pool<T>(name: Option<&str>, pools: &BTreeMap<String, T>) -> ConfigError {
    let remedy = suggest(name.unwrap_or(""), pools.keys().map(String::as_str));
    ConfigError::new(match name {
        Some(name) => format!("there is no pool `{name}`; {remedy}"),
        None => format!("name one of the pools; {remedy}"),
    })
}

fn read_text(path: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::new(format!("cannot be read ({error}); check the path")))?;
    refuse_if_huge(bytes.len())?;
    String::from_utf8(bytes).map_err(|_| ConfigError::new("is not UTF-8 text; save it as UTF-8"))
}

fn refuse_if_huge(bytes: usize) -> Result<(), ConfigError> {
    if bytes > LARGEST_FILE {
        return Err(ConfigError::new("the config is over 1 MiB; check that it is the right file"));
    }
    Ok(())
}
