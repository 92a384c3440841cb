//! No two threads have the same id, as the mutexes that record their owner see it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Barrier, LazyLock};
use std::time::Duration;

use test_support::{eventually, example_path, is_emulated, isolated};
use vstd::thread;

use crate::libraries::Library;
use crate::plugin::run_together;
use crate::pthread::RawMutex;
use crate::support::{memory_used, on_thread, threads_are_virtual};

type RunTogether = extern "C" fn(usize, extern "C" fn()) -> usize;

static CLAIMS: AtomicUsize = AtomicUsize::new(0);
static MISTAKES: AtomicUsize = AtomicUsize::new(0);
static MUTEXES: LazyLock<Vec<RawMutex>> = LazyLock::new(|| {
    let kinds = [libc::PTHREAD_MUTEX_RECURSIVE, libc::PTHREAD_MUTEX_ERRORCHECK].repeat(2500);
    kinds.iter().map(|&kind| RawMutex::new(&[(libc::pthread_mutexattr_settype, kind)])).collect()
});

/// Locks a mutex for good, and checks that it passes for the owner of no earlier thread's.
extern "C" fn claim() {
    let (earlier, rest) = MUTEXES.split_at(CLAIMS.fetch_add(1, SeqCst));
    assert_eq!(rest[0].call(libc::pthread_mutex_lock), 0);
    if earlier.iter().any(|mutex| mutex.call(libc::pthread_mutex_unlock) != libc::EPERM) {
        MISTAKES.fetch_add(1, SeqCst);
    }
}

#[track_caller]
fn assert_no_mistakes_among(threads: usize) {
    assert_eq!((MISTAKES.load(SeqCst), CLAIMS.load(SeqCst)), (0, threads));
}

fn crowd_size() -> usize {
    LazyLock::force(&MUTEXES);
    if threads_are_virtual() && !is_emulated() { 1200 } else { 30 }
}

pub fn load_plugin() -> RunTogether {
    let library = Library::open(&example_path("libplugin.so")).unwrap();
    // SAFETY: as declared in the library.
    unsafe { library.function(c"run_together") }
}

#[test]
fn a_new_thread_owns_nothing_that_a_dead_one_held() {
    isolated(&[], || {
        let count = crowd_size();
        on_thread(|| (0..count).for_each(|_| on_thread(|| claim())));
        run_together(count, claim);
        run_together(count, claim);
        assert_no_mistakes_among(3 * count);
    });
}

#[test]
fn the_threads_of_a_program_and_of_its_plugin_are_told_apart() {
    // The examples are not built for qemu.
    if is_emulated() {
        return;
    }
    isolated(&[], || {
        let (count, in_plugin) = (crowd_size(), load_plugin());
        for _ in 0..2 {
            // Neither copy may fall back to OS threads because of the other.
            assert_eq!(run_together(count, claim), in_plugin(count, claim));
        }
        assert_no_mistakes_among(4 * count);
    });
}

/// All of these change or walk glibc's list of threads.
#[test]
fn two_copies_come_and_go_while_ids_change_and_libraries_load() {
    extern "C" fn nothing() {}
    if is_emulated() {
        return;
    }
    // Carriers take memory too.
    isolated(&[("VSTD_PARALLELISM", "4")], || {
        let (copies, path) = ([run_together, load_plugin()], Library::build("initial-exec"));
        let (start, done) = (Barrier::new(2), AtomicBool::new(false));
        // glibc itself deadlocks if `setuid`, `dlopen` and `pthread_create` all meet.
        let turn = std::sync::Mutex::new(());
        let repeat = |action: &dyn Fn()| {
            while !done.load(SeqCst) {
                turn.lock().map(|_turn| action()).unwrap();
                thread::sleep(Duration::from_millis(2));
            }
        };
        let reload = || {
            let library = Library::open(&path).unwrap();
            on_thread(|| library.assert_counts_from_its_initial_value());
            // SAFETY: nothing of the library's is in use.
            unsafe { library.close() };
        };
        let waves = |run: RunTogether| {
            start.wait();
            let count = if run(1, nothing) == 1 { 1500 } else { 30 };
            let virtual_ones = run(count, nothing) + run(count, nothing);
            run(30, claim);
            virtual_ones
        };
        let before = memory_used();
        std::thread::scope(|scope| {
            // SAFETY: no preconditions.
            scope.spawn(|| repeat(&|| assert_eq!(unsafe { libc::setuid(libc::getuid()) }, 0)));
            scope.spawn(|| repeat(&reload));
            let sides = copies.map(|run| scope.spawn(move || waves(run)));
            let result = scope.spawn(move || {
                let [ours, theirs] = sides.map(|side| side.join().unwrap());
                assert_eq!(ours, theirs);
                // The stacks took 24 MiB.
                eventually("idle stacks are returned", || memory_used() < before + (10 << 20));
                copies.iter().for_each(|run| assert_eq!(run(30, claim) > 0, ours > 0));
            });
            let result = result.join();
            done.store(true, SeqCst);
            result.unwrap();
        });
        assert_no_mistakes_among(120);
    });
}
