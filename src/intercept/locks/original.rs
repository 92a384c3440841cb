//! glibc's own functions on its locks.

use std::ffi::c_int;

use libc::{
    clockid_t, pthread_barrier_t, pthread_cond_t, pthread_mutex_t, pthread_rwlock_t, sem_t,
    timespec,
};

use crate::intercept::original::originals;

/// Defines functions that go by way of `per_thread`, which sees to the mutexes that the kernel must know.
macro_rules! by_way_of_per_thread {
    ($(fn $name:ident($($arg:ident: $type:ty),*);)*) => {$(
        #[inline(always)]
        pub(super) unsafe fn $name($($arg: $type),*) -> c_int {
            let [a, b, c, d, ..] = [$($arg as usize,)* 0, 0, 0];
            // SAFETY: the caller makes that function's promises.
            unsafe { crate::per_thread::exports::$name::body(a, b, c, d, 0, 0) as c_int }
        }
    )*};
}

by_way_of_per_thread! {
    fn pthread_mutex_lock(mutex: *mut pthread_mutex_t);
    fn pthread_mutex_trylock(mutex: *mut pthread_mutex_t);
    fn pthread_mutex_timedlock(mutex: *mut pthread_mutex_t, end: *const timespec);
    fn pthread_mutex_clocklock(mutex: *mut pthread_mutex_t, clock: clockid_t, end: *const timespec);
    fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t);
    fn pthread_cond_wait(on: *mut pthread_cond_t, mutex: *mut pthread_mutex_t);
    fn pthread_cond_timedwait(on: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, end: *const timespec);
    fn pthread_cond_clockwait(
        on: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, clock: clockid_t, end: *const timespec
    );
}

originals! {
    fn pthread_cond_signal(on: *mut pthread_cond_t) -> c_int = c"GLIBC_2.3.2";
    fn pthread_cond_broadcast(on: *mut pthread_cond_t) -> c_int = c"GLIBC_2.3.2";

    fn pthread_rwlock_rdlock(lock: *mut pthread_rwlock_t) -> c_int;
    fn pthread_rwlock_tryrdlock(lock: *mut pthread_rwlock_t) -> c_int;
    fn pthread_rwlock_timedrdlock(lock: *mut pthread_rwlock_t, end: *const timespec) -> c_int;
    fn pthread_rwlock_clockrdlock(
        lock: *mut pthread_rwlock_t, clock: clockid_t, end: *const timespec
    ) -> c_int;
    fn pthread_rwlock_wrlock(lock: *mut pthread_rwlock_t) -> c_int;
    fn pthread_rwlock_trywrlock(lock: *mut pthread_rwlock_t) -> c_int;
    fn pthread_rwlock_timedwrlock(lock: *mut pthread_rwlock_t, end: *const timespec) -> c_int;
    fn pthread_rwlock_clockwrlock(
        lock: *mut pthread_rwlock_t, clock: clockid_t, end: *const timespec
    ) -> c_int;
    fn pthread_rwlock_unlock(lock: *mut pthread_rwlock_t) -> c_int;

    fn pthread_barrier_wait(barrier: *mut pthread_barrier_t) -> c_int;

    fn sem_wait(semaphore: *mut sem_t) -> c_int;
    fn sem_trywait(semaphore: *mut sem_t) -> c_int;
    fn sem_timedwait(semaphore: *mut sem_t, end: *const timespec) -> c_int;
    fn sem_clockwait(semaphore: *mut sem_t, clock: clockid_t, end: *const timespec) -> c_int;
    fn sem_post(semaphore: *mut sem_t) -> c_int;
}
