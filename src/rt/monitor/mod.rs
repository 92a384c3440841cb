//! The two threads that look after the carriers: the monitor, which sees to it that user code strands
//! nothing, and the scavenger, which returns idle memory.

pub(crate) mod activity;
mod core_contention;
mod extras;
mod idle_policy;
pub(crate) mod scavenger;
mod sweep;
pub(crate) mod tick;
mod watch;
