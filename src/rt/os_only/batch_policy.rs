//! Where there are no processors, there are no batches.

use std::io;

use super::watch::Watch;
use crate::driver::transfer::Transfer;

pub(crate) fn transfer(mut transfer: Transfer<'_>, _: &Watch) -> io::Result<usize> {
    transfer.attempt()
}
