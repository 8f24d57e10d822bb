//! Single values, read as people type them. A number or a flag may be in quotes.

use std::time::Duration;

use brimful_core::Period;
use heck::ToKebabCase;
use serde_json::{Map, Value};

use crate::error::ConfigError;
use crate::util::text::suggest;

type Read<T> = Result<T, ConfigError>;

fn expected<T>(what: &str) -> Read<T> {
    Err(ConfigError::new(format!("this must be {what}")))
}

/// The value as it was typed, less any quotes.
pub(super) fn spelling(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

pub(super) fn count<T: std::str::FromStr>(value: &Value) -> Read<T> {
    let typed = spelling(value);
    let whole = if value.is_number() { typed.trim_end_matches(".0") } else { &typed };
    whole.parse().or_else(|_| expected("a whole number, 0 or more, and not huge"))
}

pub(super) fn flag(value: &Value) -> Read<bool> {
    spelling(value).to_lowercase().parse().or_else(|_| expected("true or false"))
}

pub(super) fn text(value: &Value) -> Read<String> {
    value.as_str().map_or_else(|| expected("text, in quotes"), |text| Ok(text.to_owned()))
}

pub(super) fn duration(value: &Value) -> Read<Duration> {
    let period = serde_json::from_value::<Period>(value.clone());
    period.map(|period| period.0).map_err(|error| ConfigError::new(error.to_string()))
}

pub(super) fn bytes(value: &Value) -> Read<usize> {
    let size = spelling(value).parse::<bytesize::ByteSize>().ok();
    size.and_then(|size| size.as_u64().try_into().ok())
        .map_or_else(|| expected("a number of bytes, or a size such as \"2MiB\""), Ok)
}

pub(super) fn choice<T: Copy>(
    value: &Value,
    choices: [T; 2],
    name: fn(T) -> &'static str,
) -> Read<T> {
    let typed = spelling(value).to_kebab_case();
    let [first, second] = choices.map(name);
    let chosen = choices.into_iter().find(|&choice| name(choice) == typed);
    chosen.map_or_else(|| expected(&format!("\"{first}\" or \"{second}\"")), Ok)
}

pub(super) fn table(value: &Value) -> Read<&Map<String, Value>> {
    value.as_object().map_or_else(|| expected("a table of keys"), Ok)
}

/// Reads a list, or one item alone. An error is put under `key`, with the item's index.
pub(super) fn list<T>(key: &str, value: &Value, read: impl Fn(&Value) -> Read<T>) -> Read<Vec<T>> {
    match value {
        Value::Array(items) => (items.iter().enumerate())
            .map(|(index, item)| read(item).map_err(|e| e.under(&format!("{key}[{index}]"))))
            .collect(),
        item => Ok(vec![read(item).map_err(|error| error.under(key))?]),
    }
}

pub(super) fn unknown_key<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> ConfigError {
    ConfigError::new(format!("there is no such key; {}", suggest(key, known)))
}
