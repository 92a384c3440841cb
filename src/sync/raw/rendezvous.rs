//! A channel with no buffer. Whoever comes first waits, and the other moves the message.
//!
//! One wait queue holds either senders or the receiver, and its lock guards the parcel on each
//! waiter's stack, and every change of the sign. The sign spares a caller the lock when it shows
//! that there is nobody to meet.
//!
//! | Sign | The queue holds | Set by |
//! |---|---|---|
//! | `NOBODY` | Nothing | Whoever finds or leaves it empty |
//! | `SENDERS`, `RECEIVER` | Those, unless they have given up | One of them, as it queues |
//! | `CLOSED` | Nothing, for good | Either side, at its end |

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use crate::rt::Wait;
use crate::rt::wait_queue::{self, Entry, Outcome, Queue, Request};
use crate::sys::atomic::AtomicU8;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};

const NOBODY: u8 = 0;
const SENDERS: u8 = 1;
const RECEIVER: u8 = 2;
const CLOSED: u8 = 3;

/// A sender brings a full one and the receiver an empty one, and they swap.
type Parcel<T> = Cell<Option<T>>;

pub(crate) struct Rendezvous<T> {
    sign: AtomicU8,
    _passes: PhantomData<fn(T) -> T>,
}

/// Why two threads did not meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Miss {
    NobodyCame,
    Closed,
    Cancelled,
}

impl<T> Rendezvous<T> {
    pub(crate) fn new() -> Rendezvous<T> {
        Rendezvous { sign: AtomicU8::new(NOBODY), _passes: PhantomData }
    }

    pub(crate) fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// Without `terms`, does not wait.
    #[inline(never)]
    pub(crate) fn send(&self, message: T, terms: Option<Wait>) -> Result<(), (Miss, T)> {
        let parcel = Parcel::new(Some(message));
        let met = self.meet(&parcel, Request::Send(NonNull::from(&parcel).cast()), terms);
        met.map_err(|miss| (miss, parcel.take().expect("nobody took the message")))
    }

    /// Without `terms`, does not wait.
    #[inline(never)]
    pub(crate) fn receive(&self, terms: Option<Wait>) -> Result<T, Miss> {
        let parcel = Parcel::new(None);
        self.meet(&parcel, Request::Receive(NonNull::from(&parcel).cast()), terms)?;
        Ok(parcel.take().expect("a sender left its message"))
    }

    pub(crate) fn close(&self) {
        let mut queue = wait_queue::lock(self.address());
        self.sign.store(CLOSED, Release);
        queue.wake(usize::MAX);
    }

    fn meet(&self, parcel: &Parcel<T>, request: Request, terms: Option<Wait>) -> Result<(), Miss> {
        let (ours, theirs) = match request {
            Request::Send(_) => (SENDERS, RECEIVER),
            _ => (RECEIVER, SENDERS),
        };
        let attempt = match self.sign.load(Acquire) {
            CLOSED => Err(Miss::Closed),
            sign if sign != theirs => Err(Miss::NobodyCame),
            _ => self.swap_with_first(&mut wait_queue::lock(self.address()), parcel, request),
        };
        let (Err(Miss::NobodyCame), Some(terms)) = (attempt, terms) else { return attempt };

        let mut entry = Entry { request, at_front: false };
        loop {
            let mut attempt = Err(Miss::NobodyCame);
            match wait_queue::wait_as(self.address(), entry, terms, |queue| {
                attempt = self.swap_with_first(queue, parcel, request);
                let must_wait = attempt == Err(Miss::NobodyCame);
                if must_wait {
                    self.sign.store(ours, Relaxed);
                }
                must_wait
            }) {
                Outcome::Refused | Outcome::TimedOut => return attempt,
                Outcome::Granted => return Ok(()),
                Outcome::Cancelled => return Err(Miss::Cancelled),
                Outcome::Woken { .. } => entry.at_front = true,
            }
        }
    }

    fn swap_with_first(
        &self,
        queue: &mut Queue,
        parcel: &Parcel<T>,
        request: Request,
    ) -> Result<(), Miss> {
        if self.sign.load(Relaxed) == CLOSED {
            return Err(Miss::Closed);
        }
        let met = match (request, queue.first()) {
            (Request::Send(_), Some(Request::Receive(theirs)))
            | (Request::Receive(_), Some(Request::Send(theirs))) => {
                // SAFETY: a thread queued here is in `meet` on this channel, and leaves its parcel
                // alone until it is out of the queue.
                parcel.swap(unsafe { theirs.cast::<Parcel<T>>().as_ref() });
                queue.dismiss_first(true);
                Ok(())
            }
            _ => Err(Miss::NobodyCame),
        };
        if queue.is_empty() {
            self.sign.store(NOBODY, Relaxed);
        }
        met
    }
}
