//! Keeps the values of variables in a policy's options out of everything that is shown.

use std::collections::BTreeSet;

use super::variables::Substitution;

/// The variables that one policy's options were filled from. Any of them may be a password.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Secrets {
    /// For each, a phrase such as `url from ${DATABASE_URL}`.
    sources: Vec<String>,
    /// The runs of letters and digits in their values, in lower case.
    words: BTreeSet<String>,
}

impl Secrets {
    pub(super) fn add(&mut self, option: &str, substitution: &Substitution) {
        if let Some(value) = &substitution.value {
            self.sources.push(format!("{option} from ${{{}}}", substitution.name));
            self.words.extend(runs(value).filter(|run| is_word(run)).map(str::to_lowercase));
        }
    }

    /// What to show in place of the policy's own account of its options, if that must be hidden.
    pub(crate) fn summary(&self) -> Option<String> {
        (!self.sources.is_empty()).then(|| self.sources.join(", "))
    }

    /// A policy's message, with `***` for each word of a value.
    ///
    /// It goes by words because a policy may quote a part of a value, escape it or cut it short.
    pub(crate) fn mask(&self, message: &str) -> String {
        let is_secret = |run: &str| {
            let run = run.to_lowercase();
            let next = self.words.range(run.clone()..).next();
            next.is_some_and(|word| *word == run || (run.len() >= 4 && word.starts_with(&run)))
        };
        runs(message).map(|run| if is_secret(run) { "***" } else { run }).collect()
    }
}

fn is_word(run: &str) -> bool {
    run.starts_with(char::is_alphanumeric)
}

/// Splits text into words and what lies between them.
fn runs(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.find(|c: char| c.is_alphanumeric() != is_word(text)).unwrap_or(text.len());
        let (run, rest) = text.split_at(end);
        text = rest;
        (!run.is_empty()).then_some(run)
    })
}
