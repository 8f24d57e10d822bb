//! `${NAME}` and `${NAME:-default}` in a file's strings.
//!
//! They are expanded after the TOML is parsed, and once, so a variable's text can never become a
//! key, a table or another variable.

use std::env::VarError;

use serde_json::Value;

use super::document::LONGEST_KEY;
use crate::error::{ConfigError, Errors};

/// The most that a file's variables may come to, with the key of each use.
const MOST_BYTES: usize = 1 << 20;

const SYNTAX: &str = "write a variable as ${NAME} or ${NAME:-default}, with no variable in the default, and a literal ${ as $${";

/// One use of a variable.
pub(super) struct Substitution {
    /// The key whose string has it, such as `pools.mail.policy[0].path`.
    pub(super) key: String,
    pub(super) name: String,
    /// `None` if the default was used.
    pub(super) value: Option<String>,
}

pub(super) struct Expander<F> {
    look_up: F,
    bytes: usize,
    pub(super) substitutions: Vec<Substitution>,
    pub(super) errors: Errors,
}

impl<F: Fn(&str) -> Result<String, VarError>> Expander<F> {
    pub(super) fn new(look_up: F) -> Self {
        Self { look_up, bytes: 0, substitutions: Vec::new(), errors: Errors::default() }
    }

    /// Expands each string in `value`, whose key is `key`. One that has an error is left as it is.
    pub(super) fn expand(&mut self, value: &mut Value, key: &str) {
        let key = &key[..key.floor_char_boundary(LONGEST_KEY)];
        match value {
            Value::String(text) => match self.expand_text(text, key) {
                Ok(expanded) => *text = expanded,
                Err(message) => self.errors.add(ConfigError::at(key, message)),
            },
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.expand(item, &format!("{key}[{index}]"));
                }
            }
            Value::Object(table) => {
                let dot = if key.is_empty() { "" } else { "." };
                for (inner, value) in table {
                    self.expand(value, &format!("{key}{dot}{inner}"));
                }
            }
            _ => {}
        }
    }

    fn expand_text(&mut self, mut rest: &str, key: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
            } else {
                let (inside, after) = after.split_once('}').ok_or(SYNTAX)?;
                expanded.push_str(&self.substitute(inside, key)?);
                rest = after;
            }
        }
        Ok(expanded + rest)
    }

    /// `inside` is what stands between the braces. It may be part of a password, so an error quotes
    /// it only if it is a name.
    fn substitute(&mut self, inside: &str, key: &str) -> Result<String, String> {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name || default.is_some_and(|default| default.contains("${")) {
            return Err(SYNTAX.into());
        }
        let value = match (self.look_up)(name) {
            // As in a shell, the default also stands in for an empty value.
            Ok(value) => Some(value).filter(|value| !value.is_empty() || default.is_none()),
            Err(VarError::NotPresent) => None,
            Err(VarError::NotUnicode(_)) => {
                return Err(format!("the variable {name} is not UTF-8 text; correct it"));
            }
        };
        let text = value.as_deref().or(default).map(str::to_owned).ok_or_else(|| {
            format!("the variable {name} is not set; set it, or write ${{{name}:-default}}")
        })?;
        self.bytes += key.len() + text.len();
        if self.bytes > MOST_BYTES {
            return Err(
                "the variables come to over 1 MiB; check that they are the right ones".into()
            );
        }
        self.substitutions.push(Substitution { key: key.to_owned(), name: name.to_owned(), value });
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> Result<String, String> {
        let look_up = |name: &str| match name {
            "HOST" => Ok("db".to_owned()),
            "EMPTY" => Ok(String::new()),
            "NESTED" => Ok("${HOST}".to_owned()),
            "HUGE" => Ok("x".repeat(600_000)),
            _ => Err(VarError::NotPresent),
        };
        Expander::new(look_up).expand_text(text, "key")
    }

    #[test]
    fn variables_are_expanded_once() {
        for (typed, expanded) in [
            ("${HOST}:${PORT:-5432}/é", "db:5432/é"),
            ("${EMPTY:-a}${EMPTY}${UNSET:-}", "a"),
            ("${UNSET:-a:-b}", "a:-b"),
            ("${NESTED}", "${HOST}"),
            ("$${HOST} $HOST $$ pa$s$", "${HOST} $HOST $$ pa$s$"),
        ] {
            assert_eq!(expand(typed).as_deref(), Ok(expanded));
        }
    }

    #[test]
    fn a_mistake_says_how_to_write_a_variable() {
        for typed in ["${HOST:db}", "${HOST", "${}", "${1}", "${a.b}", "${A:-${HOST}}"] {
            assert_eq!(expand(typed), Err(SYNTAX.into()), "{typed}");
        }
        assert!(expand("${UNSET}").unwrap_err().contains("UNSET is not set"));
        assert!(expand("${HUGE}${HUGE}").unwrap_err().contains("over 1 MiB"));
    }
}
