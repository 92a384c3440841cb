//! Channels from many threads to one. Mirrors [`std::sync::mpsc`], whose error types it shares.
//!
//! ```
//! use vstd::sync::mpsc;
//! use vstd::thread;
//!
//! let (results, collected) = mpsc::sync_channel(4);
//! for n in 1..=100 {
//!     let results = results.clone();
//!     thread::spawn(move || results.send(n).unwrap());
//! }
//! drop(results);
//! assert_eq!(collected.iter().sum::<u32>(), 5050);
//! ```

mod ends;

use std::fmt;
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use std::time::{Duration, Instant};

use self::ends::{ReceivingEnd, SendingEnd};
use super::raw::channel::{Channel, Miss};
use super::raw::select::{Arm, Reservation};
use crate::rt::{cancel, deadline_after};

/// Creates a channel that buffers any number of messages, so that sending never waits.
#[must_use]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (sending, receiving) = ends::split(Channel::new(None));
    (Sender { end: sending }, Receiver { end: receiving })
}

/// Creates a channel that buffers up to `bound` messages. With a bound of zero, each send waits
/// for the receive that takes its message. A large bound reserves no memory.
#[must_use]
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let (sending, receiving) = ends::split(Channel::new(Some(bound)));
    (SyncSender { end: sending }, Receiver { end: receiving })
}

/// The sending end of a [`channel`]. Clone it for more senders.
pub struct Sender<T> {
    end: SendingEnd<T>,
}

/// The sending end of a [`sync_channel`]. Clone it for more senders.
pub struct SyncSender<T> {
    end: SendingEnd<T>,
}

/// The receiving end of a channel. Dropping it drops the messages that are still buffered.
///
/// # Cancellation
///
/// A cancelled task that has to wait for a message unwinds, because an error would tell it that
/// the stream is complete. No message is taken. Once it has unwound, or under
/// `panic = "abort"`, it has no other way out, and the call does fail as if the senders were gone.
pub struct Receiver<T> {
    end: ReceivingEnd<T>,
}

impl<T> Sender<T> {
    /// Queues `t`, or gives it back if the receiver is gone.
    #[inline]
    pub fn send(&self, t: T) -> Result<(), SendError<T>> {
        self.end.send(t)
    }
}

impl<T> SyncSender<T> {
    /// Waits for room, and queues `t`.
    ///
    /// # Errors
    ///
    /// Gives `t` back if the receiver is gone, or if the calling task is cancelled while it waits.
    #[inline]
    pub fn send(&self, t: T) -> Result<(), SendError<T>> {
        self.end.send(t)
    }

    /// Queues `t`, or gives it back if that would mean waiting or the receiver is gone.
    #[inline]
    pub fn try_send(&self, t: T) -> Result<(), TrySendError<T>> {
        self.end.try_send(t)
    }
}

impl<T> Receiver<T> {
    /// Takes the next message if there is one, without waiting.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        // SAFETY: `Receiver` is not `Sync`.
        unsafe { self.end.try_receive() }
    }

    /// Waits for the next message. Fails once all senders are gone and nothing is buffered.
    #[inline(always)]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.recv_until(|| None).map_err(|_| RecvError)
    }

    /// Like [`recv`](Self::recv), but gives up after `timeout`.
    #[inline]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.recv_until(|| deadline_after(timeout))
    }

    /// Iterates over messages, waiting for each, until all senders are gone.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter { rx: self }
    }

    /// Iterates over the messages that need no waiting.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter { rx: self }
    }

    #[inline(always)]
    fn recv_until(
        &self,
        deadline: impl FnOnce() -> Option<Instant>,
    ) -> Result<T, RecvTimeoutError> {
        // SAFETY: `Receiver` is not `Sync`.
        unsafe { self.end.receive(deadline) }.map_err(report)
    }
}

/// For selects.
impl<T> Receiver<T> {
    #[inline]
    pub(crate) fn arm(&self) -> Arm<'_> {
        // SAFETY: `Receiver` is not `Sync`, and an arm is not `Send`.
        unsafe { Arm::receive(&self.end) }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn complete(&self, reservation: Reservation<'_>) -> Result<T, RecvError> {
        reservation.receive(&self.end).map_or_else(|| self.recv(), Ok)
    }
}

macro_rules! sends_in_selects {
    ($($end:ident),*) => {$(
        impl<T> $end<T> {
            #[inline]
            pub(crate) fn arm(&self) -> Arm<'_> {
                Arm::send(&self.end)
            }

            #[inline]
            #[track_caller]
            pub(crate) fn complete(&self, reservation: Reservation<'_>, t: T) -> Result<(), SendError<T>> {
                reservation.send(&self.end, t).map_or(Ok(()), |t| self.send(t))
            }
        }
    )*};
}
sends_in_selects!(Sender, SyncSender);

#[inline(always)]
fn report(miss: Miss) -> RecvTimeoutError {
    if miss == Miss::Cancelled {
        std::hint::cold_path();
        cancel::unwind_if_cancelled();
    }
    match miss {
        Miss::NobodyCame => RecvTimeoutError::Timeout,
        Miss::Closed | Miss::Cancelled => RecvTimeoutError::Disconnected,
    }
}

/// Waits for each message of a borrowed [`Receiver`]. Made by [`Receiver::iter`].
#[derive(Debug)]
pub struct Iter<'a, T: 'a> {
    rx: &'a Receiver<T>,
}

/// Takes the messages that need no waiting. Made by [`Receiver::try_iter`].
#[derive(Debug)]
pub struct TryIter<'a, T: 'a> {
    rx: &'a Receiver<T>,
}

/// Waits for each message of a [`Receiver`] that it owns.
#[derive(Debug)]
pub struct IntoIter<T> {
    rx: Receiver<T>,
}

macro_rules! iterate_with {
    ($iterator:ty, $receive:ident) => {
        impl<T> Iterator for $iterator {
            type Item = T;

            #[inline]
            fn next(&mut self) -> Option<T> {
                self.rx.$receive().ok()
            }
        }
    };
}
iterate_with!(Iter<'_, T>, recv);
iterate_with!(TryIter<'_, T>, try_recv);
iterate_with!(IntoIter<T>, recv);

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter { rx: self }
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Sender { end: self.end.clone() }
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        SyncSender { end: self.end.clone() }
    }
}

macro_rules! debug_by_name {
    ($($end:ident),*) => {$(
        impl<T> fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($end)).finish_non_exhaustive()
            }
        }
    )*};
}
debug_by_name!(Sender, SyncSender, Receiver);
