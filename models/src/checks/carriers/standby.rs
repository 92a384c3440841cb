use loom::thread;

use super::stage::{endless, explore, inject, let_carriers_sleep};
use super::{ONE_GROUP, inject_two, inject_two_for_sleepers};
use crate::rt::sched::scheduler::Scheduler;

fn open(scheduler: &Scheduler) {
    scheduler.groups[0].standby.open();
}

fn inject_while_it_closes(scheduler: &'static Scheduler) {
    let monitor = thread::spawn(|| scheduler.close_standby(&scheduler.groups[0]));
    inject(scheduler, endless);
    monitor.join().unwrap();
}

#[test]
fn threads_reach_a_carrier_on_standby_and_one_in_the_reactor() {
    explore(ONE_GROUP, open, inject_two);
    explore(ONE_GROUP, open, inject_two_for_sleepers);
}

#[test]
fn a_call_outlives_the_closing_of_the_standby() {
    explore(ONE_GROUP, open, |scheduler| {
        let_carriers_sleep(scheduler);
        inject_while_it_closes(scheduler);
    });
}
