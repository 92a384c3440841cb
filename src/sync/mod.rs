//! Locks, channels and one-time initialisation, with std's API.
//!
//! A virtual thread that waits for any of these is unmounted, and one that holds a lock across a
//! blocking call does not pin its carrier. Platform threads can use the same values at the same
//! time. [`Semaphore`] is an addition; what never blocks ([`Arc`], [`atomic`], the error types) is
//! std's own.
//!
//! # Cancellation
//!
//! None of this concerns a thread that is never cancelled. A call is interrupted only when it has
//! to wait.
//!
//! | A cancelled task in | What happens |
//! |---|---|
//! | [`Condvar`] waits | Unwinds, leaving the mutex unlocked and unpoisoned. No notification is used up. |
//! | [`mpsc::Receiver`] waits | Unwinds, since an error would pass for the end of the stream. Messages stay queued. |
//! | [`mpsc::SyncSender::send`] | Returns the message in a [`mpsc::SendError`]. |
//! | [`Semaphore`] waits | Unwinds, holding no permit. |
//! | [`Barrier::wait`] | Unwinds, and no longer counts as arrived. |
//! | [`Once::wait`], [`OnceLock::wait`] | Unwinds. |
//! | The initialiser of a [`Once`], [`OnceLock`] or [`LazyLock`] | Runs to its end, shielded: other threads depend on it. |
//! | [`Mutex::lock`], [`RwLock::read`], [`RwLock::write`] | Keeps waiting. |
//!
//! Under `panic = "abort"` a condition variable wakes spuriously, once, and a receive fails. The
//! other calls that would unwind keep waiting.
//!
//! Unwinding for cancellation poisons a lock only if its guard has lent out `&mut T` since it was
//! acquired or last came back from a [`Condvar`], for only then can an update be half done. So a
//! worker cancelled in `receiver.lock().unwrap().recv()` leaves the lock healthy.

mod barrier;
mod condvar;
mod lazy_lock;
pub mod mpsc;
mod mutex;
mod once;
mod once_lock;
mod poison;
pub(crate) mod raw;
mod rwlock;
mod semaphore;

pub use std::sync::{Arc, LockResult, PoisonError, TryLockError, TryLockResult, Weak, atomic};

pub use barrier::{Barrier, BarrierWaitResult};
pub use condvar::{Condvar, WaitTimeoutResult};
pub use lazy_lock::LazyLock;
pub use mutex::{Mutex, MutexGuard};
#[allow(deprecated)]
pub use once::ONCE_INIT;
pub use once::{Once, OnceState};
pub use once_lock::OnceLock;
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{OwnedSemaphoreGuard, Semaphore, SemaphoreGuard};
