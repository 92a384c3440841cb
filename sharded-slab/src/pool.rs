//! Values that any thread can reach by a key, and whose memory is reused.

use std::cell::UnsafeCell;
use std::fmt;
use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Clear;
use crate::lifecycle::Lifecycle;
use crate::slots::{INDEX_BITS, Slots};

/// More lists see less contention, and keep more slots idle.
const LISTS: usize = 256;
const GENERATIONS: u32 = (usize::MAX >> INDEX_BITS) as u32;

/// Values that any thread can reach by a key.
///
/// ```
/// # use sharded_slab::{Clear, Pool};
/// #[derive(Default)]
/// struct Text(String);
///
/// impl Clear for Text {
///     fn clear(&mut self) {
///         self.0.clear();
///     }
/// }
///
/// let pool = Pool::<Text>::new();
/// let key = pool.create_with(|text| text.0.push_str("hello")).unwrap();
/// assert_eq!(pool.get(key).unwrap().0, "hello");
/// assert!(pool.clear(key) && pool.get(key).is_none());
/// ```
pub struct Pool<T> {
    slots: Slots<Slot<T>>,
    free: Box<[FreeList]>,
}

#[derive(Default)]
struct Slot<T> {
    lifecycle: Lifecycle,
    value: UnsafeCell<T>,
    /// The list that it goes back to: its creator's, which may not be the thread that clears it.
    home: AtomicUsize,
}

// SAFETY: the lifecycle gives the value either to one thread or to readers.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

#[derive(Default)]
#[repr(align(128))]
struct FreeList(Mutex<Vec<usize>>);

fn own_list() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static LIST: usize = THREADS.fetch_add(1, Relaxed) % LISTS);
    LIST.with(|&list| list)
}

fn split(key: usize) -> (usize, u32) {
    (key & ((1 << INDEX_BITS) - 1), (key >> INDEX_BITS) as u32)
}

impl<T: Clear + Default> Pool<T> {
    /// An empty pool.
    #[must_use]
    pub fn new() -> Self {
        Self { slots: Slots::new(), free: (0..LISTS).map(|_| FreeList::default()).collect() }
    }

    /// Has `fill` fill an empty value, and returns its key. `None` if there is no key left.
    pub fn create_with(&self, fill: impl FnOnce(&mut T)) -> Option<usize> {
        let list = own_list();
        let reused = self.list(list).pop();
        let index = reused.or_else(|| self.slots.grow())?;
        let slot = self.slots.get(index)?;
        slot.home.store(list, Relaxed);
        // SAFETY: the slot is new or from a free list, so we are its owner.
        fill(unsafe { &mut *slot.value.get() });
        Some((slot.lifecycle.publish(GENERATIONS) as usize) << INDEX_BITS | index)
    }

    /// The value with `key`, unless that has been cleared.
    pub fn get(&self, key: usize) -> Option<Ref<'_, T>> {
        let (index, generation) = split(key);
        let slot = self.slots.get(index).filter(|slot| slot.lifecycle.enter(generation))?;
        Some(Ref { pool: self, slot, key })
    }

    /// Ends `key`, and says whether it was in use. Its value is cleared once no [`Ref`] to it is left.
    pub fn clear(&self, key: usize) -> bool {
        let (index, generation) = split(key);
        let Some(slot) = self.slots.get(index) else { return false };
        let is_owner = slot.lifecycle.close(generation);
        if is_owner == Some(true) {
            // SAFETY: it has just said so.
            unsafe { self.recycle(slot, index) }
        }
        is_owner.is_some()
    }

    /// # Safety
    /// The caller is the owner of `slot`, which has this index.
    unsafe fn recycle(&self, slot: &Slot<T>, index: usize) {
        // SAFETY: the caller's promise. No lock is held, since this may clear other keys.
        unsafe { &mut *slot.value.get() }.clear();
        self.list(slot.home.load(Relaxed)).push(index);
    }

    fn list(&self, list: usize) -> MutexGuard<'_, Vec<usize>> {
        self.free[list].0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Clear + Default> Default for Pool<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Pool<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

/// Keeps a value of a [`Pool`] from being cleared.
pub struct Ref<'a, T: Clear + Default> {
    pool: &'a Pool<T>,
    slot: &'a Slot<T>,
    key: usize,
}

impl<T: Clear + Default> Ref<'_, T> {
    /// The value's key.
    #[must_use]
    pub fn key(&self) -> usize {
        self.key
    }
}

impl<T: Clear + Default> Deref for Ref<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: we are a reader.
        unsafe { &*self.slot.value.get() }
    }
}

impl<T: Clear + Default> Drop for Ref<'_, T> {
    fn drop(&mut self) {
        if self.slot.lifecycle.leave() {
            // SAFETY: it has just made us the owner.
            unsafe { self.pool.recycle(self.slot, split(self.key).0) }
        }
    }
}

impl<T: Clear + Default + fmt::Debug> fmt::Debug for Ref<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::{Arc, mpsc};
    use std::thread;

    use super::*;

    #[derive(Default)]
    struct Held(Option<Arc<usize>>);

    impl Clear for Held {
        fn clear(&mut self) {
            self.0 = None;
        }
    }

    #[test]
    fn a_value_outlasts_its_key_while_it_is_read() {
        let (pool, value) = (Pool::<Held>::new(), Arc::new(7));
        let key = pool.create_with(|it| it.0 = Some(value.clone())).unwrap();
        let reader = pool.get(key).unwrap();
        assert!(pool.clear(key) && !pool.clear(key) && pool.get(key).is_none());
        assert_eq!(reader.0.as_deref(), Some(&7));
        drop(reader);
        assert_eq!(Arc::strong_count(&value), 1);

        let next = pool.create_with(|it| assert!(it.0.is_none())).unwrap();
        assert!(split(next).0 == split(key).0 && pool.get(key).is_none() && !pool.clear(key));
        assert!(pool.get(usize::MAX).is_none() && pool.get(1000).is_none());
    }

    #[test]
    fn slots_that_another_thread_clears_are_reused() {
        test_support::within_deadline(|| {
            let (pool, (sender, keys)) = (&Pool::<Held>::new(), mpsc::sync_channel(100));
            let create = |number| pool.create_with(|it| it.0 = Some(Arc::new(number))).unwrap();
            let indices: BTreeSet<_> = thread::scope(|scope| {
                scope.spawn(move || (0..50_000).try_for_each(|number| sender.send(create(number))));
                let finish = |(number, key)| {
                    assert_eq!(pool.get(key).unwrap().0.as_deref(), Some(&number));
                    assert!(pool.clear(key));
                    split(key).0
                };
                keys.iter().enumerate().map(finish).collect()
            });
            assert!(indices.len() <= 102, "{} slots", indices.len());
        });
    }
}
