//! What is wrong with a pool, in the words that an operator needs first.

use brimful::PoolStatus;

use super::text::{tail, time};
use crate::output::shortened;

/// A word for each trouble and a sentence about it, the worst first. None if all is well.
pub(super) fn troubles(pool: &PoolStatus) -> Vec<(&'static str, String)> {
    let (recent, mut found) = (&pool.recent, Vec::new());
    if pool.is_shutdown {
        found.push(("SHUT DOWN", "it takes no more tasks".to_owned()));
    }
    if let Some(task) = pool.running.first().filter(|task| task.is_stuck) {
        let (source, age) = (tail(&task.source, 36), time(task.age_seconds));
        found.push((
            "STUCK",
            format!("{} of {} threads; {age} in {source}", pool.stuck.max(1), pool.threads),
        ));
    }
    let refusals = recent.refused.iter().map(|(cause, count)| (*count, cause.as_str()));
    let losses = refusals.chain([(recent.expired, "expired"), (recent.dropped, "dropped")]);
    let lost: f64 = losses.clone().map(|(count, _)| count as f64).sum();
    if let Some((_, cause)) = losses.max().filter(|_| lost > 0.0) {
        let share = (100.0 * lost / recent.submitted.max(1) as f64).min(100.0).ceil();
        found.push(("LOSING", format!("{share}% of tasks, mostly {}", in_words(cause))));
        found.extend(loudest(pool).map(|text| ("CAUSE", text)));
    } else if pool.waiting > 0 {
        found.push(("FULL", format!("{} callers are waiting for room", pool.waiting)));
        found.extend(loudest(pool).map(|text| ("CAUSE", text)));
    }
    if recent.failed > 0 {
        found.push((
            "FAILING",
            format!("{} of the last {} tasks failed or panicked", recent.failed, recent.finished),
        ));
    }
    if let Some(backlog) = pool.backlog.as_ref().filter(|backlog| backlog.dead > 0) {
        found.push((
            "DEAD JOBS",
            format!("{}; see them with `brimful jobs list --state dead`", backlog.dead),
        ));
    }
    found
}

fn in_words(cause: &str) -> String {
    match cause {
        "full" => "refused because the pool is full".into(),
        "over_share" => "refused as over their tenant's or label's share".into(),
        "too_late" => "refused as they would miss their deadline".into(),
        "expired" => "expired in the queue".into(),
        "dropped" => "discarded or evicted by the policy".into(),
        other => format!("refused with `{}`", shortened(other, 30)),
    }
}

/// The tenant that holds a third or more of the pool's tasks, or else how far demand exceeds supply.
fn loudest(pool: &PoolStatus) -> Option<String> {
    let held = pool.active.saturating_add(pool.queued);
    let tenants = pool
        .tenants
        .iter()
        .map(|tenant| (tenant.active.saturating_add(tenant.queued), &tenant.name));
    if let Some((tasks, name)) =
        tenants.max().filter(|(tasks, _)| *tasks > 1 && *tasks >= held.div_ceil(3))
    {
        return Some(format!(
            "tenant {} has {tasks} of the {held} tasks in the pool",
            shortened(name, 28)
        ));
    }
    let ratio = pool.recent.submitted as f64 / pool.recent.finished as f64;
    (ratio > 1.1 && ratio.is_finite())
        .then(|| format!("tasks arrive {ratio:.1} times as fast as they finish"))
}
