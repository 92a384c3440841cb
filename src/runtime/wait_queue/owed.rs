//! Wakes from callers that must not wait for a bucket's lock, because they may hold it: a signal
//! handler, or an allocator called from inside the runtime.
//!
//! Such a caller notes the address and tries the lock once more. Everyone who unlocks a bucket then
//! looks for notes. With a `SeqCst` fence on each side, either that try succeeds or the holder sees
//! the note.
//!
//! | A note | Meaning | Next |
//! |---|---|---|
//! | 0 | Free | an address, by whoever owes a wake |
//! | an address | Its waiters are to be woken | 0, by whoever has locked its queue, and wakes them |

use std::iter;

use super::queue::try_lock;
use crate::runtime::atomic::Ordering::{Relaxed, SeqCst};
use crate::runtime::atomic::{AtomicUsize, SPINS_BEFORE_SLEEP, fence, let_others_run, spin_loop};

static NOTES: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];

/// Never less than the number of notes.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Like [`wake`](super::wake). If the queue is busy, *all* its threads are woken a moment later,
/// and none is counted. Async-signal-safe.
pub(crate) fn wake_without_waiting(address: usize, limit: usize) -> usize {
    let attempts = iter::repeat_with(|| try_lock(address).ok_or_else(spin_loop));
    if let Some(mut queue) = attempts.take(SPINS_BEFORE_SLEEP as usize).flatten().next() {
        return queue.wake(limit);
    }
    owe(address);
    settle();
    0
}

fn owe(address: usize) {
    COUNT.fetch_add(1, SeqCst);
    loop {
        for note in &NOTES {
            match note
                .fetch_update(SeqCst, SeqCst, |it| (it == 0 || it == address).then_some(address))
            {
                Ok(0) => return,
                Ok(_) => {
                    COUNT.fetch_sub(1, SeqCst);
                    return;
                }
                Err(_) => {}
            }
        }
        let_others_run();
    }
}

/// Settles what it can when it is dropped, which must follow an unlock.
pub(super) struct Settle;

impl Drop for Settle {
    #[inline]
    fn drop(&mut self) {
        settle();
    }
}

#[inline]
fn settle() {
    fence(SeqCst);
    if COUNT.load(Relaxed) != 0 {
        settle_notes();
    }
}

#[cold]
fn settle_notes() {
    for note in &NOTES {
        let address = note.load(SeqCst);
        if address != 0
            && let Some(mut queue) = try_lock(address)
            && note.compare_exchange(address, 0, SeqCst, Relaxed).is_ok()
        {
            COUNT.fetch_sub(1, SeqCst);
            queue.wake(usize::MAX);
        }
    }
}
