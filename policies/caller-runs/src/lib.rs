//! The `caller-runs` policy: the caller does the work itself, which slows it down.
//!
//! An event loop must not run the task, so an async caller is slowed by waiting, as under `block`.

#![forbid(unsafe_code)]

use brimful_core::{Caller, Overflow, Patience, PolicyError, RejectionPolicy, Setup, Verdict};

struct CallerRuns(Patience);

impl RejectionPolicy for CallerRuns {
    type Options = Patience;

    fn new(patience: Patience, _: &Setup) -> Result<Self, PolicyError> {
        Ok(Self(patience))
    }

    fn decide(&self, overflow: &Overflow) -> Verdict {
        match overflow.caller() {
            Caller::Async => self.0.verdict(overflow),
            _ => Verdict::RunOnCaller,
        }
    }

    fn settings(&self) -> String {
        format!("async callers: {}", self.0)
    }
}

brimful_core::export_policy!("caller-runs", CallerRuns);

#[cfg(test)]
mod tests {
    use brimful_core::testing::Harness;
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_async_callers_wait() {
        let policy = Harness::new(POLICY, "timeout = '1s'").unwrap();
        let ask = |caller| policy.decide(&Overflow::new("test").with_caller(caller));
        assert_eq!(ask(Caller::Thread), Verdict::RunOnCaller);
        assert_eq!(ask(Caller::Worker), Verdict::RunOnCaller);
        assert_eq!(ask(Caller::Async), Verdict::Wait(Duration::from_secs(1)));
    }
}
