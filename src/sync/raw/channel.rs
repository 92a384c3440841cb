//! Blocking sends and receives, over either kind of channel.

use std::mem;
use std::sync::mpsc::{SendError, TryRecvError, TrySendError};
use std::time::Instant;

pub(crate) use super::block::Shape;
use super::queue::Queue;
pub(crate) use super::rendezvous::Miss;
use super::rendezvous::Rendezvous;
use crate::rt::wait_queue::Outcome;
use crate::rt::{Reason, Wait, Wake, checkpoint};

pub(crate) enum Channel<T> {
    Buffered(Queue<T>),
    Rendezvous(Rendezvous<T>),
}

fn send_terms(address: usize) -> Wait {
    Wait::new(Reason::Object("channel send", address)).cancellable()
}

fn receive_terms(address: usize, deadline: Option<Instant>) -> Wait {
    Wait::new(Reason::Object("channel receive", address)).until(deadline).cancellable()
}

impl<T> Channel<T> {
    pub(crate) fn new(bound: Option<usize>) -> Channel<T> {
        match bound {
            Some(0) => Channel::Rendezvous(Rendezvous::new()),
            _ => Channel::Buffered(Queue::new(bound, Shape::for_bound::<T>(bound))),
        }
    }

    #[inline]
    pub(crate) fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        checkpoint();
        match self {
            Channel::Buffered(queue) => queue.push(message),
            Channel::Rendezvous(place) => place.send(message, None).map_err(|miss| match miss {
                (Miss::Closed, message) => TrySendError::Disconnected(message),
                (_, message) => TrySendError::Full(message),
            }),
        }
    }

    /// Gives the message back if the receiver is gone or the caller is cancelled.
    #[inline]
    pub(crate) fn send(&self, message: T) -> Result<(), SendError<T>> {
        checkpoint();
        match self {
            Channel::Buffered(queue) => match queue.push(message) {
                Ok(()) => Ok(()),
                Err(TrySendError::Disconnected(message)) => Err(SendError(message)),
                Err(TrySendError::Full(message)) => send_when_there_is_room(queue, message),
            },
            Channel::Rendezvous(place) => place
                .send(message, Some(send_terms(place.address())))
                .map_err(|(_, message)| SendError(message)),
        }
    }

    /// Called once, after the last send.
    pub(crate) fn close_sending(&self) {
        match self {
            Channel::Buffered(queue) => queue.close_sending(),
            Channel::Rendezvous(place) => place.close(),
        }
    }

    /// # Safety
    /// No other thread is receiving.
    #[inline]
    pub(crate) unsafe fn try_receive(&self) -> Result<T, TryRecvError> {
        checkpoint();
        match self {
            // SAFETY: the caller is the receiver.
            Channel::Buffered(queue) => unsafe { queue.pop() },
            Channel::Rendezvous(place) => place.receive(None).map_err(|miss| match miss {
                Miss::Closed => TryRecvError::Disconnected,
                _ => TryRecvError::Empty,
            }),
        }
    }

    /// `deadline` is called only if no message is buffered, to spare the clock.
    ///
    /// # Safety
    /// No other thread is receiving.
    #[inline(always)]
    pub(crate) unsafe fn receive(
        &self,
        deadline: impl FnOnce() -> Option<Instant>,
    ) -> Result<T, Miss> {
        checkpoint();
        match self {
            // SAFETY: the caller is the receiver.
            Channel::Buffered(queue) => unsafe {
                match queue.pop_ready() {
                    Some(message) => Ok(message),
                    None => receive_when_sent(queue, deadline()),
                }
            },
            Channel::Rendezvous(place) => {
                place.receive(Some(receive_terms(place.address(), deadline())))
            }
        }
    }

    /// # Safety
    /// No other thread is receiving.
    pub(crate) unsafe fn close_receiving(&self) {
        match self {
            // SAFETY: the caller is the receiver.
            Channel::Buffered(queue) => unsafe { queue.close_receiving() },
            Channel::Rendezvous(place) => place.close(),
        }
    }
}

#[inline(never)]
fn send_when_there_is_room<T>(queue: &Queue<T>, mut message: T) -> Result<(), SendError<T>> {
    let mut may_spin = true;
    let (mut was_woken, mut holds_turn) = (false, false);
    let result = loop {
        if !(mem::take(&mut may_spin) && queue.spin_for_room()) {
            match queue.wait_for_room(was_woken, send_terms(queue.address())) {
                Outcome::Woken { others_remain } => (was_woken, holds_turn) = (true, others_remain),
                Outcome::Cancelled => break Err(SendError(message)),
                _ => {}
            }
        }
        match queue.push(message) {
            Ok(()) => break Ok(()),
            Err(TrySendError::Disconnected(unsent)) => return Err(SendError(unsent)),
            Err(TrySendError::Full(unsent)) => message = unsent,
        }
    };
    if holds_turn {
        queue.pass_turn();
    }
    result
}

/// Inlined all the way, since after a switch the return from each frame is mispredicted.
///
/// # Safety
/// No other thread is receiving.
#[inline(always)]
unsafe fn receive_when_sent<T>(queue: &Queue<T>, deadline: Option<Instant>) -> Result<T, Miss> {
    // SAFETY: the caller is the receiver.
    if let Some(message) = unsafe { queue.spin_for_message() } {
        return Ok(message);
    }
    // SAFETY: the caller is the receiver.
    match unsafe { queue.wait_for_message(receive_terms(queue.address(), deadline)) } {
        // SAFETY: as above. The queue cannot be merely empty after this wake.
        Wake::Woken => unsafe { queue.pop() }.map_err(|_| Miss::Closed),
        Wake::TimedOut => Err(Miss::NobodyCame),
        Wake::Cancelled | Wake::Interrupted => Err(Miss::Cancelled),
    }
}

#[cfg(test)]
const _: () = assert!(size_of::<Channel<u8>>() == size_of::<Queue<u8>>(), "the tag is in the gap");
