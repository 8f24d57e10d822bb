//! Claiming, renewing and settling.

use super::subject::*;
use crate::store::{Batch, Claimed, JobState, NewJob, Rest};

super::checks![
    a_claim_takes_what_is_due,
    the_longest_due_go_first,
    other_kinds_are_left_alone,
    a_lapsed_claim_comes_due_again,
    a_lease_matches_past_its_end,
    a_stale_token_changes_nothing,
    a_settlement_sets_the_rest,
    a_settlement_without_an_error_keeps_the_last,
    an_exchange_settles_renews_inserts_then_claims,
    a_repeated_exchange_is_harmless,
];

fn a_claim_takes_what_is_due(s: &mut Subject<'_>) {
    let due = s.job(1, failed());
    s.insert(&[due.clone(), s.job(2, delayed()), s.job(3, dead())]);
    assert_eq!(s.claim(1, HOUR), [Claimed::new(due.id, due.kind, due.payload, 4, false)]);

    let running = s.show(1);
    assert_eq!((running.state, running.rest.attempts), (JobState::Running, 4));
    assert_about_an_hour(running.rest.due_in);
    assert_eq!(s.claim(2, HOUR), []);
    assert_eq!(s.audit(), (2, 1));

    s.settle(1, 1, None);
    assert_eq!(s.find(1), None);
}

fn the_longest_due_go_first(s: &mut Subject<'_>) {
    s.add([1]);
    s.claim(1, HOUR);
    for (n, kind) in [(5, "b"), (3, "a"), (6, "b"), (2, "b"), (4, "a")] {
        s.insert(&[NewJob { kind: kind.into(), ..s.job(n, failed()) }]);
        s.tick(n);
    }
    s.settle(1, 1, Some(failed()));

    assert_eq!(s.claim_kinds(&[KIND, "a", "b"], 0), [0; 0]);
    assert_eq!(s.claim_kinds(&[KIND, "a", "b"], 3), [5, 3, 6]);
    assert_eq!(s.claim_kinds(&["b", "a", "b", KIND], 9), [2, 4, 1]);
}

fn other_kinds_are_left_alone(s: &mut Subject<'_>) {
    s.insert(&[NewJob { kind: "unhandled".into(), ..s.job(1, failed()) }]);
    s.add([2]);
    assert_eq!(s.claim_kinds(&[], 9), [0; 0]);
    assert_eq!(s.claim_kinds(&[KIND, "absent"], 1), [2]);
    assert_eq!(s.show(1).rest, failed());
    assert_eq!(s.claim_kinds(&[KIND, "unhandled"], 9), [1]);
}

fn a_lapsed_claim_comes_due_again(s: &mut Subject<'_>) {
    s.add([1]);
    let mut claim = |token| {
        let claimed = s.claim(token, LAPSED);
        assert_eq!(s.show(1).state, JobState::Ready);
        claimed.iter().map(|job| (job.attempts, job.lapsed)).collect::<Vec<_>>()
    };
    assert_eq!([claim(1), claim(2), claim(3)], [[(1, false)], [(2, true)], [(3, true)]]);

    s.settle(1, 3, Some(failed()));
    assert!(!s.claim(4, HOUR)[0].lapsed, "a settled claim has not lapsed");
}

fn a_lease_matches_past_its_end(s: &mut Subject<'_>) {
    s.add([1, 2]);
    s.claim(1, LAPSED);
    assert!(s.renew(1, 1, HOUR));
    s.settle(2, 1, None);

    let renewed = s.show(1);
    assert_eq!((renewed.state, renewed.rest.attempts), (JobState::Running, 1));
    assert_about_an_hour(renewed.rest.due_in);
    assert_eq!(s.claim(2, HOUR), []);
    assert_eq!(s.audit(), (1, 0));
}

fn a_stale_token_changes_nothing(s: &mut Subject<'_>) {
    s.add([1]);
    s.claim(1, LAPSED);
    s.claim(2, HOUR);
    s.insert(&[s.job(2, failed()), s.job(3, dead())]);

    for (n, token) in [(1, 1), (2, 0), (2, 2), (3, 2), (4, 2)] {
        assert!(!s.renew(n, token, LAPSED));
        for rest in [None, Some(dead()), Some(delayed())] {
            s.settle(n, token, rest);
        }
    }
    let states = [1, 2, 3].map(|n| s.show(n).state);
    assert_eq!(states, [JobState::Running, JobState::Ready, JobState::Dead]);
    assert_eq!(s.audit(), (2, 1));
}

fn a_settlement_sets_the_rest(s: &mut Subject<'_>) {
    s.add(1..=4);
    s.claim(1, HOUR);
    let rests = [None, Some(failed()), Some(delayed()), Some(dead())];
    let settle = (1..).zip(rests).map(|(n, rest)| s.settlement(n, 1, rest)).collect();
    s.exchange(&Batch { settle, ..Batch::default() });

    assert_eq!(s.find(1), None);
    let [ready, later, given_up] = [2, 3, 4].map(|n| s.show(n));
    assert_eq!((ready.state, ready.rest), (JobState::Ready, failed()));
    assert_eq!((given_up.state, given_up.rest), (JobState::Dead, dead()));
    assert_eq!(later.state, JobState::Delayed);
    assert_about_an_hour(later.rest.due_in);
    assert!((1..=4).all(|n| !s.renew(n, 1, HOUR)), "settling ends the claim");
    assert_eq!(s.audit(), (2, 1));
}

fn a_settlement_without_an_error_keeps_the_last(s: &mut Subject<'_>) {
    s.put(1, failed());
    s.claim(1, HOUR);
    s.settle(1, 1, Some(Rest::new("shutdown")));
    assert_eq!(s.show(1).rest, Rest { error: failed().error, ..Rest::new("shutdown") });
}

fn an_exchange_settles_renews_inserts_then_claims(s: &mut Subject<'_>) {
    s.add(1..=3);
    s.claim(1, LAPSED);
    let exchanged = s.exchange(&Batch {
        settle: vec![s.settlement(1, 1, None), s.settlement(2, 1, Some(failed()))],
        renew: vec![s.lease(2, 1), s.lease(3, 1)],
        insert: s.jobs([1, 4]),
        ..s.claiming(9, 2, HOUR)
    });

    assert_eq!(exchanged.lost, [s.lease(2, 1)], "2 was settled before it was renewed");
    assert_eq!(exchanged.refused, []);
    let mut claimed: Vec<_> =
        exchanged.claimed.iter().map(|job| (s.number(job.id), job.attempts, job.lapsed)).collect();
    claimed.sort_unstable();
    // 1 was deleted and then inserted anew; 3 was renewed before the claim could take it.
    assert_eq!(claimed, [(1, 1, false), (2, 4, false), (4, 1, false)]);
    assert_eq!(s.audit(), (4, 0));
}

fn a_repeated_exchange_is_harmless(s: &mut Subject<'_>) {
    s.add(1..=4);
    s.claim(1, HOUR);
    let rests = [(1, None), (2, Some(failed())), (3, Some(dead())), (1, None), (3, Some(dead()))];
    let batch = Batch {
        settle: rests.into_iter().map(|(n, rest)| s.settlement(n, 1, rest)).collect(),
        renew: vec![s.lease(4, 1)],
        insert: vec![s.job(5, Rest::new("overflow")), s.job(6, dead())],
        ..s.claiming(9, 2, HOUR)
    };
    for _ in 0..2 {
        let exchanged = s.exchange(&batch);
        assert!(exchanged.lost.is_empty() && exchanged.refused.is_empty());
        let claims = [2, 4, 5].map(|n| s.show(n)).map(|job| (job.state, job.rest.attempts));
        assert_eq!(claims, [4, 1, 1].map(|attempts| (JobState::Running, attempts)));
        assert_eq!(s.audit(), (3, 2));
    }
}
