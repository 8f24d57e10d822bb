//! Loading and reloading. Both prepare every pool's change, which may fail, and then commit them all.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::changes::{ConfigChange, between};
use super::fingerprint::{Fingerprint, LastRead};
use super::loader::Loader;
use super::registry::Registry;
use super::status::{Server, socket_path};
use crate::config::{Config, Parsed};
use crate::error::ConfigError;
use crate::pool::Pool;
use crate::pool::inner::{Change, PoolInner, Siblings};
use crate::pool::together::sort_for_closing;
use crate::util::file_stamp::FileStamp;
use crate::util::poison::lock;
use crate::util::text::printable;

pub(super) struct PoolSet {
    loader: Loader,
    /// Locked for the whole of a reload, so that there is one at a time. It is dropped before the
    /// registry, so that the status socket's thread is never the one to close the pools.
    reloading: Mutex<Reloading>,
    pub(super) registry: Arc<Registry>,
    siblings: Arc<Siblings>,
    /// Changes and is read with the registry's pools locked, so that no pool is added after the
    /// others closed.
    closed: AtomicBool,
}

struct Reloading {
    last_read: LastRead,
    /// The file's config as the program last gave it, perhaps with changes of its own.
    given: Config,
    server: Option<Server>,
}

impl PoolSet {
    pub(super) fn start(loader: &Loader, given: &Config) -> Result<Self, ConfigError> {
        let config = loader.adjusted(given);
        let last_read = LastRead::of(loader, &config);
        let set = Self {
            loader: loader.clone(),
            reloading: Mutex::new(Reloading { last_read, given: given.clone(), server: None }),
            registry: Arc::new(Registry::new(given)),
            siblings: Arc::default(),
            closed: AtomicBool::default(),
        };
        set.apply(config, &mut lock(&set.reloading))?;
        Ok(set)
    }

    pub(super) fn file(&self) -> Result<&Path, ConfigError> {
        let remedy = "these pools did not come from a file; use `Pools::load`, or `reload_from`";
        self.registry.file.as_deref().ok_or_else(|| ConfigError::new(remedy))
    }

    /// The files' state, if it is not what was last read.
    pub(super) fn changes(&self) -> Option<Fingerprint> {
        let last_read = &lock(&self.reloading).last_read;
        let now = last_read.look_again(self.registry.file.as_ref()?);
        (now != last_read.fingerprint && !self.closed.load(Relaxed)).then_some(now)
    }

    /// Reloads the file. With `settled`, it does nothing unless the file it read was in that state.
    pub(super) fn reload(&self, settled: Option<&Fingerprint>) -> Result<(), ConfigError> {
        let file = self.file()?;
        let mut reloading = lock(&self.reloading);
        let config = self.read(file, &mut reloading);
        if let Some(settled) = settled.filter(|settled| settled.config != FileStamp::of(file)) {
            // A writer came back in between. The watcher will see that as a change.
            reloading.last_read.fingerprint = settled.clone();
            return Ok(());
        }
        let result = self.record(config.and_then(|config| self.apply(config, &mut reloading)));
        let stamp = reloading.last_read.fingerprint.config.clone();
        lock(&self.registry.loaded).refused = result.clone().err().map(|error| (stamp, error));
        result
    }

    pub(super) fn reload_from(&self, given: &Config) -> Result<(), ConfigError> {
        let mut reloading = lock(&self.reloading);
        self.record(self.apply(self.loader.adjusted(given), &mut reloading))?;
        if given.source.file.is_some() {
            reloading.given = given.clone();
        }
        Ok(())
    }

    /// Each file is stamped before it is read, so a write in between shows as a change.
    fn read(&self, path: &Path, reloading: &mut Reloading) -> Result<Config, ConfigError> {
        reloading.last_read.fingerprint = reloading.last_read.look_again(path);
        let mut config =
            Parsed::from_file(path, self.registry.section.as_deref())?.into_config()?;
        for key in config.carry_edits_from(&reloading.given) {
            let key = printable(&key);
            tracing::warn!(target: "brimful", "the file's {key} is not used, as the program sets it");
        }
        let config = self.loader.adjusted(&config);
        reloading.last_read = LastRead::of(&self.loader, &config);
        Ok(config)
    }

    fn apply(
        &self,
        config: Config,
        reloading: &mut Reloading,
    ) -> Result<Vec<ConfigChange>, ConfigError> {
        let running = lock(&self.registry.pools).clone();
        if self.closed.load(Relaxed) {
            return Err(ConfigError::new("the pools are closed; load the config afresh"));
        }
        let _changing: Vec<_> = running.values().map(|pool| pool.inner().begin_change()).collect();
        let old_plans =
            running.iter().map(|(name, pool)| (name.clone(), pool.inner().plan())).collect();
        let plans = self.loader.plans(&config, &old_plans)?;
        let summary = between(&lock(&self.registry.loaded).in_force, &old_plans, &config, &plans);
        let (simulated, socket) = (self.loader.simulate_stores, socket_path(&config)?);

        let mut changes = Vec::new();
        for plan in plans {
            let inner = running.get(plan.name()).map(Pool::inner);
            let needs_store = inner.map_or(!simulated, |inner| inner.jobs.needs_store());
            changes
                .push((inner, Change::prepare(plan, needs_store).map_err(|e| config.locate(e))?));
        }
        for (inner, change) in changes {
            match inner {
                Some(inner) => inner.commit(change),
                None => self.add(change),
            }
        }
        lock(&self.registry.loaded).in_force = config;
        // A rehearsal must not answer in place of the service.
        if !simulated && reloading.server.as_ref().map(Server::path) != socket.as_deref() {
            reloading.server = socket.map(|path| Server::start(path, &self.registry));
        }
        Ok(summary)
    }

    fn add(&self, change: Change) {
        let Loader { hooks, simulate_stores, .. } = &self.loader;
        let pool =
            Pool::owning(PoolInner::start(change, hooks.clone(), *simulate_stores, &self.siblings));
        let mut pools = lock(&self.registry.pools);
        pools.insert(pool.name().to_owned(), pool.clone());
        let closed = self.closed.load(Relaxed);
        drop(pools);
        if closed {
            pool.shutdown();
        }
    }

    fn record(&self, result: Result<Vec<ConfigChange>, ConfigError>) -> Result<(), ConfigError> {
        match &result {
            Ok(changes) => {
                let changes: Vec<_> = changes.iter().map(ConfigChange::to_string).collect();
                let summary =
                    if changes.is_empty() { "nothing changed".into() } else { changes.join(", ") };
                tracing::info!(target: "brimful", "the config was reloaded: {summary}");
            }
            Err(error) => {
                tracing::error!(target: "brimful", "the old config stays in force: {error}")
            }
        }
        let (result, reloads) = (result.map(drop), &mut lock(&self.registry.loaded).reloads);
        reloads.succeeded += u64::from(result.is_ok());
        reloads.failed += u64::from(result.is_err());
        reloads.last = Some((SystemTime::now(), result.clone()));
        result
    }

    /// Shuts every pool down, and gives them in the order in which to wait for them.
    pub(super) fn shut_down(&self) -> Vec<Pool> {
        let pools = lock(&self.registry.pools);
        self.closed.store(true, Relaxed);
        drop(pools);
        let mut pools = self.registry.all();
        pools.iter().for_each(Pool::shutdown);
        sort_for_closing(&mut pools);
        pools
    }
}
