//! One operation of a select, before it is chosen and after.

use std::fmt;
#[cfg(linux_kernel)]
use std::os::fd::{AsFd, BorrowedFd};

#[cfg(linux_kernel)]
use crate::driver::transfer::Direction;
use crate::sync::mpsc::{Receiver, RecvError, SendError, Sender, SyncSender};
use crate::sync::raw::select::{Arm, Reservation};

#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    Channel(Arm<'a>),
    #[cfg(linux_kernel)]
    Descriptor(BorrowedFd<'a>, Direction),
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub(super) index: usize,
    pub(super) operation: Operation<'a>,
}

impl<'a> Case<'a> {
    #[inline]
    pub fn recv<T>(index: usize, receiver: &'a Receiver<T>) -> Self {
        Case { index, operation: Operation::Channel(receiver.arm()) }
    }

    #[cfg(linux_kernel)]
    pub fn readable(index: usize, source: &'a (impl AsFd + ?Sized)) -> Self {
        Case { index, operation: Operation::Descriptor(source.as_fd(), Direction::Read) }
    }

    #[cfg(linux_kernel)]
    pub fn writable(index: usize, sink: &'a (impl AsFd + ?Sized)) -> Self {
        Case { index, operation: Operation::Descriptor(sink.as_fd(), Direction::Write) }
    }

    #[inline]
    pub(super) fn arm(&self) -> Option<Arm<'a>> {
        match self.operation {
            Operation::Channel(arm) => Some(arm),
            #[cfg(linux_kernel)]
            Operation::Descriptor(..) => None,
        }
    }
}

/// A channel's sending end of either kind: a [`Sender`] or a [`SyncSender`].
pub trait Sending<T>: sealed::Sealed {
    #[doc(hidden)]
    fn case_in_select(&self, index: usize) -> Case<'_>;

    #[doc(hidden)]
    fn send_in_select(&self, selected: Selected<'_>, message: T) -> Result<(), SendError<T>>;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! sending {
    ($($end:ident),*) => {$(
        impl<T> sealed::Sealed for $end<T> {}

        impl<T> Sending<T> for $end<T> {
            #[inline]
            fn case_in_select(&self, index: usize) -> Case<'_> {
                Case { index, operation: Operation::Channel(self.arm()) }
            }

            #[inline]
            #[track_caller]
            fn send_in_select(&self, selected: Selected<'_>, message: T) -> Result<(), SendError<T>> {
                self.complete(selected.into_reservation(), message)
            }
        }
    )*};
}
sending!(Sender, SyncSender);

/// The operation that a [`Select`](super::Select) has chosen. One on a channel is then completed
/// with [`recv`](Self::recv) or [`send`](Self::send).
///
/// Do that soon, since the other end of a rendezvous is waiting. Dropping this moves no message, and a
/// sender that has made one then waits for the next receive.
#[must_use = "an operation on a channel has yet to be completed"]
pub struct Selected<'a> {
    pub(super) index: usize,
    pub(super) reservation: Option<Reservation<'a>>,
}

impl<'a> Selected<'a> {
    /// The number that the operation was given when it was added.
    #[must_use]
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// Takes the message. Fails if all senders are gone.
    ///
    /// # Panics
    /// If the operation is not a receive on `receiver`.
    #[inline]
    #[track_caller]
    pub fn recv<T>(self, receiver: &Receiver<T>) -> Result<T, RecvError> {
        receiver.complete(self.into_reservation())
    }

    /// Sends `message`, or gives it back if the receiver is gone.
    ///
    /// # Panics
    /// If the operation is not a send on `sender`'s channel.
    #[inline]
    #[track_caller]
    pub fn send<T>(self, sender: &impl Sending<T>, message: T) -> Result<(), SendError<T>> {
        sender.send_in_select(self, message)
    }

    #[inline]
    #[track_caller]
    fn into_reservation(self) -> Reservation<'a> {
        self.reservation.expect("the selected arm is not on a channel")
    }
}

impl fmt::Debug for Selected<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Selected").field("index", &self.index).finish_non_exhaustive()
    }
}
