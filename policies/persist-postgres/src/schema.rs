//! Creates the tables and functions, or makes sure that they are ones this plugin can use.

use std::time::{Duration, Instant};

use brimful_core::store::Access;
use brimful_core::{StoreError, log};

use crate::columns::only;
use crate::link::Link;

/// It covers the functions too: a change to any file in `sql/` is a new version.
const VERSION: i32 = 1;
/// How long opening may take.
const PATIENCE: Duration = Duration::from_secs(30);

const SCHEMA: &str = concat!(
    include_str!("sql/tables.sql"),
    include_str!("sql/counts.sql"),
    include_str!("sql/exchange.sql"),
    include_str!("sql/operators.sql"),
);

/// The advisory lock that instances take turns on: "brimful" in ASCII.
const LOCK: i64 = i64::from_be_bytes(*b"\0brimful");

/// This reads the catalog itself. `to_regclass` may answer from a cache older than the lock.
const EXISTS: &str = "EXISTS (SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                      WHERE relname = 'brimful_schema' AND nspname = ANY (current_schemas(false)))";

/// Changes nothing, but needs every privilege that a pool does, and a server that takes writes.
const REHEARSAL: &str = "
    WITH a AS (INSERT INTO brimful_jobs SELECT * FROM brimful_jobs WHERE false),
         b AS (UPDATE brimful_jobs SET token = NULL WHERE false),
         c AS (DELETE FROM brimful_jobs WHERE false),
         d AS (INSERT INTO brimful_counts SELECT * FROM brimful_counts WHERE false),
         e AS (UPDATE brimful_counts SET low = NULL WHERE false),
         f AS (DELETE FROM brimful_counts WHERE false)
    SELECT has_function_privilege('brimful_exchange'::regproc, 'EXECUTE')
       AND has_function_privilege('brimful_count'::regproc, 'EXECUTE')
       AND has_function_privilege('brimful_gauge'::regproc, 'EXECUTE')";

pub(crate) fn prepare(link: &mut Link, access: Access) -> Result<(), StoreError> {
    let deadline = Instant::now() + PATIENCE;
    let mut ask = |sql: &str| link.read(sql, &[], deadline);

    if !only::<bool>(&ask(&format!("SELECT {EXISTS}"))?)? {
        if access != Access::Pool {
            let remedy = "check the URL and the search_path, or start the pool to create one";
            return Err(StoreError::broken(format!("this database has no job store; {remedy}")));
        }
        ask(&format!(
            "DO $create$ BEGIN
                 PERFORM pg_advisory_xact_lock({LOCK});
                 IF NOT {EXISTS} THEN {SCHEMA} END IF;
             END $create$"
        ))?;
    }

    let version: i32 = only(&ask("SELECT coalesce(max(version), 0) FROM brimful_schema")?)?;
    if version != VERSION {
        let remedy =
            if version > VERSION { "upgrade the plugin" } else { "restore `brimful_schema`" };
        return Err(StoreError::broken(format!(
            "the job store's schema is version {version} and persist-postgres knows version \
             {VERSION}; {remedy}"
        )));
    }

    if access == Access::Pool {
        if !only::<bool>(&ask(REHEARSAL)?)? {
            let message = "permission denied for the `brimful_` functions; grant EXECUTE on them";
            return Err(StoreError::broken(message));
        }
        if !only::<bool>(&ask("SELECT current_setting('fsync')::boolean")?)? {
            log::warn!("PostgreSQL has fsync off, so a power cut can lose stored jobs; turn it on");
        }
    }
    Ok(())
}
