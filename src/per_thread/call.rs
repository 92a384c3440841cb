//! A call that the program has made, on its way to libc or the kernel.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::{mem, ptr};

use crate::context;
use crate::rt::bind::pthread_cancel::in_call;
use crate::rt::sched;
use crate::sys::errno;
use crate::sys::symbol::{self, Next};

/// Both supported ABIs pass up to six integers in registers, whatever the function's own type.
pub(super) type Words = [usize; 6];

type Function = unsafe extern "C-unwind" fn(usize, ...) -> c_long;

/// Changing an argument for one that is just as valid keeps the promise made to [`Call::new`].
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) name: &'static CStr,
    pub(super) words: Words,
    /// libc's function, unless the call came through `syscall`.
    next: Option<&'static Next>,
    number: Option<c_long>,
}

impl Call {
    /// # Safety
    /// The program has made this call, and it is passed on at most once, before it returns.
    #[inline(always)]
    pub(super) unsafe fn new(
        name: &'static CStr,
        next: Option<&'static Next>,
        number: Option<c_long>,
        words: Words,
    ) -> Call {
        Call { name, words, next, number }
    }

    /// An argument that is an `int`, whose upper half is undefined.
    #[inline(always)]
    pub(super) fn int(&self, index: usize) -> c_int {
        self.words[index] as c_int
    }

    #[inline(always)]
    pub(super) fn pointer<T>(&self, index: usize) -> *mut T {
        ptr::with_exposed_provenance_mut(self.words[index])
    }

    #[inline(always)]
    pub(super) fn with(mut self, index: usize, word: usize) -> Call {
        self.words[index] = word;
        self
    }

    /// Whether libc's function has been found.
    #[inline(always)]
    pub(super) fn is_ready(&self) -> bool {
        self.next.and_then(Next::known).is_some()
    }

    /// If the function returns an `int`, so does this.
    #[inline(always)]
    pub(super) fn pass(self) -> c_long {
        let [a, b, c, d, e, f] = self.words;
        match self.next.and_then(Next::known) {
            // SAFETY: the promise made to `new`.
            Some(next) => unsafe {
                mem::transmute::<*mut c_void, Function>(next)(a, b, c, d, e, f)
            },
            None => self.pass_slowly(),
        }
    }

    #[cold]
    #[inline(never)]
    fn pass_slowly(self) -> c_long {
        if self.next.is_some_and(|next| next.address().is_some()) {
            return self.pass();
        }
        // SAFETY: the promise made to `new`.
        self.number
            .map_or_else(|| fail(libc::ENOSYS), |number| unsafe { to_kernel(number, self.words) })
    }

    /// Gives the caller its OS thread for good, if it is virtual.
    pub(super) fn bind_caller(&self) {
        in_call(|| sched::bind(self.name));
    }
}

/// # Safety
/// As for `syscall`.
#[inline(always)]
pub(super) unsafe fn to_kernel(number: c_long, words: Words) -> c_long {
    #[cold]
    #[inline(never)]
    unsafe fn directly(number: c_long, words: Words) -> c_long {
        // SAFETY: the caller's promise.
        match unsafe { context::syscall(number, words) } {
            error @ -4095..0 => fail(-error as c_int),
            result => result as c_long,
        }
    }
    let [a, b, c, d, e, f] = words;
    // SAFETY: the caller's promise, and that is the function's type.
    unsafe {
        match symbol::SYSCALL.known() {
            Some(next) => {
                mem::transmute::<*mut c_void, Function>(next)(number as usize, a, b, c, d, e, f)
            }
            None => directly(number, words),
        }
    }
}

pub(super) fn fail(errno: c_int) -> c_long {
    errno::set(errno);
    -1
}

pub(super) fn has_failed(result: c_long) -> bool {
    result as c_int == -1
}

/// Makes a system call on behalf of a pthread function, which returns its error.
///
/// # Safety
/// As for `syscall`.
pub(super) unsafe fn as_pthread_function(
    number: c_long,
    [a, b, c, d]: [usize; 4],
) -> Result<usize, c_int> {
    // SAFETY: the caller's promise.
    let result = unsafe { context::syscall(number, [a, b, c, d, 0, 0]) };
    usize::try_from(result).map_err(|_| -result as c_int)
}

pub(super) fn error_number<T>(result: Result<T, c_int>) -> c_long {
    result.err().unwrap_or(0).into()
}
