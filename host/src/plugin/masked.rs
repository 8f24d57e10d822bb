//! A store whose errors do not show the variables in its policy's options.

use std::time::Instant;

use brimful_core::store::{Ability, Batch, Exchanged, Gauge, NewJob, Query, StoredJob, Summary};
use brimful_core::{JobId, Store, StoreError};

use crate::config::Secrets;

pub(super) struct MaskedStore {
    pub(super) store: Box<dyn Store>,
    pub(super) secrets: Secrets,
}

impl MaskedStore {
    fn mask(&self, error: &StoreError) -> StoreError {
        StoreError::new(error.kind(), self.secrets.mask(&error.to_string()))
    }
}

macro_rules! pass_on {
    ($($method:ident($($name:ident: $type:ty),*) -> $answer:ty;)*) => {$(
        fn $method(&mut self, $($name: $type,)* deadline: Instant) -> Result<$answer, StoreError> {
            self.store.$method($($name,)* deadline).map_err(|error| self.mask(&error))
        }
    )*};
}

// A method that was left to its default here would hide the real store's.
#[deny(clippy::missing_trait_methods)]
impl Store for MaskedStore {
    fn abilities(&self) -> Vec<Ability> {
        self.store.abilities()
    }

    fn exchange(&mut self, batch: &Batch, deadline: Instant) -> Result<Exchanged, StoreError> {
        let mut exchanged =
            self.store.exchange(batch, deadline).map_err(|error| self.mask(&error))?;
        for (_, error) in &mut exchanged.refused {
            *error = self.mask(error);
        }
        Ok(exchanged)
    }

    pass_on! {
        insert(jobs: &[NewJob]) -> ();
        gauge() -> Gauge;
        summary() -> Vec<Summary>;
        list(query: &Query) -> Vec<StoredJob>;
        show(id: JobId) -> Option<StoredJob>;
        retry(ids: &[JobId]) -> u64;
        delete(ids: &[JobId]) -> u64;
    }
}
