//! A ported crate that passes all of std on, as a portability layer does.

pub use std::*;
