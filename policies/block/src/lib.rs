//! The `block` policy: the caller waits for room.

#![forbid(unsafe_code)]

use brimful_core::{Overflow, Patience, PolicyError, RejectionPolicy, Setup, Verdict};

struct Block(Patience);

impl RejectionPolicy for Block {
    type Options = Patience;

    fn new(patience: Patience, _: &Setup) -> Result<Self, PolicyError> {
        Ok(Self(patience))
    }

    fn decide(&self, overflow: &Overflow) -> Verdict {
        self.0.verdict(overflow)
    }

    fn settings(&self) -> String {
        self.0.to_string()
    }
}

brimful_core::export_policy!("block", Block);

#[cfg(test)]
mod tests {
    use brimful_core::testing::Harness;
    use std::time::Duration;

    use super::*;

    fn behind(waiters: usize) -> Overflow<'static> {
        Overflow::new("test").with_load(1, 1, waiters)
    }

    #[test]
    fn by_default_1024_callers_wait_without_limit() {
        let block = Harness::new(POLICY, "").unwrap();
        assert_eq!(block.decide(&behind(1023)), Verdict::Wait(Duration::MAX));
        assert_eq!(block.decide(&behind(1024)), Verdict::Next);
    }

    #[test]
    fn options_set_both_limits() {
        let block = Harness::new(POLICY, "timeout = '50ms'\nmax_waiters = 2").unwrap();
        assert_eq!(block.decide(&behind(1)), Verdict::Wait(Duration::from_millis(50)));
        assert_eq!(block.decide(&behind(2)), Verdict::Next);
        assert_eq!(block.settings(), "timeout 50ms, max_waiters 2");
    }

    #[test]
    fn a_bad_option_is_named() {
        for (options, key) in [("timeout = 50", "timeout"), ("timout = '1s'", "timout")] {
            assert_eq!(Harness::new(POLICY, options).unwrap_err().key(), Some(key));
        }
    }
}
