//! Creates or migrates the tables and functions, and makes sure that this plugin can use them.

use std::time::{Duration, Instant};

use brimful_core::store::Access;
use brimful_core::{StoreError, log};

use crate::columns::{get, only, single};
use crate::link::Link;

/// It covers the functions too: a change to any file in `sql/` is a new version.
const VERSION: i32 = 2;
/// How long each step of opening may take.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a migration may take. It indexes every job.
const MIGRATION_PATIENCE: Duration = Duration::from_secs(3600);

const TABLES: &str = include_str!("sql/tables.sql");
const UPGRADE_TABLES: &str = include_str!("sql/upgrade-tables.sql");
const UPGRADE_GRANTS: &str = include_str!("sql/upgrade-grants.sql");
/// All that a new store and a migrated one get alike.
const INDEXES_AND_FUNCTIONS: &str = concat!(
    include_str!("sql/indexes.sql"),
    include_str!("sql/answer.sql"),
    include_str!("sql/counts.sql"),
    include_str!("sql/keys.sql"),
    include_str!("sql/claim.sql"),
    include_str!("sql/exchange.sql"),
    include_str!("sql/operators.sql"),
);

/// The advisory lock that instances take turns on: "brimful" in ASCII.
const LOCK: i64 = i64::from_be_bytes(*b"\0brimful");

/// This reads the catalog itself. `to_regclass` may answer from a cache older than the lock.
const EXISTS: &str = "EXISTS (SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                      WHERE relname = 'brimful_schema' AND nspname = ANY (current_schemas(false)))";

const STORED_VERSION: &str = "SELECT coalesce(max(version), 0) FROM brimful_schema";

const OWNER: &str =
    "SELECT relowner::regrole::text AS owner, pg_has_role(relowner, 'USAGE') AS is_us
                     FROM pg_class WHERE oid = 'brimful_jobs'::regclass";

/// Changes nothing, but needs every privilege that a pool does, and a server that takes writes.
const REHEARSAL: &str = "
    WITH a AS (INSERT INTO brimful_jobs SELECT * FROM brimful_jobs WHERE false),
         b AS (UPDATE brimful_jobs SET token = NULL WHERE false),
         c AS (DELETE FROM brimful_jobs WHERE false),
         d AS (INSERT INTO brimful_counts SELECT * FROM brimful_counts WHERE false),
         e AS (UPDATE brimful_counts SET low = NULL WHERE false),
         f AS (DELETE FROM brimful_counts WHERE false)
    SELECT bool_and(has_function_privilege(oid, 'EXECUTE')) FROM pg_proc
    WHERE starts_with(proname, 'brimful_')
      AND pronamespace = (SELECT pronamespace FROM pg_proc WHERE oid = 'brimful_exchange'::regproc)";

pub(crate) fn prepare(link: &mut Link, access: Access) -> Result<(), StoreError> {
    if !ask::<bool>(link, &format!("SELECT {EXISTS}"))? {
        if access != Access::Pool {
            let remedy = "check the URL and the search_path, or start the pool to create one";
            return Err(StoreError::broken(format!("this database has no job store; {remedy}")));
        }
        create(link)?;
    }

    match ask(link, STORED_VERSION)? {
        VERSION => {}
        1 => migrate(link, access)?,
        version => {
            let remedy =
                if version > VERSION { "upgrade the plugin" } else { "restore `brimful_schema`" };
            return Err(StoreError::broken(format!(
                "the job store's schema is version {version} and persist-postgres knows version \
                 {VERSION}; {remedy}"
            )));
        }
    }

    if access == Access::Pool {
        if !ask::<bool>(link, REHEARSAL)? {
            let message = "permission denied for the `brimful_` functions; grant EXECUTE on them";
            return Err(StoreError::broken(message));
        }
        if !ask::<bool>(link, "SELECT current_setting('fsync')::boolean")? {
            log::warn!("PostgreSQL has fsync off, so a power cut can lose stored jobs; turn it on");
        }
    }
    Ok(())
}

fn ask<T>(link: &mut Link, sql: &str) -> Result<T, StoreError>
where
    T: for<'a> tokio_postgres::types::FromSql<'a>,
{
    only(&link.read(sql, &[], Instant::now() + PATIENCE)?)
}

fn create(link: &mut Link) -> Result<(), StoreError> {
    let sql = format!(
        "DO $create$ DECLARE v_command text; BEGIN
             PERFORM pg_advisory_xact_lock({LOCK});
             IF NOT {EXISTS} THEN {TABLES} {INDEXES_AND_FUNCTIONS} END IF;
         END $create$"
    );
    link.read(&sql, &[], Instant::now() + PATIENCE).map(drop)
}

/// Migrates version 1 in one transaction, so an interruption leaves it as it was.
///
/// An operator's command does not migrate, since that stops any older instance that is running.
fn migrate(link: &mut Link, access: Access) -> Result<(), StoreError> {
    let rows = link.read(OWNER, &[], Instant::now() + PATIENCE)?;
    let owner: &str = get(single(&rows)?, "owner")?;
    if access != Access::Pool || !get::<bool>(single(&rows)?, "is_us")? {
        return Err(StoreError::broken(format!(
            "the job store's schema is version 1 and has to be migrated to version {VERSION}; stop \
             the older instances, then run `brimful jobs migrate CONFIG` with a URL that logs in \
             as the tables' owner, {owner}"
        )));
    }

    log::info!("migrating the job store to schema version {VERSION}");
    // New objects go in the first schema of the search path, which need not be the tables'.
    let sql = format!(
        "DO $migrate$
         DECLARE v_owner oid; v_grants aclitem[]; v_function regprocedure; v_command text;
         BEGIN
             PERFORM pg_advisory_xact_lock({LOCK});
             IF ({STORED_VERSION}) = 1 THEN
                 PERFORM set_config('search_path', relnamespace::regnamespace::text, true)
                 FROM pg_class WHERE oid = 'brimful_jobs'::regclass;
                 {UPGRADE_TABLES} {INDEXES_AND_FUNCTIONS} {UPGRADE_GRANTS}
             END IF;
         END $migrate$"
    );
    link.read(&sql, &[], Instant::now() + MIGRATION_PATIENCE).map(drop)
}
