//! Threads, with the API of [`std::thread`]. [`spawn`] starts a virtual thread.
//!
//! ```
//! use vstd::thread;
//! use vstd::time::Duration;
//!
//! let sleepers: Vec<_> = (0..100)
//!     .map(|n| thread::spawn(move || {
//!         thread::sleep(Duration::from_millis(10)); // frees the carrier
//!         n
//!     }))
//!     .collect();
//! let sum: u32 = sleepers.into_iter().map(|sleeper| sleeper.join().unwrap()).sum();
//! assert_eq!(sum, 4950);
//! ```

mod binding;
mod builder;
mod identity;
mod join_handle;
mod pause;
mod scoped;

pub use std::thread::{AccessError, LocalKey, Result, available_parallelism, panicking};

pub use binding::bind;
pub use builder::{Builder, spawn};
pub use identity::{Thread, ThreadId, current, is_virtual};
pub use join_handle::JoinHandle;
#[allow(deprecated)]
pub use pause::{park, park_timeout, park_timeout_ms, sleep, sleep_ms, yield_now};
pub use scoped::{Scope, ScopedJoinHandle, scope};
