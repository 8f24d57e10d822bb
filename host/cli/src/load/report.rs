//! The rows as text and as CSV. The tables fit 100 columns.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::row::Row;
use super::workload::Workload;
use crate::output::{brief, ranges, shortened, table};

pub(super) fn tables(workload: &Workload, rows: &[Row]) -> String {
    let numbered = || (1..).map(|number: u32| number.to_string()).zip(rows);
    let settings = numbered().map(|(number, row)| {
        [
            number,
            shortened(&row.policy, 17),
            row.threads(),
            row.queue_capacity.to_string(),
            format!("{:.1}", row.completed_per_second),
            percent(row.rejected_percent),
            row.peak_threads.to_string(),
            row.peak_queue.to_string(),
            time(Some(row.callers_held_seconds)),
        ]
    });
    let fates = numbered().map(|(number, row)| {
        [
            number,
            row.offered.to_string(),
            row.completed.to_string(),
            row.ran_on_caller.to_string(),
            row.rejected.to_string(),
            row.discarded.to_string(),
            row.evicted.to_string(),
            row.expired.to_string(),
            row.stored.to_string(),
        ]
    });
    let times = numbered().map(|(number, row)| {
        [
            number,
            percent(row.unserved_percent),
            time(row.wait_mean_seconds),
            time(row.wait_p50_seconds),
            time(row.wait_p95_seconds),
            time(row.wait_p99_seconds),
            time(row.total_mean_seconds),
            time(row.total_p50_seconds),
            time(row.total_p95_seconds),
            time(row.total_p99_seconds),
        ]
    });
    let named: Vec<_> = numbered()
        .filter_map(|(number, row)| {
            let [ran, on_caller] = row.named.as_ref()?;
            Some([number, shortened(&ranges(ran), 45), shortened(&ranges(on_caller), 45)])
        })
        .collect();
    let mut parts = vec![
        format!("{workload}\n"),
        table(
            [
                "#",
                "policy",
                ">threads",
                ">queue",
                ">done/s",
                ">rejected",
                ">peak thr",
                ">peak queue",
                ">held up",
            ],
            settings,
        ),
        table(
            [
                "#",
                ">offered",
                ">completed",
                ">(on caller)",
                ">rejected",
                ">discarded",
                ">evicted",
                ">expired",
                ">stored",
            ],
            fates,
        ),
        table(
            [
                "#",
                ">unserved",
                ">wait: mean",
                ">P50",
                ">P95",
                ">P99",
                ">total: mean",
                ">P50",
                ">P95",
                ">P99",
            ],
            times,
        ),
    ];
    parts.extend(
        (!named.is_empty()).then(|| table(["#", "tasks that ran", "on the caller"], named)),
    );
    parts.extend(workload.has_named_streams().then(|| stream_table(rows)));
    parts.join("\n")
}

fn stream_table(rows: &[Row]) -> String {
    let lines = (1..).zip(rows).flat_map(|(number, row): (u32, _)| {
        row.streams.iter().map(move |stream| {
            [
                if row.baseline { format!("{number} plain") } else { number.to_string() },
                stream.stream.clone(),
                stream.stream_offered.to_string(),
                percent(stream.in_time_percent),
                stream.late.to_string(),
                stream.refused.to_string(),
                stream.dropped.to_string(),
                time(stream.stream_p50_seconds),
                time(stream.stream_p99_seconds),
            ]
        })
    });
    table(
        [
            "#",
            "stream",
            ">offered",
            ">in time",
            ">late",
            ">refused",
            ">dropped",
            ">total: P50",
            ">P99",
        ],
        lines,
    )
}

pub(super) fn json(rows: &[Row]) -> Value {
    let with_streams = |row: &Row| {
        let mut fields = json!(row);
        fields["streams"] = json!(row.streams);
        fields
    };
    rows.iter().map(with_streams).collect()
}

/// A loss is never rounded down to nothing.
pub(super) fn percent(percent: f64) -> String {
    if percent > 0.0 && percent < 0.01 { "<0.01%".into() } else { format!("{percent:.2}%") }
}

pub(super) fn time(seconds: Option<f64>) -> String {
    seconds.map_or_else(|| "-".into(), |seconds| brief(Duration::from_secs_f64(seconds)))
}

/// A line for each setting or, with streams, for each stream of each setting. The only text in it is
/// the names of policies and streams, which start with a letter, so no cell is a formula.
pub(super) fn csv(rows: &[Row]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        if row.streams.is_empty() {
            writer.serialize(row)?;
        }
        row.streams.iter().try_for_each(|stream| writer.serialize((row, stream)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Why some rows should not be taken at face value.
pub(super) fn cautions(rows: &[Row]) -> Vec<String> {
    let caution = |(number, row): (u32, &Row)| {
        if row.interrupted {
            Some(format!(
                "setting {number} was interrupted, with {} tasks unfinished",
                row.unfinished
            ))
        } else {
            row.generator_fell_behind.then(|| {
                format!(
                    "in setting {number} the generator fell behind, so its times are too long; \
                     lower the rate, or add --submitters and cores"
                )
            })
        }
    };
    (1..).zip(rows).filter_map(caution).collect()
}
