//! The slots that no thread and no host has, one pool for each class.
//!
//! A spawn must fail at once or not at all, but the best slot for a thread is the one that is
//! warmest when it first runs. So a spawn takes only a credit. There is one credit for each slot
//! mapped, and a slot outside the pool keeps one, so the pool has a slot for each other credit.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::{io, iter, mem};

use super::arena::Arena;
use super::build::build;
use super::geometry::top_len;
use super::guard::{mode, rotation};
use super::size_class::{CLASSES, Class};
use super::slot::Slot;
use crate::context::tuning::{IDLE_GUARDS, SLOTS_PER_SPARE};
use crate::sys::mapping::page_size;
use crate::sys::poison::lock;

pub struct Pool {
    credits: AtomicUsize,
    pub stock: Mutex<Stock>,
}

pub struct Stock {
    pub arena: Arena,
    /// Slots that hold memory, the most recently used last.
    pub warm: Vec<Slot>,
    /// How many of the first warm slots have lain there since the last trim.
    pub idle: usize,
}

static POOLS: [Pool; CLASSES] = [const {
    let stock = Stock { arena: Arena::new(), warm: Vec::new(), idle: 0 };
    Pool { credits: AtomicUsize::new(0), stock: Mutex::new(stock) }
}; CLASSES];

/// How many slots hold memory.
pub static BUILT: AtomicUsize = AtomicUsize::new(0);

static EVER_BUILT: AtomicUsize = AtomicUsize::new(0);
static EVER_MAPPED: AtomicUsize = AtomicUsize::new(0);

/// How many pages have been faulted in to build slots.
pub(crate) fn pages_ever_built() -> usize {
    EVER_BUILT.load(Relaxed) * (top_len() / page_size())
}

/// How many stacks have ever been mapped, which is at least the most threads there have been at once.
#[inline]
pub(crate) fn stacks_ever_mapped() -> usize {
    EVER_MAPPED.load(Relaxed)
}

/// The least memory that the stacks in use and in reserve can hold.
pub(crate) fn stack_bytes() -> usize {
    match BUILT.load(Relaxed) {
        0 => 0,
        built => built * top_len(),
    }
}

/// The promise of a stack.
pub(crate) struct Reservation(Class);

impl Reservation {
    /// Wraps a credit that the caller gives up.
    #[inline(always)]
    pub fn from_credit(class: Class) -> Self {
        Self(class)
    }

    #[inline(always)]
    pub fn into_credit(self) -> Class {
        mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        give_credits(self.0, 1);
    }
}

/// Reserves a stack of at least `stack_size` bytes.
pub(crate) fn reserve(stack_size: usize) -> io::Result<Reservation> {
    let class = class_for(stack_size)?;
    obtain_credits(class, 1).map(|_| Reservation::from_credit(class))
}

#[inline]
pub fn class_for(stack_size: usize) -> io::Result<Class> {
    Class::holding(stack_size).ok_or_else(|| io::Error::from_raw_os_error(libc::ENOMEM))
}

pub fn of(class: Class) -> &'static Pool {
    &POOLS[class.index()]
}

/// Takes as many of the `wanted` credits as there are.
pub fn take_credits(class: Class, wanted: usize) -> usize {
    of(class).credits.update(AcqRel, Acquire, |credits| credits.saturating_sub(wanted)).min(wanted)
}

pub fn spare_credits(class: Class) -> usize {
    of(class).credits.load(Relaxed)
}

pub fn give_credits(class: Class, count: usize) {
    of(class).credits.fetch_add(count, Release);
}

/// Takes between one and `wanted` credits, growing the arena if there are none.
pub fn obtain_credits(class: Class, wanted: usize) -> io::Result<usize> {
    let take = || Some(take_credits(class, wanted)).filter(|&taken| taken > 0);
    if let Some(taken) = take() {
        return Ok(taken);
    }
    let mut stock = lock(&of(class).stock);
    if let Some(taken) = take() {
        return Ok(taken);
    }
    let slots = stock.arena.grow(class.stride())?;
    EVER_MAPPED.fetch_add(slots, Relaxed);
    give_credits(class, slots.saturating_sub(wanted));
    Ok(slots.min(wanted))
}

/// Takes between one and `most` slots, the warmest last. The caller gives up one credit.
pub fn take_slots(class: Class, most: usize) -> Vec<Slot> {
    let mut stock = lock(&of(class).stock);
    let warm = stock.warm.len();
    // Building in batches saves system calls, but a small program should not pay for spares.
    let wanted = most.min(if warm > 0 { warm } else { 1 + BUILT.load(Relaxed) / SLOTS_PER_SPARE });
    let count = 1 + take_credits(class, wanted - 1);
    if warm > 0 {
        stock.idle = stock.idle.min(warm - count);
        return stock.warm.split_off(warm - count);
    }
    let stride = class.stride();
    let vacant = || stock.arena.occupy(stride).expect("a slot for each credit");
    let starts: Vec<_> = iter::repeat_with(vacant).take(count).collect();
    drop(stock);
    BUILT.fetch_add(count, Relaxed);
    EVER_BUILT.fetch_add(count, Relaxed);
    // SAFETY: the slots were vacant, and no longer are.
    unsafe { build(class, &starts) }
}

/// Returns unmounted slots, the warmest first, and their credits.
pub fn give_slots(class: Class, slots: impl Iterator<Item = Slot>) {
    let mut stock = lock(&of(class).stock);
    let before = stock.warm.len();
    stock.warm.extend(slots);
    stock.warm[before..].reverse();
    if mode::rotates() {
        let [from, to] = [before, stock.warm.len()].map(|len| len.saturating_sub(IDLE_GUARDS));
        // SAFETY: the pool's slots are unmounted, and ours while we hold its lock.
        unsafe { rotation::forget(&stock.warm[from..to]) };
    }
    give_credits(class, stock.warm.len() - before);
}
