use std::hint::black_box;
use std::time::Duration;

use test_support::{eventually, isolated};
use vstd::sync::{Condvar, Mutex, mpsc};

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
        assert_true_in_a_child(|| {
            let waiter = start_waiter();
            NOTIFIED.notify_one();
            waiter.join().is_ok()
        });
    });
}

/// glibc gives the stacks of the threads that stayed behind to the child's own.
#[test]
fn a_forked_child_does_not_wake_a_receiver_on_a_stack_that_has_been_reused() {
    const THREADS: usize = 4;

    /// Every stack is filled before the first message is sent.
    fn sends_without_touching_a_stack(sender: &mpsc::Sender<()>, all: &std::sync::Barrier) -> bool {
        let mut canary = [0_u8; 64 << 10];
        black_box(&mut canary);
        all.wait();
        sender.send(()).unwrap();
        all.wait();
        black_box(&canary).iter().all(|&byte| byte == 0)
    }

    let receivers: [fn(mpsc::Receiver<()>); 2] =
        [|receiver| _ = receiver.recv(), |receiver| vstd::select! { recv(receiver) -> _ => () }];
    isolated(&[], || {
        for receive in receivers {
            let ((sender, receiver), (tell, told)) = (mpsc::channel(), std::sync::mpsc::channel());
            let waiter = std::thread::spawn(move || {
                tell.send(test_support::os_thread_id()).unwrap();
                let mut padding = [0_u8; 16 << 10];
                black_box(&mut padding);
                receive(receiver);
            });
            let stat = format!("/proc/self/task/{}/stat", told.recv().unwrap());
            eventually("it waits", || std::fs::read_to_string(&stat).unwrap().contains(") S "));
            assert_true_in_a_child(|| {
                let all = std::sync::Barrier::new(THREADS);
                let check = || sends_without_touching_a_stack(&sender, &all);
                std::thread::scope(|scope| {
                    [check; THREADS].map(|it| scope.spawn(it)).map(|it| it.join().unwrap())
                }) == [true; THREADS]
            });
            drop(sender);
            waiter.join().unwrap();
        }
    });
}

fn assert_true_in_a_child(body: impl FnOnce() -> bool) {
    // SAFETY: glibc lets a child allocate and start threads, and this one ends in `_exit`.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit((!body()).into());
        }
        let mut status = -1;
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}
