//! How long a thread spins before it parks.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, Ordering::Relaxed};

use crate::rt::{can_unmount, cancel, is_carrier_idle_otherwise, spin_is_useful, yield_now};

/// Pauses that double in length, so that a spinner leaves the cache line to the thread at work.
pub(super) struct Backoff {
    round: u32,
}

impl Backoff {
    /// Together a microsecond or two, well below the cost of waking an OS thread.
    const ROUNDS: u32 = 7;

    #[inline]
    pub(super) fn new() -> Backoff {
        Backoff { round: 0 }
    }

    /// Starts with a long pause. Looking again at once would pull the cache line back for every
    /// single step of the other thread, where this lets it take dozens.
    #[inline]
    fn patient() -> Backoff {
        Backoff { round: Self::ROUNDS - 3 }
    }

    /// Only the longest pause.
    fn last() -> Backoff {
        Backoff { round: Self::ROUNDS - 1 }
    }

    /// Pauses and returns true, unless it is time to park.
    #[inline]
    fn spin(&mut self) -> bool {
        let worthwhile = self.round < Self::ROUNDS;
        if worthwhile {
            self.after_collision();
        }
        worthwhile
    }

    /// Pauses after losing a race to a thread that has made progress.
    #[inline]
    pub(super) fn after_collision(&mut self) {
        (0..1 << self.round).for_each(|_| spin_loop());
        self.round = Self::ROUNDS.min(self.round + 1);
    }

    /// Waits for a thread that is a few instructions from finishing a step. Only the kernel can
    /// be holding it up, unless it is one of many selects that have yet to make their messages.
    #[cold]
    pub(super) fn for_straggler(&mut self) {
        if self.round < Self::ROUNDS { self.after_collision() } else { yield_now() }
    }
}

/// Repeats `look` until it says whether the lock was taken. False, too, once it is time to park.
#[inline]
pub(crate) fn spin_for_lock(look: impl Fn() -> Option<bool>) -> bool {
    let mut backoff = Backoff::patient();
    loop {
        match look() {
            Some(is_taken) => return is_taken,
            None if !(spin_is_useful() && backoff.spin()) => return false,
            None => {}
        }
    }
}

/// Remembers whether spinning at one place pays, so that a thread whose partner is slow, or has no
/// core, stops wasting its own. Only a hint, so racing updates may be lost.
pub(super) struct Spinner {
    failures: AtomicU8,
    /// How many times a spin goes through a [`Backoff`].
    length: u8,
}

impl Spinner {
    const FAILURES_ALLOWED: u8 = 2;
    const RETRY_EVERY: u8 = 16;

    pub(super) fn new() -> Spinner {
        Spinner { failures: AtomicU8::new(0), length: 1 }
    }

    /// Spins for as long as a sleeping partner takes to wake and answer, after which neither has to
    /// sleep. Since a failure costs more, it begins only at its first retry.
    const fn long() -> Spinner {
        Spinner { failures: AtomicU8::new(Self::FAILURES_ALLOWED), length: 4 }
    }

    /// Repeats `attempt` until it succeeds or it is time to park.
    #[inline]
    pub(super) fn spin<R>(&self, attempt: impl FnMut() -> Option<R>) -> Option<R> {
        // A virtual thread that parks is woken on its partner's carrier, where the two run faster.
        if can_unmount() { None } else { self.spin_if_it_pays(Backoff::patient, attempt) }
    }

    /// Like [`spin`](Self::spin), for a receiver that [may](Follower::may_spin).
    #[inline]
    pub(super) fn spin_for_message<R>(
        &self,
        is_stream: bool,
        attempt: impl FnMut() -> Option<R>,
    ) -> Option<R> {
        self.spin_if_it_pays(if is_stream { Backoff::last } else { Backoff::patient }, attempt)
    }

    #[inline(never)]
    fn spin_if_it_pays<R>(
        &self,
        start: fn() -> Backoff,
        mut attempt: impl FnMut() -> Option<R>,
    ) -> Option<R> {
        let failures = self.failures.load(Relaxed);
        let is_worth_a_try = failures < Self::FAILURES_ALLOWED
            || failures.is_multiple_of(Self::RETRY_EVERY * self.length);
        let length = if is_worth_a_try { self.length } else { 0 };
        for _ in 0..length {
            let mut backoff = start();
            while backoff.spin() {
                if let Some(result) = attempt() {
                    self.failures.store(0, Relaxed);
                    return Some(result);
                }
            }
        }
        self.failures.store(failures.wrapping_add(1), Relaxed);
        None
    }
}

/// Tells a receiver when to pause. One that kept up with a stream of messages would take every cache
/// line from the sender as it fills it. Only hints, as in [`Spinner`].
pub(super) struct Follower {
    /// The low bits of the position at which it last caught up.
    caught_up_at: AtomicU16,
    /// A virtual sender would bring the receiver to its own carrier, by waking it.
    is_sender_platform: AtomicBool,
}

impl Follower {
    /// So many messages in a row make a stream, in which a pause holds up no reply.
    const STREAM: u16 = 16;
    /// A queue with less room would fill up during a pause.
    pub(super) const SMALLEST_BOUND: u64 = 256;

    pub(super) fn new() -> Follower {
        Follower { caught_up_at: AtomicU16::new(0), is_sender_platform: AtomicBool::new(false) }
    }

    /// Called by a sender now and then.
    #[cold]
    pub(super) fn note_sender(&self) {
        if self.is_sender_platform.load(Relaxed) == can_unmount() {
            self.is_sender_platform.store(!can_unmount(), Relaxed);
        }
    }

    #[inline]
    pub(super) fn may_spin(&self) -> bool {
        !can_unmount() || (self.is_sender_platform.load(Relaxed) && is_carrier_idle_otherwise())
    }

    /// Notes that there is no message at `position` yet, and says whether those before were a stream.
    #[inline]
    pub(super) fn catch_up(&self, position: u64) -> bool {
        let in_a_row = (position as u16).wrapping_sub(self.caught_up_at.load(Relaxed));
        self.caught_up_at.store(position as u16, Relaxed);
        in_a_row >= Self::STREAM
    }
}

/// Whether a notification comes soon enough to be worth spinning for.
#[inline]
pub(super) fn spin_for_notification(has_come: impl Fn() -> bool) -> bool {
    // A condition variable has no room for one of its own.
    thread_local!(static SPINNER: Spinner = const { Spinner::long() });
    // Only a wait notices a cancellation, and prompt notifications could put that off for ever.
    let may_spin = !can_unmount() && !cancel::is_cancellable();
    may_spin
        && SPINNER
            .with(|it| it.spin_if_it_pays(Backoff::patient, || has_come().then_some(())))
            .is_some()
}
