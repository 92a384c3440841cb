//! The alarm is always set for no later than the earliest timer.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::parties::explore;
use crate::rt::time::shards::{NEVER, Shards, Sleeper, Time};

const NOW: Time = 10;

type Deadlines = Rc<RefCell<Vec<Time>>>;

/// A deadline, which it strikes from the list when it is woken.
struct Timer(Time, Deadlines);

impl Sleeper for Timer {
    fn set_has_timer(&self, _: bool) {}

    fn wake(self) {
        assert!(self.0 <= NOW, "woken early");
        assert_eq!(self.1.borrow_mut().extract_if(.., |at| *at == self.0).count(), 1);
    }
}

struct Clock {
    shards: Shards<Timer>,
    /// When the kernel will ring.
    alarm: Cell<Time>,
    pending: Deadlines,
}

fn insert<const SHARD: usize, const AT: Time>(clock: &Clock) {
    clock.pending.borrow_mut().push(AT);
    let timer = Timer(AT, clock.pending.clone());
    clock.shards.insert(SHARD, (AT, 0), timer, |at| clock.alarm.set(at));
}

fn fire(clock: &Clock) {
    clock.shards.fire(|| NOW, |at| clock.alarm.set(at));
}

fn empty() -> Clock {
    Clock { shards: Shards::new(2), alarm: Cell::new(NEVER), pending: Rc::default() }
}

/// Two timers are due in shard 0, and the alarm has rung for them.
fn ringing() -> Clock {
    let clock = empty();
    insert::<0, 8>(&clock);
    insert::<0, 9>(&clock);
    clock.alarm.set(NEVER);
    clock
}

fn will_ring_in_time(clock: &Clock) {
    let earliest = clock.pending.borrow().iter().copied().min().unwrap_or(NEVER);
    assert!(clock.alarm.get() <= earliest, "rings at {} for {earliest}", clock.alarm.get());
    assert!(clock.shards.is_due(earliest), "a busy carrier would miss {earliest}");
}

#[test]
fn the_earliest_of_racing_timers_sets_the_alarm() {
    explore(empty, [insert::<0, 20>, insert::<1, 30>, insert::<1, 15>], will_ring_in_time);
}

#[test]
fn a_timer_that_is_added_during_a_firing_is_not_missed() {
    explore(ringing, [fire, insert::<0, 30>, insert::<1, 20>], will_ring_in_time);
    explore(ringing, [fire, insert::<0, 20>, insert::<1, 30>], will_ring_in_time);
    explore(ringing, [fire, insert::<0, 5>, insert::<1, 6>], will_ring_in_time);
}

#[test]
fn two_carriers_may_fire_at_once() {
    explore(ringing, [fire, fire, insert::<1, 20>], will_ring_in_time);
}
