//! Takes the place of `watch` and `batch` on targets with no reactor.

use std::io;
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;

use crate::driver::transfer::{Direction, Transfer};
use crate::runtime::{Wait, Wake};

pub(crate) fn transfer(mut transfer: Transfer<'_>, _: &Watch) -> io::Result<usize> {
    transfer.attempt()
}

pub(crate) struct Watch;

impl Watch {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn release(&mut self, _: BorrowedFd<'_>, _unwatch: bool) {}
}

pub(super) struct Edges<'a>(PhantomData<&'a Watch>);

impl<'a> Edges<'a> {
    pub(super) fn new(_: &'a Watch, _: BorrowedFd<'a>, _: Direction) -> Self {
        Self(PhantomData)
    }

    pub(super) fn look(&mut self) {}

    pub(super) fn may_be_troubled(&self) -> bool {
        true
    }

    pub(super) fn is_drained(&self) -> bool {
        false
    }

    pub(super) fn note_drained(&self) {}

    pub(super) fn wait(&mut self, _: Wait) -> Option<Wake> {
        None
    }
}
