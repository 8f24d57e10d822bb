//! The contract between the brimful thread pool and its rejection policies.
//!
//! A policy decides what happens to a task that does not fit; the pool carries the decision out.
//! A plugin is a `cdylib` crate, in safe Rust, that implements [`RejectionPolicy`] and calls
//! [`export_policy!`] once.
//!
//! ```
//! use brimful_core::{NoOptions, Overflow, PolicyError, RejectionPolicy, Setup, Verdict};
//! use std::time::Duration;
//!
//! struct CheckoutFirst;
//!
//! impl RejectionPolicy for CheckoutFirst {
//!     type Options = NoOptions;
//!
//!     fn new(_: NoOptions, _: &Setup) -> Result<Self, PolicyError> {
//!         Ok(Self)
//!     }
//!
//!     fn decide(&self, overflow: &Overflow) -> Verdict {
//!         match overflow.label() {
//!             Some("checkout") => Verdict::Wait(Duration::from_millis(200)),
//!             _ => Verdict::Next,
//!         }
//!     }
//! }
//!
//! brimful_core::export_policy!("checkout-first", CheckoutFirst);
//!
//! # fn main() -> Result<(), PolicyError> {
//! let policy = brimful_core::testing::Harness::new(POLICY, "")?;
//! assert_eq!(policy.decide(&Overflow::new("orders")), Verdict::Next);
//! # Ok(())
//! # }
//! ```
//!
//! A policy that keeps jobs also implements [`Store`].
//!
//! # Features
//!
//! All are on by default. A plugin that needs none of them builds faster without.
//!
//! | Feature | Gives |
//! |---|---|
//! | `logging` | [`log`], and a plugin file's `log` and `tracing` output in its host's log |
//! | `options` | [`Period`], [`Patience`], and errors that name the option whose value is wrong |
//! | `testing` | [`testing`] |

#[doc(hidden)]
pub mod abi;
mod overflow;
#[cfg(feature = "options")]
mod patience;
#[cfg(feature = "options")]
mod period;
mod policy;
mod setup;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod verdict;
#[doc(hidden)]
pub mod wire;

pub use abi::export::LinkedPolicy;
/// For plugins that log. A plugin file's records go to its host.
#[cfg(feature = "logging")]
pub use log;
pub use overflow::{Caller, Overflow, Reason};
#[cfg(feature = "options")]
pub use patience::Patience;
#[cfg(feature = "options")]
pub use period::{Period, PeriodError};
pub use policy::{NoOptions, PolicyError, RejectionPolicy};
pub use setup::Setup;
pub use store::{JobId, Storage, Store, StoreError};
pub use verdict::Verdict;
/// For plugins with no other dependency. Derives need `#[serde(crate = "brimful_core::serde")]`.
pub use {serde, serde_json};
