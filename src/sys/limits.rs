//! What the kernel allows this process, and how much of it is in use. Nothing here allocates.

use std::fs::File;
use std::io::Read;

/// The soft limit on `resource`, if there is one.
pub(crate) fn soft(resource: libc::__rlimit_resource_t) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(resource, &mut limit) };
    Some(limit.rlim_cur).filter(|&limit| limit != libc::RLIM_INFINITY)
}

/// Whether the kernel sets memory aside for every writable mapping.
pub(crate) fn is_overcommit_strict() -> bool {
    first_number("/proc/sys/vm/overcommit_memory") == Some(2)
}

/// `vm.max_map_count`, or its default if that cannot be read.
pub(crate) fn most_mappings() -> usize {
    first_number("/proc/sys/vm/max_map_count").unwrap_or(65_530)
}

/// How many mappings the process has. The kernel tells only by describing each.
pub(crate) fn mappings() -> Option<usize> {
    let mut file = File::open("/proc/thread-self/maps").ok()?;
    let (mut bytes, mut lines) = ([0; 4096], 0);
    loop {
        match file.read(&mut bytes).ok()? {
            0 => return Some(lines),
            len => lines += bytes[..len].iter().filter(|&&byte| byte == b'\n').count(),
        }
    }
}

/// The size of the process's address space.
pub(crate) fn pages_mapped() -> Option<usize> {
    first_number("/proc/thread-self/statm")
}

fn first_number(path: &str) -> Option<usize> {
    let mut bytes = [0; 32];
    let len = File::open(path).ok()?.read(&mut bytes).ok()?;
    str::from_utf8(&bytes[..len]).ok()?.split_whitespace().next()?.parse().ok()
}
