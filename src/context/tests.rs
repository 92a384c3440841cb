use std::cell::Cell;
use std::thread;

use super::coroutine::{Context, suspend};
use super::error::StartError;
use super::host::Host;
use super::stack::geometry::top_len;
use super::stack::guard::mode::GuardMode;
use super::stack::pool::{reserve, stack_bytes};
use super::stack::size_class::Class;
use super::stack::trim::trim;
use super::start::start;
use crate::sys::mapping::page_size;

thread_local!(static LOCAL: Cell<usize> = const { Cell::new(7) });

/// Keeps a running total of its messages in a thread-local, and ends at a zero.
extern "C" fn adder(_: *const (), mut message: usize) {
    while message != 0 {
        LOCAL.set(LOCAL.get() + *Box::new(message));
        // SAFETY: this is a virtual thread.
        message = unsafe { suspend(LOCAL.get()) };
    }
}

#[inline(never)]
fn step(host: &Host, context: &mut Context, message: usize) -> Option<usize> {
    // SAFETY: the context is mounted only here, and the tests resume no finished one.
    unsafe {
        host.mount(context);
        let answer = host.resume(context, message);
        host.unmount();
        answer
    }
}

/// Runs `body` in a process of its own for each kind of guard.
fn with_each_guard(body: fn(&Host)) {
    for mode in ["auto", "mprotect"] {
        test_support::isolated(&[("GUARD", mode)], || {
            let rotates = std::env::var("GUARD").unwrap() == "mprotect";
            match start(if rotates { GuardMode::Mprotect } else { GuardMode::Auto }, || None) {
                Err(StartError::Unsupported(why)) if why.starts_with("glibc 2.28 ") => return,
                outcome => outcome.unwrap(),
            };
            body(&Host::new(Default::default()));
        });
    }
}

fn adders(host: &Host, count: usize) -> Vec<Context> {
    (0..count).map(|_| host.bind(reserve(1).unwrap(), adder, std::ptr::null())).collect()
}

#[test]
fn thread_locals_follow_a_context_between_hosts_and_start_fresh() {
    with_each_guard(|host| {
        for _wave in 0..2 {
            let mut contexts = adders(host, 9000);
            for (index, context) in contexts.iter_mut().enumerate() {
                assert_eq!(step(host, context, index + 1), Some(index + 8));
            }
            let elsewhere = || {
                let host = Host::new(Default::default());
                for (index, context) in contexts.iter_mut().enumerate() {
                    assert_eq!(step(&host, context, 1), Some(index + 9));
                }
            };
            thread::scope(|scope| scope.spawn(elsewhere).join().unwrap());
            for mut context in contexts {
                assert_eq!(step(host, &mut context, 0), None);
                host.recycle(context);
            }
        }
        assert_eq!(LOCAL.get(), 7);
    });
}

#[test]
fn trimming_releases_only_idle_slots() {
    with_each_guard(|host| {
        for _wave in 0..2 {
            let mut contexts = adders(host, 2000);
            let mut survivor = contexts.swap_remove(1000);
            step(host, &mut survivor, 1);
            for mut context in contexts {
                step(host, &mut context, 0);
                host.recycle(context);
            }
            host.release_cache();
            let before = stack_bytes();
            assert!(trim());
            assert_eq!(stack_bytes(), before, "slots get one period of grace");
            test_support::eventually("all is trimmed", || !trim());
            assert!(stack_bytes() <= 2 * top_len());
            assert_eq!(step(host, &mut survivor, 1), Some(9));
        }
    });
}

#[test]
fn a_class_holds_its_size() {
    with_each_guard(|_| {
        let room = |size| Some(Class::holding(size)?.stride() - page_size() - top_len());
        let pages = |count: usize| count * page_size();
        assert_eq!([0, 1, 65536, 2 << 20].map(room), [65536, 65536, 65536, 2 << 20].map(Some));
        assert!((600..616).all(|count| room(pages(count) - 1) == Some(pages(count))));
        assert_eq!([616, 600].map(pages).map(room), [1024, 600].map(pages).map(Some));
        assert_eq!(room(usize::MAX), None);
    });
}
