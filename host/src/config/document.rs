//! TOML text as plain values, and the line of each key.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::ConfigError;
use crate::util::text::suggest;

pub(super) type Lines = BTreeMap<String, usize>;

/// No valid key is this long. Longer ones are cut, so that their copies take bounded memory.
pub(super) const LONGEST_KEY: usize = 512;

pub(super) fn parse(text: &str) -> Result<(Value, Lines), ConfigError> {
    let breaks = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut walk = Walk { breaks, lines: Lines::new() };
    let table = DeTable::parse(text).map_err(|error| {
        let line = error.span().map(|span| walk.line_at(span.start));
        let typed = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or("");
        let remedy = if typed.contains(['\u{a0}', '“', '”', '‘', '’']) {
            "retype its no-break spaces and curly quotes as plain ones"
        } else if typed.contains("${") {
            "put a variable in quotes, as in \"${NAME}\" or \"${NAME:-default}\""
        } else {
            "correct it, and put text such as \"30s\" in quotes"
        };
        // The parser's own display quotes the line, which may hold a password.
        let cause = error.message().trim();
        let mut fault = ConfigError::new(format!("this is not valid TOML ({cause}); {remedy}"));
        fault.line = line;
        fault
    })?;
    Ok((walk.table(table.into_inner(), "").into(), walk.lines))
}

/// The table with this dotted name, such as `server.threads`.
pub(super) fn section(mut table: Value, name: &str) -> Result<Value, ConfigError> {
    for part in name.split('.') {
        let keys = table.as_object().into_iter().flatten();
        let tables = keys.filter(|(_, value)| value.is_object()).map(|(key, _)| key.as_str());
        if !tables.clone().any(|key| key == part) {
            let remedy = suggest(part, tables);
            return Err(ConfigError::new(format!("there is no section [{name}]; {remedy}")));
        }
        table = table[part].take();
    }
    Ok(table)
}

struct Walk {
    /// The offset of each line break.
    breaks: Vec<usize>,
    lines: Lines,
}

impl Walk {
    fn line_at(&self, offset: usize) -> usize {
        self.breaks.partition_point(|&at| at < offset) + 1
    }

    /// `prefix` is the table's own key and a dot, or nothing.
    fn table(&mut self, table: DeTable<'_>, prefix: &str) -> Map<String, Value> {
        let entries = table.into_iter().map(|(key, value)| {
            let value = self.value(value, format!("{prefix}{}", key.get_ref()), key.span().start);
            (key.into_inner().into_owned(), value)
        });
        entries.collect()
    }

    fn value(&mut self, value: Spanned<DeValue<'_>>, mut key: String, offset: usize) -> Value {
        key.truncate(key.floor_char_boundary(LONGEST_KEY));
        let value = match value.into_inner() {
            DeValue::String(text) => text.into(),
            DeValue::Boolean(flag) => flag.into(),
            DeValue::Datetime(time) => time.to_string().into(),
            // What JSON cannot hold, such as `inf`, stays as it was typed.
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string().into(), Value::from),
            DeValue::Float(number) => (number.as_str().parse().ok())
                .and_then(serde_json::Number::from_f64)
                .map_or_else(|| number.as_str().into(), Value::Number),
            DeValue::Table(table) => self.table(table, &format!("{key}.")).into(),
            DeValue::Array(items) => (items.into_iter().enumerate())
                .map(|(index, item)| {
                    let offset = item.span().start;
                    self.value(item, format!("{key}[{index}]"), offset)
                })
                .collect(),
        };
        self.lines.insert(key, self.line_at(offset));
        value
    }
}
