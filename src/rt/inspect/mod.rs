//! What observers may read of virtual threads and carriers, while the program runs on.

pub(crate) mod census;
pub(crate) mod inspector;
