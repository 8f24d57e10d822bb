//! Settings as a config file would spell them.

use std::collections::BTreeMap;
use std::time::Duration;

use brimful_core::Period;
use serde_json::{Value, json};

use super::keys::pool_keys;
use super::settings::{Growth, LabelSettings, Retry, Settings, StoreJobs};

macro_rules! declare_entries {
    (
        with_defaults { $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $read:ident;)* }
        optional { $($(#[$optional_doc:meta])* $optional:ident: $inner:ty, $read_inner:ident;)* }
    ) => {
        fn listed_entries(settings: &Settings) -> impl Iterator<Item = (&'static str, Value)> {
            [
                $((stringify!($key), settings.$key.show()),)*
                $((stringify!($optional), settings.$optional.show()),)*
            ]
            .into_iter()
        }
    };
}

pool_keys!(declare_entries);

impl Settings {
    /// Each key with its value, as a config would spell them. A key within a table has dots, as in
    /// `labels.reports.weight`, and one that is not set is null.
    ///
    /// ```
    /// let pool = brimful::Pool::builder("example").build()?;
    /// assert!(pool.info().settings.entries().contains(&("keep_alive".into(), "1m".into())));
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn entries(&self) -> Vec<(String, Value)> {
        let threads =
            [("core_threads", self.core_threads.show()), ("max_threads", self.max_threads.show())];
        let name = ("thread_name", json!(self.thread_prefix));
        let all = threads.into_iter().chain(listed_entries(self)).chain([name]);
        all.flat_map(|(key, value)| flatten(key.to_owned(), value)).collect()
    }
}

fn flatten(key: String, value: Value) -> Vec<(String, Value)> {
    let Value::Object(table) = value else { return vec![(key, value)] };
    table.into_iter().flat_map(|(inner, value)| flatten(format!("{key}.{inner}"), value)).collect()
}

trait Show {
    fn show(&self) -> Value;
}

macro_rules! show {
    ($($type:ty: |$it:ident| $json:tt;)*) => {$(
        impl Show for $type {
            fn show(&self) -> Value {
                let $it = self;
                json!($json)
            }
        }
    )*};
}

show! {
    usize: |count| count;
    bool: |flag| flag;
    Duration: |time| (Period(*time).to_string());
    Growth: |growth| (growth.as_str());
    StoreJobs: |jobs| (jobs.as_str());
    Retry: |retry| {
        "attempts": retry.attempts,
        "backoff": retry.backoff.show(),
        "max_backoff": retry.max_backoff.show(),
    };
    LabelSettings: |label| {
        "weight": label.weight,
        "max_running": label.max_running,
        "deadline": label.deadline.show(),
    };
}

impl<T: Show> Show for Option<T> {
    fn show(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::show)
    }
}

impl<T: Show> Show for BTreeMap<String, T> {
    fn show(&self) -> Value {
        self.iter().map(|(name, value)| (name, value.show())).collect()
    }
}
