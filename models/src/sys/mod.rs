pub(crate) mod atomic;
pub(crate) mod futex;
pub(crate) mod membarrier;
#[path = "../../../src/sys/notify.rs"]
pub(crate) mod notify;
