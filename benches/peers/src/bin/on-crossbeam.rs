//! crossbeam's channels, on platform threads.

#[path = "../../../threads/src/selects.rs"]
mod selects;

mod selecting {
    pub use crossbeam_channel::{bounded, select};
    pub use std::thread;
}

fn main() {
    let job = harness::Job::from_args();
    match job.workload {
        "select" => job.measure(selects::stream),
        "select-wait" => job.measure(selects::round_trips),
        _ => job.unknown(),
    }
}
