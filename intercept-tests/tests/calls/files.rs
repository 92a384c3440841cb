//! Locks on files, and the calls that share the pool.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::net::ToSocketAddrs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, mem, thread};

use intercept_tests::{
    Kind, MOMENT, after_waiting, compile, let_others_park, on_one_carrier, outcome, pattern,
};
use test_support::{eventually, isolated, os_threads};
use vstd::concurrent::{Cancelled, Executor};

const VIRTUAL: [(&str, &str); 2] = [("VSTD_THREADS", "virtual"), ("VSTD_PARALLELISM", "2")];

/// Descriptions of one new file, each of which holds locks of its own.
fn opener() -> impl Fn() -> File + Clone {
    let file = tempfile::tempfile().unwrap();
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    mem::forget(file);
    move || File::options().read(true).write(true).open(&path).unwrap()
}

fn lock_byte(file: &File, command: i32, at: i64) -> Result<usize, i32> {
    let range =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: at, l_len: 1, l_pid: 0 };
    outcome(unsafe { libc::fcntl(file.as_raw_fd(), command, &range) })
}

#[test]
fn a_crowd_takes_a_files_lock_in_turn() {
    static INSIDE: AtomicUsize = AtomicUsize::new(0);
    let locks: [fn(&File); 2] =
        [|file| file.lock().unwrap(), |file| _ = lock_byte(file, libc::F_OFD_SETLKW, 0).unwrap()];
    isolated(&VIRTUAL, || {
        for lock in locks {
            test_support::crowds_need_no_os_threads(|crowd| {
                let open = opener();
                let held = open();
                lock(&held);
                vstd::thread::scope(|scope| {
                    for _ in 0..crowd.size {
                        scope.spawn(|| {
                            let file = open();
                            crowd.arrive();
                            lock(&file);
                            assert_eq!(INSIDE.fetch_add(1, SeqCst), 0);
                            thread::yield_now();
                            INSIDE.fetch_sub(1, SeqCst);
                        });
                    }
                    crowd.measure();
                    drop(held);
                });
            });
        }
    });
}

#[test]
fn a_crowd_waits_for_as_many_files() {
    isolated(&VIRTUAL, || {
        test_support::crowds_need_no_os_threads(|crowd| {
            let files: Vec<_> = (0..crowd.size).map(|_| opener()).collect();
            let held: Vec<_> =
                files.iter().map(|open| open()).inspect(|it| it.lock().unwrap()).collect();
            vstd::thread::scope(|scope| {
                for open in &files {
                    scope.spawn(move || (crowd.arrive(), open().lock_shared().unwrap()));
                }
                crowd.measure();
                drop(held);
            });
        });
    });
}

#[test]
fn a_reader_becomes_the_writer_ahead_of_one_that_waits_for_it() {
    isolated(&VIRTUAL, || {
        let read_lock = |file: &File| {
            let range = libc::flock {
                l_type: libc::F_RDLCK as _,
                l_whence: 0,
                l_start: 0,
                l_len: 1,
                l_pid: 0,
            };
            assert_eq!(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range) }, 0);
        };
        let open = opener();
        let [converting, leaving, waiting] = [(); 3].map(|()| open());
        [&converting, &leaving].into_iter().for_each(read_lock);
        let first = Kind::Virtual.spawn(move || lock_byte(&waiting, libc::F_OFD_SETLKW, 0));
        let second = Kind::Virtual.soon(move || lock_byte(&converting, libc::F_OFD_SETLKW, 0));
        thread::sleep(3 * MOMENT);
        drop(leaving);
        assert_eq!([second, first].map(|it| it.join().unwrap()), [Ok(0); 2]);
    });
}

#[test]
fn a_deadlock_between_processes_is_reported() {
    isolated(&VIRTUAL, || {
        let file = tempfile::tempfile().unwrap();
        lock_byte(&file, libc::F_SETLK, 0).unwrap();
        let (mut is_ready, mut tell) = io::pipe().unwrap();
        let child = unsafe { libc::fork() };
        if child == 0 {
            let _ = (lock_byte(&file, libc::F_SETLK, 1), tell.write(b"x"));
            unsafe { libc::_exit(lock_byte(&file, libc::F_SETLKW, 0).err().unwrap_or(0)) };
        }
        is_ready.read_exact(&mut [0]).unwrap();
        let ours = Kind::Virtual.soon(move || lock_byte(&file, libc::F_SETLKW, 1).err());
        let (ours, mut status) = (ours.join().unwrap(), 0);
        assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
        assert_eq!(ours.unwrap_or(0) + libc::WEXITSTATUS(status), libc::EDEADLK);
    });
}

#[test]
fn a_cancellation_ends_the_wait_for_a_lock() {
    on_one_carrier(|| {
        let (open, executor) = (opener(), Executor::new());
        let (held, tell) = (open(), std::sync::mpsc::channel());
        held.lock().unwrap();
        let wait = |(file, tell): (File, std::sync::mpsc::Sender<_>)| {
            executor.submit(move || {
                tell.send(file.lock().map_err(|it| Cancelled::caused(&it))).unwrap()
            })
        };
        let tasks = [(); 3].map(|()| wait((open(), tell.0.clone())));
        let_others_park();
        for task in &tasks[..2] {
            task.cancel();
            assert_eq!(tell.1.recv().unwrap(), Err(true));
        }
        Kind::Virtual.soon(move || drop(held));
        assert_eq!(after_waiting(|| tell.1.recv().unwrap()), Ok(()));
    });
}

/// Runs `body` with the disk and the resolver of slow.c.
fn with_slow_calls(body: fn()) {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("slow.so");
    compile("calls/slow.c", &[], &library);
    isolated(&[VIRTUAL[0], VIRTUAL[1], ("LD_PRELOAD", library.to_str().unwrap())], body);
}

fn counter(name: &std::ffi::CStr) -> &'static AtomicUsize {
    unsafe { &*libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).cast() }
}

#[test]
fn lookups_and_syncs_share_a_bounded_pool() {
    with_slow_calls(|| {
        let file = tempfile::tempfile().unwrap();
        let call = |index: usize| match index % 2 {
            0 => file.sync_all().unwrap(),
            _ => assert!("localhost:1".to_socket_addrs().unwrap().all(|it| it.ip().is_loopback())),
        };
        vstd::thread::scope(|scope| {
            (0..2000).for_each(|index| _ = scope.spawn(move || call(index)))
        });
        assert_eq!(counter(c"calls").load(SeqCst), 2000);
        let most = counter(c"most_at_once").load(SeqCst);
        assert!((8..=64).contains(&most), "{most} at once");
    });
}

#[test]
fn the_pool_grows_when_its_calls_wait_for_one_that_is_queued() {
    with_slow_calls(|| {
        let file = tempfile::tempfile().unwrap();
        counter(c"quorum").store(150, SeqCst);
        vstd::thread::scope(|scope| {
            (0..150).for_each(|_| _ = scope.spawn(|| file.sync_all().unwrap()))
        });
        assert_eq!(counter(c"most_at_once").load(SeqCst), 150);
    });
}

#[test]
#[cfg(feature = "all-threads")]
fn pthread_cancel_ends_a_call_in_the_pool() {
    extern "C-unwind" fn sync(_: *mut libc::c_void) -> *mut libc::c_void {
        unsafe extern "C-unwind" {
            fn syncfs(fd: i32) -> i32;
        }
        unsafe { syncfs(0) };
        std::ptr::null_mut()
    }
    with_slow_calls(|| unsafe {
        for round in 1..=3 {
            let (mut thread, mut result) = (0, std::ptr::null_mut());
            let routine = mem::transmute::<*const (), extern "C" fn(_) -> _>(sync as _);
            libc::pthread_create(&mut thread, std::ptr::null(), routine, result);
            eventually("it is in the call", || counter(c"calls").load(SeqCst) == round);
            assert_eq!(
                [libc::pthread_cancel(thread), libc::pthread_join(thread, &mut result)],
                [0, 0]
            );
            assert_eq!(result.addr(), usize::MAX);
        }
    });
}

#[test]
fn only_reads_that_miss_the_cache_wait_for_the_pool() {
    with_slow_calls(|| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&pattern(1 << 16)).and_then(|()| file.rewind()).unwrap();
        let read = |at: usize| {
            let mut bytes = [0; 100];
            file.read_exact_at(&mut bytes, at as u64).unwrap();
            assert_eq!(bytes, pattern(at + 100)[at..]);
        };
        let cold = 1 << 15;
        counter(c"cold_from").store(cold, SeqCst);
        vstd::thread::scope(|scope| {
            let readers: Vec<_> =
                (0..2000).map(|index| scope.spawn(move || read(cold + index))).collect();
            eventually("the pool is in use", || os_threads() > 20);
            scope.spawn(|| (0..1000).for_each(read)).join().unwrap();
            assert!(!readers.iter().all(|it| it.is_finished()), "reads from the cache were queued");
        });
        let most = counter(c"most_at_once").load(SeqCst);
        assert!(most <= 64 + 16, "{most} at once");
        assert_eq!(file.stream_position().unwrap(), 0);
    });
}
