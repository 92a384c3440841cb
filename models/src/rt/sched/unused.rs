//! What the scheduler names, and its models never reach.

/// The real one cannot be a static under loom. `checks::census` includes it.
pub(super) mod deferred_free {
    use std::marker::PhantomData;

    pub(crate) struct DeferredFree<T>(PhantomData<fn(T)>);

    impl<T> DeferredFree<T> {
        pub(crate) const fn new() -> Self {
            DeferredFree(PhantomData)
        }
    }
}

pub(super) mod metrics {
    pub(crate) fn note_replacement(_carrier: usize, _turn: u64) {}
}

pub(super) mod spinners {
    pub(crate) struct Spinners;

    impl Spinners {
        pub(crate) fn new(_parallelism: usize) -> Spinners {
            Spinners
        }

        pub(crate) fn note_return(&self, _carrier: usize) {}
    }
}
