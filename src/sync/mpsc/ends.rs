//! The two ends of a channel, which own it together.
//!
//! The last sender and the receiver each close their side and then raise `half_gone`. Whichever
//! finds it raised frees the channel. Unlike with an `Arc`, a clone changes only one counter.

use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::process;
use std::ptr::NonNull;

use crate::sync::raw::channel::Channel;
use crate::sys::atomic::Ordering::{AcqRel, Relaxed};
use crate::sys::atomic::{AtomicBool, AtomicUsize};

struct Shared<T> {
    senders: AtomicUsize,
    half_gone: AtomicBool,
    channel: Channel<T>,
}

/// One side's share of the allocation. Dropping it gives that share up.
struct Half<T>(NonNull<Shared<T>>);

impl<T> Drop for Half<T> {
    fn drop(&mut self) {
        // SAFETY: the allocation lasts until both halves have come here, and the second frees it.
        unsafe {
            if (*self.0.as_ptr()).half_gone.swap(true, AcqRel) {
                drop(Box::from_non_null(self.0));
            }
        }
    }
}

pub(crate) struct SendingEnd<T>(NonNull<Shared<T>>);

/// Not `Sync` and not `Clone`, so its holder is the only thread that receives.
pub(crate) struct ReceivingEnd<T>(Half<T>);

// SAFETY: an end moves messages between threads, and never shares one.
unsafe impl<T: Send> Send for SendingEnd<T> {}
// SAFETY: any number of threads may send at once.
unsafe impl<T: Send> Sync for SendingEnd<T> {}
// SAFETY: as for the sending end.
unsafe impl<T: Send> Send for ReceivingEnd<T> {}
impl<T> UnwindSafe for SendingEnd<T> {}
impl<T> RefUnwindSafe for SendingEnd<T> {}
impl<T> UnwindSafe for ReceivingEnd<T> {}
impl<T> RefUnwindSafe for ReceivingEnd<T> {}

pub(crate) fn split<T>(channel: Channel<T>) -> (SendingEnd<T>, ReceivingEnd<T>) {
    let shared =
        Shared { senders: AtomicUsize::new(1), half_gone: AtomicBool::new(false), channel };
    let shared = Box::into_non_null(Box::new(shared));
    (SendingEnd(shared), ReceivingEnd(Half(shared)))
}

impl<T> SendingEnd<T> {
    #[inline]
    fn shared(&self) -> &Shared<T> {
        // SAFETY: the senders' half is not given up while one of them exists.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Deref for SendingEnd<T> {
    type Target = Channel<T>;

    #[inline]
    fn deref(&self) -> &Channel<T> {
        &self.shared().channel
    }
}

impl<T> Clone for SendingEnd<T> {
    #[inline]
    fn clone(&self) -> Self {
        // Only leaked clones can get this far, and a wrapped count would free a live channel.
        if self.shared().senders.fetch_add(1, Relaxed) > usize::MAX / 2 {
            process::abort();
        }
        SendingEnd(self.0)
    }
}

impl<T> Drop for SendingEnd<T> {
    #[inline]
    fn drop(&mut self) {
        if self.shared().senders.fetch_sub(1, AcqRel) == 1 {
            let _half = Half(self.0);
            self.close_sending();
        }
    }
}

impl<T> Deref for ReceivingEnd<T> {
    type Target = Channel<T>;

    #[inline]
    fn deref(&self) -> &Channel<T> {
        // SAFETY: this end holds a half.
        unsafe { &self.0.0.as_ref().channel }
    }
}

impl<T> Drop for ReceivingEnd<T> {
    fn drop(&mut self) {
        // SAFETY: this is the receiver.
        unsafe { self.close_receiving() }
    }
}
