//! Lengths of time as people write them.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, de};

const EXAMPLES: &str = r#"write a number with a unit, such as "50ms", "30s", "5m" or "1h""#;

/// A length of time in a config file, such as `"50ms"` or `"1m 30s"`. The unit is required.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

/// Why a text is not a [`Period`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}; {EXAMPLES}")]
pub struct PeriodError(String);

impl FromStr for Period {
    type Err = PeriodError;

    fn from_str(text: &str) -> Result<Self, PeriodError> {
        let text = text.trim();
        if text.parse::<f64>().is_ok() {
            return Err(PeriodError(format!("{text} has no unit")));
        }
        // Lowercasing also keeps "5M" from being read as five months.
        humantime::parse_duration(&text.to_lowercase())
            .map(Self)
            .map_err(|_| PeriodError(format!("{text:.40?} is not a duration")))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            serde_json::Value::Number(number) => number.to_string().parse(),
            _ => Err(PeriodError("this is not a duration".into())),
        };
        parsed.map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_in_any_case_and_spacing() {
        for (text, millis) in [("50ms", 50), (" 50 MS ", 50), ("1.5s", 1500), ("5M", 300_000)] {
            assert_eq!(text.parse(), Ok(Period(Duration::from_millis(millis))));
        }
    }

    #[test]
    fn a_bare_number_is_refused() {
        for json in ["60", "\"60\"", "0.5"] {
            let error = serde_json::from_str::<Period>(json).unwrap_err();
            assert!(error.to_string().contains("has no unit"), "{error}");
        }
    }
}
