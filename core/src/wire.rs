//! The binary layout of ABI 1. **Frozen.**
//!
//! The layout check refuses a plugin after any added or renamed field, method or variant, and after
//! a change of this crate's major version. So the layout grows in three ways only: a new verdict
//! code, a reserved word put to use, or a new message.

// `abi_stable`'s macros expand to unsafe impls, inside functions, with no docs.
#![allow(unsafe_code, non_local_definitions, missing_docs, missing_debug_implementations)]

use abi_stable::library::RootModule;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{RBox, ROption, RResult, RStr, RString};
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings, sabi_trait};

#[repr(C)]
#[derive(Clone, Copy, Default, StableAbi)]
pub struct WireOverflow<'a> {
    pub pool: RStr<'a>,
    pub label: ROption<RStr<'a>>,
    pub job_kind: ROption<RStr<'a>>,
    pub core_threads: usize,
    pub max_threads: usize,
    pub queue_capacity: usize,
    pub threads: usize,
    pub queued: usize,
    pub waiters: usize,
    pub caller: u64,
    /// The first is zero, or the address of an extension. The rest are zero until a later 1.x gives
    /// them a meaning.
    pub reserved: [u64; 4],
}

#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct WireVerdict {
    pub code: u64,
    pub argument: u64,
}

/// The values of [`WireVerdict::code`].
pub mod code {
    pub const NEXT: u64 = 0;
    pub const REJECT: u64 = 1;
    pub const DISCARD: u64 = 2;
    pub const RUN_ON_CALLER: u64 = 3;
    pub const EVICT_OLDEST: u64 = 4;
    /// The argument is in nanoseconds; `u64::MAX` is no limit.
    pub const WAIT: u64 = 5;
    pub const STORE: u64 = 6;
    pub const FORWARD: u64 = 7;
    pub const PANICKED: u64 = u64::MAX;
}

#[sabi_trait]
pub trait WirePolicy: Send + Sync {
    fn decide(&self, overflow: &WireOverflow<'_>) -> WireVerdict;

    /// Answers a JSON request with JSON.
    fn call(&self, request: RStr<'_>) -> RString;

    /// Drops the author's values, where a panic can still be caught.
    #[sabi(last_prefix_field)]
    fn close(&mut self);
}

pub type PolicyBox = WirePolicy_TO<'static, RBox<()>>;

/// Takes a plugin's log lines. Levels run from 1 (error) to 5 (trace).
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct LogSink {
    pub enabled: extern "C" fn(level: u8) -> bool,
    pub write: extern "C" fn(level: u8, source: RStr<'_>, message: RStr<'_>),
}

/// What a plugin exports.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef)))]
pub struct Module {
    /// Gives a JSON `Description`.
    pub describe: extern "C" fn() -> RString,
    /// Takes a JSON `Creation`; the error is a JSON `PolicyError`.
    pub create: extern "C" fn(creation: RStr<'_>) -> RResult<PolicyBox, RString>,
    /// Called once on a plugin file, and never on a linked copy, which shares its host's loggers.
    #[sabi(last_prefix_field)]
    pub install_logging: extern "C" fn(sink: LogSink),
}

impl RootModule for ModuleRef {
    declare_root_module_statics! {ModuleRef}
    const BASE_NAME: &'static str = "brimful_policy";
    const NAME: &'static str = "brimful_policy";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}
