//! The `abort` policy: the caller gets its task back, as an error.

#![forbid(unsafe_code)]

use brimful_core::{NoOptions, Overflow, PolicyError, RejectionPolicy, Setup, Verdict};

/// The policy, for a program that wants it as a value.
#[derive(Debug)]
pub struct Abort;

impl RejectionPolicy for Abort {
    type Options = NoOptions;
    const FINAL: bool = true;

    fn new(_: NoOptions, _: &Setup) -> Result<Self, PolicyError> {
        Ok(Self)
    }

    fn decide(&self, _: &Overflow) -> Verdict {
        Verdict::Reject
    }
}

brimful_core::export_policy!("abort", Abort);
