//! A thread's result is dropped once, before its group is told, and its memory is freed once.

use std::num::NonZero;
use std::rc::Rc;
use std::sync::Arc;

use loom::cell::Cell;
use loom::thread;

use super::parties::Tally;
use crate::model;
use crate::rt::spawn::packet::{self, Claim, Unstarted};
use crate::rt::thread::record::Record;
use crate::rt::wake::wait_group::WaitGroup;

/// Counts its drops.
struct Witness(Rc<Tally>);

// SAFETY: loom's threads take turns on one OS thread.
unsafe impl Send for Witness {}

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.add();
    }
}

/// Races the two sides of a thread whose closure holds a witness, and returns it.
fn race(thread_side: fn(Unstarted), handle_side: fn(Claim<Witness>)) {
    model(move || {
        let (group, drops) = (Arc::new(WaitGroup::new()), Rc::new(Tally::new()));
        let (witness, times_freed) = (Witness(drops.clone()), Rc::new(Cell::new(0)));
        let describe = |record: &mut Record| record.times_freed = times_freed.clone();
        group.enter();
        // SAFETY: the closure borrows nothing.
        let (unstarted, claim) = unsafe {
            packet::allocate(NonZero::<u64>::MIN, true, describe, Some(group.clone()), || witness)
        };
        let other = thread::spawn(move || thread_side(unstarted));
        handle_side(claim);
        assert!(!group.close());
        assert_eq!(drops.get(), 1, "the scope ended before the result");
        other.join().unwrap();
        assert_eq!((drops.get(), times_freed.get(), group.threads()), (1, 1, 0));
    });
}

fn run(unstarted: Unstarted) {
    let thread = unstarted.into_thread();
    // SAFETY: this is the thread's one run.
    unsafe { (thread.methods.run)(thread.as_raw()) }
}

#[test]
fn a_detached_result_is_dropped_once() {
    race(run, drop);
}

#[test]
fn a_result_is_taken_only_once_it_is_there() {
    race(run, |claim| {
        let had_returned = claim.has_returned();
        let result = { claim }.take_result();
        assert!(result.is_some() || !had_returned);
    });
}

#[test]
fn a_thread_that_never_starts_drops_its_closure_once() {
    race(drop, drop);
}
