//! How an attempt to start the scheduler ends.

use super::settings::StackGuard;
use crate::driver::Backend;

/// What a scheduler that has started runs on.
pub(crate) struct Chosen {
    pub(crate) backend: Backend,
    pub(crate) stack_guard: StackGuard,
    pub(crate) why: String,
}

/// Why the scheduler did not start.
pub(crate) enum Refusal {
    /// This system cannot have virtual threads.
    Unsupported(String),
    /// A setting insists on something that this system lacks.
    #[cfg(virtual_threads)]
    Forced(String),
    /// The process is short of something, for now.
    #[cfg(virtual_threads)]
    Resources(std::io::Error),
}
