use super::lib::sync::{Arc, Barrier, Mutex, RwLock, RwLockWriteGuard};
use super::lib::thread;
use super::*;

pub fn a_mutex_excludes_across_blocking_calls(t: &Trial) {
    let total = Mutex::new(0);
    let add = |_| {
        for round in 0..20 {
            let mut total = total.lock().unwrap();
            let before = *total;
            if round == 0 {
                thread::sleep(MOMENT / 10);
            }
            *total = std::hint::black_box(before) + 1;
        }
    };
    t.crowd(8, add, || ());
    t.see(total.into_inner());
}

pub fn mutex_states(t: &Trial) {
    let mut mutex = Mutex::from(vec![1]);
    t.see(format!("{mutex:?} {mutex:#?} {:?}", Mutex::<u8>::default()));
    let guard = mutex.lock().unwrap();
    t.see((&mutex, &guard, mutex.try_lock()));
    t.see(t.elsewhere(|| mutex.try_lock().map(drop).map_err(|error| error.to_string())));
    drop(guard);

    t.elsewhere(|| unwind_with(|| mutex.lock()));
    t.see((&mutex, mutex.is_poisoned()));
    t.see(mutex.lock().map_err(|error| (error.to_string(), error.into_inner())));
    t.see(mutex.try_lock());
    t.see(mutex.get_mut());
    mutex.clear_poison();
    t.see(mutex.lock());
    unwind_with(|| mutex.try_lock());
    t.see(mutex.into_inner().map_err(|error| error.into_inner()));
}

pub fn a_waiter_learns_of_poison(t: &Trial) {
    let mutex = Mutex::new(());
    let guard = mutex.lock();
    t.see(t.crowd(3, |_| mutex.lock().is_err(), || soon(|| unwind_with(|| guard))));
    let lock = RwLock::new(());
    let guard = lock.write();
    let wait = |index| if index == 0 { lock.write().is_err() } else { lock.read().is_err() };
    t.see(t.crowd(3, wait, || soon(|| unwind_with(|| guard))));
}

pub fn only_a_panic_that_starts_under_the_lock_poisons(t: &Trial) {
    let (mutex, lock) = (Mutex::new(()), RwLock::new(()));
    unwind_with(|| OnDrop(|| drop((mutex.lock(), lock.write()))));
    unwind_with(|| lock.read());
    let guards = (mutex.lock(), lock.write());
    t.both(|| unwind_with(|| OnDrop(|| thread::sleep(MOMENT * 2))), || soon(|| drop(guards)));
    t.see((mutex.is_poisoned(), lock.is_poisoned()));
}

pub fn guards_format_as_their_values(t: &Trial) {
    let (mutex, lock) = (Mutex::new(1.5), RwLock::new(255));
    t.see(format!("{:>8.2} {:#x?}", mutex.lock().unwrap(), lock.read().unwrap()));
    t.see(format!("{0:+05} {0:?}", lock.write().unwrap()));
}

pub fn a_forgotten_guard_leaves_the_value_reachable(t: &Trial) {
    let (mut mutex, mut lock) = (Mutex::new(1), RwLock::new(2));
    std::mem::forget((mutex.lock(), lock.read()));
    t.see((mutex.get_mut(), lock.get_mut()));
    let (mutex, lock) = (Box::new(mutex), Box::new(lock));
    t.see((mutex.try_lock().is_err(), lock.try_write().is_err()));
    t.see((mutex.into_inner(), lock.into_inner()));
}

pub fn locks_hold_unsized_values(t: &Trial) {
    let mutex: Arc<Mutex<[u8]>> = Arc::new(Mutex::new([1, 2]));
    let lock: Box<RwLock<dyn std::fmt::Debug + Send + Sync>> = Box::new(RwLock::new("text"));
    t.elsewhere(|| mutex.lock().unwrap().reverse());
    t.see((mutex, lock));
}

pub fn rwlock_states(t: &Trial) {
    let mut lock = RwLock::from(1);
    let reader = lock.read().unwrap();
    t.see((&lock, lock.try_read(), lock.try_write()));
    drop(reader);
    let writer = lock.write().unwrap();
    t.see((&lock, lock.try_read(), lock.try_write()));
    drop(writer);

    t.elsewhere(|| unwind_with(|| lock.write()));
    t.see((&lock, lock.read(), lock.try_read()));
    t.see(lock.try_write());
    t.see(lock.get_mut());
    lock.clear_poison();
    t.see((lock.into_inner(), RwLock::<u8>::default()));
}

pub fn readers_share(t: &Trial) {
    let (lock, all_inside) = (RwLock::new(0), Barrier::new(5));
    let mut writer = lock.write().unwrap();
    let read = |_| {
        let value = lock.read().unwrap();
        all_inside.wait();
        *value
    };
    t.see(t.crowd(5, read, move || soon(|| *writer = 1)));
}

pub fn a_waiting_writer_holds_back_new_readers(t: &Trial) {
    let lock = RwLock::new(0);
    let reader = lock.read().unwrap();
    let leave_once_refused = || {
        while lock.try_read().is_ok() {
            thread::sleep(MOMENT / 10);
        }
        let before = *reader;
        drop(reader);
        before
    };
    t.see(t.both(|| *lock.write().unwrap() = 1, leave_once_refused));
    t.see(lock);
}

pub fn downgrade_lets_readers_in_and_no_writer(t: &Trial) {
    let lock = RwLock::new(0);
    let mut writer = lock.write().unwrap();
    *writer = 1;
    let (read, reader) =
        t.both(|| *lock.read().unwrap(), || soon(|| RwLockWriteGuard::downgrade(writer)));
    t.see((read, lock.try_write().is_err()));
    drop(reader);

    let writer = lock.write().unwrap();
    let downgrade = || {
        let reader = soon(|| RwLockWriteGuard::downgrade(writer));
        soon(|| *reader)
    };
    t.see(t.both(|| *lock.write().unwrap() = 2, downgrade));
    unwind_with(|| RwLockWriteGuard::downgrade(lock.write().unwrap()));
    t.see(lock);
}

pub fn a_barrier_has_one_leader_a_round(t: &Trial) {
    let barrier = Barrier::new(4);
    let (led, ()) = t.crowd(4, |_| [(); 10].map(|()| barrier.wait().is_leader()), || ());
    t.see((0..10).map(|round| led.iter().filter(|led| led[round]).count()).collect::<Vec<_>>());
    t.see((barrier, Barrier::new(0).wait(), Barrier::new(1).wait()));
}

compare!(lock:
    a_mutex_excludes_across_blocking_calls,
    mutex_states,
    a_waiter_learns_of_poison,
    only_a_panic_that_starts_under_the_lock_poisons,
    guards_format_as_their_values,
    a_forgotten_guard_leaves_the_value_reachable,
    locks_hold_unsized_values,
    rwlock_states,
    readers_share,
    a_waiting_writer_holds_back_new_readers,
    downgrade_lets_readers_in_and_no_writer,
    a_barrier_has_one_leader_a_round,
);
