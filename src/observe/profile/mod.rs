//! Where the time goes: [`profile`] samples CPU time or waiting time. docs/profiling.md explains both.
//!
//! `take` runs the sampler `cpu` or `waiting`, whose samples `tally` adds up. `report` has the
//! types, and `display` and `json` write them out.

#[cfg(virtual_threads)]
mod cpu;
mod display;
mod json;
#[cfg(virtual_threads)]
mod pace;
mod report;
#[cfg(virtual_threads)]
mod survey;
mod take;
#[cfg(virtual_threads)]
mod tally;
#[cfg(virtual_threads)]
mod waiting;

pub use report::{Measure, Profile, ProfileRow};
pub use take::profile;
#[cfg(linux_kernel)]
pub(super) use take::take_here;
