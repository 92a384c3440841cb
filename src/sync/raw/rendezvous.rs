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
//!
//! A select has no parcel until its arm has been chosen, and waits with an [`Offer`] instead. So one that
//! comes second first takes its *partner* out of the queue, and swaps later. Whoever has a select for
//! a partner gives it their own parcel, and waits for it to swap.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use crate::rt::wait_queue::{self, Entry, Held, Outcome, Queue, Request, Seat};
use crate::rt::{Reason, Wait, Waker};
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicBool, AtomicU8};

const NOBODY: u8 = 0;
const SENDERS: u8 = 1;
const RECEIVER: u8 = 2;
const CLOSED: u8 = 3;

/// A sender brings a full one and the receiver an empty one, and they swap.
pub(super) type Parcel<T> = Cell<Option<T>>;

/// One arm of a select that waits.
pub(super) struct Offer<'a> {
    /// Shared by the select's arms. Whoever clears it has chosen theirs.
    pub(super) is_open: &'a AtomicBool,
    /// Filled by that thread, before it grants the request.
    pub(super) partner: Cell<Option<Held>>,
}

/// # Safety
/// The pointer is from a request whose waker has not fired.
unsafe fn offer_at<'a>(offer: NonNull<()>) -> &'a Offer<'a> {
    // SAFETY: a select keeps its offers until then.
    unsafe { offer.cast().as_ref() }
}

fn is_senders(request: Request) -> bool {
    matches!(request, Request::Send(_) | Request::Select { sends: true, .. })
}

/// The signs of a thread that `sends` or receives, and of those whom it can meet.
fn signs(sends: bool) -> (u8, u8) {
    if sends { (SENDERS, RECEIVER) } else { (RECEIVER, SENDERS) }
}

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
        let sends = is_senders(request);
        loop {
            if let Some(result) = self.meet_unless_select(parcel, request, terms) {
                return result;
            }
            // SAFETY: the partner is from this channel.
            if self.take_partner(sends).is_ok_and(|it| unsafe { self.swap_with(it, parcel, sends) })
            {
                return Ok(());
            }
        }
    }

    /// `None`, here and below, if the thread to meet is in a select.
    #[inline]
    fn meet_unless_select(
        &self,
        parcel: &Parcel<T>,
        request: Request,
        terms: Option<Wait>,
    ) -> Option<Result<(), Miss>> {
        const NOBODY_CAME: Option<Result<(), Miss>> = Some(Err(Miss::NobodyCame));
        let (ours, theirs) = signs(is_senders(request));
        let attempt = match self.sign.load(Acquire) {
            CLOSED => Some(Err(Miss::Closed)),
            sign if sign != theirs => NOBODY_CAME,
            _ => self.swap_with_first(&mut wait_queue::lock(self.address()), parcel, request),
        };
        let (NOBODY_CAME, Some(terms)) = (attempt, terms) else { return attempt };

        let mut entry = Entry { request, at_front: false };
        loop {
            let mut attempt = NOBODY_CAME;
            match wait_queue::wait_as(self.address(), entry, terms, |queue| {
                attempt = self.swap_with_first(queue, parcel, request);
                if attempt == NOBODY_CAME {
                    self.sign.store(ours, Relaxed);
                }
                attempt == NOBODY_CAME
            }) {
                Outcome::Refused | Outcome::TimedOut => return attempt,
                Outcome::Granted => return Some(Ok(())),
                Outcome::Cancelled => return Some(Err(Miss::Cancelled)),
                Outcome::Woken { .. } => entry.at_front = true,
            }
        }
    }

    fn swap_with_first(
        &self,
        queue: &mut Queue,
        parcel: &Parcel<T>,
        request: Request,
    ) -> Option<Result<(), Miss>> {
        let met = match self.first_to_meet(queue, is_senders(request)) {
            Ok(Request::Send(theirs) | Request::Receive(theirs)) => {
                // SAFETY: a thread queued here is in `meet` on this channel, and leaves its parcel
                // alone until it is out of the queue.
                parcel.swap(unsafe { theirs.cast::<Parcel<T>>().as_ref() });
                queue.dismiss_first(true);
                Ok(())
            }
            Ok(_) => return None,
            Err(miss) => Err(miss),
        };
        self.update_sign(queue);
        Some(met)
    }

    fn first_to_meet(&self, queue: &Queue, sends: bool) -> Result<Request, Miss> {
        if self.sign.load(Relaxed) == CLOSED {
            return Err(Miss::Closed);
        }
        queue.first().filter(|&first| is_senders(first) != sends).ok_or(Miss::NobodyCame)
    }

    fn update_sign(&self, queue: &Queue) {
        if queue.is_empty() && self.sign.load(Relaxed) != CLOSED {
            self.sign.store(NOBODY, Relaxed);
        }
    }
}

/// For selects.
impl<T> Rendezvous<T> {
    /// Takes the first waiter that a thread which `sends`, or else receives, can meet.
    pub(super) fn take_partner(&self, sends: bool) -> Result<Held, Miss> {
        while [signs(sends).1, CLOSED].contains(&self.sign.load(Acquire)) {
            let mut queue = wait_queue::lock(self.address());
            let first = self.first_to_meet(&queue, sends).map(|_| queue.take_first());
            self.update_sign(&queue);
            drop(queue);
            let is_free = |partner: &Held| match partner.request() {
                Request::Select { offer, .. } => {
                    // SAFETY: we hold its waker.
                    unsafe { offer_at(offer) }.is_open.swap(false, Relaxed)
                }
                _ => true,
            };
            if let Some(partner) = first?.filter(is_free) {
                return Ok(partner);
            }
        }
        Err(Miss::NobodyCame)
    }

    /// Takes a sender that has its message. A select has yet to make one, and may fail to.
    pub(super) fn take_message(&self) -> Result<Held, Miss> {
        loop {
            let partner = self.take_partner(false)?;
            let Request::Select { offer: theirs, .. } = partner.request() else {
                return Ok(partner);
            };
            let offer = Offer { is_open: &AtomicBool::new(false), partner: Cell::new(None) };
            let request = Request::Select { sends: false, offer: NonNull::from(&offer).cast() };
            // SAFETY: that is its offer.
            unsafe { self.lend_to(partner, theirs, request) };
            if let Some(sender) = offer.partner.take() {
                return Ok(sender);
            }
        }
    }

    /// Becomes the partner of a select, and says whether that has granted `request`.
    ///
    /// # Safety
    /// The select waits with `offer`, and the caller has chosen that arm.
    unsafe fn lend_to(&self, select: Held, offer: NonNull<()>, request: Request) -> bool {
        let terms = Wait::new(Reason::Object("channel handover", self.address()));
        wait_queue::lend(request, terms, |ours| {
            // SAFETY: the caller's promise.
            unsafe { offer_at(offer) }.partner.set(Some(ours));
            select.grant();
        })
    }

    /// False if the partner is a select that has then dropped its arm.
    ///
    /// # Safety
    /// `partner` waits on this channel, for the opposite of `sends`.
    pub(super) unsafe fn swap_with(&self, partner: Held, parcel: &Parcel<T>, sends: bool) -> bool {
        match partner.request() {
            Request::Select { offer, .. } => {
                let request = if sends { Request::Send } else { Request::Receive };
                // SAFETY: whoever holds a select has chosen its arm.
                unsafe { self.lend_to(partner, offer, request(NonNull::from(parcel).cast())) }
            }
            Request::Send(theirs) | Request::Receive(theirs) => {
                // SAFETY: the partner leaves its parcel alone while we hold its waker.
                parcel.swap(unsafe { theirs.cast::<Parcel<T>>().as_ref() });
                partner.grant();
                true
            }
            _ => unreachable!("nothing else waits on a channel"),
        }
    }

    /// Queues `seat` with `offer`. False if there is no need to wait.
    ///
    /// # Safety
    /// As for [`Queue::seat`], and the seat's request has `sends` and `offer`.
    pub(super) unsafe fn watch(
        &self,
        sends: bool,
        seat: &Seat,
        offer: &Offer<'_>,
        waker: impl FnOnce() -> Waker,
    ) -> bool {
        let mut queue = wait_queue::lock(self.address());
        match self.first_to_meet(&queue, sends) {
            Err(Miss::NobodyCame) => {
                self.sign.store(signs(sends).0, Relaxed);
                // SAFETY: the caller's promise.
                unsafe { queue.seat(seat, waker()) };
                true
            }
            Ok(Request::Select { offer: theirs, .. }) => {
                // SAFETY: it is queued. A select cannot meet itself.
                ptr::eq(unsafe { offer_at(theirs) }.is_open, offer.is_open)
            }
            _ => false,
        }
    }
}
