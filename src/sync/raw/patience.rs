//! How long a thread spins before it parks, and how long it lets others overtake it.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::runtime::wait_queue::{Entry, Request};
use crate::runtime::{can_unmount, cancel, spin_is_useful};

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
    pub(super) fn patient() -> Backoff {
        Backoff { round: Self::ROUNDS - 3 }
    }

    /// Pauses and returns true, unless it is time to park.
    #[inline]
    pub(super) fn spin(&mut self) -> bool {
        let worthwhile = self.round < Self::ROUNDS && spin_is_useful();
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

    /// Waits for a thread that is a few instructions from finishing a step. It cannot unmount
    /// there, so only the kernel can be holding it up.
    #[cold]
    pub(super) fn for_straggler(&mut self) {
        if self.round < Self::ROUNDS { self.after_collision() } else { std::thread::yield_now() }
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
        if can_unmount() { None } else { self.spin_if_it_pays(attempt) }
    }

    #[inline(never)]
    fn spin_if_it_pays<R>(&self, mut attempt: impl FnMut() -> Option<R>) -> Option<R> {
        let failures = self.failures.load(Relaxed);
        let is_worth_a_try = failures < Self::FAILURES_ALLOWED
            || failures.is_multiple_of(Self::RETRY_EVERY * self.length);
        let length = if is_worth_a_try { self.length } else { 0 };
        for _ in 0..length {
            let mut backoff = Backoff::patient();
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

/// Whether a notification comes soon enough to be worth spinning for.
#[inline]
pub(super) fn spin_for_notification(has_come: impl Fn() -> bool) -> bool {
    // A condition variable has no room for one of its own.
    thread_local!(static SPINNER: Spinner = const { Spinner::long() });
    // Only a wait notices a cancellation, and prompt notifications could put that off for ever.
    let may_spin = !can_unmount() && !cancel::is_cancellable();
    may_spin && SPINNER.with(|it| it.spin_if_it_pays(|| has_come().then_some(()))).is_some()
}

/// A waiter's standing with a lock that running threads may take ahead of it.
///
/// Without a limit, a thread that only ever pauses while holding the lock would starve the others
/// of its processor, since they never run while it is free.
pub(super) struct Turn {
    was_woken: bool,
    first_overtaken: Option<Instant>,
}

impl Turn {
    /// A handover leaves the lock idle until its new owner runs, so it has to be rare.
    const LIMIT: Duration = Duration::from_millis(1);

    pub(super) fn new() -> Turn {
        Turn { was_woken: false, first_overtaken: None }
    }

    pub(super) fn woken(&mut self) {
        self.was_woken = true;
    }

    /// How to queue now. Asks for `handover` once the waiter has been overtaken for too long.
    pub(super) fn entry(&mut self, handover: Request) -> Entry {
        let starving = self.was_woken && {
            let now = Instant::now();
            now - *self.first_overtaken.get_or_insert(now) >= Self::LIMIT
        };
        let request = if starving { handover } else { Request::Nothing };
        Entry { request, at_front: self.was_woken }
    }
}
