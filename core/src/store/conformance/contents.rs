//! What goes in comes out.

use std::time::Duration;

use super::subject::*;
use crate::store::{Batch, JobState, NewJob, Query, Rest};

super::checks![
    a_new_pool_is_empty,
    a_job_is_kept_as_it_was_given,
    a_repeated_insert_changes_nothing,
    payloads_come_back_byte_for_byte,
    awkward_text_stays_text,
    extreme_numbers_do_not_wrap,
];

fn a_new_pool_is_empty(s: &mut Subject<'_>) {
    s.insert(&[]);
    let exchanged = s.exchange(&Batch::default());
    assert!(exchanged.lost.is_empty() && exchanged.refused.is_empty());
    assert_eq!(exchanged.claimed, []);
    assert_eq!(s.claim(1, HOUR), []);
    assert_eq!(s.find(1), None);
    assert_eq!(s.audit(), (0, 0));
}

fn a_job_is_kept_as_it_was_given(s: &mut Subject<'_>) {
    let jobs = [s.job(1, Rest::new("overflow")), s.job(2, dead()), s.job(3, delayed())];
    s.insert(&jobs);
    s.store = s.reopen();

    for (job, state) in jobs.into_iter().zip([JobState::Ready, JobState::Dead, JobState::Delayed]) {
        let mut shown = s.show(s.number(job.id));
        if state == JobState::Delayed {
            assert_about_an_hour(shown.rest.due_in.replace(HOUR));
        }
        assert_eq!(shown.state, state);
        assert!(shown.age < HOUR);
        assert_eq!(NewJob::new(shown.id, shown.kind, shown.payload.unwrap(), shown.rest), job);
    }
}

fn a_repeated_insert_changes_nothing(s: &mut Subject<'_>) {
    s.one_of_each();
    let essence = |s: &mut Subject<'_>, n| {
        let job = s.show(n);
        (job.kind, job.state, job.payload, job.rest.attempts, job.rest.reason)
    };
    let before = [1, 2, 3, 4, 5].map(|n| essence(s, n));
    for rest in [Rest::new("again"), dead()] {
        let again = [1, 2, 3, 4, 5].map(|n| NewJob::new(s.id(n), "other", "0", rest.clone()));
        s.insert(&again);
        assert_eq!([1, 2, 3, 4, 5].map(|n| essence(s, n)), before);
    }
    assert!(s.renew(1, 1, HOUR), "the claim survives");

    s.insert(&[s.job(6, failed()), s.job(6, dead())]);
    assert_eq!(s.show(6).state, JobState::Ready, "the first of two in one batch stays");
    assert_eq!(s.audit(), (5, 1));

    s.add(1..=100);
    assert_eq!([1, 2, 3, 4, 5].map(|n| essence(s, n)), before, "in a large batch");
    assert_eq!(s.audit(), (99, 1));
}

fn payloads_come_back_byte_for_byte(s: &mut Subject<'_>) {
    let unusual = " {\"b\": 1.50, \"a\":1e400,\n\t\"a\": \"\\u0000\\u00e9é\\ud800\"} ";
    for (n, payload) in (1..).zip([unusual.into(), "1.0".into(), largest_payload()]) {
        s.insert(&[NewJob::new(s.id(n), KIND, &payload, Rest::new("overflow"))]);
        assert!(s.claim(1, HOUR)[0].payload == payload, "claimed payload {n} differs");
        s.settle(n, 1, Some(dead()));
        assert!(s.show(n).payload == Some(payload), "shown payload {n} differs");
    }
}

fn awkward_text_stays_text(s: &mut Subject<'_>) {
    let jobs: Vec<_> = (0..).zip(AWKWARD).map(|(n, text)| s.awkward_job(n, text)).collect();
    s.insert(&jobs);
    let mut kinds: Vec<_> =
        s.store.summary(deadline()).expect("summary").into_iter().map(|row| row.kind).collect();
    kinds.sort_by_key(|kind| AWKWARD.iter().position(|text| text == kind));
    assert_eq!(kinds, AWKWARD);

    for (n, job) in (0..).zip(jobs) {
        let shown = s.show(n);
        assert_eq!((&shown.kind, &shown.rest), (&job.kind, &job.rest));
        assert_eq!(s.list(&Query { kind: Some(job.kind.clone()), ..Query::first(99) }), [n]);
        assert_eq!(s.claim_kinds(&[&job.kind], 99), [n]);

        let text = job.kind.repeat(2);
        let rest = Rest { due_in: None, attempts: 1, reason: text.clone(), error: Some(text) };
        s.settle(n, 1, Some(rest.clone()));
        assert_eq!(s.show(n).rest, rest);
    }
}

fn extreme_numbers_do_not_wrap(s: &mut Subject<'_>) {
    s.put(1, Rest { due_in: Some(Duration::MAX), ..failed() });
    assert_eq!(s.show(1).state, JobState::Delayed);

    s.put(2, Rest { attempts: u32::MAX, ..failed() });
    for token in [i64::MIN, 0, i64::MAX] {
        assert_eq!(s.claim(token, Duration::MAX)[0].attempts, u32::MAX);
        assert_eq!(s.show(2).state, JobState::Running);
        assert!(s.renew(2, token, LAPSED));
    }
}
