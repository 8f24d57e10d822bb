//! Any bytes pass each of the three file checks or fail it with a reason. Nothing is loaded.
//!
//! `host/src/plugin/samples` and any `.so` make a starting corpus.

#![no_main]

#[allow(dead_code)]
#[path = "../../host/src/plugin/exports.rs"]
mod exports;

use exports::{Format, Platform, exported_symbols};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for format in [Format::Elf, Format::MachO, Format::Pe] {
        for architecture in ["x86_64", "aarch64"] {
            if let Err(problem) = exported_symbols(bytes, Platform { format, architecture }) {
                assert!(problem.starts_with("is ") && problem.len() < 200, "{problem}");
            }
        }
    }
});
