//! A connection URL, taken apart. No message here quotes the URL, which may hold a password.

use std::error::Error;
use std::fmt;
use std::path::Path;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use crate::tls::Tls;

const EXAMPLE: &str = "postgres://user:password@host:5432/database?sslmode=verify-full";

#[derive(Clone)]
pub(crate) struct Target {
    pub config: Config,
    pub tls: Tls,
}

impl Target {
    pub(crate) fn parse(url: &str, base_dir: &Path) -> Result<Self, String> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(format!("this is not a PostgreSQL URL; write one like {EXAMPLE}"));
        }
        // Otherwise a piece of the password would be taken for a name, and shown.
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        if query.contains('@') || address.matches('@').count() > 1 {
            return Err("the URL is ambiguous; in a password or a parameter, write `@` as %40 \
                        and `?` as %3F"
                .into());
        }

        // The client knows only some of libpq's TLS parameters, so those are read here.
        let (mut mode, mut root, mut others) = (None, None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let decode = |value| Some(percent_decode_str(value).decode_utf8_lossy());
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = decode(value),
                Some(("sslrootcert", value)) => root = decode(value),
                _ => others.push(parameter),
            }
        }
        let tls = Tls::new(mode.as_deref(), root.as_deref(), base_dir)?;

        let mut config =
            format!("{address}?{}", others.join("&")).parse::<Config>().map_err(|error| {
                // An unknown parameter may be the tail of a password that has an `&` in it.
                let cause = error.source().filter(|_| !query.contains("password="));
                let cause = cause.map_or("a part of it is not valid".into(), ToString::to_string);
                format!("cannot read the URL ({cause}); write one like {EXAMPLE}")
            })?;
        if config.get_hosts().is_empty() {
            return Err(format!("the URL names no host; write one like {EXAMPLE}"));
        }
        if config.get_ports().len() > config.get_hosts().len() {
            return Err(format!(
                "the URL has a `port` parameter; put it after the host: {EXAMPLE}"
            ));
        }
        let names = [config.get_user(), config.get_dbname()];
        if names.into_iter().flatten().any(|name| name.contains("password=")) {
            return Err("the URL has `password=` inside a name; put `?` before its first \
                        parameter and `&` between the others"
                .into());
        }
        if config.get_application_name().is_none() {
            config.application_name("brimful");
        }
        Ok(Self { config, tls })
    }

    /// Whether every host is a Unix socket, on which libpq ignores `sslmode`.
    pub(crate) fn is_local(&self) -> bool {
        self.config.get_hostaddrs().is_empty()
            && self.config.get_hosts().iter().all(|host| !matches!(host, Host::Tcp(_)))
    }
}

/// The user, hosts and database.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://")?;
        if let Some(user) = self.config.get_user() {
            write!(f, "{user}@")?;
        }
        let ports = self.config.get_ports();
        for (n, host) in self.config.get_hosts().iter().enumerate() {
            let comma = if n == 0 { "" } else { "," };
            let port = ports.get(n).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) if name.contains(':') => write!(f, "{comma}[{name}]:{port}")?,
                Host::Tcp(name) => write!(f, "{comma}{name}:{port}")?,
                Host::Unix(folder) => write!(f, "{comma}[{}]:{port}", folder.display())?,
            }
        }
        write!(f, "/{}", self.config.get_dbname().unwrap_or_default())
    }
}
