//! The symbols, defined as `intercept` defines its own.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on its caller's promises")]

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;

use libc::{pthread_attr_t, pthread_t};

use super::{cancel, create, last_thread, names, once, readiness};
use crate::context;
use crate::context::arch::landing::preface;
use crate::context::routine::{self, Routine};
use crate::intercept::export::{export, in_c11};
use crate::per_thread::exports as below;
use crate::rt::bind::pthread_cancel::in_call;
use crate::sys::fork;
use crate::sys::symbol::Next;

type Main = unsafe extern "C-unwind" fn(c_int, *mut c_void, *mut c_void) -> c_int;
type StartMain =
    unsafe extern "C-unwind" fn(Main, c_int, usize, usize, usize, usize, usize) -> c_int;

static START_MAIN: Next = Next::new(c"__libc_start_main");
static ONCE: Next = Next::new(c"pthread_once");
static EXIT: Next = Next::new(c"pthread_exit");

fork::before_main!(FIND_ORIGINALS, || _ = [&ONCE, &EXIT].map(Next::address));

static MAIN: OnceLock<Main> = OnceLock::new();

export! {
    fn __libc_start_main(
        main: Main, count: c_int, words: usize, init: usize, fini: usize, loaders_fini: usize,
        stack_end: usize
    ) -> c_int {
        MAIN.get_or_init(|| main);
        let start = START_MAIN.get::<StartMain>().expect("glibc starts every program");
        start(begin, count, words, init, fini, loaders_fini, stack_end)
    }
}

unsafe extern "C-unwind" fn begin(count: c_int, words: *mut c_void, vars: *mut c_void) -> c_int {
    readiness::note_main();
    last_thread::note_main();
    unsafe { MAIN.wait()(count, words, vars) }
}

export! {
    fn pthread_create(
        id: *mut pthread_t, attributes: *const pthread_attr_t, routine: Routine,
        argument: *mut c_void
    ) -> c_int {
        in_call(|| create::create(id, attributes, routine, argument)).unwrap_or_else(|| {
            context::create_pthread(id.cast(), attributes.cast_mut().cast(), routine as _, argument)
        })
    }
}

export! {
    fn pthread_cancel(id: pthread_t) -> c_int { cancel::cancel(id) }
}

export! {
    fn pthread_setname_np(id: pthread_t, name: *const c_char) -> c_int {
        let error = below::pthread_setname_np::body(id as _, name.expose_provenance(), 0, 0, 0, 0);
        if error as c_int == 0 {
            in_call(|| names::note(id, CStr::from_ptr(name)));
        }
        error as c_int
    }
}

/// Defines symbols that leave no frame, since exits and exceptions unwind through their originals.
macro_rules! prefaced {
    ($($name:ident: $before:ident,)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            naked_asm!(preface!(), sym $before)
        }
    )*};
}

prefaced! {
    pthread_exit: before_exit,
    thrd_exit: before_exit,
    pthread_once: before_once,
    call_once: before_once,
}

extern "C" fn before_exit(value: *mut c_void) -> *mut c_void {
    routine::note_exit_value(value);
    last_thread::note_early_end(unsafe { libc::pthread_self() });
    EXIT.address().expect("every libc has `pthread_exit`")
}

extern "C-unwind" fn before_once(control: &AtomicI32) -> *mut c_void {
    once::wait_while_running(control);
    ONCE.address().expect("every libc has `pthread_once`")
}

// C11's threads are pthreads, but glibc's own calls between the two cannot be intercepted. Their
// routine returns an `int` in the same register, and `thrd_join` reads only that half.

export! {
    fn thrd_create(id: *mut pthread_t, routine: Routine, argument: *mut c_void) -> c_int {
        in_c11(pthread_create(id, ptr::null(), routine, argument))
    }
}

export! {
    fn thrd_join(id: pthread_t, result: *mut c_int) -> c_int {
        let mut value = 0_usize;
        let to = (&raw mut value).expose_provenance();
        let error = below::pthread_join::body(id as _, to, 0, 0, 0, 0) as c_int;
        if let (0, Some(result)) = (error, result.as_mut()) {
            *result = value as c_int;
        }
        in_c11(error)
    }
}

export! {
    fn thrd_detach(id: pthread_t) -> c_int { in_c11(libc::pthread_detach(id)) }
}

export! {
    fn thrd_current() -> pthread_t { libc::pthread_self() }
}
