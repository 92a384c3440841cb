//! The process around the runtime: settings, start-up and its fallback, `fork`, `exit` and panics.

#[cfg(virtual_threads)]
mod clone;
#[cfg(virtual_threads)]
mod exit;
#[cfg(virtual_threads)]
mod fork_hook;
mod outcome;
#[cfg(virtual_threads)]
pub(crate) mod panic_hook;
pub(crate) mod settings;
pub(crate) mod setup;
#[cfg_attr(not(virtual_threads), path = "../os_only/start.rs")]
mod start;
#[cfg(virtual_threads)]
pub(crate) mod test_output;
