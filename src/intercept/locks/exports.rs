//! The symbols for locks. glibc's C11 functions call its pthread ones directly, so they are here too.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on its caller's promises")]

use std::ffi::c_int;

use libc::{
    CLOCK_REALTIME, clockid_t, pthread_barrier_t, pthread_cond_t, pthread_mutex_t,
    pthread_rwlock_t, sem_t, timespec,
};

use super::line::Kind::{Readers, Writers};
use super::line::Limit::{At, Never};
use super::mutex::Mutex;
use super::rwlock::RwLock;
use super::{barrier, condvar, original, semaphore};
use crate::intercept::export::{export, in_c11};

/// Each also gets a function in `body` that others may call, since a cancellation cannot unwind through a call
/// of the symbol from Rust.
macro_rules! replace {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) $body:block)*) => {
        mod body {
            use super::*;
            $(#[inline]
            pub(super) unsafe fn $name($($arg: $type),*) -> c_int { unsafe { $body } })*
        }

        $(export! { fn $name($($arg: $type),*) -> c_int { self::body::$name($($arg),*) } })*
    };
}

replace! {
    fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) {
        Mutex::new(mutex).lock(Never, || original::pthread_mutex_lock(mutex))
    }
    fn pthread_mutex_timedlock(mutex: *mut pthread_mutex_t, end: *const timespec) {
        let in_glibc = || original::pthread_mutex_timedlock(mutex, end);
        Mutex::new(mutex).lock(At(CLOCK_REALTIME, end), in_glibc)
    }
    fn pthread_mutex_clocklock(mutex: *mut pthread_mutex_t, clock: clockid_t, end: *const timespec) {
        let in_glibc = || original::pthread_mutex_clocklock(mutex, clock, end);
        match clock {
            CLOCK_REALTIME | libc::CLOCK_MONOTONIC => Mutex::new(mutex).lock(At(clock, end), in_glibc),
            _ => libc::EINVAL,
        }
    }
    fn pthread_mutex_trylock(mutex: *mut pthread_mutex_t) { Mutex::new(mutex).try_lock() }
    fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) { Mutex::new(mutex).unlock() }

    fn pthread_cond_wait(on: *mut pthread_cond_t, mutex: *mut pthread_mutex_t) {
        condvar::wait(on, Mutex::new(mutex), Never, || original::pthread_cond_wait(on, mutex))
    }
    fn pthread_cond_timedwait(
        on: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, end: *const timespec,
    ) {
        let in_glibc = || original::pthread_cond_timedwait(on, mutex, end);
        condvar::wait(on, Mutex::new(mutex), At(condvar::clock_of(on), end), in_glibc)
    }
    fn pthread_cond_clockwait(
        on: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, clock: clockid_t, end: *const timespec,
    ) {
        let in_glibc = || original::pthread_cond_clockwait(on, mutex, clock, end);
        condvar::wait(on, Mutex::new(mutex), At(clock, end), in_glibc)
    }
    fn pthread_cond_signal(on: *mut pthread_cond_t) {
        let result = original::pthread_cond_signal(on);
        condvar::notify(on, 1);
        result
    }
    fn pthread_cond_broadcast(on: *mut pthread_cond_t) {
        let result = original::pthread_cond_broadcast(on);
        condvar::notify(on, usize::MAX);
        result
    }

    fn pthread_rwlock_rdlock(lock: *mut pthread_rwlock_t) {
        RwLock::new(lock).lock(Readers, Never, || original::pthread_rwlock_rdlock(lock))
    }
    fn pthread_rwlock_timedrdlock(lock: *mut pthread_rwlock_t, end: *const timespec) {
        let in_glibc = || original::pthread_rwlock_timedrdlock(lock, end);
        RwLock::new(lock).lock(Readers, At(CLOCK_REALTIME, end), in_glibc)
    }
    fn pthread_rwlock_clockrdlock(lock: *mut pthread_rwlock_t, clock: clockid_t, end: *const timespec) {
        let in_glibc = || original::pthread_rwlock_clockrdlock(lock, clock, end);
        RwLock::new(lock).lock(Readers, At(clock, end), in_glibc)
    }
    fn pthread_rwlock_tryrdlock(lock: *mut pthread_rwlock_t) { RwLock::new(lock).try_lock(Readers) }
    fn pthread_rwlock_wrlock(lock: *mut pthread_rwlock_t) {
        RwLock::new(lock).lock(Writers, Never, || original::pthread_rwlock_wrlock(lock))
    }
    fn pthread_rwlock_timedwrlock(lock: *mut pthread_rwlock_t, end: *const timespec) {
        let in_glibc = || original::pthread_rwlock_timedwrlock(lock, end);
        RwLock::new(lock).lock(Writers, At(CLOCK_REALTIME, end), in_glibc)
    }
    fn pthread_rwlock_clockwrlock(lock: *mut pthread_rwlock_t, clock: clockid_t, end: *const timespec) {
        let in_glibc = || original::pthread_rwlock_clockwrlock(lock, clock, end);
        RwLock::new(lock).lock(Writers, At(clock, end), in_glibc)
    }
    fn pthread_rwlock_unlock(lock: *mut pthread_rwlock_t) { RwLock::new(lock).unlock() }

    fn pthread_barrier_wait(at: *mut pthread_barrier_t) { barrier::wait(at) }

    fn sem_wait(on: *mut sem_t) { semaphore::wait(on, Never, || original::sem_wait(on)) }
    fn sem_timedwait(on: *mut sem_t, end: *const timespec) {
        semaphore::wait(on, At(CLOCK_REALTIME, end), || original::sem_timedwait(on, end))
    }
    fn sem_clockwait(on: *mut sem_t, clock: clockid_t, end: *const timespec) {
        semaphore::wait(on, At(clock, end), || original::sem_clockwait(on, clock, end))
    }
    fn sem_post(on: *mut sem_t) { semaphore::post(on) }

    fn mtx_lock(mutex: *mut pthread_mutex_t) { in_c11(pthread_mutex_lock(mutex)) }
    fn mtx_timedlock(mutex: *mut pthread_mutex_t, end: *const timespec) {
        in_c11(pthread_mutex_timedlock(mutex, end))
    }
    fn mtx_trylock(mutex: *mut pthread_mutex_t) { in_c11(pthread_mutex_trylock(mutex)) }
    fn mtx_unlock(mutex: *mut pthread_mutex_t) { in_c11(pthread_mutex_unlock(mutex)) }
    fn cnd_wait(on: *mut pthread_cond_t, mutex: *mut pthread_mutex_t) {
        in_c11(pthread_cond_wait(on, mutex))
    }
    fn cnd_timedwait(on: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, end: *const timespec) {
        in_c11(pthread_cond_timedwait(on, mutex, end))
    }
    fn cnd_signal(on: *mut pthread_cond_t) { in_c11(pthread_cond_signal(on)) }
    fn cnd_broadcast(on: *mut pthread_cond_t) { in_c11(pthread_cond_broadcast(on)) }
}
