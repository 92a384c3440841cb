use std::sync::Arc;
use std::time::Duration;

use loom::sync::atomic::Ordering::SeqCst;
use loom::sync::atomic::{AtomicUsize, fence};
use loom::sync::{Condvar, Mutex};
use loom::thread;

use crate::model;
use crate::rt::sched::monitor_alarm::{Clock, MonitorAlarm};

/// Rings at any moment while it is set.
#[derive(Default)]
pub(super) struct Timer {
    is_set: Mutex<bool>,
    changed: Condvar,
}

impl Clock for Timer {
    fn set(&self, delay: Option<Duration>) {
        *self.is_set.lock().unwrap() = delay.is_some();
        self.changed.notify_one();
    }

    fn wait(&self) {
        let mut is_set = self.is_set.lock().unwrap();
        while !std::mem::take(&mut *is_set) {
            is_set = self.changed.wait(is_set).unwrap();
        }
    }
}

struct Runtime {
    alarm: MonitorAlarm,
    at_work: AtomicUsize,
    stuck: AtomicUsize,
}

impl Runtime {
    fn is_idle(&self) -> bool {
        self.at_work.load(SeqCst) == 0
    }

    fn begin_work(&self) {
        self.at_work.fetch_add(1, SeqCst);
        fence(SeqCst);
        self.alarm.note_work();
    }

    fn rest(&self) {
        self.at_work.fetch_sub(1, SeqCst);
        fence(SeqCst);
        if self.alarm.is_set() {
            self.alarm.note_rest(false, || self.is_idle());
        }
    }
}

/// A monitor that is left asleep beside the carrier that stays at work is a deadlock.
#[test]
fn the_monitor_sees_a_carrier_that_stays_at_work_while_another_goes_to_sleep() {
    model(|| {
        let alarm = MonitorAlarm::new(Box::new(Timer::default()));
        let runtime = Arc::new(Runtime { alarm, at_work: 0.into(), stuck: 0.into() });
        let (first, second) = (runtime.clone(), runtime.clone());
        let brief = thread::spawn(move || {
            first.begin_work();
            first.rest();
        });
        let endless = thread::spawn(move || {
            second.stuck.store(1, SeqCst);
            second.begin_work();
        });
        while runtime.stuck.load(SeqCst) == 0 || runtime.is_idle() {
            if !runtime.alarm.take_work() && runtime.is_idle() {
                runtime.alarm.sleep();
            } else {
                thread::yield_now();
            }
        }
        brief.join().unwrap();
        endless.join().unwrap();
    });
}
