//! What operators and monitoring see and do.

use super::subject::*;
use crate::store::{JobState, NewJob, Query, Rest};

super::checks![
    the_gauge_follows_the_lowest_pending_id,
    the_summary_has_a_row_for_each_kind_and_state,
    a_list_is_filtered_and_has_no_payloads,
    pages_follow_the_ids,
    retry_spares_running_jobs,
    delete_spares_running_jobs,
];

fn the_gauge_follows_the_lowest_pending_id(s: &mut Subject<'_>) {
    // The ages all differ, so an audit fails if the gauge reads the wrong job's.
    for (n, rest) in [(1, dead()), (4, delayed()), (3, failed()), (2, delayed())] {
        s.put(n, rest);
        s.tick(n);
        s.audit();
    }
    assert_eq!(s.store.delete(&s.ids([2]), deadline()), Ok(1));
    assert_eq!(s.audit(), (2, 1));
    s.claim(1, HOUR);
    assert_eq!(s.audit(), (2, 1));
    s.settle(3, 1, Some(dead()));
    assert_eq!(s.audit(), (1, 2));
    assert_eq!(s.store.retry(&s.ids([1]), deadline()), Ok(1));
    assert_eq!(s.audit(), (2, 1));
}

fn the_summary_has_a_row_for_each_kind_and_state(s: &mut Subject<'_>) {
    s.one_of_each();
    s.tick(5);
    s.insert(&[s.job(0, dead()), NewJob { kind: "other".into(), ..s.job(6, dead()) }]);

    let least = s.show(5).age;
    let mut summary = s.store.summary(deadline()).expect("summary");
    summary.sort_by_key(|row| (row.kind.clone(), row.state));
    let rows: Vec<_> = summary.iter().map(|row| (&*row.kind, row.state, row.count)).collect();
    let expected = [
        ("other", JobState::Dead, 1),
        (KIND, JobState::Ready, 2),
        (KIND, JobState::Delayed, 1),
        (KIND, JobState::Running, 1),
        (KIND, JobState::Dead, 2),
    ];
    assert_eq!(rows, expected);
    assert!((least..=s.show(5).age).contains(&summary[4].oldest), "job 5 was stored first");
}

fn a_list_is_filtered_and_has_no_payloads(s: &mut Subject<'_>) {
    s.one_of_each();
    s.insert(&[NewJob { kind: "other".into(), ..s.job(6, dead()) }]);
    let mut list = |kind: Option<&str>, state| {
        s.list(&Query { kind: kind.map(Into::into), state, ..Query::first(9) })
    };
    assert_eq!(list(None, Some(JobState::Running)), [1]);
    assert_eq!(list(None, Some(JobState::Ready)), [2, 3]);
    assert_eq!(list(None, Some(JobState::Delayed)), [4]);
    assert_eq!(list(None, Some(JobState::Dead)), [5, 6]);
    assert_eq!(list(Some(KIND), None), [1, 2, 3, 4, 5]);
    assert_eq!(list(Some("other"), Some(JobState::Dead)), [6]);
    assert_eq!(list(Some("other"), Some(JobState::Ready)), [0; 0]);

    let page = s.store.list(&Query::first(9), deadline()).expect("list");
    assert!(page.iter().all(|job| job.payload.is_none()));
    assert_eq!((page[4].state, &page[4].rest), (JobState::Dead, &dead()));
}

fn pages_follow_the_ids(s: &mut Subject<'_>) {
    let job = |n| match n % 500 {
        499 => NewJob { kind: "rare".into(), ..s.job(n, failed()) },
        _ => s.job(n, if n % 3 == 0 { dead() } else { failed() }),
    };
    s.insert(&(0..1500).rev().map(job).collect::<Vec<_>>());

    let mut walk = |mut query: Query| {
        let mut pages = Vec::new();
        loop {
            let page = s.list(&query);
            let Some(&last) = page.last() else { return pages };
            assert!(query.after.replace(s.id(last)) < query.after, "the pages do not advance");
            pages.push(page);
        }
    };
    let all: Vec<_> = (0..1500).collect();
    assert_eq!(walk(Query::first(700)), all.chunks(700).collect::<Vec<_>>());
    let rare = Query { kind: Some("rare".into()), ..Query::first(2) };
    assert_eq!(walk(rare), [vec![499, 999], vec![1499]]);
    assert!(walk(Query::first(0)).is_empty());
}

fn retry_spares_running_jobs(s: &mut Subject<'_>) {
    s.one_of_each();
    assert_eq!(s.store.retry(&[], deadline()), Ok(0));
    assert_eq!(s.store.retry(&s.ids([5, 1, 2, 3, 4, 5, 99]), deadline()), Ok(4));
    assert_eq!(s.audit(), (5, 0));

    assert_eq!(s.show(1).rest.attempts, 1);
    assert!(s.renew(1, 1, HOUR));
    assert!(!s.renew(2, 2, HOUR), "retrying ends a lapsed claim");
    assert_eq!(s.show(5).rest, Rest { attempts: 0, ..failed() });
    let claimed = s.claim(3, HOUR);
    assert_eq!(claimed.iter().map(|job| job.id).collect::<Vec<_>>(), s.ids(2..=5));
    assert!(claimed.iter().all(|job| job.attempts == 1 && !job.lapsed));
}

fn delete_spares_running_jobs(s: &mut Subject<'_>) {
    s.one_of_each();
    s.add([6]);
    assert_eq!(s.store.delete(&[], deadline()), Ok(0));
    let ids = s.ids([5, 1, 2, 3, 4, 5, 99]);
    assert_eq!(s.store.delete(&ids, deadline()), Ok(4));
    assert_eq!(s.store.delete(&ids, deadline()), Ok(0));
    assert_eq!(s.list(&Query::first(9)), [1, 6]);
    assert!(s.renew(1, 1, HOUR));
    assert!(!s.renew(2, 2, HOUR));
}
