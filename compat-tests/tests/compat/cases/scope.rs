use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::lib::thread;
use super::*;

pub fn waits_for_threads_that_threads_spawn(t: &Trial) {
    let mut slots = [0; 4];
    thread::scope(|scope| {
        for (index, slot) in slots.iter_mut().enumerate() {
            let child = move || drop(scope.spawn(move || soon(|| *slot = index + 1)));
            builder(t).spawn_scoped(scope, child).unwrap();
        }
    });
    t.see(slots);
}

pub fn an_unjoined_panic_fails_the_scope(t: &Trial) {
    t.see_panic(|| thread::scope(|s| drop(builder(t).spawn_scoped(s, || soon(unwind)))));
}

pub fn a_joined_panic_does_not(t: &Trial) {
    t.see(thread::scope(|s| builder(t).spawn_scoped(s, || unwind()).unwrap().join().is_err()));
}

pub fn the_scopes_own_panic_waits_and_wins(t: &Trial) {
    let mut finished = false;
    t.see_panic(|| {
        thread::scope(|scope| {
            builder(t).spawn_scoped(scope, || soon(|| finished = true)).unwrap();
            builder(t).spawn_scoped(scope, || std::panic::resume_unwind(Box::new(1))).unwrap();
            unwind()
        })
    });
    t.see(finished);
}

pub fn results_are_dropped_before_it_returns(t: &Trial) {
    let dropped = AtomicUsize::new(0);
    let result = || OnDrop(|| soon(|| _ = dropped.fetch_add(1, SeqCst)));
    thread::scope(|scope| {
        builder(t).spawn_scoped(scope, || soon(result)).unwrap();
        let finished = builder(t).spawn_scoped(scope, result).unwrap();
        while !finished.is_finished() {
            thread::yield_now();
        }
    });
    t.see(dropped);
}

pub fn a_result_may_spawn_as_it_drops(t: &Trial) {
    let ran = &AtomicUsize::new(0);
    thread::scope(|scope| {
        let result = OnDrop(move || drop(scope.spawn(|| soon(|| ran.fetch_add(1, SeqCst)))));
        builder(t).spawn_scoped(scope, || result).unwrap();
    });
    t.see(ran);
}

pub fn a_failed_spawn_is_not_awaited(t: &Trial) {
    t.see(thread::scope(|s| builder(t).stack_size(1 << 60).spawn_scoped(s, || ()).is_err()));
}

pub fn scopes_nest(t: &Trial) {
    fn sum(t: &Trial, numbers: &[u32]) -> u32 {
        if let [number] = numbers {
            return *number;
        }
        let (left, right) = numbers.split_at(numbers.len() / 2);
        thread::scope(|scope| {
            let left = builder(t).spawn_scoped(scope, || sum(t, left)).unwrap();
            sum(t, right) + left.join().unwrap()
        })
    }
    t.see(sum(t, &(1..=24).collect::<Vec<_>>()));
}

pub fn debug_text(t: &Trial) {
    thread::scope(|scope| {
        let (_hold, held) = lib::sync::mpsc::channel::<()>();
        let named = builder(t).name("scoped".into());
        let handle = named.spawn_scoped(scope, move || held.recv()).unwrap();
        t.see((&handle, handle.thread().name(), handle.is_finished()));
        t.see_shape(scope);
    });
}

compare!(scope:
    waits_for_threads_that_threads_spawn,
    an_unjoined_panic_fails_the_scope,
    a_joined_panic_does_not,
    the_scopes_own_panic_waits_and_wins,
    results_are_dropped_before_it_returns,
    a_result_may_spawn_as_it_drops,
    a_failed_spawn_is_not_awaited,
    scopes_nest,
    debug_text,
);
