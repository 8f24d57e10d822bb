//! The status as text, in 80 columns. Pools in trouble come first, each with its trouble on top.

use anstyle::AnsiColor;
use brimful::{ConfigState, PoolStatus, Status, printable};

use super::diagnosis::troubles;
use super::text::{tail, time, wrapped};
use crate::output::{bold, shortened, table, tagged};

/// Lists are shortened until the text fits in `rows` lines, as far as that can be done.
pub(super) fn draw(status: &Status, rows: usize) -> String {
    let mut pools: Vec<_> = status.pools.iter().collect();
    pools.sort_by_key(|pool| troubles(pool).is_empty());
    // How many rows each list may have: in a pool that is in trouble, and in one that is not.
    let lengths = [(10, 10), (5, 2), (3, 0), (2, 0), (1, 0), (0, 0)];
    let mut text = String::new();
    for (in_trouble, well) in lengths {
        let length = |pool| if troubles(pool).is_empty() { well } else { in_trouble };
        text = header(status) + &pools.iter().map(|it| pool(it, length(it))).collect::<String>();
        if text.lines().count() <= rows {
            break;
        }
    }
    text
}

fn header(status: &Status) -> String {
    let config = &status.config;
    let file = tail(config.file.as_deref().unwrap_or_default(), 30);
    let state = match config.state {
        ConfigState::InForce => format!("{file} is in force"),
        ConfigState::Edited => tagged(AnsiColor::Yellow, "NOT RELOADED", &file),
        ConfigState::Refused => tagged(AnsiColor::Red, "EDIT REFUSED", &file),
        _ => "the config is not from a file".into(),
    };
    let errors = config.errors.iter().take(3).map(|error| {
        // The file is named above, and the cause needs the room.
        let in_file = config.file.as_ref().and_then(|file| error.strip_prefix(file));
        let error = in_file
            .map_or_else(|| error.clone(), |rest| format!("line {}", rest.trim_start_matches(':')));
        wrapped(&printable(&error))
    });
    let (pid, uptime) = (status.pid, time(status.uptime_seconds));
    format!("process {pid}, up {uptime}; {state}\n{}", errors.collect::<String>())
}

fn pool(pool: &PoolStatus, listed: usize) -> String {
    let recent = &pool.recent;
    let mut text = format!(
        "\n{}  threads {}  queue {}\n",
        bold(&shortened(&pool.name, 16)),
        meter(pool.active, pool.max_threads),
        meter(pool.queued, pool.queue_capacity),
    );
    text.extend(
        troubles(pool)
            .iter()
            .map(|(word, what)| format!("  {}\n", tagged(AnsiColor::Red, word, what))),
    );

    let refused = recent.refused.values().fold(0, |sum: u64, count| sum.saturating_add(*count));
    let counts = [
        (refused, "refused"),
        (recent.expired, "expired"),
        (recent.dropped, "dropped"),
        (recent.diverted, "diverted"),
    ];
    let others = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = [(recent.submitted, "in"), (recent.finished, "done")].into_iter().chain(others);
    let rates: Vec<_> =
        counts.map(|(count, word)| format!("{} {word}", rate(count, pool))).collect();
    text += &format!("  each second: {}\n", rates.join(", "));
    if recent.finished > 0 {
        let [wait, run] = [&recent.queue_wait, &recent.run_time].map(|times| {
            format!("P50 {}, P99 {}", time(times.p50_seconds), time(times.p99_seconds))
        });
        text += &format!("  queued for {wait}; ran for {run}\n");
    }
    if let Some(backlog) = &pool.backlog {
        let (pending, age) = (backlog.pending, time(backlog.age_seconds));
        text += &format!(
            "  stored jobs: {pending} due, for up to {age}; {} later; {} dead\n",
            backlog.delayed, backlog.dead
        );
    }
    // A table that has only its heading is left out.
    let tables = lists(pool, listed).into_iter().filter(|table| table.trim_end().contains('\n'));
    tables.for_each(|table| text.extend(table.lines().map(|line| format!("  {line}\n"))));
    text
}

fn lists(pool: &PoolStatus, listed: usize) -> [String; 3] {
    let mut labels: Vec<_> = pool.labels.iter().collect();
    labels.sort_by_key(|label| std::cmp::Reverse((label.refused, label.queued, label.active)));
    let labels = labels.into_iter().take(listed).map(|label| {
        let cap = label.max_running.map_or_else(String::new, |cap| format!("/{cap}"));
        [
            shortened(&label.name, 18),
            format!("{}{cap}", label.active),
            label.queued.to_string(),
            rate(label.finished, pool),
            rate(label.refused.saturating_add(label.expired), pool),
            time(label.queue_wait_seconds / label.finished.max(1) as f64),
            label.weight.to_string(),
        ]
    });
    let tenants = pool.tenants.iter().take(listed).map(|tenant| {
        [
            shortened(&tenant.name, 40),
            tenant.active.to_string(),
            tenant.queued.to_string(),
            time(tenant.work_seconds),
        ]
    });
    let running = pool.running.iter().take(listed).map(|task| {
        let name = |name: &Option<String>| shortened(name.as_deref().unwrap_or("-"), 10);
        [
            tail(&task.source, 30),
            time(task.age_seconds),
            name(&task.label),
            name(&task.tenant),
            tail(&task.thread, 12),
        ]
    });
    [
        table(
            ["label", ">running", ">queued", ">done/s", ">lost/s", ">mean wait", ">weight"],
            labels,
        ),
        table(["heaviest tenant", ">running", ">queued", ">work"], tenants),
        table(["longest running", ">for", "label", "tenant", "thread"], running),
    ]
}

fn meter(used: usize, most: usize) -> String {
    let filled = (used as f64 * 8.0 / most.max(1) as f64).ceil().min(8.0) as usize;
    format!("[{:.<8}] {used}/{most}", "#".repeat(filled))
}

fn rate(count: u64, pool: &PoolStatus) -> String {
    match count as f64 / pool.recent.seconds.max(1e-3) {
        rate if rate > 0.0 && rate < 10.0 => format!("{rate:.1}"),
        rate => format!("{rate:.0}"),
    }
}
