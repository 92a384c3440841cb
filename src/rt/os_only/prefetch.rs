//! Only a virtual thread is fetched before its turn in a line, and here there are none.

#[derive(Clone, Copy)]
pub(crate) struct Home;

impl Home {
    pub(super) fn of_caller() -> Home {
        Home
    }

    pub(super) fn is_cold(_line_length: u32) -> bool {
        false
    }

    pub(super) fn prefetch(self, _waiter: usize, _record: usize, _follower: usize) {}
}
