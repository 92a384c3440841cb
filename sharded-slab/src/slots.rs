//! A list that only grows, and whose items never move.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The bits of an index. They leave the rest of a `usize` to a generation.
pub(crate) const INDEX_BITS: u32 = usize::BITS / 4 + 16;

/// The length of the first page. Each is twice as long as the one before.
const FIRST_PAGE: usize = 32;

pub(crate) struct Slots<T> {
    pages: [OnceLock<Box<[T]>>; (INDEX_BITS - FIRST_PAGE.ilog2()) as usize],
    len: AtomicUsize,
}

fn page_and_offset(index: usize) -> (usize, usize) {
    let page = (index / FIRST_PAGE + 1).ilog2() as usize;
    (page, index + FIRST_PAGE - (FIRST_PAGE << page))
}

impl<T: Default> Slots<T> {
    pub(crate) fn new() -> Self {
        Self { pages: [const { OnceLock::new() }; _], len: AtomicUsize::new(0) }
    }

    /// The index of one more item, unless there is none left.
    pub(crate) fn grow(&self) -> Option<usize> {
        let has_room = |len| page_and_offset(len).0 < self.pages.len();
        let index =
            self.len.try_update(Relaxed, Relaxed, |len| has_room(len).then(|| len + 1)).ok()?;
        let page = page_and_offset(index).0;
        self.pages[page].get_or_init(|| (0..FIRST_PAGE << page).map(|_| T::default()).collect());
        Some(index)
    }

    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        let (page, offset) = page_and_offset(index);
        Some(&self.pages.get(page)?.get()?[offset])
    }
}
