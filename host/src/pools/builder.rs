//! One pool, configured in code.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use brimful_core::{LinkedPolicy, RejectionPolicy};

use super::loader::Loader;
use super::set::PoolSet;
use crate::config::keys::pool_keys;
use crate::config::settings::{Growth, LabelSettings, Retry, StoreJobs};
use crate::config::{Config, PolicyConfig, PoolConfig};
use crate::error::ConfigError;
use crate::pool::Pool;

/// Builds one pool, from [`Pool::builder`]. Each setting has the meaning, default and limits of its
/// field in [`PoolConfig`].
///
/// ```
/// use brimful::{PolicyConfig, Pool};
///
/// let pool = Pool::builder("orders")
///     .core_threads(2)
///     .queue_capacity(100)
///     .policy(PolicyConfig::named("block").option("timeout", "50ms"))
///     .policy("caller-runs")
///     .build()?;
/// assert_eq!(pool.submit(|| 6 * 7)?.join()?, 42);
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PoolBuilder {
    name: String,
    pool: PoolConfig,
    chain: Vec<PolicyConfig>,
    config: Config,
    loader: Loader,
}

impl Pool {
    /// Starts to build a pool with this name.
    pub fn builder(name: impl Into<String>) -> PoolBuilder {
        let (pool, chain, config, loader) = Default::default();
        PoolBuilder { name: name.into(), pool, chain, config, loader }
    }
}

macro_rules! setters {
    ($part:ident: $owner:ident { $($key:ident: $type:ty,)* }) => {$(
        #[doc = concat!("Sets [`", stringify!($owner), "::", stringify!($key), "`].")]
        pub fn $key(mut self, $key: $type) -> Self {
            self.$part.$key = $key.into();
            self
        }
    )*};
}

macro_rules! pool_setters {
    (
        with_defaults { $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $read:ident;)* }
        optional { $($(#[$optional_doc:meta])* $optional:ident: $inner:ty, $read_inner:ident;)* }
    ) => {
        setters!(pool: PoolConfig { $($key: $type,)* $($optional: $inner,)* });
    };
}

impl PoolBuilder {
    setters!(pool: PoolConfig { core_threads: usize, max_threads: usize, });
    pool_keys!(pool_setters);
    setters!(config: Config { linked_fallback: bool, allow_shared_plugin_dirs: bool, });

    /// Sets [`PoolConfig::thread_name`].
    pub fn thread_name(mut self, thread_name: impl Into<String>) -> Self {
        self.pool.thread_name = Some(thread_name.into());
        self
    }

    /// Gives a label its table in [`PoolConfig::labels`].
    pub fn label(mut self, name: impl Into<String>, settings: LabelSettings) -> Self {
        self.pool.labels.insert(name.into(), settings);
        self
    }

    /// Adds a policy to the end of the chain. With none, the chain is `abort`.
    pub fn policy(mut self, policy: impl Into<PolicyConfig>) -> Self {
        self.chain.push(policy.into());
        self
    }

    /// Adds a policy that the program made to the end of the chain.
    pub fn policy_value(self, policy: impl RejectionPolicy) -> Self {
        self.policy(PolicyConfig::value(policy))
    }

    /// As [`Loader::link`].
    pub fn link(self, policy: LinkedPolicy) -> Self {
        Self { loader: self.loader.link(policy), ..self }
    }

    /// As [`Loader::plugin_dir`].
    pub fn plugin_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { loader: self.loader.plugin_dir(dir), ..self }
    }

    /// As [`Loader::on_thread_start`].
    pub fn on_thread_start(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        Self { loader: self.loader.on_thread_start(hook), ..self }
    }

    /// As [`Loader::on_thread_stop`].
    pub fn on_thread_stop(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        Self { loader: self.loader.on_thread_stop(hook), ..self }
    }

    /// Checks the settings, loads the policies and starts the pool.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, a policy cannot be loaded, or a store cannot be opened.
    pub fn build(mut self) -> Result<Pool, ConfigError> {
        if !self.chain.is_empty() {
            self.pool.policy = self.chain;
        }
        self.config.pools.insert(self.name, self.pool);
        Ok(PoolSet::start(&self.loader, &self.config)?.registry.all().swap_remove(0))
    }
}
