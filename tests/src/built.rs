//! The workspace's plugin files and programs, as Cargo builds them now.
//!
//! The target folder also holds stale files, so Cargo is asked which are current.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use escargot::CargoBuild;
use escargot::format::Message;

/// The root of the workspace.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A build of this manifest. What Cargo tells a test about its own package is left out: some build
/// scripts watch those variables, and would run again each time.
pub fn cargo(manifest: impl AsRef<Path>) -> CargoBuild {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names
        .filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        .fold(CargoBuild::new().manifest_path(manifest.as_ref()), CargoBuild::env_remove)
}

/// Runs a build, and gives the plugin files and programs that it made, by file name.
pub fn artifacts(build: CargoBuild) -> BTreeMap<String, PathBuf> {
    let mut files = BTreeMap::new();
    for message in build.exec().unwrap() {
        match message.unwrap().decode().unwrap() {
            Message::CompilerArtifact(artifact) => {
                let plugins = artifact.filenames.iter().filter(|file| {
                    name_of(file).starts_with("libbrimful") && name_of(file).ends_with(".so")
                });
                let made = plugins.chain(&artifact.executable);
                files.extend(made.map(|file| (name_of(file), file.to_path_buf())));
            }
            Message::CompilerMessage(note) => {
                eprint!("{}", note.message.rendered.unwrap_or_default())
            }
            _ => {}
        }
    }
    files
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap().to_string_lossy().into_owned()
}

fn build(targets: &[&str]) -> BTreeMap<String, PathBuf> {
    let manifest = workspace().join("Cargo.toml");
    artifacts(cargo(manifest).current_release().args(targets))
}

/// With its examples, the workspace has the features that `cargo test` gave it, so little rebuilds.
static EVERYTHING: LazyLock<BTreeMap<String, PathBuf>> =
    LazyLock::new(|| build(&["--workspace", "--lib", "--bins", "--examples"]));

/// The folder that holds every plugin of the workspace.
pub fn plugin_dir() -> &'static Path {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
        let name = plugin_file_name("abort");
        // The benchmark needs the policies alone.
        let is_test = std::env::current_exe().unwrap().parent().unwrap().ends_with("deps");
        let abort = if is_test {
            EVERYTHING[&name].clone()
        } else {
            build(&["--package", "brimful-policy-*"])[&name].clone()
        };
        abort.parent().unwrap().to_owned()
    });
    &DIR
}

/// What a policy's file is called.
pub fn plugin_file_name(policy: &str) -> String {
    format!("libbrimful_policy_{}.so", policy.replace('-', "_"))
}

/// The contents of a policy's file.
pub fn plugin_bytes(policy: &str) -> Vec<u8> {
    fs::read(plugin_dir().join(plugin_file_name(policy))).unwrap()
}

/// A binary or an example of the workspace.
pub fn program(name: &str) -> &'static Path {
    &EVERYTHING[name]
}

/// The `brimful` command by itself, for the benchmark.
pub fn command() -> &'static Path {
    static FILE: LazyLock<PathBuf> =
        LazyLock::new(|| build(&["--package", "brimful-cli"])["brimful"].clone());
    &FILE
}

/// A config that insists on the plugin files, followed by `pools`.
pub fn with_plugin_files(pools: &str) -> String {
    // Whether the target folder is world-writable is up to the user's umask.
    let dir = plugin_dir();
    format!(
        "plugin_dirs = [{dir:?}]\nlinked_fallback = false\nallow_shared_plugin_dirs = true\n{pools}"
    )
}

/// A pool called `test`, with these keys, on plugin files.
pub fn pool(keys: &str) -> brimful::Pool {
    let pools = brimful::Pools::from_toml(&with_plugin_files(&format!("[pools.test]\n{keys}")));
    pools.unwrap_or_else(|error| panic!("{error}")).get("test").unwrap()
}
