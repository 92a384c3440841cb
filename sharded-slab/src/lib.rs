//! The [`Pool`] that `tracing-subscriber` keeps its spans in, for any number of threads.
//!
//! The crate of this name on crates.io gives each thread one of 4,096 shards, and panics at the next
//! thread. Here threads share a few lists of free slots. To use it in that one's place:
//!
//! ```toml
//! [patch.crates-io]
//! sharded-slab = { path = "../vstd/sharded-slab" }
//! ```
//!
//! It has only the part of that crate's API which `tracing-subscriber` uses.

mod lifecycle;
pub mod pool;
mod slots;

/// What `lifecycle` is built on. Its model has loom's in their place.
mod sys {
    pub(crate) use std::sync::atomic;
}

pub use pool::Pool;

/// A value that can be emptied, and keep its memory for its next use.
pub trait Clear {
    /// Empties the value.
    fn clear(&mut self);
}
