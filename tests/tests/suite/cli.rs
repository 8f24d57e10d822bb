//! `brimful check`, `policies` and `burst`.

use brimful_tests::built::{plugin_bytes, plugin_dir, with_plugin_files, workspace};
use serde_json::{Value, json};

use crate::support::{Site, assert_mentions};

pub(crate) fn classic(queue: usize) -> Site {
    Site::new(&with_plugin_files(&format!(
        "[pools.demo]\ncore_threads = 2\nmax_threads = 4\nqueue_capacity = {queue}"
    )))
}

/// The lists that are not empty, and the thread count.
fn burst(site: &Site, arguments: &str) -> Value {
    let mut report = site.cli(&format!("burst brimful.toml --json {arguments}")).exits(0).json();
    let lists =
        ["running", "queued", "rejected", "discarded", "evicted", "ran_on_caller", "waiting"];
    assert!(lists.iter().all(|list| report[list].is_array()));
    let is_news = |key: &String, value: &mut Value| !key.starts_with("po") && *value != json!([]);
    report.as_object_mut().unwrap().retain(is_news);
    report
}

#[test]
fn burst_shows_the_seven_task_tables() {
    assert_eq!(
        burst(&classic(2), "--tasks 7"),
        json!({ "threads": 4, "running": [1, 2, 5, 6], "queued": [3, 4], "rejected": [7] })
    );
    assert_eq!(
        burst(&classic(4), "--tasks 7"),
        json!({ "threads": 3, "running": [1, 2, 7], "queued": [3, 4, 5, 6] })
    );
    let example = workspace().join("host/examples/brimful.toml");
    let (example, plugins) = (example.display(), plugin_dir().display());
    let text =
        classic(2).cli(&format!("burst {example} --tasks 7 --plugin-dir {plugins}")).exits(0).out();
    assert_mentions(&text, &["libbrimful_policy_abort.so", "1, 2, 5, 6", "3, 4"]);
    assert!(!text.contains('\x1b'));
}

#[test]
fn burst_shows_each_policy_and_never_hangs() {
    for (policy, list, ids, queued) in [
        ("abort", "rejected", [7, 8], [3, 4]),
        ("CallerRunsPolicy", "ran_on_caller", [7, 8], [3, 4]),
        ("discard", "discarded", [7, 8], [3, 4]),
        ("discard-oldest", "evicted", [3, 4], [7, 8]),
        ("breaker+block", "waiting", [7, 8], [3, 4]),
    ] {
        let report = burst(&classic(2), &format!("--tasks 8 --hold 1ms --policy {policy}"));
        assert_eq!(
            report,
            json!({ "threads": 4, "running": [1, 2, 5, 6], "queued": queued, list: ids })
        );
    }
}

#[test]
fn check_and_burst_open_no_store() {
    let chain = "[{ name = 'block', timeout = '5ms' }, { name = 'persist', path = 'jobs.db' }]";
    let site = Site::new(&format!(
        "[pools.p]\ncore_threads = 1\nqueue_capacity = 1\nprestart = true\nstore_jobs = 'overflow'\npolicy = {chain}"
    ));
    site.cli("check brimful.toml").exits(0);
    let report = burst(&site, "--tasks 4 --hold 1m");
    assert_eq!(report, json!({ "threads": 1, "running": [1], "queued": [2], "stored": [3, 4] }));
    assert!(!site.path("jobs.db").exists());
}

#[test]
fn check_shows_settings_origins_and_warnings_but_no_password() {
    let site = Site::new(
        "plugin_dirs = ['plugins']\n[pools.wide]\ncore_threads = 2\nmax_threads = 64\n\
         queue_capacity = 10000\nstore_jobs = 'all'\n\
         policy = ['block', { name = 'persist-postgres', url = 'postgres://me:hunter2@127.0.0.1/db' }]",
    );
    let file = site.install("block", &plugin_bytes("block"));
    let (text, report) = (
        site.cli("check brimful.toml").exits(0).out(),
        site.cli("check brimful.toml --json").json(),
    );
    assert_mentions(
        &text,
        &[
            "keep_alive",
            "linked in",
            &file.to_string_lossy(),
            "warning: threads beyond the first 2",
            "warning: `persist-postgres` has no plugin file",
        ],
    );
    let pool = &report["pools"][0];
    assert_eq!((&pool["max_threads"], &pool["policies"][0]["origin"]), (&json!(64), &json!(file)));
    assert_eq!(pool["warnings"].as_array().unwrap().len(), 2);
    assert!(!format!("{text}{report}").contains("hunter2"));
    assert!(!classic(2).cli("check brimful.toml").exits(0).out().contains("warning"));
}

#[test]
fn policies_lists_what_can_be_loaded_and_what_cannot() {
    let site = Site::new("");
    site.install("probe", &plugin_bytes("probe"));
    let listed = site.cli("policies --plugin-dir plugins --json").exits(0).json();
    let names: Vec<_> =
        listed.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(
        names.join(" "),
        "abort block breaker caller-runs discard discard-oldest forward journal persist persist-postgres probe"
    );
    assert_eq!(listed[10]["description"], "Does whatever a test tells it to");
    site.install("junk", b"junk");
    assert_mentions(
        &site.cli("policies --plugin-dir plugins").exits(1).out(),
        &[env!("CARGO_PKG_VERSION"), "junk.so is not"],
    );
}

#[test]
fn exit_codes_tell_a_bad_config_from_bad_usage() {
    let site = Site::new("[pools.a]\n[pools.b]");
    for arguments in
        ["frobnicate", "check", "burst brimful.toml --tasks 0", "burst brimful.toml --tasks 1"]
    {
        site.cli(arguments).exits(2);
    }
    for arguments in
        ["check gone.toml", "burst brimful.toml --tasks 1 --pool c", "policies --plugin-dir gone"]
    {
        site.cli(arguments).exits(1);
    }
    site.configure("[pools.a]\nmax_threads = 0");
    let error = site.cli("check brimful.toml --json").exits(1).json();
    assert_eq!((&error["line"], &error["key"]), (&json!(2), &json!("pools.a.max_threads")));
}

#[test]
fn burst_and_check_show_caps_shares_and_forwarding() {
    let site = Site::new(
        "[pools.spare]\n[pools.api]\ncore_threads = 4\nprestart = true\nqueue_capacity = 4\n\
         tenant_max_running = 3\nlabels.reports.max_running = 1\n\
         policy = { name = 'forward', pool = 'spare' }",
    );
    assert_eq!(
        burst(&site, "--pool api --tasks 4 --label reports"),
        json!({ "threads": 4, "running": [1], "queued": [2, 3], "rejected": [4] })
    );
    assert_eq!(burst(&site, "--pool api --tasks 4 --tenant acme")["running"], json!([1, 2, 3]));
    assert_eq!(burst(&site, "--pool api --tasks 8")["forwarded"], json!([7, 8]));
    let api = &site.cli("check brimful.toml --json").exits(0).json()["pools"][0];
    assert_eq!(api["labels.reports.max_running"], 1);
    assert_eq!(api["stuck_after"], "10m");
}
