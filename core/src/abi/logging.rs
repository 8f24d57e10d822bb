//! Sends a plugin file's `log` records, `tracing` events and panic reports to its host.
//!
//! A `cdylib` has its own copy of every global, so without this they would go nowhere.

use std::backtrace::Backtrace;
use std::fmt::{self, Write};

use tracing_core::{Dispatch, Event, Interest, Level, Metadata, field::Field, span};

use super::panics::contain;
use crate::wire::LogSink;

pub(super) extern "C" fn install(sink: LogSink) {
    let _ = contain(|| {
        if log::set_logger(Box::leak(Box::new(Forward(sink)))).is_ok() {
            // Below this level, client libraries log statements with their parameters.
            log::set_max_level(log::LevelFilter::Info);
        }
        let _ = tracing_core::dispatcher::set_global_default(Dispatch::new(Forward(sink)));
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

struct Forward(LogSink);

impl log::Log for Forward {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        (self.0.enabled)(metadata.level() as u8)
    }

    fn log(&self, record: &log::Record<'_>) {
        if log::Log::enabled(self, record.metadata()) {
            let message = record.args().to_string();
            (self.0.write)(record.level() as u8, record.target().into(), message.as_str().into());
        }
    }

    fn flush(&self) {}
}

fn level_of(metadata: &Metadata<'_>) -> Option<u8> {
    match *metadata.level() {
        Level::ERROR => Some(1),
        Level::WARN => Some(2),
        Level::INFO => Some(3),
        _ => None,
    }
}

/// Forwards events; spans stay disabled.
impl tracing_core::Subscriber for Forward {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && level_of(metadata).is_some_and(|level| (self.0.enabled)(level))
    }

    fn event(&self, event: &Event<'_>) {
        let Some(level) = level_of(event.metadata()) else { return };
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?} "),
                name => write!(line, "{name}={value:?} "),
            };
        });
        (self.0.write)(level, event.metadata().target().into(), line.trim_end().into());
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
