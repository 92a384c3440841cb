//! Guard pages. The `mode` is `markers` where the kernel has them. Otherwise it is a `rotation` of
//! protected pages, whose `list` is as long as the `budget` of mappings allows.

mod budget;
mod list;
pub mod markers;
pub mod mode;
pub mod rotation;
