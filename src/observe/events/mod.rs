//! What happens in the runtime, for whoever listens.
//!
//! [`subscribe`] adds a listener, as `recording` and `trace` do for a file and for stderr. Events
//! come from the runtime's notices and from the watcher in `pinning`.

mod event;
mod listeners;
#[cfg(virtual_threads)]
mod pinning;
pub(super) mod recording;
mod subscription;
#[cfg(virtual_threads)]
pub(super) mod trace;

pub(super) use event::PINNED_THRESHOLD;
pub use event::{Activity, Detail, Event, EventKind, Pinning, TraceStyle};
pub use subscription::{Subscription, subscribe};
