//! The macro that makes a crate a plugin, and the symbol that it exports.

#![allow(unsafe_code)]

use std::fmt;

use abi_stable::library::CheckTypeLayout;
pub use abi_stable::library::LibHeader;
use abi_stable::marker_type::ErasedPrefix;
use abi_stable::prefix_type::{PrefixRef, PrefixRefTrait, PrefixTypeTrait};
use abi_stable::std_types::{ROk, RResult, RString};

use super::message::{Description, encode};
use super::{logging, shim};
use crate::RejectionPolicy;
use crate::wire::{Module, ModuleRef};

/// How the symbol of a plugin of any ABI starts. There follow the ABI's number, the policy's name
/// and its crate's major and minor version, with a dot between each.
pub const SYMBOL_PREFIX: &str = "brimful_policy_abi.";

/// The ABI that this crate speaks, as the symbol spells it.
pub const ABI: &str = "1";

/// Exports a [`RejectionPolicy`] under a name of lowercase letters, digits and hyphens.
///
/// Call it once, at the root of a crate whose library is called `brimful_policy_NAME`. The crate's
/// version and description are what `brimful policies` shows. It also defines `pub const POLICY`, a
/// [`LinkedPolicy`](crate::LinkedPolicy) for tests and for programs that link the crate in.
#[macro_export]
macro_rules! export_policy {
    ($name:literal, $policy:ty $(,)?) => {
        /// This crate's policy, for tests and for programs that link it in.
        pub const POLICY: $crate::LinkedPolicy = {
            struct Exported;

            impl $crate::abi::export::Export for Exported {
                type Policy = $policy;
                const NAME: &str = $name;
                const VERSION: &str = env!("CARGO_PKG_VERSION");
                const DESCRIPTION: &str = env!("CARGO_PKG_DESCRIPTION");
                const UNWINDS: bool = cfg!(panic = "unwind");
            }

            // The name and version keep the symbol unique among the policies of one program.
            #[unsafe(export_name = concat!(
                        "brimful_policy_abi.1.", $name,
                        ".", env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"),
                    ))]
            static HEADER: $crate::abi::export::LibHeader =
                $crate::abi::export::header::<Exported>();

            $crate::abi::export::link($name, &HEADER)
        };
    };
}

/// A policy crate that is linked into the program: the `POLICY` that [`export_policy!`] defines.
#[derive(Clone, Copy)]
pub struct LinkedPolicy {
    name: &'static str,
    pub(super) header: &'static LibHeader,
}

impl LinkedPolicy {
    /// The name that configs select the policy by.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

impl fmt::Debug for LinkedPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LinkedPolicy").field(&self.name).finish()
    }
}

/// The facts that only the plugin's own crate knows.
pub trait Export {
    /// The exported type.
    type Policy: RejectionPolicy;
    /// The policy's name.
    const NAME: &str;
    /// The crate's version.
    const VERSION: &str;
    /// The crate's description.
    const DESCRIPTION: &str;
    /// Whether the crate is built with `panic = "unwind"`.
    const UNWINDS: bool;
}

/// Pairs a header with its name. A bad name fails the plugin's build.
pub const fn link(name: &'static str, header: &'static LibHeader) -> LinkedPolicy {
    let mut rest = name.as_bytes();
    assert!(matches!(rest, [b'a'..=b'z', ..]), "a policy's name starts with a lowercase letter");
    while let [first, tail @ ..] = rest {
        assert!(
            matches!((*first, tail), (b'a'..=b'z' | b'0'..=b'9', _) | (b'-', [b'a'..=b'z' | b'0'..=b'9', ..])),
            "a policy's name is words of lowercase letters and digits, joined by hyphens"
        );
        rest = tail;
    }
    LinkedPolicy { name, header }
}

/// The value of the exported symbol.
pub const fn header<E: Export>() -> LibHeader {
    // SAFETY: `from_constructor::<M>` needs a constructor that returns an erased `M`, and
    // `construct` erases a `ModuleRef`.
    unsafe { LibHeader::from_constructor::<ModuleRef>(construct::<E>, CheckTypeLayout::Yes) }
}

extern "C" fn construct<E: Export>()
-> RResult<PrefixRef<ErasedPrefix>, abi_stable::library::RootModuleError> {
    let module: ModuleRef = Module {
        describe: describe::<E>,
        create: shim::create::<E::Policy>,
        install_logging: logging::install,
    }
    .leak_into_prefix();
    // SAFETY: nothing reads through the erased type. `LibHeader` casts it back to `ModuleRef`, the
    // type that `header` names, once it has checked the layout.
    ROk(unsafe { module.to_prefix_ref().cast() })
}

extern "C" fn describe<E: Export>() -> RString {
    encode(&Description {
        name: E::NAME.into(),
        version: E::VERSION.into(),
        description: E::DESCRIPTION.into(),
        unwinds: E::UNWINDS,
        is_final: E::Policy::FINAL,
        storage: E::Policy::STORAGE,
    })
    .into()
}
