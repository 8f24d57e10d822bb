//! Logins, TLS and the caller's own runtime.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::*;
use crate::server::{address, variable, with_login};

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_wrong_password_is_reported_and_not_shown() {
    let db = Database::new();
    for url in [&db.url, &db.pooled_url()] {
        let message = assert_refused(&with_login(url, "brimful:hunter2"), "authentication failed");
        assert!(!message.contains("hunter2"), "{message}");
    }
    assert_refused(&with_login(&db.url, "brimful"), "password missing");
    assert_refused(&format!("{}_absent", db.url), "does not exist");
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn sslmode_decides_whether_the_connection_is_encrypted() {
    let mut db = Database::new();
    let (ca, other) = (variable("POSTGRES_CA"), variable("POSTGRES_OTHER_CA"));
    for (parameters, encrypted) in [
        ("sslmode=disable", false),
        ("sslmode=allow", false),
        ("", true),
        (&format!("sslmode=prefer&sslrootcert={other}"), false),
        ("sslmode=require&channel_binding=require", true),
        (&format!("sslmode=verify-ca&sslrootcert={ca}"), true),
        (&format!("sslmode=verify-full&sslrootcert={ca}"), true),
    ] {
        eventually(|| (db.connections("true") == 0).then_some(()));
        let _store = open(&format!("{}?{parameters}", db.url));
        assert_eq!(db.connections("ssl"), i64::from(encrypted), "{parameters}");
    }
    assert_refused(&format!("{}?sslmode=require", db.pooled_url()), "does not support TLS");
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn certificates_are_checked_as_far_as_sslmode_asks() {
    let db = Database::new();
    let (url, ca, other) = (&db.url, variable("POSTGRES_CA"), variable("POSTGRES_OTHER_CA"));
    for mode in ["require", "verify-ca", "verify-full"] {
        assert_refused(&format!("{url}?sslmode={mode}&sslrootcert={other}"), "UnknownIssuer");
        assert_refused(&format!("{url}?sslmode={mode}&sslrootcert=absent.crt"), "absent.crt");
    }
    assert_refused(&format!("{url}?sslrootcert={other}"), "UnknownIssuer");
    assert_refused(&format!("{}?sslrootcert={ca}", db.pooled_url()), "does not support TLS");
    assert_refused(&format!("{url}?sslmode=verify-ca"), "`sslrootcert`");
    assert_refused(&format!("{url}?sslrootcert=system"), "`sslrootcert`");

    let misnamed = url.replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1&sslrootcert=" + &ca;
    open(&format!("{misnamed}&sslmode=verify-ca"));
    assert_refused(&format!("{misnamed}&sslmode=verify-full"), "not valid for name");
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_unix_socket_needs_no_tls() {
    let (mut db, ctl) = (Database::new(), variable("POSTGRES_CTL"));
    let (folder, address) = (Path::new(&ctl).parent().unwrap().display(), address(&db.url));
    let (url, port) = (db.url.replace(address, ""), address.split_once(':').unwrap().1);
    let _store = open(&format!("{url}?host={folder}&port={port}&sslmode=verify-full"));
    let _other = open(&format!("{}?host={folder}", db.url));
    assert_eq!(db.connections("client_addr IS NULL"), 2);
}

/// The test runs itself again, since a process with threads cannot change its environment.
#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn pgsslmode_is_honoured() {
    if env::var_os("PGSSLMODE").is_some() {
        assert_refused(&variable("PGBOUNCER_URL"), "does not support TLS");
        return;
    }
    let child = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--exact", "connecting::pgsslmode_is_honoured"])
        .envs([("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", &variable("POSTGRES_CA"))])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&child.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn the_clients_certificate_and_tls_version_are_used() {
    let (mut db, ca) = (Database::new(), variable("POSTGRES_CA"));
    let [certificate, key] = ["client.crt", "client.key"].map(|name| ca.replace("ca.crt", name));
    let url = format!("{}?sslcert={certificate}&ssl_max_protocol_version=TLSv1.2", db.url);
    let _store = open(&format!("{url}&sslkey={key}"));
    assert_eq!(db.connections("client_dn LIKE '%test client' AND version = 'TLSv1.2'"), 1);
    assert_refused(&format!("{url}&sslkey={certificate}"), "`sslkey`");
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn target_session_attrs_chooses_by_role() {
    let db = Database::new();
    let with = |role| try_open(&format!("{}?target_session_attrs={role}", db.url));
    for role in ["any", "read-write", "primary", "prefer-standby"] {
        assert_eq!(with(role).err(), None, "{role}");
    }
    for (role, cause) in [("standby", "is not a standby"), ("read-only", "is not read-only")] {
        let error = with(role).err().expect(role);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_silent_first_host_does_not_block_the_next() {
    let mut db = Database::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("{},{}", silent.local_addr().unwrap(), address(&db.url));
    let _store = open(&(db.url.replace(address(&db.url), &hosts) + "?connect_timeout=2"));
    assert_eq!(db.connections("true"), 1);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn the_url_can_come_from_the_environment() {
    let _db = Database::new();
    let store = open_with("url_env = 'BRIMFUL_TEST_POSTGRES_URL'", "unused", Access::Pool);
    assert_eq!(store.unwrap().gauge(deadline()).unwrap().pending, 0);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn a_url_file_is_read_again_for_each_connection() {
    let (mut db, file) = (Database::new(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, format!("{}\n", db.url)).unwrap();
    let options = format!("url_file = {:?}", file.path());
    let mut store = open_with(&options, "orders", Access::Pool).unwrap();

    fs::write(&file, format!("{}?sslmode=disable", db.url)).unwrap();
    db.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND application_name = 'brimful'",
    );
    eventually(|| (db.connections("true") == 0).then_some(()));
    store.insert(&jobs(0..1), deadline()).expect("a connection that closed while idle is replaced");
    assert_eq!(db.connections("NOT ssl"), 1);
}

#[test]
#[ignore = "needs PostgreSQL: run it under .ci/postgres"]
fn it_works_inside_the_programs_own_runtime() {
    let db = Database::new();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let mut store = open(&db.url);
        store.insert(&jobs(0..2), deadline()).unwrap();
        assert_eq!(store.gauge(deadline()).unwrap().pending, 2);
        let policy = Harness::new(POLICY, &format!("url = '{}'", db.url)).unwrap();
        let first = policy.open_store(Access::Pool).unwrap();
        assert!(policy.open_store(Access::Pool).is_err());
        drop(first);
        policy.open_store(Access::Pool).unwrap();
    });
}
