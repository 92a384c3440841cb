//! A thread of either kind as the program and its observers know it: its record, who the caller is,
//! the list of platform threads, and reports of starts and ends.

pub(crate) mod current;
pub(crate) mod events;
mod exit_hook;
pub(crate) mod inherit;
pub(crate) mod record;
pub(crate) mod registry;
pub(crate) mod shown;
pub(crate) mod unlisted;
