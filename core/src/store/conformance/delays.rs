//! [`Ability::DelayedCount`](crate::store::Ability::DelayedCount).

use std::time::{Duration, Instant};

use super::checks;
use super::subject::{HOUR, Subject, dead, deadline, delayed};
use crate::store::{Ability, Gauge, NewJob, Rest};

checks![
    delayed_jobs_are_counted_through_every_change,
    a_job_that_falls_due_joins_the_backlog,
    the_longest_wait_is_that_of_any_lane_or_kind,
];

impl Subject<'_> {
    #[track_caller]
    fn gauge(&mut self) -> Gauge {
        self.store.gauge(deadline()).expect("gauge")
    }
}

fn delayed_jobs_are_counted_through_every_change(s: &mut Subject<'_>) {
    assert_eq!(s.gauge().longest_wait, Some(Duration::ZERO));
    let many: Vec<_> = (1..=70).map(|n| s.job(n, delayed())).collect();
    for _ in 0..2 {
        s.insert(&many);
        s.insert(&[s.job(71, delayed()), s.job(72, dead())]);
    }
    let gauge = s.gauge();
    assert_eq!(gauge.delayed, 71);
    assert_eq!(gauge.longest_wait, Some(Duration::ZERO), "a delayed job is not waiting");

    assert_eq!(s.store.retry(&s.ids([1]), deadline()), Ok(1));
    assert_eq!(s.store.delete(&s.ids([2]), deadline()), Ok(1));
    s.claim(1, HOUR);
    let gauge = s.gauge();
    assert_eq!(gauge.delayed, 69, "a claimed job is not delayed");
    assert_eq!(gauge.longest_wait, Some(Duration::ZERO), "a claimed job is not waiting");
    s.settle(1, 1, Some(delayed()));
    assert_eq!(s.gauge().delayed, 70);
}

fn a_job_that_falls_due_joins_the_backlog(s: &mut Subject<'_>) {
    const DELAY: Duration = Duration::from_millis(20);
    s.put(1, Rest { due_in: Some(DELAY), ..Rest::new("delayed") });
    let give_up = deadline();
    while s.gauge().delayed > 0 {
        assert!(Instant::now() < give_up, "the job is still counted as delayed");
    }
    let waited = s.gauge().longest_wait.expect("the longest wait");
    let age = s.show(1).age;
    assert!(waited + DELAY <= age, "its delay was counted: it waited {waited:?} of {age:?}");
    assert_eq!(s.claim(1, HOUR).len(), 1);
}

fn the_longest_wait_is_that_of_any_lane_or_kind(s: &mut Subject<'_>) {
    let tenant = s.can(Ability::Lanes).then(|| "tenant".into());
    let [first, second, third] = s.jobs(1..=3).try_into().expect("three jobs");
    let jobs = [NewJob { tenant, ..first }, NewJob { kind: "zebra".into(), ..second }, third];
    for (n, job) in (1..).zip(jobs) {
        s.insert(&[job]);
        s.tick(n);
    }
    for n in 1..=3 {
        let (before, waited, after) = (s.show(n).age, s.gauge().longest_wait, s.show(n).age);
        assert!((Some(before)..=Some(after)).contains(&waited), "job {n}: {waited:?}");
        assert_eq!(s.store.delete(&s.ids([n]), deadline()), Ok(1));
    }
}
