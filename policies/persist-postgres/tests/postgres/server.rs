//! The cluster that `.ci/postgres` starts.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use postgres::{Client, NoTls};

static SERVER: RwLock<()> = RwLock::new(());

pub(crate) fn variable(name: &str) -> String {
    env::var(format!("BRIMFUL_TEST_{name}")).expect("run this test under .ci/postgres")
}

/// `stop` or `start`. The caller holds a [`Database::alone`].
pub(crate) fn control(action: &str) {
    assert!(Command::new(variable("POSTGRES_CTL")).arg(action).status().unwrap().success());
}

/// A new, empty database.
pub(crate) struct Database {
    pub name: String,
    pub url: String,
    pub admin: Client,
    _turn: Turn,
}

type Turn = (Option<RwLockReadGuard<'static, ()>>, Option<RwLockWriteGuard<'static, ()>>);

impl Database {
    pub(crate) fn new() -> Self {
        Self::create((Some(SERVER.read().unwrap_or_else(PoisonError::into_inner)), None))
    }

    /// One that keeps every other test off the server.
    pub(crate) fn alone() -> Self {
        Self::create((None, Some(SERVER.write().unwrap_or_else(PoisonError::into_inner))))
    }

    fn create(turn: Turn) -> Self {
        let name = format!("test_{:x}", RandomState::new().hash_one(()));
        let mut cluster = Client::connect(&variable("POSTGRES_URL"), NoTls).unwrap();
        cluster.batch_execute(&format!("CREATE DATABASE {name}")).unwrap();
        let url = with_database(&variable("POSTGRES_URL"), &name);
        Self { admin: Client::connect(&url, NoTls).unwrap(), name, url, _turn: turn }
    }

    pub(crate) fn pooled_url(&self) -> String {
        with_database(&variable("PGBOUNCER_URL"), &self.name)
    }

    pub(crate) fn connect(&self) -> Client {
        Client::connect(&self.url, NoTls).unwrap()
    }

    #[track_caller]
    pub(crate) fn run(&mut self, sql: &str) {
        self.admin.batch_execute(sql).unwrap();
    }

    #[track_caller]
    pub(crate) fn number(&mut self, sql: &str) -> i64 {
        self.admin.query_one(sql, &[]).unwrap().get(0)
    }

    pub(crate) fn set_default(&mut self, setting: &str) {
        self.run(&format!("ALTER DATABASE {} SET {setting}", self.name));
    }

    /// How many of the plugin's connections meet a condition on `pg_stat_activity`.
    pub(crate) fn connections(&mut self, condition: &str) -> i64 {
        self.number(&format!(
            "SELECT count(*) FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)
             WHERE datname = current_database() AND application_name = 'brimful' AND {condition}"
        ))
    }

    /// Runs PL/pgSQL as each inserted job commits.
    pub(crate) fn at_commit(&mut self, body: &str) {
        self.run(&format!(
            "CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN {body}; RETURN NULL; END $$;
             CREATE CONSTRAINT TRIGGER hook AFTER INSERT ON brimful_jobs
             INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hook()"
        ));
    }
}

fn with_database(url: &str, name: &str) -> String {
    format!("{}/{name}", url.rsplit_once('/').unwrap().0)
}

/// The `host:port` of a URL.
pub(crate) fn address(url: &str) -> &str {
    url.split(['@', '/']).nth(3).unwrap()
}

/// The URL with another `user:password`.
pub(crate) fn with_login(url: &str, login: &str) -> String {
    format!("postgres://{login}@{}", url.split_once('@').unwrap().1)
}
