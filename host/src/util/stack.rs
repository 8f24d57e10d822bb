//! How much stack is left, for code that runs one task inside another.

use std::cell::Cell;

/// What Rust gives a thread, unless `RUST_MIN_STACK` says otherwise.
const RUST_DEFAULT: usize = 2 << 20;

/// What a pool adds to each stack for its own frames, such as those that start a thread. A debug
/// build can use half of that between two looks at the stack.
pub(crate) const RESERVE: usize = 64 << 10;

thread_local! {
    /// Where this thread's stack begins, and how much of it nesting may use.
    static BOUNDS: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// The size of a thread that is started without one.
pub(crate) fn default_size() -> usize {
    std::env::var("RUST_MIN_STACK").ok().and_then(|size| size.parse().ok()).unwrap_or(RUST_DEFAULT)
}

/// Call at the start of a thread, with how many bytes of its stack nesting may use.
pub(crate) fn note_start(allowed: usize) {
    BOUNDS.set(Some((position(), allowed)));
}

/// Whether there is too little left to start another task. It can be true only on a pool's thread,
/// or under an [`Assumed`].
pub(crate) fn is_low() -> bool {
    BOUNDS.get().is_some_and(|(start, allowed)| start.abs_diff(position()) > allowed)
}

/// On a thread whose stack size is not known, limits nesting to 256 KiB until this is dropped.
pub(crate) struct Assumed(Option<(usize, usize)>);

impl Assumed {
    pub(crate) fn begin() -> Self {
        let known = BOUNDS.get();
        BOUNDS.set(known.or(Some((position(), 4 * RESERVE))));
        Self(known)
    }
}

impl Drop for Assumed {
    fn drop(&mut self) {
        BOUNDS.set(self.0);
    }
}

#[inline(never)]
fn position() -> usize {
    let local = 0u8;
    std::ptr::from_ref(std::hint::black_box(&local)).addr()
}
