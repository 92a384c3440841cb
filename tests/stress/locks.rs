//! Locks held across every kind of wait.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use vstd::sync::{
    Barrier, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockWriteGuard,
};

use crate::dice::{Dice, unwind};

/// Adds to `value` slowly, so that a second thread inside the lock would lose the update.
fn add(dice: &Dice, value: &mut i64, amount: i64) {
    let before = *value;
    dice.dawdle();
    *std::hint::black_box(value) = before + amount;
}

pub fn transfers(dice: &Dice) {
    let accounts = [(); 4].map(|()| Mutex::new(0));
    let lock = |index: usize| accounts[index].lock().unwrap_or_else(PoisonError::into_inner);
    dice.crowd(2 + dice.below(10), |dice, _| {
        for _ in 0..15 {
            let low = dice.below(3);
            let (mut from, mut to) = (lock(low), lock(low + 1 + dice.below(3 - low)));
            let amount = dice.below(100) as i64;
            add(dice, &mut from, -amount);
            add(dice, &mut to, amount);
            if dice.one_in(20) {
                let _ = panic::catch_unwind(AssertUnwindSafe(|| {
                    let _held = to;
                    unwind()
                }));
            }
        }
    });
    assert_eq!((0..4).map(|index| *lock(index)).sum::<i64>(), 0);
}

pub fn readers_and_writers(dice: &Dice) {
    let pair = RwLock::new([0, 0]);
    let check = |dice: &Dice, pair: &[i64; 2]| {
        let first = pair[0];
        dice.dawdle();
        assert_eq!(first, std::hint::black_box(pair)[1], "a reader met a writer");
    };
    let writes = dice.crowd(2 + dice.below(10), |dice, _| {
        let mut writes = 0;
        for _ in 0..20 {
            let waits = !dice.one_in(4);
            if !dice.one_in(3) {
                let reader = if waits { pair.read().ok() } else { pair.try_read().ok() };
                reader.inspect(|reader| check(dice, reader));
                continue;
            }
            let writer = if waits { pair.write().ok() } else { pair.try_write().ok() };
            if let Some(mut writer) = writer {
                writer.iter_mut().for_each(|half| add(dice, half, 1));
                writes += 1;
                if dice.one_in(2) {
                    check(dice, &RwLockWriteGuard::downgrade(writer));
                }
            }
        }
        writes
    });
    assert_eq!(pair.into_inner().unwrap(), [writes.iter().sum::<i64>(); 2]);
}

fn wait_until<'a, T>(
    dice: &Dice,
    condvar: &Condvar,
    mut guard: MutexGuard<'a, T>,
    ready: impl Fn(&T) -> bool,
) -> MutexGuard<'a, T> {
    while !ready(&guard) {
        guard = match dice.one_in(3) {
            true => condvar.wait_timeout(guard, dice.moment()).unwrap().0,
            false => condvar.wait(guard).unwrap(),
        };
    }
    guard
}

/// Every item is announced by one `notify_one`, so a swallowed notification hangs it.
pub fn bounded_buffer(dice: &Dice) {
    const EACH: usize = 20;
    let (buffer, filled, emptied) = (Mutex::new(VecDeque::new()), Condvar::new(), Condvar::new());
    let (pairs, capacity) = (1 + dice.below(5), 1 + dice.below(3));
    let taken = dice.crowd(2 * pairs, |dice, index| {
        let mut taken = Vec::new();
        for number in 0..EACH {
            dice.dawdle();
            let guard = buffer.lock().unwrap();
            if index < pairs {
                wait_until(dice, &emptied, guard, |items| items.len() < capacity)
                    .push_back(index * EACH + number);
                filled.notify_one();
            } else {
                taken.extend(
                    wait_until(dice, &filled, guard, |items| !items.is_empty()).pop_front(),
                );
                emptied.notify_one();
            }
        }
        taken
    });
    let mut taken = taken.concat();
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..pairs * EACH));
}

pub fn barrier_and_once(dice: &Dice) {
    let size = 1 + dice.below(12);
    let (barrier, arrived) = (Barrier::new(size), AtomicUsize::new(0));
    let cells = [(); 8].map(|()| (OnceLock::new(), AtomicUsize::new(0)));
    let led = dice.crowd(size, |dice, _| {
        let mut led = 0;
        for (round, (cell, runs)) in cells.iter().enumerate() {
            let initialise = || {
                dice.dawdle();
                if dice.one_in(3) { unwind() } else { runs.fetch_add(1, SeqCst) }
            };
            while panic::catch_unwind(AssertUnwindSafe(|| cell.get_or_init(initialise))).is_err() {}
            arrived.fetch_add(1, SeqCst);
            led += usize::from(barrier.wait().is_leader());
            assert!(arrived.load(SeqCst) >= (round + 1) * size, "the barrier opened early");
            assert_eq!((cell.get(), runs.load(SeqCst)), (Some(&0), 1));
        }
        led
    });
    assert_eq!(led.iter().sum::<usize>(), cells.len());
}

/// std's own mutex, whose waiters hold carriers while its owner is unmounted.
pub fn foreign_mutex(dice: &Dice) {
    let (total, size) = (std::sync::Mutex::new(0), 2 + dice.below(10));
    dice.crowd(size, |dice, _| (0..5).for_each(|_| add(dice, &mut total.lock().unwrap(), 1)));
    assert_eq!(total.into_inner().unwrap(), 5 * size as i64);
}
