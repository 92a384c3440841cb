//! The fixed table of buckets over which addresses are spread.

use std::cell::UnsafeCell;
use std::ptr;

use super::tree::{Key, Tree};
use crate::rt::task::lock::{Lock, LockGuard};
use crate::rt::wait::turns::{self, Pace};
use crate::sys::fork::Wiped;

const BUCKET_BITS: u32 = 12;

/// The cell is only for the reset after a fork.
struct Bucket(UnsafeCell<Lock<Tree>>);

// SAFETY: the lock is only ever shared, except while the process has a single thread.
unsafe impl Sync for Bucket {}

// SAFETY: an empty bucket is all zeros, or else the kernel would refuse to wipe it. No code forks
// while it holds one.
static BUCKETS: Wiped<[Bucket; 1 << BUCKET_BITS]> =
    unsafe { Wiped::new([const { Bucket(UnsafeCell::new(Lock::new(Tree::new()))) }; _]) };

/// The bucket that holds the waiters on `address`, and their key within it.
#[inline]
pub(crate) fn find(address: usize) -> (&'static Lock<Tree>, Key) {
    #[cfg(linux_kernel)]
    std::hint::black_box(&WATCH_FORKS);
    // An odd multiplier permutes the addresses, and this one mixes them best into the high bits.
    let hash = (address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let bucket = &BUCKETS[(hash >> (u64::BITS - BUCKET_BITS)) as usize];
    // SAFETY: see `Bucket`.
    (unsafe { &*bucket.0.get() }, hash.rotate_left(BUCKET_BITS))
}

#[inline(always)]
pub(crate) fn lock(bucket: &'static Lock<Tree>) -> LockGuard<'static, Tree> {
    let address = ptr::from_ref(bucket).addr();
    turns::note_use(address);
    bucket.lock_after(|| turns::after_collision(address, Pace::WAIT_QUEUE))
}

// A forked child has none of the threads that wait here or hold a bucket, so it starts afresh.
#[cfg(linux_kernel)]
crate::sys::fork::before_main!(WATCH_FORKS, || {
    extern "C" fn forget_all() {
        for bucket in BUCKETS.iter() {
            // SAFETY: the child has one thread, which holds no bucket.
            unsafe { bucket.0.get().write(Lock::new(Tree::new())) };
        }
    }
    BUCKETS.wipe_in_children();
    crate::sys::fork::in_each_child(forget_all);
});
