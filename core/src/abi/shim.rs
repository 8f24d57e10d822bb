//! The plugin's side of the boundary. No panic gets past it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RResult, RStr, RString};
use serde::Serialize;
use serde::de::{DeserializeOwned, Deserializer};

use super::extension::receive;
use super::message::{Creation, Operation, Options, Request, encode};
use super::panics::contain;
use crate::store::{Store, StoreError};
use crate::wire::{PolicyBox, WireOverflow, WirePolicy, WireVerdict, code};
use crate::{PolicyError, RejectionPolicy, Verdict};

struct Shim<P> {
    /// `None` once closed.
    policy: Option<P>,
    store: Mutex<Option<Box<dyn Store>>>,
}

pub(super) fn wrap<P: RejectionPolicy>(policy: P) -> PolicyBox {
    PolicyBox::from_value(Shim { policy: Some(policy), store: Mutex::new(None) }, TD_Opaque)
}

pub(super) extern "C" fn create<P: RejectionPolicy>(
    creation: RStr<'_>,
) -> RResult<PolicyBox, RString> {
    let create = || {
        let Creation { options, setup, host_can_forward } = serde_json::from_str(&creation)
            .map_err(|_| PolicyError::new("it cannot read this host's set-up; rebuild it"))?;
        let policy = P::new(read_options(&options)?, &setup)?;
        if policy.forwards_to().is_some() && !host_can_forward {
            return Err(PolicyError::new("this host cannot forward tasks; upgrade brimful"));
        }
        Ok(wrap(policy))
    };
    let panicked =
        |message| PolicyError::new(format!("it panicked at set-up ({message}); fix or replace it"));
    let created = contain(create).unwrap_or_else(|message| Err(panicked(message)));
    created.map_err(|error| encode(&error).into()).into()
}

fn read_options<T: DeserializeOwned>(options: &Options) -> Result<T, PolicyError> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path<'_>| {
        unknown.get_or_insert_with(|| path.to_string());
    };
    let read = deserialize(serde_ignored::Deserializer::new(options, &mut note));
    // A misspelt key also leaves a required one missing; the misspelling is the better clue.
    if let Some(key) = unknown {
        return Err(PolicyError::in_option(key, "there is no such option; correct or remove it"));
    }
    read
}

#[cfg(not(feature = "options"))]
fn deserialize<'a, T: DeserializeOwned>(options: impl Deserializer<'a>) -> Result<T, PolicyError> {
    T::deserialize(options).map_err(|error| PolicyError::new(format!("{error} in its options")))
}

#[cfg(feature = "options")]
fn deserialize<'a, T: DeserializeOwned>(options: impl Deserializer<'a>) -> Result<T, PolicyError> {
    serde_path_to_error::deserialize(options).map_err(|error| match error.path().iter().next() {
        Some(_) => PolicyError::in_option(error.path().to_string(), error.inner().to_string()),
        None => PolicyError::new(format!("{} in its options", error.inner())),
    })
}

impl<P: RejectionPolicy> WirePolicy for Shim<P> {
    fn decide(&self, overflow: &WireOverflow<'_>) -> WireVerdict {
        let verdict = contain(|| self.policy.as_ref().map(|p| p.decide(&receive(overflow))));
        let (code, argument) = match verdict.ok().flatten() {
            Some(Verdict::Next) => (code::NEXT, 0),
            Some(Verdict::Reject) => (code::REJECT, 0),
            Some(Verdict::Discard) => (code::DISCARD, 0),
            Some(Verdict::RunOnCaller) => (code::RUN_ON_CALLER, 0),
            Some(Verdict::EvictOldest) => (code::EVICT_OLDEST, 0),
            Some(Verdict::Wait(limit)) => {
                (code::WAIT, limit.as_nanos().try_into().unwrap_or(u64::MAX))
            }
            Some(Verdict::Store) => (code::STORE, 0),
            Some(Verdict::Forward) => (code::FORWARD, 0),
            None => (code::PANICKED, 0),
        };
        WireVerdict { code, argument }
    }

    fn call(&self, request: RStr<'_>) -> RString {
        let panicked = |message| StoreError::broken(format!("the store panicked: {message}"));
        let answer = contain(|| self.answer(&request)).unwrap_or_else(|text| Err(panicked(text)));
        answer.unwrap_or_else(|error| encode(&Err::<(), _>(error))).into()
    }

    fn close(&mut self) {
        let store = std::mem::take(&mut self.store);
        let _ = contain(|| drop(store));
        let _ = contain(|| drop(self.policy.take()));
    }
}

impl<P: RejectionPolicy> Shim<P> {
    fn answer(&self, request: &str) -> Result<String, StoreError> {
        let request =
            serde_json::from_str(request).map_err(|_| StoreError::unsupported("this request"))?;
        let closed = || StoreError::broken("the store is not open");
        let policy = self.policy.as_ref().ok_or_else(closed)?;
        let store = || self.store.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        match request {
            Request::Settings => reply(Ok(policy.settings())),
            Request::ForwardsTo => reply(Ok(policy.forwards_to())),
            Request::Open(access) => {
                let mut store = store();
                if store.is_some() {
                    return Err(StoreError::broken(
                        "it serves another pool; give each pool its own",
                    ));
                }
                *store = Some(policy.open_store(access)?);
                reply(Ok(()))
            }
            Request::Close => {
                drop(store().take());
                reply(Ok(()))
            }
            Request::Abilities => reply(Ok(store().as_deref().ok_or_else(closed)?.abilities())),
            Request::Store { timeout, operation } => {
                operate(store().as_deref_mut().ok_or_else(closed)?, operation, timeout)
            }
        }
    }
}

fn operate(
    store: &mut dyn Store,
    operation: Operation<'_>,
    timeout: Duration,
) -> Result<String, StoreError> {
    let deadline = Instant::now() + timeout;
    match operation {
        Operation::Exchange(batch) => reply(store.exchange(&batch, deadline)),
        Operation::Gauge => reply(store.gauge(deadline)),
        Operation::Summary => reply(store.summary(deadline)),
        Operation::List(query) => reply(store.list(&query, deadline)),
        Operation::Show(id) => reply(store.show(id, deadline)),
        Operation::Retry(ids) => reply(store.retry(&ids, deadline)),
        Operation::Delete(ids) => reply(store.delete(&ids, deadline)),
    }
}

fn reply(result: Result<impl Serialize, StoreError>) -> Result<String, StoreError> {
    result.map(|value| encode(&Ok::<_, StoreError>(value)))
}
