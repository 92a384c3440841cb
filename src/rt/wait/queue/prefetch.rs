//! Fetches the memory of the thread whose turn in a line comes next.
//!
//! By the time a thread has reached the front of a long line, it has left the cache and the TLB.

use crate::context;
use crate::rt::task::mount;
use crate::rt::tuning::LINE_FITS_THE_CACHE;

/// Where a waiter's stack and thread-locals are. Only ever prefetched, so it may outlive them.
#[derive(Clone, Copy)]
pub(crate) struct Home(Option<context::Footprint>);

impl Home {
    #[inline]
    pub(super) fn of_caller() -> Home {
        Home(mount::is_mounted().then(context::Footprint::of_caller))
    }

    #[inline]
    pub(super) fn is_cold(line_length: u32) -> bool {
        line_length > LINE_FITS_THE_CACHE
    }

    /// Takes the addresses of the thread's waiter and record, and of the waiter behind it.
    #[inline]
    pub(super) fn prefetch(self, waiter: usize, record: usize, follower: usize) {
        context::prefetch_record(follower);
        if let Some(footprint) = self.0 {
            context::prefetch_record(record);
            footprint.prefetch(waiter);
        }
    }
}
