//! Starts the store's thread in two steps, of which only the first can fail.

use std::sync::{Arc, mpsc};
use std::{io, thread};

use brimful_core::Store;
use brimful_core::store::Ability;

use super::engine::Engine;
use super::shared::{Jobs, OpenStore};
use crate::config::settings::Settings;
use crate::executor::Executor;

/// A thread that has an open store, and waits to be given a pool. Dropping it closes both.
pub(crate) struct StoreThread {
    thread: thread::Thread,
    abilities: Vec<Ability>,
    pool: mpsc::Sender<(Arc<Executor>, Arc<Jobs>)>,
}

impl StoreThread {
    pub(crate) fn spawn(store: Box<dyn Store>, settings: &Settings) -> io::Result<Self> {
        let (pool, given) = mpsc::channel::<(Arc<Executor>, Arc<Jobs>)>();
        let (name, abilities) = (format!("{}store", settings.thread_prefix), store.abilities());
        let spawned = thread::Builder::new().name(name).spawn(move || {
            if let Ok((executor, jobs)) = given.recv() {
                let shared = jobs.store.wait();
                Engine::new(store, &executor, &jobs, shared).run();
                jobs.counters.summarise();
                shared.stopped.set();
            }
        })?;
        Ok(Self { thread: spawned.thread().clone(), abilities, pool })
    }

    pub(crate) fn start(
        self,
        executor: &Arc<Executor>,
        jobs: &Arc<Jobs>,
        replays: bool,
        settings: &Settings,
    ) {
        jobs.store.get_or_init(|| OpenStore::new(self.thread, replays, self.abilities, settings));
        let _ = self.pool.send((Arc::clone(executor), Arc::clone(jobs)));
    }
}
