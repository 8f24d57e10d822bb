//! Brings checked bytes into the process. An error completes "The file ...".
//!
//! 1. The bytes are a whole library for this machine, and export a brimful symbol. From there on
//!    they are trusted, as the program's own code is.
//! 2. A library is never unloaded, so whatever it hands out lives for ever.

#![allow(unsafe_code)]

use std::error::Error;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::path::Path;

use abi_stable::library::AbiHeaderRef;
use abi_stable::std_types::RStr;
use brimful_core::abi::client::Plugin;
use brimful_core::abi::panics::contain;
use brimful_core::wire::LogSink;
use libloading::Library;
use tracing::Level;

use super::sys::{self, PrivateCopy};
use crate::util::text::{clipped, printable};

/// An open library that nothing can close (2), and the copy whose path must go on meaning it.
pub(super) struct Loaded {
    library: ManuallyDrop<Library>,
    copy: ManuallyDrop<PrivateCopy>,
}

impl Loaded {
    pub(super) fn is_copy_of(&self, bytes: &[u8]) -> bool {
        self.copy.holds(bytes).unwrap_or(false)
    }
}

pub(super) fn library(bytes: &[u8], policy: &str) -> Result<Loaded, String> {
    let copy = PrivateCopy::of(bytes, policy).map_err(|error| {
        format!("cannot be copied {}", sys::explain(&error, &sys::copy_remedy()))
    })?;
    // SAFETY: opening runs the library's initialisers, which are trusted (1).
    let library = unsafe { open(&copy.path) }.map_err(|error| {
        // The system's loader gives only text, so a second try tells whether the library is at fault.
        if let Err(error) = File::open(&copy.path) {
            return format!("cannot be loaded {}", sys::explain(&error, &sys::copy_remedy()));
        }
        let reason = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        format!("cannot be loaded ({}); rebuild it for this system", clipped(&reason, 300))
    })?;
    Ok(Loaded { library: ManuallyDrop::new(library), copy: ManuallyDrop::new(copy) })
}

/// Opens a library so that a missing symbol is an error now, rather than a crash later.
///
/// # Safety
///
/// The library's initialisers must be sound.
unsafe fn open(path: &Path) -> Result<Library, libloading::Error> {
    #[cfg(unix)]
    {
        use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
        // SAFETY: the caller vouches for the initialisers.
        unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map(Into::into)
    }
    #[cfg(not(unix))]
    // SAFETY: the caller vouches for the initialisers. Windows always binds imports as it loads.
    unsafe {
        Library::new(path)
    }
}

pub(super) fn plugin(Loaded { library, .. }: &Loaded, symbol: &str) -> Result<Plugin, String> {
    let rebuild = "rebuild it against brimful-core 1.x";
    // SAFETY: a symbol of this name is a `LibHeader` (1), which begins with an `AbiHeader`. An
    // `AbiHeaderRef` is a pointer to one, and this one lives for ever (2).
    let header = unsafe { library.get::<AbiHeaderRef>(symbol.as_bytes()) }
        .ok()
        .and_then(|header| header.upgrade().ok())
        .ok_or_else(|| format!("has a header of another ABI; {rebuild}"))?;
    let plugin = Plugin::from_header(header)
        .map_err(|mismatch| format!("is for another ABI: {mismatch}; {rebuild}"))?;
    if !plugin.description().unwinds {
        return Err("is built with `panic = \"abort\"`, so a panic in it would end the program; \
                    rebuild it with `panic = \"unwind\"`"
            .into());
    }
    plugin.install_logging(LogSink { enabled, write });
    Ok(plugin)
}

extern "C" fn enabled(level: u8) -> bool {
    level <= 3
}

extern "C" fn write(level: u8, source: RStr<'_>, message: RStr<'_>) {
    let _ = contain(|| {
        let (source, message) = (source.as_str(), printable(&message));
        match level {
            1 => tracing::event!(target: "brimful::plugin", Level::ERROR, source, "{message}"),
            2 => tracing::event!(target: "brimful::plugin", Level::WARN, source, "{message}"),
            _ => tracing::event!(target: "brimful::plugin", Level::INFO, source, "{message}"),
        }
    });
}
