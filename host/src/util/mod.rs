//! Small tools that know nothing of pools.

pub(crate) mod file_stamp;
pub(crate) mod poison;
pub(crate) mod prefetch;
pub(crate) mod sync;
pub(crate) mod text;
