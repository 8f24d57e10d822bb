//! Config files, good and bad.

use std::time::Duration;

use brimful::{Config, ConfigError, Growth, PoolInfo, Pools};
use brimful_tests::child::extent;

use crate::support::{Site, assert_mentions};

fn check(text: &str) -> Result<PoolInfo, ConfigError> {
    Ok(Pools::loader().check(&Config::from_toml(text)?)?.remove(0))
}

const FULL: &str = r#"linked_fallback = true
[pools.orders]
core_threads = 2
max_threads = 4
queue_capacity = 1000
growth = "threads-first"
keep_alive = "90s"
prestart = true
stack_size = "1MiB"
retry = { attempts = 3, backoff = "2s" }
policy = [{ name = "block", timeout = "50ms", max_waiters = 9 }, "caller-runs"]
"#;

#[test]
fn the_defaults_are_as_documented() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let PoolInfo { settings: s, policies, .. } = check("[pools.p]").unwrap();
    assert_eq!((s.core_threads, s.max_threads, s.queue_capacity), (cores, cores, 1024));
    assert_eq!((s.keep_alive, s.lease), (Duration::from_secs(60), Duration::from_secs(30)));
    assert_eq!((s.growth, s.prestart, s.retire_core_threads), (Growth::QueueFirst, false, false));
    assert_eq!((s.queue_timeout, s.shutdown_timeout, s.propagate_spans), (None, None, true));
    assert_eq!((&*policies[0].name, &policies[0].origin), ("abort", &brimful::Origin::Linked));
    assert_eq!(check("[pools.p]\nmax_threads = 1").unwrap().settings.core_threads, 1);
    assert_eq!(check("[pools.p]\ncore_threads = 0").unwrap().settings.max_threads, 1);
}

#[test]
fn a_wrong_option_has_its_own_line_in_a_list_of_one() {
    let text = "[pools.p]\npolicy = [\n  { name = 'block', timout = '1s' },\n]";
    assert_eq!(check(text).unwrap_err().line(), Some(3));
}

#[test]
fn a_file_as_people_save_or_type_it_reads_as_the_clean_one() {
    let clean = check(FULL).unwrap();
    for variant in [
        format!("\u{feff}{FULL}"),
        FULL.replace('\n', "\r\n"),
        FULL.replace(" = ", "\t=  ").trim_end().to_owned(),
        FULL.replace("= 2", "= \"2\"").replace("= 4", "= 4.0").replace("= true", "= 'True'"),
        FULL.replace("1000", "1_000").replace("90s", "1m 30s").replace("50ms", "50 MS"),
        FULL.replace("threads-first", "threads_first").replace("\"1MiB\"", "1048576"),
        FULL.replace("caller-runs", "CallerRunsPolicy"),
        FULL.replace("caller-runs", "caller_runs"),
        FULL.replace("caller-runs", "java.util.concurrent.ThreadPoolExecutor$CallerRunsPolicy"),
    ] {
        assert_eq!(check(&variant).as_ref(), Ok(&clean), "{variant}");
    }
    for (java, ours) in
        [("Abort", "abort"), ("Discard", "discard"), ("DiscardOldest", "discard-oldest")]
    {
        let info =
            check(&format!("[pools.p]\npolicy = 'ThreadPoolExecutor.{java}Policy'")).unwrap();
        assert_eq!(info.policies[0].name, ours);
    }
}

#[test]
fn each_mistake_gives_its_file_line_key_and_remedy() {
    for (keys, key, remedy) in [
        ("core_thread = 2", "core_thread", "did you mean `core_threads`?"),
        ("corePoolSize = 2", "corePoolSize", "did you mean `core_threads`?"),
        ("plugin_dirs = []", "plugin_dirs", "move it above"),
        ("core_threads = 5\nmax_threads = 4", "core_threads", "raise `max_threads`"),
        ("core_threads = -1", "core_threads", "a whole number"),
        ("core_threads = 1.5", "core_threads", "a whole number"),
        ("max_threads = 32769", "max_threads", "from 1 to 32768"),
        ("keep_alive = 60", "keep_alive", "60 has no unit; write a number with a unit"),
        ("keep_alive = 'soon'", "keep_alive", "such as \"50ms\""),
        ("queue_timeout = '0s'", "queue_timeout", "remove it"),
        ("queue_capacity = -1", "queue_capacity", "no unbounded queue"),
        ("queue_capacity = 'unbounded'", "queue_capacity", "no unbounded queue"),
        ("queue_capacity = inf", "queue_capacity", "no unbounded queue"),
        ("queue_capacity = 2147483647", "queue_capacity", "0 to 16777216"),
        ("growth = 'eager'", "growth", "\"queue-first\" or \"threads-first\""),
        ("thread_name = \"a\\u0000\"", "thread_name", "no control characters"),
        ("labels.a.weight = 0", "labels.a.weight", "from 1 to 10000"),
        ("labels.a.wieght = 2", "labels.a.wieght", "did you mean `weight`?"),
        ("labels.a.max_running = 5\nmax_threads = 4", "labels.a.max_running", "`max_threads` (4)"),
        ("tenant_max_running = 5\nmax_threads = 4", "tenant_max_running", "`max_threads` (4)"),
        ("policy = { name = 'forward', pool = 'p' }", "policy.pool", "cannot forward to itself"),
        ("policy = { name = 'forward', pool = 'q' }", "policy.pool", "there is no pool `q`"),
        ("max_threads = '0x'", "max_threads", "such as \"2x\""),
        ("max_threads = '${BRIMFUL_UNSET}'", "max_threads", "BRIMFUL_UNSET is not set"),
        ("max_threads = '${THREADS:8}'", "max_threads", "${NAME:-default}"),
        ("stack_size = 8", "stack_size", "from \"64KiB\""),
        ("retry = { attempt = 1 }", "retry.attempt", "did you mean `attempts`?"),
        ("store_jobs = 'all'", "store_jobs", "needs a store"),
        ("policy = 'caler-runs'", "policy", "did you mean `caller-runs`?"),
        ("policy = '../abort'", "policy", "list its folder in `plugin_dirs`"),
        ("policy = 'libbrimful_policy_abort.so'", "policy", "is a path"),
        ("policy = 'block, abort'", "policy", "write a list"),
        ("policy = []", "policy", "from 1 to 32"),
        ("policy = [{ timeout = '1s' }]", "policy[0]", "a table with one"),
        ("policy = ['abort', 'block']", "policy[1]", "`block` would never be asked"),
        ("policy = { name = 'abort', timeout = '1s' }", "policy.timeout", "no such option"),
        (
            "policy = ['breaker', { name = 'block', timeout = 5 }]",
            "policy[1].timeout",
            "5 has no unit",
        ),
        ("policy = 'discard-oldest'\nqueue_capacity = 0", "policy", "raise `queue_capacity`"),
    ] {
        let error = Site::new(&format!("# A comment.\n[pools.p]\n{keys}")).load_error();
        assert_mentions(&error, &[&format!("brimful.toml:3: pools.p.{key}: "), remedy]);
        assert!(error.len() < 350, "{error}");
    }
}

#[test]
fn a_file_that_is_no_config_says_why() {
    let site = Site::new("");
    let utf16: Vec<u8> = "\u{feff}[pools.p]".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, expected) in [
        (&b""[..], "[pools.orders]"),
        (b"core_threads = 2", "brimful.toml:1: core_threads: a pool's keys go in a table"),
        (b"[pool.a]", "did you mean `pools`?"),
        (b"[pools.a]\n\nkeep_alive = 60s", "brimful.toml:3: this is not valid TOML"),
        (b"[pools.a]\nmax_threads = ${THREADS}", "put a variable in quotes"),
        (b"[threads.pools.a]", "name it with `--section`"),
        (b"plugin_dirs = ['nowhere']\n[pools.a]", "brimful.toml:1: plugin_dirs[0]: "),
        ("[pools.a]\npolicy = “block”".as_bytes(), "curly quotes"),
        (&utf16, "save it as UTF-8"),
        (&vec![b'#'; (1 << 20) + 1], "over 1 MiB"),
        (&[&b"a = "[..], &[b'['; 100_000]].concat(), "not valid TOML"),
    ] {
        std::fs::write(site.config(), bytes).unwrap();
        assert_mentions(&site.load_error(), &["brimful.toml", expected]);
    }
    assert_mentions(&Pools::load("/dev/zero").unwrap_err().to_string(), &["over 1 MiB"]);
    assert_mentions(
        &Pools::load(site.path("gone.toml")).unwrap_err().to_string(),
        &["check the path"],
    );
}

#[test]
fn errors_show_no_secret_and_no_control_character() {
    let broken = "[pools.p]\npolicy = { name = 'block', url = \"postgres://me:hunter2@db }";
    assert!(!format!("{0} {0:?}", check(broken).unwrap_err()).contains("hunter2"));
    let config = Config::from_toml(&broken.replace(" }", "\" }")).unwrap();
    assert!(!format!("{config:?} {:?}", Pools::loader().check(&config)).contains("hunter2"));
    let error = check("[pools.\"a\\u001b[2J\\n\"]").unwrap_err().to_string();
    assert!(!error.contains(['\x1b', '\n']), "{error}");
}

#[test]
fn an_unknown_pool_gets_a_suggestion() {
    let error = Pools::from_toml("[pools.orders]").unwrap().get("ordres").unwrap_err();
    assert_mentions(&error.to_string(), &["did you mean `orders`?"]);
}

#[test]
fn damaged_text_is_read_or_refused_but_never_panics() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..extent("BRIMFUL_DAMAGE_ROUNDS", 3000) {
        let mut text: Vec<char> = FULL.chars().collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            text[at] = random.choice("[]{}=.,\"'\n#-09e é\0".chars().collect::<Vec<_>>()).unwrap();
        }
        refused +=
            u32::from(check(&String::from_iter(text)).is_err_and(|e| !e.message().is_empty()));
    }
    assert!(refused > 1000);
}

#[test]
fn a_file_full_of_mistakes_gives_the_first_hundred() {
    let keys: String = (0..50_000).map(|number| format!("key_{number} = 1\n")).collect();
    assert_eq!(check(&format!("[pools.p]\n{keys}")).unwrap_err().all().len(), 100);
    let chain = format!("[pools.p]\npolicy = [{}]", "'breaker',".repeat(50_000));
    assert_mentions(&check(&chain).unwrap_err().to_string(), &["from 1 to 32"]);
}
