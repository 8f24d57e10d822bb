//! On a system without Unix sockets, `status_socket` only logs that it does nothing.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::pools::registry::Registry;

const UNIX_ONLY: &str =
    "the status socket needs Unix; here, have the program serve `Pools::status`";

pub(crate) struct Server(PathBuf);

impl Server {
    pub(crate) fn start(path: PathBuf, _: &Arc<Registry>) -> Self {
        tracing::warn!(target: "brimful", "{UNIX_ONLY}");
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

pub(super) fn connect(_: &Path) -> io::Result<io::Empty> {
    Err(io::Error::new(io::ErrorKind::Unsupported, UNIX_ONLY))
}
