//! Where things lie in a slot.
//!
//! ```text
//! low | guard page | stack, growing down ... | Header | TLS block | colour | high
//!                                      \____ the two pages a parked thread touches ____/
//! ```

use crate::context::tls::block::Block;
use crate::context::tls::layout::{Layout, layout};
use crate::context::tuning::{COLOUR_STEP, COLOURS, SHALLOWEST_THREAD, TYPICAL_THREAD};
use crate::sys::mapping::page_size;

/// The room for a slot's header, and its alignment.
pub const HEADER_LEN: usize = 128;
pub const HEADER_ALIGN: usize = 64;

/// The pages at the top of a slot that any thread touches.
pub fn top_len() -> usize {
    (overhead() + SHALLOWEST_THREAD).next_multiple_of(page_size())
}

/// The most that the block and header take from the top of a slot, colour aside.
fn overhead() -> usize {
    let layout = layout();
    header_distance(layout)
        + layout.above.next_multiple_of(alignment(layout))
        + alignment(layout).saturating_sub(page_size())
}

fn alignment(layout: &Layout) -> usize {
    layout.align.max(HEADER_ALIGN)
}

/// Slots are page-aligned, so their hot lines would all compete for the same cache sets. Each is
/// shifted down by one of a few amounts, as far as that is unlikely to cost it another page.
fn colour(serial: usize) -> usize {
    let spare = (top_len() - overhead()).saturating_sub(TYPICAL_THREAD);
    serial % (1 + spare / COLOUR_STEP).min(COLOURS) * COLOUR_STEP
}

#[inline]
pub fn header_distance(layout: &Layout) -> usize {
    (layout.below + HEADER_LEN).next_multiple_of(HEADER_ALIGN)
}

/// The block of the slot that ends at `end`.
pub fn block_below(end: usize, serial: usize) -> Block {
    let layout = layout();
    Block(((end - colour(serial) - layout.above) & !(alignment(layout) - 1)) as *mut u8)
}
