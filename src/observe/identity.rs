//! Which thread a report is about.

use std::fmt;
use std::panic::Location;

use super::json::{Json, Object};
use crate::rt::thread::record::Record;

/// A thread. It displays as `#7 "name"`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identity {
    /// The number in its [`ThreadId`](crate::thread::ThreadId).
    pub id: u64,
    /// Its name, exactly as it was given.
    pub name: Option<String>,
    /// Whether it is a virtual thread, rather than a platform thread.
    pub is_virtual: bool,
    /// The call that [bound](crate::thread::bind) it, if it began as a virtual thread and has an OS thread now.
    pub bound_by: Option<&'static str>,
    /// Where it was spawned, if vstd spawned it.
    pub spawned_at: Option<&'static Location<'static>>,
}

impl Identity {
    pub(super) fn of(thread: &Record) -> Identity {
        Identity {
            id: thread.id.get(),
            name: thread.name().map(str::to_owned),
            is_virtual: thread.is_virtual(),
            bound_by: crate::rt::bind::own::cause(thread),
            spawned_at: thread.spawned_at,
        }
    }

    pub(super) fn fields(&self) -> [(&'static str, &dyn Json); 4] {
        [
            ("id", &self.id),
            ("name", &self.name),
            ("virtual", &self.is_virtual),
            ("spawned_at", &self.spawned_at),
        ]
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.id)?;
        self.name.as_ref().map_or(Ok(()), |name| write!(f, " {name:?}"))
    }
}

impl Json for Identity {
    fn write(&self, out: &mut String) {
        Object(&self.fields()).write(out);
    }
}
