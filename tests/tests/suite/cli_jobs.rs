//! `brimful jobs`, beside a running pool.

use brimful::JobError;
use brimful_tests::gate::{Gate, eventually};
use serde_json::json;

use crate::jobs::{attempts, next, stored};
use crate::support::{Numbered, Site, assert_mentions};

#[test]
fn an_operator_sees_retries_and_deletes_jobs() {
    let site = Site::persisting("overflow", "core_threads = 1\nqueue_capacity = 0");
    let jobs = |arguments: &str| {
        let (command, rest) = arguments.split_once(' ').unwrap_or((arguments, "--pool jobs"));
        site.cli(&format!("jobs {command} brimful.toml {rest}"))
    };
    jobs("summary").exits(1);
    assert!(!site.path("jobs.db").exists());

    let pool = site.jobs_pool();
    let reports = attempts(&pool, |_, _| Err(JobError::permanent("bad\x1b[2J\naddress")));
    pool.dispatch(Numbered(17)).unwrap();
    let dead = next(&reports).2;
    eventually(|| site.stored().len() == 1);
    assert!(!jobs("list").exits(0).out().contains('\x1b'));
    let shown = jobs(&format!("show {dead} --json")).exits(0).json();
    assert_eq!((&shown["payload"], &shown["state"]), (&json!("17"), &json!("dead")));
    assert_eq!(jobs("retry --state dead --json").exits(0).json()["retried"], 1);
    assert_eq!(next(&reports), (17, 1, dead));
    eventually(|| site.stored()[0].rest.due_in.is_none());

    // A pool that has lately finished a task would claim one job, to have it ready.
    pool.close().unwrap();
    let pool = site.jobs_pool();
    let _gate = Gate::fill(&pool);
    let _reports = attempts(&pool, |_, _| Ok(()));
    let ids: Vec<_> = (0..5).map(|number| stored(&pool, number)).collect();
    let summary = jobs("summary --json").exits(0).json();
    let counts: Vec<_> =
        summary.as_array().unwrap().iter().map(|row| (&row["state"], &row["count"])).collect();
    assert_eq!(counts, [(&json!("ready"), &json!(5)), (&json!("dead"), &json!(1))]);
    assert_mentions(
        &jobs("list --state ready --limit 2").exits(0).err(),
        &[&format!("--after {}", ids[1])],
    );
    assert_eq!(jobs(&format!("list --after {} --json", ids[3])).json()[0]["id"], json!(ids[4]));

    assert_mentions(&jobs("delete --kind numbered").exits(2).err(), &["--yes"]);
    jobs(&format!("delete {} {}", ids[0], ids[1])).exits(2);
    jobs("delete --yes").exits(2);
    assert_eq!(site.stored().len(), 6);
    jobs(&format!("delete {dead}")).exits(0);
    jobs(&format!("show {dead}")).exits(1);
    assert_eq!(jobs("delete --all --yes --json").exits(0).json()["deleted"], 5);
}

#[test]
fn deleting_goes_through_every_page() {
    let site = Site::persisting("overflow", "core_threads = 1\nqueue_capacity = 2500");
    let pool = site.jobs_pool();
    let (_reports, gate) = (attempts(&pool, |_, _| Ok(())), Gate::hold(&pool));
    (0..2500).for_each(|number| _ = pool.dispatch(Numbered(number)).unwrap());
    assert!(pool.shutdown_now().is_empty());
    gate.open();
    pool.close().unwrap();
    assert_eq!(
        site.cli("jobs delete brimful.toml --state ready --yes").exits(0).out(),
        "2500 deleted\n"
    );
}

#[test]
fn migrate_makes_a_store_that_the_other_commands_can_open() {
    let site = Site::persisting("all", "");
    site.cli("jobs summary brimful.toml").exits(1);
    let report = site.cli("jobs migrate brimful.toml --json").exits(0).json();
    assert_eq!(report, json!({ "migrated": ["jobs"] }));
    site.cli("jobs summary brimful.toml").exits(0);
}
