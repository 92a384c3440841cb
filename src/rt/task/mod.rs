//! What the scheduler knows of a thread: its [`Task`](header::Task), the word on which it parks, and
//! the token that lets it run. Also the runtime's own lock, which keeps its holder mounted.

#[cfg(virtual_threads)]
pub(crate) mod binding;
#[cfg(virtual_threads)]
pub(crate) mod cause;
#[cfg(virtual_threads)]
pub(crate) mod cost;
pub(crate) mod current;
pub(crate) mod header;
#[cfg(virtual_threads)]
pub(crate) mod hold;
pub(crate) mod holder;
pub(crate) mod lock;
#[cfg_attr(not(virtual_threads), path = "../os_only/mount.rs")]
pub(crate) mod mount;
pub(crate) mod parker;
pub(crate) mod pin;
#[cfg(virtual_threads)]
pub(crate) mod runnable;
#[cfg(virtual_threads)]
pub(crate) mod state;
