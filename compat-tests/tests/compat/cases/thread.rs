use std::collections::HashSet;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::lib::sync::{Arc, mpsc};
use super::lib::thread;
use super::*;

pub fn join_returns_the_result_or_the_payload(t: &Trial) {
    t.see(builder(t).spawn(|| vec![1, 2]).unwrap().join());
    let failed = builder(t).spawn(|| std::panic::resume_unwind(Box::new(7_u8))).unwrap();
    t.see(failed.join().unwrap_err().downcast::<u8>());
    t.see(thread::spawn(thread::panicking).join());
}

pub fn names(t: &Trial) {
    let own_name = || thread::current().name().map(str::to_owned);
    for name in ["", "worker", "longer than the kernel's fifteen bytes", "Ünï\n\"code\""] {
        let handle = builder(t).name(name.into()).spawn(own_name).unwrap();
        t.see(handle.thread().name());
        t.see(handle.join());
    }
    t.see(builder(t).spawn(own_name).unwrap().join());
    let parent = builder(t).name("parent".into());
    t.see(parent.spawn(move || thread::spawn(own_name).join()).unwrap().join());
    t.see_panic(|| builder(t).name("a\0b".into()).spawn(|| ()));
}

pub fn a_thread_of_std_keeps_its_name(t: &Trial) {
    let foreign = std::thread::Builder::new().name("foreign".into());
    t.see(foreign.spawn(|| thread::current().name().map(str::to_owned)).unwrap().join());
}

pub fn ids_are_stable_and_never_reused(t: &Trial) {
    let (mut ids, mut std_ids) = (HashSet::from([thread::current().id()]), HashSet::new());
    for _ in 0..20 {
        let both_ids = || (thread::current().id(), std::thread::current().id());
        let handle = builder(t).spawn(move || (both_ids(), soon(both_ids))).unwrap();
        let outside = handle.thread().id();
        let (before, after) = handle.join().unwrap();
        t.see((before == after, before.0 == outside, ids.insert(outside), std_ids.insert(after.1)));
    }
}

pub fn debug_text(t: &Trial) {
    let handle = builder(t).name("shown".into()).spawn(thread::current).unwrap();
    t.see(&handle);
    t.see_shape(handle.thread().id());
    t.see_shape(format!("{:#?}", handle.join().unwrap()));
    t.see_shape(thread::spawn(thread::current).join());
    t.see(thread::Builder::new());
    t.see(thread::Builder::new().name("n".into()).stack_size(1 << 16));
}

pub fn unpark_leaves_one_token(t: &Trial) {
    thread::current().unpark();
    thread::current().unpark();
    thread::park();
    t.see(lasts(|| thread::park_timeout(MOMENT)));
    thread::park_timeout(Duration::ZERO);
}

pub fn the_token_survives_a_sleep(t: &Trial) {
    thread::current().unpark();
    t.see(lasts(|| thread::sleep(MOMENT)));
    thread::yield_now();
    thread::park();
}

pub fn unpark_does_not_shorten_a_sleep(t: &Trial) {
    let sleeper = builder(t).spawn(|| lasts(|| thread::sleep(MOMENT))).unwrap();
    while !sleeper.is_finished() {
        sleeper.thread().unpark();
        thread::sleep(MOMENT / 10);
    }
    t.see(sleeper.join());
}

pub fn unpark_works_before_the_start_and_after_the_end(t: &Trial) {
    let handle = builder(t).spawn(thread::park).unwrap();
    let target = handle.thread().clone();
    target.unpark();
    t.see(handle.join());
    target.unpark();
    t.see(builder(t).spawn(|| lasts(|| thread::park_timeout(MOMENT))).unwrap().join());
}

pub fn is_finished_needs_no_join(t: &Trial) {
    let (release, released) = mpsc::channel::<()>();
    let handle = builder(t).spawn(move || released.recv()).unwrap();
    t.see(soon(|| handle.is_finished()));
    drop(release);
    while !handle.is_finished() {
        thread::yield_now();
    }
    t.see(handle.join());
}

pub fn a_detached_thread_runs_and_drops_its_result(t: &Trial) {
    let (events, seen) = mpsc::channel();
    let body = move || {
        soon(|| events.send("ran").unwrap());
        OnDrop(move || soon(|| events.send("dropped").unwrap()))
    };
    drop(builder(t).spawn(body).unwrap());
    t.see(seen.iter().collect::<Vec<_>>());
}

pub fn the_handle_owns_a_finished_result(t: &Trial) {
    let value = Arc::new(());
    let (captured, returned) = (value.clone(), value.clone());
    let handle = builder(t).spawn(move || (captured, returned).1).unwrap();
    while !handle.is_finished() {
        thread::sleep(MOMENT / 10);
    }
    t.see(Arc::strong_count(&value));
    drop(handle);
    t.see(Arc::strong_count(&value));
}

pub fn panicking_belongs_to_one_thread(t: &Trial) {
    unwind_with(|| {
        OnDrop(|| {
            t.see(soon(thread::panicking));
            t.see(t.elsewhere(thread::panicking));
            t.see(std::thread::panicking());
        })
    });
    t.see(thread::panicking());
}

pub fn stacks_are_as_deep_as_asked(t: &Trial) {
    fn descend(kibibytes: usize) -> usize {
        let frame = [1_u8; 16 << 10];
        let below = if kibibytes > 16 { descend(kibibytes - 16) } else { soon(|| 0) };
        below + usize::from(black_box(&frame)[0])
    }
    t.see(builder(t).spawn(|| descend(1700)).unwrap().join());
    t.see(builder(t).stack_size(16 << 20).spawn(|| descend(14 << 10)).unwrap().join());
    for size in [0, 1, 4097, 65_537] {
        t.see(builder(t).stack_size(size).spawn(|| format!("{}", 1.5)).unwrap().join());
    }
}

pub fn an_impossible_stack_is_an_error(t: &Trial) {
    let captured = Arc::new(());
    let spawn = |size| {
        let captured = captured.clone();
        builder(t).stack_size(size).spawn(|| drop(captured))
    };
    t.see((spawn(1 << 60), spawn(usize::MAX).is_err()));
    t.see(Arc::strong_count(&captured));
}

pub fn large_and_aligned_values_pass_through(t: &Trial) {
    #[repr(align(4096))]
    struct Page([u8; 32 << 10]);
    let page = Page([9; _]);
    let handle = builder(t).spawn(move || ((&raw const page).is_aligned(), page)).unwrap();
    let (aligned, page) = handle.join().unwrap();
    t.see((aligned, page.0 == [9; _]));
}

pub fn a_spinner_sees_a_later_spawn(t: &Trial) {
    let flag = Arc::new(AtomicBool::new(false));
    let raised = flag.clone();
    let handle = builder(t).spawn(move || raised.store(true, SeqCst)).unwrap();
    while !flag.load(SeqCst) {
        std::hint::spin_loop();
    }
    t.see(handle.join());
}

pub fn a_thread_outlives_its_parent_and_another_joins_it(t: &Trial) {
    let child = builder(t);
    let handle = t.elsewhere(|| child.spawn(|| soon(|| "orphan")).unwrap());
    t.see(t.elsewhere(|| handle.join()));
}

pub fn spawn_unchecked_borrows(t: &Trial) {
    let mut count = 0;
    // SAFETY: the thread is joined while `count` lives.
    unsafe { builder(t).spawn_unchecked(|| count += 1) }.unwrap().join().unwrap();
    t.see(count);
}

pub fn parallelism_is_the_machines(t: &Trial) {
    t.see(thread::available_parallelism());
}

compare!(thread:
    join_returns_the_result_or_the_payload,
    names,
    a_thread_of_std_keeps_its_name,
    ids_are_stable_and_never_reused,
    debug_text,
    unpark_leaves_one_token,
    the_token_survives_a_sleep,
    unpark_does_not_shorten_a_sleep,
    unpark_works_before_the_start_and_after_the_end,
    is_finished_needs_no_join,
    a_detached_thread_runs_and_drops_its_result,
    the_handle_owns_a_finished_result,
    panicking_belongs_to_one_thread,
    stacks_are_as_deep_as_asked,
    an_impossible_stack_is_an_error,
    large_and_aligned_values_pass_through,
    a_spinner_sees_a_later_spawn,
    a_thread_outlives_its_parent_and_another_joins_it,
    spawn_unchecked_borrows,
    parallelism_is_the_machines,
);
