//! A one-word lock for many readers or one writer, which prefers writers.
//!
//! | Bits | Meaning | Set by | Cleared by |
//! |---|---|---|---|
//! | `WRITER` | A writer holds it | Whoever finds it free | That writer |
//! | `WRITERS_QUEUED` | Whoever frees it wakes a writer | A writer as it queues, or a woken one that left others behind | The waker |
//! | `READERS_QUEUED` | Failing that, all readers | A reader as it queues | The waker |
//! | `OFFERED` | Kept for a starving writer, as if it were held | The waker, if it is free | Whoever then barges in |
//! | The rest | How many readers hold it | Readers, while no other bit is set, or as they barge in | Those readers |
//! | The rest, with `WRITER` | The writer's [`Holder`] | That writer, as it sets `WRITER` | That writer, as it clears `WRITER` |
//!
//! Whoever frees the lock with a `QUEUED` bit set answers for the waiters, until it has woken a
//! writer (which will hold and free the lock in its turn), has woken the readers, or has seen that
//! the lock is held again. Readers and writers wait on different addresses, and each `QUEUED` bit
//! is cleared under the lock of its own queue.
//!
//! To *barge in* is to heed only the holders. A starving waiter may when its turn has come, and a
//! pinned one always may, for the reason given in [`mutex`](super::mutex).

use std::ptr;

use super::fairness::Fairness;
use super::mutex::terms_for;
use super::spin::spin_for_lock;
use crate::rt::wait::turns::{self, Pace};
use crate::rt::wait_queue;
use crate::rt::wait_queue::{Outcome, Queue, Request};
use crate::rt::{Holder, LockKind, Reason, is_pinned, own_mark};
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicU32, const_fn};

const WRITER: u32 = 1;
const WRITERS_QUEUED: u32 = 2;
const READERS_QUEUED: u32 = 4;
const QUEUED: u32 = WRITERS_QUEUED | READERS_QUEUED;
const OFFERED: u32 = 8;
const READER: u32 = 16;
const WRITE_LOCK: u32 = WRITER | Holder::BITS;

static READ: LockKind = LockKind { name: "rwlock read", holder: writer_at };
static WRITE: LockKind = LockKind { name: "rwlock write", holder: writer_at };

unsafe fn writer_at(address: usize) -> Option<Holder> {
    // SAFETY: the caller's promise.
    unsafe { &*ptr::with_exposed_provenance::<RawRwLock>(address) }.writer()
}

/// The bits that say that the caller is the writer.
#[inline]
fn own_write_lock() -> u32 {
    own_mark().with_flags(WRITER)
}

fn is_free(state: u32) -> bool {
    state & !QUEUED == 0
}

fn admits_readers(state: u32) -> bool {
    state & (WRITER | QUEUED | OFFERED) == 0
}

#[inline]
fn with_another_reader(state: u32) -> Option<u32> {
    state.checked_add(READER).filter(|_| admits_readers(state))
}

pub(crate) struct RawRwLock {
    state: AtomicU32,
}

impl RawRwLock {
    const_fn! {
        #[inline]
        pub(crate) fn new() -> RawRwLock {
            RawRwLock { state: AtomicU32::new(0) }
        }
    }

    #[inline]
    pub(crate) fn try_read(&self) -> bool {
        self.acquire(with_another_reader)
    }

    #[inline]
    pub(crate) fn read(&self) {
        turns::note_use(self.writers_address());
        let state = self.state.load(Relaxed);
        let enter = |entered| self.state.compare_exchange(state, entered, Acquire, Relaxed).is_ok();
        if !with_another_reader(state).is_some_and(enter) {
            self.read_contended();
        }
    }

    /// Only a reader that holds the lock may call this.
    #[inline]
    pub(crate) fn unlock_read(&self) {
        let state = self.state.fetch_sub(READER, Release) - READER;
        if state != 0 && is_free(state) {
            self.wake_next();
        }
    }

    #[inline]
    pub(crate) fn try_write(&self) -> bool {
        self.try_write_as(own_write_lock())
    }

    #[inline]
    pub(crate) fn write(&self) {
        turns::note_use(self.writers_address());
        if self.state.compare_exchange(0, own_write_lock(), Acquire, Relaxed).is_err() {
            self.write_contended();
        }
    }

    /// Only the writer that holds the lock may call this.
    #[inline]
    pub(crate) fn unlock_write(&self) {
        if self.state.compare_exchange(own_write_lock(), 0, Release, Relaxed).is_err() {
            self.unlock_write_contended();
        }
    }

    #[cold]
    fn unlock_write_contended(&self) {
        if self.state.fetch_and(!WRITE_LOCK, Release) & QUEUED != 0 {
            self.wake_next();
        }
    }

    pub(crate) fn writer(&self) -> Option<Holder> {
        let state = self.state.load(Relaxed);
        Holder::in_word(state).filter(|_| state & WRITER != 0)
    }

    /// Makes the writer that holds the lock a reader, and lets all waiting readers in.
    #[inline]
    pub(crate) fn downgrade(&self) {
        let as_reader = |state| Some(state & !WRITE_LOCK | READER);
        let (Ok(before) | Err(before)) = self.state.try_update(Release, Relaxed, as_reader);
        if before & READERS_QUEUED != 0 {
            self.dismiss_readers(wait_queue::lock(self.readers_address()), true);
        }
    }

    #[inline]
    fn acquire(&self, change: impl FnMut(u32) -> Option<u32>) -> bool {
        self.state.try_update(Acquire, Relaxed, change).is_ok()
    }

    #[inline]
    fn try_write_as(&self, bits: u32) -> bool {
        self.acquire(|state| is_free(state).then_some(state | bits))
    }

    fn barge_in_to_read(&self) -> bool {
        self.acquire(|state| (state & !OFFERED).checked_add(READER).filter(|_| state & WRITER == 0))
    }

    fn barge_in_to_write_as(&self, bits: u32) -> bool {
        self.acquire(|state| is_free(state & !OFFERED).then_some(state & !OFFERED | bits))
    }

    #[cold]
    fn read_contended(&self) {
        turns::after_collision(self.writers_address(), Pace::RWLOCK);
        let mut fairness = Fairness::new();
        while !self.spin_until(|| self.try_read()) {
            let has_room = self.state.load(Relaxed) & WRITE_LOCK != Holder::BITS;
            assert!(has_room, "too many active read locks on RwLock");
            let mark = |state| (!admits_readers(state)).then_some(state | READERS_QUEUED);
            let (address, is_pinned) = (self.readers_address(), is_pinned());
            if (is_pinned && self.barge_in_to_read())
                || self.wait(&READ, address, &mut fairness, mark, is_pinned) == Outcome::Granted
            {
                return;
            }
        }
    }

    #[cold]
    fn write_contended(&self) {
        turns::after_collision(self.writers_address(), Pace::RWLOCK);
        let mut fairness = Fairness::new();
        let mut once_locked = own_write_lock();
        while !self.spin_until(|| self.try_write_as(once_locked)) {
            let mark = |state| (!is_free(state)).then_some(state | WRITERS_QUEUED);
            let (is_pinned, barge_in) = (is_pinned(), || self.barge_in_to_write_as(once_locked));
            if is_pinned && barge_in() {
                return;
            }
            match self.wait(&WRITE, self.writers_address(), &mut fairness, mark, is_pinned) {
                Outcome::Granted if barge_in() => return,
                Outcome::Woken { others_remain: true } => once_locked |= WRITERS_QUEUED,
                _ => {}
            }
        }
    }

    fn spin_until(&self, attempt: impl Fn() -> bool) -> bool {
        let is_queued = || self.state.load(Relaxed) & QUEUED != 0;
        spin_for_lock(|| if attempt() { Some(true) } else { is_queued().then_some(false) })
    }

    /// Waits on `address`, if `mark` finds the lock unavailable and sets the `QUEUED` bit.
    fn wait(
        &self,
        kind: &'static LockKind,
        address: usize,
        fairness: &mut Fairness,
        mark: impl FnMut(u32) -> Option<u32>,
        is_pinned: bool,
    ) -> Outcome {
        let terms = terms_for(Reason::Lock(kind, self.writers_address()), is_pinned);
        let outcome =
            wait_queue::wait_as(address, fairness.entry(Request::LockRwLock), terms, |_| {
                self.state.try_update(Relaxed, Relaxed, mark).is_ok()
            });
        if outcome != Outcome::Refused {
            fairness.woken();
        }
        outcome
    }

    #[cold]
    fn wake_next(&self) {
        loop {
            let state = self.state.load(Relaxed);
            if state == 0 || !is_free(state) {
                return;
            }
            if state & WRITERS_QUEUED == 0 {
                let readers = wait_queue::lock(self.readers_address());
                let starving = readers.first() == Some(Request::LockRwLock);
                return self.dismiss_readers(readers, starving);
            }
            if self.wake_writer() {
                return;
            }
        }
    }

    fn wake_writer(&self) -> bool {
        let mut writers = wait_queue::lock(self.writers_address());
        let granted = writers.first() == Some(Request::LockRwLock)
            && self.try_write_as(OFFERED | WRITERS_QUEUED);
        if !granted {
            self.state.fetch_and(!WRITERS_QUEUED, Relaxed);
        }
        writers.dismiss_first(granted)
    }

    /// Wakes all readers. With `admit`, they hold the lock already, unless a writer does.
    fn dismiss_readers(&self, mut readers: Queue, admit: bool) {
        self.state.fetch_and(!READERS_QUEUED, Relaxed);
        while !readers.is_empty() {
            readers.dismiss_first(admit && self.barge_in_to_read());
        }
    }

    fn writers_address(&self) -> usize {
        ptr::from_ref(self).expose_provenance()
    }

    /// Also within the word, so no other object has it.
    fn readers_address(&self) -> usize {
        self.writers_address() + 1
    }
}
