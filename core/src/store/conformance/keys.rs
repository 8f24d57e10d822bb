//! [`Ability::UniqueKeys`](crate::store::Ability::UniqueKeys).

use std::sync::Barrier;
use std::thread;

use super::checks;
use super::subject::{AWKWARD, HOUR, Subject, dead, deadline, delayed, longest_name};
use crate::store::{Ability, Batch, JobState, NewJob, Rest};

checks![
    a_second_job_with_the_key_is_a_duplicate,
    a_repeat_of_the_holder_is_not_a_duplicate,
    keys_are_compared_exactly,
    a_key_belongs_to_a_pool_kind_and_tenant,
    a_key_is_held_until_its_job_succeeds_or_dies,
    a_retry_skips_a_dead_job_whose_key_is_held,
    of_many_handles_one_gets_each_key,
];

impl Subject<'_> {
    pub(super) fn keyed(&self, n: u32, key: &str) -> NewJob {
        NewJob { unique_key: Some(key.into()), ..self.job(n, Rest::new("overflow")) }
    }

    /// Inserts the jobs, and gives the number of each duplicate with that of its holder.
    #[track_caller]
    pub(super) fn offer(&mut self, jobs: &[NewJob]) -> Vec<(u32, u32)> {
        let exchanged = self.exchange(&Batch::inserting(jobs));
        assert_eq!(exchanged.refused, []);
        let numbers = |&(new, holder)| (self.number(new), self.number(holder));
        let mut duplicates: Vec<_> = exchanged.duplicates.iter().map(numbers).collect();
        duplicates.sort_unstable();
        duplicates
    }
}

fn a_second_job_with_the_key_is_a_duplicate(s: &mut Subject<'_>) {
    assert_eq!(s.offer(&[s.keyed(1, "k"), s.keyed(2, "k"), s.keyed(3, "other")]), [(2, 1)]);
    let mut many = s.jobs(10..80);
    many[40] = s.keyed(50, "k");
    assert_eq!(s.offer(&many), [(50, 1)]);
    assert!(s.find(2).is_none() && s.find(50).is_none(), "a duplicate was stored");
    assert_eq!(s.show(1).unique_key.as_deref(), Some("k"));
}

fn a_repeat_of_the_holder_is_not_a_duplicate(s: &mut Subject<'_>) {
    for _ in 0..2 {
        assert_eq!(s.offer(&[s.keyed(1, "k"), s.keyed(1, "k")]), []);
    }
    s.claim(1, HOUR);
    s.settle(1, 1, Some(dead()));
    assert_eq!(s.offer(&[s.keyed(2, "k"), s.keyed(1, "k")]), [], "a repeat of a dead job");
}

fn keys_are_compared_exactly(s: &mut Subject<'_>) {
    let longest = longest_name();
    let keys: Vec<&str> = AWKWARD.into_iter().chain([&*longest]).collect();
    let jobs = |first| (first..).zip(&keys).map(|(n, key)| s.keyed(n, key)).collect::<Vec<_>>();
    let (holders, duplicates) = (jobs(1), jobs(101));
    assert_eq!(s.offer(&holders), []);
    let expected: Vec<_> = (101..).zip(1..).take(keys.len()).collect();
    assert_eq!(s.offer(&duplicates), expected);
}

fn a_key_belongs_to_a_pool_kind_and_tenant(s: &mut Subject<'_>) {
    assert_eq!(s.offer(&[s.keyed(1, "k"), NewJob { kind: "other".into(), ..s.keyed(2, "k") }]), []);
    let mut neighbour = Subject::new(s.open);
    assert_eq!(neighbour.offer(&[neighbour.keyed(1, "k")]), []);
    if s.can(Ability::Lanes) {
        let of = |n, tenant: &str| NewJob { tenant: Some(tenant.into()), ..s.keyed(n, "k") };
        let labelled = NewJob { label: Some("label".into()), ..of(5, "a") };
        let jobs = [of(3, "a"), of(4, "b"), labelled];
        assert_eq!(s.offer(&jobs), [(5, 3)]);
    }
}

fn a_key_is_held_until_its_job_succeeds_or_dies(s: &mut Subject<'_>) {
    s.offer(&[s.keyed(1, "k")]);
    s.claim(1, HOUR);
    assert_eq!(s.offer(&[s.keyed(2, "k")]), [(2, 1)], "while it runs");
    let settle = vec![s.settlement(1, 1, None)];
    let exchanged = s.exchange(&Batch { settle, ..Batch::inserting(&[s.keyed(2, "k")]) });
    assert_eq!(exchanged.duplicates, [], "in the batch that settles it");
    s.claim(1, HOUR);
    s.settle(2, 1, Some(dead()));
    assert_eq!(s.offer(&[NewJob { rest: delayed(), ..s.keyed(3, "k") }]), [], "once it is dead");
    assert_eq!(s.offer(&[s.keyed(4, "k")]), [(4, 3)], "while it is delayed");
    assert_eq!(s.store.delete(&s.ids([3]), deadline()), Ok(1));
    assert_eq!(s.offer(&[s.keyed(4, "k")]), [], "once it is deleted");
}

fn a_retry_skips_a_dead_job_whose_key_is_held(s: &mut Subject<'_>) {
    let dead_job = |n| NewJob { rest: dead(), ..s.keyed(n, "k") };
    let jobs = [s.keyed(1, "k"), dead_job(2), dead_job(3), s.job(4, dead())];
    assert_eq!(s.offer(&jobs), []);
    assert_eq!(s.store.retry(&s.ids(1..=4), deadline()), Ok(2));
    let skipped = s.show(2);
    assert_eq!(skipped.state, JobState::Dead);
    assert_eq!(skipped.key_holder, Some(s.id(1)));
    assert_eq!(s.show(1).key_holder, None);

    assert_eq!(s.store.delete(&s.ids([1]), deadline()), Ok(1));
    assert_eq!(s.show(2).key_holder, None);
    assert_eq!(s.store.retry(&s.ids(2..=3), deadline()), Ok(1), "two dead jobs share the key");
}

fn of_many_handles_one_gets_each_key(s: &mut Subject<'_>) {
    const HANDLES: u32 = 4;
    const KEYS: u32 = 20;
    let start = Barrier::new(HANDLES as usize);
    let duplicates: Vec<_> = thread::scope(|scope| {
        let spawn = |handle: u32| {
            // Each handle has the keys in another order, which deadlocks a store that locks as it goes.
            let job = |n: u32| s.keyed(handle * KEYS + n, &((n + handle * 3) % KEYS).to_string());
            let (batch, start) = (Batch::inserting(&Vec::from_iter((0..KEYS).map(job))), &start);
            let mut store = s.reopen();
            scope.spawn(move || {
                start.wait();
                store.exchange(&batch, deadline()).expect("exchange").duplicates
            })
        };
        let threads: Vec<_> = (0..HANDLES).map(spawn).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a handle failed")).collect()
    });
    assert_eq!(s.audit(), (KEYS.into(), 0));
    assert_eq!(duplicates.len() as u32, (HANDLES - 1) * KEYS);
    for (_, holder) in duplicates {
        assert!(s.find(s.number(holder)).is_some(), "the holder {holder} is not stored");
    }
}
