//! The atomics that protocols are built from. The `models` package puts loom's in their place.

pub(crate) use std::sync::atomic::AtomicU8;
