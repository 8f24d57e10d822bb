//! [`Ability::ByteLimit`](crate::store::Ability::ByteLimit).

use super::checks;
use super::subject::{HOUR, Subject};
use crate::store::{Ability, NewJob, Rest};

checks![a_claim_ends_before_the_job_that_does_not_fit, a_large_job_does_not_lose_its_turn];

impl Subject<'_> {
    /// A job whose payload has `bytes` bytes, and about half as many characters.
    fn sized(&self, n: u32, bytes: usize) -> NewJob {
        let payload = format!("\"{}\"", "é".repeat(bytes / 2 - 1));
        NewJob { payload, ..self.job(n, Rest::new("overflow")) }
    }

    /// The numbers of the jobs that were claimed, and whether the claim was truncated.
    #[track_caller]
    fn claim_bytes(&mut self, max_bytes: u64) -> (Vec<u32>, bool) {
        let mut batch = self.claiming(99, 1, HOUR);
        batch.claim.iter_mut().for_each(|claim| claim.max_bytes = Some(max_bytes));
        let exchanged = self.exchange(&batch);
        (exchanged.claimed.iter().map(|job| self.number(job.id)).collect(), exchanged.truncated)
    }
}

fn a_claim_ends_before_the_job_that_does_not_fit(s: &mut Subject<'_>) {
    let sizes = [400, 600, 10, 50_000, 10, 10];
    s.insert(&Vec::from_iter((1..).zip(sizes).map(|(n, bytes)| s.sized(n, bytes))));
    assert_eq!(s.claim_bytes(1000), (vec![1, 2], true), "an exact fit");
    assert_eq!(s.claim_bytes(1000), (vec![3], true), "no job overtakes a large one");
    assert_eq!(s.claim_bytes(1000), (vec![4], true), "the first job always fits");
    assert_eq!(s.claim_bytes(1000), (vec![5, 6], false));
}

fn a_large_job_does_not_lose_its_turn(s: &mut Subject<'_>) {
    if !s.can(Ability::Lanes) {
        return;
    }
    let of = |tenant: &str, job| NewJob { tenant: Some(tenant.into()), ..job };
    let mut jobs: Vec<_> = (1..=20).map(|n| of("a", s.sized(n, 10))).collect();
    jobs.push(of("b", s.sized(21, 50_000)));
    s.insert(&jobs);
    let claimed = [s.claim_bytes(1000).0, s.claim_bytes(1000).0].concat();
    assert!(claimed.contains(&21), "two claims gave {claimed:?}");
}
