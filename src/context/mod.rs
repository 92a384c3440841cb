//! Stacks, TLS blocks and the switch. All assembly and all knowledge of glibc's internals is here.
//!
//! A virtual thread lives in a *slot*: a guard page, a stack, and a TLS *block* like the one glibc
//! builds for a pthread. Slots of one size *class* are carved from an *arena* and kept in a
//! *pool*. A *credit* is the right to take one slot from a pool. `docs/context.md` explains why
//! this is sound.

mod arch;
mod arena;
mod block;
mod destructors;
mod executable;
mod footprint;
mod forked;
mod guard;
mod guard_state;
mod host;
mod inspect;
mod layout;
mod os;
mod overrides;
mod pool;
mod ranges;
mod roster;
mod scarcity;
mod scrub;
mod self_test;
mod signal_stack;
mod signals;
mod slot;
#[cfg(test)]
mod tests;
mod tid;
mod trim;

use std::io;
// The model of `guard_state` supplies its own.
use std::sync::atomic::AtomicU8;

use crate::sys::{fork, modules};

#[cfg(intercept)]
pub(crate) use arch::detour;
pub(crate) use arch::{jump, syscall};
pub(crate) use destructors::{detach_from_kernel, run_destructors};
pub(crate) use footprint::{Footprint, prefetch, prefetch_for_end, prefetch_record};
pub(crate) use forked::{end_forking_thread, leave_carrier_behind};
pub(crate) use guard::GuardMode;
pub(crate) use host::{Context, Host, Housekeeping, as_carrier, suspend};
pub(crate) use inspect::{Registers, StackView, for_each_argument};
pub(crate) use os::{limit, spawn_os_thread};
pub(crate) use overrides::{Hidden, stand_in};
pub(crate) use pool::{Reservation, reserve, stack_bytes, stacks_ever_mapped};
pub(crate) use scarcity::is_on as is_memory_scarce;
pub(crate) use trim::trim;

/// Why virtual threads cannot run.
#[derive(Debug)]
pub(crate) enum StartError {
    /// The C library or the CPU is not what we know.
    Unsupported(String),
    /// The kind of guard that was asked for cannot be had.
    GuardUnavailable(String),
    /// The process is short of something. A later call may succeed.
    Resources(io::Error),
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        Self::Resources(error)
    }
}

/// Prepares the process for virtual threads, and returns the kind of guard in use.
///
/// `name_of_current` is called from a signal handler, on a thread that has overflowed its stack.
pub(crate) fn start(
    guard: GuardMode,
    name_of_current: fn() -> Option<&'static str>,
) -> Result<GuardMode, StartError> {
    fork::claim();
    let guard = guard::choose(guard)?;
    let layout = layout::learn()?;
    scarcity::look_at_overcommit();
    executable::follow_modules();
    tid::open()?;
    roster::open(layout)?;
    self_test::run()?;
    modules::exclusively(|| signals::install(name_of_current));
    overrides::note_virtual_threads();
    Ok(guard)
}
