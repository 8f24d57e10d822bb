//! A pool's policies, set up and in order.

use std::sync::Arc;

use brimful_core::abi::client::Instance;
use brimful_core::abi::message::Options;
use brimful_core::store::Access;
use brimful_core::{Setup, Storage, Store, StoreError};

use super::code::{Code, Origin};
use super::masked::MaskedStore;
use crate::config::{PolicyConfig, PolicySource, Secrets};
use crate::error::{ConfigError, Errors};
use crate::util::text::{clipped, suggest};

/// A policy that is in a chain, or could be.
///
/// [`PoolInfo`](crate::PoolInfo) has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyInfo {
    /// The name that selects it, or the type of a value that the program made.
    pub name: String,
    /// Its crate's version.
    pub version: String,
    /// Its crate's description.
    pub description: String,
    /// Where its code came from.
    pub origin: Origin,
    /// Whether it always ends a chain.
    pub is_final: bool,
    /// Whether it keeps jobs.
    pub storage: Storage,
    /// In a chain, its effective options, as it chooses to show them. If any came from a variable,
    /// this names those variables instead.
    pub settings: String,
}

impl From<&Code> for PolicyInfo {
    fn from(code: &Code) -> Self {
        let says = code.plugin.description();
        Self {
            name: says.name.clone(),
            version: says.version.clone(),
            description: says.description.clone(),
            origin: code.origin.clone(),
            is_final: says.is_final,
            storage: says.storage,
            settings: String::new(),
        }
    }
}

pub(crate) struct Link {
    pub(crate) info: PolicyInfo,
    /// The name in `info`, as refusals share it.
    pub(crate) name: Arc<str>,
    pub(crate) forwards_to: Option<String>,
    pub(crate) instance: Arc<Instance>,
    /// `None` for a value that the program made.
    code: Option<Code>,
    pub(crate) options: Options,
    secrets: Secrets,
    /// Its key in the pool's table, such as `policy[1]`.
    key: String,
}

/// Looks a policy's code up by the name that was typed.
pub(crate) type Find<'a> = dyn FnMut(&str) -> Result<Code, ConfigError> + 'a;

pub(crate) struct Chain {
    pub(crate) links: Vec<Link>,
    pub(crate) setup: Setup,
}

impl Chain {
    /// Sets the policies up. Those whose code and options are as in `old` keep their state.
    pub(crate) fn new(
        policies: &[PolicyConfig],
        setup: Setup,
        find: &mut Find<'_>,
        old: Option<&Self>,
    ) -> Result<Self, ConfigError> {
        let mut chain = Self { links: Vec::new(), setup };
        let mut errors = Errors::default();
        for (index, policy) in policies.iter().enumerate() {
            let key =
                if policies.len() == 1 { "policy".into() } else { format!("policy[{index}]") };
            let link = chain.link(policy, key.clone(), find, old).map_err(|e| e.under(&key));
            chain.links.extend(errors.keep(link));
        }
        errors.into_result().map(|()| chain)
    }

    /// The policy that has a store.
    pub(crate) fn store(&self) -> Option<&Link> {
        self.links.iter().find(|link| link.info.storage != Storage::None)
    }

    pub(crate) fn replays(&self) -> bool {
        self.store().is_some_and(|link| link.info.storage == Storage::Replays)
    }

    /// The code that this chain runs under `name`.
    pub(crate) fn code(&self, name: &str) -> Option<&Code> {
        self.links.iter().filter_map(|link| link.code.as_ref()).find(|code| code.name() == name)
    }

    /// Makes the next link.
    fn link(
        &self,
        policy: &PolicyConfig,
        key: String,
        find: &mut Find<'_>,
        old: Option<&Self>,
    ) -> Result<Link, ConfigError> {
        if let Some(last) = self.links.last().filter(|last| last.info.is_final) {
            let (last, next) = (&last.info.name, policy.name());
            let remedy = "remove one, or swap them";
            return Err(ConfigError::new(format!(
                "`{last}` always ends the chain, so `{next}` would never be asked; {remedy}"
            )));
        }
        let (mut info, code, instance) = match &policy.source {
            PolicySource::Named(name) => {
                let code = find(name)?;
                let instance = self.instance(&code, policy, old)?;
                (PolicyInfo::from(&code), Some(code), instance)
            }
            PolicySource::Value(_) if !policy.options.is_empty() => {
                return Err(ConfigError::new("a ready value takes no options; remove them"));
            }
            PolicySource::Value(custom) => {
                let info = PolicyInfo {
                    name: custom.type_name.into(),
                    version: String::new(),
                    description: String::new(),
                    origin: Origin::Value,
                    is_final: custom.is_final,
                    storage: custom.storage,
                    settings: String::new(),
                };
                (info, None, Arc::clone(&custom.instance))
            }
        };
        if info.storage != Storage::None && self.store().is_some() {
            return Err(ConfigError::new("a chain may have one store only; remove the other"));
        }
        info.settings = policy.secrets.summary().unwrap_or_else(|| instance.settings());
        let (name, forwards_to) = (info.name.as_str().into(), instance.forwards_to());
        let PolicyConfig { options, secrets, .. } = policy.clone();
        Ok(Link { info, name, forwards_to, instance, code, options, secrets, key })
    }

    fn instance(
        &self,
        code: &Code,
        PolicyConfig { options, secrets, .. }: &PolicyConfig,
        old: Option<&Self>,
    ) -> Result<Arc<Instance>, ConfigError> {
        let is_unchanged = |link: &&Link| {
            link.code.as_ref().is_some_and(|old| old.is_same_as(code))
                && link.options == *options
                && !self.links.iter().any(|kept| Arc::ptr_eq(&kept.instance, &link.instance))
        };
        let kept = old.and_then(|old| old.links.iter().find(is_unchanged));
        let kept = kept.map(|link| Arc::clone(&link.instance));
        if let Some(kept) = kept.clone().filter(|_| old.is_some_and(|old| old.setup == self.setup))
        {
            return Ok(kept);
        }
        // Even a policy that is kept gets to refuse the pool's new sizes.
        let fresh = code.plugin.create(options, &self.setup).map_err(|refusal| {
            let (name, origin) = (code.name(), &code.origin);
            let message = secrets.mask(refusal.message());
            let error = ConfigError::new(format!("`{name}` ({origin}): {message}"));
            match refusal.key() {
                Some(option) => error.under(option),
                None => error,
            }
        })?;
        Ok(kept.unwrap_or_else(|| Arc::new(fresh)))
    }
}

impl Link {
    pub(crate) fn has_the_code_of(&self, other: &Self) -> bool {
        self.code.iter().zip(&other.code).all(|(ours, theirs)| ours.is_same_as(theirs))
    }

    /// Checks that the pool that it forwards to, if any, is one of `pools` and is not `own`.
    pub(crate) fn check_target<'a>(
        &self,
        own: &str,
        pools: impl Iterator<Item = &'a str>,
    ) -> Result<(), ConfigError> {
        let others: Vec<_> = pools.filter(|pool| *pool != own).collect();
        let message = match self.forwards_to.as_deref() {
            Some(target) if target == own => {
                "a pool cannot forward to itself; name another pool".to_owned()
            }
            Some(target) if !others.contains(&target) => {
                format!(
                    "there is no pool `{}` to forward to; {}",
                    self.secrets.mask(&clipped(target, 200)),
                    suggest(target, others)
                )
            }
            _ => return Ok(()),
        };
        Err(ConfigError::at("pool", message).under(&self.key))
    }

    pub(crate) fn open_store(&self, access: Access) -> Result<Box<dyn Store>, ConfigError> {
        let cannot_open = |error: StoreError| {
            let cause = self.secrets.mask(&error.to_string());
            format!("`{}` cannot open its store: {cause}", self.info.name)
        };
        let open =
            || self.instance.open_store(access).map_err(|e| ConfigError::new(cannot_open(e)));
        let store = self.code.as_ref().map_or_else(open, |code| code.as_the_only_copy(open));
        let store = store.map_err(|error| error.under(&self.key))?;
        Ok(Box::new(MaskedStore { store, secrets: self.secrets.clone() }))
    }
}
