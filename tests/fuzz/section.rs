//! Any section of any file is a config or an error, whose line is in the file.

#![no_main]

use std::sync::LazyLock;

use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

// The first line is the section's name, and the rest is the file.
libfuzzer_sys::fuzz_target!(|input: &str| {
    let (section, text) = input.split_once('\n').unwrap_or((input, ""));
    std::fs::write(FILE.path(), text).unwrap();
    let loader = brimful::Pools::loader().section(section);
    let errors = [loader.read(FILE.path()).err(), loader.status_socket(FILE.path()).err()];
    for error in errors.iter().flatten().flat_map(|error| error.all()) {
        assert!(!error.to_string().contains(char::is_control));
        assert!(error.line().is_none_or(|line| line <= text.split('\n').count()));
    }
});
