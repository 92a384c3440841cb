//! Keeps the slot of a thread whose `pthread_t` has been given out, for as long as its record lives.
//!
//! | `pthread` | Marks | Meaning |
//! |---|---|---|
//! | null | | It has not started, or its slot has been recycled |
//! | a slot | | It runs there. A carrier that ends it with `Named` sets `Leased`, and otherwise null |
//! | a slot | `Leased` | It has ended, and the slot is released with the record |

use std::sync::atomic::Ordering::{Acquire, Release};

use super::carrier::with_carrier;
use crate::context::Reservation;
use crate::context::pthread::Pthread;
use crate::rt::task::binding::Mark;
use crate::rt::task::header::{Task, TaskRef};
use crate::rt::task::pin::pinned;

/// The slot of a thread that has started, and is the caller or is sure to get a lease.
pub(crate) fn pthread_of(thread: &Task) -> Option<Pthread> {
    // SAFETY: the word is null or holds the thread's slot.
    unsafe { Pthread::from_raw(thread.scheduling.pthread.load(Acquire)) }
}

/// Gives `thread` its slot before its first turn, and sees to it that it gets a lease.
#[cfg(all_threads)]
pub(crate) fn choose_slot(thread: &mut crate::rt::task::runnable::Runnable) -> Pthread {
    use crate::context::Context;
    use crate::rt::task::state::Stack;

    let Stack::Reserved(stack, modes) = std::mem::take(&mut thread.machine().stack) else {
        unreachable!("it has not started")
    };
    let main = super::scheduler::scheduler().expect("the thread is virtual").life.main;
    let task = thread.as_raw().as_ptr().cast_const().cast();
    let context = pinned(|| {
        with_carrier(|it| Context::ahead((stack, modes), it.map(|it| &it.host), main, task))
    });
    let pthread = context.pthread();
    thread.machine().stack = Stack::Chosen(context);
    thread.scheduling.pthread.store(pthread.into_raw(), Release);
    thread.scheduling.binding.set(Mark::Named);
    pthread
}

/// Gives a slot to `thread`, which has ended and has none. Only one caller does this.
pub(crate) fn grant(thread: &TaskRef, stack: Reservation) -> Pthread {
    let pthread = pinned(|| Pthread::lease(stack, None, thread.as_raw().cast()));
    thread.scheduling.pthread.store(pthread.into_raw(), Release);
    thread.scheduling.binding.set(Mark::Leased);
    pthread
}

/// Called as the record of a virtual thread is freed.
#[inline]
pub(crate) fn end_lease(thread: &Task) {
    #[inline(never)]
    fn release(pthread: Pthread) {
        // SAFETY: the thread's carrier has let go of the record, and so has whoever held its id.
        pinned(|| with_carrier(|it| unsafe { pthread.release(it.map(|it| &it.host)) }));
    }
    if thread.scheduling.binding.has(Mark::Leased) {
        pthread_of(thread).into_iter().for_each(release);
    }
}
