//! How a lock names the thread that holds it: in 28 bits of its word, written by the very
//! instruction that locks.

use std::num::NonZero;

/// Linux's `PID_MAX_LIMIT`, which every OS thread's number is below.
const OS_IDS: u32 = 1 << 22;

/// Threads whose ids differ by a multiple of this are the same [`Holder`].
const THREAD_IDS: u64 = (1 << 28) - OS_IDS as u64 - 1;

/// A thread's mark on a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Holder(NonZero<u32>);

impl Holder {
    /// The bits of a lock's word that a holder takes.
    pub(crate) const BITS: u32 = !0 << 4;

    /// For a thread that has neither a record nor a number in the kernel.
    pub(crate) const UNKNOWN: Holder = Holder::numbered(OS_IDS);

    const fn numbered(number: u32) -> Holder {
        Holder(NonZero::new(number << Self::BITS.trailing_zeros() | 1).expect("a bit is set"))
    }

    pub(crate) fn with_id(id: u64) -> Holder {
        Holder::numbered(OS_IDS + 1 + (id % THREAD_IDS) as u32)
    }

    /// For a thread that has no record. A lock cannot give it one, since it may be an allocator's.
    pub(crate) fn with_os_id(os_id: u32) -> Holder {
        if (1..OS_IDS).contains(&os_id) { Holder::numbered(os_id) } else { Holder::UNKNOWN }
    }

    /// The id behind this mark, if just one below `limit` gives it.
    pub(crate) fn only_id_below(self, limit: u64) -> Option<u64> {
        let number = self.0.get() >> Self::BITS.trailing_zeros();
        let id = u64::from(number.checked_sub(OS_IDS + 1)?);
        (id != 0 && limit <= id + THREAD_IDS).then_some(id)
    }

    #[inline]
    pub(crate) fn bits(self) -> u32 {
        self.0.get() & Self::BITS
    }

    /// Its bits and `flags`. It is stored with the lowest flag set, which spares a lock a step.
    #[inline]
    pub(crate) fn with_flags(self, flags: u32) -> u32 {
        if flags == 1 { self.0.get() } else { self.bits() | flags }
    }

    pub(crate) fn in_word(word: u32) -> Option<Holder> {
        NonZero::new(word & Self::BITS).map(|bits| Holder(bits | 1))
    }
}

/// A kind of lock whose holder an observer can learn.
#[derive(Debug)]
pub(crate) struct LockKind {
    pub(crate) name: &'static str,
    /// Reads the lock at an exposed address, which must be alive and of this kind.
    pub(crate) holder: unsafe fn(usize) -> Option<Holder>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_repeat_only_after_many_ids_and_never_name_an_os_thread() {
        let last = Holder::with_id(THREAD_IDS - 1);
        assert_eq!(last.bits(), Holder::BITS);
        assert_eq!(Holder::in_word(last.with_flags(2)), Some(last));
        assert_eq!(Holder::with_id(7), Holder::with_id(THREAD_IDS + 7));
        assert_eq!(Holder::with_id(7).only_id_below(THREAD_IDS + 7), Some(7));
        assert_eq!(Holder::with_id(7).only_id_below(THREAD_IDS + 8), None);
        for mark in [Holder::with_os_id(7), Holder::with_os_id(OS_IDS - 1), Holder::UNKNOWN] {
            assert_eq!(mark.only_id_below(100), None);
        }
    }
}
