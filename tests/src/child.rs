//! A program under test, spoken to in lines.

use std::io::{BufRead, BufReader, Write};
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::gate::eventually;

/// A running program whose output is collected. Dropping it kills the program.
#[derive(Debug)]
pub struct Child {
    process: process::Child,
    lines: Arc<Mutex<Vec<String>>>,
    reader: Option<JoinHandle<()>>,
}

impl Child {
    /// Starts the program.
    pub fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let lines = Arc::<Mutex<Vec<String>>>::default();
        let collected = Arc::clone(&lines);
        let reader = thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .for_each(|line| collected.lock().unwrap().push(line));
        });
        Self { process, lines, reader: Some(reader) }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Writes it a line.
    pub fn say(&self, line: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Writes it a line, which is lost if it has ended.
    pub fn say_if_running(&self, line: &str) {
        let _ = writeln!(self.process.stdin.as_ref().unwrap(), "{line}");
    }

    /// Closes its input, without waiting for it.
    pub fn close_input(&mut self) {
        self.process.stdin = None;
    }

    /// The rest of each line so far that starts with `prefix`.
    pub fn heard(&self, prefix: &str) -> Vec<String> {
        let lines = self.lines.lock().unwrap();
        lines.iter().filter_map(|line| line.strip_prefix(prefix)).map(str::to_owned).collect()
    }

    /// Waits for `count` lines that start with `prefix`, and gives the rest of each.
    #[track_caller]
    pub fn hear(&self, prefix: &str, count: usize) -> Vec<String> {
        eventually(|| self.heard(prefix).len() >= count);
        self.heard(prefix)
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Whether it has ended.
    pub fn has_ended(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }

    /// Closes its input, and waits for it and for the last of its output.
    pub fn finish(&mut self) -> ExitStatus {
        let status = self.process.wait().unwrap();
        self.reader.take().into_iter().for_each(|reader| reader.join().unwrap());
        status
    }

    /// Kills it as `kill -9` does, and waits for the last of its output.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.finish();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs the calling test's body in a process of its own, for tests of limits and process-wide state.
pub fn in_own_process(body: impl FnOnce()) {
    const MARK: &str = "BRIMFUL_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    let test = thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output =
        command.args(["--exact", &test, "--include-ignored"]).env(MARK, "1").output().unwrap();
    let [said, complained] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && said.contains("1 passed"), "{said}{complained}");
}

/// How much of a long test to run: the variable `name` if it is set, else `quick`.
pub fn extent(name: &str, quick: u64) -> u64 {
    std::env::var(name).map_or(quick, |value| value.parse().unwrap())
}

/// Runs `body` in a forked child, and fails if that does. Call it inside [`in_own_process`].
#[allow(unsafe_code)]
pub fn in_forked_child(body: impl FnOnce()) {
    // SAFETY: in its own process, no other thread of the test holds a lock that the child needs. The
    // child never returns into the test runner.
    let child = unsafe { libc::fork() };
    let Some(child) = Pid::from_raw(child) else {
        let has_failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err();
        // SAFETY: it only ends this process, without the exit handlers that are the parent's.
        unsafe { libc::_exit(has_failed.into()) }
    };
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0), "the forked child failed");
}
