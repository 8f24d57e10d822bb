//! Asks for memory before it is needed.
//!
//! A cache line that another core wrote last takes up to 130 ns to arrive, and the next atomic
//! operation waits for it. Lines that are asked for early travel side by side.

#![allow(unsafe_code)]

const LINE: usize = 64;

/// Starts to bring `bytes` bytes to this core, to be written. Any address will do: it is a hint.
#[inline(always)]
pub(crate) fn prefetch(address: usize, bytes: usize) {
    for line in 0..bytes.div_ceil(LINE) {
        prefetch_line(address.wrapping_add(line * LINE));
    }
}

#[cfg(all(target_arch = "x86_64", not(miri)))]
#[inline(always)]
fn prefetch_line(address: usize) {
    // SAFETY: `prefetchw` changes no register, flag or memory, and faults at no address. The
    // intrinsic would do, but it gives a prefetch for reading unless the whole build opts in.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
}

#[cfg(not(all(target_arch = "x86_64", not(miri))))]
fn prefetch_line(_: usize) {}
