//! Measures what vstd's definitions add to the calls that they only pass on.

use std::ffi::{CStr, c_long};
use std::hint::black_box;
use std::time::Instant;
use std::{mem, ptr};

use crate::support::on_thread;

type Function = unsafe extern "C" fn(usize, ...) -> c_long;

/// Nanoseconds for each call of `name`, as libc defines it and as the program does: the best of many rounds.
fn time(name: &CStr, [a, b, c]: [usize; 3]) -> [f64; 2] {
    const CALLS: u32 = 500;
    // SAFETY: each function takes up to three integers or pointers.
    let functions = [libc::RTLD_NEXT, libc::RTLD_DEFAULT].map(|from| unsafe {
        mem::transmute::<*mut libc::c_void, Function>(libc::dlsym(from, name.as_ptr()))
    });
    let mut best = [f64::MAX; 2];
    for _ in 0..1000 {
        let results = [0, 1].map(|index| {
            let start = Instant::now();
            // SAFETY: the caller has passed valid arguments.
            let last = (0..CALLS).fold(0, |_, _| unsafe { black_box(functions[index])(a, b, c) });
            best[index] = best[index].min(start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS));
            last as i32
        });
        assert_eq!(results[0], results[1], "{name:?}");
    }
    best
}

#[test]
#[ignore = "a measurement"]
fn calls_that_are_passed_on() {
    let measure = |kind: &str| {
        let (mut room, mut mutex) = ([0_u64; 128], libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP);
        let (room, mutex) = (ptr::from_mut(&mut room).addr(), ptr::from_mut(&mut mutex).addr());
        let calls = [
            (c"clock_gettime", [libc::CLOCK_MONOTONIC as usize, room, 0]),
            (c"syscall", [libc::SYS_getppid as usize, 0, 0]),
            (c"pthread_mutex_trylock", [mutex, 0, 0]),
            (c"pthread_self", [0; 3]),
            (c"sched_getaffinity", [0, 128, room]),
            (c"fcntl", [2, libc::F_GETFD as usize, 0]),
        ];
        for (name, arguments) in calls {
            let [libc, ours] = time(name, arguments);
            println!("{name:?} on {kind}: {libc:.1} ns in libc, {:+.1} ns", ours - libc);
        }
    };
    test_support::within_deadline(|| {
        on_thread(|| measure("a virtual thread"));
        measure("an OS thread");
    });
}
