//! What there is to know about one config's pools. Reloads write it; status and metrics read it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use crate::config::Config;
use crate::error::ConfigError;
use crate::pool::Pool;
use crate::pool::together::drop_together;
use crate::stats::Stats;
use crate::util::file_stamp::FileStamp;
use crate::util::poison::lock;

/// How the reloads so far have gone. The first load is not one of them.
///
/// ```
/// # let pools = brimful::Pools::from_toml("[pools.api]")?;
/// if let Some((_, Err(error))) = pools.reloads().last {
///     eprintln!("the last edit was refused: {error}");
/// }
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reloads {
    /// How many were applied.
    pub succeeded: u64,
    /// How many were refused.
    pub failed: u64,
    /// When the last one was, and how it went.
    pub last: Option<(SystemTime, Result<(), ConfigError>)>,
}

pub(super) struct Registry {
    /// Absolute, so that a change of the current folder does not matter.
    pub(super) file: Option<PathBuf>,
    pub(super) section: Option<String>,
    pub(super) started: Instant,
    pub(super) pools: Mutex<BTreeMap<String, Pool>>,
    pub(super) loaded: Mutex<Loaded>,
    /// Two earlier readings of each pool, the older first, from which status takes its rates.
    pub(super) readings: Mutex<BTreeMap<String, [(Instant, Stats); 2]>>,
    /// The reloads that have been published as metrics: succeeded, and failed.
    #[cfg(feature = "metrics")]
    pub(super) published_reloads: Mutex<[u64; 2]>,
}

#[derive(Default)]
pub(super) struct Loaded {
    pub(super) in_force: Config,
    pub(super) reloads: Reloads,
    /// If the last reload of the file was refused, the file as it was then, and why.
    pub(super) refused: Option<(FileStamp, ConfigError)>,
}

impl Registry {
    pub(super) fn new(config: &Config) -> Self {
        let absolute = |file: &PathBuf| std::path::absolute(file).unwrap_or_else(|_| file.clone());
        Self {
            file: config.source.file.as_ref().map(absolute),
            section: config.source.section.clone(),
            started: Instant::now(),
            pools: Mutex::default(),
            loaded: Mutex::default(),
            readings: Mutex::default(),
            #[cfg(feature = "metrics")]
            published_reloads: Mutex::default(),
        }
    }

    pub(super) fn all(&self) -> Vec<Pool> {
        lock(&self.pools).values().cloned().collect()
    }

    pub(super) fn reloads(&self) -> Reloads {
        lock(&self.loaded).reloads.clone()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let pools = self.pools.get_mut().unwrap_or_else(PoisonError::into_inner);
        drop_together(std::mem::take(pools).into_values().collect());
    }
}
