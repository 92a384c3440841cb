//! The memory of a channel's queue: blocks of slots, each slot stamped with what it holds.

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use crate::sys::atomic::Ordering::{Acquire, Release};
use crate::sys::atomic::{AtomicPtr, AtomicU64, UnsafeCell};

/// Messages are numbered from zero in the order of sending. The count never wraps.
pub(super) type Position = u64;

/// How positions map to slots.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The bits of a position that choose a slot in its block.
    slot_mask: u64,
    /// The bits that are all zero where a new block begins.
    block_mask: u64,
}

impl Shape {
    const CHAIN_SLOTS: usize = 32;
    const MAX_RING_BYTES: usize = 256 << 10;

    /// A ring if the bound is modest. Otherwise memory follows the number of queued messages.
    pub(crate) fn for_bound<T>(bound: Option<usize>) -> Shape {
        let max_ring = Self::CHAIN_SLOTS.max(Self::MAX_RING_BYTES / size_of::<Slot<T>>());
        match bound {
            Some(bound) if bound <= max_ring => Shape::ring(bound.next_power_of_two()),
            _ => Shape::chain(Self::CHAIN_SLOTS),
        }
    }

    /// One block that is used over and over. `slots` is a power of two, and at least the bound.
    pub(crate) fn ring(slots: usize) -> Shape {
        Shape { slot_mask: slots as u64 - 1, block_mask: u64::MAX }
    }

    /// Linked blocks that are each filled once. `slots` is a power of two.
    pub(crate) fn chain(slots: usize) -> Shape {
        Shape { slot_mask: slots as u64 - 1, block_mask: slots as u64 - 1 }
    }

    #[inline]
    pub(super) fn begins_block(self, position: Position) -> bool {
        position & self.block_mask == 0
    }

    fn slots(self) -> usize {
        self.slot_mask as usize + 1
    }
}

pub(super) struct Slot<T> {
    /// One more than the position of the last message written here, so reuse needs no reset.
    stamp: AtomicU64,
    message: UnsafeCell<MaybeUninit<T>>,
}

impl<T> Slot<T> {
    #[inline]
    pub(super) fn holds(&self, position: Position) -> bool {
        self.stamp.load(Acquire) == position + 1
    }

    /// # Safety
    /// The caller has claimed `position`, which maps to `slot`, and the message before has been
    /// read. The receiver may free the slot before this returns, hence the raw pointer.
    #[inline]
    pub(super) unsafe fn write(slot: *const Slot<T>, position: Position, message: T) {
        // SAFETY: until it is stamped, the slot is the caller's alone.
        unsafe {
            (*slot).message.with_mut(|place| place.cast::<T>().write(message));
            (*slot).stamp.store(position + 1, Release);
        }
    }

    /// # Safety
    /// The slot [holds](Self::holds) a message that has not been read.
    #[inline]
    pub(super) unsafe fn read(&self) -> T {
        // SAFETY: the stamp was stored after the message.
        self.message.with_mut(|place| unsafe { place.cast::<T>().read() })
    }
}

/// The header of a block. Its slots follow it in the same allocation.
#[repr(C)]
pub(super) struct Block<T> {
    pub(super) next: AtomicPtr<Block<T>>,
    slots: [Slot<T>; 0],
}

impl<T> Block<T> {
    fn layout(shape: Shape) -> Layout {
        let slots = Layout::array::<Slot<T>>(shape.slots());
        let block = slots.and_then(|slots| Layout::new::<Block<T>>().extend(slots));
        block.expect("a block of messages fits in the address space").0
    }

    pub(super) fn allocate(shape: Shape) -> NonNull<Block<T>> {
        let layout = Self::layout(shape);
        // SAFETY: the header makes the size non-zero.
        let memory = NonNull::new(unsafe { alloc::alloc(layout) }.cast::<Block<T>>());
        let block = memory.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        // SAFETY: the layout has room for the header and for each of these slots.
        unsafe {
            block.write(Block { next: AtomicPtr::new(ptr::null_mut()), slots: [] });
            for position in 0..=shape.slot_mask {
                let slot = Self::slot(block.as_ptr(), shape, position).cast_mut();
                (&raw mut (*slot).stamp).write(AtomicU64::new(0));
                (&raw mut (*slot).message).write(UnsafeCell::new(MaybeUninit::uninit()));
            }
        }
        block
    }

    /// Frees `block`, unless it is null, without dropping any message.
    ///
    /// # Safety
    /// It was allocated with `shape`, and is not used again.
    pub(super) unsafe fn free(block: *mut Block<T>, shape: Shape) {
        if !block.is_null() {
            // SAFETY: promised by the caller.
            unsafe { alloc::dealloc(block.cast(), Self::layout(shape)) }
        }
    }

    /// # Safety
    /// `block` is alive, and was allocated with `shape`.
    #[inline]
    pub(super) unsafe fn slot(block: *mut Self, shape: Shape, at: Position) -> *const Slot<T> {
        // SAFETY: the mask keeps the index within the allocation.
        unsafe {
            (&raw const (*block).slots).cast::<Slot<T>>().add((at & shape.slot_mask) as usize)
        }
    }
}
