//! Carries what a program changed in a config over to the same file, read again.

use super::keys::pool_keys;
use super::{Config, PoolConfig};

/// Gives `$fresh` each field that the program changed, and lists in `$overruled` those that the
/// file has since changed to something else.
macro_rules! carry {
    ($fresh:expr, $read:expr, $edited:expr, $overruled:expr, $prefix:expr; $($field:ident)*) => {$(
        if $edited.$field != $read.$field {
            if $fresh.$field != $read.$field && $fresh.$field != $edited.$field {
                $overruled.push(format!("{}{}", $prefix, stringify!($field)));
            }
            $fresh.$field.clone_from(&$edited.$field);
        }
    )*};
}

macro_rules! declare_carry_pool {
    (
        with_defaults { $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $read:ident;)* }
        optional { $($(#[$optional_doc:meta])* $optional:ident: $inner:ty, $read_inner:ident;)* }
    ) => {
        fn carry_pool(name: &str, fresh: &mut PoolConfig, read: &PoolConfig, edited: &PoolConfig) -> Vec<String> {
            let mut overruled = Vec::new();
            carry!(fresh, read, edited, overruled, format_args!("{name}.");
                core_threads max_threads thread_name policy $($key)* $($optional)*);
            overruled
        }
    };
}

pool_keys!(declare_carry_pool);

impl Config {
    /// Makes the changes that the program made to `edited` after reading it. Returns the keys where
    /// that overrules a later edit of the file.
    pub(crate) fn carry_edits_from(&mut self, edited: &Self) -> Vec<String> {
        let mut overruled = Vec::new();
        let Some(read) = &edited.as_read else { return overruled };
        carry!(self, read, edited, overruled, "";
            plugin_dirs linked_fallback allow_shared_plugin_dirs status_socket);
        self.pools
            .retain(|name, _| edited.pools.contains_key(name) || !read.pools.contains_key(name));
        let blank = PoolConfig::default();
        for (name, pool) in &edited.pools {
            let fresh = match read.pools.get(name) {
                Some(read) => self.pools.get_mut(name).map(|fresh| (fresh, read)),
                None => Some((self.pools.entry(name.clone()).or_default(), &blank)),
            };
            if let Some((fresh, read)) = fresh {
                overruled.extend(carry_pool(name, fresh, read, pool));
            }
        }
        overruled
    }
}
