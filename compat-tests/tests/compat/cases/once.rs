use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::lib::sync::{Arc, LazyLock, Once, OnceLock};
use super::*;

pub fn one_caller_runs_and_the_rest_wait(t: &Trial) {
    let runs = AtomicUsize::new(0);
    let run = || soon(|| runs.fetch_add(1, SeqCst));
    let (once, cell, lazy) = (Once::new(), OnceLock::new(), LazyLock::new(run));
    let race = |_| {
        once.call_once(|| _ = run());
        (runs.load(SeqCst) > 0, *cell.get_or_init(run), *lazy)
    };
    t.see(t.crowd(6, race, || ()));
    t.see(&runs);
}

pub fn once_is_poisoned_until_forced(t: &Trial) {
    let once = Once::new();
    t.see_panic(|| once.call_once(|| unwind()));
    t.see((&once, once.is_completed()));
    t.see_panic(|| once.call_once(|| ()));
    t.see_panic(|| once.wait());
    let force = || once.call_once_force(|state| t.see((state, state.is_poisoned())));
    t.both(|| once.wait_force(), || soon(force));
    once.call_once(|| unreachable!());
    once.wait();
    t.see(once.is_completed());
    Once::new().call_once_force(|state| t.see(state));
}

pub fn a_default_once_has_not_run(t: &Trial) {
    let once = Once::default();
    t.see(once.is_completed());
    once.call_once_force(|state| t.see(state));
    t.see(once.is_completed());
}

pub fn poison_wakes_a_waiter(t: &Trial) {
    let once = Once::new();
    t.both(
        || soon(|| unwind_with(|| once.call_once(|| soon(unwind)))),
        || t.see_panic(|| once.wait()),
    );
}

pub fn once_lock_states(t: &Trial) {
    let mut cell = OnceLock::<String>::default();
    t.see((&cell, cell.get(), cell.clone(), cell == OnceLock::new()));
    t.see_panic(|| cell.get_or_init(|| unwind()));
    t.see(t.both(|| cell.wait().clone(), || soon(|| cell.set("first".into()))));
    t.see(cell.set("second".into()));
    cell.get_mut().unwrap().push('!');
    t.see(format!("{cell:?} {:#?} {}", cell.clone(), cell == OnceLock::from("first!".to_owned())));
    t.see((cell.take(), cell.take(), cell.set("third".into())));
    t.see(cell.into_inner());
}

pub fn a_failed_initialiser_passes_the_turn(t: &Trial) {
    let cell = OnceLock::new();
    let (start, started) = lib::sync::mpsc::sync_channel(1);
    let fail = || {
        cell.get_or_init(|| {
            start.send(()).unwrap();
            soon(unwind)
        })
    };
    let follow = || started.recv().map(|()| (cell.get().is_none(), *cell.get_or_init(|| 2)));
    t.see(t.both(|| unwind_with(fail), follow));
}

pub fn lazy_lock_states(t: &Trial) {
    let mut lazy = LazyLock::new(|| vec![1]);
    t.see((&lazy, LazyLock::get(&lazy)));
    t.see(LazyLock::get_mut(&mut lazy));
    lazy.push(2);
    t.see((&lazy, LazyLock::get(&lazy), LazyLock::force(&lazy)));
    t.see(LazyLock::force_mut(&mut LazyLock::<u8>::default()));

    let mut failed = LazyLock::<u8>::new(|| unwind());
    t.see_panic(|| *failed);
    t.see_panic(|| *failed);
    t.see_panic(|| *LazyLock::force_mut(&mut failed));
    t.see((&failed, LazyLock::get(&failed)));
}

pub fn a_lazy_lock_from_a_value_is_already_made(t: &Trial) {
    let value = Arc::new(7);
    let mut lazy: LazyLock<Arc<u8>> = LazyLock::from(value.clone());
    t.see((&lazy, LazyLock::get(&lazy)));
    t.see(LazyLock::get_mut(&mut lazy));
    t.see(t.both(|| **lazy, || **lazy));
    t.see(LazyLock::force_mut(&mut lazy));
    drop(lazy);
    t.see(Arc::strong_count(&value));
}

pub fn contents_are_dropped_once(t: &Trial) {
    let value = Arc::new(());
    let lazy = |fails: bool| {
        let captured = value.clone();
        LazyLock::new(move || if fails { unwind() } else { captured })
    };
    let (unused, forced, failed) = (lazy(false), lazy(false), lazy(true));
    LazyLock::force(&forced);
    unwind_with(|| LazyLock::force(&failed));
    let cell = OnceLock::from(value.clone());
    t.see(Arc::strong_count(&value));
    drop((unused, forced, failed, cell));
    t.see(Arc::strong_count(&value));
}

compare!(once:
    one_caller_runs_and_the_rest_wait,
    once_is_poisoned_until_forced,
    a_default_once_has_not_run,
    poison_wakes_a_waiter,
    once_lock_states,
    a_failed_initialiser_passes_the_turn,
    lazy_lock_states,
    a_lazy_lock_from_a_value_is_already_made,
    contents_are_dropped_once,
);
