//! Giving a virtual thread an OS thread of its own.

/// Binds the calling virtual thread: it keeps the OS thread that it is on, shares it with no other,
/// and is a platform thread from then on. That OS thread ends with it. std has no such function.
///
/// vstd does this by itself when a thread calls libc to change its affinity, priority, credentials,
/// namespaces or sandbox. Call it first where such a change is made in inline assembly, as
/// `rustix` makes it by default, or where a library needs the same OS thread at each call. Since
/// vstd cannot see what is changed, the threads that the caller spawns afterwards are OS threads,
/// and inherit it. That also holds if the caller is a platform thread already.
///
/// ```
/// use vstd::thread;
///
/// let bound = thread::spawn(|| {
///     thread::bind();
///     thread::is_virtual()
/// });
/// assert!(!bound.join().unwrap());
/// ```
pub fn bind() {
    crate::rt::sched::bind(c"thread::bind");
    #[cfg(virtual_threads)]
    // SAFETY: it does not suspend.
    unsafe {
        crate::context::as_carrier(crate::sys::lineage::note_change);
    }
}
