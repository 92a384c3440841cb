//! Who may touch a slot's value. One word has its generation, whether it is `LIVE`, and its readers.
//!
//! | `LIVE` | Readers | The value is | Next |
//! |---|---|---|---|
//! | clear | 0 | its owner's: whoever made it so, or took the slot from a free list | `LIVE` in a new generation, by that owner |
//! | set | any | shared | one more reader, who names the generation; one fewer; `LIVE` clear |
//! | clear | some | shared | one fewer, of whom the last becomes the owner |

use crate::sys::atomic::AtomicU64;
use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const LIVE: u64 = 1 << 31;
const READERS: u64 = LIVE - 1;

#[derive(Default)]
pub(crate) struct Lifecycle(AtomicU64);

fn is_live_in(word: u64, generation: u32) -> bool {
    word & !READERS == u64::from(generation) << 32 | LIVE
}

impl Lifecycle {
    /// For the owner, which it then no longer is. Returns the new generation, which is within `mask`.
    pub(crate) fn publish(&self, mask: u32) -> u32 {
        let generation = ((self.0.load(Relaxed) >> 32) as u32).wrapping_add(1) & mask;
        self.0.store(u64::from(generation) << 32 | LIVE, Release);
        generation
    }

    /// Says whether the caller has become a reader.
    pub(crate) fn enter(&self, generation: u32) -> bool {
        let admits = |word| is_live_in(word, generation) && word & READERS != READERS;
        self.0.try_update(Acquire, Relaxed, |word| admits(word).then(|| word + 1)).is_ok()
    }

    /// For a reader. Says whether it has become the owner.
    pub(crate) fn leave(&self) -> bool {
        self.0.fetch_sub(1, AcqRel) & (LIVE | READERS) == 1
    }

    /// Admits no more readers, and says whether the caller has become the owner. `None` if that
    /// generation is over.
    pub(crate) fn close(&self, generation: u32) -> Option<bool> {
        let closed = |word| is_live_in(word, generation).then_some(word & !LIVE);
        self.0.try_update(AcqRel, Relaxed, closed).ok().map(|word| word & READERS == 0)
    }
}
