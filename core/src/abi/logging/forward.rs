//! The `log` logger and the `tracing` subscriber of a plugin file.

use std::fmt::{self, Write};

use tracing_core::{Dispatch, Event, Interest, Level, Metadata, field::Field, span};

use crate::wire::LogSink;

pub(super) fn install(sink: LogSink) {
    if log::set_logger(Box::leak(Box::new(Forward(sink)))).is_ok() {
        // Below this level, client libraries log statements with their parameters.
        log::set_max_level(log::LevelFilter::Info);
    }
    let _ = tracing_core::dispatcher::set_global_default(Dispatch::new(Forward(sink)));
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
