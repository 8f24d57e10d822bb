//! Changing pools while they run.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use brimful::{Cause, Placement, Pool};
use brimful_tests::built::{plugin_bytes, with_plugin_files};
use brimful_tests::child::in_own_process;
use brimful_tests::gate::{Census, Gate, assert_sums, eventually};
use brimful_tests::process;

use crate::support::{Polled, Site, assert_mentions, probe_builds};

fn config(queue: usize, policy: &str) -> String {
    format!(
        "plugin_dirs = ['plugins']\n[pools.p]\ncore_threads = 1\nqueue_capacity = {queue}\npolicy = {policy}\n"
    )
}

fn outcome(pool: &Pool) -> Result<Placement, Cause> {
    pool.execute(|| ()).map_err(|refused| refused.cause().clone())
}

#[test]
fn it_changes_the_chain_and_adds_pools() {
    let site = Site::new(&config(0, "'abort'"));
    let pools = site.load();
    let pool = pools.get("p").unwrap();
    let _gate = Gate::fill(&pool);
    site.configure(&(config(0, "'discard'") + "[pools.added]"));
    assert_eq!(outcome(&pool), Err(Cause::Full));
    pools.reload().unwrap();
    assert_eq!(
        (outcome(&pool), &*pool.info().policies[0].name),
        (Ok(Placement::Discarded), "discard")
    );
    assert_eq!(pools.get("added").unwrap().submit(|| 7).unwrap().join(), Ok(7));
    assert!(matches!(pools.reloads().last, Some((_, Ok(())))));
}

#[test]
fn a_bad_one_changes_nothing_and_says_why() {
    let good = config(1, "'abort'") + "[pools.z]\n";
    let site = Site::new(&good);
    let pools = site.load();
    let before: Vec<_> = pools.all().iter().map(Pool::info).collect();
    site.install("block", b"half a file");
    let changed = config(9, "'discard'") + "[pools.new]\n";
    for (text, why) in [
        (format!("{changed}[pools.z]\npolicy = 'block'"), "not a Linux shared library"),
        (format!("{changed}[pools.z]\nmax_threads = 0"), "max_threads"),
        (format!("{changed}[pools.z"), "not valid TOML"),
        (changed, "the pool `z` is missing"),
    ] {
        site.configure(&text);
        let error = pools.reload().unwrap_err();
        assert_mentions(&error.to_string(), &[why]);
        assert_eq!(pools.reloads().last.unwrap().1, Err(error));
        assert_eq!(pools.all().iter().map(Pool::info).collect::<Vec<_>>(), before);
    }
    assert_eq!((pools.reloads().succeeded, pools.reloads().failed), (0, 4));
}

#[test]
fn a_queue_that_shrinks_keeps_its_tasks_and_one_that_grows_serves_waiters() {
    let site = Site::new(&config(10, "'block'"));
    let (pools, census) = (site.load(), Census::default());
    let pool = pools.get("p").unwrap();
    let gate = Gate::hold(&pool);
    let handles: Vec<_> = (0..10).map(|_| pool.submit(census.task()).unwrap()).collect();
    site.configure(&config(7, "'block'"));
    pools.reload().unwrap();
    let waiter = Polled::pending(pool.execute_async(census.task()));
    // With seven left the queue is still full.
    assert!(handles[..3].iter().all(|handle| handle.cancel()));
    assert!(!waiter.is_woken() && assert_sums(&pool, 11).queued == 7);

    // The waiter also ends on the chain that it began with.
    site.configure(&config(8, "'abort'"));
    pools.reload().unwrap();
    assert_eq!((waiter.finish().unwrap(), outcome(&pool)), (Placement::Accepted, Err(Cause::Full)));
    gate.open();
    pools.close().unwrap();
    assert_eq!(census.ran(), 8);
}

#[test]
fn an_unchanged_policy_keeps_its_state_and_a_replaced_file_is_picked_up() {
    let counting = "{ name = 'probe', verdicts = ['run', 'by-build'] }";
    let (site, [first, second]) = (Site::new(&config(0, counting)), probe_builds());
    site.install("probe", &first);
    let pools = site.load();
    let pool = pools.get("p").unwrap();
    let _gate = Gate::fill(&pool);
    assert_eq!(outcome(&pool), Ok(Placement::RanOnCaller));

    site.configure(&config(1, &format!("[{{ name = 'breaker', after = '1h' }}, {counting}]")));
    pools.reload().unwrap();
    pool.resize(0, 1).unwrap();
    assert_eq!([outcome(&pool), outcome(&pool)], [Ok(Placement::Accepted), Err(Cause::Full)]);

    site.install("probe", &second);
    pools.reload().unwrap();
    assert_eq!(
        [outcome(&pool), outcome(&pool)],
        [Ok(Placement::RanOnCaller), Ok(Placement::Discarded)]
    );
}

#[test]
fn a_kept_policy_may_refuse_the_new_sizes() {
    let site = Site::new(&config(1, "'discard-oldest'"));
    let pools = site.load();
    site.configure(&config(0, "'discard-oldest'"));
    assert_mentions(&pools.reload().unwrap_err().to_string(), &["no queue to evict from"]);
}

#[test]
fn a_store_may_be_added_but_not_changed_or_removed() {
    let storing = |path: &str| {
        let policy = format!("policy = {{ name = 'persist', path = '{path}' }}");
        with_plugin_files(&format!("[pools.jobs]\nstore_jobs = 'all'\n{policy}"))
    };
    let plain = with_plugin_files("[pools.jobs]");
    let site = Site::new(&plain);
    let pools = site.load();
    let pool = pools.get("jobs").unwrap();
    pool.register_job(|_: &crate::support::Numbered, _| Ok(())).unwrap();
    site.configure(&storing("jobs.db"));
    pools.reload().unwrap();
    assert!(matches!(pool.dispatch(crate::support::Numbered(1)), Ok(Placement::Stored(_))));
    for text in [storing("other.db"), plain] {
        site.configure(&text);
        assert_mentions(&pools.reload().unwrap_err().to_string(), &["restart to change"]);
    }
    assert!(!site.path("other.db").exists());
}

#[test]
fn watch_follows_writes_renames_swapped_links_and_plugins() {
    // The layout of a Kubernetes ConfigMap: the file is a link through a link to a folder.
    let (site, [first, second]) = (Site::new(""), probe_builds());
    let publish = |version: &str, queue| {
        fs::create_dir(site.path(version)).unwrap();
        fs::write(site.path(version).join("brimful.toml"), config(queue, "'probe'")).unwrap();
        symlink(version, site.path("..next")).unwrap();
        fs::rename(site.path("..next"), site.path("..data")).unwrap();
    };
    publish("..1", 1);
    fs::remove_file(site.config()).unwrap();
    symlink("..data/brimful.toml", site.config()).unwrap();
    site.install("probe", &first);
    let read = brimful::Config::read(site.config()).unwrap();

    // A change between the reading and the watch is not missed.
    publish("..2", 2);
    let pools = brimful::Pools::loader().start(&read).unwrap();
    let pool = pools.get("p").unwrap();
    let await_queue = |queue| eventually(|| pool.info().settings.queue_capacity == queue);
    pools.watch_with(Duration::from_millis(10)).unwrap();
    await_queue(2);
    publish("..3", 3);
    await_queue(3);
    fs::write(site.path("saved.tmp"), config(4, "'probe'")).unwrap();
    fs::rename(site.path("saved.tmp"), site.config()).unwrap();
    await_queue(4);
    site.configure("[pools.p");
    eventually(|| pools.reloads().failed > 0);
    site.configure(&config(5, "'probe'"));
    await_queue(5);
    site.install("probe", &second);
    eventually(|| pool.info().policies[0].settings == "probe-build-b");
}

#[test]
fn a_thousand_reloads_under_load_lose_and_leak_nothing() {
    in_own_process(|| {
        let (site, builds) = (Site::new(&config(1, "'abort'")), probe_builds());
        for policy in ["abort", "block", "caller-runs", "discard-oldest"] {
            site.install(policy, &plugin_bytes(policy));
        }
        let (pools, census, stop) = (site.load(), Census::default(), AtomicBool::new(false));
        let pool = pools.get("p").unwrap();
        let chains = [
            "'block'",
            "{ name = 'probe', verdicts = ['by-build'] }",
            "'discard-oldest'",
            "'caller-runs'",
            "'abort'",
        ];
        let reload = |round: usize| {
            if round % 5 == 1 {
                site.install(
                    "probe",
                    if round % 25 == 11 { &builds[0][..9000] } else { &builds[round % 2] },
                );
            }
            let timeout = if round.is_multiple_of(4) { "queue_timeout = '200us'" } else { "" };
            let text = config([1, 5000, 16][round % 3], chains[round % 5]).replace(
                "core_threads = 1",
                &format!("core_threads = {}\nmax_threads = {}", round % 3, 2 + round % 7),
            );
            site.configure(&format!("{text}{timeout}\n{}", if round % 25 == 3 { "[" } else { "" }));
            assert_eq!(pools.reload().is_err(), [3, 11].contains(&(round % 25)), "{round}");
        };
        let (calls, [early, late]) = thread::scope(|scope| {
            let flood = || {
                (0..)
                    .take_while(|_| !stop.load(SeqCst))
                    .inspect(|_| drop(pool.execute(census.task())))
                    .count()
            };
            let submitters = [(); 2].map(|()| scope.spawn(flood));
            let measured = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                [0..250, 250..1000].map(|rounds| {
                    rounds.for_each(reload);
                    (process::open_files(), process::memory("VmRSS"))
                })
            }));
            stop.store(true, SeqCst);
            (submitters.map(|it| it.join().unwrap()).iter().sum::<usize>(), measured.unwrap())
        });
        pools.close().unwrap();
        let stats = assert_sums(&pool, calls as u64);
        assert_eq!((census.ran(), census.alive()), (stats.completed + stats.ran_on_caller, 0));
        assert_eq!(early.0, late.0);
        assert!(late.1 < early.1 + (16 << 20), "{early:?} then {late:?}");
    });
}
