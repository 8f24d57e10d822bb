//! A config's text: where it came from, and the steps from there to a [`Config`].

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::document::{self, Lines};
use super::variables::{Expander, Substitution};
use super::{Config, read};
use crate::error::ConfigError;
use crate::util::file_stamp::FileStamp;

const LARGEST_FILE: usize = 1 << 20;

/// Where a config came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    pub(crate) file: Option<PathBuf>,
    /// The dotted name of the table that holds the config, if that is not the whole file.
    pub(crate) section: Option<String>,
    /// The file as it was just before it was read.
    pub(crate) stamp: FileStamp,
    /// A hash of the config's values, which comments and the rest of the file do not change.
    pub(crate) digest: u64,
    /// The line of each key, such as `pools.orders.policy[0].timeout`.
    lines: Lines,
}

impl Source {
    /// Adds the file and the section, and the line of each key or of the nearest table around it.
    pub(crate) fn locate(&self, error: ConfigError) -> ConfigError {
        error.edit_each(|error| {
            if let (Some(section), Some(key)) = (&self.section, &mut error.key) {
                *key = format!("{section}.{key}");
            }
            let parents =
                std::iter::successors(error.key(), |key| Some(&key[..key.rfind(['.', '['])?]));
            // A chain of one is named `policy`, even if it was written as a list.
            let as_list = error.key().map(|key| key.replacen(".policy.", ".policy[0].", 1));
            let line =
                as_list.as_deref().into_iter().chain(parents).find_map(|key| self.lines.get(key));
            (error.file, error.line) = (self.file.clone(), line.copied());
        })
    }
}

/// A config's values as they were typed, with variables not yet expanded.
pub(crate) struct Parsed {
    values: Value,
    pub(crate) source: Source,
}

impl Parsed {
    pub(crate) fn from_file(path: &Path, section: Option<&str>) -> Result<Self, ConfigError> {
        let (file, stamp) = (Some(path.to_owned()), FileStamp::of(path));
        let parsed = read_text(path).and_then(|text| Self::from_text(&text, section));
        let parsed =
            parsed.map_err(|error| error.edit_each(|error| error.file.clone_from(&file)))?;
        Ok(Self { source: Source { file, stamp, ..parsed.source }, ..parsed })
    }

    pub(crate) fn from_text(text: &str, section: Option<&str>) -> Result<Self, ConfigError> {
        refuse_if_huge(text.len())?;
        let (mut values, lines) = document::parse(text)?;
        if let Some(name) = section {
            values = document::section(values, name)?;
        }
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(&values);
        let section = section.map(str::to_owned);
        Ok(Self { values, source: Source { section, digest, lines, ..Source::default() } })
    }

    /// Forgets every top-level key but this one, so that the others need no variables.
    pub(crate) fn keep_only(mut self, key: &str) -> Self {
        self.values.as_object_mut().into_iter().for_each(|keys| keys.retain(|it, _| it == key));
        self
    }

    pub(crate) fn into_config(self) -> Result<Config, ConfigError> {
        let (config, faults) = self.into_partial_config();
        faults.map(|()| config)
    }

    /// The config as far as it could be read, and what could not be.
    pub(crate) fn into_partial_config(mut self) -> (Config, Result<(), ConfigError>) {
        let mut expander = Expander::new(|name: &str| std::env::var(name));
        expander.expand(&mut self.values, "");
        let Expander { substitutions, mut errors, .. } = expander;

        let mut config = Config::default();
        errors.keep(read::config(&self.values, &mut config));
        for substitution in &substitutions {
            config.note(substitution);
        }
        config.as_read = Some(Arc::new(config.clone()));
        config.source = self.source;
        let faults = errors.into_result().map_err(|error| config.locate(error));
        (config, faults)
    }
}

impl Config {
    /// Remembers that a variable's default was used, or that a policy's option holds its value.
    fn note(&mut self, substitution: &Substitution) {
        let Substitution { key, name, value } = substitution;
        if value.is_none() {
            self.defaulted_variables.insert(name.clone());
        }
        let Some(in_pools) = key.strip_prefix("pools.") else { return };
        // A pool's name may have dots, so each `.policy` in the key is tried as its end.
        for (at, found) in in_pools.match_indices(".policy") {
            let Some((index, option)) = in_pools[at + found.len()..].split_once('.') else {
                continue;
            };
            let index = index.trim_matches(['[', ']']).parse().unwrap_or(0);
            let pool = self.pools.get_mut(&in_pools[..at]).filter(|_| option != "name");
            if let Some(policy) = pool.and_then(|pool| pool.policy.get_mut(index)) {
                policy.secrets.add(option, substitution);
            }
        }
    }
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
