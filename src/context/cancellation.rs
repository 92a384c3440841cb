//! glibc's side of `pthread_cancel`, which works on a virtual thread's descriptor as on any other.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use libc::siginfo_t;

use super::signals::{RawAction, swap_raw_action};
use super::tls::block::Block;
use super::tls::glibc::Glibc;
use super::tls::layout::{self, layout};
use crate::sys::os_thread;
use crate::sys::symbol::Next;

const SIGCANCEL: c_int = 32;
const ENABLE: c_int = 0;
const DISABLE: c_int = 1;
const DEFERRED: c_int = 0;

/// In the descriptor's `cancelhandling`. Below it are the state, the type and a request.
const EXITING: u32 = 0x10;
const CANCELLED: u32 = 0x08;
const CANCELLING: u32 = 0x04;

unsafe extern "C-unwind" {
    fn pthread_testcancel();
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
    fn pthread_setcanceltype(kind: c_int, before: *mut c_int) -> c_int;
}

static WORD_OFFSET: OnceLock<usize> = OnceLock::new();

/// Says whether this glibc has what the other functions here need.
pub(crate) fn prepare() -> bool {
    // SAFETY: that symbol describes a field.
    let find = |glibc: Glibc| unsafe { glibc.offset(c"_thread_db_pthread_cancelhandling") };
    Glibc::open().and_then(find).map(|offset| WORD_OFFSET.get_or_init(|| offset)).is_ok()
}

fn own_word() -> &'static AtomicU32 {
    let offset = *WORD_OFFSET.get().expect("cancellation has been prepared for");
    // SAFETY: the word is in the calling thread's descriptor, and glibc too uses it atomically.
    unsafe { &*Block::current().at(layout().descriptor + offset as isize) }
}

/// Gives the caller the state of a new thread.
pub(super) fn reset() {
    let bits = 2 * EXITING - 1;
    if own_word().load(Relaxed) & bits != 0 {
        own_word().fetch_and(!bits, Relaxed);
    }
    // SAFETY: no request is left to act on. Some builds of 2.34 and 2.35 keep these two elsewhere.
    unsafe {
        pthread_setcanceltype(DEFERRED, ptr::null_mut());
        pthread_setcancelstate(ENABLE, ptr::null_mut());
    }
}

/// Runs `f` out of the reach of glibc's cancellation, and tells it whether that could have acted.
/// An asynchronous one acts as this returns.
pub(crate) fn disabling<R>(f: impl FnOnce(bool) -> R) -> R {
    let mut state = DISABLE;
    // SAFETY: `state` is valid for the write.
    unsafe { pthread_setcancelstate(DISABLE, &mut state) };
    let result = f(state == ENABLE && own_word().load(Relaxed) & EXITING == 0);
    // SAFETY: this puts back what the program chose.
    unsafe { pthread_setcancelstate(state, ptr::null_mut()) };
    result
}

/// Whether glibc knows of a request for the caller.
pub(crate) fn is_pending() -> bool {
    WORD_OFFSET.get().and(layout::learnt()).is_some() && own_word().load(Relaxed) & CANCELLED != 0
}

/// Unwinds the caller if it has been cancelled, and allows that.
///
/// # Safety
/// The program is at a cancellation point, and no frame since its call has anything to drop.
pub(crate) unsafe fn act() {
    // SAFETY: the caller's promise.
    unsafe { pthread_testcancel() }
}

/// glibc's `pthread_cancel`.
///
/// # Safety
/// As for that.
pub(crate) unsafe fn cancel(thread: libc::pthread_t) -> c_int {
    type Real = unsafe extern "C-unwind" fn(libc::pthread_t) -> c_int;
    static REAL: Next = Next::new(c"pthread_cancel");
    // SAFETY: that is its type, and the caller's promise.
    unsafe { REAL.get::<Real>().map_or(libc::ENOSYS, |real| real(thread)) }
}

/// Carries out a request that the program has made. Not by `pthread_cancel`, which from glibc 2.43 on takes
/// a virtual thread's descriptor for that of a thread that has exited.
#[cold]
pub(crate) fn cancel_caller() {
    own_word().fetch_or(CANCELLING | CANCELLED, Relaxed);
    let mut kind = DEFERRED;
    // SAFETY: this puts back what the program chose. If that is asynchronous, glibc then acts.
    unsafe {
        pthread_setcanceltype(DEFERRED, &mut kind);
        pthread_setcanceltype(kind, ptr::null_mut());
    }
}

type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

/// glibc's handler, and the function by which a thread accepts a request.
static CHAIN: OnceLock<(usize, fn() -> bool)> = OnceLock::new();

/// Has [`signal`] call `accept` on whatever thread it finds mounted. glibc installs its own handler at the
/// first cancellation, so this comes before any.
pub(crate) fn listen(accept: fn() -> bool) {
    // SAFETY: the thread is not cancelled, since it has disabled that. Ours passes on glibc's signals.
    CHAIN.get_or_init(|| unsafe {
        let _ = os_thread::run_bare(|| {
            pthread_setcancelstate(DISABLE, ptr::null_mut());
            cancel(libc::pthread_self());
        });
        let glibcs = swap_raw_action(SIGCANCEL, ptr::null());
        if glibcs.handler > libc::SIG_IGN {
            let handler = on_signal as Handler as usize;
            swap_raw_action(SIGCANCEL, &RawAction { handler, ..glibcs });
        }
        (glibcs.handler, accept)
    });
}

/// Marked as queued, which glibc's handler ignores: it would cancel any thread that it found.
pub(crate) fn signal(os_thread: u32) {
    if CHAIN.get().is_some_and(|&(glibcs, _)| glibcs > libc::SIG_IGN) {
        // SAFETY: the structure is plain data, and the signal has a handler.
        unsafe {
            let mut info: siginfo_t = mem::zeroed();
            (info.si_signo, info.si_code) = (SIGCANCEL, libc::SI_QUEUE);
            // `si_pid` follows the three numbers and their padding.
            ptr::from_mut(&mut info).cast::<c_int>().add(4).write(libc::getpid());
            let [process, thread] = [std::process::id(), os_thread].map(libc::c_long::from);
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, SIGCANCEL, &info);
        }
    }
}

unsafe extern "C-unwind" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(&(glibcs, accept)) = CHAIN.get() else { return };
    // SAFETY: the kernel passes a valid `info`. From 2.41 on, only glibc's handler can tell that a
    // cancellation point was interrupted.
    unsafe {
        if (*info).si_code == libc::SI_QUEUE && accept() {
            (*info).si_code = libc::SI_TKILL;
        }
        mem::transmute::<usize, Handler>(glibcs)(signal, info, context);
    }
}
