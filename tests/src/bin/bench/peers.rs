//! The Rust pools, behind one trait. brimful, qubit and the three channels have a bounded queue.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use brimful_tests::built;
use futures_lite::future::block_on;
use qubit_executor::service::ExecutorService;

pub(crate) trait Peer: Sync {
    fn start(workers: usize, queue: usize) -> Self;

    /// Waits for room, if the pool has a limit.
    fn spawn(&self, task: impl FnOnce() + Send + 'static);

    /// Gives a way to wait for the task. A pool that has no handles gets a channel for each.
    fn submit(&self, task: impl FnOnce() + Send + 'static) -> impl FnOnce() {
        let (done, wait) = kanal::bounded(1);
        self.spawn(move || {
            task();
            done.send(()).unwrap();
        });
        move || wait.recv().unwrap()
    }

    /// Runs one task, and waits for it.
    fn call(&self, task: impl FnOnce() + Send + 'static) {
        self.submit(task)();
    }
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

    fn submit(&self, task: impl FnOnce() + Send + 'static) -> impl FnOnce() {
        let handle = Self::submit(self, task).unwrap();
        || handle.join().unwrap()
    }
}

/// A task, and whether to answer on the pool's channel for results.
type Message = (Box<dyn FnOnce() + Send>, bool);

/// Threads on a bounded channel, with a second channel for results that is made once.
macro_rules! channel_pool {
    ($name:ident, $bounded:path, $sender:ty, $receiver:ty) => {
        pub(crate) struct $name {
            tasks: Option<$sender>,
            results: $receiver,
            workers: Vec<JoinHandle<()>>,
        }

        impl Peer for $name {
            fn start(workers: usize, queue: usize) -> Self {
                let ((tasks, inbox), (outbox, results)) = ($bounded(queue), $bounded(1));
                let start = |_| {
                    let (inbox, outbox) = (inbox.clone(), outbox.clone());
                    thread::spawn(move || {
                        while let Ok::<Message, _>((task, answers)) = inbox.recv() {
                            task();
                            answers.then(|| outbox.send(()).unwrap());
                        }
                    })
                };
                Self { workers: (0..workers).map(start).collect(), tasks: Some(tasks), results }
            }

            #[inline]
            fn spawn(&self, task: impl FnOnce() + Send + 'static) {
                assert!(self.tasks.as_ref().unwrap().send((Box::new(task), false)).is_ok());
            }

            fn call(&self, task: impl FnOnce() + Send + 'static) {
                assert!(self.tasks.as_ref().unwrap().send((Box::new(task), true)).is_ok());
                self.results.recv().unwrap();
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                self.tasks = None;
                self.workers.drain(..).for_each(|worker| worker.join().unwrap());
            }
        }
    };
}

channel_pool!(
    Crossbeam,
    crossbeam::channel::bounded,
    crossbeam::channel::Sender<Message>,
    crossbeam::channel::Receiver<()>
);
channel_pool!(Kanal, kanal::bounded, kanal::Sender<Message>, kanal::Receiver<()>);
channel_pool!(
    Crossfire,
    crossfire::mpmc::bounded_blocking,
    crossfire::MTx<crossfire::mpmc::Array<Message>>,
    crossfire::MRx<crossfire::mpmc::Array<()>>
);

/// It cannot wait for room, so its submitter yields until there is some.
pub(crate) struct Qubit(qubit_thread_pool::FixedThreadPool, usize);

impl Peer for Qubit {
    fn start(workers: usize, queue: usize) -> Self {
        Self(
            qubit_thread_pool::FixedThreadPool::builder().pool_size(workers).build().unwrap(),
            queue,
        )
    }

    #[inline]
    fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        // A refusal would drop the task, so the limit is kept here.
        while self.0.queued_count() >= self.1 {
            thread::yield_now();
        }
        let mut task = Some(task);
        self.0.submit(move || task.take().map(|task| task()).ok_or(())).unwrap();
    }

    fn submit(&self, task: impl FnOnce() + Send + 'static) -> impl FnOnce() {
        let mut task = Some(task);
        let handle =
            self.0.submit_callable(move || task.take().map(|task| task()).ok_or(())).unwrap();
        || assert!(handle.get().is_ok())
    }
}

impl Drop for Qubit {
    fn drop(&mut self) {
        self.0.shutdown();
        self.0.wait_termination();
    }
}

/// The `blocking` crate has one pool for the whole process.
pub(crate) struct Blocking;

impl Peer for Blocking {
    fn start(workers: usize, _: usize) -> Self {
        blocking::set_max_blocking_threads(workers.try_into().unwrap());
        Self
    }

    #[inline]
    fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        blocking::unblock(task).detach();
    }

    fn submit(&self, task: impl FnOnce() + Send + 'static) -> impl FnOnce() {
        let handle = blocking::unblock(task);
        || block_on(handle)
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

    fn call(&self, task: impl FnOnce() + Send + 'static) {
        self.install(task);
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

    fn submit(&self, task: impl FnOnce() + Send + 'static) -> impl FnOnce() {
        let handle = self.spawn_blocking(task);
        || block_on(handle).unwrap()
    }
}

/// Starts a race of `$run`, a function that is generic over the pool, on those with a bounded queue.
macro_rules! race_bounded {
    ($bench:expr, $name:expr, $run:ident($($argument:expr),*)) => {
        $bench
            .race($name, move |count| $run::<brimful::Pool>($($argument,)* count))
            .peer("crossbeam", move |count| $run::<crate::peers::Crossbeam>($($argument,)* count))
            .peer("kanal", move |count| $run::<crate::peers::Kanal>($($argument,)* count))
            .peer("crossfire", move |count| $run::<crate::peers::Crossfire>($($argument,)* count))
            .peer("qubit", move |count| $run::<crate::peers::Qubit>($($argument,)* count))
    };
}

/// The same, on every Rust pool.
macro_rules! race_all {
    ($bench:expr, $name:expr, $run:ident($($argument:expr),*)) => {
        crate::peers::race_bounded!($bench, $name, $run($($argument),*))
            .peer("blocking", move |count| $run::<crate::peers::Blocking>($($argument,)* count))
            .peer("rusty_pool", move |count| $run::<rusty_pool::ThreadPool>($($argument,)* count))
            .peer("threadpool", move |count| $run::<threadpool::ThreadPool>($($argument,)* count))
            .peer("rayon", move |count| $run::<rayon::ThreadPool>($($argument,)* count))
            .peer("tokio", move |count| $run::<tokio::runtime::Runtime>($($argument,)* count))
    };
}
pub(crate) use {race_all, race_bounded};
