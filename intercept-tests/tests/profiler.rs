//! A sampling profiler unwinds from a signal handler, at any instruction of any thread.

use std::hint::black_box;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

use vstd::net::{TcpListener, TcpStream};
use vstd::thread;

const CONNECTIONS: usize = 200;
const SAMPLES_A_SECOND: i32 = 4000;
const DURATION: Duration = Duration::from_secs(2);

#[inline(never)]
fn handle_echo_client(mut client: TcpStream) {
    let mut buffer = [0; 256];
    while let count @ 1.. = client.read(&mut buffer).unwrap() {
        client.write_all(&buffer[..count]).unwrap();
    }
}

/// Calls `work` at least once, and then until `end`.
fn repeat(end: Instant, mut work: impl FnMut()) {
    work();
    while Instant::now() < end {
        work();
    }
}

fn run_a_busy_server() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, end) = (listener.local_addr().unwrap(), Instant::now() + DURATION);
    thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            let mut stream = TcpStream::connect(address).unwrap();
            let (client, _) = listener.accept().unwrap();
            scope.spawn(|| handle_echo_client(client));
            scope.spawn(move || {
                repeat(end, || {
                    let mut reply = [0; 4];
                    stream.write_all(b"ping").unwrap();
                    stream.read_exact(&mut reply).unwrap();
                    assert_eq!(&reply, b"ping");
                });
            });
        }
        // These spend much of their time in the switch itself.
        for _ in 0..20 {
            scope.spawn(move || repeat(end, || (0..100).for_each(|_| thread::yield_now())));
            scope.spawn(move || {
                repeat(end, || assert_eq!(thread::spawn(|| black_box(7)).join().unwrap(), 7));
            });
        }
    });
}

#[test]
fn pprof_profiles_a_busy_server() {
    test_support::isolated(&[("VSTD_THREADS", "virtual")], || {
        // As pprof advises on std too: the unwinder cannot be entered from inside these.
        let profiler = pprof::ProfilerGuardBuilder::default()
            .frequency(SAMPLES_A_SECOND)
            .blocklist(&["libc", "libgcc", "pthread", "vdso"])
            .build()
            .unwrap();
        run_a_busy_server();
        let report = profiler.report().build().unwrap();
        let names_the_handler = |stack: &pprof::Frames| {
            stack.frames.iter().flatten().any(|it| it.name().contains("handle_echo_client"))
        };
        assert!(report.data.keys().any(names_the_handler), "{report:?}");
    });
}
