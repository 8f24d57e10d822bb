//! `brimful load`. A sleep never ends early, so these check counts and lower bounds.

use brimful_tests::built::program;
use brimful_tests::child::Child;
use brimful_tests::gate::eventually;
use rustix::process::Signal;
use serde_json::Value;

use crate::cli::classic;
use crate::support::{Site, assert_mentions};

fn column(rows: &Value, key: &str) -> Vec<f64> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_f64().unwrap()).collect()
}

#[test]
fn it_reproduces_the_jdks_seven_tasks() {
    let rows = classic(2)
        .cli("load brimful.toml --tasks 7 --task-time 1s --queue 2,4 --json")
        .exits(0)
        .json();
    for (key, expected) in [
        ("completed", [6.0, 7.0]),
        ("rejected", [1.0, 0.0]),
        ("peak_threads", [4.0, 3.0]),
        ("peak_queue", [2.0, 4.0]),
    ] {
        assert_eq!(column(&rows, key), expected, "{key}");
    }
    for (key, least) in
        [("wait_mean_seconds", [0.333, 0.714]), ("total_mean_seconds", [1.333, 1.714])]
    {
        assert!(column(&rows, key).iter().zip(least).all(|(mean, least)| *mean >= least), "{rows}");
    }
}

#[test]
fn it_reproduces_the_jdks_eight_tasks_within_100_columns() {
    let policies = "abort,caller-runs,discard,discard-oldest";
    let text = classic(2)
        .cli(&format!("load brimful.toml --tasks 8 --task-time 500ms --policy {policies}"))
        .exits(0)
        .out();
    let (_, ran) = text.split_once("on the caller\n").unwrap();
    let ran: Vec<_> =
        ran.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!([&ran[0], &ran[2], &ran[3]], ["1 1-6", "3 1-6", "4 1, 2, 5-8"]);
    // Task 7 ends with the first four, so task 8 may or may not find room.
    assert!(ran[1].starts_with("2 1-8 7"), "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
}

#[test]
fn a_policy_that_stalls_its_caller_cannot_hide_the_delay() {
    let site = Site::new("[pools.p]\ncore_threads = 1\nqueue_capacity = 0\npolicy = 'block'");
    let rows = site.cli("load brimful.toml --rate 1000 --duration 40ms --arrivals steady --task-time 10ms --json").json();
    assert_eq!(column(&rows, "completed"), [40.0]);
    assert!(column(&rows, "wait_p99_seconds")[0] >= 0.35, "{rows}");
    assert!(column(&rows, "callers_held_seconds")[0] > 0.0);
}

#[test]
fn a_target_names_the_smallest_setting_or_fails() {
    let site = classic(2);
    let load = "load brimful.toml --tasks 7 --task-time 300ms --queue 64,0,4 --max-loss 0";
    assert_mentions(
        &site.cli(&format!("{load} --p99 1h")).exits(0).out(),
        &["abort, 2-4 threads, queue 4."],
    );
    let missed = site.cli(&format!("{load} --p99 1ms --csv --plot load.svg")).exits(1);
    assert_mentions(&missed.err(), &["No setting"]);
    assert!(missed.out().starts_with("policy,core_threads,") && missed.out().lines().count() == 4);
    assert_mentions(
        &std::fs::read_to_string(site.path("load.svg")).unwrap(),
        &["<svg", "queue 64", "Threads"],
    );
}

#[test]
fn it_counts_what_would_be_stored_and_opens_no_store() {
    let site = Site::persisting("overflow", "core_threads = 1\nqueue_capacity = 1");
    let rows = site.cli("load brimful.toml --tasks 5 --task-time 500ms --json").exits(0).json();
    assert_eq!(
        (column(&rows, "stored"), column(&rows, "unserved_percent")),
        (vec![3.0], vec![60.0])
    );
    assert!(!site.path("jobs.db").exists());
}

#[test]
fn impossible_arguments_are_refused_before_anything_runs() {
    let site = classic(2);
    for arguments in [
        "--rate 10",
        "--rate nan --duration 1s",
        "--rate 1e12 --duration 1s",
        "--rate 1 --duration 1ms",
        "--rate 1 --duration 10",
        "--rate 1 --duration 1000h",
        "--tasks 1 --rate 1 --duration 1s",
        "--tasks 99999999999",
        "--tasks 1 --max-threads 0",
        "--tasks 1 --p99 1s",
        "--tasks 1 --p99 1s --max-loss 101",
        "--tasks 1 --csv --json",
        "--tasks 1 --plot brimful.toml",
    ] {
        site.cli(&format!("load brimful.toml {arguments}")).exits(2);
    }
    for arguments in
        ["--policy abort,abrot", "--plot gone/plot.svg", "--policy discard-oldest --queue 1,0"]
    {
        site.cli(&format!("load brimful.toml --tasks 1 --task-time 1h {arguments}")).exits(1);
    }
}

#[test]
fn ctrl_c_reports_what_has_finished() {
    let site = classic(2);
    let arguments =
        "load brimful.toml --rate 100 --duration 1h --task-time 1h --policy block,abort --json";
    let mut child = Child::start(site.command(program("brimful")).args(arguments.split(' ')));
    let threads = format!("/proc/{}/task", child.id());
    eventually(|| std::fs::read_dir(&threads).unwrap().count() >= 7);
    child.signal(Signal::INT);
    assert_eq!(child.finish().code(), Some(130));
    let rows: Value = serde_json::from_str(&child.heard("").concat()).unwrap();
    assert_eq!(
        (column(&rows, "unfinished"), &rows[0]["interrupted"]),
        (column(&rows, "offered"), &true.into())
    );
}

#[test]
fn streams_are_reported_one_by_one_with_and_without_sharing() {
    let site = Site::new("[pools.p]\ncore_threads = 1\nqueue_capacity = 20");
    let load = "load brimful.toml --duration 100ms --arrivals steady --baseline \
        --stream name=patient,rate=20,task-time=1ms,tenants=5,label=a \
        --stream rate=30,task-time=20ms,deadline=1ms";
    let rows = site.cli(&format!("{load} --json --plot load.svg")).exits(0).json();
    assert_eq!([&rows[0]["baseline"], &rows[1]["baseline"]], [true, false]);
    for row in rows.as_array().unwrap() {
        assert_eq!(column(&row["streams"], "stream_offered"), [2.0, 3.0]);
        assert_eq!(column(&row["streams"], "in_time_percent"), [100.0, 0.0]);
    }
    assert_eq!(rows[0]["streams"][1]["late"], 3, "a plain queue runs what nobody wants");
    let plot = std::fs::read_to_string(site.path("load.svg")).unwrap();
    assert_mentions(&plot, &["patient: 20 tasks a second", "stream-2", "plain queue", "100.0%"]);
    let csv = site.cli(&format!("{load} --csv")).exits(0).out();
    assert_eq!(csv.lines().count(), 5, "{csv}");
    for stream in
        ["tenants=3", "rate=1,name==A1", "rate=1,tenant=3", "rate=1,deadline=5", "rate=0.1"]
    {
        site.cli(&format!("load brimful.toml --duration 1s --stream {stream}")).exits(2);
    }
}
