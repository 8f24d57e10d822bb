//! Starts the store's thread in two steps, of which only the first can fail.

use std::sync::{Arc, mpsc};
use std::{io, thread};

use brimful_core::Store;

use super::desk::Jobs;
use super::engine::Engine;
use super::inbox::Inbox;
use crate::config::settings::Settings;
use crate::executor::Executor;

/// An open store whose thread has started, and waits to be given a pool. Dropping it closes both.
pub(crate) struct Standby {
    thread: thread::JoinHandle<()>,
    pool: mpsc::Sender<(Arc<Executor>, Arc<Jobs>)>,
}

impl Standby {
    pub(crate) fn new(store: Box<dyn Store>, settings: &Settings) -> io::Result<Self> {
        let (pool, given) = mpsc::channel::<(Arc<Executor>, Arc<Jobs>)>();
        let name = format!("{}store", settings.thread_prefix);
        let thread = thread::Builder::new().name(name).spawn(move || {
            if let Ok((executor, jobs)) = given.recv() {
                let inbox = jobs.inbox.wait();
                Engine::new(store, &executor, &jobs, inbox).run();
                executor.counters().summarise();
                inbox.stopped.set();
            }
        })?;
        Ok(Self { thread, pool })
    }

    pub(crate) fn start(
        self,
        executor: &Arc<Executor>,
        jobs: &Arc<Jobs>,
        replays: bool,
        settings: &Settings,
    ) {
        jobs.inbox.get_or_init(|| Inbox::new(self.thread.thread().clone(), replays, settings));
        let _ = self.pool.send((Arc::clone(executor), Arc::clone(jobs)));
    }
}
