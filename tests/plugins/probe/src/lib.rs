//! A policy that does whatever a test tells it to.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful_core::{Overflow, PolicyError, RejectionPolicy, Setup, Verdict, log};

/// Tests make a second build by changing the last letter in a copy of the file.
static BUILD: &str = "probe-build-a";

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Options {
    /// `new`, `decide` or `drop`.
    panic_in: String,
    /// The verdict for each call in turn; the last one repeats.
    verdicts: Vec<String>,
    logs: bool,
}

struct Probe {
    options: Options,
    calls: AtomicU64,
}

impl RejectionPolicy for Probe {
    type Options = Options;

    fn new(options: Options, _: &Setup) -> Result<Self, PolicyError> {
        assert!(options.panic_in != "new", "told to");
        Ok(Self { options, calls: 0.into() })
    }

    fn decide(&self, overflow: &Overflow) -> Verdict {
        assert!(self.options.panic_in != "decide", "told to");
        if self.options.logs {
            log::warn!("through log: {overflow:?}");
            tracing::warn!(capacity = overflow.queue_capacity(), "through tracing");
        }
        let (call, verdicts) = (self.calls.fetch_add(1, Relaxed), &self.options.verdicts);
        match verdicts.get(call as usize).or(verdicts.last()).map(String::as_str) {
            Some("reject") => Verdict::Reject,
            Some("discard") => Verdict::Discard,
            Some("run") => Verdict::RunOnCaller,
            Some("evict") => Verdict::EvictOldest,
            Some("store") => Verdict::Store,
            Some("by-build") if std::hint::black_box(BUILD).ends_with('a') => Verdict::Reject,
            Some("by-build") => Verdict::Discard,
            _ => Verdict::Next,
        }
    }

    fn settings(&self) -> String {
        std::hint::black_box(BUILD).into()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        assert!(self.options.panic_in != "drop", "told to");
    }
}

brimful_core::export_policy!("probe", Probe);
