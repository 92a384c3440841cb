//! The memory of one virtual thread, and the header that describes it.

use std::cell::Cell;
use std::mem::offset_of;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use super::geometry::{HEADER_ALIGN, HEADER_LEN, block_below, header_distance};
use super::guard_state::GuardState;
use super::size_class::Class;
use crate::context::arch::Modes;
use crate::context::tls::block::Block;
use crate::context::tls::layout::{Layout, layout};
use crate::sys::fork;
use crate::sys::mapping::page_size;

/// What a virtual thread runs, given its argument and its first message.
pub type Entry = extern "C" fn(argument: *const (), message: usize);

/// What a switch reads comes first, to share a cache line.
#[repr(C, align(64))]
pub struct Header {
    pub block: Block,
    /// The own block of the carrier that last mounted this one.
    pub carrier: Cell<Block>,
    /// The stack pointer of whichever is not running: the thread, or the carrier that resumed it.
    pub other_stack: Cell<usize>,
    /// The thread's, while it is not running.
    pub modes: Cell<Modes>,
    pub class: Class,
    pub guard_state: GuardState,
    /// Whether the thread's `pthread_t` has yet to be joined or detached.
    pub is_joinable: AtomicBool,
    /// The next slot in a host's cache.
    pub next: Cell<Option<Slot>>,
    pub entry: Cell<Option<Entry>>,
    /// What the context was bound with, for observers. Null while the slot is free.
    pub argument: AtomicPtr<()>,
    /// The slot's lowest address, which is that of its guard page.
    pub start: usize,
    /// Its place in the registry.
    pub serial: usize,
    /// Its neighbours in the rotation of guards, whose lock covers them.
    pub guard_links: [Cell<Option<Slot>>; 2],
    /// What the thread has been renamed to, if the last byte is set.
    pub name: [AtomicU64; 2],
    pub lease: Lease,
}

/// What outlasts a thread whose `pthread_t` has been given out.
#[derive(Default)]
pub struct Lease {
    pub tenant: AtomicPtr<()>,
    pub result: AtomicUsize,
}

const _: () = assert!(size_of::<Header>() <= HEADER_LEN && align_of::<Header>() == HEADER_ALIGN);

/// A slot with a block, ready to run a thread.
#[derive(Clone, Copy, PartialEq)]
pub struct Slot(NonNull<Header>);

// SAFETY: a slot has one owner at a time. Others read only fields that are constant, atomic
// or under a lock.
unsafe impl Send for Slot {}

impl Deref for Slot {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        // SAFETY: a slot stays mapped until it is dismantled, when no copy of it is left in use.
        unsafe { self.0.as_ref() }
    }
}

impl Slot {
    /// Writes the header and describes the block.
    ///
    /// # Safety
    /// `start` is that of a vacant slot of `class`, and the caller's alone.
    pub unsafe fn place(class: Class, start: usize, serial: usize) -> Self {
        let (layout, end) = (layout(), start + class.stride());
        let block = block_below(end, serial);
        let header = block.at::<Header>(-(header_distance(layout) as isize));
        // SAFETY: `top_len` leaves room for both.
        unsafe {
            block.describe(layout, start..end);
            header.write(Header {
                block,
                carrier: Cell::new(block),
                other_stack: Cell::new(0),
                modes: Cell::default(),
                entry: Cell::new(None),
                next: Cell::new(None),
                class,
                argument: AtomicPtr::default(),
                start,
                guard_state: GuardState::default(),
                guard_links: Default::default(),
                is_joinable: AtomicBool::new(false),
                name: Default::default(),
                lease: Lease::default(),
                serial,
            });
            Self(NonNull::new_unchecked(header))
        }
    }

    /// The slot that the calling code runs under, if a carrier has mounted it. Safe in a signal handler.
    #[inline]
    pub fn current(layout: &Layout) -> Option<Self> {
        // SAFETY: the calling thread is alive.
        unsafe { Self::owning(Block::current(), layout) }.filter(|_| fork::has_claimed())
    }

    /// The slot of `block`, if it has one. A thread that forks keeps its slot in the child.
    ///
    /// # Safety
    /// `block` is a live thread's, of either kind.
    #[inline]
    pub unsafe fn owning(block: Block, layout: &Layout) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { block.is_ours(layout) }.then_some(())?;
        NonNull::new(block.at(-(header_distance(layout) as isize))).map(Self)
    }

    /// # Safety
    /// `other_stack` is that field of a slot's header.
    #[inline(always)]
    pub unsafe fn with_other_stack(other_stack: *mut usize) -> Self {
        // SAFETY: the caller's promise.
        Self(
            unsafe {
                NonNull::new_unchecked(other_stack).byte_sub(offset_of!(Header, other_stack))
            }
            .cast(),
        )
    }

    /// # Safety
    /// `header` is a slot's.
    pub unsafe fn with_header(header: NonNull<Header>) -> Self {
        Self(header)
    }

    /// The stack, and what lies above it in the slot.
    pub fn above_guard(self) -> Range<usize> {
        self.start + page_size()..self.start + self.class.stride()
    }

    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }
}
