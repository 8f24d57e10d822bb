//! The host's side of the boundary.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abi_stable::library::{LibHeader, LibraryError};
use serde::de::DeserializeOwned;

use super::message::{Creation, Description, Operation, Options, Request, encode};
use super::{extension, shim};
use crate::store::{
    Ability, Access, Batch, Exchanged, Gauge, JobId, NewJob, Query, Store, StoreError, StoredJob,
    Summary,
};
use crate::wire::{LogSink, ModuleRef, PolicyBox, code};
use crate::{LinkedPolicy, Overflow, PolicyError, RejectionPolicy, Setup, Verdict};

/// Why a header is not one that this host can use.
#[derive(Debug, displaydoc::Display)]
pub enum Mismatch {
    /// The plugin opted out of the layout check.
    #[displaydoc("it carries no description of its layout")]
    NoLayout,
    /// It has another major version of this crate.
    #[displaydoc("it was built against brimful-core {0}")]
    Version(String),
    /// Its types are laid out differently.
    #[displaydoc("its binary layout is not that of brimful-core 1.x")]
    Layout,
}

impl std::error::Error for Mismatch {}

/// A plugin whose layout has been checked.
#[derive(Clone)]
pub struct Plugin {
    module: ModuleRef,
    description: Description,
}

impl Plugin {
    /// Checks a header's version and layout, and asks the plugin what it is.
    pub fn from_header(header: &'static LibHeader) -> Result<Self, Mismatch> {
        header.layout().ok_or(Mismatch::NoLayout)?;
        let module: ModuleRef = header.init_root_module().map_err(|error| match error {
            LibraryError::IncompatibleVersionNumber { actual_version, .. } => {
                Mismatch::Version(actual_version.to_string())
            }
            _ => Mismatch::Layout,
        })?;
        let description =
            serde_json::from_str(&module.describe()()).map_err(|_| Mismatch::Layout)?;
        Ok(Self { module, description })
    }

    /// Enters a linked policy the way a file is entered.
    pub fn linked(policy: LinkedPolicy) -> Result<Self, Mismatch> {
        Self::from_header(policy.header)
    }

    /// What the plugin says of itself.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Routes a plugin file's logs to `sink`. Not for linked policies.
    pub fn install_logging(&self, sink: LogSink) {
        self.module.install_logging()(sink);
    }

    /// Sets the policy up for one pool.
    pub fn create(&self, options: &Options, setup: &Setup) -> Result<Instance, PolicyError> {
        let creation = Creation {
            options: Cow::Borrowed(options),
            setup: Cow::Borrowed(setup),
            host_can_forward: true,
        };
        let creation = serde_json::to_string(&creation).map_err(|_| {
            PolicyError::new("the config's folder has a name that is not UTF-8; rename it")
        })?;
        let created = self.module.create()(creation.as_str().into()).into_result();
        created.map(Instance).map_err(|error| {
            serde_json::from_str(&error).unwrap_or_else(|_| PolicyError::new(error))
        })
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.description.fmt(f)
    }
}

/// A policy that has been set up for a pool.
pub struct Instance(PolicyBox);

impl Instance {
    /// Puts a ready value behind the boundary.
    pub fn from_value(policy: impl RejectionPolicy) -> Self {
        Self(shim::wrap(policy))
    }

    /// Asks the policy; `None` if it panicked. A verdict from a later 1.x reads as `Next`.
    #[inline]
    pub fn decide(&self, overflow: &Overflow) -> Option<Verdict> {
        let verdict = extension::send(overflow, |wire| self.0.decide(wire));
        Some(match (verdict.code, verdict.argument) {
            (code::REJECT, _) => Verdict::Reject,
            (code::DISCARD, _) => Verdict::Discard,
            (code::RUN_ON_CALLER, _) => Verdict::RunOnCaller,
            (code::EVICT_OLDEST, _) => Verdict::EvictOldest,
            (code::WAIT, u64::MAX) => Verdict::Wait(Duration::MAX),
            (code::WAIT, nanos) => Verdict::Wait(Duration::from_nanos(nanos)),
            (code::STORE, _) => Verdict::Store,
            (code::FORWARD, _) => Verdict::Forward,
            (code::PANICKED, _) => return None,
            _ => Verdict::Next,
        })
    }

    /// The policy's effective options, as it chooses to show them.
    pub fn settings(&self) -> String {
        self.call(&Request::Settings).unwrap_or_default()
    }

    /// The pool that the policy forwards to. A 1.0 plugin has none.
    pub fn forwards_to(&self) -> Option<String> {
        self.call(&Request::ForwardsTo).unwrap_or_default()
    }

    /// Opens the policy's store; dropping the result closes it. An instance has one at a time.
    pub fn open_store(self: &Arc<Self>, access: Access) -> Result<Box<dyn Store>, StoreError> {
        self.call::<()>(&Request::Open(access))?;
        Ok(Box::new(Remote(Arc::clone(self))))
    }

    /// Sends a message as it is. For the tests that pin the messages down.
    pub fn call_raw(&self, request: &str) -> String {
        self.0.call(request.into()).into()
    }

    fn call<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T, StoreError> {
        serde_json::from_str(&self.0.call(encode(request).as_str().into()))
            .map_err(|_| StoreError::broken("the store's answer cannot be read; rebuild it"))?
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Instance").field(&self.settings()).finish()
    }
}

/// A store on the far side of the boundary.
struct Remote(Arc<Instance>);

impl Remote {
    fn ask<T: DeserializeOwned>(
        &self,
        operation: Operation<'_>,
        deadline: Instant,
    ) -> Result<T, StoreError> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        self.0.call(&Request::Store { timeout, operation })
    }
}

impl Store for Remote {
    fn abilities(&self) -> Vec<Ability> {
        // A plugin built against 1.0 does not know the request, and has none.
        self.0.call(&Request::Abilities).unwrap_or_default()
    }

    fn insert(&mut self, jobs: &[NewJob], deadline: Instant) -> Result<(), StoreError> {
        self.exchange(&Batch::inserting(jobs), deadline)?.all_inserted()
    }

    fn exchange(&mut self, batch: &Batch, deadline: Instant) -> Result<Exchanged, StoreError> {
        self.ask(Operation::Exchange(Cow::Borrowed(batch)), deadline)
    }

    fn gauge(&mut self, deadline: Instant) -> Result<Gauge, StoreError> {
        self.ask(Operation::Gauge, deadline)
    }

    fn summary(&mut self, deadline: Instant) -> Result<Vec<Summary>, StoreError> {
        self.ask(Operation::Summary, deadline)
    }

    fn list(&mut self, query: &Query, deadline: Instant) -> Result<Vec<StoredJob>, StoreError> {
        self.ask(Operation::List(Cow::Borrowed(query)), deadline)
    }

    fn show(&mut self, id: JobId, deadline: Instant) -> Result<Option<StoredJob>, StoreError> {
        self.ask(Operation::Show(id), deadline)
    }

    fn retry(&mut self, ids: &[JobId], deadline: Instant) -> Result<u64, StoreError> {
        self.ask(Operation::Retry(ids.into()), deadline)
    }

    fn delete(&mut self, ids: &[JobId], deadline: Instant) -> Result<u64, StoreError> {
        self.ask(Operation::Delete(ids.into()), deadline)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = self.0.call::<()>(&Request::Close);
    }
}
