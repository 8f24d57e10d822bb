//! A stand-in for a blocking database client, with one connection for each worker.

use std::cell::RefCell;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long one page of a report takes to read.
const PAGE_TIME: Duration = Duration::from_millis(10);

thread_local! {
    static CONNECTION: RefCell<Option<Connection>> = const { RefCell::new(None) };
}

pub(crate) struct Connection {
    queries: u64,
}

impl Connection {
    fn open() -> Self {
        Self { queries: 0 }
    }

    pub(crate) fn query(&mut self, takes: Duration) {
        self.queries += 1;
        sleep(takes);
    }

    /// Reads pages until `takes` has passed, or nobody wants the report any more.
    pub(crate) fn report(&mut self, takes: Duration) -> String {
        let (began, before) = (Instant::now(), self.queries);
        while began.elapsed() < takes && !brimful::is_cancelled() {
            self.query(PAGE_TIME);
        }
        format!("{} pages\n", self.queries - before)
    }
}

/// A thread hook: the workers of the pool "orders" connect before their first task.
pub(crate) fn connect_worker() {
    if brimful::current_pool_name().as_deref() == Some("orders") {
        CONNECTION.set(Some(Connection::open()));
    }
}

pub(crate) fn with_connection<T>(work: impl FnOnce(&mut Connection) -> T) -> T {
    CONNECTION.with_borrow_mut(|connection| work(connection.get_or_insert_with(Connection::open)))
}
