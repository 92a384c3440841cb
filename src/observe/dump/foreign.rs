//! Finds the OS threads that neither vstd started nor have a record.

use std::collections::HashSet;
use std::fs;

use crate::rt::thread::registry;

/// As the kernel knows it.
pub(super) struct Foreigner {
    pub(super) os_id: u32,
    pub(super) name: String,
}

/// The kernel's numbers for the process's threads.
pub(in crate::observe) fn os_ids() -> Vec<u32> {
    // A `/proc` of another pid namespace has other numbers than the threads know themselves by.
    let own = fs::read_link("/proc/thread-self").ok();
    if own.and_then(|it| it.file_name()?.to_str()?.parse().ok()) != registry::os_id() {
        return Vec::new();
    }
    let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect()
}

/// `None` once the thread has ended.
pub(in crate::observe) fn kernel_name(os_id: u32) -> Option<String> {
    let name = fs::read(format!("/proc/self/task/{os_id}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}

/// Those of `os_ids` that are not `known`, nor the runtime's.
pub(super) fn among(os_ids: Vec<u32>, known: &HashSet<u32>) -> Vec<Foreigner> {
    let unknown = os_ids.into_iter().filter(|os_id| !known.contains(os_id));
    let named = unknown.filter_map(|os_id| Some(Foreigner { os_id, name: kernel_name(os_id)? }));
    named.filter(|thread| !may_be_the_runtimes(thread.os_id, &thread.name)).collect()
}

/// A name alone proves nothing, since a thread inherits that of the carrier that started it.
#[cfg(virtual_threads)]
pub(in crate::observe) fn may_be_the_runtimes(os_id: u32, name: &str) -> bool {
    use crate::sys::os_thread::{cpu_clock, cpu_time, has_been_own};
    let has_run = !cpu_time(cpu_clock(os_id)).is_zero();
    !has_run || (name.starts_with("vstd-") && has_been_own(os_id))
}

#[cfg(not(virtual_threads))]
fn may_be_the_runtimes(_: u32, name: &str) -> bool {
    name.starts_with("vstd-")
}
