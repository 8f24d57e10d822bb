//! Asks a running program for its status.

use std::io::{self, Read};
use std::path::Path;

use super::report::Status;
use super::socket;

/// Enough for the largest config: 1,024 pools with 256 labels each.
const LARGEST_REPORT: u64 = 256 << 20;

impl Status {
    /// Asks the program that answers on this Unix socket.
    ///
    /// ```no_run
    /// let socket = brimful::Pools::loader().status_socket("brimful.toml")?;
    /// let status = brimful::Status::fetch(socket)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If nothing listens there, the socket is another user's, the program is silent for five
    /// seconds, or what it sends is not a status.
    pub fn fetch(socket: impl AsRef<Path>) -> io::Result<Self> {
        Self::from_reader(socket::connect(socket.as_ref())?)
    }

    /// Reads the JSON that a status socket sends.
    ///
    /// # Errors
    ///
    /// If reading fails, or gives anything else or more than 256 MiB.
    pub fn from_reader(reader: impl Read) -> io::Result<Self> {
        let status: Self =
            serde_json::from_reader(io::BufReader::new(reader.take(LARGEST_REPORT)))?;
        if status.pools.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the answer names no pool"));
        }
        Ok(status)
    }
}
