//! Guard pages. The `mode` is `markers` where the kernel has them, and otherwise a `rotation`.

pub mod markers;
pub mod mode;
pub mod rotation;
