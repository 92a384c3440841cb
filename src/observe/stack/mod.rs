//! Takes the stacks of other threads without changing what they do, and names the frames.
//!
//! | The thread | Its registers come from | Its stack is read |
//! |---|---|---|
//! | is parked | what its last switch saved | in place, while it is claimed |
//! | is asleep in the kernel | `/proc`, which lacks the frame pointer | through `/proc` |
//! | computes | a signal that cannot interrupt a system call | from a copy |
//!
//! An *address* here is one past some byte of an instruction, as a return address is.

#[cfg(virtual_threads)]
mod masks;
#[cfg(virtual_threads)]
mod modules;
pub(super) mod own;
#[cfg(virtual_threads)]
mod own_memory;
#[cfg(virtual_threads)]
mod running;
#[cfg(virtual_threads)]
mod sample;
#[cfg(virtual_threads)]
mod signal;
mod symbols;
#[cfg(virtual_threads)]
mod unwind;
#[cfg(virtual_threads)]
mod window;

#[cfg(virtual_threads)]
pub(super) use masks::MaskWatch;
#[cfg(virtual_threads)]
pub(super) use running::{Reader, Sighting, Target, is_asleep, sight};
#[cfg(virtual_threads)]
pub(super) use sample::{Purpose, Sampling};
#[cfg(virtual_threads)]
pub(super) use signal::{SIGNAL, Timer};
pub(super) use symbols::Symbols;
pub use symbols::{Frame, Stack};
#[cfg(virtual_threads)]
pub(super) use unwind::Unwinder;
