//! Which servers to try, and how to log in to them.

use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::time::Duration;
use std::{env, fmt};

use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;

use super::parameters::{Environment, Parameters};
use super::tls::Tls;

/// For each address, unless there is a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 5432;

#[derive(Clone)]
pub(crate) struct Target {
    pub(super) servers: Vec<Server>,
    /// Everything that the client needs but the server and the TLS mode.
    pub(super) config: Config,
    pub(super) tls: Tls,
    /// The roles to look for among the servers, the preferred one first.
    pub(super) roles: &'static [Role],
    pub(super) shuffle: bool,
    pub(super) connect_timeout: Duration,
}

#[derive(Clone)]
pub(super) struct Server {
    /// A name, an address, or the folder of a Unix socket.
    pub host: String,
    /// The address to use without looking the name up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// What `target_session_attrs` asks of a server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

impl Target {
    pub(super) fn parse(url: &str, base_dir: &Path) -> Result<Self, String> {
        let read = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
        Self::parse_in(url, base_dir, &read)
    }

    pub(super) fn parse_in(url: &str, base_dir: &Path, env: Environment) -> Result<Self, String> {
        let parameters = Parameters::parse(url, env)?;
        if parameters.get("gssencmode") == Some("require") {
            return Err("GSSAPI encryption is not supported; use `sslmode=verify-full` in place \
                        of `gssencmode=require` or PGGSSENCMODE"
                .into());
        }
        parameters.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        let roles: [(_, &[Role]); _] = [
            ("any", &[Role::Any]),
            ("read-write", &[Role::ReadWrite]),
            ("read-only", &[Role::ReadOnly]),
            ("primary", &[Role::Primary]),
            ("standby", &[Role::Standby]),
            ("prefer-standby", &[Role::Standby, Role::Any]),
        ];
        let orders = [("disable", false), ("random", true)];
        Ok(Self {
            servers: servers(&parameters)?,
            config: config(&parameters)?,
            tls: Tls::new(&parameters, base_dir)?,
            roles: parameters.choice("target_session_attrs", &roles)?.unwrap_or(&[Role::Any]),
            shuffle: parameters.choice("load_balance_hosts", &orders)?.unwrap_or(false),
            connect_timeout: match parameters.number::<i32>("connect_timeout")? {
                None => CONNECT_TIMEOUT,
                Some(..=0) => Duration::MAX,
                Some(seconds) => Duration::from_secs(seconds.unsigned_abs().into()),
            },
        })
    }
}

fn servers(parameters: &Parameters) -> Result<Vec<Server>, String> {
    let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|key| parameters.list(key));
    let count = hosts.len().max(addresses.len()).max(1);
    if !hosts.is_empty() && !addresses.is_empty() && hosts.len() != addresses.len() {
        return Err(parameters.must_be("hostaddr", "a list with an address for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(parameters.must_be("port", "one port, or a list with one for each host"));
    }
    let server = |n: usize| {
        let [host, address, port] =
            [hosts.get(n), addresses.get(n), ports.get(n).or(ports.first())]
                .map(|item| item.copied().filter(|item| !item.is_empty()));
        let server = Server {
            host: host.or(address).unwrap_or_else(|| default_host()).to_owned(),
            address: (address.map(str::parse).transpose())
                .map_err(|_| parameters.must_be("hostaddr", "a numeric address"))?,
            port: (port.map_or(Some(DEFAULT_PORT), |port| port.parse().ok()))
                .filter(|&port| port != 0)
                .ok_or_else(|| parameters.must_be("port", "a number from 1 to 65535"))?,
        };
        if server.has_valid_host() {
            Ok(server)
        } else {
            Err(parameters.must_be("host", "a name, an address or, on Unix, a socket's folder"))
        }
    };
    (0..count).map(server).collect()
}

/// libpq's default is fixed when it is built. Linux distributions choose the first of these folders.
fn default_host() -> &'static str {
    const PACKAGED: &str = "/var/run/postgresql";
    if cfg!(not(unix)) {
        "localhost"
    } else if Path::new(PACKAGED).is_dir() {
        PACKAGED
    } else {
        "/tmp"
    }
}

fn config(parameters: &Parameters) -> Result<Config, String> {
    let mut config = Config::new();
    let name = parameters.get("application_name").or(parameters.get("fallback_application_name"));
    config.application_name(name.unwrap_or("brimful"));
    if let Some(user) = parameters.get("user") {
        config.user(user);
    }
    if let Some(password) = parameters.get("password") {
        config.password(password);
    }
    if let Some(database) = parameters.get("dbname") {
        config.dbname(database);
    }
    if let Some(options) = parameters.get("options") {
        config.options(options);
    }
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = parameters.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }

    // Zero leaves each of these to the system.
    let positive = |key| parameters.number::<u32>(key).map(|n| n.filter(|&n| n > 0));
    config.keepalives(parameters.number::<u32>("keepalives")? != Some(0));
    if let Some(seconds) = positive("keepalives_idle")? {
        config.keepalives_idle(Duration::from_secs(seconds.into()));
    }
    if let Some(seconds) = positive("keepalives_interval")? {
        config.keepalives_interval(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = positive("keepalives_count")? {
        config.keepalives_retries(count);
    }
    if let Some(millis) = positive("tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(millis.into()));
    }
    Ok(config)
}

impl Server {
    pub(super) fn is_socket(&self) -> bool {
        cfg!(unix) && self.address.is_none() && self.host.starts_with('/')
    }

    fn has_valid_host(&self) -> bool {
        let is_name = self.host.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
        is_name || self.host.parse::<Ipv6Addr>().is_ok() || self.is_socket()
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains([':', '/']) {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

/// The user, servers and database.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.config.get_user().map_or(String::new(), |user| format!("{user}@"));
        let servers = Vec::from_iter(self.servers.iter().map(Server::to_string)).join(",");
        write!(f, "postgres://{user}{servers}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Target, String> {
        let read = |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.to_owned());
        Target::parse_in(url, Path::new("."), &read)
    }

    #[test]
    fn parameters_replace_the_parts_of_the_url() {
        for (url, meaning) in [
            ("postgres://u@localhost/db?host=/socket/dir", "postgres://u@[/socket/dir]:5432/db"),
            ("postgres://%2Fsocket%2Fdir:7/db", "postgres://[/socket/dir]:7/db"),
            ("postgres://u@a:1/db?port=2&user=v&dbname=e", "postgres://v@a:2/e"),
            ("postgres://a:1/db?port=", "postgres://a:5432/db"),
            ("postgres://a,[::1]:2/db", "postgres://a:5432,[::1]:2/db"),
            ("postgres:///db?host=a,b&port=9", "postgres://a:9,b:9/db"),
            ("postgres:///db?hostaddr=127.0.0.9", "postgres://127.0.0.9:5432/db"),
            ("postgres://u%40corp:pass/word@a/db", "postgres://u@corp@a:5432/db"),
            ("postgres://a/db?client_encoding=LATIN1&gssencmode=disable", "postgres://a:5432/db"),
        ] {
            assert_eq!(parse(url, &[]).unwrap().to_string(), meaning, "{url}");
        }
    }

    #[test]
    fn no_host_means_the_local_socket() {
        let target = parse("postgresql:///db", &[]).unwrap();
        assert!(matches!(&target.servers[..], [server] if server.is_socket()), "{target}");
    }

    #[test]
    fn the_environment_fills_in_what_the_url_leaves_out() {
        let variables = [
            ("PGHOST", "far"),
            ("PGPORT", "7"),
            ("PGUSER", "ann"),
            ("PGDATABASE", "shop"),
            ("PGPASSWORD", "secret"),
        ];
        for (url, meaning) in [
            ("postgres://", "postgres://ann@far:7/shop"),
            ("postgres://near/db", "postgres://ann@near:7/db"),
            ("postgres://bob@near:8", "postgres://bob@near:8/shop"),
        ] {
            let target = parse(url, &variables).unwrap();
            assert_eq!(target.to_string(), meaning, "{url}");
            assert_eq!(target.config.get_password(), Some(&b"secret"[..]));
        }
    }

    #[test]
    fn a_variable_that_cannot_be_honoured_is_refused_by_name() {
        for (name, value) in [
            ("PGSSLMODE", "verify"),
            ("PGSSLCRL", "revoked.crl"),
            ("PGSSLCERTMODE", "require"),
            ("PGSSLMAXPROTOCOLVERSION", "TLSv1.1"),
            ("PGGSSENCMODE", "require"),
            ("PGREQUIREAUTH", "scram-sha-256"),
            ("PGSERVICE", "shop"),
            ("PGPORT", "x"),
        ] {
            let error = parse("postgres://a/db", &[(name, value)]).err().expect(name);
            assert!(error.contains(name), "{error}");
        }
    }

    #[test]
    fn every_way_to_ask_for_tls_rules_out_plain_text() {
        use tokio_postgres::config::SslMode;

        for (query, variable) in [
            ("ssl=true", ("", "")),
            ("requiressl=1", ("", "")),
            ("sslrootcert=root.crt", ("", "")),
            ("sslcert=client.crt&sslkey=client.key", ("", "")),
            ("ssl_min_protocol_version=TLSv1.3", ("", "")),
            ("sslmode=require", ("PGSSLMODE", "disable")),
            ("", ("PGSSLMODE", "verify-full")),
            ("", ("PGREQUIRESSL", "1")),
            ("", ("PGSSLROOTCERT", "root.crt")),
        ] {
            let target = parse(&format!("postgres://a/db?{query}"), &[variable]).unwrap();
            assert_eq!(target.tls.attempts(), (SslMode::Require, None), "{query} {variable:?}");
        }
    }
}
