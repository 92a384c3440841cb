//! A review never leaves a signal blocked that a live thread has open.

use super::parties::explore;
use crate::rt::sched::idle_mask::IdleMask;
use crate::sys::atomic::AtomicU64;
use crate::sys::atomic::Ordering::{Acquire, Release};
use crate::sys::signal_mask::Mask;

const USUAL: u64 = 0b01;
const OTHER: u64 = 0b10;

struct World {
    mask: IdleMask<1>,
    /// A carrier's count.
    usual_departures: AtomicU64,
}

fn spawn<const MASK: u64>(world: &World) {
    world.mask.note_outside_spawn(Mask(MASK));
}

fn with_one_thread() -> World {
    let world = World { mask: IdleMask::new(Mask(USUAL)), usual_departures: AtomicU64::new(0) };
    spawn::<USUAL>(&world);
    world
}

fn review(World { mask, usual_departures }: &World) {
    mask.review(|| usual_departures.load(Acquire) != mask.usual_outside_spawns());
}

fn end_and_review(world: &World) {
    world.usual_departures.fetch_add(1, Release);
    review(world);
}

fn lets_through_what<const MASK: u64>(world: &World) {
    assert!(!world.mask.get().blocks_more_than(Mask(MASK)));
    review(world);
    assert_eq!(world.mask.get(), Mask(MASK));
}

#[test]
fn a_spawn_that_races_two_reviews_keeps_its_signals_open() {
    explore(with_one_thread, [end_and_review, spawn::<USUAL>, review], lets_through_what::<USUAL>);
    explore(with_one_thread, [end_and_review, spawn::<OTHER>, review], lets_through_what::<OTHER>);
}

#[test]
fn a_thread_that_changes_its_mask_is_never_missed() {
    let change = |world: &World| {
        world.mask.note_unusual_arrival(Mask(OTHER));
        world.mask.open_for(Mask(OTHER));
        world.usual_departures.fetch_add(1, Release);
    };
    explore(with_one_thread, [review, change], lets_through_what::<OTHER>);
}

#[test]
fn the_last_thread_to_end_blocks_everything() {
    let whole_life = |world: &World| {
        spawn::<USUAL>(world);
        end_and_review(world);
    };
    explore(with_one_thread, [end_and_review, whole_life], |world| {
        assert_eq!(world.mask.get(), Mask::ALL)
    });
}
