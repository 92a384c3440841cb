//! Starting threads.

use std::{fmt, io};

use super::join_handle::JoinHandle;
use crate::rt::spawn::handle::Options;
use crate::runtime;

/// Sets a thread's name, stack size and kind before it starts.
///
/// ```
/// use vstd::thread;
///
/// let worker = thread::Builder::new().name("worker".into()).stack_size(64 * 1024);
/// let handle = worker.spawn(|| thread::current().name().map(String::from))?;
/// assert_eq!(handle.join().unwrap().as_deref(), Some("worker"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use = "must eventually spawn the thread"]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
    platform: bool,
}

impl Builder {
    /// An unnamed virtual thread with std's stack size: `RUST_MIN_STACK`, or else 2 MiB.
    #[allow(clippy::new_without_default, reason = "std's has no `Default`")]
    #[inline]
    pub fn new() -> Builder {
        Builder { name: None, stack_size: None, platform: false }
    }

    /// Names the thread, for panic messages and dumps. A name with a NUL makes the spawn panic.
    pub fn name(self, name: String) -> Builder {
        Builder { name: Some(name), ..self }
    }

    /// Gives the thread at least `size` bytes of stack. Only the pages it touches cost memory.
    pub fn stack_size(self, size: usize) -> Builder {
        Builder { stack_size: Some(size), ..self }
    }

    /// Makes the thread an OS thread, for code that needs its own tid, affinity, priority or
    /// signals. std has no such method.
    ///
    /// ```
    /// use vstd::thread;
    ///
    /// let handle = thread::Builder::new().platform().spawn(thread::is_virtual)?;
    /// assert!(!handle.join().unwrap());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn platform(self) -> Builder {
        Builder { platform: true, ..self }
    }

    /// Starts the thread.
    ///
    /// # Errors
    /// Fails if the system cannot provide a stack, or if a `VSTD_` setting is wrong.
    #[inline]
    #[track_caller]
    pub fn spawn<F, T>(self, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: `'static` values borrow nothing that could end.
        unsafe { self.spawn_unchecked(f) }
    }

    /// Like [`spawn`](Self::spawn), for a closure or a result that borrows.
    ///
    /// # Safety
    /// Whatever the closure and its result borrow must outlive the thread, for example because it
    /// is joined first.
    #[inline]
    #[track_caller]
    pub unsafe fn spawn_unchecked<F, T>(self, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        // SAFETY: the caller's promise.
        unsafe { runtime::spawn(self.into_options(), f) }.map(JoinHandle::new)
    }

    #[inline]
    pub(crate) fn into_options(self) -> Options {
        let Builder { name, stack_size, platform } = self;
        Options { name, stack_size, platform, ..Options::default() }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Builder");
        fields.field("name", &self.name).field("stack_size", &self.stack_size);
        // std's text has this field, which only an unstable method can change.
        fields.field("no_hooks", &false);
        if self.platform {
            fields.field("platform", &true);
        }
        fields.finish()
    }
}

/// Runs `f` on a new virtual thread.
///
/// # Panics
/// Panics where [`Builder::spawn`] returns an error.
#[inline]
#[track_caller]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    Builder::new().spawn(f).expect("failed to spawn thread")
}
