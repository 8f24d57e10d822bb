//! Faults in a config, and a way to gather them so that one run reports them all.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::util::text::{clipped, printable};

/// A file with more faults than this is probably not a config at all.
const MOST_ERRORS: usize = 100;

/// A fault in a config, a plugin or a request to change a pool: where it is, and what to do.
///
/// When a config has several faults, this is the first, and [`all`](Self::all) gives the rest too.
///
/// ```
/// let text = "[pools.api]\nmax_thread = 8\nkeep_alive = 60";
/// let error = brimful::Config::from_toml(text).unwrap_err();
/// assert_eq!(error.line(), Some(2));
/// assert_eq!(error.key(), Some("pools.api.max_thread"));
/// assert_eq!(error.all().len(), 2);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    pub(crate) file: Option<PathBuf>,
    pub(crate) line: Option<usize>,
    pub(crate) key: Option<String>,
    message: String,
    /// The other faults that were found with it. They have no others of their own.
    others: Vec<ConfigError>,
}

impl ConfigError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { file: None, line: None, key: None, message: message.into(), others: Vec::new() }
    }

    pub(crate) fn at(key: &str, message: impl Into<String>) -> Self {
        Self::new(message).under(key)
    }

    /// Puts each fault inside `parent`, which is a table, a key, or an index such as `[0]`.
    pub(crate) fn under(self, parent: &str) -> Self {
        self.edit_each(|error| {
            error.key = Some(match error.key.take() {
                Some(key) if key.starts_with('[') => format!("{parent}{key}"),
                Some(key) => format!("{parent}.{key}"),
                None => parent.to_owned(),
            });
        })
    }

    /// These faults, and those of `later` that are about other keys.
    pub(crate) fn and(self, later: Self) -> Self {
        let mut errors = Errors(self.all());
        errors.add(later);
        errors.into_result().err().unwrap_or(self)
    }

    /// Changes each fault, and then puts them in the order of their lines.
    pub(crate) fn edit_each(mut self, edit: impl FnMut(&mut Self)) -> Self {
        let mut all = std::mem::take(&mut self.others);
        all.insert(0, self);
        all.iter_mut().for_each(edit);
        all.sort_by_key(|error| error.line);
        Self { others: all.split_off(1), ..all.remove(0) }
    }

    /// This fault and the others that were found with it, up to 100, in the order of their lines.
    pub fn all(&self) -> Vec<Self> {
        let first = Self { others: Vec::new(), ..self.clone() };
        [first].into_iter().chain(self.others.iter().cloned()).collect()
    }

    /// The config file, if the config came from one.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The line, from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The key, such as `pools.orders.max_threads`.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The cause and the remedy.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match (&self.file, self.line) {
            (Some(file), Some(line)) => Some(format!("{}:{line}", file.display())),
            (Some(file), None) => Some(file.display().to_string()),
            (None, line) => line.map(|line| format!("line {line}")),
        };
        let key = self.key.as_deref().map(|key| clipped(key, 200));
        let parts = [place, key, Some(clipped(&self.message, 2000))];
        f.write_str(&printable(&parts.into_iter().flatten().collect::<Vec<_>>().join(": ")))?;
        match self.others.len() {
            0 => Ok(()),
            more => write!(f, " (and {more} more, which `brimful check` lists)"),
        }
    }
}

/// The faults found so far. A key has at most one, since a second would follow from the first.
#[derive(Default)]
pub(crate) struct Errors(Vec<ConfigError>);

impl Errors {
    pub(crate) fn add(&mut self, error: ConfigError) {
        for error in error.all() {
            if !self.is_full() && self.0.iter().all(|known| known.key != error.key) {
                self.0.push(error);
            }
        }
    }

    /// Whether there is no point in looking for more.
    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MOST_ERRORS
    }

    /// Gives the result's value, or keeps its error.
    pub(crate) fn keep<T>(&mut self, result: Result<T, ConfigError>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    pub(crate) fn into_result(mut self) -> Result<(), ConfigError> {
        self.0.sort_by_key(|error| error.line);
        let mut errors = self.0.into_iter();
        errors.next().map_or(Ok(()), |first| Err(ConfigError { others: errors.collect(), ..first }))
    }
}
