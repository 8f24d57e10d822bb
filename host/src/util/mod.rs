//! Small tools that know nothing of pools.

pub(crate) mod background;
pub(crate) mod clock;
pub(crate) mod file_stamp;
pub(crate) mod fork;
pub(crate) mod poison;
pub(crate) mod stack;
pub(crate) mod sync;
pub(crate) mod text;
