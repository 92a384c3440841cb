//! What observers may read of virtual threads and carriers, while the program runs on, and what can be
//! done to a thread from outside.

pub(crate) mod capture;
pub(crate) mod census;
pub(crate) mod inspector;
pub(crate) mod signpost;
