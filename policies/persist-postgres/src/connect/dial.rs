//! Tries each address of each server in turn, with a time limit for each.

use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use brimful_core::store::StoreErrorKind as Kind;
use brimful_core::{StoreError, log};
use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::{AsyncMessage, Client};

use super::target::{Role, Server, Target};
use crate::{columns, failure};

/// The first version with `plan_cache_mode`, on which the functions' plans depend.
const OLDEST_SERVER: u32 = 12;

/// A logged-in client, whose connection is a task of the runtime that dialled it.
pub(crate) struct Session {
    pub client: Client,
    unreplicated: Arc<AtomicBool>,
}

impl Session {
    /// Whether a commit has stopped waiting for a synchronous standby. The server reports such a
    /// commit as a success, and says so only in a warning.
    pub(crate) fn has_unreplicated_commit(&self) -> bool {
        // The task that sets this runs on the thread that awaits the commit.
        self.unreplicated.load(Ordering::Relaxed)
    }
}

pub(crate) async fn dial(target: &Target) -> Result<Session, StoreError> {
    let resolve = async |server: &Server| {
        let found = lookup_host((server.host.as_str(), server.port)).await?;
        Ok(found.map(|address| address.ip()).collect())
    };
    dial_with(target, resolve).await
}

async fn dial_with(
    target: &Target,
    resolve: impl AsyncFn(&Server) -> io::Result<Vec<IpAddr>>,
) -> Result<Session, StoreError> {
    let mut errors = Vec::new();
    let mut servers = target.servers.clone();
    if target.shuffle {
        fastrand::shuffle(&mut servers);
    }
    for &role in target.roles {
        for server in &servers {
            let mut addresses = vec![server.address];
            if !server.is_socket() && server.address.is_none() {
                let found = timeout(target.connect_timeout, resolve(server)).await;
                match found.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
                    Ok(found) => addresses = found.into_iter().map(Some).collect(),
                    Err(error) => {
                        let cause = format!("cannot look up {}: {error}", server.host);
                        errors.push(failure::unavailable(&cause));
                        continue;
                    }
                }
            }
            if target.shuffle {
                fastrand::shuffle(&mut addresses);
            }
            for address in addresses {
                let server = Server { address, ..server.clone() };
                match timeout(target.connect_timeout, open(target, &server, role)).await {
                    Ok(Ok(session)) => return Ok(session),
                    Ok(Err(error)) => errors.push(error),
                    Err(_) => errors.push(failure::unavailable("the server does not answer")),
                }
            }
        }
    }
    // A server that answered and refused says more than one that could not be reached.
    let worst = errors.into_iter().max_by_key(|error| error.kind() == Kind::Broken);
    Err(worst.unwrap_or_else(|| failure::unavailable("the host has no address")))
}

async fn open(target: &Target, server: &Server, role: Role) -> Result<Session, StoreError> {
    let session = negotiate(target, server).await?;
    if role == Role::Any {
        return Ok(session);
    }
    let sql = "SELECT pg_is_in_recovery() AS standby,
                      current_setting('transaction_read_only')::boolean AS read_only";
    let rows = session.client.query_typed(sql, &[]).await;
    let rows = rows.map_err(|error| failure::connecting(&error))?;
    let is = |column| columns::get::<bool>(columns::single(&rows)?, column);
    let mismatch = match role {
        Role::ReadWrite if is("read_only")? => "is read-only",
        Role::ReadOnly if !is("read_only")? => "is not read-only",
        Role::Primary if is("standby")? => "is a standby",
        Role::Standby if !is("standby")? => "is not a standby",
        _ => return Ok(session),
    };
    let message = format!("{server} {mismatch}; check the hosts and `target_session_attrs`");
    Err(StoreError::new(Kind::Unavailable, message))
}

/// Logs in with or without TLS, as `sslmode` allows. Like libpq, it uses none on a Unix socket.
async fn negotiate(target: &Target, server: &Server) -> Result<Session, StoreError> {
    let (first, second) =
        if server.is_socket() { (SslMode::Disable, None) } else { target.tls.attempts() };
    // A file that cannot be read is a fault in the set-up, and no reason to go without TLS.
    target.tls.connector(first).map_err(StoreError::broken)?;
    match (log_in(target, server, first).await, second) {
        (Err(error), Some(second)) if error.kind() == Kind::Broken => {
            let session = log_in(target, server, second).await.map_err(|_| error.clone())?;
            if second == SslMode::Disable {
                log::warn!("PostgreSQL is connected without TLS, after: {error}");
            }
            Ok(session)
        }
        (outcome, _) => outcome,
    }
}

async fn log_in(target: &Target, server: &Server, mode: SslMode) -> Result<Session, StoreError> {
    let tls = target.tls.connector(mode).map_err(StoreError::broken)?;
    let mut config = target.config.clone();
    config.host(&server.host).port(server.port);
    config.ssl_mode(mode).ssl_negotiation(target.tls.negotiation);
    if let Some(address) = server.address {
        config.hostaddr(address);
    }
    let (client, mut connection) =
        config.connect(tls).await.map_err(|error| failure::connecting(&error))?;
    check_version(connection.parameter("server_version").unwrap_or_default())?;

    let session = Session { client, unreplicated: Arc::default() };
    let unreplicated = Arc::clone(&session.unreplicated);
    tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            // The warning's text is translated, and its code is shared with every other warning.
            if let AsyncMessage::Notice(notice) = message
                && notice.routine() == Some("SyncRepWaitForLSN")
            {
                unreplicated.store(true, Ordering::Relaxed);
            }
        }
    });
    Ok(session)
}

fn check_version(version: &str) -> Result<(), StoreError> {
    match version.split(|c: char| !c.is_ascii_digit()).next().map(str::parse::<u32>) {
        Some(Ok(major)) if major < OLDEST_SERVER => Err(StoreError::broken(format!(
            "the server is PostgreSQL {major}; upgrade it to {OLDEST_SERVER} or later"
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::path::Path;

    use tokio::net::{TcpSocket, TcpStream};

    use super::*;

    #[test]
    fn a_server_that_is_too_old_is_refused() {
        for (version, works) in
            [("9.6.24", false), ("11.22", false), ("12.0", true), ("18beta1 (Debian)", true)]
        {
            assert_eq!(check_version(version).is_ok(), works, "{version}");
        }
    }

    #[test]
    #[ignore = "needs PostgreSQL: run it under .ci/postgres"]
    fn an_address_that_drops_packets_does_not_block_the_next() {
        let url = std::env::var("BRIMFUL_TEST_POSTGRES_URL").unwrap();
        let url = url.replace("127.0.0.1", "two-addresses.invalid") + "?connect_timeout=2";
        let target = Target::parse_in(&url, Path::new("."), &|_| None).unwrap();
        let (deaf, real) = (IpAddr::from([127, 0, 0, 2]), Ipv4Addr::LOCALHOST.into());

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            // Linux drops the packets that reach a listener whose backlog is full.
            let (socket, address) = (TcpSocket::new_v4().unwrap(), (deaf, target.servers[0].port));
            socket.bind(address.into()).unwrap();
            let _listener = socket.listen(0).unwrap();
            let _backlog = TcpStream::connect(address).await.unwrap();

            let session = dial_with(&target, async |_| Ok(vec![deaf, real])).await.unwrap();
            let row = session.client.query_one("SELECT inet_server_addr()", &[]).await.unwrap();
            assert_eq!(row.get::<_, IpAddr>(0), real);
        });
    }
}
