//! Brings checked bytes into the process. An error completes "The file ...".
//!
//! 1. The bytes are a whole library for this machine, and export a brimful symbol. From there on
//!    they are trusted, as the program's own code is.
//! 2. A library is never unloaded, so whatever it hands out lives for ever.

#![allow(unsafe_code)]

use std::error::Error;
use std::mem::ManuallyDrop;

use abi_stable::library::AbiHeaderRef;
use abi_stable::std_types::RStr;
use brimful_core::abi::client::Plugin;
use brimful_core::abi::panics::contain;
use brimful_core::wire::LogSink;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use tracing::Level;

use super::linux;
use crate::util::text::{clipped, printable};

/// An open library that nothing can close (2).
pub(super) struct Loaded(ManuallyDrop<Library>);

pub(super) fn library(bytes: &[u8], policy: &str) -> Result<Loaded, String> {
    let (copy, path) = linux::private_copy(bytes, policy)
        .map_err(|error| format!("cannot be copied into memory ({error}); check the limits"))?;
    // SAFETY: opening runs the library's initialisers, which are trusted (1). With `RTLD_NOW`, a
    // missing symbol is an error here rather than a crash later.
    let library =
        unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
            let reason = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            format!("cannot be loaded ({}); rebuild it for this system", clipped(&reason, 300))
        })?;
    // Its path must never come to mean another file.
    std::mem::forget(copy);
    Ok(Loaded(ManuallyDrop::new(library)))
}

pub(super) fn plugin(Loaded(library): Loaded, symbol: &str) -> Result<Plugin, String> {
    let rebuild = "rebuild it against brimful-core 1.x";
    // SAFETY: a symbol of this name is a `LibHeader` (1), which begins with an `AbiHeader`. An
    // `AbiHeaderRef` is a pointer to one, and this one lives for ever (2).
    let header = unsafe { library.get::<AbiHeaderRef>(symbol) }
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
