//! Which threads are bound, and what that costs. `compat-tests` has what they then see.

use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{collections::HashSet, ptr};

use test_support::{eventually, in_subprocess, isolated, os_thread_id, os_threads};
use vstd::os::unix::thread::JoinHandleExt;
use vstd::sync::{Barrier, Mutex, mpsc};
use vstd::{runtime, thread};

use crate::support::{on_thread, threads_are_virtual};

fn niceness() -> i32 {
    // SAFETY: no preconditions.
    unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }
}

fn be_nicer(tid: libc::pid_t, niceness: i32) {
    // SAFETY: no preconditions.
    assert_eq!(unsafe { libc::setpriority(libc::PRIO_PROCESS, tid as _, niceness) }, 0);
}

fn gettid() -> libc::pid_t {
    // SAFETY: no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as _ }
}

fn keep_to_one_core() {
    // SAFETY: the set is plain data.
    unsafe {
        let mut cores = mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
    }
}

/// Runs `body` in a process of its own, unless threads are OS threads.
fn if_virtual(vars: &[(&str, &str)], body: impl FnOnce()) {
    isolated(vars, || {
        if threads_are_virtual() {
            body();
        }
    });
}

#[test]
fn three_of_ten_thousand_threads_cost_three_os_threads() {
    // With no carrier to spare, the count is exact.
    if_virtual(&[("VSTD_PARALLELISM", "2"), ("VSTD_MAX_CARRIERS", "2")], || {
        const THREADS: usize = 10_000;
        let (tids, step) = (Mutex::new(HashSet::new()), Barrier::new(THREADS + 1));
        let before = thread::scope(|scope| {
            for index in 0..THREADS {
                let (tids, step) = (&tids, &step);
                scope.spawn(move || {
                    let tid = gettid();
                    assert!(tids.lock().unwrap().insert(tid));
                    step.wait();
                    step.wait();
                    if index % 4000 == 0 {
                        keep_to_one_core();
                    }
                    step.wait();
                    step.wait();
                    assert_eq!(gettid(), tid);
                });
            }
            step.wait();
            let before = os_threads();
            step.wait();
            step.wait();
            eventually("each has been replaced", || os_threads() == before + 3);
            assert_eq!(runtime::stats().bound, 3);
            step.wait();
            before
        });
        eventually("their OS threads have ended", || os_threads() == before);
        assert_eq!(runtime::stats().bound, 0);
    });
}

#[test]
fn what_libraries_do_in_passing_binds_nobody() {
    // SAFETY: each structure is plain data, and valid for its call.
    let in_passing = || unsafe {
        let (mut all, mut before, mut time, mut usage, mut cores) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        thread::sleep(Duration::from_millis(1));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        assert_eq!(libc::sched_getaffinity(gettid(), size_of_val(&cores), &mut cores), 0);
        assert_eq!(libc::pthread_setname_np(libc::pthread_self(), c"passing".as_ptr()), 0);
        assert_eq!(libc::pthread_kill(libc::pthread_self(), 0), 0);
        std::process::Command::new("true").status().unwrap();
        std::thread::spawn(|| ()).join().unwrap();
        thread::sleep(Duration::from_millis(1));
        thread::is_virtual()
    };
    if_virtual(&[], || assert!(on_thread(in_passing)));
}

#[test]
fn a_dump_shows_the_call_that_bound_a_thread() {
    if_virtual(&[], || {
        let (release, released) = mpsc::channel::<()>();
        let bound = thread::spawn(move || (keep_to_one_core(), released.recv()));
        eventually("it is bound", || !bound.thread().is_virtual());
        eventually("it is listed", || runtime::stats().bound == 1);
        let text = runtime::dump().to_string();
        assert!(
            text.contains("1 bound thread") && text.contains("bound by sched_setaffinity"),
            "{text}"
        );
        assert!(runtime::dump().to_json().contains(r#""bound_by":"sched_setaffinity""#));
        drop(release);
        bound.join().unwrap().1.unwrap_err();
    });
}

#[test]
fn a_thread_that_asks_to_be_bound_keeps_one_os_thread_that_proc_knows() {
    isolated(&[], || {
        on_thread(|| {
            thread::bind();
            for _ in 0..20 {
                assert_eq!(gettid(), os_thread_id());
                thread::sleep(Duration::from_micros(100));
            }
            assert!(!thread::is_virtual() && !on_thread(thread::is_virtual));
        });
    });
}

#[test]
fn threads_follow_a_change_that_their_os_thread_made_after_the_start() {
    let outcome = in_subprocess(&[], || {
        let (usual, were_virtual) = (on_thread(niceness), threads_are_virtual());
        be_nicer(0, usual + 1);
        assert_eq!([(); 3].map(|()| on_thread(niceness)), [usual + 1; 3]);
        let std_child = std::thread::spawn(|| on_thread(niceness));
        assert_eq!(std_child.join().unwrap(), usual + 1);
        println!("were virtual: {were_virtual}");
    });
    outcome.assert_success();
    let expected = usize::from(outcome.stdout.contains("were virtual: true"));
    assert_eq!(outcome.stderr.matches("spawns OS threads").count(), expected);
}

#[test]
fn a_change_before_the_start_or_one_that_is_undone_leaves_threads_virtual() {
    // SAFETY: the set is plain data.
    isolated(&[], || unsafe {
        let nicer = niceness() + 1;
        be_nicer(0, nicer);
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64);
        let were_virtual = runtime::info().unwrap().threads == runtime::Threads::Virtual;
        assert_eq!((on_thread(niceness), threads_are_virtual()), (nicer, were_virtual));
        let mut cores = mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&cores), &mut cores);
        keep_to_one_core();
        libc::sched_setaffinity(0, size_of_val(&cores), &cores);
        assert_eq!(threads_are_virtual(), were_virtual);
    });
}

/// Each target is parked, queued, running, about to start or about to end when it is wanted.
#[test]
fn a_thread_is_bound_from_outside_whatever_it_is_doing() {
    let pastimes: [fn(); 5] = [
        thread::yield_now,
        std::hint::spin_loop,
        || thread::sleep(Duration::from_micros(30)),
        || thread::park_timeout(Duration::from_secs(100)),
        || on_thread(|| ()),
    ];
    for parallelism in ["1", "3"] {
        isolated(&[("VSTD_PARALLELISM", parallelism)], || {
            let usual = niceness();
            let round = |round: usize| {
                let is_done = AtomicBool::new(false);
                let (tell, told) = mpsc::channel();
                thread::scope(|scope| {
                    let target = scope.spawn(|| {
                        tell.send(gettid()).unwrap();
                        while !is_done.load(SeqCst) {
                            pastimes[round % pastimes.len()]();
                        }
                        niceness()
                    });
                    be_nicer(told.recv().unwrap(), usual + 1);
                    is_done.store(true, SeqCst);
                    target.thread().unpark();
                    assert_eq!((target.join().unwrap(), on_thread(niceness)), (usual + 1, usual));
                });
                let brief = thread::spawn(pastimes[round % 3]);
                // SAFETY: the thread is not yet joined, and by default it ignores the signal.
                assert_eq!(unsafe { libc::pthread_kill(brief.as_pthread_t(), libc::SIGWINCH) }, 0);
                brief.join().unwrap();
            };
            (0..100).for_each(round);
            on_thread(|| (0..100).for_each(round));
            assert_eq!(runtime::stats().bound, 0);
        });
    }
}
