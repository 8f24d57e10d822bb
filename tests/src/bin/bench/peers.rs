//! The Rust pools, behind one trait. Only brimful and crossbeam have a bounded queue.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use brimful_tests::built;

pub(crate) trait Peer: Sync {
    fn start(workers: usize, queue: usize) -> Self;
    fn spawn(&self, task: impl FnOnce() + Send + 'static);
}

/// With its defaults but for the sizes, on the `block` plugin file.
impl Peer for brimful::Pool {
    fn start(workers: usize, queue: usize) -> Self {
        built::pool(&format!(
            "core_threads = {workers}\nqueue_capacity = {queue}\npolicy = 'block'"
        ))
    }

    #[inline]
    fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task).unwrap();
    }
}

pub(crate) struct Crossbeam {
    tasks: Option<crossbeam::channel::Sender<Box<dyn FnOnce() + Send>>>,
    workers: Vec<JoinHandle<()>>,
}

impl Peer for Crossbeam {
    fn start(workers: usize, queue: usize) -> Self {
        let (tasks, inbox) = crossbeam::channel::bounded::<Box<dyn FnOnce() + Send>>(queue);
        let work = |inbox: crossbeam::channel::Receiver<Box<dyn FnOnce() + Send>>| {
            thread::spawn(move || inbox.iter().for_each(|task| task()))
        };
        Self { tasks: Some(tasks), workers: vec![inbox; workers].into_iter().map(work).collect() }
    }

    #[inline]
    fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        self.tasks.as_ref().unwrap().send(Box::new(task)).unwrap();
    }
}

impl Drop for Crossbeam {
    fn drop(&mut self) {
        self.tasks = None;
        self.workers.drain(..).for_each(|worker| worker.join().unwrap());
    }
}

impl Peer for rusty_pool::ThreadPool {
    fn start(workers: usize, _: usize) -> Self {
        let pool = Self::new(workers, workers, Duration::from_secs(60));
        pool.start_core_threads();
        pool
    }

    #[inline]
    fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }
}

impl Peer for threadpool::ThreadPool {
    fn start(workers: usize, _: usize) -> Self {
        Self::new(workers)
    }

    #[inline]
    fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }
}

impl Peer for rayon::ThreadPool {
    fn start(workers: usize, _: usize) -> Self {
        rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap()
    }

    #[inline]
    fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        Self::spawn(self, task);
    }
}

impl Peer for tokio::runtime::Runtime {
    fn start(workers: usize, _: usize) -> Self {
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(workers).build().unwrap()
    }

    #[inline]
    fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn_blocking(task);
    }
}

/// Starts a race of `$run`, a function that is generic over the pool, on every Rust pool.
macro_rules! race_all {
    ($bench:expr, $name:expr, $run:ident($($argument:expr),*)) => {
        $bench
            .race($name, |count| $run::<brimful::Pool>($($argument,)* count))
            .peer("crossbeam", |count| $run::<crate::peers::Crossbeam>($($argument,)* count))
            .peer("rusty_pool", |count| $run::<rusty_pool::ThreadPool>($($argument,)* count))
            .peer("threadpool", |count| $run::<threadpool::ThreadPool>($($argument,)* count))
            .peer("rayon", |count| $run::<rayon::ThreadPool>($($argument,)* count))
            .peer("tokio", |count| $run::<tokio::runtime::Runtime>($($argument,)* count))
    };
}
pub(crate) use race_all;
