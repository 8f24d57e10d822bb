//! A number for each label, so that a queued task can carry its label in two bytes.

use std::collections::HashMap;
use std::sync::{Arc, RwLock};

use super::request::Label;

/// Labels are meant to be few. Beyond this many they still work, but running tasks do not show them.
const MOST_LABELS: usize = 1000;

#[derive(Default)]
pub(super) struct LabelNumbers(RwLock<HashMap<Arc<str>, u16>>);

impl LabelNumbers {
    pub(super) fn label(&self, name: &str) -> Label {
        let find = |known: &HashMap<Arc<str>, u16>| match known.get_key_value(name) {
            Some((name, &number)) => Some(Label { name: Arc::clone(name), number }),
            None => (known.len() >= MOST_LABELS).then(|| Label { name: name.into(), number: 0 }),
        };
        let found = find(&self.0.read().expect("nothing panics under this lock"));
        found.unwrap_or_else(|| {
            let mut known = self.0.write().expect("nothing panics under this lock");
            find(&known).unwrap_or_else(|| {
                let label = Label { name: name.into(), number: known.len() as u16 + 1 };
                known.insert(Arc::clone(&label.name), label.number);
                label
            })
        })
    }

    pub(super) fn name(&self, number: u16) -> Option<String> {
        let known = self.0.read().expect("nothing panics under this lock");
        known.iter().find(|(_, known)| **known == number).map(|(name, _)| name.to_string())
    }
}
