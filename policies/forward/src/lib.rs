//! The `forward` policy: a closure that does not fit goes to another pool, if that one has room.
//!
//! The other pool's own policies are not asked, so two pools may forward to each other.

#![forbid(unsafe_code)]

use brimful_core::{Overflow, PolicyError, RejectionPolicy, Setup, Verdict};

#[derive(serde::Deserialize)]
struct Forward {
    pool: String,
}

impl RejectionPolicy for Forward {
    type Options = Self;

    fn new(options: Self, _: &Setup) -> Result<Self, PolicyError> {
        Ok(options)
    }

    fn decide(&self, _: &Overflow) -> Verdict {
        Verdict::Forward
    }

    fn forwards_to(&self) -> Option<&str> {
        Some(&self.pool)
    }

    fn settings(&self) -> String {
        format!("pool {}", self.pool)
    }
}

brimful_core::export_policy!("forward", Forward);

#[cfg(test)]
mod tests {
    use brimful_core::testing::Harness;

    use super::*;

    #[test]
    fn it_names_its_pool_and_forwards() {
        let policy = Harness::new(POLICY, "pool = 'spare'").unwrap();
        assert_eq!(policy.forwards_to().as_deref(), Some("spare"));
        assert_eq!(policy.decide(&Overflow::new("api")), Verdict::Forward);
    }
}
