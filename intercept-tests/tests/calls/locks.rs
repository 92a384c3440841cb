//! pthread's locks give what glibc's do, between threads of either kind.

use std::ffi::{c_int, c_long};
use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use intercept_tests::{Kind, ONE_CARRIER, from_c};
use test_support::isolated;

type Body = extern "C" fn(c_int) -> c_long;
type Case = extern "C" fn(extern "C" fn(c_int, Body) -> c_long) -> c_long;

/// Each thread is a platform thread if its index is a multiple of this, plus one.
static PLATFORM_EVERY: AtomicUsize = AtomicUsize::new(0);

extern "C" fn together(count: c_int, body: Body) -> c_long {
    let start = |index: c_int| {
        let is_platform = (index as usize + 1).is_multiple_of(PLATFORM_EVERY.load(Relaxed));
        if is_platform { Kind::Platform } else { Kind::Virtual }.spawn(move || body(index))
    };
    let threads: Vec<_> = (0..count).map(start).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
}

/// On OS threads, on one carrier, and on both kinds with one carrier and with four.
fn check(name: &str) {
    let parallel = [("VSTD_THREADS", "virtual"), ("VSTD_PARALLELISM", "4")];
    for (settings, every) in
        [(&ONE_CARRIER[..], "1"), (&ONE_CARRIER, "0"), (&ONE_CARRIER, "2"), (&parallel, "3")]
    {
        isolated(&[settings, &[("PLATFORM_EVERY", every)]].concat(), || {
            PLATFORM_EVERY
                .store(std::env::var("PLATFORM_EVERY").unwrap().parse().unwrap(), Relaxed);
            let case: Case = unsafe { mem::transmute(from_c("calls/locks.c", &["-O1"], name)) };
            assert_eq!(
                case(together),
                0,
                "the line of locks.c, with every {PLATFORM_EVERY:?} on an OS thread"
            );
        });
    }
}

macro_rules! cases {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

cases! {
    mutexes_exclude a_broadcast_reaches_all no_signal_is_lost writers_are_alone
    a_barrier_has_one_leader a_semaphore_counts waits_time_out_and_report_misuse
    a_handler_can_post another_process_can_post
}
