//! A pool's config, checked and with its policies set up. Making one may load plugins, but starts
//! no thread and opens no store.

use std::path::Path;
use std::sync::Arc;

use brimful_core::Setup;

use crate::config::settings::{Settings, StoreJobs};
use crate::config::{LONGEST_CHAIN, PoolConfig, canonical_name};
use crate::error::ConfigError;
use crate::plugin::{Chain, Find};
use crate::pool::PoolInfo;

pub(crate) struct Plan {
    config: PoolConfig,
    pub(crate) settings: Settings,
    pub(crate) chain: Chain,
}

impl Plan {
    /// `old` is the plan that this one is to replace.
    pub(crate) fn new(
        name: &str,
        config: &PoolConfig,
        base_dir: &Path,
        find: &mut Find<'_>,
        old: Option<&Self>,
    ) -> Result<Self, ConfigError> {
        let (settings, mut setup) = (config.settings(name), Setup::new(name));
        setup.base_dir = base_dir.to_owned();
        if let Ok(settings) = &settings {
            setup.core_threads = settings.core_threads;
            setup.max_threads = settings.max_threads;
            setup.queue_capacity = settings.queue_capacity;
        }
        // The policies are tried even if a setting is wrong, so that one run reports both.
        let policies = config.policy.get(..LONGEST_CHAIN).unwrap_or(&config.policy);
        let chain = Chain::new(policies, setup, find, old.map(|old| &old.chain));
        let plan = match (settings, chain) {
            (Ok(settings), Ok(chain)) => {
                let plan = Self { config: config.clone(), settings, chain };
                plan.check_store(old).map(|()| plan)
            }
            (Err(first), Err(second)) => Err(first.and(second)),
            (Err(error), _) | (_, Err(error)) => Err(error),
        };
        plan.map_err(|error| in_pool(name, error))
    }

    /// This plan with other thread counts, on the same code.
    pub(crate) fn resized(&self, core: usize, max: usize) -> Result<Self, ConfigError> {
        let mut config = self.config.clone();
        (config.core_threads, config.max_threads) = (Some(core), Some(max));
        let mut find = |typed: &str| {
            let code = self.chain.code(&canonical_name(typed)?);
            Ok(code.expect("the chain was made from this config").clone())
        };
        Self::new(self.name(), &config, &self.chain.setup.base_dir, &mut find, Some(self))
    }

    pub(crate) fn name(&self) -> &str {
        &self.chain.setup.pool
    }

    pub(crate) fn info(&self) -> PoolInfo {
        PoolInfo {
            name: self.name().to_owned(),
            settings: self.settings.clone(),
            policies: self.chain.links.iter().map(|link| link.info.clone()).collect(),
        }
    }

    fn check_store(&self, old: Option<&Self>) -> Result<(), ConfigError> {
        if let Some(open) = old.and_then(|old| old.chain.store())
            && !self.chain.store().is_some_and(|new| Arc::ptr_eq(&new.instance, &open.instance))
        {
            return Err(ConfigError::at(
                "policy",
                format!(
                    "the store `{}` is open, so it and its options and file must stay as they are; \
                     restart to change them",
                    open.info.name
                ),
            ));
        }
        let message = match (self.chain.replays(), self.settings.store_jobs) {
            (true, None) => {
                "the chain has a store, so choose \"overflow\" (a crash loses the jobs that fitted \
                 in memory) or \"all\" (every job is written first)"
            }
            (false, Some(StoreJobs::All)) => {
                "\"all\" needs a store that replays; add one such as `persist` to `policy`"
            }
            _ => return Ok(()),
        };
        Err(ConfigError::at("store_jobs", message))
    }
}

/// Puts an error inside a pool's table.
pub(crate) fn in_pool(name: &str, error: ConfigError) -> ConfigError {
    error.under(name).under("pools")
}
