//! Cancellation under `panic = "abort"`. Cargo ignores that setting for tests, so this is a program,
//! which `.ci/steps/cancel_without_unwinding` builds and runs.

use std::time::{Duration, Instant};

use test_support::within_deadline;
use vstd::concurrent::{self, Cancelled, Executor};
use vstd::net::UdpSocket;
use vstd::sync::{Condvar, Mutex, mpsc};
use vstd::thread;

const BRIEF: Duration = Duration::from_millis(20);

/// Cancels a task that blocks in `call`, which must then return.
fn cancelled_in<T: Send + 'static>(call: fn() -> T) -> T {
    let (executor, (start, started)) = (Executor::new(), mpsc::channel::<()>());
    let task = executor.submit(move || {
        drop(start);
        call()
    });
    started.recv().unwrap_err();
    thread::sleep(BRIEF);
    task.cancel();
    task.join().unwrap()
}

fn main() {
    if cfg!(panic = "unwind") {
        panic!("build this with `panic = \"abort\"`");
    }
    within_deadline(|| {
        assert_eq!(cancelled_in(|| concurrent::sleep(Duration::MAX)), Err(Cancelled));

        let receive = || UdpSocket::bind("127.0.0.1:0").unwrap().recv(&mut [0]);
        assert!(Cancelled::caused(&cancelled_in(receive).unwrap_err()));

        assert!(cancelled_in(|| {
            let (_sender, receiver) = mpsc::channel::<()>();
            receiver.recv().is_err()
        }));

        cancelled_in(|| {
            while !concurrent::is_cancelled() {
                thread::park();
            }
        });

        cancelled_in(|| {
            let (mutex, condvar) = (Mutex::new(()), Condvar::new());
            let guard = condvar.wait_while(mutex.lock().unwrap(), |()| !concurrent::is_cancelled());
            assert!(guard.is_ok() && mutex.try_lock().is_err());
        });

        assert!(cancelled_in(|| {
            concurrent::sleep(Duration::MAX).unwrap_err();
            let start = Instant::now();
            thread::sleep(BRIEF);
            thread::spawn(|| thread::sleep(BRIEF)).join().unwrap();
            start.elapsed() >= 2 * BRIEF
        }));
    });
}
