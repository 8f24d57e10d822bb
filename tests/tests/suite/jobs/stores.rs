//! Runs a test on each store.
//!
//! The tests for PostgreSQL need its server: run `.ci/postgres cargo test --workspace -- --ignored`.

use std::process::Command;
use std::sync::RwLock;

use brimful::Job;
use brimful::store::{JobState, StoredJob};
use brimful_tests::built::with_plugin_files;
use brimful_tests::child::Child;
use brimful_tests::gate::Gate;
use brimful_tests::scripted::Act;

use crate::support::Site;

/// Tests share the PostgreSQL server, but for one that restarts it.
pub(crate) static SERVER: RwLock<()> = RwLock::new(());

/// Makes two tests of each of these functions, which take a [`Backend`].
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod sqlite {$(
            #[test]
            fn $test() {
                super::$test(super::Backend::Sqlite);
            }
        )*}

        mod postgres {$(
            #[test]
            #[ignore = "needs PostgreSQL: run `.ci/postgres cargo test --workspace -- --ignored`"]
            fn $test() {
                let _shared = crate::jobs::stores::SERVER.read();
                super::$test(super::Backend::Postgres);
            }
        )*}
    };
}
pub(crate) use on_both_stores;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Backend {
    Sqlite,
    Postgres,
}

impl Backend {
    /// A site whose pool `jobs` has a database to itself, with `keys` added.
    pub(crate) fn site(self, store_jobs: &str, keys: &str) -> Site {
        if self == Self::Sqlite {
            return Site::persisting(store_jobs, keys);
        }
        let server = std::env::var("BRIMFUL_TEST_POSTGRES_URL").expect("run under .ci/postgres");
        let database = format!("jobs_{:x}", fastrand::u64(..));
        let mut client = postgres::Client::connect(&server, postgres::NoTls).unwrap();
        client.batch_execute(&format!("CREATE DATABASE {database}")).unwrap();
        let url = format!("{}/{database}", server.rsplit_once('/').unwrap().0);
        let site = Site::new(&with_plugin_files(&format!(
            "[pools.jobs]\npolicy = {{ name = 'persist-postgres', url = '{url}' }}\n\
             store_jobs = '{store_jobs}'\n{keys}"
        )));
        std::fs::write(site.path("url"), url).unwrap();
        site
    }

    /// Makes every write to the site's store wait while `body` runs.
    pub(crate) fn stall<T>(self, site: &Site, body: impl FnOnce() -> T) -> T {
        if self == Self::Postgres {
            let mut client = connect(site);
            client.batch_execute("BEGIN; LOCK brimful_jobs IN EXCLUSIVE MODE").unwrap();
            return body();
        }
        // File locks belong to a process, so one of this process's would not stop its own plugin.
        let mut locker = Command::new(env!("CARGO_BIN_EXE_job-runner"));
        let locker = Child::start(locker.arg("--lock").arg(site.path("jobs.db")));
        locker.hear("locked", 1);
        body()
    }

    /// Makes the exchanges of other processes fail while `body` runs. On PostgreSQL, those that are
    /// under way are cut off.
    pub(crate) fn fail(self, site: &Site, body: impl FnOnce()) {
        if self == Self::Postgres {
            let mut client = connect(site);
            let cut_off = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                           WHERE datname = current_database() AND pid <> pg_backend_pid()";
            client.batch_execute(cut_off).unwrap();
            client.batch_execute("ALTER TABLE brimful_jobs RENAME TO hidden").unwrap();
            body();
            return client.batch_execute("ALTER TABLE hidden RENAME TO brimful_jobs").unwrap();
        }
        let db = rusqlite::Connection::open(site.path("jobs.db")).unwrap();
        db.execute_batch("BEGIN IMMEDIATE; ALTER TABLE pools RENAME TO hidden; COMMIT").unwrap();
        body();
        db.execute_batch("BEGIN IMMEDIATE; ALTER TABLE hidden RENAME TO pools; COMMIT").unwrap();
    }
}

fn connect(site: &Site) -> postgres::Client {
    let url = std::fs::read_to_string(site.path("url")).unwrap();
    postgres::Client::connect(&url, postgres::NoTls).unwrap()
}

impl Site {
    /// Stores jobs, each under its tenant if it has one, from a pool that is too busy to run any.
    pub(crate) fn seed_for<J: Job>(&self, jobs: impl IntoIterator<Item = (Option<String>, J)>) {
        let pool = self.jobs_pool();
        let gate = Gate::fill(&pool);
        pool.register_job(|_: &J, _| unreachable!("the pool is full")).unwrap();
        let dispatch = |(tenant, job): (Option<String>, J)| {
            let lane = tenant.map_or_else(|| pool.clone(), |tenant| pool.for_tenant(&tenant));
            crate::support::Polled::started(async move { lane.dispatch_async(job).await.is_ok() })
        };
        for call in jobs.into_iter().map(dispatch).collect::<Vec<_>>() {
            assert!(call.unwrap_or_else(crate::support::Polled::finish));
        }
        pool.shutdown();
        gate.open();
        pool.close().unwrap();
    }

    pub(crate) fn seed<J: Job>(&self, jobs: impl IntoIterator<Item = J>) {
        self.seed_for(jobs.into_iter().map(|job| (None, job)));
    }

    pub(crate) fn stored_as(&self, state: JobState) -> Vec<StoredJob> {
        self.stored().into_iter().filter(|job| job.state == state).collect()
    }

    /// Starts `scripted-runner`.
    pub(crate) fn scripted_runner(&self) -> Child {
        Child::start(Command::new(env!("CARGO_BIN_EXE_scripted-runner")).arg(self.config()))
    }
}

/// The line that has `scripted-runner` dispatch these jobs.
pub(crate) fn script(jobs: impl IntoIterator<Item = (u64, Act)>) -> String {
    serde_json::to_string(&Vec::from_iter(jobs)).unwrap()
}

/// The number that each line starts with.
pub(crate) fn numbers(lines: Vec<String>) -> Vec<u64> {
    lines.iter().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect()
}
