//! Seeing a program run: its running tasks, its status, the socket and `brimful status`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc;

use brimful::{ConfigState, Pools, Status, TaskSource, current_pool_name};
use brimful_tests::built::pool;
use brimful_tests::child::in_own_process;
use brimful_tests::gate::{Gate, eventually};

use crate::support::{Log, Numbered, Site, assert_mentions};

const SOCKET: &str = "status_socket = 'status.sock'\n";

#[test]
fn running_lists_each_task_with_where_it_came_from() {
    let (pool, gate) = (pool("core_threads = 2"), Gate::default());
    let (in_closure, in_job) = (gate.task(), gate.task());
    let closure = move || {
        in_closure();
        drop(in_closure);
    };
    pool.labelled("reports").for_tenant("acme").execute(closure).unwrap();
    gate.await_arrivals(1);
    let handler = move |_: &Numbered, _: &brimful::JobContext| {
        in_job();
        Ok(())
    };
    pool.register_job(handler).unwrap();
    pool.dispatch(Numbered(1)).unwrap();
    gate.await_arrivals(2);

    let mut running = pool.running();
    running.sort_by(|a, b| a.thread.cmp(&b.thread));
    let [closure, job] = &running[..] else { panic!("{running:?}") };
    assert_eq!(closure.thread, "test-1");
    assert_eq!(closure.label.as_deref(), Some("reports"));
    assert_eq!(closure.tenant.as_deref(), Some("acme"));
    assert_mentions(&closure.source.to_string(), &["running_lists_each_task"]);
    assert!(matches!(job.source, TaskSource::Job { kind: "numbered", .. }), "{job:?}");
    gate.open();
    eventually(|| pool.running().is_empty());
}

#[test]
fn a_stuck_task_is_logged_once_while_it_is_stuck() {
    in_own_process(|| {
        let log = Log::install();
        let pool = pool("core_threads = 2\nstuck_after = '10ms'");
        let reports = || log.text().matches("past `stuck_after`").count();
        let _first = Gate::hold(&pool);
        eventually(|| reports() == 1);
        // By the time that a second task is reported, the first has been looked at again.
        let _second = Gate::hold(&pool.for_tenant("second"));
        eventually(|| log.text().contains("second"));
        assert_eq!(reports(), 2, "{}", log.text());
        assert_eq!(pool.stats().stuck, 2);
        assert!(pool.stats().oldest_running.as_millis() >= 10);
    });
}

#[test]
fn frequent_changes_do_not_put_off_the_watch_for_stuck_tasks() {
    in_own_process(|| {
        let (log, pool) = (Log::install(), pool("core_threads = 1\nstuck_after = '1s'"));
        let _gate = Gate::hold(&pool);
        eventually(|| {
            pool.resize(1, 1).unwrap();
            log.text().contains("past `stuck_after`")
        });
    });
}

#[test]
fn hooks_and_tasks_know_their_pool() {
    let (names, heard) = mpsc::channel();
    let tell = move || names.send(current_pool_name()).unwrap();
    let builder = brimful::Pool::builder("db").core_threads(1);
    let pool = builder.on_thread_start(tell.clone()).on_thread_stop(tell.clone()).build().unwrap();
    pool.execute(tell).unwrap();
    pool.close().unwrap();
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), vec![Some("db".into()); 3]);
    assert_eq!(current_pool_name(), None);
}

#[test]
fn status_says_whether_the_file_is_in_force() {
    let site = Site::new("pools.p.max_threads = 1");
    let pools = site.load();
    let state_after = |text: &str| {
        site.configure(text);
        pools.status().config.state
    };
    assert_eq!(state_after("pools.p.max_threads = 1 # A comment."), ConfigState::InForce);
    assert_eq!(state_after("pools.p.max_threads = 0"), ConfigState::Edited);
    pools.reload().unwrap_err();
    let refused = pools.status().config;
    assert_eq!(refused.state, ConfigState::Refused);
    assert_mentions(&refused.errors[0], &["brimful.toml:1: pools.p.max_threads"]);
    assert_eq!(state_after(&format!("{SOCKET}pools.p.max_threads = 2")), ConfigState::Edited);
    pools.reload().unwrap();
    assert_eq!(Status::fetch(site.path("status.sock")).unwrap().config.state, ConfigState::InForce);
}

#[test]
fn the_command_names_the_cause_in_80_columns_and_keeps_text_as_text() {
    let keys = "[pools.idle]\n[pools.api]\nmax_threads = 1\nqueue_capacity = 8\nlabels.checkout.weight = 8";
    let site = Site::new(&format!("{SOCKET}{keys}"));
    let pools = site.load();
    let tenant = format!("acme\u{9b}2J\u{202e}\x1b{}", "長".repeat(100));
    let loud = pools.get("api").unwrap().labelled("checkout").for_tenant(&tenant);
    let gate = Gate::hold(&loud);
    while loud.execute(gate.task()).is_ok() {}
    // The operator's shell need not have the service's variables.
    site.configure(&format!("{SOCKET}{keys}\nlabels.checkout.deadline = '${{SERVICE_ONLY}}'"));

    // A loss shows for a second or two, so it is kept up until the command has seen it.
    let mut text = String::new();
    eventually(|| {
        loud.execute(|| ()).unwrap_err();
        text = site.cli("status brimful.toml").exits(0).out();
        text.contains("LOSING")
    });
    assert_mentions(
        &text,
        &["NOT RELOADED", "over their tenant's", "CAUSE: tenant acme", "checkout", "api-1"],
    );
    assert!(text.find("\napi") < text.find("\nidle"), "{text}");
    assert!(
        text.lines().all(|line| line.chars().count() + line.matches('長').count() <= 80),
        "{text}"
    );
    let json = site.cli("status brimful.toml --json").exits(0);
    assert_eq!(json.json()["pools"][0]["tenants"][0]["name"], tenant);
    assert!(!(text + &json.out()).contains(['\u{9b}', '\u{202e}', '\x1b']));
}

#[test]
fn the_socket_is_private_and_outlasts_a_stale_one_a_rival_and_a_deaf_client() {
    let many: String = (0..1000).map(|number| format!("[pools.p{number}]\n")).collect();
    let site = Site::new(&format!("{SOCKET}{many}"));
    let socket = site.path("status.sock");
    let pool_count = || Status::fetch(&socket).map(|status| status.pools.len()).ok();
    drop(UnixListener::bind(&socket).unwrap());
    assert_mentions(
        &site.cli("status brimful.toml").exits(1).err(),
        &["that the program is running"],
    );

    let first = site.load();
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o600);
    site.configure(&format!("{SOCKET}[pools.second]"));
    let second = site.load();
    // This report is too large for the socket's buffer, so writing it blocks.
    let _deaf = UnixStream::connect(&socket).unwrap();
    eventually(|| pool_count() == Some(1000));

    drop(first);
    eventually(|| pool_count() == Some(1));
    drop(second);
    assert!(!socket.exists());
}

#[test]
fn a_file_in_the_sockets_place_is_kept_and_a_long_path_is_refused() {
    let site = Site::new(&format!("{SOCKET}[pools.p]"));
    fs::write(site.path("status.sock"), "precious").unwrap();
    drop(site.load());
    assert_eq!(fs::read_to_string(site.path("status.sock")).unwrap(), "precious");
    let long = format!("status_socket = '{}'\n[pools.p]", "s".repeat(100));
    assert_mentions(&Pools::from_toml(&long).unwrap_err().to_string(), &["line 1", "97 bytes"]);
    assert!(Status::from_reader(&b"{}"[..]).is_err());
}
