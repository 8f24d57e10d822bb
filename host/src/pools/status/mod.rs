//! What an operator sees of a running program: the report, how it is gathered, and its socket.

mod client;
mod gather;
pub(super) mod report;
#[cfg_attr(not(unix), path = "no_socket.rs")]
mod socket;

use std::path::PathBuf;

pub(super) use gather::gather;
pub(super) use socket::Server;

use crate::config::Config;
use crate::error::ConfigError;

/// macOS allows 103 bytes, and the socket is first made under a name that is 6 bytes longer.
const LONGEST_PATH: usize = 97;

/// Where a config's status socket is, if it has one.
pub(super) fn socket_path(config: &Config) -> Result<Option<PathBuf>, ConfigError> {
    let Some(typed) = &config.status_socket else { return Ok(None) };
    let path = config.base_dir().join(typed);
    if typed.file_name().is_none() || path.as_os_str().len() > LONGEST_PATH {
        return Err(ConfigError::at(
            "status_socket",
            "this must name a file whose whole path has at most 97 bytes, such as \"/run/shop/brimful.sock\"",
        ));
    }
    Ok(Some(path.components().collect()))
}
