//! What an overflow has gained since 1.0, carried behind the first reserved word.
//!
//! The word is zero, from a host that has no extension, or else the address of one. These rules
//! hold for every 1.x host:
//!
//! 1. The extension, and the text that it points to, live until `decide` returns.
//! 2. It begins with its own size in bytes. Later versions only add fields to its end, so a plugin
//!    may read the fields that it knows if the size covers them.

#![allow(unsafe_code)]

use std::time::Duration;

use abi_stable::std_types::{ROption, RStr};

use crate::overflow::Details;
use crate::wire::WireOverflow;
use crate::{Overflow, Reason};

/// Times are in nanoseconds. **Fields may only be added, at the end.**
#[repr(C)]
#[derive(Clone, Copy)]
struct Extension<'a> {
    size: u64,
    reason: u64,
    expected_wait: u64,
    time_left: ROption<u64>,
    tenant: ROption<RStr<'a>>,
}

/// For the host: lends the overflow in the form that crosses the boundary.
#[inline]
pub(super) fn send<T>(overflow: &Overflow<'_>, decide: impl FnOnce(&WireOverflow<'_>) -> T) -> T {
    let Details { reason, tenant, expected_wait, time_left } = overflow.details;
    let nanos = |time: Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
    let extension = Extension {
        size: size_of::<Extension<'_>>() as u64,
        reason: match reason {
            Reason::Full => 0,
            Reason::OverShare => 1,
            Reason::TooLate => 2,
        },
        expected_wait: nanos(expected_wait),
        time_left: time_left.map(nanos).into(),
        tenant: tenant.map(RStr::from).into(),
    };
    let address = std::ptr::from_ref(&extension).expose_provenance() as u64;
    decide(&WireOverflow { reserved: [address, 0, 0, 0], ..overflow.wire })
}

/// For the plugin: reads the overflow that `decide` was given.
#[inline]
pub(super) fn receive<'a>(wire: &'a WireOverflow<'a>) -> Overflow<'a> {
    let extension = std::ptr::with_exposed_provenance::<Extension<'a>>(wire.reserved[0] as usize);
    // SAFETY: an address that is not zero is that of a live extension (1), whose first field is
    // its size (2).
    let size = unsafe { extension.cast::<u64>().as_ref() }.map_or(0, |size| *size);
    if size < size_of::<Extension<'_>>() as u64 {
        return Overflow { wire: *wire, details: Details::default() };
    }
    // SAFETY: the size covers every field that this version knows (2). The tenant's text is
    // borrowed for no longer than `wire` is, and so not past the end of `decide` (1).
    let extension = unsafe { *extension };
    let details = Details {
        reason: match extension.reason {
            1 => Reason::OverShare,
            2 => Reason::TooLate,
            _ => Reason::Full,
        },
        tenant: extension.tenant.into_option().map(|tenant| tenant.as_str()),
        expected_wait: Duration::from_nanos(extension.expected_wait),
        time_left: extension.time_left.into_option().map(Duration::from_nanos),
    };
    Overflow { wire: *wire, details }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The loader's layout check does not reach this struct, since it crosses as an address.
    #[test]
    #[cfg(target_pointer_width = "64")]
    fn the_fields_of_1_1_are_where_its_plugins_read_them() {
        use std::mem::offset_of;

        assert_eq!(offset_of!(Extension<'static>, size), 0);
        assert_eq!(offset_of!(Extension<'static>, reason), 8);
        assert_eq!(offset_of!(Extension<'static>, expected_wait), 16);
        assert_eq!(offset_of!(Extension<'static>, time_left), 24);
        assert_eq!(offset_of!(Extension<'static>, tenant), 40);
        // A new field changes this line alone, and `receive` must then still accept a size of 64.
        assert_eq!(size_of::<Extension<'static>>(), 64);
    }

    #[test]
    fn every_detail_crosses() {
        let sent = Overflow::new("orders")
            .with_reason(Reason::TooLate)
            .with_tenant("acme")
            .with_expected_wait(Duration::from_millis(70))
            .with_time_left(Duration::from_millis(50));
        send(&sent, |wire| assert_eq!(receive(wire).details, sent.details));
    }

    #[test]
    fn a_host_with_no_extension_gives_a_plain_overflow() {
        assert_eq!(receive(&Overflow::new("orders").wire).details, Details::default());
    }
}
