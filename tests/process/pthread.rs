//! pthread keys, and the mutexes that record their owner.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;
use std::{env, fs, mem, ptr};

use test_support::{in_subprocess, is_emulated, isolated, within_deadline};
use vstd::os::fd::AsRawFd;
use vstd::os::unix::thread::JoinHandleExt;
use vstd::thread::{self, Builder};

use crate::support::{change_carrier, on_thread};

type Configure = unsafe extern "C" fn(*mut libc::pthread_mutexattr_t, c_int) -> c_int;

/// A mutex that is never destroyed.
#[derive(Clone, Copy)]
pub struct RawMutex(usize);

impl RawMutex {
    pub fn new(settings: &[(Configure, c_int)]) -> Self {
        Self(Box::into_raw(Box::new(libc::PTHREAD_MUTEX_INITIALIZER)) as usize).init(settings)
    }

    fn init(self, settings: &[(Configure, c_int)]) -> Self {
        // SAFETY: the attributes are initialised first, and the mutex is not yet in use.
        unsafe {
            let mut attributes = mem::zeroed();
            libc::pthread_mutexattr_init(&mut attributes);
            settings.iter().for_each(|&(set, value)| assert_eq!(set(&mut attributes, value), 0));
            assert_eq!(libc::pthread_mutex_init(self.0 as _, &attributes), 0);
        }
        self
    }

    pub fn call(
        self,
        operation: unsafe extern "C" fn(*mut libc::pthread_mutex_t) -> c_int,
    ) -> c_int {
        // SAFETY: the mutex is initialised, and stays where it is.
        unsafe { operation(self.0 as _) }
    }

    fn contend(self, builder: fn() -> Builder) {
        let hold = move || {
            assert_eq!(self.call(libc::pthread_mutex_lock), 0);
            thread::sleep(Duration::from_millis(5));
            assert_eq!(self.call(libc::pthread_mutex_unlock), 0);
        };
        let threads = [(); 4].map(|()| builder().spawn(hold).unwrap());
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    }
}

fn new_key(destructor: unsafe extern "C" fn(*mut c_void)) -> libc::pthread_key_t {
    let mut key = 0;
    // SAFETY: the arguments are valid.
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destructor)) }, 0);
    key
}

#[test]
fn keys_are_private_and_destroyed_before_join_returns() {
    static TOTAL: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn add(value: *mut c_void) {
        thread::yield_now();
        TOTAL.fetch_add(value.addr(), SeqCst);
    }
    isolated(&[], || {
        let mut keys = Vec::new();
        // glibc keeps the first 32 in the descriptor, and the rest on the heap.
        for count in [3, 100] {
            keys.resize_with(count, || new_key(add));
            let spawn = |value: usize| {
                let keys = keys.clone();
                // SAFETY: the keys exist.
                thread::spawn(move || unsafe {
                    for &key in &keys {
                        assert!(libc::pthread_getspecific(key).is_null());
                        libc::pthread_setspecific(key, ptr::without_provenance(value));
                    }
                    thread::sleep(Duration::from_millis(1));
                    assert!(keys.iter().all(|&key| libc::pthread_getspecific(key).addr() == value));
                })
            };
            let threads: Vec<_> = (1..=20).map(spawn).collect();
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!(TOTAL.swap(0, SeqCst), count * 210);
        }
    });
}

#[test]
fn a_key_that_keeps_being_set_gets_four_rounds_and_a_deleted_one_none() {
    static KEY: AtomicU32 = AtomicU32::new(0);
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn set_again(value: *mut c_void) {
        CALLS.fetch_add(1, SeqCst);
        // SAFETY: the key exists.
        unsafe { libc::pthread_setspecific(KEY.load(SeqCst), value) };
    }
    // SAFETY: each key exists when it is used.
    let run = || unsafe {
        assert!(libc::pthread_getspecific(KEY.load(SeqCst)).is_null());
        libc::pthread_setspecific(KEY.load(SeqCst), ptr::dangling());
        let deleted = new_key(set_again);
        libc::pthread_setspecific(deleted, ptr::dangling());
        libc::pthread_key_delete(deleted);
    };
    isolated(&[], || {
        KEY.store(new_key(set_again), SeqCst);
        for _ in 0..3 {
            thread::spawn(run).join().unwrap();
            assert_eq!(CALLS.swap(0, SeqCst), 4);
        }
    });
}

/// Runs two processes that each try to lock one mutex and then exit, and returns their results.
fn lock_in_two_processes(setting: (Configure, c_int)) -> [Option<i32>; 2] {
    let own_file = tempfile::NamedTempFile::new().unwrap();
    let path = env::var("SHARED_FILE").unwrap_or(own_file.path().to_str().unwrap().to_owned());
    let file = fs::File::options().read(true).write(true).open(&path).unwrap();
    file.set_len(4096).unwrap();
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks the address.
    let shared =
        unsafe { libc::mmap(ptr::null_mut(), 4096, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
    let mutex = RawMutex(shared as usize);
    if env::var("SHARED_FILE").is_err() {
        mutex.init(&[(libc::pthread_mutexattr_setpshared, libc::PTHREAD_PROCESS_SHARED), setting]);
    }
    // Two processes do exactly the same, and the first never unlocks.
    [(); 2].map(|()| {
        let vars = [("SHARED_FILE", path.as_str()), ("VSTD_PARALLELISM", "1")];
        let lock = || on_thread(|| std::process::exit(mutex.call(libc::pthread_mutex_trylock)));
        in_subprocess(&vars, lock).status.code()
    })
}

#[test]
fn a_process_shared_mutex_has_one_holder() {
    let results =
        lock_in_two_processes((libc::pthread_mutexattr_settype, libc::PTHREAD_MUTEX_RECURSIVE));
    assert_eq!(results, [Some(0), Some(libc::EBUSY)]);
}

#[test]
fn a_robust_mutex_reports_the_death_of_its_owner_s_process() {
    // qemu keeps no robust lists.
    if !is_emulated() {
        let results =
            lock_in_two_processes((libc::pthread_mutexattr_setrobust, libc::PTHREAD_MUTEX_ROBUST));
        assert_eq!(results, [Some(0), Some(libc::EOWNERDEAD)]);
    }
}

#[test]
fn a_recursive_mutex_follows_its_thread_and_excludes_its_neighbours() {
    within_deadline(|| {
        let mutex =
            RawMutex::new(&[(libc::pthread_mutexattr_settype, libc::PTHREAD_MUTEX_RECURSIVE)]);
        on_thread(|| {
            assert_eq!(mutex.call(libc::pthread_mutex_lock), 0);
            assert_eq!(on_thread(|| mutex.call(libc::pthread_mutex_trylock)), libc::EBUSY);
            change_carrier();
            assert_eq!(mutex.call(libc::pthread_mutex_trylock), 0);
        });
    });
}

#[test]
fn a_robust_mutex_reports_that_its_owner_ended() {
    // qemu keeps no robust lists.
    if is_emulated() {
        return;
    }
    within_deadline(|| {
        let mutex =
            RawMutex::new(&[(libc::pthread_mutexattr_setrobust, libc::PTHREAD_MUTEX_ROBUST)]);
        mutex.contend(Builder::new);
        let (locked, is_locked) = std::sync::mpsc::channel();
        thread::spawn(move || {
            locked.send(mutex.call(libc::pthread_mutex_lock)).unwrap();
            thread::sleep(Duration::from_millis(20));
        });
        assert_eq!(is_locked.recv(), Ok(0));
        assert_eq!(on_thread(|| mutex.call(libc::pthread_mutex_lock)), libc::EOWNERDEAD);
    });
}

#[test]
fn a_robust_mutex_reports_its_owner_s_end_by_the_time_a_join_returns() {
    if is_emulated() {
        return;
    }
    within_deadline(|| {
        for _ in 0..2000 {
            let mutex =
                RawMutex::new(&[(libc::pthread_mutexattr_setrobust, libc::PTHREAD_MUTEX_ROBUST)]);
            assert_eq!(on_thread(|| mutex.call(libc::pthread_mutex_lock)), 0);
            assert_eq!(mutex.call(libc::pthread_mutex_trylock), libc::EOWNERDEAD);
            mutex.call(libc::pthread_mutex_unlock);
        }
    });
}

/// A key's destructor first uses a thread-local, whose destructor sets the key again, and so on.
#[test]
fn no_destructor_is_left_for_the_next_thread() {
    static KEY: AtomicU32 = AtomicU32::new(0);
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    struct Link;
    impl Drop for Link {
        fn drop(&mut self) {
            DROPS.fetch_add(1, SeqCst);
            set_key();
        }
    }
    thread_local! {
        static FIRST: Link = const { Link };
        static SECOND: Link = const { Link };
        static THIRD: Link = const { Link };
    }
    fn set_key() {
        // SAFETY: the key exists, and its destructor ignores the value.
        unsafe { libc::pthread_setspecific(KEY.load(SeqCst), ptr::dangling()) };
    }
    extern "C" fn use_the_next_link(_: *mut c_void) {
        [&FIRST, &SECOND, &THIRD].get(DROPS.load(SeqCst)).map(|link| link.try_with(|_| ()));
    }
    isolated(&[("VSTD_PARALLELISM", "1")], || {
        KEY.store(new_key(use_the_next_link), SeqCst);
        on_thread(set_key);
        let at_join = DROPS.load(SeqCst);
        (0..10).for_each(|_| on_thread(|| ()));
        assert_eq!(DROPS.load(SeqCst), at_join);
    });
}

#[test]
fn a_join_handle_s_pthread_t_is_safe_to_use() {
    // SAFETY: the thread is not yet joined, and the set is plain data.
    within_deadline(|| unsafe {
        let (release, released) = std::sync::mpsc::channel::<()>();
        let handle = thread::spawn(move || released.recv());
        assert_eq!(libc::pthread_kill(handle.as_pthread_t(), 0), 0);
        let mut cpus = mem::zeroed();
        assert_eq!(
            libc::pthread_getaffinity_np(handle.as_pthread_t(), size_of_val(&cpus), &mut cpus),
            0
        );
        drop(release);
        assert_eq!(libc::pthread_join(handle.into_pthread_t(), ptr::null_mut()), 0);
    });
}
