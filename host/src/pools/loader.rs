//! What a program adds to its config, and the things to do with a config that start no pool.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brimful_core::LinkedPolicy;
use brimful_core::store::Access;

use super::changes::{ConfigChange, between};
use super::status::socket_path;
use crate::config::{Config, Parsed, Source};
use crate::error::{ConfigError, Errors};
use crate::executor::Hooks;
use crate::jobs::Backlog;
use crate::plugin::PolicyInfo;
use crate::plugin::{Catalog, PolicySources};
use crate::pool::PoolInfo;
use crate::pool::plan::{Plan, in_pool};

const MOST_POOLS: usize = 1024;

type Adjustment = dyn Fn(&mut Config) + Send + Sync;

/// The plans that pools are running on, by name.
pub(super) type Plans = BTreeMap<String, Arc<Plan>>;

/// Loads configs, with what only the program can add. From [`Pools::loader`](crate::Pools::loader).
///
/// ```no_run
/// let pools = brimful::Pools::loader()
///     .section("threads")
///     .plugin_dir("/usr/lib/shop/plugins")
///     .on_thread_start(|| println!("a worker has started"))
///     .load("shop.toml")?;
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    pub(super) sources: PolicySources,
    pub(super) hooks: Hooks,
    pub(super) simulate_stores: bool,
    section: Option<String>,
    adjustments: Vec<Arc<Adjustment>>,
}

impl Loader {
    /// Reads the config from this table of a file, and ignores the rest of the file. With
    /// `threads`, a pool is `[threads.pools.NAME]`. A nested table has dots: `server.threads`.
    ///
    /// [`Loader`] has an example.
    pub fn section(mut self, name: impl Into<String>) -> Self {
        self.section = Some(name.into());
        self
    }

    /// Runs `adjust` on each config before it is checked, started or reloaded.
    ///
    /// ```
    /// let loader = brimful::Pools::loader().adjust(|config| {
    ///     config.pools.values_mut().for_each(|pool| pool.prestart = true);
    /// });
    /// let pools = loader.start(&brimful::Config::from_toml("[pools.api]")?)?;
    /// assert!(pools.get("api")?.info().settings.prestart);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn adjust(mut self, adjust: impl Fn(&mut Config) + Send + Sync + 'static) -> Self {
        self.adjustments.push(Arc::new(adjust));
        self
    }

    /// Links a policy crate in, by its `POLICY`. It is used where no plugin folder has its file.
    ///
    /// ```
    /// let loader = brimful::Pools::loader().link(brimful_policy_block::POLICY);
    /// let pools = loader.start(&brimful::Config::from_toml("pools.api.policy = 'block'")?)?;
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn link(mut self, policy: LinkedPolicy) -> Self {
        self.sources.linked.push(policy);
        self
    }

    /// Adds a plugin folder, which is tried before those of the config.
    pub fn plugin_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        self.sources.dirs.push(std::path::absolute(&dir).unwrap_or(dir));
        self
    }

    /// Runs `hook` on each worker thread, before its first task. There,
    /// [`current_pool_name`](crate::current_pool_name) says whose worker it is.
    pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_start = Some(Arc::new(hook));
        self
    }

    /// Runs `hook` on each worker thread, after its last task.
    pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_stop = Some(Arc::new(hook));
        self
    }

    /// For rehearsals: no store is opened, and a job that would be stored is counted and **dropped**.
    pub fn simulate_stores(mut self) -> Self {
        self.simulate_stores = true;
        self
    }

    /// Reads a TOML file, or its [section](Self::section).
    ///
    /// # Errors
    ///
    /// As for [`Config::read`], and if the file has no such section.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        self.parse(path.as_ref())?.into_config()
    }

    /// Loads every policy and checks every setting, but starts no thread and opens no store.
    ///
    /// ```
    /// let config = brimful::Config::from_toml("[pools.api]\nmax_threads = 0")?;
    /// assert!(brimful::Pools::loader().check(&config).is_err());
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// With every setting that is out of range, and every policy that cannot be set up.
    pub fn check(&self, config: &Config) -> Result<Vec<PoolInfo>, ConfigError> {
        Ok(self.plans(&self.adjusted(config), &Plans::new())?.iter().map(Plan::info).collect())
    }

    /// [Reads](Self::read) a file and [checks](Self::check) as much of it as could be read.
    ///
    /// # Errors
    ///
    /// With the faults of both steps together.
    pub fn check_file(&self, path: impl AsRef<Path>) -> Result<Vec<PoolInfo>, ConfigError> {
        let (config, read) = self.parse(path.as_ref())?.into_partial_config();
        match (read, self.check(&config)) {
            (Ok(()), checked) => checked,
            (Err(first), Err(second)) if !config.pools.is_empty() => Err(first.and(second)),
            (Err(error), _) => Err(error),
        }
    }

    /// What would change if pools that run on `old` were reloaded from `new`. Nothing is started.
    ///
    /// The relative paths of both start from the folder of `new`, so `old` may be a copy.
    ///
    /// ```
    /// use brimful::{Config, Pools};
    ///
    /// let old = Config::from_toml("pools.db = { core_threads = 4, max_threads = 16 }")?;
    /// let new = Config::from_toml("pools.db = { core_threads = 4, max_threads = 4 }")?;
    /// let changes = Pools::loader().check_reload(&old, &new)?;
    /// assert_eq!(changes[0].to_string(), "db.max_threads 16 -> 4");
    /// # Ok::<(), brimful::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If either config is wrong, or the reload would be refused.
    pub fn check_reload(
        &self,
        old: &Config,
        new: &Config,
    ) -> Result<Vec<ConfigChange>, ConfigError> {
        let (old, new) = (self.adjusted(old), self.adjusted(new));
        let mut moved = old.clone();
        moved.source = Source::default();
        moved.source.file.clone_from(&new.source.file);
        let running = self.plans(&moved, &Plans::new()).map_err(|error| old.locate(error))?;
        let running =
            running.into_iter().map(|plan| (plan.name().to_owned(), plan.into())).collect();
        Ok(between(&old, &running, &new, &self.plans(&new, &running)?))
    }

    /// Every policy that a config could name, or why its file cannot be loaded.
    ///
    /// # Errors
    ///
    /// If a plugin folder cannot be used.
    pub fn policies(
        &self,
        config: &Config,
    ) -> Result<BTreeMap<String, Result<PolicyInfo, ConfigError>>, ConfigError> {
        let config = &self.adjusted(config);
        let mut catalog = Catalog::new(config, &self.sources).map_err(|e| config.locate(e))?;
        let names = catalog.names();
        let describe = |name: String| {
            let info = catalog.find(&name).map(|code| PolicyInfo::from(&code));
            (name, info)
        };
        Ok(names.into_iter().map(describe).collect())
    }

    /// Opens a pool's store for an operator. It creates nothing, and starts no thread.
    ///
    /// [`Backlog`] has an example.
    ///
    /// # Errors
    ///
    /// If the pool has no store that replays, or the store cannot be opened.
    pub fn backlog(&self, config: &Config, pool: &str) -> Result<Backlog, ConfigError> {
        self.open_store(config, pool, Access::Operator)
    }

    /// Creates a pool's store or brings it to the current schema, as starting the pool would.
    ///
    /// It is for stores that the service's own user may not change. No job is run.
    ///
    /// # Errors
    ///
    /// If the pool has no store that replays, or the store cannot be opened or migrated.
    pub fn migrate(&self, config: &Config, pool: &str) -> Result<(), ConfigError> {
        self.open_store(config, pool, Access::Pool).map(drop)
    }

    /// The path of a file's `status_socket`. No other key is read, so no other key's variables
    /// need be set.
    ///
    /// # Errors
    ///
    /// If the file is not TOML, or that key is missing or wrong.
    pub fn status_socket(&self, path: impl AsRef<Path>) -> Result<PathBuf, ConfigError> {
        let config = self.parse(path.as_ref())?.keep_only("status_socket").into_config()?;
        let missing = || {
            let remedy = "this is not set; above the pools, add a line such as status_socket = \"brimful.sock\"";
            ConfigError::at("status_socket", remedy)
        };
        socket_path(&config)
            .and_then(|path| path.ok_or_else(missing))
            .map_err(|error| config.locate(error))
    }

    fn open_store(
        &self,
        config: &Config,
        pool: &str,
        access: Access,
    ) -> Result<Backlog, ConfigError> {
        let config = &self.adjusted(config);
        let (name, wanted) = config.pool(Some(pool))?;
        let open = || {
            let mut catalog = Catalog::new(config, &self.sources)?;
            let plan = Plan::new(name, wanted, &config.base_dir(), &mut |n| catalog.find(n), None)?;
            let store = match plan.chain.store() {
                Some(link) if plan.chain.replays() => link.open_store(access),
                _ => Err(ConfigError::at(
                    "policy",
                    "the chain has no store that keeps jobs to run later; name a pool that has one",
                )),
            };
            store.map_err(|error| in_pool(name, error))
        };
        open().map(Backlog).map_err(|error| config.locate(error))
    }

    fn parse(&self, path: &Path) -> Result<Parsed, ConfigError> {
        Parsed::from_file(path, self.section.as_deref())
    }

    pub(super) fn adjusted(&self, config: &Config) -> Config {
        let mut config = config.clone();
        self.adjustments.iter().for_each(|adjust| adjust(&mut config));
        config
    }

    /// A plan for each pool, in order of name, to replace those that are `running`.
    pub(super) fn plans(&self, config: &Config, running: &Plans) -> Result<Vec<Plan>, ConfigError> {
        let plan_all = || {
            check_pool_names(config, running)?;
            let (mut catalog, base_dir) = (Catalog::new(config, &self.sources)?, config.base_dir());
            let (mut plans, mut errors) = (Vec::new(), Errors::default());
            errors.keep(socket_path(config));
            for (name, pool) in &config.pools {
                let old = running.get(name).map(Arc::as_ref);
                plans.extend(errors.keep(Plan::new(
                    name,
                    pool,
                    &base_dir,
                    &mut |it| catalog.find(it),
                    old,
                )));
            }
            for plan in &plans {
                for link in &plan.chain.links {
                    let target =
                        link.check_target(plan.name(), config.pools.keys().map(String::as_str));
                    errors.keep(target.map_err(|error| in_pool(plan.name(), error)));
                }
            }
            errors.into_result().map(|()| plans)
        };
        plan_all().map_err(|error| config.locate(error))
    }
}

fn check_pool_names(config: &Config, running: &Plans) -> Result<(), ConfigError> {
    let message = match running.keys().find(|name| !config.pools.contains_key(*name)) {
        Some(name) => format!("the pool `{name}` is missing; put it back, or restart to remove it"),
        None if (1..=MOST_POOLS).contains(&config.pools.len()) => return Ok(()),
        None => "a config has from 1 to 1024 pools, each a table such as [pools.orders]".into(),
    };
    Err(ConfigError::at("pools", message))
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PolicySources { dirs, linked } = &self.sources;
        f.debug_struct("Loader")
            .field("section", &self.section)
            .field("dirs", dirs)
            .field("linked", linked)
            .finish_non_exhaustive()
    }
}
