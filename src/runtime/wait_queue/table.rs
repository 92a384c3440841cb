//! The fixed table of buckets over which addresses are spread.

use std::cell::UnsafeCell;

use super::tree::{Key, Tree};
use crate::runtime::Lock;

const BUCKET_BITS: u32 = 12;

/// The cell exists for [`reset_after_fork`] alone.
struct Bucket(UnsafeCell<Lock<Tree>>);

// SAFETY: the lock is only ever shared, except while the process has a single thread.
unsafe impl Sync for Bucket {}

static BUCKETS: [Bucket; 1 << BUCKET_BITS] =
    [const { Bucket(UnsafeCell::new(Lock::new(Tree::new()))) }; _];

/// The bucket that holds the waiters on `address`, and their key within it.
#[inline]
pub(super) fn find(address: usize) -> (&'static Lock<Tree>, Key) {
    // An odd multiplier permutes the addresses, and this one mixes them best into the high bits.
    let hash = (address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let bucket = &BUCKETS[(hash >> (u64::BITS - BUCKET_BITS)) as usize];
    // SAFETY: see `Bucket`.
    (unsafe { &*bucket.0.get() }, hash.rotate_left(BUCKET_BITS))
}

/// Forgets every waiter and unlocks every bucket: their threads do not exist in a forked child.
///
/// # Safety
/// The caller is the only thread of the process, and holds no [`Queue`](super::Queue).
pub(crate) unsafe fn reset_after_fork() {
    for bucket in &BUCKETS {
        // SAFETY: nothing else uses the bucket.
        unsafe { bucket.0.get().write(Lock::new(Tree::new())) };
    }
}
