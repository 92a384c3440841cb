//! A carrier's side of running virtual threads.
//!
//! The compiler assumes that a function's thread pointer never changes. So nothing here that runs
//! on a carrier's stack touches a thread-local or allocates, except in functions that are never
//! inlined and are called after [`Host::unmount`].

use std::cell::Cell;
use std::hint;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::{io, iter, ptr};

use super::arch::{self, Modes};
use super::coroutine::{Context, ENDED};
use super::prefetch;
use super::signal_stack::SignalStack;
use super::stack::cache::Cache;
use super::stack::geometry::header_distance;
use super::stack::guard::{mode, rotation};
use super::stack::pool::{self, Reservation};
use super::stack::scrub::Scrubber;
use super::stack::size_class::{CLASSES, Class};
use super::stack::slot::{Entry, Slot};
use super::stack::{scarcity, trim};
use super::tls::block::Block;
use super::tls::late_locals::LateLocals;
use super::tls::layout::{self, Layout, Lent};
use super::tls::thread_list;
use super::tuning::CACHE_BATCH;
use crate::sys::mapping::Mapping;

/// Like [`CACHE_BATCH`], but while memory is scarce a host keeps nothing.
#[inline(always)]
fn batch() -> usize {
    if scarcity::is_on() { 0 } else { CACHE_BATCH }
}

/// Says when a carrier is getting memory for a thread, or waits for one of the runtime's locks. It
/// may then be asleep, where more carriers would only join the queue.
#[derive(Clone, Default)]
pub(crate) struct Housekeeping(Arc<AtomicBool>);

impl Housekeeping {
    pub fn is_under_way(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn during<R>(&self, work: impl FnOnce() -> R) -> R {
        self.0.store(true, Relaxed);
        let result = work();
        self.0.store(false, Relaxed);
        result
    }
}

/// What one carrier needs to run virtual threads. It must stay on the OS thread that made it.
pub(crate) struct Host {
    own: Block,
    mounted: Cell<Block>,
    lent: Lent,
    header_distance: usize,
    has_keys: bool,
    own_modes: Modes,
    /// What the last thread left in the registers, if that is known. Writing them just after a read is slow.
    present_modes: Cell<Modes>,
    /// The thread that has left them, until they are copied to its slot. Reading them is slow too, but
    /// can overlap with setting the thread pointer.
    modes_owner: Cell<Option<Slot>>,
    /// Mounting needs neither a system call nor a guard.
    is_plain: bool,
    /// The slot whose rotating guard this host holds.
    held: Cell<Option<Slot>>,
    ballast: Cell<Option<Mapping>>,
    layout: &'static Layout,
    template: Block,
    late_locals: LateLocals,
    caches: [Cache; CLASSES],
    scrubber: Scrubber,
    pub housekeeping: Housekeeping,
    _signal_stack: Option<SignalStack>,
}

impl Host {
    /// Out of mappings, it does without ballast and a signal stack, since threads may be waiting
    /// for this carrier. An overflow then still kills the process, but with no message.
    pub fn new(housekeeping: Housekeeping) -> Self {
        let layout = layout::layout();
        Self {
            own: Block::current(),
            mounted: Cell::new(Block::current()),
            lent: layout.lent,
            header_distance: header_distance(layout),
            has_keys: layout.has_keys,
            own_modes: Modes::initial(layout.has_keys),
            present_modes: Cell::new(Modes::UNKNOWN),
            modes_owner: Cell::new(None),
            is_plain: layout.sets_directly && !mode::rotates(),
            held: Cell::new(None),
            ballast: Cell::new(mode::rotates().then(rotation::ballast).and_then(Result::ok)),
            layout,
            template: thread_list::template(),
            late_locals: LateLocals::default(),
            caches: std::array::from_fn(|_| Cache::default()),
            scrubber: Scrubber::new(),
            housekeeping,
            _signal_stack: SignalStack::unless_present().unwrap_or(None),
        }
    }

    /// Reserves a stack of at least `stack_size` bytes. Leaves the thread pointer alone.
    #[inline]
    pub fn reserve(&self, stack_size: usize) -> io::Result<Reservation> {
        let class = pool::class_for(stack_size)?;
        let credits = &self.caches[class.index()].credits;
        let available = match credits.get() {
            0 => self.housekeeping.during(|| pool::obtain_credits(class, batch().max(1)))?,
            available => available,
        };
        credits.set(available - 1);
        Ok(Reservation::from_credit(class))
    }

    /// Makes a context that will call `entry` with `argument` and its first message, under `modes`. May unmount.
    #[inline(always)]
    pub fn bind(
        &self,
        reservation: Reservation,
        modes: Modes,
        entry: Entry,
        argument: *const (),
    ) -> Context {
        // SAFETY: we are on the carrier's stack.
        let slot = self.take_slot(reservation.into_credit(), || unsafe { self.unmount() });
        // SAFETY: it has just been taken.
        unsafe { Context::in_slot(slot, modes, entry, argument) }
    }

    /// Spends a credit on the warmest slot.
    #[inline(always)]
    pub(super) fn take_slot(&self, class: Class, before_allocating: impl FnOnce()) -> Slot {
        let cache = &self.caches[class.index()];
        let Some(slot) = cache.pop() else {
            before_allocating();
            return self.refill(class);
        };
        // A cached slot has a credit already, so this one is spare.
        cache.credits.update(|credits| credits + 1);
        if cache.credits.get() > 2 * CACHE_BATCH {
            pool::give_credits(class, cache.credits.replace(CACHE_BATCH) - CACHE_BATCH);
        }
        slot
    }

    /// Caches a slot that is ready for its next thread, and says whether there was room.
    pub(super) fn keep(&self, slot: Slot) -> bool {
        let cache = &self.caches[slot.class.index()];
        (cache.slots() < 2 * batch()).then(|| cache.push(slot)).is_some()
    }

    #[cold]
    #[inline(never)]
    fn refill(&self, class: Class) -> Slot {
        let cache = &self.caches[class.index()];
        // Batches start small: a carrier whose first thread pins it would sit on the rest.
        let wanted = cache.asked.get().min(batch()).max(1);
        cache.asked.update(|asked| asked + wanted);
        let slots = self.housekeeping.during(|| pool::take_slots(class, wanted));
        slots.iter().for_each(|&slot| prefetch::prefetch_for_start(slot));
        slots.into_iter().for_each(|slot| cache.push(slot));
        cache.pop().expect("at least one slot")
    }

    /// Makes `context`'s thread-locals the current ones. The previous context is not touched again.
    ///
    /// # Safety
    /// Called on the carrier's stack, by a function that holds no address of a thread-local. No
    /// other host has `context` mounted.
    #[inline(always)]
    pub unsafe fn mount(&self, context: &mut Context) {
        let slot = context.0;
        // Not read from the header, so that the misses on the two overlap.
        let block = Block(ptr::with_exposed_provenance_mut(slot.address() + self.header_distance));
        let previous = self.mounted.get();
        if previous == block {
            return;
        }
        slot.carrier.set(self.own);
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_plain {
                self.mounted.set(block);
                previous.switch_to(block, &self.lent, true);
            } else {
                self.mount_with_care(slot);
            }
        }
        self.hand_back_modes();
    }

    #[inline(always)]
    fn hand_back_modes(&self) {
        if let Some(slot) = self.modes_owner.take() {
            slot.modes.set(self.present_modes.get());
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn mount_with_care(&self, slot: Slot) {
        // SAFETY: as for `mount`.
        unsafe {
            if mode::rotates() && !rotation::hold(slot) {
                self.unmount();
                self.install_guard(slot);
            }
            self.switch(slot.block, mode::rotates().then_some(slot));
        }
    }

    #[inline(never)]
    fn install_guard(&self, slot: Slot) {
        self.housekeeping.during(|| rotation::install(slot, || self.ballast.take()));
    }

    #[inline(always)]
    unsafe fn switch(&self, block: Block, held: Option<Slot>) {
        let previous = self.mounted.replace(block);
        // SAFETY: as for `mount`.
        unsafe { previous.switch_to(block, &self.lent, self.layout.sets_directly) };
        if let Some(slot) = self.held.replace(held) {
            slot.guard_state.let_go();
        }
    }

    /// Returns to the carrier's own thread-locals and modes.
    ///
    /// # Safety
    /// Called on the carrier's stack, by a function that holds no address of a thread-local.
    #[inline(always)]
    pub unsafe fn unmount(&self) {
        if self.mounted.get() != self.own {
            // SAFETY: the caller's promise.
            unsafe {
                self.switch(self.own, None);
                self.own_modes.restore(self.has_keys);
            }
            self.hand_back_modes();
            self.present_modes.set(Modes::UNKNOWN);
        }
    }

    /// Runs `context` until it suspends with a message, or finishes. It stays mounted, and no other host
    /// may have it before the next [`mount`](Self::mount) or [`unmount`](Self::unmount).
    ///
    /// # Safety
    /// `context` is mounted on this host, and has not finished.
    #[inline(always)]
    pub unsafe fn resume(&self, context: &mut Context, message: usize) -> Option<usize> {
        debug_assert!(self.mounted.get() == context.0.block);
        let slot = context.0;
        // SAFETY: `bind` or the thread's last switch left its stack ready, and the slot is ours.
        unsafe {
            if slot.modes.get() != self.present_modes.get() {
                hint::cold_path();
                self.hand_back_modes();
                slot.modes.get().restore(self.has_keys);
            }
            let message = arch::switch::<true>(message, slot.other_stack.as_ptr());
            Modes::capture(&self.present_modes, self.has_keys);
            self.modes_owner.set((message != ENDED).then_some(slot));
            (message != ENDED).then_some(message)
        }
    }

    /// Keeps a finished context's slot for the next [`bind`](Self::bind). May unmount.
    #[inline]
    pub fn recycle(&self, context: Context) {
        let slot = context.0;
        let cache = &self.caches[slot.class.index()];
        // SAFETY: we are on the carrier's stack, and the slot's thread has ended.
        unsafe {
            self.reset(slot);
            if self.layout.generation.has_late_modules() || cache.slots() >= 2 * batch() {
                self.unmount();
                self.recycle_slowly(slot);
            } else {
                cache.push(slot);
            }
        }
    }

    /// Like [`Self::recycle`], but leases the slot to what the context was bound with.
    #[inline(never)]
    pub fn lease_out(&self, context: Context) {
        let slot = context.0;
        slot.lease.tenant.store(slot.argument.load(Relaxed), Release);
        // SAFETY: we are on the carrier's stack, and the slot's thread has ended.
        unsafe {
            self.reset(slot);
            if self.layout.generation.has_late_modules() {
                self.unmount();
                self.reset_late_locals(slot);
            }
        }
    }

    /// For a carrier that is about to exit, and may be in a sandbox that allows only what a pthread's exit does.
    pub fn prepare_for_exit(&self) {
        self.scrubber.stop_counting();
    }

    /// # Safety
    /// The slot's thread has ended on this host.
    #[inline(always)]
    unsafe fn reset(&self, slot: Slot) {
        slot.argument.store(ptr::null_mut(), Release);
        // SAFETY: the caller's promise.
        unsafe {
            slot.block.renew_tid(self.layout);
            self.scrubber.note_exit(slot);
            slot.block.reset_from(self.template, self.layout);
        }
    }

    /// # Safety
    /// The slot's thread has ended, and nothing is mounted.
    #[inline(never)]
    unsafe fn reset_late_locals(&self, slot: Slot) {
        // SAFETY: the caller's promise.
        unsafe { self.late_locals.reset(slot.block, self.template, self.layout) };
    }

    #[cold]
    #[inline(never)]
    unsafe fn recycle_slowly(&self, slot: Slot) {
        if self.layout.generation.has_late_modules() {
            // SAFETY: the caller passes an unmounted slot whose thread has ended.
            unsafe { self.reset_late_locals(slot) };
        }
        let cache = &self.caches[slot.class.index()];
        if cache.slots() >= 2 * CACHE_BATCH {
            let surplus = iter::from_fn(|| cache.pop()).take(CACHE_BATCH);
            self.housekeeping.during(|| pool::give_slots(slot.class, surplus));
        }
        cache.push(slot);
        if scarcity::is_on() {
            let class = slot.class;
            self.housekeeping.during(|| {
                self.release_cache();
                trim::release_surplus(class);
            });
        }
    }

    /// Hands the cached slots and credits to the pools. Nothing may be mounted.
    #[inline(never)]
    pub fn release_cache(&self) {
        assert!(self.mounted.get() == self.own, "a context is still mounted");
        for (class, cache) in Class::all().zip(&self.caches) {
            cache.asked.set(0);
            if cache.slots() > 0 {
                pool::give_slots(class, iter::from_fn(|| cache.pop()));
            }
            if cache.credits.get() > 0 {
                pool::give_credits(class, cache.credits.take());
            }
        }
    }
}

/// The modes that a thread which the caller spawns inherits.
#[inline(always)]
pub(crate) fn modes_to_inherit() -> Modes {
    Modes::present(layout::layout().has_keys)
}

impl Drop for Host {
    fn drop(&mut self) {
        self.release_cache();
    }
}
