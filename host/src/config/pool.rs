//! One pool as it is asked for, and how that becomes its settings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::keys::pool_keys;
use super::limits::{self, MOST_THREADS};
use super::policy::PolicyConfig;
use super::settings::{Growth, LabelSettings, Retry, Settings, StoreJobs};
use super::value::cores;
use crate::error::ConfigError;

macro_rules! declare_pool_config {
    (
        with_defaults { $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $read:ident;)* }
        optional { $($(#[$optional_doc:meta])* $optional:ident: $inner:ty, $read_inner:ident;)* }
    ) => {
        /// One `[pools.NAME]` table.
        ///
        /// ```
        /// let mut config = brimful::Config::default();
        /// let orders = config.pools.entry("orders".into()).or_default();
        /// orders.max_threads = Some(4);
        /// orders.policy = vec!["caller-runs".into()];
        /// let pools = brimful::Pools::loader().start(&config)?;
        /// # Ok::<(), brimful::Error>(())
        /// ```
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct PoolConfig {
            /// How many threads start before anything is queued; may be 0. By default the number of
            /// cores, or `max_threads` if that is less.
            pub core_threads: Option<usize>,
            /// The most threads, from 1 to 32,768. By default `core_threads`, and at least 1.
            pub max_threads: Option<usize>,
            /// `orders` and `orders-` both give `orders-1`, `orders-2`. By default the pool's name.
            pub thread_name: Option<String>,
            /// Who decides about a task that does not fit: up to 32 policies, in order. By default
            /// `abort`.
            pub policy: Vec<PolicyConfig>,
            $($(#[$doc])* pub $key: $type,)*
            $($(#[$optional_doc])* pub $optional: Option<$inner>,)*
        }

        impl Default for PoolConfig {
            fn default() -> Self {
                let defaults = Settings::new(0, 0, String::new());
                Self {
                    core_threads: None,
                    max_threads: None,
                    thread_name: None,
                    policy: vec!["abort".into()],
                    $($key: defaults.$key,)*
                    $($optional: defaults.$optional,)*
                }
            }
        }

        impl PoolConfig {
            fn copy_listed_keys(&self, settings: &mut Settings) {
                $(settings.$key.clone_from(&self.$key);)*
                $(settings.$optional = self.$optional;)*
            }
        }
    };
}

pool_keys!(declare_pool_config);

impl PoolConfig {
    /// Fills in the defaults and checks the limits. An error's key is within the pool's table.
    pub(crate) fn settings(&self, name: &str) -> Result<Settings, ConfigError> {
        let core_threads = (self.core_threads)
            .unwrap_or_else(|| cores().min(self.max_threads.unwrap_or(MOST_THREADS)));
        let max_threads = self.max_threads.unwrap_or(core_threads.max(1));
        let mut thread_prefix = self.thread_name.as_deref().unwrap_or(name).to_owned();
        if thread_prefix.ends_with(char::is_alphanumeric) {
            thread_prefix.push('-');
        }
        let mut settings = Settings::new(core_threads, max_threads, thread_prefix);
        self.copy_listed_keys(&mut settings);
        limits::check(name, self, &settings).map(|()| settings)
    }
}
