#[path = "../../../../src/rt/task/hold.rs"]
pub(crate) mod hold;
pub(crate) mod lock;
#[path = "../../../../src/rt/task/parker.rs"]
pub(crate) mod parker;
