//! Carriers come when threads are stuck, only then, and go again.

use std::io::{ErrorKind, Read, Write};
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};
use std::{fs, iter};

use test_support::{eventually, in_subprocess, isolated, os_threads};
use vstd::os::unix::net::UnixStream;
use vstd::{runtime, thread};

use crate::{BYSTANDERS, has_virtual_threads, join_all, on_virtual_threads, spawn_many};

/// The spare carriers that never retire.
const RESERVE: usize = 4;

#[test]
fn four_hundred_threads_share_a_std_mutex_held_across_a_sleep() {
    isolated(&[("VSTD_MAX_CARRIERS", "")], || {
        let (count, arrived) = (Arc::new(Mutex::new(0)), Arc::new(AtomicUsize::new(0)));
        let theirs = count.clone();
        join_all(spawn_many(400, move || {
            arrived.fetch_add(1, SeqCst);
            let mut count = theirs.lock().unwrap();
            while arrived.load(SeqCst) < 400 {
                thread::sleep(Duration::from_millis(1));
            }
            thread::sleep(Duration::from_micros(100));
            *count += 1;
        }));
        assert_eq!(*count.lock().unwrap(), 400);
    });
}

#[test]
fn spares_retire_and_the_reads_begun_on_them_survive() {
    if !has_virtual_threads() {
        return;
    }
    isolated(&[("VSTD_PARALLELISM", "2")], || {
        let all_stuck = Arc::new(Barrier::new(41));
        let (readers, writers): (Vec<_>, Vec<_>) = iter::repeat_with(|| {
            let ((mut near, far), all_stuck) = (UnixStream::pair().unwrap(), all_stuck.clone());
            let reader = thread::spawn(move || {
                all_stuck.wait();
                let mut text = String::new();
                near.read_to_string(&mut text).map(|_| text).unwrap()
            });
            (reader, far)
        })
        .take(40)
        .unzip();
        all_stuck.wait();
        assert!(os_threads() >= 40);
        eventually("the spares have retired", || os_threads() <= BYSTANDERS + 2 + RESERVE);

        writers.into_iter().for_each(|mut writer| writer.write_all(b"still here").unwrap());
        assert!(join_all(readers).iter().all(|text| text == "still here"));
    });
}

#[test]
fn short_foreign_waits_overlap() {
    static WAITING: AtomicUsize = AtomicUsize::new(0);
    static PEAK: AtomicUsize = AtomicUsize::new(0);
    on_virtual_threads("1", || {
        join_all(spawn_many(50, || {
            while PEAK.load(SeqCst) < 8 {
                PEAK.fetch_max(WAITING.fetch_add(1, SeqCst) + 1, SeqCst);
                std::thread::sleep(Duration::from_micros(200));
                WAITING.fetch_sub(1, SeqCst);
                thread::yield_now();
            }
        }));
    });
}

#[test]
fn bursts_of_computation_do_not_grow_the_carriers() {
    on_virtual_threads("2", || {
        join_all(spawn_many(200, || {
            for _ in 0..2 {
                let start = Instant::now();
                while start.elapsed() < Duration::from_millis(2) {}
                thread::yield_now();
            }
        }));
        assert!(os_threads() < BYSTANDERS + 2 + RESERVE + 3, "{} OS threads", os_threads());
    });
}

#[test]
fn runtime_io_does_not_interrupt_a_timed_foreign_read() {
    on_virtual_threads("1", || {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let mut copy = far.try_clone().unwrap();
        let echo = thread::spawn(move || std::io::copy(&mut far, &mut copy).unwrap());
        let foreign = thread::spawn(|| {
            let (mut silent, _other) = std::os::unix::net::UnixStream::pair().unwrap();
            silent.set_read_timeout(Some(Duration::from_millis(10))).unwrap();
            for _ in 0..20 {
                assert_eq!(silent.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
                thread::yield_now();
            }
        });
        while !foreign.is_finished() {
            near.write_all(b"x").unwrap();
            near.read_exact(&mut [0]).unwrap();
        }
        drop(near);
        foreign.join().unwrap();
        assert!(echo.join().unwrap() > 0);
    });
}

#[test]
fn blocking_moves_the_processor_before_the_call_and_needs_no_send() {
    on_virtual_threads("1", || {
        let (own, not_send) = (runtime::current_carrier(), Rc::new(()));
        let other = runtime::blocking(|| {
            drop(not_send);
            assert_eq!(runtime::current_carrier(), own);
            // A join would leave this carrier to the new thread, if it still had the processor.
            thread::spawn(runtime::current_carrier).join().unwrap()
        });
        assert_ne!(other, own);
    });
}

#[test]
fn reaching_the_cap_is_reported_once_and_loses_nothing() {
    if !has_virtual_threads() {
        return;
    }
    let outcome = in_subprocess(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "3")], || {
        let peaks = join_all(spawn_many(12, || {
            runtime::blocking(|| std::thread::sleep(Duration::from_millis(50)));
            os_threads()
        }));
        assert!(peaks.into_iter().all(|peak| peak <= BYSTANDERS + 3));
    });
    outcome.assert_success();
    assert_eq!(outcome.stderr.matches("VSTD_MAX_CARRIERS").count(), 1, "{}", outcome.stderr);
}

#[test]
fn an_idle_runtime_does_not_tick() {
    fn context_switches() -> Vec<String> {
        let tasks = fs::read_dir("/proc/self/task").unwrap();
        let statuses =
            tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
        let ours = statuses.filter(|status| status.starts_with("Name:\tvstd-"));
        ours.map(|status| status.lines().filter(|line| line.contains("ctxt")).collect()).collect()
    }
    if !has_virtual_threads() {
        return;
    }
    isolated(&[("VSTD_PARALLELISM", "2")], || {
        thread::spawn(|| thread::sleep(Duration::from_secs(3600)));
        thread::spawn(|| std::thread::sleep(Duration::from_secs(3600)));
        eventually("no thread of the runtime wakes for two seconds", || {
            let before = context_switches();
            std::thread::sleep(Duration::from_secs(2));
            before.len() >= 4 && before == context_switches()
        });
    });
}

#[test]
fn spinners_get_every_carrier_that_the_cap_allows() {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    if !has_virtual_threads() {
        return;
    }
    isolated(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "6")], || {
        let spin = || {
            ARRIVED.fetch_add(1, SeqCst);
            while ARRIVED.load(SeqCst) < 6 {
                std::hint::spin_loop();
            }
        };
        thread::spawn(move || join_all(spawn_many(6, spin))).join().unwrap();
    });
}
