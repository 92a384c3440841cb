//! Instants and durations. Nothing here blocks, so these are std's own types.

pub use std::time::*;
