//! What a program adds to its config, and the things to do with a config that start no pool.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use brimful_core::LinkedPolicy;
use brimful_core::store::Access;

use crate::config::Config;
use crate::error::ConfigError;
use crate::executor::Hooks;
use crate::jobs::Backlog;
use crate::plugin::PolicyInfo;
use crate::plugin::{Catalog, Extras, Link};
use crate::pool::PoolInfo;
use crate::pool::plan::{Plan, in_pool};

const MOST_POOLS: usize = 1024;

/// Loads configs, with extras that only the program can give. From [`Pools::loader`](crate::Pools::loader).
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    pub(super) extras: Extras,
    pub(super) hooks: Hooks,
    pub(super) simulate_stores: bool,
}

impl Loader {
    /// Links a policy crate in, by its `POLICY`. It is used where no plugin folder has its file.
    pub fn link(mut self, policy: LinkedPolicy) -> Self {
        self.extras.linked.push(policy);
        self
    }

    /// Adds a plugin folder, which is tried before those of the config.
    pub fn plugin_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        self.extras.dirs.push(std::path::absolute(&dir).unwrap_or(dir));
        self
    }

    /// Runs `hook` on each worker thread, before its first task.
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

    /// Loads every policy and checks every setting, but starts no thread and opens no store.
    pub fn check(&self, config: &Config) -> Result<Vec<PoolInfo>, ConfigError> {
        Ok(self.plans(config, |_| None)?.iter().map(Plan::info).collect())
    }

    /// Every policy that a config could name, or why its file cannot be loaded.
    pub fn policies(
        &self,
        config: &Config,
    ) -> Result<BTreeMap<String, Result<PolicyInfo, ConfigError>>, ConfigError> {
        let mut catalog = Catalog::new(config, &self.extras).map_err(|e| config.locate(e))?;
        let names = catalog.names();
        let describe = |name: String| {
            let info = catalog.find(&name).map(|code| PolicyInfo::from(&code));
            (name, info)
        };
        Ok(names.into_iter().map(describe).collect())
    }

    /// Opens a pool's store for an operator. It creates nothing, and starts no thread.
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

    fn open_store(
        &self,
        config: &Config,
        pool: &str,
        access: Access,
    ) -> Result<Backlog, ConfigError> {
        let (name, wanted) = config.pool(Some(pool))?;
        let open = || {
            let mut catalog = Catalog::new(config, &self.extras)?;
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

    /// A plan for each pool, in order of name. `old` gives the plan that a pool is running on.
    pub(super) fn plans(
        &self,
        config: &Config,
        old: impl Fn(&str) -> Option<Arc<Plan>>,
    ) -> Result<Vec<Plan>, ConfigError> {
        let plan_all = || {
            if !(1..=MOST_POOLS).contains(&config.pools.len()) {
                let remedy =
                    "a config has from 1 to 1024 pools, each a table such as [pools.orders]";
                return Err(ConfigError::at("pools", remedy));
            }
            let (mut catalog, base_dir) = (Catalog::new(config, &self.extras)?, config.base_dir());
            let mut find = |name: &str| catalog.find(name);
            (config.pools.iter())
                .map(|(name, pool)| {
                    let plan = Plan::new(name, pool, &base_dir, &mut find, old(name).as_deref())?;
                    let check = |link: &Link| {
                        link.check_target(name, config.pools.keys().map(String::as_str))
                    };
                    plan.chain
                        .links
                        .iter()
                        .try_for_each(check)
                        .map_err(|error| in_pool(name, error))?;
                    Ok(plan)
                })
                .collect()
        };
        plan_all().map_err(|error| config.locate(error))
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Extras { dirs, linked } = &self.extras;
        f.debug_struct("Loader").field("dirs", dirs).field("linked", linked).finish_non_exhaustive()
    }
}
