//! The sizes that stacks come in.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::geometry::top_len;
use crate::context::tuning::{ODD_SIZES, SMALLEST_STACK};
use crate::sys::mapping::page_size;

/// There is a class for each power of two up to 32 TiB or more, and for the first few other sizes asked for.
const DOUBLINGS: usize = 30;
pub const CLASSES: usize = DOUBLINGS + ODD_SIZES;

/// A stack size.
#[derive(Clone, Copy)]
pub struct Class(u8);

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
        let size = stack_size.next_multiple_of(page_size());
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
        page_size() + stack + top_len()
    }
}
