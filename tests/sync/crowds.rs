//! In every call that can block, 2,000 threads need no more OS threads than 20.

use std::time::Duration;

use test_support::{Crowd, crowds_need_no_os_threads, isolated};
use vstd::sync::mpsc::{self, Receiver};
use vstd::sync::{Arc, Barrier, Condvar, LazyLock, Mutex, Once, OnceLock, RwLock, Semaphore};
use vstd::thread;

use crate::support::on_virtual_thread;

/// A deadline that is real, but never reached.
const HOUR: Duration = Duration::from_secs(3600);

fn check(scenario: impl Fn(&Crowd)) {
    // The cap bounds the damage if a call does hold its carrier.
    isolated(&[("VSTD_MAX_CARRIERS", "200")], || {
        if on_virtual_thread(thread::is_virtual) {
            crowds_need_no_os_threads(scenario);
        }
    });
}

/// Blocks the crowd in `call` until `release` has run.
fn block(crowd: &Crowd, call: impl Fn() + Sync, release: impl FnOnce()) {
    thread::scope(|scope| {
        for _ in 0..crowd.size {
            scope.spawn(|| {
                crowd.arrive();
                call();
            });
        }
        crowd.measure();
        release();
    });
}

#[test]
fn mutex() {
    check(|crowd| {
        let mutex = Mutex::new(0);
        let guard = mutex.lock();
        block(crowd, || *mutex.lock().unwrap() += 1, || drop(guard));
        assert_eq!(*mutex.lock().unwrap(), crowd.size);
    });
}

#[test]
fn rwlock_read() {
    check(|crowd| {
        let lock = RwLock::new(false);
        let mut guard = lock.write().unwrap();
        block(crowd, || assert!(*lock.read().unwrap()), move || *guard = true);
    });
}

#[test]
fn rwlock_write() {
    check(|crowd| {
        let lock = RwLock::new(0);
        let guard = lock.read();
        block(crowd, || *lock.write().unwrap() += 1, || drop(guard));
        assert_eq!(*lock.read().unwrap(), crowd.size);
    });
}

fn check_condvar(wait: fn(&Condvar, &Mutex<bool>)) {
    check(|crowd| {
        let (condvar, shut) = (Condvar::new(), Mutex::new(true));
        let open = || {
            *shut.lock().unwrap() = false;
            condvar.notify_all();
        };
        block(crowd, || wait(&condvar, &shut), open);
    });
}

#[test]
fn condvar_wait() {
    check_condvar(|condvar, shut| drop(condvar.wait_while(shut.lock().unwrap(), |shut| *shut)));
}

#[test]
fn condvar_wait_timeout() {
    check_condvar(|condvar, shut| {
        let result = condvar.wait_timeout_while(shut.lock().unwrap(), HOUR, |shut| *shut);
        assert!(!result.unwrap().1.timed_out());
    });
}

#[test]
fn barrier() {
    check(|crowd| {
        let barrier = Barrier::new(crowd.size + 1);
        block(crowd, || _ = barrier.wait(), || _ = barrier.wait());
    });
}

#[test]
fn once_call_once() {
    check(|crowd| {
        let (once, gate) = (Once::new(), Barrier::new(2));
        block(crowd, || once.call_once(|| _ = gate.wait()), || _ = gate.wait());
    });
}

#[test]
fn once_wait() {
    check(|crowd| {
        let once = Once::new();
        block(crowd, || once.wait(), || once.call_once(|| {}));
    });
}

#[test]
fn once_lock_get_or_init() {
    check(|crowd| {
        let (cell, gate) = (OnceLock::new(), Barrier::new(2));
        block(crowd, || _ = cell.get_or_init(|| gate.wait()), || _ = gate.wait());
    });
}

#[test]
fn once_lock_wait() {
    check(|crowd| {
        let cell = OnceLock::new();
        block(crowd, || assert_eq!(cell.wait(), &7), || cell.set(7).unwrap());
    });
}

#[test]
fn lazy_lock() {
    check(|crowd| {
        let gate = Barrier::new(2);
        let lazy = LazyLock::new(|| gate.wait());
        block(crowd, || _ = LazyLock::force(&lazy), || _ = gate.wait());
    });
}

fn check_semaphore(acquire: fn(&Arc<Semaphore>)) {
    check(|crowd| {
        let semaphore = Arc::new(Semaphore::new(0));
        block(crowd, || acquire(&semaphore), || semaphore.add_permits(2));
    });
}

#[test]
fn semaphore_acquire() {
    check_semaphore(|semaphore| drop(semaphore.acquire_many_owned(2)));
}

#[test]
fn semaphore_acquire_timeout() {
    check_semaphore(|semaphore| drop(semaphore.acquire_timeout(HOUR).unwrap()));
}

fn check_send(bound: usize) {
    check(|crowd| {
        let (sender, receiver) = mpsc::sync_channel(bound);
        let drain = || assert_eq!(receiver.iter().take(crowd.size).count(), crowd.size);
        block(crowd, || sender.send(()).unwrap(), drain);
    });
}

#[test]
fn send_to_a_rendezvous() {
    check_send(0);
}

#[test]
fn send_to_a_full_buffer() {
    check_send(1);
}

fn check_receive(receive: fn(Receiver<u8>) -> Option<u8>) {
    check(|crowd| {
        // A bound too large for a ring gives the same queue as an unbounded channel.
        let channels = [0, 1, usize::MAX].into_iter().cycle().map(mpsc::sync_channel);
        let (senders, receivers): (Vec<_>, Vec<_>) = channels.take(crowd.size).unzip();
        let receivers = Mutex::new(receivers);
        let next = || receivers.lock().unwrap().pop().unwrap();
        let send_to_all = || senders.iter().for_each(|sender| sender.send(7).unwrap());
        block(crowd, || assert_eq!(receive(next()), Some(7)), send_to_all);
    });
}

#[test]
fn recv() {
    check_receive(|receiver| receiver.recv().ok());
}

#[test]
fn recv_timeout() {
    check_receive(|receiver| receiver.recv_timeout(HOUR).ok());
}
