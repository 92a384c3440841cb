use std::time::Duration;

use test_support::{eventually, isolated};
use vstd::sync::{Condvar, Mutex};

/// The parent's waiter is not in the child, where it must not swallow a notification.
#[test]
fn a_forked_child_forgets_the_parents_waiters() {
    static WAITERS: Mutex<u32> = Mutex::new(0);
    static NOTIFIED: Condvar = Condvar::new();

    fn start_waiter() -> std::thread::JoinHandle<()> {
        let before = *WAITERS.lock().unwrap();
        let waiter = std::thread::spawn(|| {
            let mut waiters = WAITERS.lock().unwrap();
            *waiters += 1;
            drop(NOTIFIED.wait(waiters));
        });
        eventually("it waits", || *WAITERS.lock().unwrap() > before);
        std::thread::sleep(Duration::from_millis(20));
        waiter
    }

    isolated(&[], || {
        start_waiter();
        // SAFETY: glibc lets a child allocate and start threads, and this one ends in `_exit`.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(60);
                let waiter = start_waiter();
                NOTIFIED.notify_one();
                libc::_exit(waiter.join().is_err().into());
            }
            let mut status = -1;
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
    });
}
