//! Reads a plugin file and decides whether it may be loaded.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Mutex;

use brimful_core::abi::client::Plugin;
use brimful_core::abi::export::{ABI, SYMBOL_PREFIX};

use super::code::{Code, Origin};
use super::exports::{Platform, exported_symbols};
use super::open::{self, Loaded};
use super::sys;
use crate::error::ConfigError;
use crate::util::poison::lock;
use crate::util::text::clipped;

const LARGEST_FILE: u64 = 1 << 30;
const SHARED: &str = "may be written by anyone, who could then run code in this program; \
    run `chmod o-w` on it, or set `allow_shared_plugin_dirs = true`";

fn fault(path: &Path, problem: &str) -> ConfigError {
    ConfigError::new(format!("{} {problem}", path.display()))
}

pub(super) fn check_dir(dir: &Path, allow_shared: bool) -> Result<(), ConfigError> {
    match fs::read_dir(dir).and_then(|_| fs::metadata(dir)) {
        Err(error) => {
            let cause = sys::explain(&error, "create it or correct the path");
            Err(fault(dir, &format!("is not a folder that can be read {cause}")))
        }
        Ok(folder) if sys::is_shared(&folder) && !allow_shared => Err(fault(dir, SHARED)),
        Ok(_) => Ok(()),
    }
}

/// Whether anything has this path, even a broken link.
pub(super) fn is_there(path: &Path) -> bool {
    !fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// A library that has been opened, and what came of it.
struct Opened {
    name: String,
    library: Loaded,
    plugin: Result<Plugin, String>,
}

pub(super) fn load(path: &Path, name: &str, allow_shared: bool) -> Result<Code, ConfigError> {
    /// Nothing is ever unloaded, so the same bytes are opened once, whatever came of it.
    static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

    let bytes = read(path, allow_shared)?;
    let unusable = |problem: String| fault(path, &problem);
    let mut opened = lock(&OPENED);
    let known = opened.iter().position(|old| old.name == name && old.library.is_copy_of(&bytes));
    let build = known.unwrap_or(opened.len());
    if known.is_none() {
        let symbol = entry_symbol(&bytes, name).map_err(unusable)?;
        let library = open::library(&bytes, name).map_err(unusable)?;
        let plugin = open::plugin(&library, &symbol);
        opened.push(Opened { name: name.to_owned(), library, plugin });
    }
    let plugin = opened[build].plugin.clone().map_err(unusable)?;
    Ok(Code { plugin, origin: Origin::File(path.to_owned()), build: Some(build) })
}

fn read(path: &Path, allow_shared: bool) -> Result<Vec<u8>, ConfigError> {
    let unreadable = |error: io::Error| {
        fault(path, &format!("cannot be read {}", sys::explain(&error, "repair or remove it")))
    };
    // Through a link, it is the folder at the far end that decides who can replace the file.
    let target = fs::canonicalize(path).map_err(unreadable)?;
    target.parent().map_or(Ok(()), |folder| check_dir(folder, allow_shared))?;
    let file = fs::metadata(&target).map_err(unreadable)?;
    if !file.is_file() || file.len() > LARGEST_FILE {
        return Err(fault(path, "is not a plain file of up to 1 GiB; replace it with the plugin"));
    }
    if sys::is_shared(&file) && !allow_shared {
        return Err(fault(path, SHARED));
    }
    let mut bytes = Vec::with_capacity(file.len() as usize);
    File::open(&target)
        .and_then(|f| f.take(LARGEST_FILE).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    Ok(bytes)
}

/// Finds the policy's symbol without running any of the file. An error completes "The file ...".
fn entry_symbol(bytes: &[u8], name: &str) -> Result<String, String> {
    let mut problem =
        "is not a brimful plugin; build it with `brimful_core::export_policy!`".into();
    for symbol in exported_symbols(bytes, Platform::THIS)? {
        let mut parts = symbol.strip_prefix(SYMBOL_PREFIX).into_iter().flat_map(|s| s.split('.'));
        problem = match (parts.next(), parts.next()) {
            (Some(ABI), Some(policy)) if policy == name => return Ok(symbol.clone()),
            (Some(ABI), Some(other)) => format!(
                "holds the policy `{}`, not `{name}`; name the file after its policy",
                clipped(other, 100)
            ),
            (Some(abi), _) => format!(
                "is built for plugin ABI {}, and this host has ABI {ABI}; \
                 rebuild it against brimful-core {ABI}.x",
                clipped(abi, 10)
            ),
            _ => continue,
        };
    }
    Err(problem)
}
