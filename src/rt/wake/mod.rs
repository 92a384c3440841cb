//! What ends a wait: wakers, events, wait groups and cancellation. How to wait for them is in `wait`.

pub(crate) mod cancel_token;
pub(crate) mod family;
pub(crate) mod terms;
pub(crate) mod wait_group;
pub(crate) mod waker;
