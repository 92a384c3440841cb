//! Which thread a report is about.

use std::fmt;
use std::panic::Location;

use super::json::{Json, Object};
use crate::rt::thread::record::Record;

/// Beyond every real id, and exact in JSON.
const FOREIGN_IDS: u64 = 1_000_000_000_000_000;

/// A thread. It displays as `#7 "name"`, or as `OS thread 4243 "name"` if it has no `ThreadId` yet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identity {
    /// The number in its [`ThreadId`](crate::thread::ThreadId), or else 10¹⁵ more than the kernel's.
    pub id: u64,
    /// Its name, exactly as it was given. In a dump, a thread that vstd did not start may have the kernel's.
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

    /// An OS thread that has no record.
    #[cfg(linux_kernel)]
    pub(super) fn foreign(os_id: u32, name: String) -> Identity {
        let (id, name) = (FOREIGN_IDS + u64::from(os_id), Some(name));
        Identity { id, name, is_virtual: false, bound_by: None, spawned_at: None }
    }

    pub(super) fn is_foreign(&self) -> bool {
        self.id >= FOREIGN_IDS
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
        match self.id.checked_sub(FOREIGN_IDS) {
            Some(os_id) => write!(f, "OS thread {os_id}")?,
            None => write!(f, "#{}", self.id)?,
        }
        self.name.as_ref().map_or(Ok(()), |name| write!(f, " {name:?}"))
    }
}

impl Json for Identity {
    fn write(&self, out: &mut String) {
        Object(&self.fields()).write(out);
    }
}
