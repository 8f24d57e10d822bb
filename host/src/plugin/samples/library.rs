//! The smallest library that exports a plugin's symbol. `.ci/cross` shows how it is linked.

#![no_std]

#[unsafe(export_name = "brimful_policy_abi.1.caller-runs.0.1")]
static HEADER: [u8; 8] = [1; 8];

#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
