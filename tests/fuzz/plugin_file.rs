//! Any bytes pass the file check or fail it with a reason. Nothing is loaded.

#![no_main]

#[allow(dead_code)]
#[path = "../../host/src/loader/linux.rs"]
mod linux;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(problem) = linux::exported_symbols(bytes) {
        assert!(problem.starts_with("is ") && problem.len() < 200);
    }
});
