//! What an overflow costs under each policy that does not wait, on a pool that is held full.

use std::thread;
use std::time::{Duration, Instant};

use brimful_tests::built;
use brimful_tests::gate::Gate;

use crate::race::Bench;
use crate::{count, java};

const IN_THE_JDK: [&str; 4] = ["abort", "discard", "discard-oldest", "caller-runs"];

pub(crate) fn races(bench: &Bench) {
    for (callers, queue) in [(1, 16), (4, 1024), (40, 10_240)] {
        for policy in IN_THE_JDK.into_iter().chain(["breaker"]) {
            let name = format!("overflow: {policy}, {callers} on {queue}");
            let peers = if IN_THE_JDK.contains(&policy) { &java::POOLS[..2] } else { &[] };
            bench
                .race(&name, |count| overflow(policy, callers, queue, count))
                .java_peers(peers, &format!("{policy} {callers} {queue}"))
                .run();
        }
    }
}

fn overflow(policy: &str, callers: usize, queue: usize, count: u64) -> Duration {
    let pool =
        built::pool(&format!("core_threads = 1\nqueue_capacity = {queue}\npolicy = '{policy}'"));
    let _gate = Gate::fill(&pool);
    let started = Instant::now();
    thread::scope(|scope| {
        for share in count::shares(count, callers) {
            let pool = &pool;
            scope.spawn(move || (0..share).for_each(|_| _ = pool.execute(|| ())));
        }
    });
    let (took, stats) = (started.elapsed(), pool.stats());
    assert_eq!(stats.rejected + stats.discarded + stats.evicted + stats.ran_on_caller, count);
    took
}
