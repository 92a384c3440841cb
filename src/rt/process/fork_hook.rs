//! Tells the runtime that it is in a forked child, which has no carriers.

use crate::context;
use crate::sys::fork;

fork::before_main!(WATCH_FORKS, || fork::in_each_child(in_child));

extern "C" fn in_child() {
    context::leave_carrier_behind();
    fork::note_fork();
}

pub(crate) fn keep_linked() {
    std::hint::black_box(&WATCH_FORKS);
}
