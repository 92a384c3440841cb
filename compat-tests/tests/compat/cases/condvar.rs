use super::lib::sync::{Condvar, Mutex};
use super::*;

pub fn a_notification_is_not_stored(t: &Trial) {
    let (mutex, condvar) = (Mutex::new(()), Condvar::default());
    condvar.notify_one();
    condvar.notify_all();
    t.see(lasts(|| condvar.wait_timeout(mutex.lock().unwrap(), MOMENT)));
    t.see(condvar.wait_timeout(mutex.lock().unwrap(), Duration::ZERO));
    t.see(condvar);
}

pub fn notify_all_wakes_everyone(t: &Trial) {
    let (open, opened) = (Mutex::new(false), Condvar::new());
    let wait = |_| *opened.wait_while(open.lock().unwrap(), |open| !*open).unwrap();
    let release = || {
        *open.lock().unwrap() = true;
        opened.notify_all();
    };
    t.see(t.crowd(8, wait, || soon(release)));
}

pub fn each_notify_one_reaches_a_waiter(t: &Trial) {
    let (tickets, issued) = (Mutex::new(0), Condvar::new());
    let take = |_| *issued.wait_while(tickets.lock().unwrap(), |n| *n == 0).unwrap() -= 1;
    let issue = || {
        for _ in 0..8 {
            *tickets.lock().unwrap() += 1;
            issued.notify_one();
        }
    };
    t.crowd(8, take, || soon(issue));
    t.see(tickets);
}

pub fn the_condition_decides_whether_a_wait_timed_out(t: &Trial) {
    let (mutex, condvar) = (Mutex::new(0), Condvar::new());
    t.see(condvar.wait_timeout_while(mutex.lock().unwrap(), Duration::ZERO, |_| false));
    t.see(condvar.wait_timeout_while(mutex.lock().unwrap(), Duration::ZERO, |_| true));
    t.see(lasts(|| condvar.wait_timeout_while(mutex.lock().unwrap(), MOMENT, |_| true)));
}

pub fn a_timed_out_wait_still_takes_the_lock(t: &Trial) {
    let (step, condvar) = (Mutex::new(0), Condvar::new());
    let guard = step.lock().unwrap();
    let hold_past_the_timeout = || {
        let mut step = step.lock().unwrap();
        *step = 1;
        soon(|| soon(|| *step = 2));
    };
    let wait = || {
        let mut step = guard;
        while *step == 0 {
            step = condvar.wait_timeout(step, MOMENT).unwrap().0;
        }
        *step
    };
    t.see(t.both(hold_past_the_timeout, wait));
}

pub fn poison_reaches_a_waiter(t: &Trial) {
    for timed in [false, true] {
        let (mutex, condvar) = (Mutex::new(()), Condvar::new());
        let guard = mutex.lock().unwrap();
        let poison = || {
            unwind_with(|| mutex.lock());
            condvar.notify_one();
        };
        let wait = || match timed {
            true => condvar.wait_timeout_while(guard, Duration::MAX, |()| true).is_err(),
            false => condvar.wait_while(guard, |()| true).is_err(),
        };
        t.see(t.both(poison, wait));
    }
}

pub fn one_condvar_serves_two_mutexes(t: &Trial) {
    let (flags, condvar) = ([Mutex::new(false), Mutex::new(false)], Condvar::new());
    let wait = |index: usize| *condvar.wait_while(flags[index].lock().unwrap(), |up| !*up).unwrap();
    let raise = || {
        flags.iter().for_each(|flag| *flag.lock().unwrap() = true);
        condvar.notify_all();
    };
    t.see(t.crowd(2, wait, || soon(raise)));
}

compare!(condvar:
    a_notification_is_not_stored,
    notify_all_wakes_everyone,
    each_notify_one_reaches_a_waiter,
    the_condition_decides_whether_a_wait_timed_out,
    a_timed_out_wait_still_takes_the_lock,
    poison_reaches_a_waiter,
    one_condvar_serves_two_mutexes,
);
