//! Plugin files, good and bad.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use brimful::{Origin, Pools};
use brimful_tests::built::{artifacts, plugin_bytes, plugin_file_name, workspace};
use brimful_tests::gate::Gate;
use serde_json::json;

use crate::support::{Site, assert_mentions, patched};

fn site_for(policy: &str) -> Site {
    Site::new(&format!(
        "plugin_dirs = ['plugins']\n[pools.p]\ncore_threads = 1\nqueue_capacity = 0\npolicy = {policy}"
    ))
}

fn origin(pools: &Pools) -> Origin {
    pools.get("p").unwrap().info().policies.remove(0).origin
}

/// Compiles C into a shared library.
fn c_library(site: &Site, source: &str) -> Vec<u8> {
    fs::write(site.path("library.c"), source).unwrap();
    let compile =
        site.command("cc").args(["-shared", "-fPIC", "library.c", "-o", "library.so"]).status();
    assert!(compile.unwrap().success());
    fs::read(site.path("library.so")).unwrap()
}

/// Builds a crate that is outside the workspace, on the workspace's versions of its dependencies.
fn build_outside(manifest: &Path, arguments: &[&str]) -> Vec<u8> {
    fs::copy(workspace().join("Cargo.lock"), manifest.with_file_name("Cargo.lock")).unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    let build = brimful_tests::built::cargo(manifest).target_dir(target).arg("--offline");
    let files = artifacts(build.env("CARGO_PROFILE_DEV_DEBUG", "false").args(arguments));
    fs::read(files.values().find(|file| file.extension().is_some()).unwrap()).unwrap()
}

/// Builds a policy that depends on `brimful-core` alone and discards every task.
fn build_custom(site: &Site, name: &str, arguments: &[&str]) -> Vec<u8> {
    let core = workspace().join("core");
    let manifest = format!(
        "[package]\nname = 'brimful-policy-{name}'\nversion = '3.1.4'\nedition = '2021'\n\
         [lib]\ncrate-type = ['cdylib']\npath = 'lib.rs'\n\
         [dependencies]\nbrimful-core = {{ path = {core:?} }}\n[workspace]"
    );
    let source = format!(
        "#![forbid(unsafe_code)]
        use brimful_core::*;
        struct Custom;
        impl RejectionPolicy for Custom {{
            type Options = NoOptions;
            fn new(_: NoOptions, _: &Setup) -> Result<Self, PolicyError> {{ Ok(Self) }}
            fn decide(&self, _: &Overflow) -> Verdict {{ Verdict::Discard }}
        }}
        export_policy!({name:?}, Custom);"
    );
    fs::write(site.path("Cargo.toml"), manifest).unwrap();
    fs::write(site.path("lib.rs"), source).unwrap();
    build_outside(&site.path("Cargo.toml"), arguments)
}

/// Builds the frozen record of ABI 1.0.
pub(crate) fn build_frozen(site: &Site, features: &str) -> Vec<u8> {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _same_output_file = ONE_AT_A_TIME.lock();
    for file in ["Cargo.toml", "plugin.rs", "wire.rs"] {
        fs::copy(workspace().join("tests/abi-1.0").join(file), site.path(file)).unwrap();
    }
    build_outside(&site.path("Cargo.toml"), &["--features", features])
}

#[test]
fn a_custom_policy_is_chosen_by_editing_only_the_toml() {
    let site = site_for("'abort'");
    let burst = || site.cli("burst brimful.toml --tasks 2 --json").exits(0).json();
    assert_eq!(burst()["rejected"], json!([2]));

    site.install("home-made", &build_custom(&site, "home-made", &[]));
    let config = fs::read_to_string(site.config()).unwrap();
    site.configure(&config.replace("abort", "home-made"));
    let after = burst();
    assert_eq!(
        (&after["discarded"], &after["policies"][0]["version"]),
        (&json!([2]), &json!("3.1.4"))
    );
}

#[test]
fn a_plugin_that_aborts_on_panic_is_refused() {
    let site = site_for("'hasty'");
    let profile = ["--config", "profile.dev.panic='abort'"];
    site.install("hasty", &build_custom(&site, "hasty", &profile));
    assert_mentions(&site.load_error(), &["libbrimful_policy_hasty.so", "panic = \"unwind\""]);
}

#[test]
fn a_bad_file_is_a_short_error_and_never_a_fall_back() {
    let (site, good) = (site_for("'abort'"), plugin_bytes("abort"));
    let mut other_machine = good.clone();
    other_machine[18] = if cfg!(target_arch = "x86_64") { 183 } else { 62 };
    let foreign = "#include <stdlib.h>\n__attribute__((constructor)) void start(void) { abort(); }";
    let impostor = "char header[4096] __asm__(\"\\\"brimful_policy_abi.1.abort.0.1\\\"\") = {1};";
    let unresolved = format!("{impostor} void missing(void); void use(void) {{ missing(); }}");
    for (bytes, expected) in [
        (Vec::new(), "is empty; copy the plugin again"),
        (b"version https://git-lfs\n".to_vec(), "not a Linux shared library"),
        (good[..30].to_vec(), "truncated"),
        (good[..good.len() / 2].to_vec(), "truncated"),
        (good[..good.len() - 1].to_vec(), "truncated"),
        ([&good[..4096], &vec![0; good.len() - 4096]].concat(), "damaged"),
        (other_machine, "rebuild it for"),
        (c_library(&site, foreign), "not a brimful plugin"),
        (c_library(&site, impostor), "header of another ABI"),
        (c_library(&site, &unresolved), "undefined symbol: missing"),
        (patched(good.clone(), "brimful_policy_abi.1.", "brimful_policy_abi.2."), "plugin ABI 2"),
        (plugin_bytes("discard"), "holds the policy `discard`"),
    ] {
        site.install("abort", &bytes);
        let error = site.load_error();
        assert_mentions(&error, &["brimful.toml:5", "libbrimful_policy_abort.so", expected]);
        assert!(error.len() < 400, "{error}");
    }
    let path = site.install("abort", &[]);
    fs::remove_file(&path).unwrap();
    symlink("nowhere", &path).unwrap();
    assert_mentions(&site.load_error(), &["cannot be read"]);
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let (site, good) = (site_for("'abort'"), plugin_bytes("abort"));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        site.install("abort", &good[..random.usize(..good.len()) >> random.u32(..12)]);
        assert_mentions(&site.load_error(), &["libbrimful_policy_abort.so is "]);
    }
}

#[test]
fn a_panic_at_set_up_is_a_short_error() {
    let site = site_for("{ name = 'probe', panic_in = 'new' }");
    site.install("probe", &plugin_bytes("probe"));
    let error = site.cli("check brimful.toml").exits(1).err();
    assert_mentions(
        &error,
        &["brimful.toml:5", "libbrimful_policy_probe.so", "panicked at set-up (told to)"],
    );
    assert_eq!(error.lines().count(), 1, "{error}");
}

#[test]
fn a_file_comes_before_the_linked_copy_which_can_be_ruled_out() {
    let site = site_for("'abort'");
    assert_eq!(origin(&site.load()), Origin::Linked);
    let config = fs::read_to_string(site.config()).unwrap();
    site.configure(&format!("linked_fallback = false\n{config}"));
    assert_mentions(&site.load_error(), &[&plugin_file_name("abort"), "linked_fallback"]);
    let path = site.install("abort", &plugin_bytes("abort"));
    assert_eq!(origin(&site.load()), Origin::File(path));
}

#[test]
fn what_anyone_may_write_is_refused_unless_allowed() {
    for shared_folder in [true, false] {
        let site = site_for("'abort'");
        let file = site.install("abort", &plugin_bytes("abort"));
        let shared = if shared_folder { site.path("plugins") } else { file.clone() };
        fs::set_permissions(shared, Permissions::from_mode(0o777)).unwrap();
        assert_mentions(&site.load_error(), &["chmod o-w", "allow_shared_plugin_dirs"]);
        let config = fs::read_to_string(site.config()).unwrap();
        site.configure(&format!("allow_shared_plugin_dirs = true\n{config}"));
        assert_eq!(origin(&site.load()), Origin::File(file));
    }
}

#[test]
fn writing_over_a_loaded_file_does_no_harm() {
    let site = site_for("'discard'");
    // The extra byte makes this a file that no other test has loaded.
    site.install("discard", &[plugin_bytes("discard"), vec![1]].concat());
    let pool = site.load().get("p").unwrap();
    let _gate = Gate::fill(&pool);
    site.install("discard", b"");
    assert_eq!(pool.execute(|| ()).unwrap(), brimful::Placement::Discarded);
}
