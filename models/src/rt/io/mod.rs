#[path = "../../../../src/rt/io/readiness.rs"]
pub(crate) mod readiness;
