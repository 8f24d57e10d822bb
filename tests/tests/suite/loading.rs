//! How a plugin file gets into the process: both loaders, debuggers, backtraces and limits.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, iter};

use brimful_tests::built::{plugin_bytes, program};
use brimful_tests::child::in_own_process;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::support::{Site, assert_mentions};

const COPY_DIR: &str = "BRIMFUL_PLUGIN_COPY_DIR";
const BURST: [&str; 4] = ["burst", "brimful.toml", "--tasks", "2"];

fn site_with_probe(options: &str) -> Site {
    let site = Site::new(&format!(
        "plugin_dirs = ['plugins']\n[pools.p]\ncore_threads = 1\nqueue_capacity = 0\n\
         policy = {{ name = 'probe', {options} }}"
    ));
    site.install("probe", &plugin_bytes("probe"));
    site
}

#[test]
fn the_portable_loader_passes_the_tests_of_plugin_files() {
    let copies = tempfile::tempdir().unwrap();
    let mut tests = Command::new(env::current_exe().unwrap());
    // These two build crates, and would race with their first run for the output.
    tests.args(["plugins::", "reload::", "--skip", "a_custom_policy", "--skip", "aborts_on_panic"]);
    let output = tests.args(["--skip", "frozen"]).env(COPY_DIR, copies.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert_ne!(fs::read_dir(copies.path()).unwrap().count(), 0, "no copy was made in the folder");
}

#[test]
fn portable_copies_are_private_and_go_once_their_process_has() {
    let (site, copies) = (site_with_probe(""), tempfile::tempdir().unwrap());
    let run = || {
        let mut command = site.command(program("brimful"));
        let output = command.args(BURST).env(COPY_DIR, copies.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        Vec::from_iter(fs::read_dir(copies.path()).unwrap().map(|entry| entry.unwrap().path()))
    };
    let first = run().pop().unwrap();
    assert_eq!(first.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    let in_use = File::open(first.join("in-use")).unwrap();
    in_use.lock().unwrap();
    assert!(run().contains(&first), "a copy that was in use was removed");
    in_use.unlock().unwrap();
    let left = run();
    assert!(left.len() == 1 && !left.contains(&first), "{left:?}");
}

#[test]
fn running_out_of_descriptors_is_reported_as_that() {
    in_own_process(|| {
        let site = site_with_probe("");
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = Some(64);
        setrlimit(Resource::Nofile, limit).unwrap();
        let config = brimful::Config::read(site.config()).unwrap();

        // Each step of loading needs another descriptor than the last.
        let mut taken = Vec::from_iter(iter::from_fn(|| File::open("/dev/null").ok()));
        let mut failures = 0;
        while let Err(error) = brimful::Pools::loader().check(&config) {
            assert_mentions(&error.to_string(), &["Too many open files", "ulimit -n"]);
            taken.pop().unwrap();
            failures += 1;
        }
        assert!(failures >= 2, "only {failures} steps failed");
    });
}

#[test]
#[ignore = "needs gdb"]
fn gdb_shows_a_plugins_frames() {
    let site = site_with_probe("");
    let source = include_str!("../../plugins/probe/src/lib.rs");
    let line = source.lines().position(|line| line.contains("fn decide")).unwrap() + 2;
    let stop = format!("break probe/src/lib.rs:{line}");
    let script = ["set breakpoint pending on", &stop, "run", "bt"];
    let mut gdb = site.command("timeout");
    gdb.args(["--signal=KILL", "60", "gdb", "-batch", "-nx", "-iex", "set debuginfod enabled off"]);
    gdb.args(script.into_iter().flat_map(|line| ["-ex", line]));
    let output = gdb.arg("--args").arg(program("brimful")).args(BURST).output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&output.stdout), &["#0", "decide ()"]);
}

#[test]
fn a_plugins_panic_honours_rust_backtrace() {
    if env::var_os("BRIMFUL_TEST_PANIC").is_some() {
        tracing_subscriber::fmt().with_ansi(false).init();
        site_with_probe("panic_in = 'new'").load_error();
        return;
    }
    let test = "loading::a_plugins_panic_honours_rust_backtrace";
    for (setting, has_frames) in [("1", true), ("0", false)] {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", test, "--nocapture"]).env_remove("RUST_LIB_BACKTRACE");
        let output = child.env("BRIMFUL_TEST_PANIC", "1").env("RUST_BACKTRACE", setting).output();
        let log = String::from_utf8(output.unwrap().stdout).unwrap();
        assert_mentions(&log, &["told to"]);
        assert_eq!(log.contains("RejectionPolicy>::new"), has_frames, "{log}");
    }
}
