//! Stacks, TLS blocks and the switch. All assembly and all knowledge of glibc's internals is here.
//!
//! A virtual thread's [`Context`] is a stack, and a TLS *block* like the one that glibc builds for a
//! pthread. A carrier runs contexts through its [`Host`]. `docs/context.md` explains why this is sound.
//!
//! Imports point down this list.
//!
//! | | |
//! |---|---|
//! | `start`, `self_test` | preparing the process |
//! | `routine`, `cancellation`, `std_setup` | a thread that `pthread_create` has started |
//! | `overrides`, `pthread`, `signals`, `forked`, `os_thread` | where the rest of the process meets a virtual thread |
//! | `host`, `prefetch`, `dead_pages`, `inspect`, `signpost` | a context, from outside |
//! | `coroutine`, `signal_stack` | a context, from inside |
//! | `stack/` | memory: arenas, pools and guards |
//! | `tls/` | blocks, and glibc |
//! | `arch/`, `frames`, `tuning`, `error` | assembly, unwind tables, thresholds, and why a start fails |

pub(crate) mod arch;
#[cfg(all_threads)]
pub(crate) mod cancellation;
mod coroutine;
mod dead_pages;
mod error;
mod forked;
pub(crate) mod frames;
mod host;
mod inspect;
mod os_thread;
mod overrides;
mod prefetch;
pub(crate) mod pthread;
#[cfg(all_threads)]
pub(crate) mod routine;
mod self_test;
mod signal_stack;
mod signals;
mod signpost;
mod stack;
mod start;
#[cfg(all_threads)]
pub(crate) mod std_setup;
#[cfg(test)]
mod tests;
mod tls;
mod tuning;

pub(crate) use arch::{Modes, syscall};
#[cfg(intercept)]
pub(crate) use arch::{detour, jump};
pub(crate) use coroutine::{Context, as_carrier, detach_from_kernel, suspend};
pub(crate) use dead_pages::DeadPages;
pub(crate) use error::StartError;
pub(crate) use forked::{end_forking_thread, leave_carrier_behind};
pub(crate) use host::{Host, Housekeeping, modes_to_inherit};
pub(crate) use inspect::{Registers, StackView};
#[cfg(all_threads)]
pub(crate) use os_thread::os_thread_count;
pub(crate) use os_thread::spawn_os_thread;
#[cfg(all_threads)]
pub(crate) use overrides::create_pthread;
pub(crate) use overrides::{set_signal_stack, stand_in};
pub(crate) use prefetch::{Footprint, prefetch_for_end, prefetch_record};
pub(crate) use signpost::describe_slots;
pub(crate) use stack::guard::mode::GuardMode;
pub(crate) use stack::pool::{
    Reservation, pages_ever_built, reserve, stack_bytes, stacks_ever_mapped,
};
pub(crate) use stack::registry::{argument_of, for_each_argument, slot_numbers};
pub(crate) use stack::scarcity::is_on as is_memory_scarce;
pub(crate) use stack::trim::trim;
pub(crate) use start::start;
pub(crate) use tls::destructors::run_destructors;
pub(crate) use tls::robust::abandon_mutexes;
