#[path = "../../../../src/rt/wake/cancel_token.rs"]
pub(crate) mod cancel_token;
#[path = "../../../../src/rt/wake/terms.rs"]
pub(crate) mod terms;
#[path = "../../../../src/rt/wake/wait_group.rs"]
pub(crate) mod wait_group;
#[path = "../../../../src/rt/wake/waker.rs"]
pub(crate) mod waker;
