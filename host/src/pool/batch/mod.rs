//! Batches: tasks that skip the policies, are never dropped to make room, and may borrow.
//!
//! | Module | Job |
//! |---|---|
//! | [`scope`], [`map`] | the public types |
//! | [`spawner`] | erases the lifetime of a task, and waits until that is safe to forget |
//! | [`shared`] | gets a batch's tasks to the pool, and counts them until they have been dropped |
//! | [`list`] | the tasks that a worker spawned while the pool was full |
//! | [`chunk`] | a run of a map's items, which is one task |

mod chunk;
mod list;
mod map;
mod scope;
mod shared;
mod spawner;

pub use map::Map;
pub use scope::Scope;
pub use shared::ScopeError;
