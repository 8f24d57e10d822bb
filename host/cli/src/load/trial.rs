//! Offers the workload to one pool.
//!
//! The load is open-loop: every task has a due time that is fixed beforehand, and its latency counts
//! from then. A submitter that the pool holds up submits late, and the lateness is the pool's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use brimful::{Placement, Pool};
use indicatif::{ProgressBar, ProgressStyle};

use super::clock::{compute_for, interrupt, is_interrupted, sleep_until};
use super::ledger::{Ledger, MOST_NAMED};
use super::row::{Calls, Row};
use super::timeline::Timeline;
use super::workload::{Offer, Planned, Workload};
use crate::rehearsal::Rehearsal;

/// A call that returns sooner than this has not held its caller up.
const PROMPT: Duration = Duration::from_micros(20);
/// A task that is submitted this much later than the pool allowed is the generator's fault.
const LATE: Duration = Duration::from_millis(50);
const SAMPLE_EVERY: Duration = Duration::from_millis(5);

/// With `is_plain`, the pool is not told of the streams' labels, tenants and deadlines.
pub(super) fn run(
    rehearsal: &Rehearsal,
    workload: &Workload,
    is_plain: bool,
    title: &str,
) -> Result<Row> {
    let style = ProgressStyle::with_template("setting {msg} {wide_bar} {percent}%")?;
    let progress =
        ProgressBar::new(workload.size()).with_style(style).with_message(title.to_owned());
    let (ledger, pool) = (Arc::new(Ledger::new(&workload.streams)), &rehearsal.pool);
    let (mut timeline, began) = (Timeline::default(), Instant::now());

    let calls = thread::scope(|scope| {
        let start = |(stream, number)| {
            let submitter =
                Submitter { rehearsal, workload, ledger: &ledger, began, is_plain, stream };
            let submit = move || submitter.submit(number);
            thread::Builder::new().spawn_scoped(scope, submit)
        };
        let of_stream = |stream| (0..workload.submitters).map(move |number| (stream, number));
        let submitters: Result<Vec<_>, _> =
            (0..workload.streams.len()).flat_map(of_stream).map(start).collect();
        let submitters = submitters
            .inspect_err(|_| interrupt())
            .context("a submitter could not start; lower --submitters")?;
        while !pool.await_termination(SAMPLE_EVERY) {
            timeline.add(began.elapsed(), &pool.stats());
            progress.set_position(ledger.offered.load(Relaxed));
            if is_interrupted() {
                pool.shutdown_now();
            } else if submitters.iter().all(|submitter| submitter.is_finished())
                && is_drained(rehearsal)
            {
                pool.shutdown();
            }
        }
        anyhow::Ok(submitters.into_iter().flat_map(|submitter| submitter.join()).collect())
    })?;
    progress.finish_and_clear();
    Ok(Row::new(rehearsal, workload, &ledger, calls, timeline, began, is_plain))
}

/// Shutting down any sooner would let idle threads go, which a service would not.
fn is_drained(rehearsal: &Rehearsal) -> bool {
    rehearsal.pools.all().iter().map(Pool::stats).all(|stats| stats.active + stats.queued == 0)
}

/// Submits tasks of one stream.
#[derive(Clone, Copy)]
struct Submitter<'a> {
    rehearsal: &'a Rehearsal,
    workload: &'a Workload,
    ledger: &'a Arc<Ledger>,
    began: Instant,
    is_plain: bool,
    stream: usize,
}

impl Submitter<'_> {
    /// The pool, with the task's label, tenant and deadline.
    fn handle(self, planned: Planned) -> Pool {
        if self.is_plain {
            return self.rehearsal.pool.clone();
        }
        let stream = &self.workload.streams[self.stream];
        let tenant = planned.tenant.map(|number| format!("{}-{number}", stream.name));
        let pool = self.rehearsal.handle(stream.label.as_deref(), tenant.as_deref());
        match stream.deadline {
            Some(deadline) => pool.with_deadline(self.began + planned.due + deadline),
            None => pool,
        }
    }

    fn submit(self, number: u16) -> Calls {
        let Self { rehearsal, workload, ledger, began, stream, .. } = self;
        let mut calls = Calls { stream, ..Calls::default() };
        // When a generator with no costs of its own would be free for the next task.
        let mut free_at = began;
        for planned in workload.schedule(stream, number) {
            let (due, pool) = (began + planned.due, self.handle(planned));
            let Some(called) = sleep_until(due) else { break };
            let task = Task { ledger: Arc::clone(ledger), stream, planned, due, cpu: workload.cpu };
            let placement = rehearsal.offer(&pool, move || task.run());
            let took = called.elapsed();
            let was_held = took > PROMPT || placement == Some(Placement::RanOnCaller);
            // A task that Ctrl-C cut off is unfinished, and not the pool's refusal.
            calls.refused += u64::from(placement.is_none() && !is_interrupted());
            calls.offered += 1;
            ledger.enter();

            free_at = free_at.max(due);
            let at_rate = matches!(workload.offer, Offer::AtRate { .. });
            let is_late = at_rate && called > free_at + LATE;
            calls.late += u64::from(is_late);
            if was_held {
                // Had the call come a little sooner, it would only have been held for longer.
                free_at = if is_late { free_at } else { called } + took;
                calls.held += took;
            }
            if placement == Some(Placement::RanOnCaller) && planned.id <= MOST_NAMED {
                calls.on_caller.push(planned.id as usize);
            }
        }
        calls
    }
}

struct Task {
    ledger: Arc<Ledger>,
    stream: usize,
    planned: Planned,
    due: Instant,
    cpu: bool,
}

impl Task {
    fn run(self) {
        let (started, Planned { id, takes, .. }) = (Instant::now(), self.planned);
        let ended = if self.cpu { compute_for(takes) } else { sleep_until(started + takes) };
        if let Some(ended) = ended {
            self.ledger.serve(self.stream, id, self.due, started, ended);
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.ledger.leave();
    }
}
