//! Exiting, forking and child processes.

use std::cell::Cell;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{hint, panic};

use test_support::{eventually, in_subprocess, is_emulated, isolated};
use vstd::concurrent::{self, ScopeBuilder, TaskError};
use vstd::sync::{Mutex, MutexGuard};
use vstd::thread::{self, Builder};

use crate::support::{Crowd, change_carrier, on_thread, os_thread_id, threads_are_virtual};

#[test]
fn exit_on_a_virtual_thread_flushes_and_runs_handlers() {
    extern "C" fn farewell() {
        thread::sleep(Duration::from_millis(1));
        eprint!("farewell");
    }
    let outcome = in_subprocess(&[], || {
        let _parked = Crowd::of(100, Builder::new);
        thread::spawn(|| {
            loop {
                hint::spin_loop()
            }
        });
        // SAFETY: the handler is an ordinary function.
        unsafe { libc::atexit(farewell) };
        on_thread(|| {
            print!("unfinished line");
            process::exit(7)
        })
    });
    assert_eq!(outcome.status.code(), Some(7), "{outcome:?}");
    assert!(outcome.stdout.ends_with("unfinished line") && outcome.stderr.ends_with("farewell"));
}

#[test]
fn exit_in_a_cancelled_task_does_not_cancel_its_destructors() {
    struct Farewell;
    impl Drop for Farewell {
        fn drop(&mut self) {
            thread::sleep(Duration::from_millis(1));
            eprint!("farewell");
        }
    }
    thread_local!(static FAREWELL: Farewell = const { Farewell });

    for threads in ["", "os"] {
        let outcome = in_subprocess(&[("VSTD_THREADS", threads)], || {
            let (executor, started) = (concurrent::Executor::new(), vstd::sync::mpsc::channel());
            executor.submit(move || {
                FAREWELL.with(|_| started.0.send(()).unwrap());
                concurrent::sleep(Duration::MAX).unwrap_err();
                process::exit(7)
            });
            started.1.recv().unwrap();
            executor.cancel();
        });
        assert_eq!(outcome.status.code(), Some(7), "{outcome:?}");
        assert!(outcome.stderr.ends_with("farewell"), "{outcome:?}");
    }
}

#[test]
fn commands_run_beside_fifty_thousand_threads() {
    let echo = |forks: bool| {
        let mut command = Command::new("echo");
        if forks {
            // SAFETY: the closure does nothing.
            unsafe { command.pre_exec(|| Ok(())) };
        }
        assert_eq!(command.arg("hello").output().unwrap().stdout, b"hello\n");
    };
    isolated(&[("VSTD_MAX_CARRIERS", "200")], || {
        let count = if threads_are_virtual() && !is_emulated() { 50_000 } else { 50 };
        let _parked = Crowd::of(count, Builder::new);
        for forks in [false, true] {
            echo(forks);
            on_thread(|| echo(forks));
        }
    });
}

#[test]
fn a_child_with_a_parent_death_signal_outlives_spare_carriers() {
    let start_cat = || {
        let mut command = Command::new("cat");
        // SAFETY: the closure makes one system call.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                Ok(())
            })
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    };
    isolated(&[("VSTD_PARALLELISM", "1")], || {
        on_thread(|| {
            // Twelve carriers are held at once. Half of them become parents.
            let together = std::sync::Barrier::new(12);
            let hold = |is_parent: bool| {
                together.wait();
                (os_thread_id(), is_parent.then(start_cat))
            };
            if !thread::is_virtual() {
                return;
            }
            let held: Vec<_> = thread::scope(|scope| {
                let threads: Vec<_> =
                    (0..12).map(|n| scope.spawn(move || hold(n % 2 == 0))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).collect()
            });
            let is_alive = |tid| std::fs::exists(format!("/proc/self/task/{tid}")).unwrap();
            while held.iter().filter(|(tid, child)| child.is_none() && is_alive(*tid)).count() > 2 {
                thread::sleep(Duration::from_millis(200));
            }
            thread::sleep(Duration::from_millis(200));
            for mut child in held.into_iter().filter_map(|(_, child)| child) {
                child.stdin.take().unwrap().write_all(b"alive").unwrap();
                let mut echoed = String::new();
                child.stdout.take().unwrap().read_to_string(&mut echoed).unwrap();
                assert_eq!(echoed, "alive");
                assert!(child.wait().unwrap().success());
            }
        });
    });
}

/// Forks, and checks that `body` succeeds in the child.
fn in_forked_child(body: fn()) {
    // SAFETY: the child ends without returning, and the parent reaps it.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            // Ends a child that hangs.
            libc::alarm(60);
            libc::_exit(panic::catch_unwind(body).is_err().into());
        }
        let mut status = 0;
        eventually("the child ends", || libc::waitpid(child, &mut status, libc::WNOHANG) == child);
        assert_eq!(status, 0);
    }
}

#[test]
fn a_forked_child_can_sleep_spawn_and_join() {
    fn use_threads() {
        thread::sleep(Duration::from_millis(1));
        thread::yield_now();
        thread::park_timeout(Duration::from_millis(1));
        assert_eq!(thread::spawn(|| on_thread(|| 6) * 7).join().unwrap(), 42);
        let cancelled = ScopeBuilder::new().all_succeed(|scope| {
            scope.fork(|| Err::<(), _>(TaskError::NoSubtasks));
            thread::sleep(Duration::MAX);
            Ok(())
        });
        assert!(matches!(cancelled, Err(TaskError::NoSubtasks)));
    }
    // qemu cannot start a thread in the child of a threaded process.
    if is_emulated() {
        return;
    }
    isolated(&[], || {
        let _parked = Crowd::of(100, Builder::new);
        on_thread(change_carrier);
        in_forked_child(use_threads);
        on_thread(|| in_forked_child(use_threads));
        use_threads();
    });
}

/// The handlers are older than the runtime, and the lock has waiters that the child lacks.
#[test]
fn fork_handlers_can_hold_a_contended_mutex_across_the_fork() {
    static LOCK: Mutex<()> = Mutex::new(());
    static DONE: AtomicBool = AtomicBool::new(false);
    thread_local!(static HELD: Cell<Option<MutexGuard<'static, ()>>> = const { Cell::new(None) });

    extern "C" fn lock() {
        // Waiters that are overtaken for long enough ask to be handed the lock.
        for _ in 0..3 {
            HELD.take();
            HELD.set(LOCK.lock().ok());
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    extern "C" fn unlock() {
        HELD.take();
    }
    let contend = || {
        while !DONE.load(SeqCst) {
            drop(LOCK.lock());
            thread::sleep(Duration::from_micros(100));
        }
    };
    isolated(&[], || {
        // SAFETY: the handlers are ordinary functions.
        unsafe { libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock)) };
        let contenders = [(); 4].map(|()| thread::spawn(contend));
        (0..30).for_each(|_| in_forked_child(|| assert!(LOCK.try_lock().is_ok())));
        DONE.store(true, SeqCst);
        contenders.into_iter().for_each(|contender| contender.join().unwrap());
    });
}
