//! A plugin as brimful-core 1.0.0 made them, with its messages spelt out. Never edit this file.
//!
//! Its verdict's code is the length of the label, and it has an allocator that no host shares.

#![allow(dead_code, non_local_definitions)]

mod wire;

use std::alloc::{GlobalAlloc, Layout, System};

use abi_stable::library::{CheckTypeLayout, LibHeader, RootModuleError};
use abi_stable::marker_type::ErasedPrefix;
use abi_stable::prefix_type::{PrefixRef, PrefixRefTrait, PrefixTypeTrait};
use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{ROk, RResult, RStr, RString};
use wire::{LogSink, Module, ModuleRef, PolicyBox, WireOverflow, WirePolicy, WireVerdict};

struct Frozen;

impl WirePolicy for Frozen {
    fn decide(&self, overflow: &WireOverflow<'_>) -> WireVerdict {
        let code = overflow.label.into_option().map_or(0, |label| label.len() as u64);
        WireVerdict { code, argument: 1_000_000 }
    }

    fn call(&self, request: RStr<'_>) -> RString {
        let is = |start: &str| request.starts_with(start);
        RString::from(if is(r#""settings""#) {
            r#"{"Ok":"frozen at 1.0"}"#
        } else if is(r#"{"open":"pool"}"#) || is(r#""close""#) {
            r#"{"Ok":null}"#
        } else if is(r#"{"store":{"#) && request.contains(r#""operation":{"exchange":{"#) {
            r#"{"Ok":{"lost":[],"refused":[],"claimed":[]}}"#
        } else {
            r#"{"Err":{"kind":"unsupported","message":"this request"}}"#
        })
    }

    fn close(&mut self) {}
}

extern "C" fn describe() -> RString {
    r#"{"name":"frozen","version":"1.0.0","description":"","unwinds":true,"is_final":false,"storage":"saves"}"#.into()
}

extern "C" fn create(creation: RStr<'_>) -> RResult<PolicyBox, RString> {
    let keys = ["options", "setup", "pool", "core_threads", "max_threads", "queue_capacity", "base_dir"];
    if keys.iter().all(|key| creation.contains(&format!("\"{key}\":"))) && !creation.contains("bad") {
        ROk(PolicyBox::from_value(Frozen, TD_Opaque))
    } else {
        RResult::RErr(r#"{"key":"bad","message":"as 1.0 said it"}"#.into())
    }
}

extern "C" fn install_logging(sink: LogSink) {
    if (sink.enabled)(3) {
        (sink.write)(3, "frozen".into(), "loaded".into());
    }
}

extern "C" fn construct() -> RResult<PrefixRef<ErasedPrefix>, RootModuleError> {
    let module: ModuleRef = Module { describe, create, install_logging }.leak_into_prefix();
    // SAFETY: the header casts it back to `ModuleRef`.
    ROk(unsafe { module.to_prefix_ref().cast() })
}

#[unsafe(export_name = "brimful_policy_abi.1.frozen.1.0")]
// SAFETY: `construct` erases a `ModuleRef`.
static HEADER: LibHeader = unsafe { LibHeader::from_constructor::<ModuleRef>(construct, CheckTypeLayout::Yes) };

/// Hands out pointers that the system's `free` would crash on.
struct Offset;

#[global_allocator]
static ALLOCATOR: Offset = Offset;

fn padded(layout: Layout) -> (Layout, usize) {
    Layout::new::<[u8; 24]>().extend(layout).unwrap()
}

// SAFETY: each block is the tail of a larger one from `System`, with the alignment asked for.
unsafe impl GlobalAlloc for Offset {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (whole, offset) = padded(layout);
        // SAFETY: `whole` is not empty.
        let block = unsafe { System.alloc_zeroed(whole) };
        if block.is_null() { block } else { block.wrapping_add(offset) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (whole, offset) = padded(layout);
        // SAFETY: this undoes `alloc`.
        unsafe { System.dealloc(block.sub(offset), whole) }
    }
}
