//! The `persist` policy: a job that does not fit waits in a SQLite file until there is room.
//!
//! | Option | Default | Meaning |
//! |---|---|---|
//! | `path` | required | the database file, relative to the config file |
//! | `max_jobs` | 10,000,000 | the most jobs that the pool may have stored, dead ones included |

#![forbid(unsafe_code)]

mod arrivals;
mod claim;
mod columns;
mod database;
mod exchange;
mod failure;
mod files;
mod insert;
mod inspect;
mod open;
mod operator;
mod reserve;
mod schema;
mod store;
mod tally;
mod turns;

use std::path::PathBuf;

use brimful_core::store::Access;
use brimful_core::{Overflow, PolicyError, RejectionPolicy, Setup, Verdict};
use brimful_core::{Storage, Store, StoreError};
use serde::Deserialize;

use database::Database;
use store::SqliteStore;

const DEFAULT_MAX_JOBS: i64 = 10_000_000;

#[derive(Deserialize)]
struct Options {
    path: PathBuf,
    max_jobs: Option<i64>,
}

struct Persist {
    pool: String,
    path: PathBuf,
    max_jobs: i64,
}

impl RejectionPolicy for Persist {
    type Options = Options;
    const STORAGE: Storage = Storage::Replays;

    fn new(options: Options, setup: &Setup) -> Result<Self, PolicyError> {
        if options.path.file_name().is_none() || options.path.as_os_str() == ":memory:" {
            return Err(PolicyError::in_option("path", r#"name a file, such as "jobs.db""#));
        }
        let path = setup.resolve(options.path);
        let max_jobs = options.max_jobs.unwrap_or(DEFAULT_MAX_JOBS);
        if max_jobs < 1 {
            let remedy = format!("it must be at least 1; leave it out for {DEFAULT_MAX_JOBS}");
            return Err(PolicyError::in_option("max_jobs", remedy));
        }
        Ok(Self { pool: setup.pool.clone(), path, max_jobs })
    }

    fn decide(&self, _: &Overflow) -> Verdict {
        Verdict::Store
    }

    fn settings(&self) -> String {
        format!("path {}, max_jobs {}", self.path.display(), self.max_jobs)
    }

    fn open_store(&self, access: Access) -> Result<Box<dyn Store>, StoreError> {
        let database = Database::open(&self.path, access)?;
        Ok(Box::new(SqliteStore::new(database, self.pool.clone(), self.max_jobs)))
    }
}

brimful_core::export_policy!("persist", Persist);
