//! The memory that virtual threads live in.
//!
//! A `slot` is a `guard` page, a stack and a TLS block, laid out by `geometry`. Slots of one
//! `size_class` are carved from an `arena`, made ready by `build`, and kept in a `pool` or in a
//! carrier's `cache`. A *credit* is the right to take one slot from a pool. `scrub` and `trim` give
//! memory back, and sooner under `scarcity`.

mod arena;
mod build;
pub mod cache;
pub mod executable;
pub mod geometry;
pub mod guard;
mod guard_state;
mod memory;
pub mod pool;
mod ranges;
pub mod registry;
pub mod scarcity;
pub mod scrub;
pub mod size_class;
pub mod slot;
pub mod trim;
