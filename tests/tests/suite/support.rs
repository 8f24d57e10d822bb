//! What several of these modules need.

use std::fs;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::{Command, Output};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use brimful::store::{Query, StoredJob};
use brimful::{Backlog, Config, Job, Pool, Pools};
use brimful_tests::built::{self, plugin_bytes, plugin_file_name, with_plugin_files};
use tempfile::TempDir;

/// A folder with a config, and a `plugins` folder beside it.
pub(crate) struct Site(TempDir);

impl Site {
    pub(crate) fn new(config: &str) -> Self {
        let site = Self(TempDir::new().unwrap());
        fs::create_dir(site.path("plugins")).unwrap();
        site.configure(config);
        site
    }

    /// One pool called `jobs` on the `persist` plugin file, with `keys` added.
    pub(crate) fn persisting(store_jobs: &str, keys: &str) -> Self {
        Self::new(&with_plugin_files(&format!(
            "[pools.jobs]\npolicy = {{ name = 'persist', path = 'jobs.db' }}\n\
             store_jobs = '{store_jobs}'\n{keys}"
        )))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn config(&self) -> PathBuf {
        self.path("brimful.toml")
    }

    pub(crate) fn configure(&self, config: &str) {
        fs::write(self.config(), config).unwrap();
    }

    pub(crate) fn install(&self, policy: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path("plugins").join(plugin_file_name(policy));
        fs::write(&path, bytes).unwrap();
        path
    }

    pub(crate) fn load(&self) -> Pools {
        Pools::load(self.config()).unwrap_or_else(|error| panic!("{error}"))
    }

    pub(crate) fn jobs_pool(&self) -> Pool {
        self.load().get("jobs").unwrap()
    }

    pub(crate) fn load_error(&self) -> String {
        Pools::load(self.config()).unwrap_err().to_string()
    }

    pub(crate) fn backlog(&self) -> Backlog {
        Pools::loader().backlog(&Config::read(self.config()).unwrap(), "jobs").unwrap()
    }

    pub(crate) fn stored(&self) -> Vec<StoredJob> {
        self.backlog().list(&Query::first(u32::MAX)).unwrap()
    }

    /// Runs `brimful` here, with arguments that hold no spaces.
    pub(crate) fn cli(&self, arguments: &str) -> Ran {
        self.cli_with(&[], arguments)
    }

    /// [`cli`](Self::cli), with these environment variables.
    pub(crate) fn cli_with(&self, variables: &[(&str, &str)], arguments: &str) -> Ran {
        let mut command = self.command(built::program("brimful"));
        Ran(command.envs(variables.iter().copied()).args(arguments.split(' ')).output().unwrap())
    }

    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path());
        command
    }
}

pub(crate) struct Ran(pub(crate) Output);

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.0.status.code(), Some(code), "{}{}", self.out(), self.err());
        self
    }

    pub(crate) fn out(&self) -> String {
        String::from_utf8_lossy(&self.0.stdout).into_owned()
    }

    pub(crate) fn err(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.0.stdout).unwrap()
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in: {text}");
}

/// `bytes`, with each `from` replaced by `to`, which is as long.
pub(crate) fn patched(mut bytes: Vec<u8>, from: &str, to: &str) -> Vec<u8> {
    let (from, mut found) = (from.as_bytes(), false);
    for at in 0..bytes.len() - from.len() {
        if bytes[at] == from[0] && bytes[at..].starts_with(from) {
            bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
            found = true;
        }
    }
    assert!(found);
    bytes
}

/// The probe's file, and another build of it.
pub(crate) fn probe_builds() -> [Vec<u8>; 2] {
    let first = plugin_bytes("probe");
    [first.clone(), patched(first, "probe-build-a", "probe-build-b")]
}

/// A future that is polled by hand.
pub(crate) struct Polled<F> {
    future: Pin<Box<F>>,
    wakes: Arc<Wakes>,
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl<F: Future> Polled<F> {
    /// Polls the future until it waits for something else to wake it.
    #[track_caller]
    pub(crate) fn pending(future: F) -> Self {
        let Err(polled) = Self::started(future) else { panic!("it did not have to wait") };
        polled
    }

    /// The future's output if that takes no waiting, and otherwise the future.
    pub(crate) fn started(future: F) -> Result<F::Output, Self> {
        let mut polled = Self { future: Box::pin(future), wakes: Arc::default() };
        match polled.poll() {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => Err(polled),
        }
    }

    pub(crate) fn poll(&mut self) -> Poll<F::Output> {
        loop {
            self.wakes.0.store(0, SeqCst);
            let waker = Waker::from(Arc::clone(&self.wakes));
            let poll = self.future.as_mut().poll(&mut Context::from_waker(&waker));
            if poll.is_ready() || !self.is_woken() {
                return poll;
            }
        }
    }

    pub(crate) fn is_woken(&self) -> bool {
        self.wakes.0.load(SeqCst) > 0
    }

    /// Polls only when woken, so a lost wake-up fails the test.
    #[track_caller]
    pub(crate) fn finish(mut self) -> F::Output {
        loop {
            brimful_tests::gate::eventually(|| self.is_woken());
            if let Poll::Ready(output) = self.poll() {
                return output;
            }
        }
    }
}

/// The job that `job-runner` has too.
#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Numbered(pub(crate) u64);

impl Job for Numbered {
    const KIND: &str = "numbered";
}

/// Collects the process's log, so a test that uses it needs a process of its own.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<std::sync::Mutex<Vec<u8>>>);

impl Log {
    pub(crate) fn install() -> Self {
        let log = Self::default();
        let writer = log.clone();
        tracing_subscriber::fmt().with_ansi(false).with_writer(move || writer.clone()).init();
        log
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
