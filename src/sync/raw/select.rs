//! The channels' side of a select.
//!
//! A select *reserves* one arm, so that it can be completed without waiting, and completes it once it has
//! the message. If it can reserve none, it leaves a waker with each channel, waits, takes them all back, and
//! tries again. Meanwhile only a rendezvous can choose an arm for it.

use std::cell::{Cell, OnceCell};
use std::mem;
use std::ptr::{self, NonNull};
use std::sync::mpsc::{TryRecvError, TrySendError};

use super::channel::{Channel, Miss};
use super::rendezvous::{Offer, Parcel};
use super::spin::spin_for_notification;
use crate::rt::wait::bell::Bell;
use crate::rt::wait_queue::{self, Held, Request, Seat};
use crate::rt::{Wait, Wake};
use crate::sys::atomic::AtomicBool;
use crate::sys::atomic::Ordering::Relaxed;

/// One operation on one channel.
#[derive(Clone, Copy)]
pub(crate) struct Arm<'a> {
    channel: &'a dyn AnyChannel,
    sends: bool,
    /// Only the receiver of a buffered channel has this.
    has_woken_sender: Option<&'a AtomicBool>,
}

/// The right to complete an arm. Dropping it leaves the channel as if the arm had not been chosen.
pub(crate) struct Reservation<'a> {
    arm: Arm<'a>,
    token: Token,
}

enum Token {
    /// The plain call will not wait.
    Nothing,
    Booking,
    Partner(Held),
}

struct Place<'a> {
    offer: Offer<'a>,
    seat: OnceCell<Seat>,
}

/// The caller of each method that does not send is the channel's receiver.
trait AnyChannel {
    unsafe fn reserve(&self, sends: bool) -> Option<Token>;

    /// False, here and below, if there is no need to wait.
    unsafe fn watch(&self, bell: &Bell<'_>) -> bool;

    /// The place stays where it is until the bell has settled.
    unsafe fn sit(&self, sends: bool, place: &Place<'_>, bell: &Bell<'_>) -> bool;

    unsafe fn unwatch(&self, bell: &Bell<'_>);

    /// Called for a seat that left others in its queue, and so may have been woken on their behalf.
    fn pass_turn(&self);

    /// The caller has a booking on this channel.
    unsafe fn cancel_booking(&self);
}

impl<T> AnyChannel for Channel<T> {
    unsafe fn reserve(&self, sends: bool) -> Option<Token> {
        match self {
            Channel::Buffered(queue) if !sends => {
                // SAFETY: the caller is the receiver.
                (unsafe { queue.peek() } != Err(TryRecvError::Empty)).then_some(Token::Nothing)
            }
            Channel::Buffered(queue) if !queue.is_bounded() => Some(Token::Nothing),
            Channel::Buffered(queue) => match queue.book() {
                Ok(()) => Some(Token::Booking),
                Err(error) => (error != TrySendError::Full(())).then_some(Token::Nothing),
            },
            Channel::Rendezvous(place) => {
                match if sends { place.take_partner(true) } else { place.take_message() } {
                    Ok(partner) => Some(Token::Partner(partner)),
                    Err(miss) => (miss == Miss::Closed).then_some(Token::Nothing),
                }
            }
        }
    }

    unsafe fn watch(&self, bell: &Bell<'_>) -> bool {
        // SAFETY: the caller is the receiver.
        matches!(self, Channel::Buffered(queue) if unsafe { queue.watch(|| bell.waker()) })
    }

    unsafe fn sit(&self, sends: bool, Place { offer, seat }: &Place<'_>, bell: &Bell<'_>) -> bool {
        let request = Request::Select { sends, offer: NonNull::from(offer).cast() };
        let seat_at = |address| seat.get_or_init(|| Seat::new(address, request));
        match self {
            Channel::Buffered(queue) => {
                let mut line = wait_queue::lock(queue.address());
                queue.flag_senders_and_see_full() && {
                    // SAFETY: the caller's promise.
                    unsafe { line.seat(seat_at(queue.address()), bell.waker()) };
                    true
                }
            }
            // SAFETY: the caller's promise.
            Channel::Rendezvous(it) => unsafe {
                it.watch(sends, seat_at(it.address()), offer, || bell.waker())
            },
        }
    }

    unsafe fn unwatch(&self, bell: &Bell<'_>) {
        if let Channel::Buffered(queue) = self {
            // SAFETY: the caller is the receiver.
            bell.take_back(unsafe { queue.withdraw_waker() });
        }
    }

    fn pass_turn(&self) {
        if let Channel::Buffered(queue) = self {
            queue.pass_turn();
        }
    }

    unsafe fn cancel_booking(&self) {
        if let Channel::Buffered(queue) = self {
            // SAFETY: the caller's promise.
            unsafe { queue.cancel_booking() }
        }
    }
}

impl<'a> Arm<'a> {
    #[inline]
    pub(crate) fn send<T>(channel: &'a Channel<T>) -> Self {
        Arm { channel, sends: true, has_woken_sender: None }
    }

    /// # Safety
    /// For `'a`, no other thread receives on `channel`.
    #[inline]
    pub(crate) unsafe fn receive<T>(channel: &'a Channel<T>) -> Self {
        let has_woken_sender = match channel {
            Channel::Buffered(queue) => Some(queue.has_woken_sender()),
            Channel::Rendezvous(_) => None,
        };
        Arm { channel, sends: false, has_woken_sender }
    }

    /// Whether it waits in the wait queue.
    #[inline]
    fn needs_seat(self) -> bool {
        self.has_woken_sender.is_none()
    }

    #[inline]
    pub(crate) fn reserve(self) -> Option<Reservation<'a>> {
        // SAFETY: the promise made to `receive`.
        unsafe { self.channel.reserve(self.sends) }.map(|token| Reservation { arm: self, token })
    }

    /// Whether a message is on its way, from a sender that a receive has woken. Says so once.
    #[inline]
    pub(crate) fn expects_message(self) -> bool {
        let raised = self.has_woken_sender.filter(|flag| flag.load(Relaxed));
        raised.inspect(|flag| flag.store(false, Relaxed)).is_some()
    }

    /// For an arm that is to make the plain call, though that would wait.
    pub(crate) fn force(self) -> Reservation<'a> {
        Reservation { arm: self, token: Token::Nothing }
    }
}

/// Blocks until `bell` has rung.
#[inline(always)]
pub(crate) fn sleep(bell: &Bell<'_>, terms: Wait) -> Wake {
    if spin_for_notification(|| bell.rings() != 0) { Wake::Woken } else { bell.wait(0, terms) }
}

/// Calls `sleep` while `bell`, which is new, rings for any of `arms` that may have become ready. Each arm comes with a
/// number. The result has the one that was chosen meanwhile, which the caller must take whatever the wake.
#[inline(always)]
pub(crate) fn wait<'a>(
    arms: impl Iterator<Item = (usize, Arm<'a>)> + Clone,
    bell: &Bell<'_>,
    sleep: impl FnOnce() -> Wake,
) -> (Wake, Option<(usize, Reservation<'a>)>) {
    let is_open = AtomicBool::new(true);
    let mut seated = Vec::new();
    // Receivers first: a select that is at both ends of a rendezvous can only ever receive.
    for sends in [false, true] {
        for (number, arm) in arms.clone().filter(|(_, arm)| arm.needs_seat() && arm.sends == sends)
        {
            let offer = Offer { is_open: &is_open, partner: Cell::new(None) };
            seated.push((number, arm, Place { offer, seat: OnceCell::new() }));
        }
    }
    let watched = arms.map(|(_, arm)| arm).filter(|arm| !arm.needs_seat());
    // SAFETY: the promises made to `receive`. The places stay in `seated` until the bell has settled.
    let must_wait = unsafe {
        watched.clone().all(|arm| arm.channel.watch(bell))
            && seated.iter().all(|(_, arm, place)| arm.channel.sit(arm.sends, place, bell))
    };
    let abort_on_panic = mem::DropGuard::new((), |()| std::process::abort());
    let wake = if must_wait { sleep() } else { Wake::Woken };
    mem::forget(abort_on_panic);
    // SAFETY: as above.
    watched.for_each(|arm| unsafe { arm.channel.unwatch(bell) });
    for (.., place) in &seated {
        bell.take_back(place.seat.get().and_then(Seat::withdraw));
    }
    bell.settle();

    let mut choice = None;
    for &(number, arm, ref place) in &seated {
        // SAFETY: the bell has settled.
        if place.seat.get().is_some_and(|seat| unsafe { seat.left_others() }) {
            arm.channel.pass_turn();
        }
        if let Some(partner) = place.offer.partner.take() {
            choice = Some((number, Reservation { arm, token: Token::Partner(partner) }));
        }
    }
    (wake, choice)
}

impl Reservation<'_> {
    /// `None` unless the arm was for this very operation.
    #[inline]
    fn redeem<T>(mut self, channel: &Channel<T>, sends: bool) -> Option<Token> {
        let is_its = ptr::addr_eq(self.arm.channel, channel) && self.arm.sends == sends;
        is_its.then(|| mem::replace(&mut self.token, Token::Nothing))
    }

    /// Gives the message back if the caller is to make the plain call.
    #[inline]
    #[track_caller]
    pub(crate) fn send<T>(self, channel: &Channel<T>, message: T) -> Option<T> {
        // SAFETY: the token is for a send on this channel.
        unsafe {
            match (
                self.redeem(channel, true).expect("the selected arm is not a send on this channel"),
                channel,
            ) {
                (Token::Booking, Channel::Buffered(queue)) => {
                    let (TrySendError::Full(unsent) | TrySendError::Disconnected(unsent)) =
                        queue.push_booked(message).err()?;
                    Some(unsent)
                }
                (Token::Partner(partner), Channel::Rendezvous(place)) => {
                    let parcel = Parcel::new(Some(message));
                    place.swap_with(partner, &parcel, true);
                    parcel.take()
                }
                _ => Some(message),
            }
        }
    }

    /// `None` if the caller is to make the plain call.
    #[inline]
    #[track_caller]
    pub(crate) fn receive<T>(self, channel: &Channel<T>) -> Option<T> {
        let token =
            self.redeem(channel, false).expect("the selected arm is not a receive on this channel");
        let (Token::Partner(partner), Channel::Rendezvous(place)) = (token, channel) else {
            return None;
        };
        let parcel = Parcel::new(None);
        // SAFETY: the token is for a receive on this channel.
        unsafe { place.swap_with(partner, &parcel, false) };
        parcel.take()
    }
}

impl Drop for Reservation<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Token::Booking = self.token {
            // SAFETY: the token is this arm's, and has not been redeemed.
            unsafe { self.arm.channel.cancel_booking() }
        }
    }
}
