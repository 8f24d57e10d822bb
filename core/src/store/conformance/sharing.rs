//! Several handles on the same storage.

use std::sync::Barrier;
use std::thread;

use super::subject::*;
use crate::store::{Batch, Claim, JobId, Lease, NewJob, Query, Settlement, Store, Token};

super::checks![
    handles_on_one_pool_share_its_jobs,
    pools_never_see_each_other,
    awkward_pool_names_are_all_different,
    concurrent_claimers_never_share_a_job,
];

fn handles_on_one_pool_share_its_jobs(s: &mut Subject<'_>) {
    let mut peer = s.reopen();
    assert_eq!(s.claim(1, HOUR), []);
    peer.insert(&s.jobs([1]), deadline()).expect("insert");
    assert_eq!(s.claim(1, HOUR).len(), 1);
    assert_eq!(peer.exchange(&s.claiming(9, 2, HOUR), deadline()).expect("claim").claimed, []);

    s.store = peer;
    assert_eq!(s.audit(), (1, 0));
    s.settle(1, 1, None);
    assert_eq!(s.find(1), None, "a claim belongs to its token, not to a handle");
}

fn pools_never_see_each_other(s: &mut Subject<'_>) {
    s.one_of_each();
    let mut other = Subject::new(s.open);
    let exchanged = other.exchange(&Batch {
        settle: vec![s.settlement(1, 1, None), s.settlement(2, 2, Some(dead()))],
        renew: vec![s.lease(1, 1)],
        ..s.claiming(9, 3, HOUR)
    });
    assert_eq!((exchanged.lost, exchanged.claimed), (vec![s.lease(1, 1)], vec![]));
    assert_eq!(other.store.show(s.id(3), deadline()), Ok(None));
    assert_eq!(other.store.retry(&s.ids(1..=5), deadline()), Ok(0));
    assert_eq!(other.store.delete(&s.ids(1..=5), deadline()), Ok(0));
    assert_eq!(other.audit(), (0, 0));
    assert_eq!(s.audit(), (4, 1));
}

fn awkward_pool_names_are_all_different(s: &mut Subject<'_>) {
    for (n, text) in (0..).zip(AWKWARD) {
        s.store = (s.open)(&format!("{}{text}", s.pool));
        s.add([n]);
        assert_eq!(s.list(&Query::first(99)), [n], "in the pool that ends with {text:?}");
    }
}

fn concurrent_claimers_never_share_a_job(s: &mut Subject<'_>) {
    s.add(0..400);
    let start = &Barrier::new(4);
    let peers = [1, 2, 3, 4].map(|n| (n, s.reopen(), s.jobs(300 + 100 * n..400 + 100 * n)));
    let mut ran = thread::scope(|scope| {
        let peers = peers.map(|(n, mut store, jobs)| {
            scope.spawn(move || {
                start.wait();
                work(&mut *store, i64::from(n) << 32, &jobs)
            })
        });
        peers.map(|peer| peer.join().expect("a claimer failed")).concat()
    });
    ran.sort_unstable();
    assert!(ran == s.ids(0..800), "{} claims did not cover 800 jobs once each", ran.len());
    assert_eq!(s.audit(), (0, 0));
}

/// Inserts `jobs` a few at a time, while claiming and settling until nothing is left to claim.
fn work(store: &mut dyn Store, mut token: i64, jobs: &[NewJob]) -> Vec<JobId> {
    let (mut ran, mut settle, mut inserts) = (Vec::new(), Vec::new(), jobs.chunks(5));
    loop {
        token += 1;
        let insert = inserts.next().unwrap_or_default().to_vec();
        let claim = Some(Claim::new(vec![KIND.into()], 7, Token(token)));
        let batch = Batch { settle, insert, claim, lease: HOUR, ..Batch::default() };
        let claimed = store.exchange(&batch, deadline()).expect("exchange").claimed;
        store.gauge(deadline()).expect("gauge");
        if claimed.is_empty() && batch.insert.is_empty() {
            return ran;
        }
        ran.extend(claimed.iter().map(|job| job.id));
        let leases = claimed.iter().map(|job| Lease { id: job.id, token: Token(token) });
        settle = leases.map(|lease| Settlement::new(lease, None)).collect();
    }
}
