use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use intercept_tests::{Kind, MOMENT, on_both_kinds, on_one_carrier};
use libc::{FUTEX_WAIT, FUTEX_WAKE, SIGUSR1, SIGUSR2};

use crate::futex::futex;

fn install(signal: i32, handler: usize, flags: i32) -> libc::sigaction {
    unsafe {
        let (mut action, mut old): (libc::sigaction, libc::sigaction) = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        assert_eq!(libc::sigaction(signal, &action, &mut old), 0);
        old
    }
}

fn raise(signal: i32) {
    assert_eq!(
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::gettid(), signal) },
        0
    );
}

#[test]
fn the_program_sees_its_own_handlers() {
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn plain(_: i32) {
        SEEN.store(1, SeqCst);
    }
    extern "C" fn informed(_: i32, info: *mut libc::siginfo_t, _: *mut ()) {
        SEEN.store(unsafe { (*info).si_signo } as usize, SeqCst);
    }
    on_both_kinds(|_| unsafe {
        let (plain, informed) = (plain as *const () as usize, informed as *const () as usize);
        assert_eq!(libc::signal(SIGUSR1, plain), libc::SIG_DFL);
        raise(SIGUSR1);
        assert_eq!(SEEN.load(SeqCst), 1);
        assert_eq!(install(SIGUSR1, informed, libc::SA_SIGINFO).sa_sigaction, plain);
        raise(SIGUSR1);
        assert_eq!(SEEN.load(SeqCst), SIGUSR1 as usize);
        assert_eq!(libc::signal(SIGUSR1, libc::SIG_IGN), informed);
        assert_eq!(install(SIGUSR1, plain, libc::SA_RESETHAND).sa_sigaction, libc::SIG_IGN);
        raise(SIGUSR1);
        assert_eq!(libc::signal(SIGUSR1, libc::SIG_DFL), libc::SIG_DFL);
        for invalid in [-1, 0, libc::SIGKILL, 65] {
            assert_eq!(libc::signal(invalid, plain), libc::SIG_ERR);
        }
    });
}

#[test]
fn a_handler_does_not_unmount() {
    static IN_HANDLER: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: i32) {
        IN_HANDLER.store(true, SeqCst);
        thread::sleep(MOMENT);
        thread::yield_now();
        futex(&AtomicU32::new(0), FUTEX_WAIT, 0, Some(MOMENT)).unwrap_err();
        IN_HANDLER.store(false, SeqCst);
    }
    on_one_carrier(|| {
        install(SIGUSR1, handler as *const () as usize, libc::SA_NODEFER);
        let other = Kind::Virtual.spawn(|| IN_HANDLER.load(SeqCst));
        raise(SIGUSR1);
        // Afterwards the thread unmounts again.
        while !other.is_finished() {
            thread::sleep(MOMENT);
        }
        assert!(!other.join().unwrap(), "another thread ran on the handler's carrier");
    });
}

/// The handler often interrupts a thread that holds the very queue which it has to wake.
#[test]
fn a_handler_can_wake_from_anywhere() {
    static WORD: AtomicU32 = AtomicU32::new(0);
    static SEEN: AtomicU32 = AtomicU32::new(0);
    extern "C" fn handler(_: i32) {
        WORD.fetch_add(1, SeqCst);
        futex(&WORD, FUTEX_WAKE, i32::MAX as u32, None).unwrap();
    }
    test_support::isolated(&intercept_tests::ONE_CARRIER, || {
        install(SIGUSR2, handler as *const () as usize, libc::SA_RESTART);
        let carrier = Kind::Virtual.spawn(test_support::os_thread_id).join().unwrap();
        Kind::Virtual.spawn(|| {
            loop {
                let now = WORD.load(SeqCst);
                SEEN.store(now, SeqCst);
                let _ = futex(&WORD, FUTEX_WAIT, now, None);
            }
        });
        Kind::Virtual.spawn(|| {
            loop {
                futex(&WORD, FUTEX_WAIT, u32::MAX, None).unwrap_err();
                vstd::thread::yield_now();
            }
        });
        let start = Instant::now();
        for round in (1..=5000).take_while(|_| start.elapsed() < Duration::from_secs(5)) {
            unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), carrier, SIGUSR2) };
            while SEEN.load(SeqCst) != round {
                thread::sleep(Duration::from_micros(20));
            }
        }
    });
}

#[test]
fn a_wait_with_a_signal_mask_is_interrupted() {
    extern "C" fn handler(_: i32) {}
    on_both_kinds(|_| unsafe {
        install(SIGUSR1, handler as *const () as usize, 0);
        let (mut blocked, mut before) = mem::zeroed();
        libc::sigaddset(&mut blocked, SIGUSR1);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        raise(SIGUSR1);
        let returned = libc::ppoll(ptr::null_mut(), 0, ptr::null(), &before);
        assert_eq!(intercept_tests::outcome(returned), Err(libc::EINTR));
    });
}

#[test]
fn a_select_that_times_out_among_signals_clears_its_sets() {
    static STOP: AtomicBool = AtomicBool::new(false);
    extern "C" fn ignore(_: i32) {}
    on_one_carrier(|| unsafe {
        install(SIGUSR1, ignore as *const () as usize, 0);
        let (carrier, (near, _far)) = (test_support::os_thread_id(), crate::sockets::unix_pair());
        let sender = Kind::Platform.spawn(move || {
            while !STOP.load(SeqCst) {
                libc::syscall(libc::SYS_tgkill, libc::getpid(), carrier, SIGUSR1);
                thread::sleep(Duration::from_micros(1));
            }
        });
        let (fd, start) = (std::os::fd::AsRawFd::as_raw_fd(&near), Instant::now());
        while start.elapsed() < 10 * MOMENT {
            let (mut set, mut time) = (mem::zeroed(), libc::timeval { tv_sec: 0, tv_usec: 1 });
            libc::FD_SET(fd, &mut set);
            let found = libc::select(fd + 1, &mut set, ptr::null_mut(), ptr::null_mut(), &mut time);
            assert_eq!((found, libc::FD_ISSET(fd, &set)), (0, false));
        }
        STOP.store(true, SeqCst);
        sender.join().unwrap();
    });
}
