//! How a store fails.

use serde::{Deserialize, Serialize};

/// What the host may conclude from a [`StoreError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// There is no room for new jobs. Nothing changed; a batch without inserts may succeed.
    Full,
    /// The store is busy or out of reach. Nothing changed; it may recover by itself.
    Unavailable,
    /// The commit may or may not have happened.
    Uncertain,
    /// Something about one of the new jobs cannot be stored. Nothing changed; the host tries each
    /// alone.
    BadJob,
    /// The store does not do this.
    Unsupported,
    /// Anything else. Nothing changed; an operator probably has to act.
    #[serde(other)]
    Broken,
}

/// A store's failure. Its message reaches logs and terminals: name the cause and the remedy, and
/// keep secrets and payloads out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, displaydoc::Display)]
#[displaydoc("{message}")]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
}

impl std::error::Error for StoreError {}

impl StoreError {
    /// An error of this kind.
    pub fn new(kind: StoreErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// An error of the kind [`StoreErrorKind::Broken`].
    pub fn broken(message: impl Into<String>) -> Self {
        Self::new(StoreErrorKind::Broken, message)
    }

    /// The [`StoreErrorKind::Full`] error of a store whose option `max_jobs` has been reached.
    pub fn at_limit(max_jobs: i64) -> Self {
        let remedy = "let it drain, delete dead jobs or raise the limit";
        let message = format!("the backlog has reached `max_jobs` ({max_jobs}); {remedy}");
        Self::new(StoreErrorKind::Full, message)
    }

    pub(crate) fn unsupported(what: &str) -> Self {
        Self::new(StoreErrorKind::Unsupported, format!("this policy does not support {what}"))
    }

    /// What the host may conclude.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}
