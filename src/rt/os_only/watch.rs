//! Where there is no reactor, nothing watches a socket.

use std::marker::PhantomData;
use std::os::fd::BorrowedFd;

use crate::driver::transfer::Direction;
use crate::rt::wake::terms::{Wait, Wake};

pub(crate) struct Watch;

impl Watch {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn release(&mut self, _: BorrowedFd<'_>, _unwatch: bool) {}
}

pub(crate) struct Edges<'a>(PhantomData<&'a Watch>);

impl<'a> Edges<'a> {
    pub(crate) fn new(_: &'a Watch, _: BorrowedFd<'a>, _: Direction) -> Self {
        Self(PhantomData)
    }

    pub(crate) fn look(&mut self) {}

    pub(crate) fn may_be_troubled(&self) -> bool {
        true
    }

    pub(crate) fn is_drained(&self) -> bool {
        false
    }

    pub(crate) fn note_drained(&self) {}

    pub(crate) fn wait(&mut self, _: Wait) -> Option<Wake> {
        None
    }
}
