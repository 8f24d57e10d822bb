//! The boundary between a host and a plugin. Only `brimful` and `export_policy!` use it.
//! It is built on `wire`, the frozen binary layout.
//!
//! | Module | Job |
//! |---|---|
//! | `message` | what crosses as JSON, and so can grow |
//! | `extension` | what an overflow has gained since 1.0 |
//! | `shim` | the plugin's side: author's types in, panics caught |
//! | `export` | the macro and the exported symbol |
//! | `client` | the host's side |
//! | `logging` | a plugin file's logs, sent to its host |

pub mod client;
pub mod export;
mod extension;
mod logging;
pub mod message;
pub mod panics;
mod shim;
