//! What a reload changes.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::loader::Plans;
use crate::config::Config;
use crate::plugin::Link;
use crate::pool::plan::Plan;
use crate::util::text::printable;

const NOT_SET: &str = "none";

/// One difference between two configs, shown as `db.max_threads 16 -> 4`. From
/// [`Loader::check_reload`](crate::Loader::check_reload), which has an example.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ConfigChange {
    /// A pool and its key, a top-level key, or the name of a new pool.
    pub key: String,
    /// The value before, or `none`.
    pub old: String,
    /// The value after, or `none`.
    pub new: String,
}

impl fmt::Display for ConfigChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&format!("{} {} -> {}", self.key, self.old, self.new)))
    }
}

pub(super) fn between(
    old: &Config,
    running: &Plans,
    new: &Config,
    plans: &[Plan],
) -> Vec<ConfigChange> {
    let mut changes = differences("", top_entries(old), top_entries(new));
    for plan in plans {
        let name = plan.name();
        match running.get(name) {
            Some(old) => changes.extend(differences(
                &format!("{name}."),
                pool_entries(old, old),
                pool_entries(plan, old),
            )),
            None => changes.push(ConfigChange {
                key: name.into(),
                old: NOT_SET.into(),
                new: "a new pool".into(),
            }),
        }
    }
    changes
}

type Entries = BTreeMap<String, String>;

fn differences(prefix: &str, old: Entries, new: Entries) -> Vec<ConfigChange> {
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    let value =
        |entries: &Entries, key| entries.get(key).map_or(NOT_SET, String::as_str).to_owned();
    (new.keys().chain(removed))
        .map(|key| ConfigChange {
            key: format!("{prefix}{key}"),
            old: value(&old, key),
            new: value(&new, key),
        })
        .filter(|change| change.old != change.new)
        .collect()
}

fn top_entries(config: &Config) -> Entries {
    let socket = config.status_socket.as_ref().map(|path| path.display().to_string());
    let entries = [
        ("plugin_dirs", format!("{:?}", config.plugin_dirs)),
        ("linked_fallback", config.linked_fallback.to_string()),
        ("allow_shared_plugin_dirs", config.allow_shared_plugin_dirs.to_string()),
        ("status_socket", socket.unwrap_or_else(|| NOT_SET.into())),
    ];
    entries.map(|(key, value)| (key.to_owned(), value)).into()
}

fn pool_entries(plan: &Plan, old: &Plan) -> Entries {
    let settings = plan.settings.entries().into_iter().filter_map(|(key, value)| match value {
        Value::Null => None,
        Value::String(text) => Some((key, text)),
        other => Some((key, other.to_string())),
    });
    let chain: Vec<_> = plan.chain.links.iter().map(|link| describe(link, old)).collect();
    settings.chain([("policy".into(), chain.join(" + "))]).collect()
}

/// A policy with the options that it shows. It is marked if it differs from its like in `old` in a
/// way that those do not show.
fn describe(link: &Link, old: &Plan) -> String {
    let (name, options) = (&link.info.name, &link.info.settings);
    let alike: Vec<_> = (old.chain.links.iter())
        .filter(|old| old.info.name == *name && old.info.settings == *options)
        .collect();
    let mark = match alike.first() {
        Some(_) if alike.iter().all(|old| old.options != link.options) => " with other options",
        Some(old) if !old.has_the_code_of(link) => " from a new file",
        _ => "",
    };
    if options.is_empty() { format!("{name}{mark}") } else { format!("{name} ({options}){mark}") }
}
