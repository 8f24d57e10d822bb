//! A plugin that was built against brimful-core 1.0 loads in this host.

use brimful::{Cause, Placement};
use brimful_tests::gate::Gate;

use crate::plugins::build_frozen;
use crate::support::{Numbered, Site, assert_mentions};

const CONFIG: &str = "plugin_dirs = ['plugins']\n[pools.p]\ncore_threads = 1\nqueue_capacity = 1\n";

#[test]
fn each_verdict_of_the_frozen_plugin_means_what_it_did() {
    let site = Site::new(&format!("{CONFIG}policy = ['frozen', 'discard']"));
    site.install("frozen", &build_frozen(&site, ""));
    let pool = site.load().get("p").unwrap();
    assert_eq!(pool.info().policies[0].settings, "frozen at 1.0");
    pool.register_job(|_: &Numbered, _| Ok(())).unwrap();
    let _gate = Gate::fill(&pool);
    let with_code = |code| {
        let placed = pool.labelled("x".repeat(code)).dispatch(Numbered(1));
        placed.map_err(|refused| refused.cause().clone())
    };
    assert_eq!(with_code(1), Err(Cause::Full));
    assert_eq!(with_code(3), Ok(Placement::RanOnCaller));
    assert_eq!(with_code(4), Ok(Placement::Accepted));
    assert!(matches!(with_code(6), Ok(Placement::Stored(_))));
    // Next, Discard, a wait that runs out, and a code that no host knows yet.
    assert!([0, 2, 5, 99].into_iter().all(|code| with_code(code) == Ok(Placement::Discarded)));

    site.configure(&format!("{CONFIG}policy = {{ name = 'frozen', bad = 1 }}"));
    assert_mentions(&site.load_error(), &["pools.p.policy.bad", "as 1.0 said it"]);
}

#[test]
fn a_plugin_with_another_layout_is_refused_in_a_line() {
    let site = Site::new(&format!("{CONFIG}policy = 'frozen'"));
    site.install("frozen", &build_frozen(&site, "another-layout"));
    let error = site.load_error();
    assert_mentions(&error, &["libbrimful_policy_frozen.so", "binary layout", "rebuild it"]);
    assert!(error.len() < 400, "{error}");
}
