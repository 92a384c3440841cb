//! Gives the memory and the address space of idle slots back to the system.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::guard::{mode, rotation};
use super::size_class::Class;
use super::slot::Slot;
use super::{build, memory, pool, scarcity};
use crate::context::tls::layout::layout;
use crate::context::tls::thread_list;
use crate::context::tuning::{SCARCE_SURPLUS, TRIM_STEP};
use crate::sys::poison::lock;

/// Releases the slots that have lain unused since the previous call, which can take seconds. True
/// while others remain. Also gives the program back the mappings that it has come to need.
pub(crate) fn trim() -> bool {
    scarcity::look_for_limits();
    if mode::rotates() {
        rotation::review_budget();
    }
    let idle: Vec<_> = Class::all().map(|class| (class, take_warm(class, |idle| idle))).collect();
    let released: usize = idle.iter().map(|(_, slots)| slots.len()).sum();
    for (class, slots) in idle {
        release(class, slots);
    }
    if released > TRIM_STEP {
        // Each slot had a table of modules on the heap, and each thread its records.
        // SAFETY: no preconditions.
        unsafe { libc::malloc_trim(0) };
    }
    Class::all().any(|class| !lock(&pool::of(class).stock).warm.is_empty())
}

/// Releases a pool's slots at once, unless they are few.
pub fn release_surplus(class: Class) {
    if pool::spare_credits(class) * class.stride() > SCARCE_SURPLUS {
        release(class, take_warm(class, |_| usize::MAX));
    }
}

/// Takes the slots that were used longest ago. `wanted` is told how many are idle.
fn take_warm(class: Class, wanted: impl FnOnce(usize) -> usize) -> Vec<Slot> {
    let mut stock = lock(&pool::of(class).stock);
    let count = pool::take_credits(class, wanted(stock.idle).min(stock.warm.len()));
    let recent = stock.warm.split_off(count);
    stock.idle = recent.len();
    std::mem::replace(&mut stock.warm, recent)
}

fn release(class: Class, slots: Vec<Slot>) {
    if !slots.is_empty() {
        dismantle(class, slots);
    }
    let mut stock = lock(&pool::of(class).stock);
    if stock.arena.has_vacancies() {
        let vacant =
            stock.arena.take_vacant(class.stride(), |slots| pool::take_credits(class, slots));
        drop(stock);
        // SAFETY: the runs were vacant, and we have their credits.
        vacant.into_iter().for_each(|run| unsafe { give_back(class, run, true) });
    }
}

fn dismantle(class: Class, mut slots: Vec<Slot>) {
    slots.sort_unstable_by_key(|slot| slot.address());
    // SAFETY: the slots are ours alone. They are dismantled only once nothing can reach them.
    unsafe {
        slots
            .chunks(TRIM_STEP)
            .for_each(|step| thread_list::remove(step.iter().map(|slot| slot.block)));
        if thread_list::wait_for_readers().is_err() {
            // Out of threads. A library may have been loaded while the blocks were unlisted.
            thread_list::add(slots.iter().map(|slot| slot.block));
            slots.iter().for_each(|slot| slot.block.reset_all(layout()));
            return pool::give_slots(class, slots.into_iter());
        }
        if mode::rotates() {
            rotation::forget(&slots);
        }
        let shortest_hole = lock(&pool::of(class).stock).arena.shortest_hole();
        for step in slots.chunks(TRIM_STEP) {
            let ranges: Vec<_> = step.iter().map(|&slot| build::dismantle(slot)).collect();
            pool::BUILT.fetch_sub(step.len(), Relaxed);
            for run in ranges.chunk_by(|low, high| low.end == high.start) {
                give_back(class, run[0].start..run[run.len() - 1].end, run.len() >= shortest_hole);
            }
        }
    }
}

/// Frees the memory of `run`, and if `unmap` its addresses too.
///
/// # Safety
/// The run is whole slots that nothing uses, and the caller gives up their credits.
unsafe fn give_back(class: Class, run: Range<usize>, unmap: bool) {
    let slots = run.len() / class.stride();
    // SAFETY: the caller's promise.
    let is_still_ours = unsafe { memory::discard(run.clone(), !unmap) };
    let mut stock = lock(&pool::of(class).stock);
    if is_still_ours {
        stock.arena.vacate(run);
        pool::give_credits(class, slots);
    } else {
        stock.arena.note_unmapped(slots);
    }
}
