//! A description of every thread: [`dump`] takes one, and `overview` a brief one for `vstd top`.
//!
//! `snapshot` has the types, `collect` fills them in, and `display` and `json` write them out.

mod collect;
mod collector;
mod cycles;
mod deadlocks;
mod display;
#[cfg(linux_kernel)]
pub(super) mod foreign;
mod holders;
mod json;
#[cfg(linux_kernel)]
mod overview;
mod snapshot;
#[cfg(virtual_threads)]
mod unwinding;

pub use collect::dump;
#[cfg(virtual_threads)]
pub(super) use collect::turn_to_hold;
#[cfg(linux_kernel)]
pub(super) use overview::overview;
pub use snapshot::{CarrierDump, Dump, ScopeDump, State, ThreadDump, WaitDump};
