//! The Java pools, in one JVM that lasts for the whole benchmark and so stays warm.

use std::cell::{OnceCell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use crate::race::Measured;

pub(crate) const POOLS: [&str; 3] = ["jdk-array", "jdk-linked", "jboss"];

/// Where Debian's `libjboss-threads-java` and its dependencies are.
const CLASS_PATH: &str = "/usr/share/java/jboss-threads.jar:/usr/share/java/jboss-logging.jar:\
                          /usr/share/java/wildfly-common.jar";

#[derive(Default)]
pub(crate) struct Java(OnceCell<Option<RefCell<Jvm>>>);

struct Jvm {
    process: Child,
    answers: BufReader<ChildStdout>,
    /// The first line that it prints: the pools that it has.
    pools: String,
}

impl Java {
    pub(crate) fn has(&self, pool: &str) -> bool {
        let jvm = self.0.get_or_init(|| Jvm::start().map(RefCell::new));
        let has = jvm.as_ref().is_some_and(|jvm| jvm.borrow().pools.contains(pool));
        if !has {
            println!("  ({pool} is not installed, and is left out)");
        }
        has
    }

    pub(crate) fn run(&self, pool: &str, work: &str, count: u64) -> Measured {
        let before = self.cpu_time();
        let time = Duration::from_nanos(self.ask(&format!("{pool} {count} {work}"))[0]);
        Measured { other_cpu: self.cpu_time() - before, ..time.into() }
    }

    /// Sends a line, and gives the numbers that come back.
    pub(crate) fn ask(&self, line: &str) -> Vec<u64> {
        let mut jvm = self.0.get().and_then(Option::as_ref).unwrap().borrow_mut();
        writeln!(jvm.process.stdin.as_ref().unwrap(), "{line}").unwrap();
        let mut answer = String::new();
        jvm.answers.read_line(&mut answer).unwrap();
        answer.trim().split(' ').map(|number| number.parse().expect("the JVM failed")).collect()
    }

    /// Zero until it has started.
    pub(crate) fn cpu_time(&self) -> Duration {
        let has_started = self.0.get().is_some_and(Option::is_some);
        Duration::from_nanos(if has_started { self.ask("any 0 cpu")[0] } else { 0 })
    }
}

impl Jvm {
    fn start() -> Option<Self> {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/bench/Peers.java");
        let mut process = Command::new("java")
            .args(["-XX:+UseParallelGC", "-Xms1g", "-cp", CLASS_PATH, source])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .ok()?;
        let (mut answers, mut pools) = (BufReader::new(process.stdout.take()?), String::new());
        answers.read_line(&mut pools).ok()?;
        Some(Self { process, answers, pools })
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        // It ends with its input.
        self.process.wait().unwrap();
    }
}
