//! Single values, read as people type them. A number or a flag may be in quotes.

use std::num::NonZero;
use std::time::Duration;

use brimful_core::Period;
use heck::ToKebabCase;
use serde_json::Value;

use crate::error::{ConfigError, Errors};
use crate::util::text::suggest;

pub(super) type Read<T> = Result<T, ConfigError>;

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

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// A count, or a multiple of the cores such as `"0.5x"`, which is rounded up.
pub(super) fn threads(value: &Value) -> Read<usize> {
    let typed = spelling(value);
    let threads = match typed.strip_suffix(['x', 'X']) {
        Some(factor) => (factor.trim().parse::<f64>().ok())
            .filter(|factor| *factor > 0.0 && factor.is_finite())
            // The allowance keeps 1.1 times 50 from being rounded up to 56.
            .map(|factor| (factor * cores() as f64 - 1e-9).ceil().max(1.0) as usize),
        None => count(value).ok(),
    };
    threads
        .map_or_else(|| expected("a whole number, or a multiple of the cores such as \"2x\""), Ok)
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

/// Reads each key of a table, and gives all the errors, each under its key.
///
/// TOML has no null. In the formats that do, it stands for an empty table.
pub(super) fn each_key(table: &Value, mut read: impl FnMut(&str, &Value) -> Read<()>) -> Read<()> {
    if !table.is_object() && !table.is_null() {
        return expected("a table of keys");
    }
    let mut errors = Errors::default();
    for (key, value) in table.as_object().into_iter().flatten() {
        errors.keep(read(key, value).map_err(|error| error.under(key)));
        if errors.is_full() {
            break;
        }
    }
    errors.into_result()
}

/// Reads a list, or one item alone. An item's error is put under its index.
pub(super) fn list<T>(value: &Value, read: impl Fn(&Value) -> Read<T>) -> Read<Vec<T>> {
    let Value::Array(items) = value else { return Ok(vec![read(value)?]) };
    let mut errors = Errors::default();
    let read_item =
        |(index, item)| errors.keep(read(item).map_err(|error| error.under(&format!("[{index}]"))));
    let items = items.iter().enumerate().filter_map(read_item).collect();
    errors.into_result().map(|()| items)
}

pub(super) fn unknown_key<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> ConfigError {
    ConfigError::new(format!("there is no such key; {}", suggest(key, known)))
}
