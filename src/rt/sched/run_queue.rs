//! A processor's runnable threads, and the record of which carrier owns it.
//!
//! One lock covers both, so a carrier that has lost the processor can never leave a thread in its
//! queue. The atomics are written under the lock, and let others look without taking it.
//!
//! | `owner` | `turn` | Meaning | Who may change the owner |
//! |---|---|---|---|
//! | `VACANT` | even | The processor is not in use; its queue is empty | whoever staffs it |
//! | a carrier | even | The owner is in the scheduler, or asleep in it | the owner |
//! | a carrier | odd | The owner runs a thread; each thread gets a new number | anyone who names this turn |

use std::collections::VecDeque;
use std::{iter, mem};

use super::spin_lock::{Pass, SpinLock};
use crate::rt::tuning::QUEUE_CAPACITY;
use crate::sys::atomic::Ordering::Relaxed;
use crate::sys::atomic::{AtomicU64, AtomicUsize};

/// The owner of a processor that has none. Carriers count from 1.
pub(crate) const VACANT: usize = 0;

/// What a carrier shows to use a queue as its owner.
pub(crate) struct Key {
    pub(crate) id: usize,
    pass: Pass,
}

impl Key {
    pub(crate) fn new(id: usize) -> Key {
        Key { id, pass: Pass::new() }
    }
}

/// A queued thread remembers its position, so that a joiner finds it without a search.
pub(crate) trait Queued {
    fn set_position(&mut self, position: u32);

    /// Called on a cold thread a few turns before its own.
    fn prefetch(&self) {}

    /// Called on a cold thread as the one before it starts.
    fn warm_up(&mut self) {}
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// Ahead of all others. The thread that was there goes to the back.
    Next,
    Back,
}

#[derive(Clone, Copy)]
pub(crate) enum End {
    Front,
    Back,
}

/// The positions of the threads that wait their turn, which the one that runs next does not.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    /// Advances, and wraps, whenever a thread leaves the front.
    pub(crate) front: u32,
    pub(crate) len: usize,
}

impl Span {
    pub(crate) fn back(self) -> u32 {
        self.front.wrapping_add(self.len as u32)
    }
}

/// Zero unless `to` lies behind `from` in the queue.
pub(crate) fn distance(from: u32, to: u32) -> u32 {
    to.wrapping_sub(from).cast_signed().max(0).cast_unsigned()
}

/// What another carrier can see of a queue without its lock.
#[derive(Clone, Copy)]
pub(crate) struct Glance {
    pub(crate) len: usize,
    pub(crate) turn: u64,
}

impl Glance {
    pub(crate) fn is_running(self) -> bool {
        self.turn % 2 == 1
    }

    pub(crate) fn threads_run_since(self, earlier: Glance) -> usize {
        (self.turn.saturating_sub(earlier.turn) / 2) as usize
    }
}

pub(crate) struct RunQueue<T> {
    threads: SpinLock<Threads<T>>,
    owner: AtomicUsize,
    turn: AtomicU64,
    len: AtomicUsize,
}

struct Threads<T> {
    next: Option<T>,
    /// Never grows under the lock, since the allocator may block.
    fifo: VecDeque<T>,
    front_position: u32,
    /// About how many threads at the front have left the cache.
    cold: usize,
}

impl<T: Queued> Threads<T> {
    #[inline]
    fn len(&self) -> usize {
        self.fifo.len() + usize::from(self.next.is_some())
    }

    #[inline]
    fn room(&self) -> usize {
        self.fifo.capacity() - self.fifo.len()
    }

    #[inline]
    fn push_back(&mut self, mut thread: T) {
        thread.set_position(self.front_position.wrapping_add(self.fifo.len() as u32));
        self.fifo.push_back(thread);
    }

    #[inline]
    fn pop_front(&mut self) -> Option<T> {
        let thread = self.fifo.pop_front()?;
        self.front_position = self.front_position.wrapping_add(1);
        Some(thread)
    }

    #[inline(never)]
    fn warm_up(&mut self) {
        self.cold = (self.cold - 1).min(self.fifo.len());
        self.fifo.get(3).inspect(|thread| thread.prefetch());
        if let Some(front) = self.fifo.front_mut() {
            front.warm_up();
        }
    }

    #[inline]
    fn put_next(&mut self, thread: Option<T>) {
        if let Some(displaced) = mem::replace(&mut self.next, thread) {
            self.push_back(displaced);
        }
    }
}

impl<T: Queued> RunQueue<T> {
    pub(crate) fn new() -> RunQueue<T> {
        let fifo = VecDeque::with_capacity(QUEUE_CAPACITY);
        RunQueue {
            threads: SpinLock::new(Threads { next: None, fifo, front_position: 0, cold: 0 }),
            owner: AtomicUsize::new(VACANT),
            turn: AtomicU64::new(0),
            len: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(crate) fn owner(&self) -> usize {
        self.owner.load(Relaxed)
    }

    #[inline]
    pub(crate) fn glance(&self) -> Glance {
        Glance { len: self.len.load(Relaxed), turn: self.turn.load(Relaxed) }
    }

    /// Whether anyone but a carrier with its key has locked the queue since the last call.
    pub(crate) fn had_stranger(&self) -> bool {
        self.threads.had_stranger()
    }

    /// Lets `carrier` use the queue with no atomic exchange, until someone else needs it.
    pub(crate) fn favour(&self, carrier: &Key) {
        self.threads.favour(&carrier.pass);
    }

    /// Returns the new length. Refuses if `carrier` is not the owner, or if it would have to wait
    /// or allocate.
    #[inline(always)]
    pub(crate) fn push(&self, carrier: &Key, thread: T, place: Place) -> Result<usize, T> {
        if self.owner() != carrier.id {
            // Said without the lock, which would end the owner's favour.
            return Err(thread);
        }
        let Some(mut threads) = self.threads.try_lock_with(&carrier.pass) else {
            return Err(thread);
        };
        if self.owner() != carrier.id || threads.room() == 0 {
            return Err(thread);
        }
        match place {
            Place::Next => threads.put_next(Some(thread)),
            Place::Back => threads.push_back(thread),
        }
        let len = threads.len();
        self.len.store(len, Relaxed);
        Ok(len)
    }

    /// Moves all of `arrivals` to the back, unless `carrier` is not the owner.
    pub(crate) fn append(&self, carrier: &Key, arrivals: &mut Vec<T>) {
        loop {
            let mut threads = self.threads.lock_with(&carrier.pass);
            if self.owner() != carrier.id {
                return;
            }
            if threads.room() >= arrivals.len() {
                arrivals.drain(..).for_each(|thread| threads.push_back(thread));
                return self.len.store(threads.len(), Relaxed);
            }
            let needed = threads.fifo.len() + arrivals.len();
            drop(threads);
            self.reallocate(carrier, 2 * needed);
        }
    }

    /// Gives back the memory of a queue that was long.
    pub(crate) fn shrink(&self, carrier: &Key) {
        if self.threads.lock_with(&carrier.pass).fifo.capacity() > QUEUE_CAPACITY {
            self.reallocate(carrier, QUEUE_CAPACITY);
        }
    }

    fn reallocate(&self, carrier: &Key, capacity: usize) {
        let mut other = VecDeque::with_capacity(capacity);
        let mut threads = self.threads.lock_with(&carrier.pass);
        if threads.fifo.len() <= capacity {
            other.append(&mut threads.fifo);
            mem::swap(&mut threads.fifo, &mut other);
        }
    }

    /// Ends the owner's turn, and begins another if a thread is waiting.
    #[inline(always)]
    pub(crate) fn pop(&self, carrier: &Key) -> Option<T> {
        let mut threads = self.threads.lock_with(&carrier.pass);
        if self.owner() != carrier.id {
            return None;
        }
        let thread = threads.next.take().or_else(|| {
            let thread = threads.pop_front();
            if threads.cold != 0 {
                threads.warm_up();
            }
            thread
        });
        self.len.store(threads.len(), Relaxed);
        self.end_turn_and(thread.is_some());
        thread
    }

    /// Ends the owner's turn. Says whether `carrier` is the owner, which it then stays.
    pub(crate) fn pause(&self, carrier: &Key) -> bool {
        let _threads = self.threads.lock_with(&carrier.pass);
        let is_owner = self.owner() == carrier.id;
        if is_owner {
            self.end_turn_and(false);
        }
        is_owner
    }

    #[inline]
    fn end_turn_and(&self, begin_another: bool) {
        let ended = (self.turn.load(Relaxed) + 1) & !1;
        self.turn.store(ended + u64::from(begin_another), Relaxed);
    }

    /// The present turn, if `carrier` is the owner.
    pub(crate) fn turn_of(&self, carrier: &Key) -> Option<u64> {
        let _threads = self.threads.lock_with(&carrier.pass);
        (self.owner() == carrier.id).then(|| self.turn.load(Relaxed))
    }

    /// Makes `successor` the owner, unless the turn is no longer `turn`.
    pub(crate) fn transfer(&self, turn: u64, successor: usize) -> bool {
        let _threads = self.threads.lock();
        let unchanged = self.turn.load(Relaxed) == turn;
        if unchanged {
            self.owner.store(successor, Relaxed);
            // A new number, so that nobody can name this turn again.
            self.turn.store((turn + 2) & !1, Relaxed);
        }
        unchanged
    }

    /// Makes the thread at `position` run next if `is_wanted` accepts it, and says so. The
    /// thread at the front stays there, since its turn is near anyway.
    #[inline]
    pub(crate) fn promote(
        &self,
        carrier: &Key,
        position: u32,
        is_wanted: impl FnOnce(&T) -> bool,
    ) -> bool {
        let Some(mut threads) = self.threads.try_lock_with(&carrier.pass) else { return false };
        let index = position.wrapping_sub(threads.front_position) as usize;
        if index == 0 || !threads.fifo.get(index).is_some_and(is_wanted) {
            return false;
        }
        let thread = threads.fifo.swap_remove_back(index);
        if let Some(moved) = threads.fifo.get_mut(index) {
            moved.set_position(position);
        }
        threads.put_next(thread);
        true
    }

    /// Shows `visit`, which neither blocks nor allocates, up to `most` threads.
    pub(crate) fn visit(&self, most: usize, visit: impl FnMut(&T)) {
        let threads = self.threads.lock();
        threads.next.iter().chain(&threads.fifo).take(most).for_each(visit);
    }

    /// Where a debugger finds the thread that runs next, and the rest.
    pub(crate) fn addresses(&self) -> [usize; 2] {
        let threads = self.threads.lock();
        [(&raw const threads.next).addr(), (&raw const threads.fifo).addr()]
    }

    /// The position of the first thread that is wanted, of the `most` from position `from` on. Or else
    /// the position after those.
    pub(crate) fn find(
        &self,
        carrier: &Key,
        from: u32,
        most: u32,
        is_wanted: impl Fn(u32, &T) -> bool,
    ) -> Result<u32, u32> {
        let threads = self.threads.lock_with(&carrier.pass);
        let start = (distance(threads.front_position, from) as usize).min(threads.fifo.len());
        let mut position = threads.front_position.wrapping_add(start as u32);
        for thread in threads.fifo.range(start..).take(most as usize) {
            if is_wanted(position, thread) {
                return Ok(position);
            }
            position = position.wrapping_add(1);
        }
        Err(position)
    }

    /// Those that the thread at `position` passes keep their order, one position further back.
    pub(crate) fn move_to_front(&self, carrier: &Key, position: u32) {
        let mut threads = self.threads.lock_with(&carrier.pass);
        let index = position.wrapping_sub(threads.front_position) as usize;
        if let Some(thread) = threads.fifo.remove(index) {
            threads.fifo.push_front(thread);
            // Further back, a joiner would not find its thread, and would wait for its turn.
            let Threads { fifo, front_position, .. } = &mut *threads;
            for (index, passed) in fifo.iter_mut().take((index + 1).min(QUEUE_CAPACITY)).enumerate()
            {
                passed.set_position(front_position.wrapping_add(index as u32));
            }
        }
    }

    /// Has each thread that is queued now fetched into the cache just before its turn.
    pub(crate) fn note_cold(&self, carrier: &Key) {
        let mut threads = self.threads.lock_with(&carrier.pass);
        threads.cold = threads.fifo.len();
    }

    pub(crate) fn span(&self, carrier: &Key) -> Span {
        let threads = self.threads.lock_with(&carrier.pass);
        Span { front: threads.front_position, len: threads.fifo.len() }
    }

    /// Sends the thread that would run next to the back.
    pub(crate) fn demote_next(&self, carrier: &Key) {
        let mut threads = self.threads.lock_with(&carrier.pass);
        if threads.room() > 0 {
            threads.put_next(None);
        } else if let Some(front) = threads.pop_front() {
            threads.put_next(Some(front));
        }
    }

    /// Moves up to `count` threads from one end into the spare capacity of `loot`, oldest first.
    pub(crate) fn steal(&self, count: usize, end: End, loot: &mut Vec<T>) {
        let mut threads = self.threads.lock();
        let count = count.min(loot.capacity() - loot.len());
        match (end, threads.fifo.len().checked_sub(count)) {
            (End::Back, Some(left)) => loot.extend(threads.fifo.drain(left..)),
            _ => {
                let oldest = || threads.pop_front().or_else(|| threads.next.take());
                loot.extend(iter::from_fn(oldest).take(count));
            }
        }
        self.len.store(threads.len(), Relaxed);
    }
}
