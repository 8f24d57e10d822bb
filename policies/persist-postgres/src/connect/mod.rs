//! From the policy's options to a logged-in client, with the meaning that libpq gives to a URL.
//!
//! [`Source`] finds the URL. `parameters` takes it apart and adds the `PG*` variables. [`Target`]
//! and `tls` interpret the parameters, and [`dial()`] tries the servers in turn.
//!
//! A URL may hold a password, even in the wrong place, so no message quotes a value that has not
//! been checked.

mod dial;
mod parameters;
mod source;
mod target;
mod tls;

pub(crate) use dial::{Session, dial};
pub(crate) use source::Source;
pub(crate) use target::Target;
