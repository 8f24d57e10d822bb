//! Sends a plugin file's `log` records, `tracing` events and panic reports to its host.
//!
//! A `cdylib` has its own copy of every global, so without this they would go nowhere.

#[cfg(feature = "logging")]
mod forward;

use std::backtrace::Backtrace;

use super::panics::contain;
use crate::wire::LogSink;

pub(super) extern "C" fn install(sink: LogSink) {
    let _ = contain(|| {
        #[cfg(feature = "logging")]
        forward::install(sink);
        std::panic::set_hook(Box::new(move |panic| {
            (sink.write)(1, "panic".into(), panic.to_string().as_str().into());
            report_backtrace(sink);
        }));
    });
}

/// Sends the stack if `RUST_BACKTRACE` asks for it, a line at a time, since hosts escape line breaks.
fn report_backtrace(sink: LogSink) {
    // `Backtrace::capture` would let `RUST_LIB_BACKTRACE` decide, which is not meant for panics.
    let backtrace = match std::env::var_os("RUST_BACKTRACE") {
        Some(style) if style == "full" => format!("{:#}", Backtrace::force_capture()),
        Some(style) if style != "0" => Backtrace::force_capture().to_string(),
        _ => return,
    };
    backtrace.lines().for_each(|line| (sink.write)(1, "backtrace".into(), line.into()));
}
