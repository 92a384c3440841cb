//! The threads that wait beside one of glibc's objects, for their next attempt to take it.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{compiler_fence, fence};

use super::event_count::EventCount;
use super::layout::{MUTEX, own_id};
use crate::intercept::futex::wake_in_queue;
use crate::intercept::in_call;
use crate::rt::io::Backoff;
use crate::rt::wait::moment::Moment;
use crate::rt::wait_queue::{self, Outcome, Request};
use crate::rt::{self, Reason, Wait};
use crate::sync::raw::fairness::Fairness;

const HASH_BITS: u32 = 12;

type Table = [EventCount; 1 << HASH_BITS];

static LOCKS: Table = [const { EventCount::new() }; _];
/// Apart, since threads wait long on many of them, which would send every unlock to the queue.
static CONDVARS: Table = [const { EventCount::new() }; _];

/// When a call gives up, as its caller said it.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Never,
    At(libc::clockid_t, *const libc::timespec),
}

impl Limit {
    /// `None` if glibc would call the limit invalid.
    ///
    /// # Safety
    /// The time is null or valid.
    pub(super) unsafe fn end(self) -> Option<Option<Moment>> {
        let Limit::At(clock, time) = self else { return Some(None) };
        // SAFETY: the caller's promise.
        Moment::for_pthreads(clock, unsafe { time.as_ref() }?).map(Some)
    }
}

/// Each is a place inside the object at which no futex can be. So a wake that comes after the
/// object has been freed finds only waiters of the same kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Mutex = 1,
    Readers = 2,
    Writers = 3,
    Semaphore = 5,
    Barrier = 6,
    Condvar = 7,
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    address: usize,
    kind: Kind,
}

impl Line {
    #[inline]
    pub(super) fn of<T>(object: *const T, kind: Kind) -> Line {
        Line { address: object.expose_provenance(), kind }
    }

    /// An address that no object of vstd's has.
    #[inline]
    pub(super) fn key(self) -> usize {
        !(self.address + self.kind as usize)
    }

    /// The two lines of an rwlock share one.
    #[inline]
    pub(super) fn events(self) -> &'static EventCount {
        let table = if self.kind == Kind::Condvar { &CONDVARS } else { &LOCKS };
        &table[self.address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (usize::BITS - HASH_BITS)]
    }

    pub(super) fn terms(self, end: Option<Moment>) -> Wait {
        let object = |name| Reason::Object(name, self.address);
        let terms = Wait::new(match self.kind {
            Kind::Mutex => Reason::Lock(&MUTEX, self.address),
            Kind::Readers => object("pthread rwlock read"),
            Kind::Writers => object("pthread rwlock write"),
            Kind::Semaphore => object("POSIX semaphore"),
            Kind::Barrier => object("pthread barrier"),
            Kind::Condvar => object("pthread condvar"),
        });
        let terms = match self.kind {
            Kind::Semaphore => terms.interruptible(end.is_some()),
            Kind::Condvar => terms.as_cancellation_point(),
            _ => terms,
        };
        end.map_or(terms, |end| end.limit(terms))
    }

    /// Repeats `attempt` while it says `EBUSY`, or until `end`. Unless `will_be_announced`, the
    /// holder may release the object without serving the line, so the thread looks again soon.
    pub(super) fn acquire(
        self,
        end: Option<Moment>,
        attempt: impl Fn() -> c_int,
        will_be_announced: impl Fn() -> bool,
    ) -> c_int {
        let watch = self.events().watch();
        let (mut fairness, mut backoff, id) = (Fairness::new(), Backoff::default(), own_id());
        loop {
            let seen = watch.changes();
            match attempt() {
                libc::EBUSY => {}
                result => return result,
            }
            if end.is_some_and(Moment::has_come) {
                // The caller may have been woken to look on behalf of the whole line.
                self.wake(1);
                // A loop of waits that all end at once would otherwise never give way.
                rt::checkpoint();
                return libc::ETIMEDOUT;
            }
            if !will_be_announced() {
                let _ = backoff.pause(self.terms(end));
                continue;
            }
            let entry = fairness.entry(Request::LockFor(id));
            match wait_queue::wait_as(self.key(), entry, self.terms(end), |_| {
                watch.changes() == seen
            }) {
                Outcome::Granted => return 0,
                Outcome::Woken { .. } => fairness.woken(),
                Outcome::Cancelled => return libc::EINTR,
                _ => {}
            }
        }
    }

    /// Called once glibc has released the object. Says whether the line needs serving.
    #[inline]
    pub(super) fn announce(self) -> bool {
        // glibc releases with a locked instruction, which on x86-64 is a full barrier already.
        if cfg!(target_arch = "x86_64") {
            compiler_fence(SeqCst)
        } else {
            fence(SeqCst)
        }
        self.events().announce()
    }

    /// Wakes the first in line. If that is starving, `take_for` is given its id, and says whether
    /// it took the object for it. Only then is the object sure not to have been freed.
    #[inline(never)]
    pub(super) fn serve(self, take_for: impl FnOnce(c_int) -> bool) {
        if rt::is_pinned() || rt::io::reactor::reactor().is_none() {
            return self.wake(1);
        }
        in_call(|| {
            let mut queue = wait_queue::lock(self.key());
            let granted = matches!(queue.first(), Some(Request::LockFor(id)) if take_for(id));
            queue.dismiss_first(granted);
        });
    }

    #[inline]
    pub(super) fn wake(self, limit: usize) {
        wake_in_queue(self.key(), limit);
    }
}
