//! The trait that every policy implements.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::store::{Access, Storage, Store, StoreError};
use crate::{Overflow, Setup, Verdict};

/// Decides what happens to a task that does not fit in its pool.
///
/// Each pool has its own value, shared by all submitting threads. Panics are caught: in
/// [`new`](Self::new) one fails the load, and in [`decide`](Self::decide) it moves on to the next
/// policy.
///
/// The [crate's example](crate) is a whole policy.
pub trait RejectionPolicy: Send + Sync + Sized + 'static {
    /// The policy's TOML table, less `name`. Keys that this type does not read are refused.
    type Options: DeserializeOwned;

    /// Whether the policy always ends the chain. A chain that goes on after it is refused.
    const FINAL: bool = false;

    /// What [`open_store`](Self::open_store) gives.
    const STORAGE: Storage = Storage::None;

    /// Checks the options. It also runs for `brimful check`, so it should open and start nothing.
    fn new(options: Self::Options, setup: &Setup) -> Result<Self, PolicyError>;

    /// Answers for one task. It runs on the submitter, which may be an event loop: never block.
    fn decide(&self, overflow: &Overflow) -> Verdict;

    /// The effective options, in one line for operators. Leave secrets out.
    fn settings(&self) -> String {
        String::new()
    }

    /// The pool to which [`Verdict::Forward`] sends tasks. The host asks once, at set-up, and
    /// refuses a name that is not another pool of the same config.
    fn forwards_to(&self) -> Option<&str> {
        None
    }

    /// Opens the place where [`Verdict::Store`] puts jobs. Set [`STORAGE`](Self::STORAGE) too.
    fn open_store(&self, access: Access) -> Result<Box<dyn Store>, StoreError> {
        let _ = access;
        Err(StoreError::unsupported("storing jobs"))
    }
}

/// The options of a policy that has none.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct NoOptions {}

/// Why a policy could not be set up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyError {
    key: Option<String>,
    message: String,
}

impl PolicyError {
    /// An error with this message, which should name the cause and the remedy.
    pub fn new(message: impl Into<String>) -> Self {
        Self { key: None, message: message.into() }
    }

    /// An error in one option, so that the host can point at its line.
    pub fn in_option(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: Some(key.into()), message: message.into() }
    }

    /// The option at fault, if there is one.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The cause and the remedy.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(key) = &self.key {
            write!(f, "option `{key}`: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for PolicyError {}
