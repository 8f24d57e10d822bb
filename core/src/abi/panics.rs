//! Keeps a panic where it happened.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `body`, and turns a panic into its message. Nothing unwinds out of here.
#[inline]
pub fn contain<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(dispose)
}

#[cold]
fn dispose(payload: Box<dyn Any + Send>) -> String {
    let message = match (payload.downcast_ref::<&str>(), payload.downcast_ref::<String>()) {
        (Some(text), _) => (*text).to_owned(),
        (_, Some(text)) => text.clone(),
        _ => "a value that is not text".to_owned(),
    };
    // The payload's own destructor may panic, and so may that panic's, without end.
    let drop_one = |payload, _| catch_unwind(AssertUnwindSafe(|| drop(payload))).err();
    std::mem::forget((0..8).try_fold(payload, drop_one));
    message
}
