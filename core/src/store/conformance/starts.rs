//! [`Ability::Starts`](crate::store::Ability::Starts): held claims, lapses and releases.

use std::time::Duration;

use super::checks;
use super::subject::{HOUR, LAPSED, Subject, deadline, failed};
use crate::store::{Batch, Claimed, JobState, Query};

checks![
    a_held_job_is_ready_and_has_used_no_attempt,
    a_start_costs_one_attempt_however_often_it_is_sent,
    a_start_that_does_not_match_is_lost,
    the_first_lapse_is_free,
    later_lapses_count_only_if_the_job_had_started,
    lapses_outlive_a_settlement_but_not_a_retry,
    a_released_job_keeps_its_place,
    a_release_returns_the_attempt,
    operators_leave_a_held_job_alone,
];

impl Subject<'_> {
    /// Claims up to `limit` jobs without starting them.
    #[track_caller]
    fn hold(&mut self, limit: u32, token: i64, lease: Duration) -> Vec<Claimed> {
        let mut batch = self.claiming(limit, token, lease);
        batch.claim.iter_mut().for_each(|claim| claim.defer_start = true);
        self.exchange(&batch).claimed
    }

    /// Whether the start matched.
    #[track_caller]
    fn start(&mut self, n: u32, token: i64) -> bool {
        let start = vec![self.lease(n, token)];
        self.exchange(&Batch { start, lease: HOUR, ..Batch::default() }).lost.is_empty()
    }

    #[track_caller]
    fn release(&mut self, n: u32, token: i64) {
        self.exchange(&Batch { release: vec![self.lease(n, token)], ..Batch::default() });
    }

    /// Holds job 1 with a lease that lapses at once, and checks what the claim and the store say.
    #[track_caller]
    fn assert_next_claim(&mut self, token: i64, lapses: u32, used: u32) {
        let claimed = self.hold(1, token, LAPSED).pop().expect("the job was not handed out");
        assert_eq!(claimed.lapses, lapses, "the claim's lapses");
        assert_eq!(claimed.attempts, used + 1, "the claim's attempts");
        let stored = self.show(1);
        assert_eq!(stored.lapses, lapses, "the stored lapses");
        assert_eq!(stored.rest.attempts, used, "the stored attempts");
    }
}

fn a_held_job_is_ready_and_has_used_no_attempt(s: &mut Subject<'_>) {
    s.put(1, failed());
    assert_eq!(s.hold(9, 1, HOUR)[0].attempts, failed().attempts + 1);
    let held = s.show(1);
    assert_eq!(held.state, JobState::Ready);
    assert_eq!(held.rest.attempts, failed().attempts);
    assert!(held.claimed);
    assert!(s.hold(9, 2, HOUR).is_empty(), "a held job was handed out again");
    assert!(s.renew(1, 1, HOUR));
    assert_eq!(s.list(&Query { state: Some(JobState::Ready), ..Query::first(9) }), [1]);
    assert_eq!(s.store.summary(deadline()).expect("summary")[0].state, JobState::Ready);
}

fn a_start_costs_one_attempt_however_often_it_is_sent(s: &mut Subject<'_>) {
    s.add([1]);
    s.hold(1, 1, HOUR);
    for _ in 0..2 {
        assert!(s.start(1, 1));
        let started = s.show(1);
        assert_eq!(started.state, JobState::Running);
        assert_eq!(started.rest.attempts, 1);
        assert!(started.claimed);
    }
}

fn a_start_that_does_not_match_is_lost(s: &mut Subject<'_>) {
    s.add([1]);
    s.hold(1, 1, HOUR);
    assert!(!s.start(1, 2), "another token");
    assert!(!s.start(2, 1), "another job");
    assert_eq!(s.show(1).rest.attempts, 0);
}

fn the_first_lapse_is_free(s: &mut Subject<'_>) {
    s.add([1]);
    s.assert_next_claim(1, 0, 0);
    assert!(s.start(1, 1), "a lease matches past its end");
    s.assert_next_claim(2, 1, 0);
}

fn later_lapses_count_only_if_the_job_had_started(s: &mut Subject<'_>) {
    s.put(1, failed());
    let used = failed().attempts;
    s.assert_next_claim(1, 0, used);
    s.assert_next_claim(2, 1, used);
    s.assert_next_claim(3, 1, used);
    s.start(1, 3);
    s.assert_next_claim(4, 2, used + 1);
    s.assert_next_claim(5, 2, used + 1);
    s.start(1, 5);
    s.assert_next_claim(6, 3, used + 2);
}

fn lapses_outlive_a_settlement_but_not_a_retry(s: &mut Subject<'_>) {
    s.add([1]);
    s.assert_next_claim(1, 0, 0);
    s.assert_next_claim(2, 1, 0);
    s.start(1, 2);
    s.settle(1, 2, Some(failed()));
    s.assert_next_claim(3, 1, failed().attempts);
    s.release(1, 3);
    s.assert_next_claim(4, 1, failed().attempts);
    assert_eq!(s.store.retry(&s.ids([1]), deadline()), Ok(1));
    s.assert_next_claim(5, 0, 0);
}

fn a_released_job_keeps_its_place(s: &mut Subject<'_>) {
    s.add(1..=2);
    s.tick(1);
    s.add(3..=4);
    assert_eq!(s.hold(3, 1, HOUR).len(), 3);
    assert!(s.renew(1, 1, HOUR));
    s.release(2, 9);
    assert!(s.show(2).claimed, "a release with another token was honoured");
    for n in [3, 1, 2, 2] {
        s.release(n, 1);
    }
    assert!(!s.renew(1, 1, HOUR), "a released job kept its token");
    let again = s.hold(9, 2, HOUR);
    assert_eq!(again.iter().map(|job| s.number(job.id)).collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert!(again.iter().all(|job| !job.lapsed && job.attempts == 1), "{again:?}");
}

fn a_release_returns_the_attempt(s: &mut Subject<'_>) {
    s.put(1, failed());
    s.hold(1, 1, HOUR);
    s.start(1, 1);
    s.release(1, 1);
    s.release(1, 1);
    let released = s.show(1);
    assert_eq!(released.rest, failed());
    assert!(!released.claimed);
}

fn operators_leave_a_held_job_alone(s: &mut Subject<'_>) {
    s.add([1]);
    s.hold(1, 1, HOUR);
    assert_eq!(s.store.retry(&s.ids([1]), deadline()), Ok(0));
    assert_eq!(s.store.delete(&s.ids([1]), deadline()), Ok(0));
    assert!(s.start(1, 1));
}
