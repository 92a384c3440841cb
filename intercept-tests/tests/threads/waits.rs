//! Two thousand of std's threads in each common wait.

use std::process::{Command, Stdio};
use std::{io, mem, thread};

use test_support::{crowds_need_no_os_threads, isolated};

use crate::VIRTUAL;

/// A C object that threads share.
struct Shared<T>(*mut T);

unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    fn zeroed() -> Self {
        Self(Box::into_raw(Box::new(unsafe { mem::zeroed() })))
    }

    fn get(&self) -> *mut T {
        self.0
    }
}

/// `prepare` is told the size of the crowd, and what it returns is given to the other two.
fn crowd<T: Sync>(
    prepare: impl Fn(usize) -> T,
    wait: impl Fn(&T) + Sync,
    release: impl Fn(&T, usize),
) {
    isolated(&VIRTUAL, || {
        assert!(thread::spawn(vstd::thread::is_virtual).join().unwrap());
        crowds_need_no_os_threads(|crowd| {
            let object = prepare(crowd.size);
            thread::scope(|scope| {
                (0..crowd.size).for_each(|_| _ = scope.spawn(|| (crowd.arrive(), wait(&object))));
                crowd.measure();
                release(&object, crowd.size);
            });
        });
    });
}

fn made<T>(initialise: impl FnOnce(*mut T) -> i32) -> Shared<T> {
    let object = Shared::zeroed();
    assert_eq!(initialise(object.get()), 0);
    object
}

#[test]
fn mutex() {
    use libc::{pthread_mutex_lock as lock, pthread_mutex_unlock as unlock};
    unsafe {
        let wait = |it: &Shared<_>| assert_eq!([lock(it.get()), unlock(it.get())], [0, 0]);
        crowd(|_| made(|it| lock(it)), wait, |it, _| _ = unlock(it.get()));
    }
}

#[test]
fn condition_variable() {
    type State = (Shared<libc::pthread_mutex_t>, Shared<libc::pthread_cond_t>, Shared<bool>);
    let wait = |(mutex, condvar, is_open): &State| unsafe {
        libc::pthread_mutex_lock(mutex.get());
        while !is_open.get().read() {
            libc::pthread_cond_wait(condvar.get(), mutex.get());
        }
        libc::pthread_mutex_unlock(mutex.get());
    };
    let release = |(mutex, condvar, is_open): &State, _| unsafe {
        libc::pthread_mutex_lock(mutex.get());
        is_open.get().write(true);
        libc::pthread_mutex_unlock(mutex.get());
        libc::pthread_cond_broadcast(condvar.get());
    };
    crowd(|_| (Shared::zeroed(), Shared::zeroed(), Shared::zeroed()), wait, release);
}

#[test]
fn rwlock() {
    use libc::{
        pthread_rwlock_rdlock as read, pthread_rwlock_unlock as unlock,
        pthread_rwlock_wrlock as write,
    };
    unsafe {
        let wait = |it: &Shared<_>| {
            let lock = if libc::gettid() % 3 == 0 { write } else { read };
            assert_eq!([lock(it.get()), unlock(it.get())], [0, 0]);
        };
        crowd(|_| made(|it| write(it)), wait, |it, _| _ = unlock(it.get()));
    }
}

#[test]
fn barrier() {
    unsafe {
        let prepare =
            |size| made(|it| libc::pthread_barrier_init(it, std::ptr::null(), size as u32 + 1));
        let wait = |it: &Shared<_>| assert!(libc::pthread_barrier_wait(it.get()) <= 0);
        crowd(prepare, wait, |it, _| wait(it));
    }
}

#[test]
fn semaphore() {
    unsafe {
        let release = |it: &Shared<_>, size| (0..size).for_each(|_| _ = libc::sem_post(it.get()));
        crowd(
            |_| made(|it| libc::sem_init(it, 0, 0)),
            |it| assert_eq!(libc::sem_wait(it.get()), 0),
            release,
        );
    }
}

#[test]
fn join() {
    let wait = |gate: &std::sync::Arc<std::sync::OnceLock<u8>>| {
        let gate = gate.clone();
        assert_eq!(thread::spawn(move || *gate.wait()).join().unwrap(), 7);
    };
    crowd(|_| Default::default(), wait, |gate, _| gate.set(7).unwrap());
}

#[test]
fn child() {
    let prepare = |size| {
        let (input, feed) = io::pipe().unwrap();
        let start = |_| {
            Command::new("cat")
                .stdin(input.try_clone().unwrap())
                .stdout(Stdio::null())
                .spawn()
                .unwrap()
        };
        std::sync::Mutex::new(((0..size).map(start).collect::<Vec<_>>(), Some(feed)))
    };
    let wait = |children: &std::sync::Mutex<(Vec<std::process::Child>, _)>| {
        let mut child = children.lock().unwrap().0.pop().unwrap();
        assert!(child.wait().unwrap().success());
    };
    crowd(prepare, wait, |children, _| children.lock().unwrap().1 = None);
}
