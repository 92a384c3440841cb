//! Arithmetic on the slices of a vectored call.

use libc::iovec;

/// The most that Linux moves in one call.
pub(super) const LONGEST_TRANSFER: usize = 0x7fff_f000;

pub(super) fn total_len(slices: &[iovec]) -> usize {
    slices.iter().fold(0, |total, slice| total.saturating_add(slice.iov_len))
}

/// The part of `slices` from byte `start` to [`LONGEST_TRANSFER`].
pub(super) fn rest(slices: &[iovec], start: usize) -> Vec<iovec> {
    let (mut skip, mut room) = (start, LONGEST_TRANSFER - start);
    let parts = slices.iter().map(|slice| {
        let skipped = skip.min(slice.iov_len);
        let iov_len = room.min(slice.iov_len - skipped);
        (skip, room) = (skip - skipped, room - iov_len);
        iovec { iov_base: slice.iov_base.wrapping_byte_add(skipped), iov_len }
    });
    parts.filter(|part| part.iov_len > 0).collect()
}
