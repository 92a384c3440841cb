//! What the kernel allows this process.

use std::fs;

/// The soft limit on `resource`, if there is one.
pub(crate) fn soft(resource: libc::__rlimit_resource_t) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(resource, &mut limit) };
    Some(limit.rlim_cur).filter(|&limit| limit != libc::RLIM_INFINITY)
}

/// Whether the kernel sets memory aside for every writable mapping.
pub(crate) fn is_overcommit_strict() -> bool {
    vm_setting("/proc/sys/vm/overcommit_memory") == Some(2)
}

fn vm_setting(path: &str) -> Option<usize> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}
