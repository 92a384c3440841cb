//! The lock-free queue of a buffered channel: many senders, one receiver, perhaps a bound.
//!
//! A sender claims a position with one compare-and-swap on the *tail*, writes its slot and stamps
//! it. The receiver watches the stamp at the *head*. Each side keeps the other's "wake me" flag in
//! the word that it has to change anyway, so finding a sleeper costs nothing extra.
//!
//! | Word | Bits | Set by | Cleared by |
//! |---|---|---|---|
//! | tail | The next position to claim | Senders | |
//! | tail | `LINKING`: the word is frozen | The sender that claims a block's first slot | It, once the block is linked |
//! | tail | `RECEIVER_PARKED`: `waker` is full | The receiver, if head and tail are equal | Whoever then takes the waker |
//! | tail | `BOOKINGS`: room that others may not claim | A select adds one | It, as it claims or gives up |
//! | tail | `SENDERS_GONE`, `RECEIVER_GONE` | That side, at its end | |
//! | head | The next position to read | The receiver | |
//! | head | `SENDERS_QUEUED` | A sender that queues, or was woken and left others queued | Whoever then wakes one |
//!
//! Senders are woken one at a time, and each wakes the next if there is still room. Waking one for
//! every message would only have most of them find the queue full again.
//!
//! A select *books* room before it has a message, and claims its position afterwards. The receiver sees no booking.

use std::ptr::{self, NonNull};
use std::sync::mpsc::{TryRecvError, TrySendError};

use super::block::{Block, Position, Shape, Slot};
use super::spin::{Backoff, Follower, Spinner};
use crate::rt::wait_queue;
use crate::rt::wait_queue::{Entry, Outcome, Request};
use crate::rt::{Wait, Wake, Waker};
use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sys::atomic::{AtomicBool, AtomicPtr, AtomicU64, UnsafeCell};
use crate::sys::fork;

const LINKING: u64 = 1;
const RECEIVER_PARKED: u64 = 2;
const SENDERS_GONE: u64 = 4;
const RECEIVER_GONE: u64 = 8;
const BOOKING: u64 = 16;
const BOOKINGS: u64 = 15 * BOOKING;
const SENDERS_QUEUED: u64 = 1;
/// Where the position starts, in both words.
const SHIFT: u32 = 8;

const UNBOUNDED: u64 = u64::MAX;

/// The tail word as a successful sender found it, and the block of its position.
type Claim<T> = (u64, *mut Block<T>);

/// The first position that is neither claimed nor booked.
fn first_free(tail: u64) -> Position {
    (tail >> SHIFT) + (tail & BOOKINGS) / BOOKING
}

/// The gaps keep what the two ends write on different cache lines, without the slow allocation that a
/// large alignment would need. The fields that never change lie next to the gaps, and widen them.
#[repr(C)]
pub(crate) struct Queue<T> {
    tail: Tail<T>,
    _gap: [u8; 40],
    /// Where an enum of channels keeps its tag, which both ends read for every message. It shares a
    /// line with nothing that either writes.
    _niche: bool,
    _second_gap: [u8; 31],
    head: Head<T>,
}

#[repr(C)]
struct Tail<T> {
    word: AtomicU64,
    /// The block of the last claimed position.
    block: AtomicPtr<Block<T>>,
    /// Positions below this are known to have room, which saves looking at the head.
    limit: AtomicU64,
    /// The receiver's while `RECEIVER_PARKED` is clear, unless a sender has just cleared it.
    waker: UnsafeCell<Option<Waker>>,
    /// The process that `waker` is from. It is owned with that, but is cheaper to copy apart.
    waker_process: UnsafeCell<u32>,
    spinner: Spinner,
    shape: Shape,
}

#[repr(C)]
struct Head<T> {
    shape: Shape,
    bound: u64,
    /// Leads to the very first block, as `Block::next` does to the others.
    first_block: AtomicPtr<Block<T>>,
    word: AtomicU64,
    /// The block of the last position read. Only the receiver uses this.
    block: AtomicPtr<Block<T>>,
    /// A used block, kept for the next sender that needs one.
    spare_block: AtomicPtr<Block<T>>,
    follower: Follower,
    spinner: Spinner,
    /// Only the receiver uses this.
    has_woken_sender: AtomicBool,
}

// SAFETY: each message passes from one thread to one other, and is never shared.
unsafe impl<T: Send> Send for Queue<T> {}
// SAFETY: as above. The methods that only one thread may call are unsafe.
unsafe impl<T: Send> Sync for Queue<T> {}

impl<T> Queue<T> {
    /// `bound` is not zero.
    pub(crate) fn new(bound: Option<usize>, shape: Shape) -> Queue<T> {
        let bound = bound.map_or(UNBOUNDED, |bound| bound as u64);
        let no_block = || AtomicPtr::new(ptr::null_mut());
        Queue {
            tail: Tail {
                word: AtomicU64::new(0),
                block: no_block(),
                limit: AtomicU64::new(bound),
                waker: UnsafeCell::new(None),
                waker_process: UnsafeCell::new(0),
                spinner: Spinner::new(),
                shape,
            },
            _gap: [0; _],
            _niche: false,
            _second_gap: [0; _],
            head: Head {
                word: AtomicU64::new(0),
                block: no_block(),
                first_block: no_block(),
                spare_block: no_block(),
                spinner: Spinner::new(),
                follower: Follower::new(),
                has_woken_sender: AtomicBool::new(false),
                bound,
                shape,
            },
        }
    }

    /// Identifies the queue, and is where its senders wait.
    pub(crate) fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }
}

/// The senders' end.
impl<T> Queue<T> {
    #[inline]
    pub(crate) fn push(&self, message: T) -> Result<(), TrySendError<T>> {
        self.fill(self.claim_quickly().map_or_else(|| self.claim_slowly(0), Ok), message)
    }

    pub(super) fn is_bounded(&self) -> bool {
        self.head.bound != UNBOUNDED
    }

    #[inline]
    fn has_room_for_a_stream(&self) -> bool {
        self.head.bound >= Follower::SMALLEST_BOUND
    }

    /// Called once for each block or lap, when a sender has to look at the head anyway.
    #[inline]
    fn introduce_sender(&self) {
        if self.has_room_for_a_stream() {
            self.head.follower.note_sender();
        }
    }

    /// Keeps room for one message from all other senders.
    pub(super) fn book(&self) -> Result<(), TrySendError<()>> {
        let mut backoff = Backoff::new();
        loop {
            let tail = self.tail.word.load(Acquire);
            if tail & RECEIVER_GONE != 0 {
                return Err(TrySendError::Disconnected(()));
            } else if !self.has_room_at(first_free(tail)) {
                return Err(TrySendError::Full(()));
            } else if tail & LINKING != 0 || tail & BOOKINGS == BOOKINGS {
                backoff.for_straggler();
            } else if self.move_tail(tail, tail + BOOKING) {
                return Ok(());
            }
        }
    }

    /// # Safety
    /// The caller has a booking, here and below, and gives it up.
    pub(super) unsafe fn push_booked(&self, message: T) -> Result<(), TrySendError<T>> {
        self.fill(self.claim_slowly(BOOKING), message)
    }

    pub(super) unsafe fn cancel_booking(&self) {
        let mut backoff = Backoff::new();
        let without = |tail| (tail & LINKING == 0).then(|| tail - BOOKING);
        while self.tail.word.try_update(AcqRel, Relaxed, without).is_err() {
            backoff.for_straggler();
        }
        wait_queue::wake(self.address(), 1);
    }

    #[inline(always)]
    fn fill(
        &self,
        claim: Result<Claim<T>, TrySendError<()>>,
        message: T,
    ) -> Result<(), TrySendError<T>> {
        let (tail, block) = match claim {
            Ok(claim) => claim,
            Err(TrySendError::Full(())) => return Err(TrySendError::Full(message)),
            Err(TrySendError::Disconnected(())) => return Err(TrySendError::Disconnected(message)),
        };
        let position = tail >> SHIFT;
        // SAFETY: the position is ours and has room, and its block lives until it has been read.
        // The claim cleared `RECEIVER_PARKED`.
        unsafe {
            Slot::write(Block::slot(block, self.tail.shape, position), position, message);
            self.wake_receiver_if_parked(tail);
        }
        Ok(())
    }

    /// One attempt at the usual case.
    #[inline]
    fn claim_quickly(&self) -> Option<Claim<T>> {
        let tail = self.tail.word.load(Acquire);
        let is_usual = tail & (RECEIVER_GONE | LINKING | BOOKINGS) == 0
            && !self.tail.shape.begins_block(tail >> SHIFT)
            && self.has_room_at(tail >> SHIFT);
        if is_usual { self.claim_in_same_block(tail, 0) } else { None }
    }

    /// `booked` is the booking that it uses up, or zero.
    #[cold]
    fn claim_slowly(&self, booked: u64) -> Result<Claim<T>, TrySendError<()>> {
        let mut backoff = Backoff::new();
        loop {
            let tail = self.tail.word.load(Acquire);
            let attempt = if tail & RECEIVER_GONE != 0 {
                return Err(TrySendError::Disconnected(()));
            } else if tail & LINKING != 0 {
                backoff.for_straggler();
                continue;
            } else if booked == 0 && !self.has_room_at(first_free(tail)) {
                return Err(TrySendError::Full(()));
            } else if self.tail.shape.begins_block(tail >> SHIFT) {
                self.claim_in_new_block(tail, (tail & BOOKINGS) - booked)
            } else {
                self.claim_in_same_block(tail, (tail & BOOKINGS) - booked)
            };
            match attempt {
                Some(claim) => return Ok(claim),
                None => backoff.after_collision(),
            }
        }
    }

    #[inline]
    fn claim_in_same_block(&self, tail: u64, bookings: u64) -> Option<Claim<T>> {
        // If the claim succeeds the tail has not moved, so this was its block.
        let block = self.tail.block.load(Acquire);
        self.move_tail(tail, ((tail >> SHIFT) + 1) << SHIFT | bookings).then_some((tail, block))
    }

    #[inline]
    fn move_tail(&self, from: u64, to: u64) -> bool {
        self.tail.word.compare_exchange(from, to, AcqRel, Relaxed).is_ok()
    }

    #[inline]
    fn limit_at(&self, head: u64) -> Position {
        (head >> SHIFT).saturating_add(self.head.bound)
    }

    #[inline]
    fn has_room_at(&self, position: Position) -> bool {
        if position < self.tail.limit.load(Acquire) {
            return true;
        }
        let limit = self.limit_at(self.head.word.load(Acquire));
        if position < limit {
            // A slower sender may overwrite this with a lower limit, which is still true.
            self.tail.limit.store(limit, Release);
            self.introduce_sender();
        }
        position < limit
    }

    fn claim_in_new_block(&self, tail: u64, bookings: u64) -> Option<Claim<T>> {
        self.introduce_sender();
        // Allocated first, since the allocator may block and others spin while the tail is frozen.
        let spare = NonNull::new(self.head.spare_block.swap(ptr::null_mut(), Acquire));
        let block = spare.unwrap_or_else(|| Block::allocate(self.tail.shape));
        let claimed = ((tail >> SHIFT) + 1) << SHIFT | bookings;
        if !self.move_tail(tail, claimed | LINKING) {
            // SAFETY: nobody else knows of the block.
            unsafe { self.retire(block.as_ptr()) };
            return None;
        }
        let previous = self.tail.block.load(Relaxed);
        // SAFETY: the receiver keeps a block until it has followed its link.
        unsafe { self.link_after(previous) }.store(block.as_ptr(), Release);
        self.tail.block.store(block.as_ptr(), Release);
        self.tail.word.store(claimed, Release);
        Some((tail, block.as_ptr()))
    }

    /// # Safety
    /// The caller has cleared `RECEIVER_PARKED` in the word that was `tail`.
    #[inline]
    unsafe fn wake_receiver_if_parked(&self, tail: u64) {
        if tail & RECEIVER_PARKED != 0 {
            // SAFETY: clearing the bit gave the cell to the caller, until the waker fires.
            let (waker, process) = unsafe {
                (
                    self.tail.waker.with_mut(|it| (*it).take()),
                    self.tail.waker_process.with_mut(|it| *it),
                )
            };
            // A forked child has no such receiver, and may have given its stack to a new thread.
            if process != fork::owner_of_memory() {
                std::hint::cold_path();
                waker.into_iter().for_each(Waker::defuse);
            }
        }
    }

    /// Whether room appears soon enough to be worth spinning for.
    pub(crate) fn spin_for_room(&self) -> bool {
        let look = || self.has_room_at(first_free(self.tail.word.load(Relaxed))).then_some(());
        self.tail.spinner.spin(look).is_some()
    }

    /// Waits until there may be room. After [`Outcome::Woken`] with others remaining, the caller
    /// must wait again or call [`pass_turn`](Self::pass_turn).
    pub(crate) fn wait_for_room(&self, at_front: bool, terms: Wait) -> Outcome {
        let entry = Entry { request: Request::Nothing, at_front };
        wait_queue::wait_as(self.address(), entry, terms, |_| self.flag_senders_and_see_full())
    }

    /// Sees to it that the next queued sender is woken, now or once there is room.
    pub(crate) fn pass_turn(&self) {
        if !self.flag_senders_and_see_full() {
            let head = self.head.word.fetch_and(!SENDERS_QUEUED, Relaxed);
            self.wake_sender_if_queued(head);
        }
    }

    pub(super) fn flag_senders_and_see_full(&self) -> bool {
        let limit = self.limit_at(self.head.word.fetch_or(SENDERS_QUEUED, Acquire));
        let tail = self.tail.word.load(Relaxed);
        tail & RECEIVER_GONE == 0 && first_free(tail) >= limit
    }

    /// Called once, after the last push.
    pub(crate) fn close_sending(&self) {
        let close = |tail| Some(tail & !RECEIVER_PARKED | SENDERS_GONE);
        let (Ok(tail) | Err(tail)) = self.tail.word.try_update(AcqRel, Relaxed, close);
        // SAFETY: just cleared.
        unsafe { self.wake_receiver_if_parked(tail) };
    }
}

/// The receiver's end. Only one thread at a time may call the unsafe methods.
impl<T> Queue<T> {
    /// The next message, if its sender has finished writing it. Does not touch the tail.
    #[inline]
    pub(crate) unsafe fn pop_ready(&self) -> Option<T> {
        // SAFETY: the caller is the receiver. The head moves on, so the message is read only once.
        unsafe {
            let (position, block, slot) = self.front()?;
            let message = slot.holds(position).then(|| slot.read())?;
            self.advance(position, block);
            Some(message)
        }
    }

    /// The head's position, block and slot, unless that block has yet to be linked.
    #[inline(always)]
    unsafe fn front(&self) -> Option<(Position, *mut Block<T>, &Slot<T>)> {
        let position = self.head.word.load(Relaxed) >> SHIFT;
        let (shape, mut block) = (self.head.shape, self.head.block.load(Relaxed));
        if shape.begins_block(position) {
            // SAFETY: the head's block is alive.
            block = NonNull::new(unsafe { self.link_after(block) }.load(Acquire))?.as_ptr();
        }
        // SAFETY: only the receiver retires blocks, and it has not passed this one.
        Some((position, block, unsafe { &*Block::slot(block, shape, position) }))
    }

    /// Moves the head past the front, whose slot has been read.
    #[inline(always)]
    unsafe fn advance(&self, position: Position, block: *mut Block<T>) {
        let (head, previous) = ((position + 1) << SHIFT, self.head.block.load(Relaxed));
        if self.is_bounded() {
            if self.wake_sender_if_queued(self.head.word.swap(head, Release)) {
                self.head.has_woken_sender.store(true, Relaxed);
            }
        } else {
            self.head.word.store(head, Relaxed);
        }
        if block != previous {
            self.head.block.store(block, Relaxed);
            // SAFETY: all of its slots have been written and read, and its link followed.
            unsafe { self.retire(previous) };
        }
    }

    #[inline]
    pub(crate) unsafe fn pop(&self) -> Result<T, TryRecvError> {
        // SAFETY: the caller is the receiver.
        unsafe {
            loop {
                if let Some(message) = self.pop_ready() {
                    return Ok(message);
                }
                self.peek()?;
            }
        }
    }

    /// Succeeds if [`pop_ready`](Self::pop_ready) will. Waits for a sender that has claimed its slot,
    /// since later sends may have returned already, and they must not seem to be missing.
    pub(super) unsafe fn peek(&self) -> Result<(), TryRecvError> {
        let mut backoff = Backoff::new();
        loop {
            // SAFETY: the caller is the receiver.
            if unsafe { self.front() }.is_some_and(|(position, _, slot)| slot.holds(position)) {
                return Ok(());
            }
            let tail = self.tail.word.load(Acquire);
            if tail >> SHIFT == self.head.word.load(Relaxed) >> SHIFT {
                let ended = tail & SENDERS_GONE != 0;
                return Err(if ended { TryRecvError::Disconnected } else { TryRecvError::Empty });
            }
            backoff.for_straggler();
        }
    }

    /// The next message, if it comes soon enough to be worth spinning for.
    #[inline]
    pub(crate) unsafe fn spin_for_message(&self) -> Option<T> {
        // SAFETY: the caller is the receiver.
        if self.head.follower.may_spin() { unsafe { self.follow() } } else { None }
    }

    #[inline(never)]
    unsafe fn follow(&self) -> Option<T> {
        let Head { word, follower, spinner, .. } = &self.head;
        let is_stream =
            follower.catch_up(word.load(Relaxed) >> SHIFT) && self.has_room_for_a_stream();
        // SAFETY: the caller is the receiver.
        spinner.spin_for_message(is_stream, || unsafe { self.pop_ready() })
    }

    /// Waits until a position has been claimed or the senders are gone.
    #[inline(always)]
    pub(crate) unsafe fn wait_for_message(&self, terms: Wait) -> Wake {
        // SAFETY: the caller is the receiver, and has no waker here.
        unsafe { terms.block(|waker| drop(self.leave_waker(waker)), || self.withdraw_waker()) }
    }

    /// The tail of a queue that is empty and open, and has neither a waker nor a booking.
    #[inline(always)]
    fn empty_tail(&self) -> u64 {
        self.head.word.load(Relaxed) & !SENDERS_QUEUED
    }

    /// Flips `RECEIVER_PARKED` from `parked`, if the queue is empty and open.
    #[inline(always)]
    fn flip_if_empty(&self, parked: u64) -> bool {
        let expected = self.empty_tail() | parked;
        let flipped = |tail| (tail & !BOOKINGS == expected).then_some(tail ^ RECEIVER_PARKED);
        self.tail.word.try_update(AcqRel, Relaxed, flipped).is_ok()
    }

    /// Has `waker` fired once a position has been claimed or the senders are gone, or gives it back if that
    /// is so. Any earlier waker has fired or been withdrawn.
    #[inline(always)]
    unsafe fn leave_waker(&self, waker: Waker) -> Option<Waker> {
        // SAFETY: the bit is clear, and no sender has cleared it.
        let exchange = |new| self.tail.waker.with_mut(|waker| unsafe { waker.replace(new) });
        exchange(Some(waker));
        // SAFETY: as above.
        self.tail.waker_process.with_mut(|it| unsafe { *it = fork::owner_of_memory() });
        if self.flip_if_empty(0) { None } else { exchange(None) }
    }

    #[inline(always)]
    pub(super) unsafe fn withdraw_waker(&self) -> Option<Waker> {
        let is_ours = self.flip_if_empty(RECEIVER_PARKED);
        // SAFETY: we have cleared the bit.
        is_ours.then(|| self.tail.waker.with_mut(|waker| unsafe { (*waker).take() }))?
    }

    /// For a select, which may name the queue twice. False if there is no need to wait.
    #[inline]
    pub(super) unsafe fn watch(&self, waker: impl FnOnce() -> Waker) -> bool {
        match (self.tail.word.load(Relaxed) & !BOOKINGS) ^ self.empty_tail() {
            // SAFETY: the caller is the receiver. A sender that had its earlier waker would have moved the tail.
            0 => unsafe { self.leave_waker(waker()) }.is_none(),
            difference => difference == RECEIVER_PARKED,
        }
    }

    /// Refuses further messages, and drops those that are queued.
    pub(crate) unsafe fn close_receiving(&self) {
        let mut backoff = Backoff::new();
        let close = |tail| (tail & LINKING == 0).then_some(tail | RECEIVER_GONE);
        while self.tail.word.try_update(AcqRel, Relaxed, close).is_err() {
            backoff.for_straggler();
        }
        if self.is_bounded() {
            wait_queue::wake(self.address(), usize::MAX);
        }
        // SAFETY: the caller is the receiver.
        while unsafe { self.pop() }.is_ok() {}
    }

    #[inline]
    fn wake_sender_if_queued(&self, head: u64) -> bool {
        head & SENDERS_QUEUED != 0 && wait_queue::wake(self.address(), 1) != 0
    }

    /// Raised by a receive that wakes a sender, for the receiver's next select to lower.
    #[inline]
    pub(super) fn has_woken_sender(&self) -> &AtomicBool {
        &self.head.has_woken_sender
    }

    /// # Safety
    /// `block` is null, or alive for as long as the result is used.
    #[inline]
    unsafe fn link_after(&self, block: *mut Block<T>) -> &AtomicPtr<Block<T>> {
        // SAFETY: promised by the caller.
        if block.is_null() { &self.head.first_block } else { unsafe { &(*block).next } }
    }

    /// Makes `block` the spare, unless it is null.
    ///
    /// # Safety
    /// It holds no message, and no other thread will use it.
    #[cold]
    unsafe fn retire(&self, block: *mut Block<T>) {
        if !block.is_null() {
            // SAFETY: both this block and the one that the swap returns are the caller's alone.
            unsafe {
                (*block).next.store(ptr::null_mut(), Relaxed);
                Block::free(self.head.spare_block.swap(block, AcqRel), self.head.shape);
            }
        }
    }
}

impl<T> Drop for Queue<T> {
    fn drop(&mut self) {
        // SAFETY: no other thread is left. With every message read, just these two blocks remain.
        unsafe {
            while self.pop().is_ok() {}
            Block::free(self.head.block.load(Relaxed), self.head.shape);
            Block::free(self.head.spare_block.load(Relaxed), self.head.shape);
        }
    }
}
