//! Whatever comes from a status socket is a status or an error, and a status can be sent on.

#![no_main]

use brimful::Status;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(status) = Status::from_reader(bytes) {
        let sent = serde_json::to_vec(&status).unwrap();
        assert_eq!(Status::from_reader(&sent[..]).unwrap(), status);
    }
});
