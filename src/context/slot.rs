//! The memory of one virtual thread.
//!
//! ```text
//! low | guard page | stack, growing down ... | Header | TLS block | colour | high
//!                                      \____ the two pages a parked thread touches ____/
//! ```

use std::cell::{Cell, UnsafeCell};
use std::mem::offset_of;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::arch::Modes;
use super::block::Block;
use super::guard_state::GuardState;
use super::layout::{Layout, layout};
use super::ranges::Ranges;
use super::{guard, inspect, os, roster};
use crate::sys::fork;

/// Smaller stacks would save only address space, and a signal frame alone can take 11 KiB.
pub(super) const SMALLEST_STACK: usize = 64 << 10;
/// There is a class for each power of two up to 32 TiB, and for the first few other sizes asked for.
const DOUBLINGS: usize = 30;
const ODD_SIZES: usize = 16;
pub(super) const CLASSES: usize = DOUBLINGS + ODD_SIZES;
/// Bytes of stack that a thread has used by the time it parks.
const SHALLOWEST_THREAD: usize = 512;
const TYPICAL_THREAD: usize = 2560;
const COLOURS: usize = 8;
const COLOUR_STEP: usize = 128;

/// A stack size.
#[derive(Clone, Copy)]
pub(super) struct Class(u8);

/// The stack sizes of the classes after the doublings. Each is zero until it is set, for good.
static SIZES: [AtomicUsize; ODD_SIZES] = [const { AtomicUsize::new(0) }; _];

impl Class {
    #[inline]
    pub fn holding(stack_size: usize) -> Option<Self> {
        let doublings = stack_size.saturating_sub(1) / SMALLEST_STACK;
        let index = (usize::BITS - doublings.leading_zeros()) as usize;
        let rounded_up = (index < DOUBLINGS).then_some(Self(index as u8))?;
        let is_exact = index == 0 || stack_size.is_power_of_two();
        Some(if is_exact { rounded_up } else { Self::odd(stack_size).unwrap_or(rounded_up) })
    }

    /// Rounding up could cost a program that is under a limit half of its threads.
    #[inline(never)]
    fn odd(stack_size: usize) -> Option<Self> {
        let size = stack_size.next_multiple_of(os::page_size());
        let claim = |known| (known == 0).then_some(size);
        let is_ours = |it: &AtomicUsize| {
            it.try_update(Relaxed, Relaxed, claim).err().is_none_or(|known| known == size)
        };
        SIZES.iter().position(is_ours).map(|index| Self((DOUBLINGS + index) as u8))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..CLASSES as u8).map(Self)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        // SAFETY: each constructor sees to it.
        unsafe { std::hint::assert_unchecked(usize::from(self.0) < CLASSES) };
        self.0.into()
    }

    /// The distance between slots.
    pub fn stride(self) -> usize {
        let stack = match self.index().checked_sub(DOUBLINGS) {
            Some(odd) => SIZES[odd].load(Relaxed),
            None => SMALLEST_STACK << self.0,
        };
        os::page_size() + stack + top_len()
    }
}

/// The pages at the top of a slot that any thread touches.
pub(super) fn top_len() -> usize {
    (overhead() + SHALLOWEST_THREAD).next_multiple_of(os::page_size())
}

/// The most that the block and header take from the top of a slot, colour aside.
fn overhead() -> usize {
    let layout = layout();
    header_distance(layout)
        + layout.above.next_multiple_of(alignment(layout))
        + alignment(layout).saturating_sub(os::page_size())
}

fn alignment(layout: &Layout) -> usize {
    layout.align.max(align_of::<Header>())
}

/// Slots are page-aligned, so their hot lines would all compete for the same cache sets. Each is
/// shifted down by one of a few amounts, as far as that is unlikely to cost it another page.
fn colour(serial: usize) -> usize {
    let spare = (top_len() - overhead()).saturating_sub(TYPICAL_THREAD);
    serial % (1 + spare / COLOUR_STEP).min(COLOURS) * COLOUR_STEP
}

#[inline]
pub(super) fn header_distance(layout: &Layout) -> usize {
    (layout.below + size_of::<Header>()).next_multiple_of(align_of::<Header>())
}

/// What a virtual thread runs, given its argument and its first message.
pub(super) type Entry = extern "C" fn(argument: *const (), message: usize);

/// What a switch reads comes first, to share a cache line.
#[repr(C, align(64))]
pub(super) struct Header {
    pub block: Block,
    /// The own block of the carrier that last mounted this one.
    pub carrier: Cell<Block>,
    /// The stack pointer of whichever is not running: the thread, or the carrier that resumed it.
    pub other_stack: Cell<usize>,
    /// The thread's, while it is not running.
    pub modes: UnsafeCell<Modes>,
    pub class: Class,
    pub guard_state: GuardState,
    /// The next slot in a host's cache.
    pub next: Cell<Option<Slot>>,
    pub entry: Cell<Option<Entry>>,
    /// What the context was bound with, for observers. Null while the slot is free.
    pub argument: AtomicPtr<()>,
    /// The slot's lowest address, which is that of its guard page.
    pub start: usize,
    serial: usize,
}

/// A slot with a block, ready to run a thread.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slot(NonNull<Header>);

// SAFETY: a slot has one owner at a time. Others read only fields that are constant or atomic.
unsafe impl Send for Slot {}

impl Deref for Slot {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        // SAFETY: a slot stays mapped until it is dismantled, when no copy of it is left in use.
        unsafe { self.0.as_ref() }
    }
}

/// Block numbers that were in use and are free again, and the first that never was.
static SERIALS: Mutex<(Ranges, usize)> = Mutex::new((Ranges::new(), 0));

fn take_serial() -> usize {
    let (freed, next) = &mut *os::lock(&SERIALS);
    freed.take(1).unwrap_or_else(|| std::mem::replace(next, *next + 1))
}

impl Slot {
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

    /// The stack, and what lies above it in the slot.
    pub fn above_guard(self) -> Range<usize> {
        self.start + os::page_size()..self.start + self.class.stride()
    }

    /// Builds a slot at each of `starts`.
    ///
    /// # Safety
    /// Each is the start of a vacant slot of `class`, and the caller's alone.
    pub unsafe fn build(class: Class, starts: &[usize]) -> Vec<Self> {
        let (layout, stride) = (layout(), class.stride());
        let place = |&start: &usize| {
            let serial = take_serial();
            let top = start + stride - colour(serial);
            let block = Block(((top - layout.above) & !(alignment(layout) - 1)) as *mut u8);
            let header = block.at::<Header>(-(header_distance(layout) as isize));
            // SAFETY: `top_len` leaves room for both.
            unsafe {
                block.describe(layout, start..start + stride);
                header.write(Header {
                    block,
                    carrier: Cell::new(block),
                    other_stack: Cell::new(0),
                    modes: UnsafeCell::default(),
                    entry: Cell::new(None),
                    next: Cell::new(None),
                    class,
                    argument: AtomicPtr::default(),
                    start,
                    guard_state: GuardState::unguarded(),
                    serial,
                });
                Self(NonNull::new_unchecked(header))
            }
        };
        // SAFETY: the caller's promise. Blocks are listed before they are populated, so that a
        // library loaded meanwhile is not missed.
        unsafe {
            guard::prepare(starts, stride);
            let slots: Vec<_> = starts.iter().map(place).collect();
            roster::add(slots.iter().map(|slot| slot.block));
            slots.iter().for_each(|slot| slot.block.populate(layout));
            slots.iter().for_each(|&slot| inspect::set_slot(slot.serial, Some(slot)));
            slots
        }
    }

    /// Frees what the slot owns elsewhere, and returns its addresses.
    ///
    /// # Safety
    /// The slot is out of the roster's and the guards' reach, and is not used again.
    pub unsafe fn dismantle(self, stride: usize) -> Range<usize> {
        inspect::set_slot(self.serial, None);
        // SAFETY: the caller's promise.
        unsafe { self.block.dismantle(layout()) };
        os::lock(&SERIALS).0.insert(self.serial..self.serial + 1);
        self.start..self.start + stride
    }

    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }
}
