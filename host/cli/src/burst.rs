//! `brimful burst`
//!
//! One caller submits the tasks in order, and lets the pool settle after each. When a policy makes
//! that caller wait, another takes over from the next task.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use brimful::{Loader, Period, Placement, Settings};
use serde_json::{Value, json};

use crate::output::{Output, ranges, table};
use crate::rehearsal::{Rehearsal, Script, chain_name};

const MOST_CALLERS: usize = 5000;
const LOOK_EVERY: Duration = Duration::from_micros(200);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The TOML file
    config: PathBuf,
    /// How many tasks to submit, up to 1,000,000
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    tasks: u32,
    /// The pool, if the config has several
    #[arg(long)]
    pool: Option<String>,
    /// A policy to use instead of the configured chain; first+second is a chain
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// The label to submit the tasks under
    #[arg(long)]
    label: Option<String>,
    /// The tenant to submit them for
    #[arg(long)]
    tenant: Option<String>,
    /// How long to let waiting callers time out before showing them as waiting
    #[arg(long, value_name = "TIME", default_value = "500ms")]
    hold: Period,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Waiting,
    Queued,
    Running,
    RanOnCaller,
    Stored,
    Forwarded,
    Discarded,
    Evicted,
    Expired,
    Rejected,
}

const FATES: [(Fate, &str); 10] = [
    (Fate::Running, "running"),
    (Fate::Queued, "queued"),
    (Fate::Rejected, "rejected"),
    (Fate::Discarded, "discarded"),
    (Fate::Evicted, "evicted"),
    (Fate::Expired, "expired"),
    (Fate::RanOnCaller, "ran_on_caller"),
    (Fate::Stored, "stored"),
    (Fate::Forwarded, "forwarded"),
    (Fate::Waiting, "waiting"),
];

thread_local!(static IS_CALLER: Cell<bool> = const { Cell::new(false) });

/// What has become of each task so far. A task is `Waiting` until its call returns.
#[derive(Default)]
struct Board {
    /// The name of the pool that the tasks are submitted to.
    pool: String,
    fates: Mutex<Vec<Fate>>,
    /// How many calls have returned, and how many tasks have reached the gate.
    answered: AtomicUsize,
    running: AtomicUsize,
    /// The number of the one caller that may go on to the next task.
    caller: AtomicUsize,
    gate: OnceLock<()>,
}

impl Board {
    fn fates(&self) -> std::sync::MutexGuard<'_, Vec<Fate>> {
        self.fates.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// How many calls are under way.
    fn unanswered(&self) -> usize {
        let answered = self.answered.load(SeqCst);
        self.fates().len() - answered
    }
}

/// The task with this index, which writes its fate on the board. If it is dropped without running,
/// it was evicted (on a caller's thread) or it expired (on any other).
struct Probe(Option<Arc<Board>>, usize);

impl Probe {
    fn run(mut self) {
        if let Some(board) = self.0.take().filter(|_| !IS_CALLER.get()) {
            if brimful::current_pool_name().as_deref() == Some(&board.pool) {
                board.fates()[self.1] = Fate::Running;
                board.running.fetch_add(1, SeqCst);
            }
            board.gate.wait();
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        if let Some(board) = &self.0 {
            let fate = &mut board.fates()[self.1];
            match (IS_CALLER.get(), *fate) {
                // Its own call has not returned, and will say what became of it.
                (true, Fate::Waiting) => {}
                (true, _) => *fate = Fate::Evicted,
                (false, _) => *fate = Fate::Expired,
            }
        }
    }
}

pub(crate) fn run(arguments: &Arguments, loader: &Loader, output: Output) -> Result<ExitCode> {
    let mut script = Script::read(loader, &arguments.config, arguments.pool.as_deref())?;
    if let Some(chain) = &arguments.policy {
        script.use_policies(chain);
    }
    let rehearsal = script.start(loader)?;
    let board = Arc::new(Board { pool: rehearsal.info.name.clone(), ..Board::default() });
    let (fates, threads) = thread::scope(|scope| {
        let seen = submit_all(scope, &rehearsal, &board, arguments);
        let seen = seen.map(|()| (board.fates().clone(), rehearsal.pool.stats().threads));
        board.caller.store(usize::MAX, SeqCst);
        rehearsal.pool.shutdown_now();
        board.gate.get_or_init(|| ());
        seen
    })?;

    let with =
        |fate| (1..).zip(&fates).filter(|(_, met)| **met == fate).map(|(id, _)| id).collect();
    let ids: BTreeMap<&str, Vec<usize>> = FATES.map(|(fate, name)| (name, with(fate))).into();
    let info = &rehearsal.info;
    let mut report = json!(ids);
    report["pool"] = json!(info.name);
    report["policy"] = json!(chain_name(info));
    report["policies"] = info.policies.iter().map(crate::policies::as_json).collect::<Value>();
    report["threads"] = json!(threads);
    output.show(&report, || {
        let s = &info.settings;
        let mut text = format!(
            "pool {}: core {}, max {}, queue {}; {} tasks took {threads} threads\n",
            info.name, s.core_threads, s.max_threads, s.queue_capacity, arguments.tasks
        );
        text.extend(info.policies.iter().map(|p| format!("policy {}: {}\n", p.name, p.origin)));
        let met =
            FATES.iter().map(|(_, name)| (name, &ids[name])).filter(|(_, ids)| !ids.is_empty());
        let rows =
            met.map(|(name, ids)| [name.replace('_', " "), ids.len().to_string(), ranges(ids)]);
        text + "\n" + &table(["where", ">count", "tasks"], rows)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn submit_all<'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    rehearsal: &'scope Rehearsal,
    board: &'scope Arc<Board>,
    arguments: &'scope Arguments,
) -> Result<()> {
    let tasks = arguments.tasks as usize;
    for callers in (0..).take_while(|_| board.fates().len() < tasks) {
        ensure!(
            callers < MOST_CALLERS,
            "{MOST_CALLERS} callers have been made to wait, and each takes a thread; lower --tasks"
        );
        let (number, first) = (board.caller.fetch_add(1, SeqCst) + 1, board.fates().len());
        let submit = move || submit_from(first, arguments, number, rehearsal, board);
        let caller = thread::Builder::new().spawn_scoped(scope, submit);
        let caller = caller.context("no thread could start for the next caller; lower --tasks")?;
        let is_stuck = || {
            let fates = board.fates();
            let in_call = fates.len() > first && fates.last() == Some(&Fate::Waiting);
            let stuck = in_call
                && rehearsal.pool.stats().waiting >= fates.len() - board.answered.load(SeqCst);
            // Changed with the fates locked, so that the old caller cannot also take the next task.
            board.caller.fetch_add(usize::from(stuck), SeqCst);
            stuck
        };
        while !caller.is_finished() && !is_stuck() {
            thread::sleep(LOOK_EVERY);
        }
    }
    let since = Instant::now();
    while board.unanswered() > 0 && since.elapsed() < arguments.hold.0 {
        thread::sleep(LOOK_EVERY);
    }
    Ok(())
}

fn submit_from(
    first: usize,
    arguments: &Arguments,
    number: usize,
    rehearsal: &Rehearsal,
    board: &Arc<Board>,
) {
    IS_CALLER.set(true);
    let pool = rehearsal.handle(arguments.label.as_deref(), arguments.tenant.as_deref());
    let most_running = most_running(&rehearsal.info.settings, arguments);
    for index in first..arguments.tasks as usize {
        let mut fates = board.fates();
        if board.caller.load(SeqCst) != number {
            return;
        }
        fates.push(Fate::Waiting);
        drop(fates);

        let probe = Probe(Some(Arc::clone(board)), index);
        let placement = rehearsal.offer(&pool, move || probe.run());
        record(board, index, placement);
        if placement == Some(Placement::Accepted) {
            settle(rehearsal, board, most_running);
        }
    }
}

fn record(board: &Board, index: usize, placement: Option<Placement>) {
    let mut fates = board.fates();
    fates[index] = match placement {
        Some(Placement::Accepted) if fates[index] == Fate::Waiting => Fate::Queued,
        Some(Placement::Accepted) => fates[index],
        Some(Placement::RanOnCaller) => Fate::RanOnCaller,
        Some(Placement::Stored(_)) => Fate::Stored,
        Some(Placement::Forwarded) => Fate::Forwarded,
        Some(_) => Fate::Discarded,
        None => Fate::Rejected,
    };
    board.answered.fetch_add(1, SeqCst);
}

/// The pool's threads, or the cap of the tasks' label or tenant if that is less.
fn most_running(settings: &Settings, arguments: &Arguments) -> usize {
    let label = arguments.label.as_ref().and_then(|label| settings.labels.get(label)?.max_running);
    let tenant = arguments.tenant.as_ref().and(settings.tenant_max_running);
    label.into_iter().chain(tenant).fold(settings.max_threads, usize::min)
}

/// Waits until every thread that can have a task has reached the gate with one.
fn settle(rehearsal: &Rehearsal, board: &Board, most_running: usize) {
    while board.running.load(SeqCst) < most_running && board.gate.get().is_none() {
        let stats = rehearsal.pool.stats();
        let held = stats.accepted.saturating_sub(stats.evicted + stats.expired);
        if board.running.load(SeqCst) >= stats.threads.min(held as usize) {
            return;
        }
        thread::yield_now();
    }
}
