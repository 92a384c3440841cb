//! pthread's and C11's mutexes, condition variables, rwlocks, barriers and semaphores.
//!
//! The objects stay glibc's, and so do the OS threads that wait for them. A virtual thread takes
//! one with glibc's call that cannot wait, and between attempts waits in a `line` beside it. Whoever
//! releases the object does so with glibc's call, and then serves the line. So glibc's own uses of
//! an object, a signal handler's and a forked child's all find what they expect.
//!
//! Barriers have no call that cannot wait, and are vstd's own. Objects that processes share are
//! left to glibc altogether.

mod barrier;
mod condvar;
mod event_count;
mod exports;
mod layout;
mod line;
mod mutex;
mod original;
mod rwlock;
mod semaphore;

/// Makes before `main` the lookups that a signal handler could not.
pub(super) fn prepare() {
    for symbol in original::ALL {
        symbol.address();
    }
    layout::learnt();
}
