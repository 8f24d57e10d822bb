//! What can be checked with no server.

use brimful_core::{Overflow, Verdict};

use super::*;

#[test]
fn settings_leave_the_password_out() {
    for (options, shown) in [
        ("url = 'postgres://ann:hunter2@db/shop'", "url postgres://ann@db:5432/shop, no max_jobs"),
        (
            "url = 'postgresql://[::1]:6432/shop?password=hunter2&sslmode=verify-full'",
            "url postgres://[::1]:6432/shop, no max_jobs",
        ),
        ("url_env = 'JOBS_URL'\nmax_jobs = 9", "url_env JOBS_URL, max_jobs 9"),
        ("url_file = '/run/secrets/jobs'", "url_file /run/secrets/jobs, no max_jobs"),
    ] {
        let policy = Harness::new(POLICY, options).unwrap();
        assert_eq!(policy.settings(), shown);
        assert_eq!(policy.decide(&Overflow::new("orders")), Verdict::Store);
    }
}

#[test]
fn a_bad_option_is_named_and_its_password_is_not() {
    for (key, value) in [
        ("url", "mysql://ann:hunter2@db/shop"),
        ("url", "host=db password=hunter2"),
        ("url", "postgres://ann:hunter2/shop"),
        ("url", "postgres://ann:x@hunter2@db/shop"),
        ("url", "postgres://ann:x?hunter2=1@db/shop"),
        ("url", "postgres://db/shop?password=hunter2@x"),
        ("url", "postgres://db/shop?password=x&hunter2=1"),
        ("url", "postgres://ann%3Ahunter2@db/shop"),
        ("url", "postgres://ann%3Ahunter2%40db/shop"),
        ("url", "postgres://ann:1/hunter2@db/shop"),
        ("url", "postgres://db/shop;Password=hunter2"),
        ("url", "postgres://db;Pwd=hunter2/shop"),
        ("url", "postgres://db/shop&password=hunter2"),
        ("url", "postgres://db/shop?sslrootcert=a.crt;PASSWORD=hunter2"),
        ("url", "postgres://db/shop?options=-c%20password%3Dhunter2"),
        ("url", "postgres://ann:hunter2@db/shop?port=1,2"),
        ("url", "postgres://ann:hunter2@db/shop?sslcrl=revoked.crl"),
        ("url", "postgres://ann:hunter2@db/shop?gssencmode=require"),
        ("url", "postgres://ann:hunter2@db/shop?sslmode=verify"),
        ("url", "postgres://ann:hunter2@db/shop?sslmode=require&sslrootcert=system"),
        ("url", "postgres://ann:hunter2@db/shop?sslpassword=hunter2"),
        ("url_env", "postgres://ann:hunter2@db/shop"),
        ("url_file", "postgres://ann:hunter2@db/shop"),
        ("uri", "postgres://ann:hunter2@db/shop"),
    ] {
        let error = Harness::new(POLICY, &format!("{key} = '{value}'")).unwrap_err();
        assert_eq!(error.key(), Some(key), "{value}");
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
    let no_room = Harness::new(POLICY, "url_env = 'A'\nmax_jobs = 0").unwrap_err();
    assert_eq!(no_room.key(), Some("max_jobs"));
}

#[test]
fn there_is_exactly_one_source() {
    for options in ["", "url_env = 'A'\nurl_file = 'b'"] {
        assert!(Harness::new(POLICY, options).unwrap_err().to_string().contains("exactly one"));
    }
}

#[test]
fn a_missing_source_is_named_at_open() {
    for (key, name) in [("url_env", "BRIMFUL_TEST_UNSET"), ("url_file", "absent.url")] {
        let error = open_with(&format!("{key} = '{name}'"), "orders", Access::Pool).err().unwrap();
        assert!(error.kind() == Kind::Broken && error.to_string().contains(name), "{error:?}");
    }
}
