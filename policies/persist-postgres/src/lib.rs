//! The `persist-postgres` policy: jobs wait in PostgreSQL, for any instance that has room.
//!
//! | Option | Default | Meaning |
//! |---|---|---|
//! | `url`, `url_env` or `url_file` | one is required | a `postgres://` URL, or the environment variable or file that holds it |
//! | `max_jobs` | no limit | the most jobs that the pool may have stored, dead ones included |

#![forbid(unsafe_code)]

mod columns;
mod connect;
mod connection;
mod exchange;
mod failure;
mod inspect;
mod link;
mod schema;
mod store;
mod turns;

use std::path::PathBuf;

use brimful_core::store::Access;
use brimful_core::{Overflow, PolicyError, RejectionPolicy, Setup, Verdict};
use brimful_core::{Storage, Store, StoreError};
use serde::Deserialize;

use connect::Source;
use link::Link;
use store::PostgresStore;

#[derive(Deserialize)]
struct Options {
    url: Option<String>,
    url_env: Option<String>,
    url_file: Option<PathBuf>,
    max_jobs: Option<i64>,
}

struct PersistPostgres {
    pool: String,
    source: Source,
    max_jobs: Option<i64>,
}

impl RejectionPolicy for PersistPostgres {
    type Options = Options;
    const STORAGE: Storage = Storage::Replays;

    fn new(options: Options, setup: &Setup) -> Result<Self, PolicyError> {
        let max_jobs = options.max_jobs;
        if max_jobs.is_some_and(|max_jobs| max_jobs < 1) {
            let remedy = "it must be at least 1; leave it out for no limit";
            return Err(PolicyError::in_option("max_jobs", remedy));
        }
        Ok(Self { pool: setup.pool.clone(), source: Source::new(options, setup)?, max_jobs })
    }

    fn decide(&self, _: &Overflow) -> Verdict {
        Verdict::Store
    }

    fn settings(&self) -> String {
        match self.max_jobs {
            Some(max_jobs) => format!("{}, max_jobs {max_jobs}", self.source),
            None => format!("{}, no max_jobs", self.source),
        }
    }

    fn open_store(&self, access: Access) -> Result<Box<dyn Store>, StoreError> {
        let mut link = Link::new(self.source.clone());
        schema::prepare(&mut link, access)?;
        Ok(Box::new(PostgresStore::new(link, &self.pool, self.max_jobs)))
    }
}

brimful_core::export_policy!("persist-postgres", PersistPostgres);
