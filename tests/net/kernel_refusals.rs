//! That the ring is used where there is one, and that nothing is lost when the kernel says no.

use std::fs;
use std::io::{Read, Write};

use vstd::thread;

use crate::support::*;

const PAIRS: usize = 50;
const ROUNDS: usize = 100;
/// One at each end, in every round.
const WRITES: usize = PAIRS * ROUNDS * 2;

/// How many requests each of the process's rings has completed.
pub fn ring_completions() -> Vec<usize> {
    let paths = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let is_ring =
        |path: &_| fs::read_link(path).is_ok_and(|to| to.ends_with("anon_inode:[io_uring]"));
    let completions = |path: std::path::PathBuf| {
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", path.file_name()?.display()));
        info.ok()?.lines().find_map(|line| line.strip_prefix("CqTail:")?.trim().parse().ok())
    };
    paths.filter(is_ring).map(|path| completions(path).unwrap_or(0)).collect()
}

fn exchange_and_check(halfway: impl Fn() + Sync) {
    let halfway = &halfway;
    let pairs: Vec<_> = (0..PAIRS).map(|_| tcp_pair()).collect();
    thread::scope(|scope| {
        for (id, (mut near, far)) in pairs.into_iter().enumerate() {
            scope.spawn(move || std::io::copy(&mut &far, &mut &far).unwrap());
            scope.spawn(move || {
                for round in 0..ROUNDS {
                    if (id, round) == (0, ROUNDS / 2) {
                        halfway();
                    }
                    let (sent, mut echoed) = ([id as u8, round as u8], [0; 2]);
                    near.write_all(&sent).and_then(|()| near.read_exact(&mut echoed)).unwrap();
                    assert_eq!(echoed, sent);
                }
            });
        }
    });
}

/// Makes one system call fail with `errno` on every thread of this process, from now on, behind vstd's back.
fn refuse(call: libc::c_long, errno: i32) {
    if !cfg!(virtual_threads) {
        return refuse_by(libc::syscall, call, errno);
    }
    // SAFETY: that is the function's type.
    refuse_by(
        unsafe {
            std::mem::transmute::<*mut libc::c_void, Syscall>(libc::dlsym(
                libc::RTLD_NEXT,
                c"syscall".as_ptr(),
            ))
        },
        call,
        errno,
    );
}

type Syscall = unsafe extern "C" fn(libc::c_long, ...) -> libc::c_long;

fn refuse_by(syscall: Syscall, call: libc::c_long, errno: i32) {
    let step = |code: u32, skip_if_not, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_not,
        k,
    };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, every_thread) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the call takes no pointer.
    if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } < 0 {
        return eprintln!("there is no seccomp here, as under an emulator, so nothing is refused");
    }
    // SAFETY: the kernel copies the program, which is live.
    unsafe {
        assert_eq!(
            syscall(libc::SYS_prctl, libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64),
            0
        );
        assert_eq!(syscall(libc::SYS_seccomp, mode, every_thread, &program), 0);
    }
}

#[test]
fn the_ring_carries_the_writes() {
    isolated_if_virtual(&[("VSTD_PARALLELISM", "1")], || {
        let has_ring =
            vstd::runtime::info().unwrap().backend == Some(vstd::runtime::Backend::Uring);
        exchange_and_check(|| {});
        if has_ring {
            let completed: usize = ring_completions().iter().sum();
            assert!(
                (WRITES * 3 / 4..WRITES * 5 / 4).contains(&completed),
                "{completed} of {WRITES}"
            );
        } else {
            assert_eq!(ring_completions(), []);
        }
    });
}

#[test]
fn a_ring_that_fails_in_mid_stream_loses_nothing() {
    isolated_if_virtual(&[], || {
        exchange_and_check(|| refuse(libc::SYS_io_uring_enter, libc::EPERM))
    });
}

#[test]
fn no_ring_gets_round_a_filter_that_the_program_has_set() {
    isolated_if_virtual(&[("VSTD_PARALLELISM", "1")], || {
        exchange_and_check(|| {});
        refuse_by(libc::syscall, libc::SYS_acct, libc::EPERM);
        let before: usize = ring_completions().iter().sum();
        exchange_and_check(|| assert!(thread::is_virtual()));
        assert!(ring_completions().iter().sum::<usize>() <= before);
    });
}

#[test]
fn processors_that_are_refused_a_ring_do_without() {
    isolated_if_virtual(&[("VSTD_PARALLELISM", "4")], || {
        refuse(libc::SYS_io_uring_setup, libc::ENOMEM);
        exchange_and_check(|| {});
    });
}

#[test]
fn sockets_work_when_epoll_is_out_of_watches() {
    isolated_if_virtual(&[], || {
        refuse(libc::SYS_epoll_ctl, libc::ENOSPC);
        exchange_and_check(|| {});
    });
}
