//! Processes that share a store, and are killed or paused.
//!
//! The tests for PostgreSQL need its server: run `.ci/postgres cargo test --workspace -- --ignored`.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use brimful_tests::child::{Child, extent};
use brimful_tests::gate::eventually;
use rustix::process::Signal;

use super::stores::{Backend, SERVER, numbers};
use crate::support::Site;

const RUNNER: &str = env!("CARGO_BIN_EXE_job-runner");

fn start(site: &Site, commands: &[&str]) -> Child {
    let child = Child::start(Command::new(RUNNER).arg(site.config()));
    commands.iter().for_each(|command| child.say(command));
    child
}

/// Kills a busy process again and again, calling `meanwhile` before each kill.
fn assert_kills_lose_nothing(site: &Site, kills: u64, mut meanwhile: impl FnMut(&Child)) {
    let mut random = fastrand::Rng::with_seed(kills);
    let (mut acknowledged, mut ran) = (BTreeSet::new(), BTreeSet::new());
    for round in 1..=kills {
        let mut child = start(site, &["handle"]);
        for from in (0..4).map(|thread| round * 100_000_000 + thread * 10_000_000) {
            child.say(&format!("dispatch {from} {}", from + 9_999_999));
        }
        // One kill in five comes while the process is starting.
        if round % 5 != 0 {
            child.hear("stored ", 1);
            meanwhile(&child);
        }
        std::thread::sleep(Duration::from_micros(random.u64(..60_000)));
        child.kill();
        acknowledged.extend(numbers(child.heard("stored ")));
        ran.extend(numbers(child.heard("ran ")));
    }
    let mut backlog = site.backlog();
    let payload =
        |job: brimful::store::StoredJob| backlog.show(job.id).unwrap().unwrap().payload.unwrap();
    let kept: BTreeSet<u64> =
        numbers(site.stored().into_iter().map(payload).collect()).into_iter().collect();
    let lost: Vec<_> =
        acknowledged.iter().filter(|n| !ran.contains(n) && !kept.contains(n)).collect();
    println!("{} acknowledged, {} ran, {} kept", acknowledged.len(), ran.len(), kept.len());
    assert!(lost.is_empty() && !acknowledged.is_empty(), "lost: {lost:?}");

    let survivor = start(site, &["handle"]);
    eventually(|| site.stored().is_empty());
    eventually(|| numbers(survivor.heard("ran ")).into_iter().collect::<BTreeSet<_>>() == kept);
}

const QUICK: &str = "core_threads = 2\nqueue_capacity = 4\nlease = '200ms'\n\
                     retry = { attempts = 1000, backoff = '10ms', max_backoff = '100ms' }";

#[test]
fn no_acknowledged_job_is_lost_to_kill_9() {
    for mode in ["all", "overflow"] {
        let site = Site::persisting(mode, QUICK);
        assert_kills_lose_nothing(&site, extent("BRIMFUL_KILLS", 6), |_| ());
        let database = rusqlite::Connection::open(site.path("jobs.db")).unwrap();
        let verdict: String =
            database.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(verdict, "ok");
    }
}

#[test]
#[ignore = "needs strace: run `.ci/postgres cargo test --workspace -- --ignored`"]
fn the_sync_comes_before_the_acknowledgement() {
    let site = Site::persisting("overflow", "core_threads = 1\nqueue_capacity = 0");
    let trace = site.path("trace");
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-e", "trace=fsync,fdatasync,write,pwrite64", "-o"]).arg(&trace);
    let mut child = Child::start(strace.arg(RUNNER).arg(site.config()));
    ["fill", "handle", "dispatch 1 20"].into_iter().for_each(|command| child.say(command));
    child.hear("stored ", 20);
    assert!(child.finish().success());

    let (mut written, mut synced, mut acknowledged) = (false, false, 0);
    for call in std::fs::read_to_string(trace).unwrap().lines() {
        if call.contains("pwrite64") && call.contains("jobs.db-wal") {
            (written, synced) = (true, false);
        } else if call.contains("sync") && call.ends_with("= 0") {
            synced = written;
        } else if call.contains("\"stored ") {
            assert!(synced, "acknowledged with no sync since the last write: {call}");
            (written, synced, acknowledged) = (false, false, acknowledged + 1);
        }
    }
    assert_eq!(acknowledged, 20);
}

#[test]
fn a_job_that_was_running_runs_again_after_its_lease() {
    let site = Site::persisting("all", "lease = '2s'");
    let mut victim = start(&site, &["hold", "handle", "dispatch 7 7"]);
    victim.hear("held 7", 1);
    victim.kill();
    assert_eq!(start(&site, &["handle"]).hear("ran ", 1), ["7 1"], "the first lapse is free");
}

#[test]
fn a_process_paused_past_its_lease_does_not_start_what_a_peer_took_over() {
    let site = Site::persisting("all", "core_threads = 2\ntenant_max_running = 1\nlease = '1s'");
    // Its free thread gets it a claim, which has to wait since a closure is using the tenant's cap.
    let mut paused = start(&site, &["tenant", "occupy", "handle", "dispatch 7 7"]);
    paused.hear("stored 7", 1);
    eventually(|| site.stored()[0].claimed);
    // Holding the write lock makes sure that it is not paused with the lock in its own hands.
    let writer = rusqlite::Connection::open(site.path("jobs.db")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    paused.signal(Signal::STOP);
    eventually(|| {
        std::fs::read_to_string(format!("/proc/{}/stat", paused.id())).unwrap().contains(") T ")
    });
    drop(writer);

    let mut peer = start(&site, &["handle"]);
    peer.hear("ran 7", 1);
    assert!(peer.finish().success());
    paused.signal(Signal::CONT);
    paused.say("open");
    paused.hear("drained", 1);
    assert!(paused.finish().success());
    assert_eq!((paused.heard("ran ").len(), site.stored().len()), (0, 0));
}

/// One process is full, and two are idle.
fn assert_peers_run_the_overflow_once(site: &Site) {
    let overloaded = start(site, &["fill", "handle", "dispatch 1 300", "dispatch 301 600"]);
    let mut peers = [(); 2].map(|()| start(site, &["handle"]));
    overloaded.hear("stored ", 600);
    eventually(|| site.stored().is_empty());
    assert!(peers.iter_mut().all(|peer| peer.finish().success()));
    let mut ran: Vec<_> = peers.iter().flat_map(|peer| numbers(peer.heard("ran "))).collect();
    ran.sort_unstable();
    assert!(ran.into_iter().eq(1..=600) && overloaded.heard("ran ").is_empty());
}

#[test]
fn idle_processes_run_the_overflow_of_a_full_one() {
    assert_peers_run_the_overflow_once(&Site::persisting(
        "overflow",
        "core_threads = 2\nqueue_capacity = 8",
    ));
}

#[test]
#[ignore = "needs PostgreSQL: run `.ci/postgres cargo test --workspace -- --ignored`"]
fn on_postgres_idle_processes_run_the_overflow_and_nothing_acknowledged_is_lost() {
    let _alone = SERVER.write();
    let shared = Backend::Postgres.site("overflow", "core_threads = 2\nqueue_capacity = 8");
    assert_peers_run_the_overflow_once(&shared);
    assert_eq!(
        shared.cli("jobs summary brimful.toml --json").exits(0).json(),
        serde_json::json!([])
    );
    assert_kills_lose_nothing(
        &Backend::Postgres.site("all", QUICK),
        extent("BRIMFUL_KILLS", 6),
        |_| (),
    );

    assert_kills_lose_nothing(&Backend::Postgres.site("all", QUICK), 2, |child| {
        let control = std::env::var("BRIMFUL_TEST_POSTGRES_CTL").unwrap();
        let server =
            |command| assert!(Command::new(&control).arg(command).status().unwrap().success());
        server("stop");
        child.hear("refused ", 1);
        server("start");
        let (stored, ran) = (child.heard("stored ").len(), child.heard("ran ").len());
        child.hear("stored ", stored + 10);
        child.hear("ran ", ran + 10);
    });
}
