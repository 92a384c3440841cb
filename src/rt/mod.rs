//! The runtime proper. Each of these imports only from those before it.
//!
//! | Module | Job |
//! |---|---|
//! | `tuning` | Every threshold |
//! | `task` | A thread's head, its parker, and the runtime's lock |
//! | `sched`, `resume` | Processors, carriers and the switch |
//! | `time` | Timers |
//! | `wake` | What ends a wait |
//! | `thread` | A thread's record, and who the caller is |
//! | `bind` | Threads that have been given an OS thread of their own |
//! | `wait` | Blocking, the wait queue, cancellation |
//! | `spawn` | Spawns and joins |
//! | `io` | The reactor, and socket calls |
//! | `inspect` | What observers may read |
//! | `monitor` | Replacing carriers, and returning memory |
//! | `process` | Start-up, `fork`, `exit` and panics |
//!
//! On targets with no virtual threads, `os_only` has the few lines that take the place of the
//! scheduler, the timers and the reactor. The re-exports here are for the layers above.

#[cfg_attr(not(virtual_threads), path = "os_only/bind.rs")]
pub(crate) mod bind;
#[cfg(virtual_threads)]
pub(crate) mod inspect;
#[cfg(linux_kernel)]
pub(crate) mod io;
#[cfg(virtual_threads)]
pub(crate) mod monitor;
pub(crate) mod process;
mod resume;
#[cfg_attr(not(virtual_threads), path = "os_only/sched.rs")]
pub(crate) mod sched;
pub(crate) mod spawn;
pub(crate) mod task;
#[cfg(all(test, virtual_threads))]
mod tests;
pub(crate) mod thread;
mod time;
#[cfg(virtual_threads)]
pub(crate) mod tuning;
pub(crate) mod wait;
pub(crate) mod wake;

#[cfg(linux_kernel)]
pub(crate) use sched::may_block;
pub(crate) use sched::{
    checkpoint, is_carrier_idle_otherwise, spin_is_useful, threads_waiting, yield_now,
};
pub(crate) use task::current::holder as own_mark;
pub(crate) use task::holder::{Holder, LockKind};
pub(crate) use task::lock::Lock;
#[cfg(virtual_threads)]
pub(crate) use task::lock::LockGuard;
pub(crate) use task::pin::{can_unmount, is_pinned, pinned};
pub(crate) use thread::current;
pub(crate) use wait::{cancel, queue as wait_queue};
pub(crate) use wake::terms::{OnCancel, Reason, Wait, Wake, deadline_after};
#[cfg(intercept)]
pub(crate) use wake::waker::Event;
pub(crate) use wake::waker::Waker;
