//! The pools of one config file.

mod builder;
mod changes;
#[cfg(feature = "metrics")]
mod export;
mod fingerprint;
mod loader;
mod registry;
mod set;
mod status;
mod ticker;
mod watch;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use builder::PoolBuilder;
pub use changes::ConfigChange;
#[cfg(feature = "metrics")]
pub use export::METRIC_BUCKETS;
pub use loader::Loader;
pub use registry::Reloads;
pub use status::report::{
    BacklogStatus, ConfigState, ConfigStatus, LabelStatus, Percentiles, PoolStatus, Recent, Status,
    TaskStatus, TenantStatus,
};

use crate::config::{Config, no_such_pool};
use crate::error::{ConfigError, Unfinished};
use crate::pool::Pool;
use crate::util::poison::lock;
use crate::wait::{Mode, drive};
use set::PoolSet;
use ticker::Ticker;

/// The named pools of one config. Clones are cheap, and share them.
///
/// It holds a handle to each pool, so dropping it closes those that nobody else holds.
///
/// ```no_run
/// let pools = brimful::Pools::load("brimful.toml")?;
/// pools.watch()?;
/// pools.get("orders")?.execute(|| println!("exported"))?;
/// pools.close()?;
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone)]
pub struct Pools(Arc<Shared>);

/// The tickers hold the set too, and are dropped first, so that the pools close on this thread.
struct Shared {
    watcher: Mutex<Option<Ticker>>,
    #[cfg(feature = "metrics")]
    exporter: Mutex<Option<Ticker>>,
    set: Arc<PoolSet>,
}

impl Loader {
    /// Starts the pools of a TOML file, or of its [section](Self::section).
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read) and [`start`](Self::start).
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Pools, ConfigError> {
        self.start(&self.read(path)?)
    }

    /// Starts the pools of a config that has been read already. If it came from a file, what the
    /// program has changed in it is changed again in each reload.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, a policy cannot be set up, or a store cannot be opened.
    pub fn start(&self, config: &Config) -> Result<Pools, ConfigError> {
        PoolSet::start(self, config).map(Pools::new)
    }
}

impl Pools {
    /// Starts the pools of a TOML file.
    ///
    /// # Errors
    ///
    /// As for [`Config::read`] and [`Loader::start`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::loader().load(path)
    }

    /// Starts the pools of some TOML text. Relative paths start from the current folder.
    ///
    /// ```
    /// let pools = brimful::Pools::from_toml("[pools.orders]\ncore_threads = 2")?;
    /// assert_eq!(pools.get("orders")?.submit(|| 6 * 7)?.join()?, 42);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load).
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        Self::loader().start(&Config::from_toml(text)?)
    }

    /// A way to load a section of a file, or with linked policies, plugin folders and thread hooks.
    pub fn loader() -> Loader {
        Loader::default()
    }

    fn new(set: PoolSet) -> Self {
        Self(Arc::new(Shared {
            watcher: Mutex::default(),
            #[cfg(feature = "metrics")]
            exporter: Mutex::default(),
            set: Arc::new(set),
        }))
    }

    /// A handle to the named pool.
    ///
    /// # Errors
    ///
    /// If the config has no such pool.
    pub fn get(&self, name: &str) -> Result<Pool, ConfigError> {
        let pools = lock(&self.0.set.registry.pools);
        pools.get(name).cloned().ok_or_else(|| no_such_pool(Some(name), &pools))
    }

    /// A handle to each pool, in order of name.
    pub fn all(&self) -> Vec<Pool> {
        self.0.set.registry.all()
    }

    /// Reads the file and its plugins again, and applies all of the changes or none.
    ///
    /// A reload may add pools and stores, and change any setting or chain. It may not remove a pool,
    /// or change or remove a store. No accepted task is lost, and unchanged policies keep their state.
    ///
    /// The example of [`reload_from`](Self::reload_from) shows a reload and its record.
    ///
    /// # Errors
    ///
    /// If the pools did not come from a file, or the new config is refused. The old one then stays.
    pub fn reload(&self) -> Result<(), ConfigError> {
        self.0.set.reload(None)
    }

    /// Like [`reload`](Self::reload), from a config that came from elsewhere.
    ///
    /// ```
    /// let pools = brimful::Pools::from_toml("pools.db.max_threads = 16")?;
    /// pools.reload_from(&brimful::Config::from_toml("pools.db.max_threads = 4")?)?;
    /// assert_eq!(pools.reloads().succeeded, 1);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the new config is refused. The old one then stays.
    pub fn reload_from(&self, config: &Config) -> Result<(), ConfigError> {
        self.0.set.reload_from(config)
    }

    /// Reloads whenever the file or a plugin has changed and then been still for a second, until
    /// these pools are dropped. Results go to the log and to [`reloads`](Self::reloads).
    ///
    /// # Errors
    ///
    /// If the pools did not come from a file, or no thread can be started.
    pub fn watch(&self) -> Result<(), ConfigError> {
        self.watch_with(Duration::from_secs(1))
    }

    /// Like [`watch`](Self::watch), for files that must have been still for `settle`.
    ///
    /// # Errors
    ///
    /// As for `watch`.
    pub fn watch_with(&self, settle: Duration) -> Result<(), ConfigError> {
        let watcher = watch::start(Arc::clone(&self.0.set), settle)?;
        let _earlier = lock(&self.0.watcher).replace(watcher);
        Ok(())
    }

    /// How the reloads so far have gone.
    pub fn reloads(&self) -> Reloads {
        self.0.set.registry.reloads()
    }

    /// What every pool is doing, and whether the file is the config in force. It is what
    /// `brimful status` shows.
    ///
    /// ```
    /// let pools = brimful::Pools::from_toml("[pools.api]")?;
    /// let body = serde_json::to_string(&pools.status())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn status(&self) -> Status {
        status::gather(&self.0.set.registry)
    }

    /// Shuts every pool down at once, and blocks as [`Pool::close`] does.
    ///
    /// Each pool's `shutdown_timeout` counts from this call. A store that does not answer when its
    /// pool's runs out can hold up those of the other pools by 5 seconds.
    ///
    /// If one pool's tasks submit to another, close the first by itself before this.
    ///
    /// # Errors
    ///
    /// If a pool's `shutdown_timeout` runs out, if its store is full or failing and leaves jobs
    /// unsaved, or if this is one of its own tasks. The other pools are still waited for, and the
    /// error counts the tasks and jobs of all that did not finish.
    pub fn close(&self) -> Result<(), Unfinished> {
        drive(self.close_in(Mode::Blocking))
    }

    /// [`close`](Self::close), without blocking the thread.
    ///
    /// # Errors
    ///
    /// As for `close`.
    pub async fn close_async(&self) -> Result<(), Unfinished> {
        self.close_in(Mode::Async).await
    }

    async fn close_in(&self, mode: Mode) -> Result<(), Unfinished> {
        let (since, mut unfinished) = (Instant::now(), Vec::new());
        let pools = self.0.set.shut_down();
        for pool in &pools {
            if let Err(error) = pool.inner().finish_closing(mode, since).await {
                unfinished.push((pool, error));
            }
        }
        // A pool may have given its store more jobs while the later ones were waited for.
        let recount = |(pool, error): (&Pool, Unfinished)| Unfinished {
            unsaved_jobs: error.unsaved_jobs.max(pool.inner().jobs.unsaved()),
            ..error
        };
        let errors = unfinished.into_iter().map(recount).collect();
        Unfinished::total(errors).map_or(Ok(()), Err)
    }
}

impl fmt::Debug for Pools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.all()).finish()
    }
}
