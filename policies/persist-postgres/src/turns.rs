//! Whose turn it is to be claimed from.

use std::collections::{BTreeMap, BTreeSet};

use brimful_core::store::Room;

/// Labels are meant to be few. Past this many, all start again from their first tenant.
const MAX_LABELS: usize = 1000;

/// Where the last claim ended. No label or no tenant is the empty string, as in the table.
#[derive(Default)]
pub(crate) struct Turns {
    pub last_label: Option<Vec<u8>>,
    last_tenants: BTreeMap<Vec<u8>, Vec<u8>>,
}

/// The labels that have a last tenant or a limit, as columns.
#[derive(Default)]
pub(crate) struct Labels<'a> {
    pub names: Vec<&'a [u8]>,
    pub last_tenants: Vec<Option<&'a [u8]>>,
    pub rooms: Vec<Option<i64>>,
}

impl Turns {
    pub(crate) fn record(&mut self, label: Vec<u8>, tenant: Vec<u8>) {
        if self.last_tenants.len() >= MAX_LABELS && !self.last_tenants.contains_key(&label) {
            self.last_tenants.clear();
        }
        self.last_tenants.insert(label.clone(), tenant);
        self.last_label = Some(label);
    }

    pub(crate) fn labels<'a>(&'a self, room: &'a Room) -> Labels<'a> {
        let limited = room.labels.keys().map(String::as_bytes);
        let names = BTreeSet::from_iter(self.last_tenants.keys().map(Vec::as_slice).chain(limited));
        let mut labels = Labels::default();
        for name in names {
            let label = str::from_utf8(name).ok().filter(|label| !label.is_empty());
            labels.names.push(name);
            labels.last_tenants.push(self.last_tenants.get(name).map(Vec::as_slice));
            labels.rooms.push(label.and_then(|label| room.for_label(label)).map(i64::from));
        }
        labels
    }
}
