//! Two buckets, so that the two addresses of a `RawRwLock` do not share a lock.

use super::tree::{Key, Tree};
use crate::rt::{Lock, LockGuard};

loom::lazy_static! {
    static ref BUCKETS: [Lock<Tree>; 2] = [Lock::new(Tree::new()), Lock::new(Tree::new())];
}

pub(super) fn find(address: usize) -> (&'static Lock<Tree>, Key) {
    (&BUCKETS[address % 2], address as Key)
}

pub(super) fn lock(bucket: &'static Lock<Tree>) -> LockGuard<'static, Tree> {
    bucket.lock()
}
