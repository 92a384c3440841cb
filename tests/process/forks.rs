//! A child has one thread, however it was made, and ends as a process of pthreads does.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::mpsc;
use std::time::Duration;

use test_support::{in_subprocess, is_emulated, isolated};
use vstd::thread::{self, Builder};

use crate::raw_child::{IN_THE_SAME_MEMORY, WITH_A_COPY_OF_MEMORY, Way, among_bystanders};
use crate::support::Crowd;

const MOMENT: Duration = Duration::from_millis(5);

fn assert_children_are_alone(ways: &[Way]) {
    // qemu makes children in its own way, and keeps the advice on memory to itself.
    if is_emulated() {
        return;
    }
    isolated(&[("VSTD_PARALLELISM", "1")], || {
        among_bystanders(thread::yield_now, |parked| {
            let actions: [(&str, &dyn Fn()); 4] = [
                ("sleep", &|| thread::sleep(MOMENT)),
                ("yield", &|| (0..100).for_each(|_| thread::yield_now())),
                ("park", &|| thread::park_timeout(MOMENT)),
                ("unpark", &|| {
                    parked.unpark();
                    thread::sleep(MOMENT);
                }),
            ];
            for way in ways {
                for (what, action) in actions {
                    way.check(what, &|| {
                        action();
                        true
                    });
                }
            }
        });
    });
}

#[test]
fn a_child_made_without_fork_handlers_runs_none_of_its_parent_s_threads() {
    assert_children_are_alone(WITH_A_COPY_OF_MEMORY);
}

#[test]
fn a_child_in_its_parent_s_memory_runs_none_of_its_threads() {
    assert_children_are_alone(IN_THE_SAME_MEMORY);
}

/// C's stdout is a file here, so this stays in its buffer until `exit`.
fn buffer(text: &CStr) {
    // SAFETY: the format takes one string.
    unsafe { libc::printf(c"%s".as_ptr(), text.as_ptr()) };
}

/// Forks on a thread that runs `body` in the child and then returns.
#[track_caller]
fn assert_child_prints(expected: &str, body: fn()) {
    extern "C" fn farewell() {
        buffer(c"handler.");
    }
    let outcome = in_subprocess(&[], || {
        let _parked = Crowd::of(3, Builder::new);
        // SAFETY: no other thread holds a lock that the child needs, and the parent reaps it.
        let fork = move || unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(20);
                libc::atexit(farewell);
                return body();
            }
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        };
        thread::spawn(fork).join().unwrap();
    });
    outcome.assert_success();
    assert!(outcome.stdout.ends_with(expected), "{outcome:?}");
}

#[test]
fn a_forked_thread_that_returns_last_runs_handlers_and_flushes() {
    struct Farewell;
    impl Drop for Farewell {
        fn drop(&mut self) {
            buffer(c"destructor, ");
        }
    }
    thread_local!(static FAREWELL: Farewell = const { Farewell });
    assert_child_prints("forked, destructor, handler.", || FAREWELL.with(|_| buffer(c"forked, ")));
}

#[test]
fn a_forked_thread_that_returns_first_leaves_the_exit_to_the_last() {
    thread_local!(static ALIVE: Cell<Option<mpsc::Sender<()>>> = const { Cell::new(None) });
    // qemu cannot start a thread in the child of a threaded process.
    if is_emulated() {
        return;
    }
    assert_child_prints("forked, last, handler.", || {
        let (alive, ended) = mpsc::channel();
        ALIVE.set(Some(alive));
        thread::spawn(move || {
            ended.recv().unwrap_err();
            // Time for a wrong exit to happen. The right result does not depend on it.
            thread::sleep(10 * MOMENT);
            buffer(c"last, ");
        });
        buffer(c"forked, ");
    });
}
