//! Unit tests for policies, through the same boundary that a host uses.

use std::sync::Arc;

use crate::abi::client::{Instance, Plugin};
use crate::store::{Access, Store, StoreError};
use crate::{LinkedPolicy, Overflow, PolicyError, Setup, Verdict};

/// A policy, set up as a pool would set it up.
///
/// It takes the `POLICY` constant that [`export_policy!`](crate::export_policy) defines. The
/// [crate's example](crate) shows its use.
#[derive(Debug)]
pub struct Harness(Arc<Instance>);

impl Harness {
    /// Sets the policy up for a [default pool](Setup::new). `options` is TOML, such as
    /// `timeout = "50ms"`.
    ///
    /// # Errors
    ///
    /// If `options` is not TOML or has a key that the policy does not read, or if the policy refuses
    /// them or panics.
    pub fn new(policy: LinkedPolicy, options: &str) -> Result<Self, PolicyError> {
        Self::with_setup(policy, options, &Setup::new("test"))
    }

    /// Sets the policy up for the given pool.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn with_setup(
        policy: LinkedPolicy,
        options: &str,
        setup: &Setup,
    ) -> Result<Self, PolicyError> {
        let options = toml::from_str(options)
            .map_err(|error| PolicyError::new(format!("the options are not TOML: {error}")))?;
        let plugin = Plugin::linked(policy).map_err(|error| PolicyError::new(error.to_string()))?;
        Ok(Self(Arc::new(plugin.create(&options, setup)?)))
    }

    /// Asks the policy.
    ///
    /// # Panics
    ///
    /// If the policy does.
    #[track_caller]
    pub fn decide(&self, overflow: &Overflow) -> Verdict {
        self.0.decide(overflow).expect("the policy panicked")
    }

    /// What the policy shows operators of its options.
    pub fn settings(&self) -> String {
        self.0.settings()
    }

    /// The pool that the policy forwards to, if any.
    pub fn forwards_to(&self) -> Option<String> {
        self.0.forwards_to()
    }

    /// Opens the policy's store. Every call on it crosses the boundary as a message.
    ///
    /// # Errors
    ///
    /// If the policy has no store, or cannot open it.
    pub fn open_store(&self, access: Access) -> Result<Box<dyn Store>, StoreError> {
        self.0.open_store(access)
    }
}
