//! The memory of one virtual thread.
//!
//! ```text
//! low | guard page | stack, growing down ... | Header | TLS block | colour | high
//!                                      \____ the two pages a parked thread touches ____/
//! ```

use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use corosensei::Coroutine;
use corosensei::stack::{Stack, StackPointer};

use super::block::{self, Block};
use super::guard_state::GuardState;
use super::layout::{Layout, layout};
use super::ranges::Ranges;
use super::{guard, inspect, os, roster};

/// Smaller stacks would save only address space, and a signal frame alone can take 11 KiB.
pub(super) const SMALLEST_STACK: usize = 64 << 10;
/// Each class doubles the stack, up to 32 TiB.
pub(super) const CLASSES: usize = 30;
/// Bytes of stack that a thread has used by the time it parks.
const SHALLOWEST_THREAD: usize = 512;
const TYPICAL_THREAD: usize = 2560;
const COLOURS: usize = 8;
const COLOUR_STEP: usize = 128;

/// A stack size.
#[derive(Clone, Copy)]
pub(super) struct Class(usize);

impl Class {
    #[inline]
    pub fn holding(stack_size: usize) -> Option<Self> {
        let doublings = stack_size.saturating_sub(1) / SMALLEST_STACK;
        let index = (usize::BITS - doublings.leading_zeros()) as usize;
        (index < CLASSES).then_some(Self(index))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..CLASSES).map(Self)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        // SAFETY: both constructors see to it.
        unsafe { std::hint::assert_unchecked(self.0 < CLASSES) };
        self.0
    }

    /// The distance between slots.
    pub fn stride(self) -> usize {
        os::page_size() + (SMALLEST_STACK << self.0) + top_len()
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

/// What a switch reads comes first, to share a cache line.
#[repr(C, align(64))]
pub(super) struct Header {
    pub block: Block,
    /// The own block of the carrier that last mounted this one.
    pub carrier: Cell<Block>,
    pub coroutine: UnsafeCell<MaybeUninit<Coroutine<usize, usize, (), SlotStack>>>,
    /// The next slot in a host's cache.
    pub next: Cell<Option<Slot>>,
    pub class: Class,
    /// What the context was bound with, for observers. Null while the slot is free.
    pub argument: AtomicPtr<()>,
    /// The slot's lowest address, which is that of its guard page.
    pub start: usize,
    pub guard_state: GuardState,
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

/// In a forked child, the slot of the thread that forked. The kernel has given it a real tid.
static FORKED: AtomicPtr<Header> = AtomicPtr::new(std::ptr::null_mut());

fn take_serial() -> usize {
    let (freed, next) = &mut *os::lock(&SERIALS);
    freed.take(1).unwrap_or_else(|| std::mem::replace(next, *next + 1))
}

impl Slot {
    /// The slot that the calling code runs under, if any. Safe in a signal handler.
    #[inline]
    pub fn current(layout: &Layout) -> Option<Self> {
        // SAFETY: the calling thread is alive.
        unsafe { Self::owning(Block::current(), layout) }
    }

    /// # Safety
    /// `block` is a live thread's, of either kind.
    #[inline]
    pub unsafe fn owning(block: Block, layout: &Layout) -> Option<Self> {
        // SAFETY: the caller's promise.
        if !unsafe { block.has_invented_tid(layout) } {
            return None;
        }
        let slot = Self(NonNull::new(block.at(-(header_distance(layout) as isize)))?);
        // Another copy of this crate in the process may have built the block.
        (slot.block == block).then_some(slot)
    }

    /// Like [`owning`](Self::owning), but also for the thread that forked this process, which has
    /// kept its stack and lost its carrier.
    ///
    /// # Safety
    /// As for `owning`.
    pub unsafe fn with_stack_of(block: Block, layout: &Layout) -> Option<Self> {
        let forked = NonNull::new(FORKED.load(Relaxed)).map(Self);
        // SAFETY: the caller's promise.
        forked.filter(|slot| slot.block == block).or_else(|| unsafe { Self::owning(block, layout) })
    }

    /// # Safety
    /// Called on a virtual thread, in the child that it has forked.
    pub unsafe fn note_fork() {
        FORKED.store(Block::current().at(-(header_distance(layout()) as isize)), Relaxed);
    }

    /// Builds a slot at each of `starts`.
    ///
    /// # Safety
    /// Each is the start of a vacant slot of `class`, and the caller's alone.
    pub unsafe fn build(class: Class, starts: &[usize]) -> Vec<Self> {
        let (layout, stride, pid) = (layout(), class.stride(), std::process::id());
        let place = |&start: &usize| {
            let serial = take_serial();
            let top = start + stride - colour(serial);
            let block = Block(((top - layout.above) & !(alignment(layout) - 1)) as *mut u8);
            let header = block.at::<Header>(-(header_distance(layout) as isize));
            // SAFETY: `top_len` leaves room for both.
            unsafe {
                block.describe(layout, block::invent_tid(pid, serial));
                header.write(Header {
                    block,
                    carrier: Cell::new(block),
                    coroutine: UnsafeCell::new(MaybeUninit::uninit()),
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
        unsafe { self.block.depopulate(layout()) };
        os::lock(&SERIALS).0.insert(self.serial..self.serial + 1);
        self.start..self.start + stride
    }

    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }
}

/// A slot's stack, as the switch sees it.
pub(super) struct SlotStack(pub Slot);

// SAFETY: the stack is page-aligned at its limit, 64-byte aligned at its base, larger than the
// minimum, and guarded whenever it is mounted.
unsafe impl Stack for SlotStack {
    #[inline(always)]
    fn base(&self) -> StackPointer {
        self.0.0.addr()
    }

    #[inline(always)]
    fn limit(&self) -> StackPointer {
        StackPointer::new(self.0.start).unwrap_or(StackPointer::MIN)
    }
}
