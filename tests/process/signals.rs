//! Signal handlers and masks.

use std::cell::Cell;
use std::ffi::c_int;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{env, mem, ptr};

use test_support::{eventually, in_subprocess, isolated};
use vstd::os::unix::thread::JoinHandleExt;
use vstd::thread;

use crate::support::{change_carrier, on_thread, os_thread_id};

fn set_of(signal: c_int) -> libc::sigset_t {
    // SAFETY: an empty set is all zeroes.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, signal);
        set
    }
}

fn mask(how: c_int, signal: c_int) {
    // SAFETY: the set is valid.
    unsafe { libc::pthread_sigmask(how, &set_of(signal), ptr::null_mut()) };
}

fn handle(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: the tests' handlers touch only atomics, constant thread-locals and sockets.
    unsafe { libc::signal(signal, handler as usize) };
}

fn send_to_process(signal: c_int) {
    // SAFETY: no preconditions.
    unsafe { libc::kill(libc::getpid(), signal) };
}

/// The test runner's main thread would take a signal meant for ours, so this makes it block `signal`.
fn leave_to_us(signal: c_int) {
    static SIGNAL: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn block_on_return(
        _: c_int,
        _: *mut libc::siginfo_t,
        context: *mut libc::ucontext_t,
    ) {
        // SAFETY: the kernel passes the context that it will restore.
        unsafe { libc::sigaddset(&mut (*context).uc_sigmask, SIGNAL.swap(0, SeqCst) as c_int) };
    }
    if os_thread_id() == i64::from(std::process::id()) {
        return;
    }
    SIGNAL.store(signal as usize, SeqCst);
    // SAFETY: the action is valid, and the signal goes to a thread of this process.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) =
            (block_on_return as *const () as usize, libc::SA_SIGINFO);
        action.sa_mask = set_of(signal);
        libc::sigaction(libc::SIGURG, &action, ptr::null_mut());
        libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::getpid(), libc::SIGURG);
    }
    eventually("the main thread blocks it", || SIGNAL.load(SeqCst) == 0);
}

fn await_termination() -> c_int {
    let mut signal = 0;
    // SAFETY: the arguments are valid.
    unsafe { libc::sigwait(&set_of(libc::SIGTERM), &mut signal) };
    signal
}

#[test]
fn a_joined_thread_leaves_its_mask_on_no_carrier() {
    for _ in 0..20 {
        isolated(&[], || {
            leave_to_us(libc::SIGTERM);
            let early = thread::spawn(thread::park);
            mask(libc::SIG_BLOCK, libc::SIGTERM);
            on_thread(|| ());
            early.thread().unpark();
            early.join().unwrap();
            send_to_process(libc::SIGTERM);
            assert_eq!(await_termination(), libc::SIGTERM);
        });
    }
}

/// Sends `SIGTERM`, which kills the process if any carrier takes it.
fn survive_termination() {
    mask(libc::SIG_BLOCK, libc::SIGTERM);
    send_to_process(libc::SIGTERM);
    assert_eq!(await_termination(), libc::SIGTERM);
    mask(libc::SIG_UNBLOCK, libc::SIGTERM);
}

#[test]
fn no_carrier_takes_a_signal_once_every_thread_is_joined() {
    type Handle = thread::JoinHandle<()>;
    fn join_as_pthread(thread: Handle) {
        // SAFETY: the thread is joinable, and nothing else joins it.
        assert_eq!(unsafe { libc::pthread_join(thread.into_pthread_t(), ptr::null_mut()) }, 0);
    }
    let bodies: [fn(); 4] = [
        || (),
        || thread::sleep(Duration::from_millis(1)),
        || vstd::runtime::blocking(|| ()),
        || on_thread(thread::yield_now),
    ];
    isolated(&[], || {
        leave_to_us(libc::SIGTERM);
        for round in 0..300 {
            let spawn = |index: usize| thread::spawn(bodies[(round + index) % bodies.len()]);
            let threads: Vec<_> = (0..=round % 5).map(spawn).collect();
            if round % 3 == 0 {
                eventually("all have ended", || threads.iter().all(|it| it.is_finished()));
            }
            let join =
                if round % 7 == 0 { join_as_pthread } else { |it: Handle| it.join().unwrap() };
            threads.into_iter().for_each(join);
            survive_termination();
        }
    });
}

#[test]
fn carriers_stop_taking_signals_after_a_detached_thread() {
    let threads_that_take = |signal: c_int| {
        let takes = |task: &std::fs::DirEntry| {
            let status = std::fs::read_to_string(task.path().join("status")).unwrap_or_default();
            let blocked = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t"));
            blocked.is_some_and(|it| u64::from_str_radix(it, 16).unwrap() >> (signal - 1) & 1 == 0)
        };
        std::fs::read_dir("/proc/self/task").unwrap().flatten().filter(takes).count()
    };
    isolated(&[], || {
        leave_to_us(libc::SIGTERM);
        let (started, start) = vstd::sync::mpsc::channel();
        drop(thread::spawn(move || started.send(())));
        start.recv().unwrap();
        mask(libc::SIG_BLOCK, libc::SIGTERM);
        eventually("no thread takes it", || threads_that_take(libc::SIGTERM) == 0);
        survive_termination();
    });
}

#[test]
fn a_parked_thread_takes_signals_after_a_time_with_no_threads() {
    static HANDLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: c_int) {
        HANDLED.store(true, SeqCst);
    }
    let is_handled_for_a_parked_thread = |round: usize| {
        let (stay, told) = vstd::sync::mpsc::channel::<()>();
        let parked = thread::spawn(move || told.recv());
        match round % 3 {
            // The carrier that ran both becomes a spare, and its successor has run nothing.
            0 => on_thread(|| vstd::runtime::blocking(|| ())),
            1 => thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(thread::yield_now)))),
            _ => {}
        }
        // Only a signal that comes once the carriers are asleep shows whether one takes it.
        thread::sleep(Duration::from_millis(1));
        mask(libc::SIG_BLOCK, libc::SIGUSR1);
        send_to_process(libc::SIGUSR1);
        eventually("it has been handled", || HANDLED.swap(false, SeqCst));
        mask(libc::SIG_UNBLOCK, libc::SIGUSR1);
        drop(stay);
        parked.join().unwrap().unwrap_err();
    };
    for parallelism in ["1", "4"] {
        isolated(&[("VSTD_PARALLELISM", parallelism)], || {
            handle(libc::SIGUSR1, note);
            leave_to_us(libc::SIGUSR1);
            (0..90).for_each(is_handled_for_a_parked_thread);
        });
    }
}

#[test]
fn a_sigwait_thread_gets_a_signal_that_main_blocked_after_carriers_started() {
    for delay in ["0", "50"] {
        isolated(&[("DELAY", delay)], || {
            leave_to_us(libc::SIGTERM);
            // This one ends on a carrier that has lost its processor.
            on_thread(|| vstd::runtime::blocking(|| ()));
            mask(libc::SIG_BLOCK, libc::SIGTERM);
            let waiter = thread::spawn(await_termination);
            thread::sleep(Duration::from_millis(env::var("DELAY").unwrap().parse().unwrap()));
            send_to_process(libc::SIGTERM);
            assert_eq!(waiter.join().unwrap(), libc::SIGTERM);
        });
    }
}

#[test]
fn a_signal_that_each_live_thread_has_blocked_for_itself_stays_pending() {
    isolated(&[], || {
        leave_to_us(libc::SIGTERM);
        for round in 0..100 {
            let (tell, told) = vstd::sync::mpsc::channel();
            let blocker = thread::spawn(move || {
                mask(libc::SIG_BLOCK, libc::SIGTERM);
                tell.send(()).unwrap();
                thread::park();
            });
            if round % 2 == 0 {
                on_thread(thread::yield_now);
            }
            told.recv().unwrap();
            survive_termination();
            blocker.thread().unpark();
            blocker.join().unwrap();
        }
    });
}

#[test]
fn the_one_thread_that_has_unblocked_a_signal_takes_it_while_it_waits() {
    thread_local!(static HANDLED: Cell<bool> = const { Cell::new(false) });
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: c_int) {
        HANDLED.set(true);
        IS_OVER.store(true, SeqCst);
    }
    isolated(&[], || {
        handle(libc::SIGUSR1, note);
        leave_to_us(libc::SIGUSR1);
        mask(libc::SIG_BLOCK, libc::SIGUSR1);
        let taker = thread::spawn(|| {
            mask(libc::SIG_UNBLOCK, libc::SIGUSR1);
            thread::park();
            HANDLED.get()
        });
        on_thread(|| thread::sleep(Duration::from_millis(5)));
        send_to_process(libc::SIGUSR1);
        eventually("it has been handled", || IS_OVER.load(SeqCst));
        taker.thread().unpark();
        assert!(taker.join().unwrap());
    });
}

#[test]
fn a_handler_that_sleeps_keeps_its_carrier() {
    static CARRIERS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    extern "C" fn sleep(_: c_int) {
        CARRIERS[0].store(os_thread_id() as usize, SeqCst);
        thread::sleep(Duration::from_millis(20));
        CARRIERS[1].store(os_thread_id() as usize, SeqCst);
    }
    isolated(&[("VSTD_PARALLELISM", "1")], || {
        handle(libc::SIGUSR1, sleep);
        on_thread(|| {
            // It would take the carrier, if that were free.
            thread::spawn(|| std::thread::sleep(Duration::from_millis(100)));
            // SAFETY: the signal has a handler.
            unsafe { libc::raise(libc::SIGUSR1) };
        });
        assert_eq!(CARRIERS[0].load(SeqCst), CARRIERS[1].load(SeqCst));
    });
}

#[test]
fn the_first_signal_ends_the_read_of_a_parked_thread() {
    use std::io::Read;
    extern "C" fn ignore(_: c_int) {}
    isolated(&[], || {
        // SAFETY: the action is valid.
        unsafe {
            let action =
                libc::sigaction { sa_sigaction: ignore as *const () as usize, ..mem::zeroed() };
            libc::sigaction(libc::SIGUSR1, &action, ptr::null_mut());
        }
        for _ in 0..if crate::support::threads_are_virtual() { 200 } else { 0 } {
            let (mut near, _far) = vstd::os::unix::net::UnixStream::pair().unwrap();
            let reader = thread::spawn(move || near.read(&mut [0]).unwrap_err().kind());
            eventually("it is parked", || {
                vstd::runtime::dump().to_string().contains("parked in read")
            });
            // SAFETY: the thread is not yet joined.
            assert_eq!(unsafe { libc::pthread_kill(reader.as_pthread_t(), libc::SIGUSR1) }, 0);
            assert_eq!(reader.join().unwrap(), std::io::ErrorKind::Interrupted);
        }
    });
}

#[test]
fn a_child_process_can_be_terminated() {
    isolated(&[], || {
        for forks in [false, true] {
            let mut child = on_thread(|| {
                let mut command = Command::new("sleep");
                if forks {
                    // SAFETY: the closure does nothing.
                    unsafe { command.pre_exec(|| Ok(())) };
                }
                command.arg("60").spawn().unwrap()
            });
            // SAFETY: the child is ours, and not yet reaped.
            unsafe { libc::kill(child.id() as _, libc::SIGTERM) };
            assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
        }
    });
}

#[test]
fn a_raised_signal_is_handled_under_the_thread_s_own_locals() {
    thread_local!(static HANDLED: Cell<u32> = const { Cell::new(0) });
    extern "C" fn count(_: c_int) {
        HANDLED.set(HANDLED.get() + 1);
    }
    let raise_twice = || {
        for times in 1..=2 {
            // SAFETY: the signal has a handler.
            unsafe { libc::raise(libc::SIGUSR1) };
            assert_eq!(HANDLED.get(), times);
            change_carrier();
        }
    };
    isolated(&[], || {
        handle(libc::SIGUSR1, count);
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(raise_twice))));
    });
}

#[test]
fn signals_that_land_in_a_switch_harm_nothing() {
    static HANDLED: AtomicUsize = AtomicUsize::new(0);
    static DONE: AtomicBool = AtomicBool::new(false);
    thread_local!(static OWN: Cell<usize> = const { Cell::new(0) });
    extern "C" fn count(_: c_int) {
        std::hint::black_box(OWN.get());
        HANDLED.fetch_add(1, SeqCst);
    }
    let churn = |id| {
        OWN.set(id);
        while !DONE.load(SeqCst) {
            assert_eq!(on_thread(|| OWN.replace(usize::MAX)), 0);
            thread::yield_now();
            assert_eq!(OWN.get(), id);
        }
    };
    isolated(&[], || {
        handle(libc::SIGUSR1, count);
        leave_to_us(libc::SIGUSR1);
        thread::scope(|scope| {
            (1..=8).for_each(|id| drop(scope.spawn(move || churn(id))));
            // From here on only the threads above can take it.
            mask(libc::SIG_BLOCK, libc::SIGUSR1);
            eventually("many have been handled", || {
                (0..50).for_each(|_| send_to_process(libc::SIGUSR1));
                HANDLED.load(SeqCst) >= 200
            });
            DONE.store(true, SeqCst);
        });
    });
}

/// The alarm of each round rings about when the only carrier is falling asleep.
#[test]
fn a_handler_on_an_idle_carrier_can_unpark_a_thread() {
    static WAITER: OnceLock<thread::Thread> = OnceLock::new();
    static HAS_RUNG: AtomicBool = AtomicBool::new(false);
    extern "C" fn ring(_: c_int) {
        HAS_RUNG.store(true, SeqCst);
        WAITER.get().inspect(|waiter| waiter.unpark());
    }
    let wait_for_alarms = || {
        WAITER.get_or_init(thread::current);
        for round in 0..2000 {
            // SAFETY: all zeroes is a valid timer, and the signal has a handler.
            unsafe {
                let mut timer: libc::itimerval = mem::zeroed();
                timer.it_value.tv_usec = 1 + round % 40;
                libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, ptr::null::<u8>());
            }
            while !HAS_RUNG.swap(false, SeqCst) {
                thread::park();
            }
        }
    };
    isolated(&[("VSTD_PARALLELISM", "1")], || {
        handle(libc::SIGALRM, ring);
        leave_to_us(libc::SIGALRM);
        let waiter = thread::spawn(wait_for_alarms);
        mask(libc::SIG_BLOCK, libc::SIGALRM);
        eventually("every alarm has woken it", || waiter.is_finished());
    });
}

#[test]
fn abort_on_a_virtual_thread_raises_sigabrt() {
    let outcome = in_subprocess(&[], || on_thread(|| std::process::abort()));
    assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome:?}");
}

/// A handler may have interrupted anything, so no other thread may run on its carrier meanwhile.
#[test]
fn a_handler_that_writes_to_a_self_pipe_keeps_its_carrier() {
    use std::io::{Read, Write};
    use vstd::os::unix::net::UnixStream;

    static PIPE: OnceLock<(UnixStream, UnixStream)> = OnceLock::new();
    static HAVE_RUN: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn write_a_byte(_: c_int) {
        let _ = PIPE.get().map(|pipe| (&pipe.0).write(&[1]));
    }
    isolated(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "1")], || {
        let pipe = PIPE.get_or_init(|| UnixStream::pair().unwrap());
        handle(libc::SIGUSR1, write_a_byte);
        on_thread(|| {
            (0..10).for_each(|_| drop(thread::spawn(|| HAVE_RUN.fetch_add(1, SeqCst))));
            // The later signals come after the thread has spent its slice.
            for _ in 0..5 {
                // SAFETY: no preconditions.
                unsafe { libc::raise(libc::SIGUSR1) };
                let start = std::time::Instant::now();
                while start.elapsed() < Duration::from_millis(2) {}
            }
            assert!(!thread::is_virtual() || HAVE_RUN.load(SeqCst) == 0);
        });
        (&pipe.1).read_exact(&mut [0; 5]).unwrap();
    });
}

#[test]
fn a_thread_that_has_set_its_own_mask_still_gives_way() {
    isolated(&[("VSTD_PARALLELISM", "1"), ("VSTD_MAX_CARRIERS", "1")], || {
        on_thread(|| {
            mask(libc::SIG_BLOCK, libc::SIGPIPE);
            let (sender, receiver) = vstd::sync::mpsc::channel();
            let queued = thread::spawn(|| ());
            while !queued.is_finished() {
                sender.send(()).map(|()| receiver.recv().unwrap()).unwrap();
            }
        });
    });
}
