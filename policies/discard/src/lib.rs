//! The `discard` policy: the new task is dropped, and its handle says so.

#![forbid(unsafe_code)]

use brimful_core::{NoOptions, Overflow, PolicyError, RejectionPolicy, Setup, Verdict};

struct Discard;

impl RejectionPolicy for Discard {
    type Options = NoOptions;
    const FINAL: bool = true;

    fn new(_: NoOptions, _: &Setup) -> Result<Self, PolicyError> {
        Ok(Self)
    }

    fn decide(&self, _: &Overflow) -> Verdict {
        Verdict::Discard
    }
}

brimful_core::export_policy!("discard", Discard);
