//! The runtime that carries virtual threads: its settings, its status, and dumps of its threads.
//!
//! No program needs this module. The runtime starts by itself at the first spawn.

mod block_on;
mod builder;
mod carrier;
#[cfg(feature = "all-threads")]
mod filter;
mod start;

pub use block_on::block_on;
pub use builder::Builder;
pub use carrier::{blocking, current_carrier};
#[cfg(feature = "all-threads")]
pub use filter::Candidate;
pub use start::info;
pub(crate) use start::spawn;
#[cfg(all_threads)]
pub(crate) use {filter::keeps_on_os_thread, start::start_for_spawn};

pub use crate::driver::Backend;
pub use crate::observe::{diagnostics, dump, profile, stats, subscribe};
pub use crate::rt::process::settings::{StackGuard, Threads};
pub use crate::rt::process::setup::Info;
