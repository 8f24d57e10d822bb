//! libpq's connection parameters, from a URL and from the environment.

use std::collections::BTreeMap;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

const EXAMPLE: &str = "postgres://user:password@host:5432/database?sslmode=verify-full";

/// The parameters that are honoured, each with the variable that stands in for it.
const SUPPORTED: &[(&str, Option<&str>)] = &[
    ("application_name", Some("PGAPPNAME")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("dbname", Some("PGDATABASE")),
    ("fallback_application_name", None),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("keepalives", None),
    ("keepalives_count", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("options", Some("PGOPTIONS")),
    ("password", Some("PGPASSWORD")),
    ("port", Some("PGPORT")),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslsni", Some("PGSSLSNI")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("tcp_user_timeout", None),
    ("user", Some("PGUSER")),
];

/// The parameters that can change nothing here. Users' text travels as bytes, GSSAPI is never
/// used, and servers do not compress TLS.
const WITHOUT_EFFECT: &[&str] =
    &["client_encoding", "gssdelegation", "gsslib", "krbsrvname", "sslcompression"];

/// The parameters that are refused, since going on without one could be less safe than the user
/// asked for. Each has its variable and what to do instead.
const UNSUPPORTED: &[(&str, Option<&str>, &str)] = &[
    ("passfile", None, "put the password in the URL or in PGPASSWORD"),
    ("require_auth", Some("PGREQUIREAUTH"), "use `channel_binding=require` to insist on SCRAM"),
    ("requirepeer", Some("PGREQUIREPEER"), "keep the socket in a folder that only the server owns"),
    ("service", Some("PGSERVICE"), "put the service's parameters in the URL"),
    ("sslcrl", Some("PGSSLCRL"), "revocation lists cannot be checked, so remove it"),
    ("sslcrldir", Some("PGSSLCRLDIR"), "revocation lists cannot be checked, so remove it"),
    ("sslpassword", None, "give `sslkey` a key that is not encrypted"),
];

/// Reads an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Each parameter's value, and the name by which the user set it.
#[derive(Default)]
pub(super) struct Parameters(BTreeMap<&'static str, (String, &'static str)>);

impl Parameters {
    /// A later parameter replaces an earlier one, and the environment fills in those left out.
    pub(super) fn parse(url: &str, environment: Environment) -> Result<Self, String> {
        let url = url.trim();
        let rest = (url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://")))
            .ok_or_else(|| format!("this is not a PostgreSQL URL; write one like {EXAMPLE}"))?;
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, location) = address.split_once('@').unwrap_or(("", address));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));

        // In each of these cases, a piece of the password could be taken for a name and shown.
        let could_be_a_port =
            password.split_once('/').is_some_and(|(head, _)| head.parse::<u16>().is_ok());
        if query.contains('@') || location.contains('@') || user.contains('/') || could_be_a_port {
            return Err(
                "the URL is ambiguous; in a name, a password or a parameter, write `@` as \
                        %40, `/` as %2F and `?` as %3F"
                    .into(),
            );
        }

        let (servers, database) = location.split_once('/').unwrap_or((location, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let mut parameters = Self::default();
        let parts = [user, password, &hosts, &ports, database];
        for (key, value) in ["user", "password", "host", "port", "dbname"].into_iter().zip(parts) {
            if !value.is_empty() {
                parameters.0.insert(key, (decode(value)?, key));
            }
        }
        parameters.add_query(query)?;
        parameters.add_environment(environment)?;
        parameters.refuse_misplaced_passwords()?;
        Ok(parameters)
    }

    fn add_query(&mut self, query: &str) -> Result<(), String> {
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or_else(|| {
                format!("a parameter of the URL has no `=`; write one like {EXAMPLE}")
            })?;
            let (key, value) = (decode(key)?, decode(value)?);
            let (key, value) = match (key.as_str(), value.as_str()) {
                ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
                ("requiressl", "0") => ("sslmode", "prefer"),
                ("keepalives_retries", value) => ("keepalives_count", value),
                pair => pair,
            };
            if let Some((key, _)) = SUPPORTED.iter().find(|(name, _)| *name == key) {
                self.0.insert(key, (value.to_owned(), key));
            } else if let Some((.., remedy)) = UNSUPPORTED.iter().find(|(name, ..)| *name == key) {
                return Err(format!("`{key}` is not supported; {remedy}"));
            } else if !WITHOUT_EFFECT.contains(&key) {
                // After a password, the name may be the tail of that password.
                let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                return Err(if is_plain && !mentions_password(query) {
                    format!("the URL has the unknown parameter `{key}`; remove it")
                } else {
                    "the URL has an unknown parameter; in a password, write `&` as %26".into()
                });
            }
        }
        Ok(())
    }

    fn add_environment(&mut self, environment: Environment) -> Result<(), String> {
        let read = |variable: Option<&'static str>| {
            Some((environment(variable?).filter(|value| !value.is_empty())?, variable?))
        };
        for &(key, variable) in SUPPORTED {
            if let Some(setting) = read(variable) {
                self.0.entry(key).or_insert(setting);
            }
        }
        if let Some((_, name)) = read(Some("PGREQUIRESSL")).filter(|(on, _)| on.starts_with('1')) {
            self.0.entry("sslmode").or_insert(("require".into(), name));
        }
        match UNSUPPORTED.iter().find_map(|&(_, variable, remedy)| Some((read(variable)?, remedy)))
        {
            Some(((_, name), remedy)) => Err(format!("{name} is set, and not supported; {remedy}")),
            None => Ok(()),
        }
    }

    /// Names and paths are shown, by this plugin and in the server's errors.
    fn refuse_misplaced_passwords(&self) -> Result<(), String> {
        for (&key, (value, name)) in self.0.iter().filter(|(key, _)| **key != "password") {
            let separators: &[char] = match key {
                "user" => &[':', '=', ';'],
                "dbname" => &[':', '=', ';', '@'],
                "host" => &['=', ';', '@'],
                _ => &[],
            };
            if mentions_password(value) || value.contains(separators) {
                return Err(format!(
                    "`{name}` seems to hold a password or other parameters; write a URL like \
                     {EXAMPLE}, with a plain `:` before the password, `?` before the first \
                     parameter and `&` between the others"
                ));
            }
        }
        Ok(())
    }

    /// An empty value asks for the default, as it does in libpq.
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|(value, _)| value.as_str()).filter(|value| !value.is_empty())
    }

    /// The items of a parameter that has one for each host.
    pub(super) fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).map_or(Vec::new(), |list| list.split(',').collect())
    }

    pub(super) fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>, String> {
        let parse = |text: &str| text.trim().parse().map_err(|_| self.must_be(key, "a number"));
        self.get(key).map(parse).transpose()
    }

    /// The meaning of the parameter's value, which has to be one of these.
    pub(super) fn choice<T: Copy>(
        &self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(value) = self.get(key) else { return Ok(None) };
        match choices.iter().find(|(name, _)| *name == value) {
            Some(&(_, meaning)) => Ok(Some(meaning)),
            None => {
                let names = Vec::from_iter(choices.iter().map(|(name, _)| *name));
                Err(self.must_be(key, &format!("one of {}", names.join(", "))))
            }
        }
    }

    /// The error for a bad value, which names the variable if the value came from one.
    pub(super) fn must_be(&self, key: &str, what: &str) -> String {
        format!("`{}` must be {what}", self.0.get(key).map_or(key, |(_, name)| name))
    }
}

pub(super) fn mentions_password(text: &str) -> bool {
    let text = text.to_ascii_lowercase().replace("%3d", "=").replace(' ', "");
    text.contains("password=") || text.contains("pwd=")
}

/// An IPv6 address is written in brackets.
fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn decode(text: &str) -> Result<String, String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(text) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err("the URL has a `%` escape that is not text; write `%` itself as %25".into()),
    }
}
