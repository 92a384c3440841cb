//! Gives the memory of idle slots back to the system.

use std::sync::atomic::Ordering::Relaxed;

use super::slot::{Class, Slot};
use super::{guard, os, pool, roster};

/// Slots released at a time, which bounds how long any lock is held, the kernel's included.
const STEP: usize = 512;

/// Releases the slots that have lain unused since the previous call, which can take seconds. True
/// while others remain.
pub(crate) fn trim() -> bool {
    let idle: Vec<_> = Class::all().map(|class| (class, take_idle(class))).collect();
    let released: usize = idle.iter().map(|(_, slots)| slots.len()).sum();
    for (class, slots) in idle {
        if !slots.is_empty() {
            release(class, slots);
        }
        unmap_vacant_arenas(class);
    }
    if released > STEP {
        // Each slot had a table of modules on the heap, and each thread its records.
        // SAFETY: no preconditions.
        unsafe { libc::malloc_trim(0) };
    }
    Class::all().any(|class| !os::lock(&pool::of(class).stock).warm.is_empty())
}

fn take_idle(class: Class) -> Vec<Slot> {
    let mut stock = os::lock(&pool::of(class).stock);
    let count = pool::take_credits(class, stock.idle);
    let recent = stock.warm.split_off(count);
    stock.idle = recent.len();
    std::mem::replace(&mut stock.warm, recent)
}

fn release(class: Class, mut slots: Vec<Slot>) {
    let stride = class.stride();
    slots.sort_unstable_by_key(|slot| slot.address());
    // SAFETY: the slots are ours alone. They are dismantled only once nothing can reach them.
    unsafe {
        slots.chunks(STEP).for_each(|step| roster::remove(step.iter().map(|slot| slot.block)));
        if roster::wait_for_readers().is_err() {
            // Out of threads. A library may have been loaded while the blocks were unlisted.
            roster::add(slots.iter().map(|slot| slot.block));
            slots.iter().for_each(|slot| slot.block.reset_all(super::layout::layout()));
            return pool::give_slots(class, slots.into_iter());
        }
        guard::forget(&slots);
        for step in slots.chunks(STEP) {
            let ranges: Vec<_> = step.iter().map(|slot| slot.dismantle(stride)).collect();
            for run in ranges.chunk_by(|low, high| low.end == high.start) {
                let run = run[0].start..run[run.len() - 1].end;
                os::discard(run.clone());
                os::lock(&pool::of(class).stock).arenas.vacate(run);
            }
            pool::give_credits(class, step.len());
            pool::BUILT.fetch_sub(step.len(), Relaxed);
        }
    }
}

fn unmap_vacant_arenas(class: Class) {
    let buy_credits = |len: usize| {
        let slots = len / class.stride();
        let taken = pool::take_credits(class, slots);
        if taken < slots {
            pool::give_credits(class, taken);
        }
        taken == slots
    };
    let arenas = os::lock(&pool::of(class).stock).arenas.take_vacant(buy_credits);
    drop(arenas);
}
