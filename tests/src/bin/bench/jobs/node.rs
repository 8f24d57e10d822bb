//! The benchmark's side of a process that speaks as [`service`](super::service) does.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use brimful_tests::gate::PATIENCE;

/// The process ends when this is dropped, since its input does.
pub(super) struct Node {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Node {
    /// Returns once it is ready.
    pub(super) fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut node = Self { process, answers };
        node.hear();
        node
    }

    /// Returns at once; follow it with [`await_stored`](Self::await_stored).
    pub(super) fn submit(&mut self, jobs: u64, submitters: usize) {
        self.say(&format!("submit {jobs} {submitters}"));
    }

    pub(super) fn await_stored(&mut self) {
        self.hear();
    }

    /// The most memory that it has had resident, in KiB.
    pub(super) fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    fn say(&mut self, line: &str) {
        self.process.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    fn hear(&mut self) -> u64 {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        line.trim().parse().expect("an entrant failed")
    }
}

fn ask_all(nodes: &mut [Node], line: &str) -> impl Iterator<Item = u64> {
    nodes.iter_mut().for_each(|node| node.say(line));
    nodes.iter_mut().map(Node::hear)
}

/// Waits until at least `jobs` have run, and gives how many have. It asks the database nothing.
pub(super) fn await_runs(nodes: &mut [Node], jobs: u64) -> u64 {
    let (mut before, mut progressed) = (0, Instant::now());
    loop {
        match ask_all(nodes, "count").sum() {
            ran if ran >= jobs => return ran,
            ran if ran > before => (before, progressed) = (ran, Instant::now()),
            _ => assert!(progressed.elapsed() < PATIENCE, "jobs were lost"),
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// Waits until the jobs are settled, checks their count, and gives the slowest node's time.
pub(super) fn finish(mut nodes: Vec<Node>, jobs: u64) -> Duration {
    let nanos = ask_all(&mut nodes, "settle").max().unwrap();
    assert_eq!(ask_all(&mut nodes, "count").sum::<u64>(), jobs, "jobs ran twice");
    for mut node in nodes {
        assert!(node.process.wait().unwrap().success(), "an entrant failed");
    }
    Duration::from_nanos(nanos)
}
