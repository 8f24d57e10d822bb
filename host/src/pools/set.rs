//! Loading and reloading: the same two steps, over every pool of a config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::loader::Loader;
use super::seen::{Fingerprint, Seen};
use crate::config::Config;
use crate::error::ConfigError;
use crate::pool::Pool;
use crate::pool::inner::{Change, PoolInner, Siblings};
use crate::util::file_stamp::FileStamp;
use crate::util::sync::lock;

/// How the reloads so far have gone. The first load is not one of them.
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

pub(super) struct PoolSet {
    loader: Loader,
    /// Absolute, so that a change of the current folder does not matter.
    file: Option<PathBuf>,
    pub(super) pools: Mutex<BTreeMap<String, Pool>>,
    siblings: Arc<Siblings>,
    pub(super) reloads: Mutex<Reloads>,
    /// Locked for the whole of a reload, so that there is one at a time.
    seen: Mutex<Seen>,
    /// Changes and is read with `pools` locked, so that no pool is added after the others closed.
    closed: AtomicBool,
}

impl PoolSet {
    pub(super) fn start(loader: &Loader, config: &Config) -> Result<Self, ConfigError> {
        let absolute = |file: &Path| std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        let set = Self {
            loader: loader.clone(),
            file: config.file().map(absolute),
            pools: Mutex::default(),
            siblings: Arc::default(),
            reloads: Mutex::default(),
            seen: Mutex::new(Seen::with(loader, config)),
            closed: AtomicBool::default(),
        };
        set.apply(config)?;
        Ok(set)
    }

    pub(super) fn all(&self) -> Vec<Pool> {
        lock(&self.pools).values().cloned().collect()
    }

    pub(super) fn file(&self) -> Result<&Path, ConfigError> {
        let remedy = "these pools did not come from a file; use `Pools::load`, or `reload_from`";
        self.file.as_deref().ok_or_else(|| ConfigError::new(remedy))
    }

    /// The files' state, if it is not what was last read.
    pub(super) fn changes(&self) -> Option<Fingerprint> {
        let seen = lock(&self.seen);
        let now = seen.look_again(self.file.as_ref()?);
        (now != seen.fingerprint && !self.closed.load(Relaxed)).then_some(now)
    }

    /// Reloads the file. With `settled`, it does nothing unless the file it read was in that state.
    pub(super) fn reload(&self, settled: Option<&Fingerprint>) -> Result<(), ConfigError> {
        let file = self.file()?;
        let mut seen = lock(&self.seen);
        let config = self.read(file, &mut seen);
        if let Some(settled) = settled.filter(|settled| settled.config != FileStamp::of(file)) {
            // A writer came back in between. The watcher will see that as a change.
            seen.fingerprint = settled.clone();
            return Ok(());
        }
        self.record(config.and_then(|config| self.apply(&config)))
    }

    pub(super) fn reload_from(&self, config: &Config) -> Result<(), ConfigError> {
        let _one_at_a_time = lock(&self.seen);
        self.record(self.apply(config))
    }

    /// Each file is stamped before it is read, so a write in between shows as a change.
    fn read(&self, path: &Path, seen: &mut Seen) -> Result<Config, ConfigError> {
        seen.fingerprint = seen.look_again(path);
        Config::read(path).inspect(|config| *seen = Seen::with(&self.loader, config))
    }

    fn apply(&self, config: &Config) -> Result<(), ConfigError> {
        let running = lock(&self.pools).clone();
        if self.closed.load(Relaxed) {
            return Err(ConfigError::new("the pools are closed; load the config afresh"));
        }
        if let Some(name) = running.keys().find(|name| !config.pools.contains_key(*name)) {
            let message =
                format!("the pool `{name}` is missing; put it back, or restart to remove it");
            return Err(config.locate(ConfigError::at("pools", message)));
        }
        let _changing: Vec<_> = running.values().map(|pool| pool.inner().begin_change()).collect();
        let inner_of = |name: &str| running.get(name).map(Pool::inner);
        let simulated = self.loader.simulate_stores;

        let mut changes = Vec::new();
        for plan in self.loader.plans(config, |name| inner_of(name).map(PoolInner::plan))? {
            let inner = inner_of(plan.name());
            let needs_store = inner.map_or(!simulated, |inner| inner.jobs.needs_store());
            changes
                .push((inner, Change::prepare(plan, needs_store).map_err(|e| config.locate(e))?));
        }
        for (inner, change) in changes {
            match inner {
                Some(inner) => inner.commit(change),
                None => self.add(Pool::owning(PoolInner::start(
                    change,
                    self.loader.hooks.clone(),
                    simulated,
                    &self.siblings,
                ))),
            }
        }
        Ok(())
    }

    fn add(&self, pool: Pool) {
        let mut pools = lock(&self.pools);
        pools.insert(pool.name().to_owned(), pool.clone());
        let closed = self.closed.load(Relaxed);
        drop(pools);
        if closed {
            pool.shutdown();
        }
    }

    fn record(&self, result: Result<(), ConfigError>) -> Result<(), ConfigError> {
        match &result {
            Ok(()) => tracing::info!(target: "brimful", "the config was reloaded"),
            Err(error) => {
                tracing::error!(target: "brimful", "the old config stays in force: {error}")
            }
        }
        let mut reloads = lock(&self.reloads);
        reloads.succeeded += u64::from(result.is_ok());
        reloads.failed += u64::from(result.is_err());
        reloads.last = Some((SystemTime::now(), result.clone()));
        result
    }

    /// Shuts every pool down, and gives them.
    pub(super) fn shut_down(&self) -> Vec<Pool> {
        let pools = lock(&self.pools);
        self.closed.store(true, Relaxed);
        drop(pools);
        let pools = self.all();
        pools.iter().for_each(Pool::shutdown);
        pools
    }
}
