//! Puts an OS thread to sleep on a word of memory. Waits may end early; callers loop.

pub(crate) use platform::{wait, wake};

#[inline]
pub(crate) fn wake_one(word: *const std::sync::atomic::AtomicU32) {
    wake(word, 1);
}

/// Sleeps for at most `time`, by the one call that every sandbox allows a thread.
#[cfg(virtual_threads)]
pub(crate) fn sleep(time: std::time::Duration) {
    wait(&std::sync::atomic::AtomicU32::new(0), 0, Some(time));
}

#[cfg(linux_kernel)]
mod platform {
    use std::ptr;
    use std::sync::atomic::AtomicU32;
    use std::time::Duration;

    // The wait queue is built on these calls, so they must not be intercepted.
    #[cfg(virtual_threads)]
    use crate::sys::symbol::syscall;

    #[cfg(not(virtual_threads))]
    fn syscall() -> unsafe extern "C" fn(libc::c_long, ...) -> libc::c_long {
        libc::syscall
    }

    /// Sleeps while `word` holds `expected`, for at most `timeout`. Leaves `errno` alone.
    pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        let timeout = timeout.map(|timeout| libc::timespec {
            tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: timeout.subsec_nanos() as _,
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the timeout outlive the call, and `errno` is this thread's.
        unsafe {
            let errno = libc::__errno_location().read();
            syscall()(libc::SYS_futex, word.as_ptr(), operation, expected, timeout);
            libc::__errno_location().write(errno);
        }
    }

    /// Wakes `count` sleepers on `word`, which may already have been freed.
    pub(crate) fn wake(word: *const AtomicU32, count: i32) {
        let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the kernel uses a private futex's address only as a key.
        unsafe { syscall()(libc::SYS_futex, word, operation, count) };
    }
}

#[cfg(not(linux_kernel))]
mod platform {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::sync::{Condvar, Mutex, PoisonError};
    use std::time::Duration;

    fn room(word: *const AtomicU32) -> &'static (Mutex<()>, Condvar) {
        static ROOMS: [(Mutex<()>, Condvar); 251] =
            [const { (Mutex::new(()), Condvar::new()) }; 251];
        &ROOMS[word.addr() % ROOMS.len()]
    }

    /// Sleeps while `word` holds `expected`, for at most `timeout`.
    pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        let (door, bell) = room(word);
        let inside = door.lock().unwrap_or_else(PoisonError::into_inner);
        if word.load(Ordering::Relaxed) == expected {
            match timeout {
                Some(timeout) => drop(bell.wait_timeout(inside, timeout)),
                None => drop(bell.wait(inside)),
            }
        }
    }

    /// Wakes at least `count` sleepers on `word`, which may already have been freed.
    pub(crate) fn wake(word: *const AtomicU32, _count: i32) {
        let (door, bell) = room(word);
        drop(door.lock());
        // Sleepers on other words share the room.
        bell.notify_all();
    }
}
