//! Prefetching has no effect that a model could see.

pub(crate) fn prefetch_record(_address: usize) {}

#[derive(Clone, Copy)]
pub(crate) struct Footprint;

impl Footprint {
    pub(crate) fn of_caller() -> Footprint {
        Footprint
    }

    pub(crate) fn prefetch(self) {}
}
