#[path = "../../../src/sync/mpsc/ends.rs"]
pub(crate) mod ends;
pub(crate) mod raw;
