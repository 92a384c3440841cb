//! Guards made with `mprotect`. Each costs two of a process's mappings, so there may be too few for
//! every stack. A slot gets one when it is mounted, and keeps it until the room is needed.
//!
//! Threads that take turns come back to the oldest guard next, so evicting that would miss every
//! time. The newest go instead, and the rest stay put. Now and then the oldest do go, so that
//! threads which have gone quiet make way. This is the *bimodal insertion policy* of CPU caches.

use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::time::Duration;
use std::{io, thread};

use super::budget::Budget;
use super::list::{Age, List};
use crate::context::stack::guard_state::fence_evictions;
use crate::context::stack::memory;
use crate::context::stack::slot::Slot;
use crate::context::tuning::{EVICTION_BATCH, EVICTIONS_PER_AGEING};
use crate::sys::atomic::AtomicBool;
use crate::sys::mapping::{self, Mapping, page_size};
use crate::sys::poison::lock;

struct Rotation {
    guarded: List,
    budget: Budget,
    evictions: usize,
}

/// Mounting a guarded stack does not take this. Shards would gain nothing: whoever takes it also
/// calls `mprotect`, for which the kernel has one lock.
static ROTATION: Mutex<Rotation> =
    Mutex::new(Rotation { guarded: List::new(), budget: Budget::UNKNOWN, evictions: 0 });
static HAS_EVICTED: AtomicBool = AtomicBool::new(false);

/// Keeps the slot's guard in place until it is let go. If this is false, [`install`] must follow.
#[inline(always)]
pub fn hold(slot: Slot) -> bool {
    slot.guard_state.hold(&HAS_EVICTED)
}

/// Mappings set aside, so that a carrier can guard a stack when the process has no others left.
pub fn ballast() -> io::Result<Mapping> {
    let ballast = Mapping::new(5 * page_size())?;
    for page in [1, 3] {
        // SAFETY: the mapping is never used.
        unsafe { mapping::protect_page(ballast.range().start + page * page_size())? };
    }
    Ok(ballast)
}

/// Sees to it that a slot which the caller holds has a guard.
pub fn install(slot: Slot, mut ballast: impl FnMut() -> Option<Mapping>) {
    if !slot.guard_state.needs_install(|| lock(&ROTATION)) {
        return;
    }
    // SAFETY: a guard page holds nothing.
    while unsafe { mapping::protect_page(slot.start) }.is_err() {
        let has_made_room = lock(&ROTATION).make_room();
        if !has_made_room && ballast().is_none() {
            // Every guard is on a running stack. One will stop, or a mapping will be freed.
            thread::sleep(Duration::from_millis(1));
        }
    }
    let mut rotation = lock(&ROTATION);
    slot.guard_state.note_installed();
    rotation.guarded.push(slot);
    rotation.keep_to_budget();
}

/// Fits the guards to the mappings that the program has now. Reads `/proc`, for milliseconds.
pub fn review_budget() {
    let in_use = || lock(&ROTATION).guarded.len();
    let budget = lock(&ROTATION).budget;
    if budget.is_stale(in_use()) {
        let budget = Budget::measure(in_use);
        let mut rotation = lock(&ROTATION);
        rotation.budget = budget;
        rotation.keep_to_budget();
    }
}

/// Removes the guards of `slots`.
///
/// # Safety
/// They are unmounted, and the caller's.
pub unsafe fn forget(slots: &[Slot]) {
    for batch in slots.chunks(EVICTION_BATCH) {
        let mut rotation = lock(&ROTATION);
        let guarded = batch.iter().copied().filter(|slot| slot.guard_state.is_present());
        // SAFETY: the caller's promise.
        unsafe { rotation.remove(gather(&mut [MaybeUninit::uninit(); _], guarded)) };
    }
}

/// Collects as many of `slots` as fit in `room`, with no allocation.
fn gather(room: &mut Room, slots: impl Iterator<Item = Slot>) -> &mut [Slot] {
    let len = room.iter_mut().zip(slots).map(|(place, slot)| _ = place.write(slot)).count();
    // SAFETY: that many have just been written.
    unsafe { room[..len].assume_init_mut() }
}

type Room = [MaybeUninit<Slot>; EVICTION_BATCH];

impl Rotation {
    fn keep_to_budget(&mut self) {
        while self.guarded.len() > self.budget.guards() && self.evict() {}
    }

    /// For when the process is out of mappings. Says whether any were freed.
    fn make_room(&mut self) -> bool {
        self.budget.cut(self.guarded.len());
        let has_evicted = self.evict();
        self.keep_to_budget();
        has_evicted
    }

    /// Removes a batch of guards from stacks that are not running. False if there were none.
    fn evict(&mut self) -> bool {
        self.evictions += 1;
        let end =
            if self.evictions.is_multiple_of(EVICTIONS_PER_AGEING) { Age::Old } else { Age::New };
        let [mut doomed, mut confirmed] = [[MaybeUninit::uninit(); _]; 2];
        let idle = self.guarded.starting_at(end).filter(|slot| slot.guard_state.doom());
        let doomed = gather(&mut doomed, idle).iter().copied();
        fence_evictions(&HAS_EVICTED);
        let victims = gather(&mut confirmed, doomed.filter(|slot| slot.guard_state.confirm_doom()));
        // SAFETY: whoever holds one of them from now on waits for our lock.
        unsafe { self.remove(victims) };
        !victims.is_empty()
    }

    /// # Safety
    /// The slots are listed, and none can run before the lock is released.
    unsafe fn remove(&mut self, slots: &mut [Slot]) {
        slots.sort_unstable_by_key(|slot| slot.start);
        for run in slots.chunk_by(|low, high| low.above_guard().end == high.start) {
            // SAFETY: the caller's promise. If this fails, a stack only has a guard that it did not need.
            let _ =
                unsafe { memory::open_stack(run[0].start..run[run.len() - 1].above_guard().start) };
        }
        for &slot in &*slots {
            self.guarded.remove(slot);
            slot.guard_state.note_removed();
        }
    }
}
