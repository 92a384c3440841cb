//! A thread's signal mask and stack, and the signals that are aimed at it.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each call has valid arguments of plain data"
)]

use std::cell::Cell;
use std::ffi::c_int;
use std::io::{Read, Write};
use std::{mem, ptr};

use libc::{SIGUSR1, SIGUSR2};

use super::lib::os::unix::net::UnixStream;
use super::lib::os::unix::thread::JoinHandleExt;
use super::lib::sync::mpsc;
use super::per_thread::{gettid, see_alone, wait_a_while};
use super::*;

thread_local!(static HANDLED: Cell<u32> = const { Cell::new(0) });

fn count_with(flags: c_int) {
    extern "C" fn count(_: c_int) {
        HANDLED.update(|handled| handled + 1);
    }
    unsafe {
        let action = libc::sigaction {
            sa_sigaction: count as *const () as usize,
            sa_flags: flags,
            ..mem::zeroed()
        };
        assert_eq!(libc::sigaction(SIGUSR1, &action, ptr::null_mut()), 0);
    }
}

/// Says whether `signal` was blocked before.
fn mask(how: c_int, signal: Option<c_int>, asked: c_int) -> bool {
    unsafe {
        let (mut set, mut before) = mem::zeroed();
        signal.map(|signal| libc::sigaddset(&mut set, signal));
        assert_eq!(libc::pthread_sigmask(how, &set, &mut before), 0);
        libc::sigismember(&before, asked) == 1
    }
}

pub fn a_signal_mask_is_the_threads_own(t: &Trial) {
    let is_blocked = || mask(libc::SIG_BLOCK, None, SIGUSR2);
    see_alone(t, || _ = mask(libc::SIG_BLOCK, Some(SIGUSR2), 1), is_blocked);
    mask(libc::SIG_BLOCK, Some(SIGUSR2), 1);
    see_alone(t, || _ = mask(libc::SIG_UNBLOCK, Some(SIGUSR2), 1), is_blocked);
}

pub fn a_mask_that_is_restored_before_a_spawn_stays_so(t: &Trial) {
    let peer = |_| {
        mask(libc::SIG_BLOCK, Some(SIGUSR2), 1);
        wait_a_while();
        mask(libc::SIG_UNBLOCK, Some(SIGUSR2), 1);
        builder(t).spawn(wait_a_while).unwrap().join().unwrap();
        mask(libc::SIG_BLOCK, None, SIGUSR2)
    };
    t.see(t.crowd(2, peer, || ()));
}

pub fn a_blocked_signal_waits_for_its_own_thread(t: &Trial) {
    count_with(0);
    let peer = |index| {
        if index < 2 {
            mask(libc::SIG_BLOCK, Some(SIGUSR1), 1);
            unsafe { libc::raise(SIGUSR1) };
        }
        // The second ends with its signal pending.
        if index != 1 {
            wait_a_while();
        }
        let before = HANDLED.get();
        if index == 0 {
            mask(libc::SIG_UNBLOCK, Some(SIGUSR1), 1);
        }
        (before, HANDLED.get())
    };
    t.see(t.crowd(6, peer, || ()));
}

pub fn a_signal_stack_is_the_threads_own(t: &Trial) {
    const SIZE: usize = 123 << 10;
    let set = || unsafe {
        let stack = libc::stack_t {
            ss_sp: vec![0_u8; SIZE].leak().as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: SIZE,
        };
        assert_eq!(libc::syscall(libc::SYS_sigaltstack, &stack, 0_usize), 0);
    };
    let has_it = || unsafe {
        let mut stack = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut stack) == 0 && stack.ss_size == SIZE
    };
    see_alone(t, set, has_it);
}

type Sender = fn(libc::pthread_t, libc::pid_t) -> c_int;

const SENDERS: [Sender; 3] = [
    |id, _| unsafe { libc::pthread_kill(id, SIGUSR1) },
    |id, _| unsafe { libc::pthread_sigqueue(id, SIGUSR1, mem::zeroed()) },
    |_, tid| unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), tid, SIGUSR1) as _ },
];

/// Runs `wait` on a peer, and signals that until it has returned, or `enough` times and then calls `release`.
fn signal_during<R: Send + 'static>(
    t: &Trial,
    send: Sender,
    enough: usize,
    wait: impl FnOnce() -> R + Send + 'static,
    release: impl FnOnce(),
) -> (R, bool) {
    let (tell, told) = mpsc::channel();
    let peer = builder(t)
        .spawn(move || (tell.send(gettid()).map(|()| wait()).unwrap(), HANDLED.get() > 0));
    let (peer, tid) = (peer.unwrap(), told.recv().unwrap());
    for _ in (0..enough).take_while(|_| !soon(|| peer.is_finished())) {
        send(peer.as_pthread_t(), tid);
        // Long enough that the first signal ends the wait, if any does.
        (0..20).take_while(|_| !peer.is_finished()).for_each(|_| wait_a_while());
    }
    release();
    peer.join().unwrap()
}

pub fn a_signal_ends_a_socket_call_where_the_kernel_would(t: &Trial) {
    let timeout = Some(Duration::from_secs(100));
    for (flags, timeout, enough) in
        [(0, None, 100), (libc::SA_RESTART, timeout, 100), (libc::SA_RESTART, None, 1)]
    {
        count_with(flags);
        for send in SENDERS {
            let (mut near, mut far) = UnixStream::pair().unwrap();
            near.set_read_timeout(timeout).unwrap();
            let read = move || near.read(&mut [0]).map_err(|it| it.kind());
            t.see(signal_during(t, send, enough, read, || _ = far.write(b"x")));
        }
    }
}

pub fn a_signal_is_handled_during_a_wait_that_it_does_not_end(t: &Trial) {
    count_with(0);
    let (sender, receiver) = mpsc::channel();
    t.see(signal_during(t, SENDERS[0], 1, move || receiver.recv(), || sender.send(7).unwrap()));
    let (listener, address) = tcp::listen();
    let connect = || drop(lib::net::TcpStream::connect(address));
    t.see(signal_during(t, SENDERS[0], 1, move || listener.accept().is_ok(), connect));
    t.see(HANDLED.get());
}

compare!(per_thread_signals with compare_processes:
    a_signal_mask_is_the_threads_own,
    a_mask_that_is_restored_before_a_spawn_stays_so,
    a_blocked_signal_waits_for_its_own_thread,
    a_signal_stack_is_the_threads_own,
    a_signal_ends_a_socket_call_where_the_kernel_would,
    a_signal_is_handled_during_a_wait_that_it_does_not_end,
);
