//! One pool of a config, started for made-up work. It never opens a store.

use std::sync::Mutex;

use anyhow::Result;
use brimful::{Config, Job, Loader, Placement, PolicyConfig, Pool, PoolConfig, PoolInfo, Pools};
use brimful_policy_abort::Abort;

/// A config for one of its pools, which may be changed before it starts.
#[derive(Clone)]
pub(crate) struct Script {
    config: Config,
    name: String,
}

impl Script {
    pub(crate) fn read(
        loader: &Loader,
        path: &std::path::Path,
        pool: Option<&str>,
    ) -> Result<Self> {
        let mut config = loader.read(path)?;
        let name = config.pool(pool).map_err(|error| match pool {
            None if config.pools.len() > 1 => anyhow::Error::msg(crate::output::Usage(format!(
                "the config has several pools; with --pool, {}",
                error.message()
            ))),
            _ => error.into(),
        })?;
        let name = name.0.to_owned();
        config.status_socket = None;
        // The other pools are there to be forwarded to, which never asks their policies. Theirs
        // is a value and not a name, since a config may forbid every linked policy.
        for (_, other) in config.pools.iter_mut().filter(|(other, _)| **other != name) {
            other.policy = vec![PolicyConfig::value(Abort)];
            (other.store_jobs, other.prestart) = (None, false);
        }
        Ok(Self { config, name })
    }

    pub(crate) fn pool(&mut self) -> &mut PoolConfig {
        self.config.pools.entry(self.name.clone()).or_default()
    }

    /// Replaces the chain with `first+second`. A policy that was in it keeps its options.
    pub(crate) fn use_policies(&mut self, chain: &str) {
        let pool = self.pool();
        let with_options = |asked: PolicyConfig| {
            pool.policy.iter().find(|old| old.name() == asked.name()).cloned().unwrap_or(asked)
        };
        pool.policy = chain.split('+').map(PolicyConfig::named).map(with_options).collect();
        // The new chain may have a store where the old had none, or the other way round.
        pool.store_jobs = Some(brimful::StoreJobs::Overflow);
    }

    pub(crate) fn check(&self, loader: &Loader) -> Result<()> {
        Ok(loader.check(&self.config).map(drop)?)
    }

    pub(crate) fn start(&self, loader: &Loader) -> Result<Rehearsal> {
        let pools = loader.clone().simulate_stores().start(&self.config)?;
        let pool = pools.get(&self.name)?;
        pool.register_job(|job: &MadeUp, _| {
            job.0.lock().unwrap().take().into_iter().for_each(|work| work());
            Ok(())
        })?;
        Ok(Rehearsal { info: pool.info(), pool, pools })
    }
}

pub(crate) struct Rehearsal {
    pub(crate) pool: Pool,
    pub(crate) info: PoolInfo,
    /// That pool, and those that it may forward to.
    pub(crate) pools: Pools,
}

/// Work in the shape of a job. With stores simulated, it is never written.
#[derive(serde::Serialize, serde::Deserialize)]
struct MadeUp(#[serde(skip)] Mutex<Option<Box<dyn FnOnce() + Send>>>, ());

impl Job for MadeUp {
    const KIND: &str = "brimful-rehearsal";
}

impl Rehearsal {
    /// The pool, with a label and a tenant if they are given.
    pub(crate) fn handle(&self, label: Option<&str>, tenant: Option<&str>) -> Pool {
        let pool = label.map_or_else(|| self.pool.clone(), |label| self.pool.labelled(label));
        tenant.map_or_else(|| pool.clone(), |tenant| pool.for_tenant(tenant))
    }

    /// Submits work through a handle, as a job if the chain could store one. `None` means that it was refused.
    pub(crate) fn offer(
        &self,
        pool: &Pool,
        work: impl FnOnce() + Send + 'static,
    ) -> Option<Placement> {
        if self.info.has_store() {
            pool.dispatch(MadeUp(Mutex::new(Some(Box::new(work))), ())).ok()
        } else {
            pool.execute(work).ok()
        }
    }
}

/// The chain's names, as `--policy` takes them.
pub(crate) fn chain_name(pool: &PoolInfo) -> String {
    pool.policies.iter().map(|policy| &*policy.name).collect::<Vec<_>>().join("+")
}
