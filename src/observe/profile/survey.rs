//! Lists the process's OS threads, and whose code each runs.

use std::collections::BTreeMap;

use super::tally::Who;
use crate::observe::dump::foreign::{kernel_name, os_ids};
use crate::rt::inspect::census::Census;
use crate::rt::sched::metrics::CarrierView;
use crate::rt::thread::record::ThreadRef;
use crate::rt::thread::registry;
use crate::rt::wake::terms::Waiting;
use crate::sys::os_thread;

pub(super) enum Role {
    /// With the thread that is mounted on it.
    Carrier(CarrierView, Option<ThreadRef>),
    Platform(ThreadRef, Option<Waiting>),
    /// It has no record: it is a dependency's, or one of the runtime's helpers.
    Other,
}

impl Role {
    pub(super) fn who(&self, os_id: u32) -> Who {
        match self {
            Role::Carrier(_, Some(thread)) | Role::Platform(thread, _) => Who::of(thread),
            _ => Who { name: kernel_name(os_id), spawned_at: None },
        }
    }
}

/// By the kernel's ids, and without the caller.
pub(super) fn os_threads(census: Option<&Census>) -> BTreeMap<u32, Role> {
    let mut all: BTreeMap<_, _> = os_ids().into_iter().map(|id| (id, Role::Other)).collect();
    for (view, thread) in census.map_or_default(Census::carriers) {
        all.insert(view.os_id, Role::Carrier(view, thread));
    }
    for platform in registry::platform_threads() {
        all.extend(platform.os_id.zip(Some(Role::Platform(platform.thread, platform.waiting))));
    }
    all.remove(&os_thread::id());
    all
}
