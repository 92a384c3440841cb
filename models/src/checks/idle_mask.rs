//! A closer never leaves the mask closed over a live thread.

use super::parties::explore;
use crate::rt::sched::idle_mask::IdleMask;
use crate::sys::signal_mask::Mask;

const FIRST: u64 = 1;
const SECOND: u64 = 2;

fn spawn<const MASK: u64>(mask: &IdleMask) {
    mask.note_outside_spawn(Mask(MASK));
}

fn with_one_thread() -> IdleMask {
    let mask = IdleMask::new();
    spawn::<FIRST>(&mask);
    mask
}

/// For models in which any thread that a virtual one spawns stays alive.
fn close(mask: &IdleMask) {
    mask.close_if_deserted(|| true);
}

fn end_and_close(mask: &IdleMask) {
    mask.note_outside_end();
    close(mask);
}

fn is<const MASK: u64>(mask: &IdleMask) {
    assert_eq!(mask.get(), Mask(MASK));
}

#[test]
fn a_spawn_that_races_two_closers_leaves_its_mask() {
    explore(with_one_thread, [end_and_close, spawn::<FIRST>, close], is::<FIRST>);
    explore(with_one_thread, [end_and_close, spawn::<SECOND>, close], is::<SECOND>);
}

#[test]
fn a_thread_that_outlives_its_spawner_keeps_the_mask_open() {
    let spawn_and_end = |mask: &IdleMask| {
        mask.note_inner_spawn();
        mask.note_outside_end();
    };
    explore(with_one_thread, [close, spawn_and_end], is::<FIRST>);
}

#[test]
fn the_last_thread_to_end_closes_the_mask() {
    let whole_life = |mask: &IdleMask| {
        spawn::<FIRST>(mask);
        end_and_close(mask);
    };
    explore(with_one_thread, [end_and_close, whole_life], is::<{ Mask::ALL.0 }>);
}
