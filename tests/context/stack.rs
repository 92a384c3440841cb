//! Stack sizes, overflow and backtraces.

use std::backtrace::Backtrace;
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::{mem, ptr};

use test_support::{Outcome, in_subprocess, isolated, within_deadline};
use vstd::thread::{self, Builder};

use crate::support::{Crowd, change_carrier, on_thread, threads_are_virtual, use_stack};

#[track_caller]
pub fn assert_overflowed(outcome: &Outcome, name: &str) {
    assert_eq!(outcome.status.signal(), Some(libc::SIGABRT), "{outcome:?}");
    let said = |text: &str| outcome.stderr.contains(text);
    assert!(
        said(&format!("thread '{name}' (")) && said(") has overflowed its stack\n"),
        "{outcome:?}"
    );
    assert!(said("fatal runtime error: stack overflow"), "{outcome:?}");
}

/// Returns the signal that killed the child, if any.
pub fn in_forked_child(body: fn()) -> Option<i32> {
    // SAFETY: the child ends without returning.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(60);
            if std::panic::catch_unwind(body).is_err() {
                libc::abort();
            }
            libc::_exit(0);
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        std::process::ExitStatus::from_raw(status).signal()
    }
}

#[test]
fn overflow_in_a_forked_child_is_reported() {
    let outcome = in_subprocess(&[], || {
        let signal = on_thread(|| in_forked_child(|| use_stack(usize::MAX)));
        assert_eq!(signal, Some(libc::SIGABRT));
    });
    outcome.assert_success();
    assert!(outcome.stderr.contains("has overflowed its stack"), "{outcome:?}");
}

#[test]
fn overflow_names_the_thread_and_aborts() {
    for guard in ["auto", "mprotect"] {
        let outcome =
            in_subprocess(&[("VSTD_STACK_GUARD", guard), ("VSTD_MAX_CARRIERS", "200")], || {
                let deep = Builder::new().name("deep".to_owned()).spawn(|| {
                    // Enough others run meanwhile to take away a rotating guard.
                    let _others =
                        threads_are_virtual().then(|| on_thread(|| Crowd::of(9000, Builder::new)));
                    change_carrier();
                    use_stack(usize::MAX);
                });
                deep.unwrap().join().unwrap();
            });
        assert_overflowed(&outcome, "deep");
    }
}

#[test]
fn overflow_on_a_std_thread_is_still_reported() {
    let outcome = in_subprocess(&[], || {
        on_thread(|| ());
        let plain = std::thread::Builder::new().name("plain".to_owned());
        plain.spawn(|| use_stack(usize::MAX)).unwrap().join().unwrap();
    });
    assert_overflowed(&outcome, "plain");
}

#[test]
fn other_faults_reach_the_handler_that_was_there() {
    extern "C" fn leave(_: libc::c_int) {
        // SAFETY: safe in a signal handler.
        unsafe { libc::_exit(42) }
    }
    // SAFETY: the child means to fault, on a page of its own.
    let outcome = in_subprocess(&[], || unsafe {
        libc::signal(libc::SIGSEGV, leave as *const () as usize);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        on_thread(|| {
            libc::mmap(ptr::null_mut(), 1, 0, flags, -1, 0).cast::<u8>().write_volatile(1)
        });
    });
    assert_eq!(outcome.status.code(), Some(42), "{outcome:?}");
}

#[test]
fn a_thread_gets_the_stack_it_asks_for() {
    isolated(&[], || {
        for size in [0usize, 1, 4096, 65_537, 1 << 20, 5_000_000, 64 << 20] {
            let fill = move || use_stack(size.saturating_sub(16 << 10));
            Builder::new().stack_size(size).spawn(fill).unwrap().join().unwrap();
        }
        on_thread(|| use_stack(2_000_000));
        for size in [1 << 60, usize::MAX / 2, usize::MAX - (1 << 20), usize::MAX] {
            let ours = Builder::new().stack_size(size).spawn(|| ()).unwrap_err();
            let stds = std::thread::Builder::new().stack_size(size).spawn(|| ()).unwrap_err();
            assert_eq!(ours.to_string(), stds.to_string());
        }
    });
}

#[test]
fn rust_min_stack_sets_the_default() {
    isolated(&[("RUST_MIN_STACK", "16777216")], || on_thread(|| use_stack(16_000_000)));
}

/// The bottom and length of the caller's stack.
fn own_stack() -> (usize, usize) {
    // SAFETY: the attributes are filled before they are read.
    unsafe {
        let (mut attributes, mut bottom, mut len) = (mem::zeroed(), ptr::null_mut(), 0);
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &mut attributes), 0);
        assert_eq!(libc::pthread_attr_getstack(&attributes, &mut bottom, &mut len), 0);
        libc::pthread_attr_destroy(&mut attributes);
        (bottom.addr(), len)
    }
}

#[test]
fn pthread_getattr_np_gives_the_bounds_of_the_stack() {
    let check = || {
        let (bottom, len) = own_stack();
        let room = (&raw const len).addr() - bottom;
        assert!(room < len && room > 200_000, "{room} of {len}");
        use_stack(room - 8192);
    };
    isolated(&[], || {
        for builder in [Builder::new(), Builder::new().platform()] {
            let also_after_fork = move || {
                check();
                assert_eq!(in_forked_child(check), None);
            };
            builder.stack_size(256 << 10).spawn(also_after_fork).unwrap().join().unwrap();
        }
    });
}

#[test]
fn glibc_s_allocas_suit_the_size_of_the_stack() {
    // SAFETY: that is the function's type. glibc asks it before an `alloca` of over a few pages.
    let allows: extern "C" fn(usize) -> libc::c_int = unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"__libc_alloca_cutoff".as_ptr());
        assert!(!found.is_null());
        mem::transmute(found)
    };
    // A pthread may get a larger stack than it asked for, from glibc's cache.
    let check = move || {
        let most = (1..=1024).take_while(|kib| allows(kib << 10) != 0).count();
        let len = own_stack().1 >> 10;
        // glibc counts the guard too.
        let leeway = if cfg!(target_arch = "aarch64") { 17 } else { 2 };
        assert!(most.abs_diff((len / 4).min(64)) <= leeway, "{most} KiB of a stack of {len}");
    };
    isolated(&[], || {
        for kib in [64, 80, 128, 256, 2048, 64] {
            Builder::new().stack_size(kib << 10).spawn(check).unwrap().join().unwrap();
        }
    });
}

#[test]
fn a_long_variable_can_be_set_on_a_small_stack_that_is_half_full() {
    #[inline(never)]
    fn set(value: &str) {
        let filler = [0u8; 32 << 10];
        black_box(&filler);
        // SAFETY: nothing else reads the environment meanwhile.
        unsafe { std::env::set_var("PADDED", value) };
        black_box(&filler);
    }
    isolated(&[], || {
        for len in (8_000..70_000).step_by(6_000) {
            let small = Builder::new().stack_size(64 << 10);
            small.spawn(move || set(&"v".repeat(len))).unwrap().join().unwrap();
            assert_eq!(std::env::var("PADDED").unwrap().len(), len);
        }
    });
}

#[test]
fn a_backtrace_runs_from_the_caller_to_the_root_of_its_own_thread() {
    #[inline(never)]
    fn outer_frame() -> String {
        black_box(inner_frame())
    }
    #[inline(never)]
    fn inner_frame() -> String {
        change_carrier();
        black_box(Backtrace::force_capture().to_string())
    }
    let trace = within_deadline(|| thread::spawn(outer_frame).join().unwrap());
    let positions = ["inner_frame", "outer_frame"].map(|name| trace.find(name));
    assert!(positions[0].is_some() && positions.is_sorted(), "{trace}");
    let reaches_an_os_thread = trace.contains("thread_start") || trace.contains("os_thread_main");
    assert_eq!(reaches_an_os_thread, !threads_are_virtual(), "{trace}");
}
