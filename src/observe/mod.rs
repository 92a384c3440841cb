//! Dumps, profiles, counters, events, recordings and the attach socket. docs/observability.md has the formats.
//!
//! Nothing here needs a carrier: a dump is made by whoever asks, and every listener has an OS
//! thread of its own.

#[cfg(linux_kernel)]
mod attach;
mod blame;
mod dump;
mod events;
mod identity;
mod json;
mod profile;
pub(crate) mod settings;
mod stack;
mod stats;
mod text;

pub use dump::dump;
pub use events::subscribe;
pub use profile::profile;
pub use stats::stats;

/// What [`dump`](crate::runtime::dump), [`profile`](crate::runtime::profile),
/// [`stats`](crate::runtime::stats) and [`subscribe`](crate::runtime::subscribe) report.
pub mod diagnostics {
    pub use super::dump::{CarrierDump, Dump, ScopeDump, State, ThreadDump, WaitDump};
    pub use super::events::{
        Activity, Detail, Event, EventKind, Pinning, Subscription, TraceStyle,
    };
    pub use super::identity::Identity;
    pub use super::profile::{Measure, Profile, ProfileRow};
    pub use super::stack::{Frame, Stack};
    pub use super::stats::Stats;
}
