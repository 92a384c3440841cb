//! No injected thread is stranded while a carrier sleeps, and no count of searchers leaks.

mod stage;
mod standby;

use loom::thread;

use crate::rt::sched::scheduler::Scheduler;
use stage::{Cast, brief, endless, explore, inject, let_carriers_sleep, ready_a_socket};

const ONE_GROUP: Cast = Cast { parallelism: 2, staffed: &[0, 1] };
const TWO_GROUPS: Cast = Cast { parallelism: 4, staffed: &[0, 1] };
const SECOND_GROUP_ALONE: Cast = Cast { parallelism: 4, staffed: &[1] };

fn inject_two(scheduler: &Scheduler) {
    inject(scheduler, endless);
    inject(scheduler, endless);
}

fn inject_two_for_sleepers(scheduler: &Scheduler) {
    let_carriers_sleep(scheduler);
    inject_two(scheduler);
}

#[test]
fn threads_reach_the_carriers_of_one_group() {
    explore(ONE_GROUP, |_| {}, inject_two);
    explore(ONE_GROUP, |_| {}, inject_two_for_sleepers);
}

#[test]
fn threads_reach_the_carriers_of_two_groups() {
    explore(TWO_GROUPS, |_| {}, inject_two);
    explore(TWO_GROUPS, |_| {}, inject_two_for_sleepers);
}

#[test]
fn a_thread_reaches_a_carrier_that_searches_and_goes_back_to_sleep() {
    let scenario = |scheduler: &Scheduler| (0..2).for_each(|_| inject(scheduler, brief));
    explore(Cast { parallelism: 1, staffed: &[0] }, |_| {}, scenario);
    explore(SECOND_GROUP_ALONE, |_| {}, scenario);
}

#[test]
fn a_carrier_that_a_socket_wakes_takes_no_wake_up_with_it() {
    let scenario = |scheduler: &Scheduler| {
        let_carriers_sleep(scheduler);
        ready_a_socket(0);
        inject(scheduler, endless);
    };
    explore(ONE_GROUP, |_| {}, scenario);
    explore(TWO_GROUPS, |_| {}, scenario);
}

#[test]
fn a_look_that_clears_a_stale_bit_hides_no_sleeper() {
    let leave_a_stale_bit = |scheduler: &Scheduler| scheduler.sleepy_groups.add(1);
    explore(SECOND_GROUP_ALONE, leave_a_stale_bit, |scheduler| {
        let monitor = thread::spawn(|| scheduler.has_sleeper());
        let waker = thread::spawn(|| inject(scheduler, endless));
        monitor.join().unwrap();
        waker.join().unwrap();
    });
}
