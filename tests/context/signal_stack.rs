//! An alternate signal stack belongs to the thread that set it.

use std::cell::Cell;
use std::ffi::c_int;
use std::hint::black_box;
use std::time::Duration;
use std::{env, io, mem, ptr};

use test_support::{in_subprocess, isolated};
use vstd::thread::{self, Builder};

use crate::stack::assert_overflowed;
use crate::support::{Crowd, change_carrier, on_thread, use_stack};

/// So that threads are sure to meet on a carrier.
const ONE_PROCESSOR: (&str, &str) = ("VSTD_PARALLELISM", "1");
const SIZE: usize = 128 << 10;

/// The start, flags and size.
#[derive(Clone, Copy, Debug, PartialEq)]
struct SignalStack(usize, c_int, usize);

impl SignalStack {
    const NONE: Self = Self(0, libc::SS_DISABLE, 0);

    /// The memory is never freed.
    fn new() -> Self {
        Self(vec![0u8; SIZE].leak().as_mut_ptr() as usize, 0, SIZE)
    }

    fn exchange(new: Option<Self>) -> Result<Self, c_int> {
        let new = new.map(|it| libc::stack_t { ss_sp: it.0 as _, ss_flags: it.1, ss_size: it.2 });
        let mut old = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: -1, ss_size: 0 };
        // SAFETY: a stack's memory outlives the thread.
        match unsafe {
            libc::sigaltstack(new.as_ref().map_or(ptr::null(), ptr::from_ref), &mut old)
        } {
            0 => Ok(Self(old.ss_sp as usize, old.ss_flags, old.ss_size)),
            _ => Err(io::Error::last_os_error().raw_os_error().unwrap()),
        }
    }

    fn current() -> Self {
        Self::exchange(None).unwrap()
    }

    fn install(self) -> Self {
        Self::exchange(Some(self)).unwrap()
    }

    /// Raises a signal, and tells whether its handler ran on this stack.
    fn takes_a_signal(self) -> bool {
        thread_local!(static HANDLED_AT: Cell<usize> = const { Cell::new(0) });
        extern "C" fn note(signal: c_int) {
            HANDLED_AT.set(ptr::from_ref(black_box(&signal)).addr());
        }
        raise_with(note);
        assert_ne!(HANDLED_AT.get(), 0);
        (self.0..self.0 + self.2).contains(&HANDLED_AT.take())
    }
}

fn raise_with(handler: extern "C" fn(c_int)) {
    // SAFETY: the action is valid, and the handler interrupts only `raise`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_ONSTACK);
        assert_eq!(libc::sigaction(libc::SIGUSR1, &action, ptr::null_mut()), 0);
        assert_eq!(libc::raise(libc::SIGUSR1), 0);
    }
}

#[test]
fn a_signal_stack_follows_its_thread_and_no_other() {
    let keep_one = || {
        let own = SignalStack::new();
        own.install();
        for wait in [thread::yield_now, || thread::sleep(Duration::from_millis(1)), change_carrier]
        {
            wait();
            assert!(own.takes_a_signal());
            assert_eq!(SignalStack::current(), own);
            on_thread(|| assert!(SignalStack::current() != own && !own.takes_a_signal()));
        }
    };
    isolated(&[ONE_PROCESSOR], || {
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(keep_one))));
    });
}

#[test]
fn a_virtual_thread_starts_without_a_signal_stack() {
    isolated(&[ONE_PROCESSOR], || {
        for _ in 0..20 {
            on_thread(|| {
                let first = SignalStack::new().install();
                // std gives its own threads one.
                assert!(first == SignalStack::NONE || !thread::is_virtual(), "{first:?}");
            });
        }
    });
}

#[test]
fn no_signal_writes_to_the_signal_stack_of_a_joined_thread() {
    isolated(&[ONE_PROCESSOR], || {
        let _parked = Crowd::of(1, Builder::new);
        for _ in 0..20 {
            let stack = SignalStack::new();
            thread::spawn(move || stack.install()).join().unwrap();
            // SAFETY: no preconditions. glibc signals every OS thread, on its alternate stack.
            assert_eq!(unsafe { libc::setuid(libc::getuid()) }, 0);
            assert!(!on_thread(|| stack.takes_a_signal()));
            // SAFETY: the memory is still allocated.
            let memory = unsafe { std::slice::from_raw_parts(stack.0 as *const u8, SIZE) };
            assert!(memory == [0; SIZE]);
        }
    });
}

#[test]
fn a_saved_signal_stack_can_be_restored_on_another_carrier() {
    isolated(&[ONE_PROCESSOR], || {
        on_thread(|| {
            let (outer, inner) = (SignalStack::new(), SignalStack::new());
            let first = outer.install();
            assert_eq!(inner.install(), outer);
            change_carrier();
            assert_eq!(outer.install(), inner);
            assert!(outer.takes_a_signal());
            change_carrier();
            assert_eq!(first.install(), outer);
            assert_eq!(SignalStack::current(), first);
            assert!(!outer.takes_a_signal() && !inner.takes_a_signal());
        });
    });
}

#[test]
fn sigaltstack_refuses_what_the_kernel_does() {
    extern "C" fn replace_while_in_use(_: c_int) {
        assert_eq!(SignalStack::current().1, libc::SS_ONSTACK);
        assert_eq!(SignalStack::exchange(Some(SignalStack::NONE)), Err(libc::EPERM));
    }
    isolated(&[], || {
        on_thread(|| {
            let own = SignalStack::new();
            own.install();
            assert_eq!(SignalStack::exchange(Some(SignalStack(own.0, 0, 1))), Err(libc::ENOMEM));
            assert_eq!(SignalStack::exchange(Some(SignalStack(own.0, 8, SIZE))), Err(libc::EINVAL));
            raise_with(replace_while_in_use);
            change_carrier();
            assert!(own.takes_a_signal());
            assert_eq!(SignalStack::current(), own);
        });
    });
}

#[test]
fn overflow_is_reported_whatever_other_threads_did_with_their_signal_stacks() {
    for ending in ["keep", "restore", "disable"] {
        let vars = [ONE_PROCESSOR, ("VSTD_MAX_CARRIERS", "1"), ("ENDING", ending)];
        let outcome = in_subprocess(&vars, || {
            on_thread(|| {
                let first = SignalStack::new().install();
                thread::yield_now();
                match env::var("ENDING").unwrap().as_str() {
                    "restore" => first.install(),
                    "disable" => SignalStack::NONE.install(),
                    _ => first,
                }
            });
            let deep = Builder::new().name("deep".to_owned());
            deep.spawn(|| use_stack(usize::MAX)).unwrap().join().unwrap();
        });
        assert_overflowed(&outcome, "deep");
    }
}
