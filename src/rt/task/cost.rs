//! Counts, in the crate's own tests, the steps whose number must not grow with the parallelism.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cost {
    /// A lock that another core may take too.
    Lock,
    /// A look at another carrier's processor or counters.
    Scan,
    /// A carrier's return from sleep.
    Wake,
}

#[cfg(test)]
pub(crate) static COUNTS: [std::sync::atomic::AtomicUsize; 3] =
    [const { std::sync::atomic::AtomicUsize::new(0) }; _];

impl Cost {
    #[inline(always)]
    pub(crate) fn note(self) {
        #[cfg(test)]
        COUNTS[self as usize].fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    }
}
