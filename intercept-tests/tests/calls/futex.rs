use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Barrier, Condvar, Mutex, OnceLock, RwLock, mpsc};
use std::time::{Duration, SystemTime};
use std::{io, ptr, thread};

use intercept_tests::{Kind, MOMENT, after_waiting, on_both_kinds, on_one_carrier, outcome};
use libc::{FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, timespec};

pub fn futex(word: &AtomicU32, op: i32, value: u32, time: Option<Duration>) -> Result<usize, i32> {
    let time =
        time.map(|it| timespec { tv_sec: it.as_secs() as _, tv_nsec: it.subsec_nanos().into() });
    let time = time.as_ref().map_or(ptr::null(), ptr::from_ref);
    outcome(unsafe {
        libc::syscall(libc::SYS_futex, word, op | FUTEX_PRIVATE_FLAG, value, time, 0, !0)
    })
}

#[test]
fn a_wait_fails_as_the_kernels_does() {
    on_both_kinds(|_| {
        let word = &AtomicU32::new(1);
        assert_eq!(futex(word, FUTEX_WAIT, 0, None), Err(libc::EAGAIN));
        assert_eq!(futex(word, FUTEX_WAIT, 0, Some(Duration::ZERO)), Err(libc::EAGAIN));
        assert_eq!(
            after_waiting(|| futex(word, FUTEX_WAIT, 1, Some(MOMENT))),
            Err(libc::ETIMEDOUT)
        );
        assert_eq!(futex(word, FUTEX_WAIT_BITSET, 1, Some(MOMENT)), Err(libc::ETIMEDOUT));
        let on_real_time = || {
            let end = SystemTime::UNIX_EPOCH.elapsed().unwrap() + MOMENT;
            futex(word, FUTEX_WAIT_BITSET | libc::FUTEX_CLOCK_REALTIME, 1, Some(end))
        };
        assert_eq!(after_waiting(on_real_time), Err(libc::ETIMEDOUT));
        assert_eq!(futex(word, FUTEX_WAIT, 1, Some(Duration::MAX)), Err(libc::EINVAL));
        assert_eq!(
            futex(word, FUTEX_WAIT | libc::FUTEX_CLOCK_REALTIME, 0, None),
            Err(libc::ENOSYS)
        );
        assert_eq!(futex(word, FUTEX_WAKE, 1, None), Ok(0));
    });
}

#[test]
fn a_wake_counts_the_threads_of_both_kinds_that_it_woke() {
    on_both_kinds(|_| {
        for limit in [1, 3, i32::MAX as u32] {
            let word = Arc::new(AtomicU32::new(0));
            let waiters = [Kind::Virtual, Kind::Platform].repeat(4).into_iter().map(|kind| {
                let word = word.clone();
                kind.spawn(move || futex(&word, FUTEX_WAIT, 0, None))
            });
            let waiters: Vec<_> = waiters.collect();
            let mut total = 0;
            while total < waiters.len() {
                thread::sleep(MOMENT);
                let woken = futex(&word, FUTEX_WAKE, limit, None).unwrap();
                assert!(woken <= limit as usize);
                total += woken;
            }
            assert_eq!(total, waiters.len());
            waiters.into_iter().for_each(|waiter| assert_eq!(waiter.join().unwrap(), Ok(0)));
        }
    });
}

#[test]
fn a_requeue_strands_no_waiter() {
    static FROM: AtomicU32 = AtomicU32::new(0);
    static TO: AtomicU32 = AtomicU32::new(0);
    on_both_kinds(|kind| {
        let waiter = kind.spawn(|| futex(&FROM, FUTEX_WAIT, 0, None));
        let op = libc::FUTEX_CMP_REQUEUE | FUTEX_PRIVATE_FLAG;
        while outcome(unsafe { libc::syscall(libc::SYS_futex, &FROM, op, 0, 9_usize, &TO, 0) })
            == Ok(0)
        {
            thread::sleep(MOMENT);
        }
        futex(&TO, FUTEX_WAKE, 1, None).unwrap();
        assert_eq!(waiter.join().unwrap(), Ok(0));
    });
}

#[test]
fn os_threads_cannot_starve_a_virtual_waiter() {
    static WORD: AtomicU32 = AtomicU32::new(0);
    test_support::isolated(&[], || {
        for _ in 0..4 {
            thread::spawn(|| {
                loop {
                    futex(&WORD, FUTEX_WAIT, 0, None).unwrap();
                }
            });
        }
        thread::sleep(MOMENT);
        let waiter = Kind::Virtual.spawn(|| futex(&WORD, FUTEX_WAIT, 0, None));
        test_support::eventually("the virtual thread has its turn", || {
            futex(&WORD, FUTEX_WAKE, 1, None).unwrap();
            thread::sleep(Duration::from_millis(2));
            waiter.is_finished()
        });
    });
}

#[test]
fn stds_primitives_unmount() {
    on_both_kinds(|kind| {
        let shared = Arc::new((
            Mutex::new(0),
            Condvar::new(),
            RwLock::new(0),
            Barrier::new(2),
            OnceLock::new(),
        ));
        let (sender, receiver) = mpsc::sync_channel(0);
        let (theirs, parked) = (shared.clone(), thread::current());
        let (mutex, changed, rwlock, barrier, once) = &*shared;
        let (held, written) = (mutex.lock().unwrap(), rwlock.write().unwrap());
        let peer = kind.spawn(move || {
            let (mutex, changed, rwlock, barrier, once) = &*theirs;
            assert_eq!(*rwlock.read().unwrap(), 0);
            *mutex.lock().unwrap() = 1;
            changed.notify_one();
            barrier.wait();
            sender.send(*once.wait()).unwrap();
            thread::sleep(MOMENT);
            *mutex.lock().unwrap() = 2;
            parked.unpark();
        });
        thread::sleep(MOMENT);
        drop(written);
        thread::sleep(MOMENT);
        drop(changed.wait_while(held, |value| *value == 0));
        barrier.wait();
        thread::sleep(MOMENT);
        once.set(7).unwrap();
        assert_eq!(receiver.recv(), Ok(7));
        while *mutex.lock().unwrap() != 2 {
            thread::park();
        }
        peer.join().unwrap();
    });
}

#[test]
fn the_stdout_lock_unmounts() {
    on_one_carrier(|| {
        let held = io::stdout().lock();
        let peer = Kind::Virtual.spawn(|| drop(io::stdout().lock()));
        thread::sleep(MOMENT);
        assert!(!peer.is_finished());
        drop(held);
        peer.join().unwrap();
    });
}

#[test]
fn parking_lot_and_crossbeam_unmount() {
    on_both_kinds(|kind| {
        let mutex = Arc::new(parking_lot::Mutex::new(5));
        let ((sender, receiver), (_open, quiet)) =
            (crossbeam_channel::bounded(0), crossbeam_channel::bounded::<()>(0));
        let (held, theirs) = (mutex.lock(), mutex.clone());
        kind.spawn(move || {
            sender.send(theirs.try_lock_for(MOMENT).map(|it| *it)).unwrap();
            sender.send(Some(*theirs.lock())).unwrap();
        });
        assert_eq!(receiver.recv(), Ok(None));
        assert!(after_waiting(|| quiet.recv_timeout(MOMENT)).is_err());
        drop(held);
        crossbeam_channel::select! {
            recv(quiet) -> _ => panic!("nothing was sent"),
            recv(receiver) -> value => assert_eq!(value, Ok(Some(5))),
        }
    });
}

#[test]
fn no_wake_is_lost_between_the_two_kinds() {
    const ROUNDS: usize = 500;
    test_support::isolated(&[], || {
        let kinds = [Kind::Virtual, Kind::Virtual, Kind::Platform].repeat(4);
        let (count, shared) = (kinds.len(), Arc::new((Mutex::new(0), Condvar::new())));
        let threads = kinds.into_iter().enumerate().map(|(index, kind)| {
            let shared = shared.clone();
            kind.spawn(move || {
                let (turn, changed) = &*shared;
                for _ in 0..ROUNDS {
                    *changed
                        .wait_while(turn.lock().unwrap(), |turn| *turn % count != index)
                        .unwrap() += 1;
                    changed.notify_all();
                }
            })
        });
        threads.collect::<Vec<_>>().into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(*shared.0.lock().unwrap(), count * ROUNDS);
    });
}

#[test]
fn a_yield_lets_the_other_thread_run() {
    static DONE: AtomicBool = AtomicBool::new(false);
    on_one_carrier(|| {
        Kind::Virtual.soon(|| DONE.store(true, SeqCst));
        while !DONE.load(SeqCst) {
            thread::yield_now();
        }
    });
}
