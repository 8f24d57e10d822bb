//! Whatever a variable holds, it is one value and never TOML. Any string expands or is an error.

#![no_main]

use std::path::PathBuf;

use brimful::Config;

fn socket_of(text: &str) -> Result<Option<PathBuf>, brimful::ConfigError> {
    let escaped: String = text.chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect();
    let config = Config::from_toml(&format!("status_socket = \"{escaped}\""))?;
    assert!(config.pools.is_empty());
    Ok(config.status_socket)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if text.contains('\0') || text.len() > 50_000 {
        return;
    }
    // SAFETY: no other thread of the fuzzer uses the environment.
    unsafe { std::env::set_var("FUZZED", text) };
    assert_eq!(socket_of("${FUZZED}"), Ok(Some(text.into())));
    assert_eq!(socket_of(&text.replace("${", "$${")), Ok(Some(text.into())));
    if let Err(error) = socket_of(text) {
        assert!(!error.to_string().contains(char::is_control));
    }
});
