//! Tests that hold a [`Store`] to its contract.
//!
//! Each entry point takes a function that opens the store for a pool name. Every call of it must
//! give a new handle on the same storage. The suite makes up names that no other run uses, so the
//! storage need not be empty; it leaves its jobs behind.
//!
//! A store is also checked for each [`Ability`] that it lists.
//!
//! A breach is a panic. The name of each check is printed before it starts.
//!
//! ```no_run
//! use brimful_core::store::{Access, conformance};
//! use brimful_core::{LinkedPolicy, Setup, testing::Harness};
//!
//! fn conforms(policy: LinkedPolicy) {
//!     conformance::replays(|pool| {
//!         let harness = Harness::with_setup(policy, "path = 'jobs.db'", &Setup::new(pool));
//!         harness.unwrap().open_store(Access::Pool).unwrap()
//!     });
//! }
//! ```

mod claims;
mod contents;
mod delays;
mod keys;
mod lanes;
mod operators;
mod sharing;
mod sizes;
mod starts;
mod subject;

use super::{Ability, Batch, Claim, NewJob, Rest, Store, StoreErrorKind, Token};
use subject::{AWKWARD, HOUR, Subject, dead, deadline, largest_payload};

type Check = (&'static str, fn(&mut Subject<'_>));

macro_rules! checks {
    ($($check:ident),* $(,)?) => {
        pub(super) const CHECKS: &[super::Check] = &[$((stringify!($check), $check)),*];
    };
}
use checks;

/// Checks a store that [replays](super::Storage::Replays). It must have room for 2,000 jobs a pool.
pub fn replays(open: impl Fn(&str) -> Box<dyn Store>) {
    let mut checks = vec![contents::CHECKS, claims::CHECKS, operators::CHECKS, sharing::CHECKS];
    checks.extend(Subject::new(&open).store.abilities().iter().map(|ability| match ability {
        Ability::Starts => starts::CHECKS,
        Ability::Lanes => lanes::CHECKS,
        Ability::UniqueKeys => keys::CHECKS,
        Ability::ByteLimit => sizes::CHECKS,
        Ability::DelayedCount => delays::CHECKS,
        Ability::Unknown => &[],
    }));
    for (name, check) in checks.concat() {
        eprintln!("conformance: {name}");
        let mut subject = Subject::new(&open);
        check(&mut subject);
        subject.audit();
    }
}

/// Checks a store that replays, and that `open` has limited to `max_jobs` a pool, dead or not.
///
/// The limit must be between 2 and 1,000.
pub fn limits(max_jobs: u32, open: impl Fn(&str) -> Box<dyn Store>) {
    assert!((2..=1000).contains(&max_jobs), "set the store's limit between 2 and 1,000");
    let mut s = Subject::new(&open);
    let [first_over, second_over] = [max_jobs + 1, max_jobs + 2];
    s.put(1, dead());

    let filling = Batch::inserting(&s.jobs(2..=first_over));
    for _ in 0..2 {
        let refused = s.exchange(&filling).refused;
        let refused: Vec<_> = refused.iter().map(|(id, error)| (*id, error.kind())).collect();
        assert_eq!(refused, [(s.id(first_over), StoreErrorKind::Full)], "only the excess");
    }
    let (known, unknown) = (s.jobs(1..=2), s.jobs([first_over]));
    s.store.insert(&known, deadline()).expect("a job that is there counts as inserted");
    assert_eq!(s.store.insert(&unknown, deadline()).unwrap_err().kind(), StoreErrorKind::Full);

    let mut neighbour = Subject::new(&open);
    neighbour.add(2..=max_jobs);
    if neighbour.can(Ability::UniqueKeys) {
        let jobs = [neighbour.keyed(1, "k"), neighbour.keyed(first_over, "k")];
        assert_eq!(neighbour.offer(&jobs), [(first_over, 1)], "a duplicate needs no room");
    }
    neighbour.add([1]);

    let claimed = s.exchange(&Batch { insert: unknown, ..s.claiming(1, 7, HOUR) }).claimed;
    assert_eq!(claimed.len(), 1, "a full store still hands out jobs");
    let settle = vec![s.settlement(s.number(claimed[0].id), 7, None)];
    let insert = s.jobs([first_over, first_over, second_over]);
    let refused = s.exchange(&Batch { settle, insert, ..Batch::default() }).refused;
    assert_eq!(refused.len(), 1, "a settlement makes room for an insert in its own batch");
    assert_eq!(refused[0].0, s.id(second_over));
    assert_eq!(s.audit(), (u64::from(max_jobs) - 1, 1));
}

/// Checks a store that only [saves](super::Storage::Saves).
///
/// `saved` reads back what the storage holds for a pool name. Order and repeats do not matter.
pub fn saves(open: impl Fn(&str) -> Box<dyn Store>, saved: impl Fn(&str) -> Vec<NewJob>) {
    let (mut s, mut neighbour) = (Subject::new(&open), Subject::new(&open));
    let mut jobs = s.jobs(1..=3);
    jobs[0].payload = largest_payload();
    jobs.extend((4..).zip(AWKWARD).map(|(n, text)| s.awkward_job(n, text)));
    if s.can(Ability::Lanes) {
        (jobs[1].label, jobs[2].tenant) = (Some("label".into()), Some("tenant".into()));
    }

    s.store.insert(&[], deadline()).expect("inserting nothing");
    s.store.insert(&jobs[..2], deadline()).expect("inserting");
    neighbour.add([1]);
    s.reopen().insert(&jobs[1..3], deadline()).expect("repeating an insert on another handle");
    let exchanged = s.exchange(&Batch::inserting(&jobs[3..]));
    assert!(exchanged.refused.is_empty() && exchanged.claimed.is_empty());

    let claim = Some(Claim::new(vec![jobs[0].kind.clone()], 1, Token(1)));
    let replaying = Batch { claim, ..Batch::inserting(&s.jobs([99])) };
    let refusal = s.store.exchange(&replaying, deadline()).unwrap_err();
    assert_eq!(refusal.kind(), StoreErrorKind::Unsupported);

    let mut found = saved(&s.pool);
    found.sort_by_key(|job| job.id);
    found.dedup();
    assert!(found == jobs, "the saved jobs differ from those that were inserted");
    assert_eq!(saved(&neighbour.pool), [neighbour.job(1, Rest::new("overflow"))]);
}
