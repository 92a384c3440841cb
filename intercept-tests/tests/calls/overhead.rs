//! What the replacements add to calls that they leave to libc.

use std::ffi::CStr;
use std::fs::File;
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::time::Instant;
use std::{mem, ptr};

use intercept_tests::Kind;

use crate::sockets::unix_pair;

/// Each of these ignores the arguments that it has no use for.
type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> isize;

/// The nanoseconds for a call through libc and through the replacement: the best of many short
/// rounds, taken in turns, which leaves out whatever else the machine does.
fn compare(name: &CStr, [a, b, c, d]: [usize; 4]) -> [f64; 2] {
    const CALLS: u32 = 200;
    let functions = [libc::RTLD_NEXT, libc::RTLD_DEFAULT].map(|scope| unsafe {
        mem::transmute::<*mut libc::c_void, Function>(libc::dlsym(scope, name.as_ptr()))
    });
    assert!(!ptr::fn_addr_eq(functions[0], functions[1]));
    let mut best = [f64::MAX; 2];
    for _ in 0..3000 {
        for (function, best) in functions.iter().zip(&mut best) {
            let start = Instant::now();
            for _ in 0..CALLS {
                unsafe { black_box(function)(a, b, c, d) };
            }
            *best = best.min(start.elapsed().as_nanos() as f64 / f64::from(CALLS));
        }
    }
    best
}

#[test]
#[ignore = "a measurement"]
fn time_beside_libc() {
    // The runtime has started, as it would have in a real program.
    Kind::Virtual.spawn(|| ()).join().unwrap();
    let measure = |kind: Kind| {
        let ((socket, _far), file) = (unix_pair(), File::open("/dev/zero").unwrap());
        let mut word = 0_u64;
        let (socket, file, word) = (
            socket.as_raw_fd() as usize,
            file.as_raw_fd() as usize,
            (&raw mut word).expose_provenance(),
        );
        let futex = |operation| {
            [libc::SYS_futex as usize, word, (operation | libc::FUTEX_PRIVATE_FLAG) as usize, 1]
        };
        let calls = [
            ("read of a file", c"read", [file, word, 8, 0]),
            ("recv", c"recv", [socket, word, 1, libc::MSG_DONTWAIT as usize]),
            ("poll", c"poll", [0; 4]),
            ("close", c"close", [9999, 0, 0, 0]),
            ("futex wake", c"syscall", futex(libc::FUTEX_WAKE)),
            ("getppid by number", c"syscall", [libc::SYS_getppid as usize, 0, 0, 0]),
        ];
        for (what, name, arguments) in calls {
            let [plain, replaced] = compare(name, arguments);
            eprintln!("{kind:?} thread, {what}: {plain:.1} ns, {:+.1} ns", replaced - plain);
        }
    };
    for kind in [Kind::Platform, Kind::Virtual] {
        kind.spawn(move || measure(kind)).join().unwrap();
    }
}
