//! What vstd reads of glibc's objects.
//!
//! The fields of mutexes and rwlocks are in public headers, and are the same on both architectures.
//! The others are found by making objects of each sort, and comparing them.

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::{mem, ptr};

use super::original;
use crate::rt::{Holder, LockKind};
use crate::sys::symbol;

#[repr(C)]
pub(super) struct MutexFields {
    /// Zero while the mutex is free.
    pub(super) lock: AtomicU32,
    /// How often the owner of a recursive mutex has locked it.
    pub(super) depth: AtomicU32,
    pub(super) owner: AtomicI32,
    _users: AtomicU32,
    pub(super) kind: AtomicI32,
    _spins: AtomicU32,
    /// A link that glibc uses only in robust mutexes.
    pub(super) spare: AtomicU32,
}

#[repr(C)]
pub(super) struct RwLockFields {
    _state: [AtomicU32; 6],
    pub(super) writer: AtomicI32,
    pub(super) shared: AtomicU32,
    _elision: [AtomicU32; 2],
    /// Padding, which glibc sets to zero.
    pub(super) spare: [AtomicU32; 2],
    pub(super) preference: AtomicU32,
}

/// glibc's `pthread_barrier_destroy` waits unless `_entered` is zero, so it stays so.
#[repr(C)]
pub(super) struct BarrierFields {
    _entered: AtomicU32,
    pub(super) arrived: AtomicU32,
    pub(super) size: AtomicU32,
    pub(super) shared: AtomicU32,
}

/// The `spare` of a mutex has its holder's mark.
pub(super) static MUTEX: LockKind = LockKind {
    name: "pthread mutex",
    holder: |address| {
        // SAFETY: the caller's promise.
        let fields = unsafe { &*ptr::with_exposed_provenance::<MutexFields>(address) };
        Holder::in_word(fields.spare.load(Relaxed))
    },
};

/// The bits of an object that show one of its attributes.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    word: usize,
    bits: u32,
}

impl Mark {
    /// `None` unless the attribute sets bits in one word, and changes nothing else.
    fn between<const N: usize>(without: [u32; N], with: [u32; N]) -> Option<Mark> {
        let mut differing = (0..N).filter(|&word| without[word] != with[word]);
        let word = differing.next().filter(|_| differing.next().is_none())?;
        let bits = without[word] ^ with[word];
        (without[word] & bits == 0).then_some(Mark { word, bits })
    }

    /// # Safety
    /// `object` is live, and of the sort in which the mark was found.
    #[inline]
    pub(super) unsafe fn is_on<T>(self, object: *mut T) -> bool {
        // SAFETY: the caller's promise. glibc changes the word atomically, if at all.
        let word = unsafe { AtomicU32::from_ptr(object.cast::<u32>().add(self.word)) };
        word.load(Relaxed) & self.bits != 0
    }
}

pub(super) struct Layout {
    pub(super) shared_condvar: Mark,
    pub(super) monotonic_condvar: Mark,
    pub(super) shared_semaphore: Mark,
}

/// `None` if every wait is left to glibc: it is not as expected, or some callers reach it directly.
#[inline]
pub(super) fn learnt() -> Option<&'static Layout> {
    static LAYOUT: LazyLock<Option<Layout>> = LazyLock::new(learn);
    LAYOUT.as_ref()
}

fn learn() -> Option<Layout> {
    let [private, shared] = [libc::PTHREAD_PROCESS_PRIVATE, libc::PTHREAD_PROCESS_SHARED];
    let barriers_fit = barrier(private, 7) == [0, 0, 7, 0] && barrier(shared, 7)[3] != 0;
    if !barriers_fit || !symbol::are_ours_first() {
        return None;
    }
    let plain = condvar(private, libc::CLOCK_REALTIME);
    Some(Layout {
        shared_condvar: Mark::between(plain, condvar(shared, libc::CLOCK_REALTIME))?,
        monotonic_condvar: Mark::between(plain, condvar(private, libc::CLOCK_MONOTONIC))?,
        shared_semaphore: Mark::between(semaphore(private), semaphore(shared))?,
    })
}

fn condvar(sharing: c_int, clock: libc::clockid_t) -> [u32; 12] {
    // SAFETY: the attributes are initialised before they are used, and the rest is plain data.
    unsafe {
        let (mut attributes, mut condvar) = mem::zeroed();
        libc::pthread_condattr_init(&mut attributes);
        libc::pthread_condattr_setpshared(&mut attributes, sharing);
        libc::pthread_condattr_setclock(&mut attributes, clock);
        libc::pthread_cond_init(&mut condvar, &attributes);
        mem::transmute_copy(&condvar)
    }
}

fn barrier(sharing: c_int, size: u32) -> [u32; 4] {
    // SAFETY: as above.
    unsafe {
        let (mut attributes, mut barrier) = mem::zeroed();
        libc::pthread_barrierattr_init(&mut attributes);
        libc::pthread_barrierattr_setpshared(&mut attributes, sharing);
        libc::pthread_barrier_init(&mut barrier, &attributes, size);
        mem::transmute_copy(&barrier)
    }
}

fn semaphore(sharing: c_int) -> [u32; 8] {
    // SAFETY: a semaphore is plain data.
    unsafe {
        let mut semaphore = mem::zeroed();
        libc::sem_init(&mut semaphore, sharing, 0);
        mem::transmute_copy(&semaphore)
    }
}

/// The id by which glibc's locks know the caller. It is what they write as their owner.
pub(super) fn own_id() -> c_int {
    let mut mutex = libc::PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    // SAFETY: nothing else knows of the mutex, so it may be dropped while it is locked.
    unsafe {
        original::pthread_mutex_trylock(&mut mutex);
        (*(&raw mut mutex).cast::<MutexFields>()).owner.load(Relaxed)
    }
}
