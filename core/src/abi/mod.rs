//! The boundary between a host and a plugin. Only `brimful` and `export_policy!` use it.
//!
//! | Module | Job |
//! |---|---|
//! | `wire` | the frozen binary layout |
//! | `message` | what crosses as JSON, and so can grow |
//! | `shim` | the plugin's side: author's types in, panics caught |
//! | `export` | the macro and the exported symbol |
//! | `client` | the host's side |
//! | `logging` | a plugin file's logs, sent to its host |

pub mod client;
pub mod export;
mod logging;
pub mod message;
pub mod panics;
mod shim;
pub mod wire;
