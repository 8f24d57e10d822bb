//! Any text is a config or an error, and the error is safe to print.

#![no_main]

use brimful::{Config, Pools};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let checked = Config::from_toml(text).and_then(|mut config| {
        // The fuzzer must not wander through this machine's folders.
        config.plugin_dirs.clear();
        Pools::loader().check(&config)
    });
    match checked {
        Ok(pools) => assert!(
            pools.iter().all(|pool| pool.settings.core_threads <= pool.settings.max_threads)
        ),
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
