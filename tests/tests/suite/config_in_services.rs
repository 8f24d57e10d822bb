//! A config as a service has it: in its own file, with variables, changed in code, and edited live.

use brimful::{Config, PoolConfig, Pools};
use brimful_tests::child::in_own_process;
use serde_json::json;

use crate::support::{Log, Site, assert_mentions};

fn max_threads(pools: &Pools, name: &str) -> usize {
    pools.get(name).unwrap().info().settings.max_threads
}

#[test]
fn a_section_has_true_lines_and_reloads() {
    let file = |keys: &str| format!("password = '${{NOT_OURS}}'\n\n[app.threads.pools.db]\n{keys}");
    let site = Site::new(&file("max_threads = 2"));
    let pools = Pools::loader().section("app.threads").load(site.config()).unwrap();
    site.configure(&file("max_threads = 3"));
    pools.reload().unwrap();
    assert_eq!(max_threads(&pools, "db"), 3);

    site.configure(&file("max_threads = 0"));
    let error = pools.reload().unwrap_err();
    assert_eq!(error.line(), Some(4));
    assert_eq!(error.key(), Some("app.threads.pools.db.max_threads"));
    let misspelt = site.cli("check brimful.toml --section app.thraeds").exits(1).err();
    assert_mentions(&misspelt, &["no section [app.thraeds]", "did you mean `threads`?"]);
}

#[test]
fn a_config_is_deserialized_with_the_same_rules() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let keys = json!({ "core_threads": "0.5x", "max_threads": "2x", "deadline": null });
    let config: Config =
        serde_json::from_value(json!({ "pools": { "a": keys, "b": null } })).unwrap();
    let settings = Pools::loader().check(&config).unwrap().remove(0).settings;
    assert_eq!(settings.core_threads, cores.div_ceil(2));
    assert_eq!(settings.max_threads, cores * 2);
    let wrong = serde_json::from_value::<Config>(json!({ "pools": { "a": { "max_thread": 1 } } }));
    assert_mentions(&wrong.unwrap_err().to_string(), &["pools.a.max_thread", "`max_threads`?"]);
}

#[test]
fn a_variable_is_a_value_and_is_never_shown() {
    let site = Site::new(
        "[pools.p]\nmax_threads = '${THREADS}'\nthread_name = '${NAME:-w}'\nstore_jobs = 'all'\n\
         policy = [{ name = 'block', timeout = '${WAIT:-1s}' }, { name = 'persist', path = '${STORE:-jobs.db}' }]",
    );
    let (threads, name) = (("THREADS", "7"), ("NAME", "a' max_threads = '${THREADS}"));
    let report = site
        .cli_with(&[threads, name, ("STORE", "hunter2.db")], "check brimful.toml --json")
        .exits(0);
    let pool = &report.json()["pools"][0];
    assert_eq!((&pool["max_threads"], &pool["thread_name"]), (&json!(7), &json!(name.1)));
    assert_eq!(pool["policies"][1]["options"], "path from ${STORE}");
    assert!(!report.out().contains("hunter2"));

    for (secret, command) in
        [(("WAIT", "hunter2"), "check"), (("STORE", "gone/hunter2.db"), "jobs summary")]
    {
        let error =
            site.cli_with(&[threads, secret], &format!("{command} brimful.toml")).exits(1).err();
        assert!(error.contains("***") && !error.contains("hunter2"), "{error}");
    }
    let migrated = site.cli_with(&[threads], "jobs migrate brimful.toml").exits(0);
    assert_mentions(&migrated.err(), &["STORE is not set here, so its default is used"]);
    assert!(site.path("jobs.db").exists());
}

#[test]
fn changes_made_in_code_outlast_reloads_and_the_log_says_what_changed() {
    in_own_process(|| {
        let log = Log::install();
        let file = |api, db| {
            format!("pools.api.max_threads = {api}\npools.db.max_threads = {db}\npools.gone = {{}}")
        };
        let site = Site::new(&file(2, 16));
        let mut config = Config::read(site.config()).unwrap();
        config.pools.get_mut("api").unwrap().max_threads = Some(5);
        config.pools.insert("added".into(), PoolConfig::default());
        config.pools.remove("gone");
        let halve = |config: &mut Config| {
            config.pools.values_mut().for_each(|pool| pool.queue_capacity /= 2)
        };
        let pools = Pools::loader().adjust(halve).start(&config).unwrap();

        site.configure(&file(2, 4));
        pools.reload().unwrap();
        assert_mentions(&log.text(), &["the config was reloaded: ", "db.max_threads 16 -> 4"]);
        assert!(!log.text().contains("api."), "{}", log.text());
        site.configure(&file(3, 4));
        pools.reload().unwrap();
        assert_mentions(&log.text(), &["the file's api.max_threads is not used"]);

        assert_eq!(max_threads(&pools, "api"), 5);
        assert!(pools.get("added").is_ok() && pools.get("gone").is_err());
        assert!(pools.all().iter().all(|pool| pool.info().settings.queue_capacity == 512));
    });
}

#[test]
fn check_reports_every_error_in_one_run_with_no_misleading_hint() {
    let site = Site::new(
        "[pools.a]\nqueueType = 'VariableLinkedBlockingQueue'\nrejectedHandlerType = 'AbortPolicy'\n\
         notifyEnabled = true\nkeep_alive = 60\nlease = '1ms'\npolicy = ['blok', 'abrot']\n\
         [pools.b]\nmax_threads = 0",
    );
    let ran = site.cli("check brimful.toml --json").exits(1);
    let report = ran.json();
    let lines: Vec<_> = report["errors"].as_array().unwrap().iter().map(|it| &it["line"]).collect();
    assert_eq!(lines, [2, 3, 4, 5, 6, 7, 7, 9], "{}", ran.err());
    assert_mentions(
        &ran.err(),
        &[
            "queueType: there is no such key, so remove it",
            "rejectedHandlerType: there is no such key; did you mean `policy`?",
            "notifyEnabled: there is no such key; choose from",
        ],
    );
}

#[test]
fn check_against_says_what_a_running_service_would_make_of_an_edit() {
    let site = Site::persisting("all", "core_threads = 1\nmax_threads = 16");
    let old = std::fs::read_to_string(site.config()).unwrap();
    std::fs::write(site.path("plugins/old.toml"), &old).unwrap();
    let check = |new: &str| {
        site.configure(new);
        site.cli("check brimful.toml --against plugins/old.toml")
    };
    assert_mentions(&check(&old).exits(0).out(), &["It changes nothing."]);
    let resized =
        check(&(old.replace("threads = 16", "threads = 4") + "\n[pools.new]")).exits(0).out();
    assert_mentions(&resized, &["jobs.max_threads 16 -> 4", "new none -> a new pool"]);
    assert_mentions(
        &check(&old.replace("jobs.db", "other.db")).exits(1).err(),
        &["restart to change"],
    );
    assert_mentions(
        &check(&old.replace("pools.jobs", "pools.b")).exits(1).err(),
        &["`jobs` is missing"],
    );
}
