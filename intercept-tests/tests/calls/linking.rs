//! Shared libraries find the replacements, and C's own conventions still work.

use std::ffi::{CString, c_char, c_int};
use std::os::fd::AsRawFd;
use std::{mem, ptr};

use intercept_tests::{Kind, on_both_kinds};

use crate::sockets::unix_pair;

type Function = unsafe extern "C" fn(c_int, usize) -> c_int;

fn from_c(name: &str) -> Function {
    let flags = ["-O2", "-D_FORTIFY_SOURCE=2", "-fexceptions"];
    unsafe { mem::transmute(intercept_tests::from_c("calls/library.c", &flags, name)) }
}

#[test]
fn every_replacement_is_exported() {
    let module_of = |address: *const c_char| unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        assert_ne!(libc::dladdr(address.cast(), &mut info), 0);
        info.dli_fbase
    };
    let sources = [
        include_str!("../../../src/intercept/exports.rs"),
        include_str!("../../../src/intercept/locks/exports.rs"),
    ];
    let lists =
        sources.map(|it| it.split("\nreplace! {").nth(1).unwrap().split("\n}").next().unwrap());
    let names = lists.iter().flat_map(|list| list.lines());
    let names = names.filter_map(|line| line.strip_prefix("    fn ")?.split('(').next());
    let names: Vec<_> = names.chain(["syscall", "vfork", "fcntl", "fcntl64"]).collect();
    assert!(names.len() > 90, "{names:?}");
    for name in names {
        let found = unsafe { libc::dlsym(ptr::null_mut(), CString::new(name).unwrap().as_ptr()) };
        assert_eq!(module_of(found.cast()), module_of(sources[0].as_ptr().cast()), "{name}");
    }
}

#[test]
fn fortified_calls_unmount() {
    on_both_kinds(|kind| {
        let (function, (near, far)) = (from_c("read_in_every_way"), unix_pair());
        kind.spawn(move || {
            for _ in 0..5 {
                std::thread::sleep(intercept_tests::MOMENT);
                far.send(b"x").unwrap();
            }
        });
        assert_eq!(unsafe { function(near.as_raw_fd(), 1) }, 7);
    });
}

#[test]
fn fortified_calls_still_catch_an_overflow() {
    let outcome = test_support::in_subprocess(&[], || {
        let (function, (near, _far)) = (from_c("read_in_every_way"), unix_pair());
        Kind::Virtual.spawn(move || unsafe { function(near.as_raw_fd(), 100) }).join().unwrap();
    });
    assert!(outcome.stderr.contains("buffer overflow detected"), "{outcome:?}");
}

#[test]
fn a_pthread_can_be_cancelled_in_a_replaced_call() {
    on_both_kinds(|_| {
        let (function, (near, _far)) = (from_c("cancel_a_caller"), unix_pair());
        for (call, name) in ["read", "write", "close", "recv", "poll", "sleep"].iter().enumerate() {
            assert_eq!(unsafe { function(near.as_raw_fd(), call) }, 1, "{name}");
        }
    });
}

#[test]
fn a_thread_unmounts_again_after_jumping_out_of_a_handler() {
    on_both_kinds(|kind| {
        let (function, (near, far)) = (from_c("read_after_a_jump"), unix_pair());
        kind.soon(move || far.send(b"x").unwrap());
        assert_eq!(unsafe { function(near.as_raw_fd(), 1) }, 1);
    });
}

#[test]
fn the_child_of_vfork_makes_plain_calls_and_its_parent_unmounts_again() {
    on_both_kinds(|kind| {
        let (function, (near, far)) = (from_c("report_from_a_vfork_child"), unix_pair());
        let neighbour = kind.spawn(std::process::id);
        assert_eq!(unsafe { function(near.as_raw_fd(), 1) }, 7);
        assert_eq!(neighbour.join().unwrap(), std::process::id());
        kind.soon(move || far.send(b"x").unwrap());
        assert_eq!(crate::sockets::recv(&near, 1, 0).unwrap(), b"x");
    });
}
