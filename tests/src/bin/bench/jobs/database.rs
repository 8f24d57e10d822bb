//! An empty database that lasts for one run.

use std::env;

use postgres::{Client, NoTls};
use tempfile::TempDir;

const SERVER: &str = "BRIMFUL_TEST_POSTGRES_URL";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Engine {
    Sqlite,
    Postgres,
}

impl Engine {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
        }
    }

    /// PostgreSQL is there under `.ci/postgres`.
    pub(super) fn available() -> &'static [Self] {
        if env::var_os(SERVER).is_some() {
            &[Self::Sqlite, Self::Postgres]
        } else {
            &[Self::Sqlite]
        }
    }
}

pub(super) enum Database {
    Sqlite { folder: TempDir },
    Postgres { name: String },
}

impl Database {
    pub(super) fn fresh(engine: Engine) -> Self {
        match engine {
            Engine::Sqlite => Self::sqlite(),
            Engine::Postgres => Self::postgres(),
        }
    }

    /// Beside the program, since the temporary folder may be in memory, where a sync costs nothing.
    fn sqlite() -> Self {
        let program = env::current_exe().unwrap();
        Self::Sqlite { folder: tempfile::tempdir_in(program.parent().unwrap()).unwrap() }
    }

    fn postgres() -> Self {
        let name = format!("bench_{:x}", fastrand::u64(..));
        administer(&format!("CREATE DATABASE {name}"));
        let database = Self::Postgres { name };
        let mut client = Client::connect(&database.address(), NoTls).unwrap();
        for setting in ["fsync", "synchronous_commit"] {
            let row = client.query_one("SELECT current_setting($1)", &[&setting]).unwrap();
            assert_eq!(row.get::<_, &str>(0), "on", "the server must have {setting} on");
        }
        database
    }

    /// Its path or its URL.
    pub(super) fn address(&self) -> String {
        match self {
            Self::Sqlite { folder } => folder.path().join("jobs.db").display().to_string(),
            Self::Postgres { name } => {
                let url = env::var(SERVER).unwrap();
                format!("{}/{name}?sslmode=disable", url.rsplit_once('/').unwrap().0)
            }
        }
    }

    /// The policy that keeps jobs in it, as TOML.
    pub(super) fn policy(&self) -> String {
        let address = self.address();
        match self {
            Self::Sqlite { .. } => format!("{{ name = 'persist', path = {address:?} }}"),
            Self::Postgres { .. } => format!("{{ name = 'persist-postgres', url = {address:?} }}"),
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Self::Postgres { name } = self {
            administer(&format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}

fn administer(statement: &str) {
    Client::connect(&env::var(SERVER).unwrap(), NoTls).unwrap().batch_execute(statement).unwrap();
}
