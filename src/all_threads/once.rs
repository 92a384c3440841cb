//! Keeps virtual threads out of glibc's `pthread_once` while another thread runs its routine.
//!
//! glibc still does the work, since it knows how to start again after an exception, a cancellation
//! or a fork. It wakes only those who sleep in the kernel, so virtual threads look again and again.

use std::cell::Cell;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::rt::bind::pthread_cancel::in_call;
use crate::rt::io::Backoff;
use crate::rt::{Reason, Wait, can_unmount};

/// In glibc's word. The higher bits count the forks.
const RUNNING: i32 = 1;

#[inline]
pub(super) fn wait_while_running(control: &AtomicI32) {
    if control.load(Relaxed) & RUNNING != 0 && can_unmount() {
        in_call(|| wait(control));
    }
}

#[cold]
fn wait(control: &AtomicI32) {
    let (running, mut backoff) = (running_in_this_process(), Backoff::default());
    while control.load(Relaxed) == running {
        let _ = backoff.pause(Wait::new(Reason::Object("once", control.as_ptr().addr())));
    }
}

/// The word of a routine that runs now, and not in an ancestor that forked meanwhile.
fn running_in_this_process() -> i32 {
    thread_local! {
        static CONTROL: AtomicI32 = const { AtomicI32::new(0) };
        static SEEN: Cell<i32> = const { Cell::new(0) };
    }
    extern "C" fn look() {
        SEEN.set(CONTROL.with(|control| control.load(Relaxed)));
    }
    // SAFETY: the control is the calling thread's alone.
    CONTROL.with(|control| unsafe { libc::pthread_once(control.as_ptr(), look) });
    SEEN.get()
}
